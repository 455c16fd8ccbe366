package daemon

import (
	"context"
	"errors"
	"slices"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// RefuseSharedHooks returns a usage error if a receiver that has never run selects a hook that another selects too,
// or if receivers whose hooks deliver to different URLs have one replay-to.
//
// Receivers that have both run are not checked for shared hooks. That would cost calls at every start, and a hook
// that someone adds on GitHub must not keep the process from starting. Such a hook goes to whichever
// receiver reads it first, and the other's run fails with both names.
func (r *Runner) RefuseSharedHooks(ctx context.Context) error {
	if len(r.Receivers) < 2 {
		return nil
	}
	earlier, err := r.Ledger.ReceiverRuns(ctx)
	if err != nil {
		return err
	}
	isNew := func(receiver *config.Receiver) bool {
		return !slices.ContainsFunc(earlier, func(run ledger.ReceiverRun) bool { return run.Name == receiver.Name() && run.EndedAt > 0 })
	}
	var suspects config.Receivers
	for _, receiver := range r.Receivers {
		if slices.ContainsFunc(r.Receivers, func(other *config.Receiver) bool {
			mayShareNewHook := (isNew(receiver) || isNew(other)) && config.MayShareHook(receiver, other)
			return other != receiver && (mayShareNewHook || config.ShareReplayURL(receiver, other))
		}) {
			suspects = append(suspects, receiver)
		}
	}
	var claims config.HookClaims
	for _, receiver := range suspects {
		for _, hook := range r.hooksOf(ctx, receiver) {
			claims.Add(receiver, hook)
		}
	}
	return usage.Mark(errors.Join(claims.Conflicts()...))
}

// hooksOf leaves any failure for the receiver's own run to report.
func (r *Runner) hooksOf(ctx context.Context, receiver *config.Receiver) (hooks []ledger.Hook) {
	credentials, err := receiver.GitHub.Credentials(&r.sessions, r.logOf(receiver))
	if err != nil {
		return nil
	}
	found, _, _ := reconciler.Find(ctx, r.Ledger, credentials, receiver.Options.Scope)
	for _, f := range found {
		hooks = append(hooks, f.Hook)
	}
	return hooks
}
