package ledger

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/base/group"
	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// This file asks the rule for the reasons behind stored states. A screen or an alert can be about a whole fleet,
// so each query serves many hooks, and each hook is judged by the policy of its last pass.

// Judge says what happens next to a batch of deliveries, and keeps their order. hooks must have the hook of each.
func (l *Ledger) Judge(ctx context.Context, hooks []Hook, batch []Delivery, now Time) ([]Entry, error) {
	// Nothing but its own row bears on a settled delivery.
	anyUnsettled := slices.ContainsFunc(batch, func(d Delivery) bool { return d.SettledAt == 0 })
	rules, err := rulesOfHooks(hooks)
	if err == nil && anyUnsettled {
		err = loadProgress(l.db.Read(ctx), rules)
	}
	if err != nil {
		return nil, err
	}
	return l.judge(ctx, rules, batch, now)
}

// SurveyHooks returns the standing of each hook, by its id. visit, if not nil, sees each hook's unsettled deliveries, oldest first.
// It judges every one of them, so counts come from Totals.
func (l *Ledger) SurveyHooks(ctx context.Context, hooks []Hook, now Time, visit func(Entry)) (map[int64]*Standing, error) {
	rules, err := rulesOfHooks(hooks)
	if err == nil {
		err = loadProgress(l.db.Read(ctx), rules)
	}
	if err != nil {
		return nil, err
	}
	standings := make(map[int64]*Standing, len(hooks))
	hookIDs := make([]int64, len(hooks))
	for i, hook := range hooks {
		hookIDs[i] = hook.ID
		standings[hook.ID] = &Standing{}
	}
	for batch, err := range l.unsettledOfHooks(ctx, hookIDs) {
		if err != nil {
			return nil, err
		}
		entries, err := l.judge(ctx, rules, batch, now)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			standings[e.HookID].add(e, *rules[e.HookID], now)
			if visit != nil {
				visit(e)
			}
		}
	}
	return standings, addOtherGaps(l.db.Read(ctx), standings, rules, hookIDs, now)
}

// addOtherGaps adds the gaps that are no deliveries: the blind ones, and those that the audit has found.
func addOtherGaps(q sqldb.Querier, standings map[int64]*Standing, rules map[int64]*Rules, hookIDs []int64, now Time) error {
	blindGaps, err := sqldb.AllIn[BlindGap](q, `SELECT `+blindGapColumns+` FROM hookmend_blind_gaps WHERE hook_id IN (?) ORDER BY from_at`, hookIDs)
	if err != nil {
		return err
	}
	for _, gap := range blindGaps {
		standings[gap.HookID].Blind = append(standings[gap.HookID].Blind, gap)
	}
	for id, s := range standings {
		s.Blind = rules[id].openBlindGaps(s.Blind, now)
	}
	missing, err := sqldb.AllIn[Fact](q, `
		SELECT guid, hook_id, repository, event, happened_at, opened_at FROM hookmend_facts
		WHERE hook_id IN (?) AND status = 'missing' AND dismissed_at = 0 ORDER BY repository_id, happened_at, guid`, hookIDs)
	for _, fact := range missing {
		standings[fact.HookID].addUnlogged(fact, *rules[fact.HookID], now)
	}
	return err
}

func rulesOfHooks(hooks []Hook) (map[int64]*Rules, error) {
	rules := make(map[int64]*Rules, len(hooks))
	for _, hook := range hooks {
		r, err := RulesOf(hook)
		if err != nil {
			return nil, err
		}
		r.goneAt = hook.goneSince()
		rules[hook.ID] = &r
	}
	return rules, nil
}

