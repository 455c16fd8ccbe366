package reconciler

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// expiringWithin is how near its expiry a pending delivery must be to count as expiring.
const expiringWithin = 24 * time.Hour

// Entry is a delivery with what happens to it next.
type Entry struct {
	ledger.Delivery
	Decision

	// Only Survey and Explain set these two.
	// Repository is OWNER/NAME, or "id N" while that is unknown. It is empty for a repository's own hook.
	Repository string
	// InInbox is set if the payload is not saved, but hookmend's inbox holds it.
	InInbox bool
}

// GapKind is the kind of gap that the delivery is, or "". A gap stays open, and keeps its kind, until it settles or is dismissed.
func (e Entry) GapKind() ledger.GapKind {
	switch e.State {
	case Settled, Dismissed, Skipped:
		return ""
	case Expired, Exhausted:
		return cmp.Or(e.Gap, ledger.GapKind(e.State))
	default:
		return e.Gap
	}
}

// Standing is what a hook is still owed.
type Standing struct {
	Pending  Digest
	Expiring Digest // the pending that expire within a day
	Lost     Digest // the deliveries that are open gaps
	Blind    []ledger.BlindGap
	// Unlogged is what the audit saw happen on GitHub, and can find no delivery of.
	Unlogged Digest
	// Stalled is what was first attempted after the hook last settled a delivery. DownSince is set once that has lasted too long.
	Stalled     Digest
	DownSince   ledger.Time
	Skipped     int
	Final       int // those of Skipped whose last answer is one of Filter.FinalStatuses
	Superseded  int // those of Skipped that a later event supersedes
	Dismissed   int
	NewestGap   ledger.Time // when a pass last opened one of the open gaps
	NextRequest ledger.Time // when the first wait ends
}

// Gaps is the number of open gaps.
func (s Standing) Gaps() int { return s.Lost.Count + len(s.Blind) + s.Unlogged.Count }

func (s *Standing) add(c candidate, r rules, now ledger.Time) {
	e := c.Entry
	switch {
	case e.State == Dismissed:
		s.Dismissed++
		return
	case e.State == Skipped:
		s.Skipped++
		if c.laterGUID != "" || c.forward.ending() == endedSuperseded {
			s.Superseded++
		} else if r.isFinal(c.lastAnswer) || c.forward.ending() == endedFinal {
			s.Final++
		}
		return
	case e.GapKind() != "":
		s.Lost.add(e)
		s.NewestGap = max(s.NewestGap, e.GapAt)
	default:
		s.Pending.add(e)
		s.NextRequest = ledger.Earliest(s.NextRequest, e.NotBefore)
		if e.Destination == "" && e.ExpiresAt.Sub(now) < expiringWithin {
			s.Expiring.add(e)
		}
	}
	if e.FirstAt > r.facts.LastSuccess && e.Cause != "" {
		s.Stalled.add(e)
		if now.Sub(e.FirstAt) >= r.DownAfter {
			s.DownSince = ledger.Earliest(s.DownSince, e.FirstAt)
		}
	}
}

// Survey works out a hook's standing from the ledger alone, by the policy of its last pass.
// It writes nothing. visit, if not nil, sees every unsettled delivery, oldest first.
func Survey(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(Entry)) (Standing, error) {
	r, err := storedRules(hook)
	if err != nil {
		return Standing{}, err
	}
	return r.standing(ctx, l, hook, now, visit)
}

func visitEntries(visit func(Entry)) func(candidate) {
	return func(c candidate) {
		if visit != nil {
			visit(c.Entry)
		}
	}
}

// Explain returns one delivery's history, and what the policy of its hook's last pass does with it next.
func Explain(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, d ledger.Delivery, now ledger.Time) (Entry, ledger.History, error) {
	r, err := storedRules(hook)
	if err == nil {
		err = r.refresh(ctx, l, hook)
	}
	if err != nil {
		return Entry{}, ledger.History{}, err
	}
	histories, err := l.Histories(ctx, []ledger.Delivery{d})
	if err != nil {
		return Entry{}, ledger.History{}, err
	}
	if err := r.loadForwards(ctx, l, hook, []ledger.Delivery{d}); err != nil {
		return Entry{}, ledger.History{}, err
	}
	described, err := r.loadDescriptions(ctx, l, hook, []ledger.Delivery{d})
	entry := r.decide(d, histories[d.ID], now).Entry
	described.addTo(&entry)
	return entry, histories[d.ID], err
}

