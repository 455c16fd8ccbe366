package reconciler

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// abandonedAfter is how long something that is not a run's own must have lain unused before that run may delete it.
const abandonedAfter = 14 * 24 * time.Hour

// prunes reports whether the run may delete old rows. That cannot be undone, so GitHub must have confirmed the time.
func (r *run) prunes() bool {
	options := r.options
	isUsualRun := !options.Narrow() && !options.DryRun && !options.Receiver.ByHand
	return isUsualRun && options.Keep != Never && r.clock.isConfirmed()
}

// prune applies Keep to the run's own hooks and alert messages, and clears away what nobody uses any more.
// Each pass has already pruned its hook's deliveries.
func (r *run) prune(ctx context.Context, passes []*pass, known []ledger.Hook) error {
	owned := where(passes, func(p *pass) bool { return p.access.role == owner })
	if !r.prunes() || len(owned) == 0 && len(passes) > 0 {
		return nil
	}
	name := r.options.Receiver.Name
	now := r.clock.now()
	keepFrom := now.Add(-r.options.Keep)
	abandonedBefore := min(keepFrom, now.Add(-abandonedAfter))

	hookIDs := hookIDsOf(owned)
	for _, hook := range known {
		if hook.PassedAt < abandonedBefore && (hook.Receiver == "" || hook.Receiver == name) {
			hookIDs = append(hookIDs, hook.ID)
		}
	}
	if err := r.ledger.PruneHooks(ctx, hookIDs, keepFrom); err != nil {
		return err
	}
	if err := r.ledger.PruneAlertMessages(ctx, name, keepFrom); err != nil {
		return err
	}
	if err := r.ledger.PruneReceivers(ctx, name, abandonedBefore); err != nil {
		return err
	}
	return r.ledger.PruneListings(ctx, abandonedBefore)
}
