package reconciler

import (
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler/internal/unsettled"
)

// Totals is the part of a hook's Standing that can be had without reading each delivery.
type Totals struct {
	Pending        int
	Gaps           int
	EarliestExpiry ledger.Time // of the pending deliveries
	GapExpiry      ledger.Time // the earliest of the gaps that GitHub still has
	DownSince      ledger.Time
}

// SurveyTotals returns the figures that Survey would give for each of the hooks, in their order.
// It judges groups of like deliveries, so it stays quick when very many are unsettled.
func SurveyTotals(ctx context.Context, l *ledger.Ledger, hooks []ledger.Hook, now ledger.Time) ([]Totals, error) {
	groups, err := unsettled.Groups(ctx, l)
	if err != nil {
		return nil, err
	}
	dismissal, err := l.DismissedBefore(ctx)
	if err != nil {
		return nil, err
	}
	blindGaps, err := blindGapsByHook(ctx, l)
	if err != nil {
		return nil, err
	}
	unlogged, err := l.CountUnloggedGaps(ctx, dismissal.Before)
	if err != nil {
		return nil, err
	}
	factsOf, err := loadFactsOfHooks(ctx, l, slices.Collect(maps.Keys(groups)))
	if err != nil {
		return nil, err
	}
	totals := make([]Totals, len(hooks))
	answers := map[string]ledger.History{}
	for i, hook := range hooks {
		c := groupCounter{ledger: l, hook: hook, now: now, answers: answers}
		c.rules, err = storedRules(hook)
		if err != nil {
			return nil, err
		}
		c.rules.dismissal = dismissal
		if err := c.countDeliveries(ctx, hook, factsOf[hook.ID], groups[hook.ID]); err != nil {
			return nil, err
		}
		c.countBlindGaps(hook, blindGaps[hook.ID])
		c.totals.Gaps += unlogged[hook.ID]
		totals[i] = c.totals
	}
	return totals, nil
}

// blindGapsByHook returns every hook's blind gaps, dismissed ones too, oldest first.
func blindGapsByHook(ctx context.Context, l *ledger.Ledger) (map[int64][]ledger.BlindGap, error) {
	gaps, err := sqldb.All[ledger.BlindGap](sqldb.Of(l).Read(ctx), `
		SELECT hook_id, from_at, to_at, opened_at, dismissed_at FROM hookmend_blind_gaps ORDER BY hook_id, from_at`)
	byHook := map[int64][]ledger.BlindGap{}
	for _, gap := range gaps {
		byHook[gap.HookID] = append(byHook[gap.HookID], gap)
	}
	return byHook, err
}

// groupCounter adds up one hook. It has no rules of its own: it asks the planner about one delivery of a group,
// and counts the answer for the whole group.
type groupCounter struct {
	ledger *ledger.Ledger
	hook   ledger.Hook
	now    ledger.Time
	rules  rules
	totals Totals
	// answers holds the answer that each cause stands for, as a history of one attempt. All hooks share it.
	answers map[string]ledger.History
}

