package act

import (
	"context"
	"strings"

	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Forgotten is the receivers and hooks that are no longer wanted, with what they are still owed.
type Forgotten struct {
	Receivers []string        `json:"receivers"`
	Hooks     []ForgottenHook `json:"hooks"`
	Pending   int             `json:"pending"`
	Gaps      int             `json:"gaps"`
	// OpenIncidents are those whose channels have yet to hear of their end. Whoever tells the channels fills it in.
	OpenIncidents []string `json:"open_incidents"`

	hookIDs []int64 // the ledger's
}

// ForgottenHook is one of those hooks.
type ForgottenHook struct {
	view.HookRef
	Pending int `json:"pending"`
	Gaps    int `json:"gaps"`
}

// CheckScopeToForget needs no ledger, so a mistake can be reported before one is opened.
func CheckScopeToForget(scope view.Scope) error {
	// With both, nobody could tell whether the receiver goes too.
	if (len(scope.Receivers) > 0) == (len(scope.HookIDs) > 0) {
		return usage.Errorf("say what to forget, in one way: --receiver NAME or --hook ID")
	}
	return nil
}

// planForget changes nothing.
func planForget(ctx context.Context, l *ledger.Ledger, scope view.Scope, now ledger.Time) (Forgotten, error) {
	if err := CheckScopeToForget(scope); err != nil {
		return Forgotten{}, err
	}
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return Forgotten{}, err
	}
	totals, err := l.Totals(ctx, chosen.Hooks, now)
	if err != nil {
		return Forgotten{}, err
	}
	f := Forgotten{Receivers: []string{}, Hooks: []ForgottenHook{}, OpenIncidents: []string{}}
	for _, name := range scope.Receivers {
		f.Receivers = append(f.Receivers, strings.TrimSpace(name))
	}
	for i, hook := range chosen.Hooks {
		f.hookIDs = append(f.hookIDs, hook.ID)
		f.Hooks = append(f.Hooks, ForgottenHook{HookRef: chosen.RefOf(hook), Pending: totals[i].Pending, Gaps: totals[i].Gaps})
		f.Pending += totals[i].Pending
		f.Gaps += totals[i].Gaps
	}
	return f, nil
}

// Forget retires receivers with their hooks, or single hooks. It dismisses nothing, so a run that selects one again recovers what it is owed.
func Forget(ctx context.Context, l *ledger.Ledger, scope view.Scope, now ledger.Time) (Forgotten, error) {
	f, err := planForget(ctx, l, scope, now)
	if err != nil {
		return f, err
	}
	return f, l.Retire(ctx, f.Receivers, f.hookIDs, now)
}
