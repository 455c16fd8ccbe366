package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// startedExchange is an exchange that a dispatcher has started, with its result.
type startedExchange struct {
	ledger.Exchange
	wasDown bool
	// mayEndCatchUp says that the backlog of an outage has drained if this exchange finds no more rows.
	mayEndCatchUp bool

	result ledger.Exchanged
	jobs   []*job
	err    error
}

func (d *dispatcher) exchangeIsDue(now time.Time) bool {
	switch {
	case d.exchanging, now.Before(d.nextExchange):
		return false
	case !now.Before(d.nextPoll), len(d.toGiveBack) > 0:
		return true
	case len(d.unrecorded) > 0:
		return !now.Before(d.recordBy()) || d.queueIsLow(now)
	}
	return d.mayHaveMore && d.queueIsLow(now) && d.nextDemand(now).Rows > 0
}

// recordBy is when the oldest unrecorded try should be recorded, or the zero time.
func (d *dispatcher) recordBy() time.Time {
	if len(d.unrecorded) == 0 {
		return time.Time{}
	}
	return d.unrecorded[0].finishedAt.Add(recordEvery)
}

func (d *dispatcher) rowsAhead(now time.Time) int { return min(d.meter.recent(now), mostRowsAhead) }

// queuedAhead counts the rows that would start before a new untried one.
func (d *dispatcher) queuedAhead() int {
	if d.breaker.order() == ledger.OldestFirst {
		return d.queue.len()
	}
	return d.queue.len() - len(d.queue.retries)
}

func (d *dispatcher) queueIsLow(now time.Time) bool {
	return d.queuedAhead() == 0 || (d.queuedAhead() <= d.rowsAhead(now)/2 && d.queue.bytes <= mostBytesAhead/2)
}

// nextDemand asks for rows for the free workers, and for as many again as have just been sent.
func (d *dispatcher) nextDemand(now time.Time) ledger.Demand {
	if d.stopping || d.breaker.isStopped(now) {
		return ledger.Demand{}
	}
	free := d.pacer.usable(d.Concurrency - d.inFlight)
	if d.breaker.isDown() {
		return d.breaker.demandWhileDown(free-d.queue.len(), d.OrderBySubject)
	}
	ahead := d.rowsAhead(now)
	if d.queue.bytes >= mostBytesAhead {
		ahead = 0
	}
	demand := ledger.Demand{Order: d.breaker.order(), Rows: free + ahead - d.queuedAhead(), Bytes: max(1, mostBytesAhead-d.queue.bytes)}
	demand.Retries = demand.Rows
	if demand.Order == ledger.UntriedFirst {
		demand.Retries = min(free, d.freeForRetries()) + ahead - len(d.queue.retries)
	}
	return demand
}

// exchangeWithoutClaim is an exchange that only records tries and gives rows back.
func (d *dispatcher) exchangeWithoutClaim() ledger.Exchange {
	e := ledger.Exchange{Finished: make([]ledger.Outcome, len(d.unrecorded))}
	for i, s := range d.unrecorded {
		e.Finished[i] = s.outcome()
	}
	for _, j := range d.toGiveBack {
		e.GiveBack = append(e.GiveBack, j.held())
	}
	return e
}

func (d *dispatcher) startExchange(ctx context.Context, now time.Time) {
	v := startedExchange{Exchange: d.exchangeWithoutClaim(), wasDown: d.breaker.isDown()}
	v.Demand = d.nextDemand(now)
	if !now.Before(d.nextPoll) {
		v.IsPoll = true
		d.nextPoll = now.Add(pollEvery)
		hasWorker := len(d.queue.urgent) == 0 && d.retriesInFlight < max(1, d.Concurrency-1)
		if hasWorker && !d.stopping {
			v.ProbeInterval, v.Probe = d.breaker.nextProbe(now)
		}
	}
	if d.waker.isDue(ledger.At(now)) {
		v.Wake = d.waker.plan(ledger.At(now))
	}
	v.mayEndCatchUp = d.breaker.gettingThrough && v.Demand.Rows > 0 && (!d.waker.pending() || !v.Wake.IsZero())
	v.Renew, v.HeldUntil = d.planRenewal(ledger.At(now))

	d.exchanging = true
	d.mayHaveMore = d.mayHaveMore && v.Demand.Rows <= 0
	go func() {
		v.result, v.err = d.claimer.Exchange(ctx, v.Exchange, ledger.Now)
		v.jobs = d.jobsOf(ctx, v.result.Rows)
		d.exchangeEnded <- v
	}()
}

// planRenewal returns the rows to renew, and when the lease will then lapse.
func (d *dispatcher) planRenewal(now ledger.Time) (rows []ledger.HeldRow, until ledger.Time) {
	if d.lease.hasLapsed() {
		d.lease = newLease()
	}
	if !d.lease.needsRenewal(now) {
		return nil, d.lease.until
	}
	for j := range d.claimed {
		if j.lease == d.lease {
			rows = append(rows, j.held())
		}
	}
	return rows, now.Add(ledger.ClaimPeriod)
}

func (d *dispatcher) finishExchange(v startedExchange) {
	now := time.Now()
	d.exchanging = false
	if v.err != nil {
		d.log.Error("outbox not reached", "destination", d.Name, "error", v.err)
		d.nextExchange = now.Add(retryLedgerAfter)
		// Nobody knows now whether the destination has been paused.
		d.giveBack(d.queue.removeAll(false))
		if len(v.Renew) > 0 {
			// The renewal may or may not have been committed, so this lease is left to run out.
			d.lease = newLease()
		}
		return
	}
	d.unrecorded = slices.Delete(d.unrecorded, 0, len(v.Finished))
	d.toGiveBack = slices.Delete(d.toGiveBack, 0, len(v.GiveBack))
	d.lease.extend(v.HeldUntil)
	if v.result.WokeAll {
		d.waker.done(v.Wake)
	}
	d.breaker.noteStop(v.result.Stop, d.unrecorded, now)

	for _, j := range v.jobs {
		j.lease = d.lease
		d.claimed[j] = true
		d.queue.add(j, j.row.IsProbe || v.wasDown)
		d.breaker.noteClaimed(j, v.wasDown, now)
	}
	d.mayHaveMore = d.mayHaveMore || v.result.More
	if v.mayEndCatchUp && !v.result.More && !d.waker.wakingAll && len(d.queue.retries) == 0 {
		d.breaker.noteNothingDue()
	}
}
