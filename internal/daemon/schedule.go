package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/internal/config"
)

// repeat runs a receiver on its schedule until ctx ends. It outlasts every failure,
// except flags that are wrong from the start: whoever typed them is still there to see the exit.
func (r *Runner) repeat(ctx context.Context, receiver *config.Receiver, ended func(Result)) error {
	for first := true; ; first = false {
		next := time.Now().Add(receiver.Every)
		result := r.runOnce(ctx, receiver)
		if first && receiver.Name() == "" && result.neverBegan() {
			return result.Err
		}
		ended(result)
		limit, limited := errors.AsType[*ghapi.LimitError](result.Report.Stopped)
		if limited && !limit.Reserve && limit.Until.After(next) {
			next = limit.Until
		}
		if pause.For(ctx, time.Until(next)) != nil {
			return nil
		}
	}
}

// LogResult writes one line for a run, and one more if something could not be done.
func (r *Runner) LogResult(result Result) {
	log := r.logOf(result.Receiver)
	recovered, pending, gaps := result.totals()
	log.Info("run ended", "hooks", len(result.Report.Hooks), "recovered", recovered, "pending", pending, "gaps", gaps)
	for _, note := range result.Report.Notes {
		log.Warn(note)
	}
	r.logAudits(result)
	if result.Err != nil {
		log.Error("run failed", "error", result.Err)
	}
}
