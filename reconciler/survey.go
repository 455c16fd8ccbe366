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
	// Stalled is what was first attempted after the hook last settled a delivery. DownSince is set once that has lasted too long.
	Stalled     Digest
	DownSince   ledger.Time
	Skipped     int
	Dismissed   int
	NewestGap   ledger.Time // when a pass last opened one of the open gaps
	NextRequest ledger.Time // when the first wait ends
}

// Gaps is the number of open gaps.
func (s Standing) Gaps() int { return s.Lost.Count + len(s.Blind) }

func (s *Standing) add(e Entry, r rules, now ledger.Time) {
	switch {
	case e.State == Dismissed:
		s.Dismissed++
		return
	case e.State == Skipped:
		s.Skipped++
		return
	case e.GapKind() != "":
		s.Lost.add(e)
		s.NewestGap = max(s.NewestGap, e.GapAt)
	default:
		s.Pending.add(e)
		s.NextRequest = ledger.Earliest(s.NextRequest, e.NotBefore)
		if e.ExpiresAt.Sub(now) < expiringWithin {
			s.Expiring.add(e)
		}
	}
	if e.FirstAt > r.lastSettled && e.Cause != "" {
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
	return r.survey(ctx, l, hook, now, visit)
}

// Explain returns one delivery's history, and what the policy of its hook's last pass does with it next.
func Explain(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, d ledger.Delivery, now ledger.Time) (Entry, ledger.History, error) {
	r, err := storedRules(hook)
	if err == nil {
		err = r.refresh(ctx, l, hook.ID)
	}
	if err != nil {
		return Entry{}, ledger.History{}, err
	}
	histories, err := l.Histories(ctx, []ledger.Delivery{d})
	return Entry{d, r.decide(d, histories[d.ID], now)}, histories[d.ID], err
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
func (r *rules) refresh(ctx context.Context, l *ledger.Ledger, hookID int64) (err error) {
	if r.dismissal, err = l.DismissedBefore(ctx); err == nil {
		r.lastSettled, err = l.LastSettled(ctx, hookID)
	}
	return err
}

func (r rules) survey(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(Entry)) (s Standing, err error) {
	if err := r.refresh(ctx, l, hook.ID); err != nil {
		return s, err
	}
	for batch, err := range l.Unsettled(ctx, hook.ID) {
		if err != nil {
			return s, err
		}
		batch = slices.DeleteFunc(batch, func(d ledger.Delivery) bool { return !r.concerns(d) })
		histories, err := l.Histories(ctx, slices.DeleteFunc(slices.Clone(batch), func(d ledger.Delivery) bool {
			return d.Redeliveries+d.Requests == 0 || r.expired(d, now)
		}))
		if err != nil {
			return s, err
		}
		for _, d := range batch {
			entry := Entry{d, r.decide(d, histories[d.ID], now)}
			s.add(entry, r, now)
			if visit != nil {
				visit(entry)
			}
		}
	}
	if s.Blind, err = l.BlindGaps(ctx, hook.ID); r.onlyReads {
		s.Blind = r.withUnopened(hook, s.Blind, now)
	}
	s.Blind = slices.DeleteFunc(s.Blind, func(g ledger.BlindGap) bool { return !r.reports(g) })
	for _, gap := range s.Blind {
		s.NewestGap = max(s.NewestGap, gap.OpenedAt)
	}
	return s, err
}
