// Package health says from the ledger alone how each hook is doing. Alerts, metrics and status all ask it, so they agree.
package health

import (
	"cmp"
	"context"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Health is the worst that is true of a hook.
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
)

// WorstFirst is every Health.
var WorstFirst = []Health{Down, Unreadable, Gap, Disabled, Gone, Pending, Stale, OK}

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

// All surveys every hook.
func All(ctx context.Context, l *ledger.Ledger, now ledger.Time) ([]Hook, error) {
	known, err := l.Hooks(ctx)
	hooks := make([]Hook, len(known))
	for i := 0; i < len(known) && err == nil; i++ {
		hooks[i], err = Of(ctx, l, known[i], now, nil)
	}
	return hooks, err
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
	switch trouble := h.Hook.Trouble; {
	case h.DownSince > 0:
		return Down
	case h.Gaps() > 0 && trouble != ledger.Unreadable:
		return Gap
	case trouble != "":
		return Health(trouble)
	case h.Pending.Count > 0:
		return Pending
	case h.Now.Sub(cmp.Or(h.Hook.Reading.Coverage.To, h.Hook.PassedAt)) > max(h.Policy.DownAfter, h.Policy.Grace):
		return Stale
	}
	return OK
}