// loadProgress completes the rules of each hook with what the ledger now knows of it.
func loadProgress(q sqldb.Querier, rules map[int64]*Rules) error {
	dismissal, err := dismissedBefore(q)
	if err != nil {
		return err
	}
	ofHooks, err := sqldb.AllIn[progress](q, `
		SELECT h.id AS hook_id, h.unchecked_success_at, COALESCE((SELECT settled_at `+lastSettledOfHook+`), 0) AS last_settled,
			COALESCE(front.first_at, 0) AS front_at, COALESCE(front.first_id, 0) AS front_id, COALESCE(front.settled_at, 0) AS front_settled_at
		FROM hookmend_hooks h LEFT JOIN hookmend_deliveries front ON front.id = (SELECT id `+frontOfHook+`)
		WHERE h.id IN (?)`, slices.Collect(maps.Keys(rules)))
	for _, p := range ofHooks {
		rules[p.HookID].progress = p
		rules[p.HookID].dismissal = dismissal
	}
	return err
}

func (l *Ledger) judge(ctx context.Context, rules map[int64]*Rules, batch []Delivery, now Time) ([]Entry, error) {
	evidenceOf := map[int64]evidence{}
	for _, ofHook := range group.By(batch, func(d Delivery) int64 { return d.HookID }) {
		r := rules[ofHook[0].HookID]
		found, err := r.loadEvidence(l.sourcesFor(ctx, *r), ofHook, now)
		if err != nil {
			return nil, err
		}
		evidenceOf[r.hook.ID] = found
	}
	entries := make([]Entry, len(batch))
	for i, d := range batch {
		found := evidenceOf[d.HookID]
		entries[i] = rules[d.HookID].decide(d, found.histories[d.ID], found.forwards[d.GUID], now)
	}
	return entries, l.describeEntries(ctx, rules, entries)
}

// describeEntries adds what people want to know, and no decision rests on.
func (l *Ledger) describeEntries(ctx context.Context, rules map[int64]*Rules, entries []Entry) (err error) {
	var unsaved []string
	repositoryIDs := map[string][]int64{} // by API
	for _, e := range entries {
		if hook := &rules[e.HookID].hook; hook.IsShared() {
			repositoryIDs[hook.API] = append(repositoryIDs[hook.API], e.RepositoryID)
		}
		if !e.Saved {
			unsaved = append(unsaved, e.GUID)
		}
	}
	names := map[string]RepositoryNames{}
	for api, ids := range repositoryIDs {
		if names[api], err = l.RepositoryNames(ctx, api, ids); err != nil {
			return err
		}
	}
	copies, err := l.copiesIfInbox(ctx, unsaved)
	for i := range entries {
		e := &entries[i]
		hook := rules[e.HookID].hook
		_, e.InInbox = BestCopy(hook, copies[e.GUID])
		if hook.IsShared() {
			e.Repository = names[hook.API].Of(hook, e.RepositoryID)
		}
	}
	return err
}

// copiesIfInbox is Copies, but spares a ledger that has no inbox the search for each GUID.
func (l *Ledger) copiesIfInbox(ctx context.Context, guids []string) (map[string][]Copy, error) {
	if len(guids) == 0 {
		return nil, nil
	}
	if newest, err := l.LastEventID(ctx); err != nil || newest == 0 {
		return nil, err
	}
	return l.Copies(ctx, guids)
}

// unsettledOfHooks yields the unsettled deliveries of many hooks in batches, by the hook's id and then oldest first.
// Hooks with few of them share a query. It holds no connection between batches.
func (l *Ledger) unsettledOfHooks(ctx context.Context, hookIDs []int64) iter.Seq2[[]Delivery, error] {
	return func(yield func([]Delivery, error) bool) {
		var last Delivery // set while the first of the hooks that are left has been read in part
		for left := slices.Sorted(slices.Values(hookIDs)); len(left) > 0; {
			asked := left[:min(len(left), sqldb.BatchSize)]
			if last.ID != 0 {
				asked = left[:1]
			}
			batch, err := sqldb.All[Delivery](l.db.Read(ctx), `
				SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE hook_id IN (?) AND settled_at = 0 AND (first_at, first_id) > (?, ?)
				ORDER BY hook_id, settled_at, first_at, first_id LIMIT ?`, asked, last.FirstAt, last.FirstID, sqldb.BatchSize)
			if len(batch) < sqldb.BatchSize {
				last, left = Delivery{}, left[len(asked):]
			} else {
				last = batch[len(batch)-1]
				left = left[slices.Index(left, last.HookID):]
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}
