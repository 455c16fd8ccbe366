package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/ledger"
)

// shortRetryAfter is the longest wait that a flush sits out.
const shortRetryAfter = 5 * time.Second

// Flush sends what it can, for a process that is about to exit: the oldest row as a probe, and then all that is due.
// It gives a destination up when that is unavailable three times in a row, or when ctx ends.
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

// flush returns the failure of the oldest row that it tried and could not send.
func (d *dispatcher) flush(ctx context.Context) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	if _, err := d.claimer.Prepare(uncancelledCtx); err != nil {
		return err
	}
	failures := map[int64]error{}
	next := ledger.Exchange{IsPoll: true, Probe: true, Demand: ledger.Demand{Order: ledger.OldestFirst, Rows: 1, Retries: 1}}
	for unavailable := 0; unavailable < downAfterFailures && ctx.Err() == nil; {
		s, more, err := d.sendOne(uncancelledCtx, next)
		if err != nil {
			return err
		}
		if s.kind == notTried && more {
			continue
		}
		if s.kind == notTried {
			break
		}

		next.Probe = false
		failures[s.row.ID] = s.result.Err
		switch {
		case s.gotThrough():
			delete(failures, s.row.ID)
			unavailable = 0
		case s.kind == answer.Unavailable:
			unavailable++
		default:
			// Rows that are refused or hang must not use up the time that a new one needs.
			next.Demand.Order = ledger.UntriedFirst
			unavailable = 0
		}
		if hold := s.hold(); hold > 0 {
			if hold > shortRetryAfter || unavailable == downAfterFailures {
				return s.result.Err
			}
			_ = pause.For(ctx, hold) // the loop checks ctx
			next.Probe = true
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
}

// sendOne claims a row, tries it and records the try. If it tried none, more says whether another claim may find one.
func (d *dispatcher) sendOne(ctx context.Context, e ledger.Exchange) (s tryResult, more bool, err error) {
	lease := newLease()
	defer lease.end()
	e.HeldUntil = lease.until
	claimed, err := d.claimer.Exchange(ctx, e, ledger.Now)
	if len(claimed.Rows) == 0 {
		return tryResult{kind: notTried}, claimed.More, err
	}
	time.Sleep(time.Until(d.pacer.nextStart))
	s = d.work(&job{row: claimed.Rows[0], lease: lease})
	if s.kind == notTried {
		return s, true, nil
	}
	d.pacer.restUntil(s.finishedAt.Add(d.Spacing))
	d.waker.note(s)
	wake := d.waker.plan(ledger.Now())
	recorded, err := d.claimer.Exchange(ctx, ledger.Exchange{Finished: []ledger.Outcome{s.outcome()}, Wake: wake}, ledger.Now)
	if recorded.WokeAll {
		d.waker.done(wake)
	}
	return s, true, err
}
