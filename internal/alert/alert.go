// Package alert tells people before an event is lost. What is firing is worked
// out from the ledger, and each change to it commits together with its messages
// in the outbox. So an alert is sent once, survives a crash or a channel that is
// down, and resolves when its cause ends.
package alert

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Raise fires what a run has found and resolves what has ended, for the hooks of the run's own receiver.
// The channels must be that receiver's. A run by hand changes no alert.
func Raise(ctx context.Context, l *ledger.Ledger, channels []string, options reconciler.Options, run reconciler.Report, now ledger.Time) error {
	receiver := options.Receiver
	if len(channels) == 0 || receiver.ByHand || options.DryRun {
		return nil
	}
	if receiver.Name != "" {
		// A run that could not begin has not done this, and the first release would resolve the receiver's alerts.
		log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
		if err := sqldb.Of(l).RequireNewFormat(ctx, log, "named receivers"); err != nil {
			return err
		}
	}
	r := round{receiver: receiver, channels: channels, now: now, runOwner: ownerOfRun(options)}
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return err
	}
	r.conditions, err = deadLetters(ctx, l, backlogs, receiver.Name)
	if err != nil {
		return err
	}
	r.conditions = append(r.conditions, runFailure(run, r.runOwner, options.DownAfter)...)
	if err := r.addHooks(ctx, l, run); err != nil {
		return err
	}
	return l.ChangeAlerts(ctx, r.decide)
}

// addHooks notes who owns each hook's alerts, and adds the conditions of the receiver's own hooks.
func (r *round) addHooks(ctx context.Context, l *ledger.Ledger, run reconciler.Report) error {
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return err
	}
	passes := make(map[int64]*reconciler.HookReport, len(run.Hooks))
	for i := range run.Hooks {
		passes[run.Hooks[i].Hook.ID] = &run.Hooks[i]
	}
	r.hookOwners = make(map[string]owner, len(hooks))
	for _, hook := range hooks {
		r.hookOwners[subjectOf(hook)], err = ownerOfHook(hook)
		if err != nil {
			return err
		}
		if hook.Receiver != r.receiver.Name {
			continue
		}
		standing, err := health.Of(ctx, l, hook, r.now, nil)
		if err != nil {
			return err
		}
		unlogged, err := firstUnlogged(ctx, l, standing)
		if err != nil {
			return err
		}
		r.conditions = append(r.conditions, hookConditions(standing, unlogged, passes[hook.ID])...)
	}
	return nil
}

// stuckAfter is how long a message may wait in the outbox before its channel is taken to be failing.
const stuckAfter = time.Minute

// Untold returns an error while any of the channels has a dead letter, or an alert that is too old to be in flight.
func Untold(ctx context.Context, l *ledger.Ledger, channels []string, now ledger.Time) error {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return err
	}
	var untold []string
	for _, backlog := range backlogs {
		isStuck := backlog.Dead > 0 || backlog.Depth > 0 && now.Sub(backlog.Oldest) > stuckAfter
		if isStuck && slices.Contains(channels, backlog.Destination) {
			untold = append(untold, backlog.Destination+" has not taken "+text.Count(backlog.Dead+backlog.Depth, "alert"))
		}
	}
	if len(untold) == 0 {
		return nil
	}
	return fmt.Errorf("%s: check it with doctor --test-alert, and run outbox retry --dead for any dead letter", strings.Join(untold, ", "))
}