// PolicyOf returns the policy of a hook's last pass, or the default one.
func PolicyOf(hook ledger.Hook) (Policy, error) {
	policy := Defaults().Policy
	if hook.Policy == "" {
		return policy, nil
	} else if err := json.Unmarshal([]byte(hook.Policy), &policy); err != nil {
		return policy, fmt.Errorf("%s: read its policy from the ledger: %w", hook, err)
	}
	return policy, nil
}

func storedRules(hook ledger.Hook) (rules, error) {
	policy, err := PolicyOf(hook)
	return rules{Policy: policy, onlyReads: true, coverage: hook.Reading.Coverage}, err
}

// refresh loads the facts that others may change while a pass runs.
func (r *rules) refresh(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (err error) {
	r.dismissal, err = l.DismissedBefore(ctx)
	if err != nil {
		return err
	}
	facts, err := loadHookFacts(ctx, l, hook.ID)
	if err != nil {
		return err
	}
	return r.refreshWith(ctx, l, hook, facts)
}

// refreshWith is refresh for a caller that has set the dismissal, and has loaded the facts of many hooks at once.
func (r *rules) refreshWith(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, facts hookFacts) (err error) {
	if hook.Trouble == ledger.Gone {
		r.goneAt = hook.GoneAt
	}
	r.facts = facts
	r.facts.LastSuccess = max(r.facts.LastSuccess, r.seenSuccess)
	if r.Filter.SkipSuperseded {
		r.superseded, err = loadSuperseded(ctx, l, hook.ID)
	}
	return err
}

// needsHistory reports whether the decision on a delivery can depend on its attempts and requests.
func (r rules) needsHistory(d ledger.Delivery, now ledger.Time) bool {
	if len(r.Filter.FinalStatuses) > 0 {
		return true
	}
	return (r.needsAnswers || d.Redeliveries+d.Requests > 0) && !r.expired(d, now)
}

// isOwed reports whether a delivery is one that a pass over the whole window would send, sooner or later.
func (r rules) isOwed(d ledger.Delivery, now ledger.Time) bool {
	r.horizon = 0
	return r.decide(d, ledger.History{}, now).State == Due
}

// surveyResult is a hook's standing, and the last success and the dismissal that the decisions rested on.
type surveyResult struct {
	Standing
	lastSuccess     ledger.Time
	dismissedBefore ledger.Time
	// olderThanSince counts the deliveries that are owed, and that the pass leaves alone because of --since.
	olderThanSince int
}

func (r rules) survey(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(candidate)) (surveyResult, error) {
	if err := r.refresh(ctx, l, hook); err != nil {
		return surveyResult{}, err
	}
	return r.surveyRefreshed(ctx, l, hook, now, visit)
}

// surveyRefreshed is survey for a caller that has just refreshed the rules.
func (r rules) surveyRefreshed(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(candidate)) (s surveyResult, err error) {
	s.lastSuccess = r.facts.LastSuccess
	s.dismissedBefore = r.dismissal.Before
	for batch, err := range l.Unsettled(ctx, hook.ID) {
		if err != nil {
			return s, err
		}
		if err := r.loadForwards(ctx, l, hook, batch); err != nil {
			return s, err
		}
		for _, d := range batch {
			if !r.isInRange(d) && d.FirstRead && r.isOwed(d, now) {
				s.olderThanSince++
			}
		}
		batch = slices.DeleteFunc(batch, func(d ledger.Delivery) bool { return !r.isInRange(d) })
		withHistory := slices.DeleteFunc(slices.Clone(batch), func(d ledger.Delivery) bool { return !r.needsHistory(d, now) })
		histories, err := l.Histories(ctx, withHistory)
		if err != nil {
			return s, err
		}
		described, err := r.loadDescriptions(ctx, l, hook, batch)
		if err != nil {
			return s, err
		}
		for _, d := range batch {
			decided := r.decide(d, histories[d.ID], now)
			described.addTo(&decided.Entry)
			s.add(decided, r, now)
			visit(decided)
		}
	}
	s.Blind, err = r.loadOpenBlindGaps(ctx, l, hook, now)
	for _, gap := range s.Blind {
		s.NewestGap = max(s.NewestGap, gap.OpenedAt)
	}
	return s, err
}

// loadOpenBlindGaps returns the blind gaps that count against a hook.
func (r rules) loadOpenBlindGaps(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time) ([]ledger.BlindGap, error) {
	gaps, err := l.BlindGaps(ctx, hook.ID)
	if err != nil {
		return nil, err
	}
	if r.onlyReads {
		gaps = r.withUnopened(hook, gaps, now)
	}
	return slices.DeleteFunc(gaps, func(g ledger.BlindGap) bool { return !r.reports(g) }), nil
}
