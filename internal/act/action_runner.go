package act

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// renewEvery is how often a running action shows that it is alive, and looks for a request to stop.
	renewEvery = time.Second
	// recordingTime bounds the write that ends an action.
	recordingTime = 10 * time.Second
	longestError  = 2000
	// LongestNote is the most characters that a dismissal's note may have.
	LongestNote = 500
)

// Runner runs actions in the background, so that closing the page does not stop one halfway.
type Runner struct {
	Planner
	log   *slog.Logger
	ended func()

	lifetime context.Context
	stop     context.CancelFunc
	starting sync.Mutex
	running  sync.WaitGroup
}

// NewRunner returns a runner that calls ended once an action has done its work. Close must follow.
func NewRunner(planner Planner, log *slog.Logger, ended func()) *Runner {
	lifetime, stop := context.WithCancel(context.Background())
	return &Runner{Planner: planner, log: log, ended: ended, lifetime: lifetime, stop: stop}
}

// Close interrupts the running actions, and waits until they have recorded how far they came.
func (r *Runner) Close() {
	r.starting.Lock()
	defer r.starting.Unlock()
	r.stop()
	r.running.Wait()
}

// Start records an action and begins it. The caller gives the action's ID, Actor, Filter and Note.
// The ID is chosen before the person is asked, and one that has been used starts nothing, so a form can be sent twice.
func (r *Runner) Start(ctx context.Context, plan ActionPlan, action ledger.Action) error {
	if len(plan.Targets) == 0 && plan.Kind != ledger.ActionPause && plan.Kind != ledger.ActionResume && plan.Kind != ledger.ActionForget {
		return usage.Errorf("nothing matches any more, so nothing was done")
	}
	r.starting.Lock()
	defer r.starting.Unlock()
	if err := r.lifetime.Err(); err != nil {
		return err
	}
	action.Kind = plan.Kind
	action.Destination = plan.Destination
	action.Note = text.Clean(action.Note)
	action.StartedAt = ledger.Now()
	isNew, err := r.Ledger.StartAction(ctx, action, plan.Targets)
	if err != nil || !isNew {
		return err
	}
	r.log.Info("action started", "action", plan.Kind, "by", action.Actor, "targets", len(plan.Targets), "id", action.ID)
	r.running.Go(func() { r.run(plan, action) })
	return nil
}

func (r *Runner) run(plan ActionPlan, action ledger.Action) {
	ctx, cancel := context.WithCancel(r.lifetime)
	var watching sync.WaitGroup
	watching.Go(func() { r.watchForStop(ctx, action.ID, cancel) })
	changed, failure := plan.apply(ctx, action.Note)
	cancel()
	watching.Wait()
	r.ended()

	action.Changed = changed
	if err := r.recordEnd(action, len(plan.Targets), failure); err != nil {
		r.log.Error("the end of an action was not recorded", "id", action.ID, "error", err)
	}
}

func (r *Runner) recordEnd(action ledger.Action, targets int, failure error) error {
	ctx, cancel := context.WithTimeout(context.Background(), recordingTime)
	defer cancel()
	action.AliveAt = ledger.Now()
	if !action.Kind.NeedsDestination() {
		arrived, isKnown, err := r.Ledger.CountArrived(ctx, action)
		if err == nil && isKnown {
			action.Missed = targets - arrived
		}
		failure = errors.Join(failure, err)
	}
	lines := view.ErrorLines(failure)
	for i, line := range lines {
		lines[i] = text.Redact(line)
	}
	action.Error = text.Clip(strings.Join(slices.Compact(lines), "\n"), longestError)
	action.EndedAt = ledger.Now()
	return r.Ledger.EndAction(ctx, action)
}

// watchForStop goes by the ledger, since another replica may have taken the request to stop.
func (r *Runner) watchForStop(ctx context.Context, id string, stop func()) {
	for pause.For(ctx, renewEvery) == nil {
		isToStop, _ := r.Ledger.RenewAction(ctx, id, ledger.Now()) // if the ledger is down, the action itself fails
		if isToStop {
			stop()
		}
	}
}
