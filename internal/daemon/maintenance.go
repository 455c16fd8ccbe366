package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/internal/ops"
	"github.com/hookmend/hookmend/internal/subject/index"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	maintainEvery = 5 * time.Second
	pruneEvery    = time.Minute
	// indexingTime is how long a step of maintenance, or a run, may spend on filling in subjects.
	indexingTime = 2 * time.Second
	// receiptRetention is longer than any window, so that pruning never makes a delivery look missing.
	receiptRetention = 8 * 24 * time.Hour
)

// runMaintenance prunes, fills in subjects, and raises the alerts about destinations, which cannot wait for a reconciler that may not exist.
func (p *Process) runMaintenance(ctx context.Context) {
	p.warnOfStrandedRows(ctx)
	filtersRecorded := false
	var prunedAt time.Time
	caughtUp := false
	for ctx.Err() == nil {
		err := alert.RaiseForServe(ctx, p.Ledger, p.Serve.Channels.Names(), ledger.Now())
		if !filtersRecorded {
			recordErr := ops.RecordDestinationFilters(ctx, p.Ledger, p.Serve.FilterRecords())
			filtersRecorded = recordErr == nil
			err = errors.Join(err, recordErr)
		}
		isTimeToPrune := time.Since(prunedAt) >= pruneEvery
		if isTimeToPrune || !caughtUp {
			var indexErr error
			caughtUp, indexErr = index.CatchUp(ctx, p.Ledger, indexingTime)
			err = errors.Join(err, indexErr)
		}
		if isTimeToPrune {
			prunedAt = time.Now()
			err = errors.Join(err, p.prune(ctx, ledger.Now()))
		}
		if err != nil && ctx.Err() == nil {
			p.Log.Error("housekeeping failed", "error", err)
		}
		_ = pause.For(ctx, maintainEvery) // the loop checks ctx
	}
}

func (p *Process) prune(ctx context.Context, now ledger.Time) (err error) {
	if keep := p.Serve.KeepEvents; keep != reconciler.Never {
		err = p.Ledger.PruneEvents(ctx, now.Add(-keep), now.Add(-max(keep, receiptRetention)))
	}
	if keep := p.Serve.Keep; keep != reconciler.Never {
		err = errors.Join(err, p.Ledger.PruneOutbox(ctx, now.Add(-keep)))
	}
	return errors.Join(err, index.Prune(ctx, p.Ledger))
}

// maintainSubjects does after a run what serve does all the time, for those who have only a schedule.
// A failure here loses nothing, so it does not fail the run.
func (r *Runner) maintainSubjects(ctx context.Context) {
	_, err := index.CatchUp(ctx, r.Ledger, indexingTime)
	if err == nil {
		err = index.Prune(ctx, r.Ledger)
	}
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("the index of subjects was not brought up to date", "error", err)
	}
}

func (p *Process) warnOfStrandedRows(ctx context.Context) {
	backlogs, _ := p.Ledger.Backlogs(ctx) // the next step reports a ledger that is down
	for _, backlog := range backlogs {
		if p.Serve.Strands(backlog) {
			p.Log.Warn("unsent rows wait for a destination that this process does not know: add --forward NAME=URL, or add it to the file",
				"name", backlog.Destination, "rows", backlog.Depth)
		}
	}
}