func (c *groupCounter) countDeliveries(ctx context.Context, hook ledger.Hook, ofHook hookFacts, groups []unsettled.Group) error {
	if len(groups) == 0 {
		return nil // so a hook that owes nothing costs no query
	}
	if err := c.rules.refreshWith(ctx, c.ledger, hook, ofHook); err != nil {
		return err
	}
	for _, group := range groups {
		count := c.countByAge
		if c.dependsOnHistory(group.Delivery) {
			count = c.countOneByOne
		}
		if err := count(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

func (c *groupCounter) countBlindGaps(hook ledger.Hook, stored []ledger.BlindGap) {
	for _, gap := range c.rules.withUnopened(hook, stored, c.now) {
		if c.rules.reports(gap) {
			c.totals.Gaps++
		}
	}
}

// dependsOnHistory reports whether deliveries of this shape and of one age can still count differently.
func (c *groupCounter) dependsOnHistory(d ledger.Delivery) bool {
	if c.rules.Destination != "" {
		return true
	}
	if len(c.rules.superseded) > 0 && subject.CanBeSuperseded(d.Event, d.Action) {
		return true
	}
	if isGapOrDismissed(d) {
		return false
	}
	mayBeExhausted := d.Redeliveries >= c.rules.MaxRedeliveries
	// The cause is the first attempt's status text, which names its code, until a lost receipt replaces it.
	causeIsLastAnswer := d.Redeliveries == 0 && d.AttemptID == d.FirstID && d.ReopenedAt == 0
	mayBeFinal := len(c.rules.Filter.FinalStatuses) > 0 && !causeIsLastAnswer
	return mayBeExhausted || mayBeFinal
}

// isGapOrDismissed reports whether a delivery counts the same whatever its attempts were.
func isGapOrDismissed(d ledger.Delivery) bool { return d.Gap != "" || d.DismissedAt > 0 }

// answerOf returns a history that has only the answer which a group's deliveries got. It is empty if no rule asks for that.
func (c *groupCounter) answerOf(ctx context.Context, group unsettled.Group) (ledger.History, error) {
	if len(c.rules.Filter.FinalStatuses) == 0 || isGapOrDismissed(group.Delivery) {
		return ledger.History{}, nil
	}
	if known, isKnown := c.answers[group.Cause]; isKnown {
		return known, nil
	}
	histories, err := c.ledger.Histories(ctx, []ledger.Delivery{group.Delivery})
	attempts := histories[group.ID].Attempts
	if err != nil || len(attempts) == 0 {
		return ledger.History{}, err
	}
	first := ledger.Attempt{Code: attempts[0].Code, Status: attempts[0].Status}
	c.answers[group.Cause] = ledger.History{Attempts: []ledger.Attempt{first}}
	return c.answers[group.Cause], nil
}

func (c *groupCounter) countOneByOne(ctx context.Context, group unsettled.Group) error {
	for batch, err := range group.Members(ctx, c.ledger) {
		if err != nil {
			return err
		}
		histories, err := c.ledger.Histories(ctx, batch)
		if err != nil {
			return err
		}
		if err := c.rules.loadForwards(ctx, c.ledger, c.hook, batch); err != nil {
			return err
		}
		for _, d := range batch {
			c.add(c.place(d, histories[d.ID]), 1)
		}
	}
	return nil
}

// countByAge cuts a group at each age where the category changes, and counts the pieces.
// Every rule about age is a limit, so a category that has changed never comes back, and bisection finds the cut.
func (c *groupCounter) countByAge(ctx context.Context, group unsettled.Group) error {
	history, err := c.answerOf(ctx, group)
	if err != nil {
		return err
	}
	placeAt := func(firstAt ledger.Time) placement {
		d := group.Delivery
		d.FirstAt = firstAt
		return c.place(d, history)
	}
	newest := placeAt(group.Newest).category
	for from := group.Oldest; from <= group.Newest; {
		to := group.Newest
		if oldest := placeAt(from).category; oldest != newest {
			alike := sort.Search(int(to-from), func(ms int) bool { return placeAt(from+ledger.Time(ms)).category != oldest })
			to = from + ledger.Time(alike) - 1
		}
		count, firstAt, err := group.Between(ctx, c.ledger, from, to)
		if err != nil {
			return err
		}
		if count > 0 {
			c.add(placeAt(firstAt), count)
		}
		from = to + 1
	}
	return nil
}

// category says where a delivery counts in a Standing.
type category struct{ dismissed, skipped, pending, lost, stalled, atGitHub bool }

// placement is a category with the times that go with it.
type placement struct {
	category
	expiresAt, gapExpiresAt, downSince ledger.Time
}

func (c *groupCounter) place(d ledger.Delivery, history ledger.History) placement {
	entry := c.rules.decide(d, history, c.now)
	if entry.State == Settled {
		return placement{} // since its group was read
	}
	var alone Standing
	alone.add(entry, c.rules, c.now)
	placed := placement{
		category: category{
			dismissed: alone.Dismissed > 0,
			skipped:   alone.Skipped > 0,
			pending:   alone.Pending.Count > 0,
			lost:      alone.Lost.Count > 0,
			stalled:   alone.Stalled.Count > 0,
			atGitHub:  entry.State != Expired && entry.Destination == "",
		},
		expiresAt: alone.Pending.EarliestExpiry,
		downSince: alone.DownSince,
	}
	if placed.lost && placed.atGitHub {
		placed.gapExpiresAt = entry.ExpiresAt
	}
	return placed
}

// add counts deliveries that share a category, given the placement of the oldest.
func (c *groupCounter) add(oldest placement, count int) {
	if oldest.pending {
		c.totals.Pending += count
	}
	if oldest.lost {
		c.totals.Gaps += count
	}
	c.totals.EarliestExpiry = ledger.Earliest(c.totals.EarliestExpiry, oldest.expiresAt)
	c.totals.GapExpiry = ledger.Earliest(c.totals.GapExpiry, oldest.gapExpiresAt)
	c.totals.DownSince = ledger.Earliest(c.totals.DownSince, oldest.downSince)
}
