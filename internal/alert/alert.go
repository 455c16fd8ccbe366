// Package alert tells people before an event is lost. What is firing is worked
// out from the ledger, and each change to it commits together with its messages
// in the outbox. So an alert is sent once, survives a crash or a channel that is
// down, and resolves when its cause ends.
package alert

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Raise fires what a run has found and resolves what has ended.
func Raise(ctx context.Context, l *ledger.Ledger, channels []string, options reconciler.Options, run reconciler.Report, now ledger.Time) error {
	if len(channels) == 0 {
		return nil
	}
	hooks, err := health.All(ctx, l, now)
	if err != nil {
		return err
	}
	r := round{channels: channels, now: now, views: map[string]string{"": digestOfScope(options.Scope)}}
	if r.conditions, err = deadLetters(ctx, l); err != nil {
		return err
	}
	r.conditions = append(r.conditions, unlisted(run, r.views[""], options.DownAfter)...)
	for _, hook := range hooks {
		r.conditions = append(r.conditions, hookConditions(hook, run.Hooks)...)
		r.views[subjectOf(hook)] = fmt.Sprint(hook.Policy.Filter)
	}
	return l.ChangeAlerts(ctx, r.decide)
}

// RaiseDeadLetters is Raise for a process that only relays.
func RaiseDeadLetters(ctx context.Context, l *ledger.Ledger, channels []string, now ledger.Time) (err error) {
	r := round{channels: channels, now: now, only: DeadLetters}
	if len(channels) == 0 {
		return nil
	} else if r.conditions, err = deadLetters(ctx, l); err != nil {
		return err
	}
	return l.ChangeAlerts(ctx, r.decide)
}

// Untold returns an error while any of the channels has a dead letter, or an alert that is too old to be in flight.
func Untold(ctx context.Context, l *ledger.Ledger, channels []string, now ledger.Time) error {
	backlogs, err := l.Backlogs(ctx)
	var untold []string
	for _, b := range backlogs {
		if (b.Dead > 0 || b.Depth > 0 && now.Sub(b.Oldest) > time.Minute) && slices.Contains(channels, b.Destination) {
			untold = append(untold, b.Destination+" has not taken "+text.Count(b.Dead+b.Depth, "alert"))
		}
	}
	if len(untold) > 0 {
		return fmt.Errorf("%s: check it with doctor --test-alert, and run outbox retry --dead for any dead letter", strings.Join(untold, ", "))
	}
	return err
}
