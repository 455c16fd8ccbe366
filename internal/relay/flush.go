package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

// shortRetryAfter is the longest wait that a flush sits out.
const shortRetryAfter = 5 * time.Second

// Flush tries each unsent row once, due or not, for a process that is about to exit.
// It gives a destination up after three failures, or when ctx ends.
func (r *Relay) Flush(ctx context.Context) error {
	errs := make([]error, len(r.dispatchers))
	var flushing sync.WaitGroup
	for i, d := range r.dispatchers {
		flushing.Go(func() {
			if err := d.flush(ctx); err != nil {
				errs[i] = fmt.Errorf("%s: %w", d.Name, err)
			}
		})
	}
	flushing.Wait()
	return errors.Join(errs...)
}

func (d *dispatcher) flush(ctx context.Context) (failure error) {
	lasting, claim := context.WithoutCancel(ctx), ledger.Claim{Destination: d.Name, Limit: 1, Early: true}
	for failures, spacing := 0, time.Duration(0); failures < downAfterFailures && ctx.Err() == nil; spacing = d.Spacing {
		rows, err := d.ledger.Exchange(lasting, nil, claim, ledger.Now())
		if len(rows) == 0 {
			return cmp.Or(err, failure)
		}
		_ = pause.For(lasting, spacing)
		a := d.try(rows[0], ledger.Event{})
		if _, err := d.ledger.Exchange(lasting, []ledger.Outcome{a.outcome}, ledger.Claim{}, ledger.Now()); err != nil {
			return err
		}
		if a.result.Err != nil {
			failures++
		}
		switch wait := a.result.RetryAfter; {
		case wait > shortRetryAfter, wait > 0 && failures == downAfterFailures:
			return a.result.Err
		case wait > 0:
			_ = pause.For(ctx, wait)
		default:
			claim.After, failure = rows[0].ID, cmp.Or(failure, a.result.Err)
		}
	}
	return failure
}
