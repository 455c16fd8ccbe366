// Package health says from the ledger alone how each hook is doing. Alerts, metrics and status all ask it, so they agree.
package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Health is the worst that is true of a hook, or of a named receiver.
type Health string

// The kinds of health.
const (
	Down       Health = "down"
	Unreadable Health = Health(ledger.Unreadable)
	Gap        Health = "gap"
	Disabled   Health = Health(ledger.Disabled)
	Gone       Health = Health(ledger.Gone)
	Pending    Health = "pending"
	Stale      Health = "stale" // coverage has not moved for --down-after
	OK         Health = "ok"

	// Only a receiver has these.
	Failing Health = "failing" // its last run had an error, or was interrupted
	Empty   Health = "empty"   // it has no hook
)

// WorstFirst is every Health.
var WorstFirst = []Health{Down, Unreadable, Gap, Disabled, Gone, Failing, Pending, Stale, Empty, OK}

// Compare orders the worse Health first.
func Compare(a, b Health) int {
	return cmp.Compare(slices.Index(WorstFirst, a), slices.Index(WorstFirst, b))
}

// StaleAfter is how long passes may stay away before that counts against a hook or a receiver.
func StaleAfter(policy reconciler.Policy) time.Duration { return max(policy.DownAfter, policy.Grace) }

// Hook is a hook's standing at one time, by the policy of its last pass.
type Hook struct {
	Hook ledger.Hook
	reconciler.Standing
	Policy reconciler.Policy
	Now    ledger.Time
}

// Of surveys one hook. visit, if not nil, sees every unsettled delivery.
func Of(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(reconciler.Entry)) (h Hook, err error) {
	h = Hook{Hook: hook, Now: now}
	if h.Policy, err = reconciler.PolicyOf(hook); err == nil {
		h.Standing, err = reconciler.Survey(ctx, l, hook, now, visit)
	}
	return h, err
}

// Troubled reports whether the hook has been unreadable, disabled or gone for long enough to alert.
// That ends one window after it went, or after passes stopped looking for it: nothing is then left to lose.
func (h Hook) Troubled() bool {
	hook, window := h.Hook, h.Policy.Window
	return hook.Trouble != "" && h.Now.Sub(hook.TroubleSince) >= h.Policy.DownAfter &&
		h.Now.Sub(hook.PassedAt) < window && (hook.Trouble != ledger.Gone || h.Now.Sub(hook.GoneAt) < window)
}

// Health is the first of WorstFirst that holds.
func (h Hook) Health() Health {
	return OfTotals(h.Hook, h.Policy, reconciler.Totals{Pending: h.Pending.Count, Gaps: h.Gaps(), DownSince: h.DownSince}, h.Now)
}

// OfTotals is Hook.Health for a hook that was only counted.
func OfTotals(hook ledger.Hook, policy reconciler.Policy, totals reconciler.Totals, now ledger.Time) Health {
	switch {
	case totals.DownSince > 0:
		return Down
	case totals.Gaps > 0 && hook.Trouble != ledger.Unreadable:
		return Gap
	case hook.Trouble != "":
		return Health(hook.Trouble)
	case totals.Pending > 0:
		return Pending
	case IsStale(hook, policy, now):
		return Stale
	}
	return OK
}

// ReadUpTo is how far scheduled passes have read a hook's log.
func ReadUpTo(hook ledger.Hook) ledger.Time { return cmp.Or(hook.Reading.Coverage.To, hook.PassedAt) }

// IsStale reports whether a hook's coverage has stood still for too long.
func IsStale(hook ledger.Hook, policy reconciler.Policy, now ledger.Time) bool {
	return now.Sub(ReadUpTo(hook)) > StaleAfter(policy)
}
