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
	if _, err := d.store.prepare(uncancelledCtx); err != nil {
		return err
	}
	failures := map[int64]error{}
	next := exchange{isPoll: true, probe: true, claim: claim{order: oldestFirst, limit: 1, retryLimit: 1}}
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

		next.probe = false
		failures[s.row.ID] = s.result.Err
		switch {
		case s.gotThrough():
			delete(failures, s.row.ID)
			unavailable = 0
		case s.kind == answer.Unavailable:
			unavailable++
		default:
			// Rows that are refused or hang must not use up the time that a new one needs.
			next.claim.order = untriedFirst
			unavailable = 0
		}
		if hold := s.hold(); hold > 0 {
			if hold > shortRetryAfter || unavailable == downAfterFailures {
				return s.result.Err
			}
			_ = pause.For(ctx, hold) // the loop checks ctx
			next.probe = true
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
}

// sendOne claims a row, tries it and records the try. If it tried none, more says whether another claim may find one.
func (d *dispatcher) sendOne(ctx context.Context, e exchange) (s tryResult, more bool, err error) {
	lease := newLease()
	defer lease.end()
	e.heldUntil = lease.until
	claimed, err := d.store.run(ctx, e)
	if len(claimed.jobs) == 0 {
		return tryResult{kind: notTried}, claimed.more, err
	}
	time.Sleep(time.Until(d.pacer.nextStart))
	claimed.jobs[0].lease = lease
	s = d.work(claimed.jobs[0])
	if s.kind == notTried {
		return s, true, nil
	}
	s.heldUntil = lease.until
	d.pacer.restUntil(s.finishedAt.Add(d.Spacing))
	d.waker.note(s)
	wake := d.waker.plan(ledger.Now())
	recorded, err := d.store.run(ctx, exchange{finished: []tryResult{s}, wake: wake})
	if recorded.wokeAll {
		d.waker.done(wake)
	}
	return s, true, err
}
