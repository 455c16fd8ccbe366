package outbox

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

const (
	pollEvery = 250 * time.Millisecond
	// recordEvery is how long finished tries gather before they are recorded together.
	recordEvery = 25 * time.Millisecond
	// longestUnrecorded bounds what a crash can repeat: no row is started while a finished try has gone unrecorded for this long.
	longestUnrecorded = 100 * time.Millisecond
	// giveBackAfter is how long queued rows wait for workers that all hang, before other replicas may have them.
	giveBackAfter    = time.Second
	retryLedgerAfter = 2 * time.Second
)

// dispatcher works on one destination. Its loop owns all of this state, and never waits for a request or a commit:
// workers send the queued rows, while one exchange at a time records their tries and claims more.
type dispatcher struct {
	*Relay
	Destination
	claimer     *ledger.Claimer
	breaker     breaker
	waker       waker
	pacer       pacer
	meter       meter
	largeEvents *semaphore.Weighted

	nudged        chan struct{}
	toWorkers     chan *job
	finished      chan tryResult
	exchangeEnded chan startedExchange

	lease           *lease
	queue           queue
	claimed         map[*job]bool // queued or in flight
	inFlight        int
	retriesInFlight int         // those of inFlight that have failed before
	unrecorded      []tryResult // in the order of finishing; a running exchange has the first of them
	toGiveBack      []*job

	exchanging   bool
	mayHaveMore  bool
	stopping     bool
	startedAt    time.Time // of the latest request
	nextPoll     time.Time
	nextExchange time.Time // after one has failed
}

func newDispatcher(r *Relay, d Destination) *dispatcher {
	rules := ledger.DestinationRules{
		Name:          d.Name,
		URL:           d.URL,
		Order:         d.Order,
		Superseded:    d.Superseded,
		IsRetired:     d.IsRetired,
		CarriesAlerts: d.CarriesAlerts,
	}
	return &dispatcher{
		Relay:         r,
		Destination:   d,
		claimer:       r.ledger.NewClaimer(rules),
		breaker:       breaker{longestWait: slices.Max(d.Schedule), restWhileAway: d.restWhileAway()},
		waker:         waker{longestTry: d.timeout() + 10*time.Second},
		pacer:         newPacer(d.Rate),
		largeEvents:   semaphore.NewWeighted(eventPool),
		nudged:        make(chan struct{}, 1),
		finished:      make(chan tryResult, d.Concurrency),
		exchangeEnded: make(chan startedExchange, 1),
		claimed:       map[*job]bool{},
	}
}

func (d *dispatcher) run(ctx context.Context) {
	if !d.prepare(ctx) {
		return
	}
	d.toWorkers = make(chan *job, d.Concurrency)
	defer close(d.toWorkers)
	for range d.Concurrency {
		go d.runWorker(d.toWorkers)
	}
	d.lease = newLease()
	defer func() { d.lease.end() }()

	uncancelledCtx := context.WithoutCancel(ctx)
	stopped := ctx.Done()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		now := time.Now()
		d.startJobs(now)
		if d.stopping && d.inFlight == 0 && !d.exchanging {
			break
		}
		if d.exchangeIsDue(now) {
			d.startExchange(uncancelledCtx, now)
		}
		alarm.Reset(d.timeToWait(now))
		select {
		case s := <-d.finished:
			d.collect(s)
		case v := <-d.exchangeEnded:
			d.finishExchange(v)
		case <-d.nudged:
			d.mayHaveMore = true
		case <-alarm.C:
		case <-stopped:
			d.stopping = true
			stopped = nil
		}
		for len(d.finished) > 0 {
			d.collect(<-d.finished)
		}
	}
	if _, err := d.claimer.Exchange(uncancelledCtx, d.exchangeWithoutClaim(), ledger.Now); err != nil {
		d.log.Error("tries not recorded; their rows will be sent again", "destination", d.Name, "error", err)
	}
}

func (d *dispatcher) runWorker(jobs <-chan *job) {
	for j := range jobs {
		d.finished <- d.work(j)
	}
}

// prepare tries until the ledger answers. It reports false if ctx ends first.
func (d *dispatcher) prepare(ctx context.Context) bool {
	uncancelledCtx := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		liftedHold, err := d.claimer.Prepare(uncancelledCtx)
		if err == nil {
			d.breaker.probeAtOnce = liftedHold
			// This keeps a backlog in order across a restart during an outage.
			d.breaker.catchingUp, err = d.wasUnavailable(uncancelledCtx)
		}
		if err == nil {
			return true
		}
		d.log.Error("outbox not reached", "destination", d.Name, "error", err)
		_ = pause.For(ctx, retryLedgerAfter) // the loop checks ctx
	}
	return false
}

