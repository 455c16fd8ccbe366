package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	maintainEvery = 5 * time.Second
	pruneEvery    = time.Minute
	// receiptRetention is longer than any window, so that pruning never makes a delivery look missing.
	receiptRetention = 8 * 24 * time.Hour
)

// runMaintenance prunes, and raises the alerts about destinations, which cannot wait for a reconciler that may not exist.
func (p *Process) runMaintenance(ctx context.Context) {
	p.warnOfStrandedRows(ctx)
	filtersRecorded := false
	var prunedAt time.Time
	for ctx.Err() == nil {
		err := alert.RaiseForServe(ctx, p.Ledger, p.Serve.Channels.Names(), ledger.Now())
		if !filtersRecorded {
			recordErr := p.Ledger.RecordDestinationFilters(ctx, p.Serve.FilterRecords())
			filtersRecorded = recordErr == nil
			err = errors.Join(err, recordErr)
		}
		if time.Since(prunedAt) >= pruneEvery {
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
	return err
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
