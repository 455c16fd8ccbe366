package actions

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
)

const (
	// renewEvery is how often a running action shows that it is alive, and looks for a request to stop.
	renewEvery = time.Second
	// recordingTime bounds the write that ends an action.
	recordingTime = 10 * time.Second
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

// Order is a person's yes to a plan.
type Order struct {
	// ID is chosen before the person is asked, so a form that is sent twice starts one action.
	ID     string
	Actor  string
	Filter string
	Note   string
}

// Start records an action and begins it. It does nothing if the order's ID has been used.
func (r *Runner) Start(ctx context.Context, plan Plan, order Order) error {
	if len(plan.Targets) == 0 && plan.Kind != Pause && plan.Kind != Resume {
		return usage.Errorf("nothing matches any more, so nothing was done")
	}
	r.starting.Lock()
	defer r.starting.Unlock()
	if err := r.lifetime.Err(); err != nil {
		return err
	}
	order.Note = text.Clean(order.Note)
	isNew, err := recordStart(ctx, r.Ledger, plan, order)
	if err != nil || !isNew {
		return err
	}
	r.log.Info("action started", "action", plan.Kind, "by", order.Actor, "targets", len(plan.Targets), "id", order.ID)
	r.running.Go(func() { r.run(plan, order) })
	return nil
}

func (r *Runner) run(plan Plan, order Order) {
	ctx, cancel := context.WithCancel(r.lifetime)
	var watching sync.WaitGroup
	watching.Go(func() { r.watchForStop(ctx, order.ID, cancel) })
	changed, failure := r.perform(ctx, plan, order.Note)
	cancel()
	watching.Wait()
	r.ended()

	recordingCtx, cancelRecording := context.WithTimeout(context.Background(), recordingTime)
	defer cancelRecording()
	if err := recordEnd(recordingCtx, r.Ledger, order.ID, plan, changed, failure); err != nil {
		r.log.Error("the end of an action was not recorded", "id", order.ID, "error", err)
	}
}

// watchForStop goes by the ledger, since another replica may have taken the request to stop.
func (r *Runner) watchForStop(ctx context.Context, id string, stop func()) {
	for pause.For(ctx, renewEvery) == nil {
		isToStop, _ := renew(ctx, r.Ledger, id) // if the ledger is down, the action itself fails
		if isToStop {
			stop()
		}
	}
}