// wasUnavailable reports whether the latest try of the oldest unsent row found the destination unavailable.
func (d *dispatcher) wasUnavailable(ctx context.Context) (bool, error) {
	try, err := d.claimer.LastTryOfOldest(ctx)
	latest := answer.Answer{Code: try.Code, TimedOut: try.Duration >= d.timeout().Milliseconds()}
	return try.OutboxID > 0 && answer.Classify(latest, nil) == answer.Unavailable, err
}

// startJobs gives queued rows to the free workers, or gives them back if they should not go.
func (d *dispatcher) startJobs(now time.Time) {
	allWorkersHang := d.inFlight == d.Concurrency && now.Sub(d.startedAt) >= giveBackAfter
	switch {
	case d.stopping, d.breaker.isStopped(now):
		d.giveBack(d.queue.removeAll(false))
	case d.breaker.isDown(), allWorkersHang:
		d.giveBack(d.queue.removeAll(true))
	}
	if len(d.unrecorded) > 0 && now.Sub(d.unrecorded[0].finishedAt) >= longestUnrecorded {
		return
	}
	for d.inFlight < d.Concurrency && !now.Before(d.pacer.nextStart) {
		j := d.queue.next(d.breaker.order(), d.freeForRetries() > 0)
		if j == nil {
			return
		}
		if j.lease.hasLapsed() {
			d.giveBack([]*job{j})
			continue
		}
		d.inFlight++
		if j.isRetry() {
			d.retriesInFlight++
		}
		d.startedAt = now
		d.pacer.noteStart(now)
		d.toWorkers <- j
	}
}

// freeForRetries keeps one worker for the probe and one for untried rows, so that retries which hang delay neither.
func (d *dispatcher) freeForRetries() int {
	return max(0, max(1, d.Concurrency-2)-d.retriesInFlight)
}

func (d *dispatcher) giveBack(jobs []*job) {
	for _, j := range jobs {
		delete(d.claimed, j)
	}
	d.toGiveBack = append(d.toGiveBack, jobs...)
}

// giveBackOutdated has the ledger judge again the queued rows that a success may have made stale since they were claimed.
// Where subjects keep order, no two rows of one are claimed at once.
func (d *dispatcher) giveBackOutdated(s tryResult) {
	if _, movesMark := s.row.About.MovesMark(); movesMark && s.kind == answer.Taken && !d.Order.KeepsSubjects() {
		d.giveBack(d.queue.removeIf(func(j *job) bool { return j.row.MayBeStaleAfter(&s.row) }))
	}
}

// collect frees a worker, and takes in its try.
func (d *dispatcher) collect(s tryResult) {
	d.inFlight--
	if s.isRetry() {
		d.retriesInFlight--
	}
	delete(d.claimed, s.job)
	if s.kind == notTried {
		return
	}
	// The content is not needed any more, and may be large.
	s.event = nil
	s.row.Body = ""
	d.unrecorded = append(d.unrecorded, s)
	d.giveBackOutdated(s)
	d.meter.add(s.finishedAt)
	d.waker.note(s)
	if d.Spacing > 0 {
		d.pacer.restUntil(s.finishedAt.Add(d.Spacing))
	}
	wasDown := d.breaker.isDown()
	d.breaker.note(s)
	if s.after.State == ledger.Dead {
		d.log.Error("dead letter", "destination", d.Name, "id", s.row.ID, "error", s.result.Err)
	}
	switch {
	case d.breaker.isDown() && !wasDown:
		d.log.Warn("destination is down; probing it", "destination", d.Name, "error", s.result.Err)
	case wasDown && s.gotThrough():
		d.log.Info("destination is back", "destination", d.Name)
	}
}

// timeToWait is the time until the clock alone gives the loop something to do.
func (d *dispatcher) timeToWait(now time.Time) time.Duration {
	moments := [...]time.Time{d.nextPoll, d.nextExchange, d.pacer.nextStart, d.recordBy()}
	wait := pollEvery
	for _, moment := range moments {
		if moment.After(now) {
			wait = min(wait, moment.Sub(now))
		}
	}
	return wait
}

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
		return d.breaker.demandWhileDown(free - d.queue.len())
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
		if v.err == nil {
			d.tellOfWithheld(ctx, v.result.Withheld)
		}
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
	for _, s := range d.unrecorded {
		d.giveBackOutdated(s)
	}
	d.mayHaveMore = d.mayHaveMore || v.result.More
	if v.mayEndCatchUp && !v.result.More && !d.waker.wakingAll && len(d.queue.retries) == 0 {
		d.breaker.noteNothingDue()
	}
}
