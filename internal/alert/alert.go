// Package alert tells people before an event is lost. What is firing is worked
// out from the ledger, and each change to it commits together with its messages
// in the outbox. So an alert is sent once, survives a crash or a channel that is
// down, and resolves when its cause ends.
package alert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Raise fires what a run has found and resolves what has ended, for those of its receiver's hooks that it selects.
// The channels must be that receiver's. A run by hand changes no alert.
func Raise(ctx context.Context, l *ledger.Ledger, channels Channels, options reconciler.Options, run reconciler.Report, now ledger.Time) error {
	if len(channels.Names()) == 0 || options.Receiver.ByHand || options.DryRun {
		return nil
	}
	r := round{receiver: options.Receiver, channels: channels.Names(), addresses: channels.addresses(), now: now, runOwner: ownerOfRun(options)}
	if err := r.addDestinations(ctx, l); err != nil {
		return err
	}
	r.conditions = append(r.conditions, runFailure(run, r.runOwner, options.DownAfter)...)
	if err := r.addHooks(ctx, l, run); err != nil {
		return err
	}
	return errors.Join(r.commit(ctx, l), r.announceWithheld(ctx, l, run.Hooks))
}

// RaiseForServe fires and resolves the alerts about destinations. It leaves named receivers' channels to those receivers.
// It judges by the ledger alone, so replicas agree even while their settings differ.
func RaiseForServe(ctx context.Context, l *ledger.Ledger, channels Channels, now ledger.Time) error {
	if len(channels.Names()) == 0 {
		return nil
	}
	r := round{channels: channels.Names(), addresses: channels.addresses(), now: now, isServe: true}
	if err := r.addDestinations(ctx, l); err != nil {
		return err
	}
	return errors.Join(r.commit(ctx, l), r.announceWithheld(ctx, l, nil))
}

// commit changes the alerts, and queues the messages that tell of that.
// Most rounds tell nothing, so what a message needs is read only once a try has asked for it, and outside the transaction.
func (r round) commit(ctx context.Context, l *ledger.Ledger) error {
	for {
		try := r
		if err := l.ChangeAlerts(ctx, try.decide); err != nil || len(try.lackDetails) == 0 {
			return err
		}
		if err := readDetails(ctx, l, try.lackDetails, r.now); err != nil {
			return err
		}
	}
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
