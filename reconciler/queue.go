package reconciler

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// queueSize bounds memory. A longer backlog is planned again when the queue runs dry.
	queueSize = 5000
	// mostExpired bounds memory too. The rest wait for the next pass.
	mostExpired = 50_000
	// mostFailuresInPlace is how often a delivery may fail while others get through, and still keep its place in the order.
	mostFailuresInPlace = 2
	// mostRequestsInPass allows a second request only where the first met an outage that has since ended.
	mostRequestsInPass = 2
	// timeoutProbeEvery is how often a hook is probed once everything on it has timed out too often.
	timeoutProbeEvery = 6 * time.Hour
	// jobWaitsFor is how long GitHub lets a job wait for a runner.
	jobWaitsFor = 24 * time.Hour
	// nearExpiry is how little time a delivery must have left for jobs to give way to it.
	nearExpiry = 6 * time.Hour
)

// candidate is a delivery that the pass would send, and the route that it would take.
type candidate struct {
	ledger.Entry
	route route
	// replays is how earlier posts of it have fared.
	replays ledger.Replays
}

func (c candidate) isNearExpiry(now ledger.Time) bool { return c.ExpiresAt.Sub(now) < nearExpiry }

// looksLikePoison reports whether the delivery itself seems to be the trouble. Nothing waits for such a one.
func (c candidate) looksLikePoison() bool {
	return c.route.needsGitHub() && (c.OwnFailures > mostFailuresInPlace || c.Overtaken && c.OwnFailures+c.Refusals > 0)
}

// queue holds the deliveries that a pass would send to a receiver that is up, in the order of sending.
type queue struct {
	newestFirst bool
	// expired has saved payloads, oldest first. They are older than anything that GitHub still has, so they go before waiting.
	expired, waiting []candidate
	// jobs has the queued jobs that somebody is still waiting for, oldest first. They are in waiting too, as far as that reaches, for the probes.
	jobs []candidate
	// lacksJobs is set if a job did not fit, and hasNewJob if one has failed since the plan was made.
	lacksJobs, hasNewJob bool
	// overflow holds, for each answer, the least requested of the candidates that did not fit. A probe may want one.
	overflow map[answer.Answer]candidate
	// isBlocked is set if more is due behind an earlier pass's probe, whose outcome is still open.
	isBlocked bool

	// closed has the deliveries that are not to be sent, or sent again, in this pass.
	closed   map[int64]bool
	requests map[int64]int // made in this pass
	// reopened has the deliveries that failed in this pass and get a second request.
	reopened map[int64]bool
	fetched  map[int64]bool // ahead of their turn
	// lastSuccess is when a delivery had last got through, as the plan was made.
	lastSuccess ledger.Time
	// outage is set once this pass has seen an outage end. Whatever failed during it is due at once.
	outage ledger.Range
}

func newQueue(newestFirst bool) queue {
	return queue{newestFirst: newestFirst, closed: map[int64]bool{}, requests: map[int64]int{}, reopened: map[int64]bool{}, fetched: map[int64]bool{}}
}

// compare orders deliveries for sending.
func (q *queue) compare(a, b candidate) int {
	if q.newestFirst {
		return ledger.CompareAge(b.Delivery, a.Delivery)
	}
	return ledger.CompareAge(a.Delivery, b.Delivery)
}

// close keeps a delivery from being sent, or sent again, in this pass.
func (q *queue) close(id int64) { q.closed[id] = true }

// noteRequest closes a delivery that has just been sent.
func (q *queue) noteRequest(id int64) {
	q.close(id)
	q.requests[id]++
}

// reopen lets the next plan send a delivery once more, and reports whether it did.
func (q *queue) reopen(id int64) bool {
	if q.requests[id] >= mostRequestsInPass {
		return false
	}
	delete(q.closed, id)
	q.reopened[id] = true
	return true
}

// noteFetch reports whether a delivery's payload has yet to be fetched ahead.
func (q *queue) noteFetch(id int64) (isNew bool) {
	isNew = !q.fetched[id]
	q.fetched[id] = true
	return isNew
}

func (q *queue) isClosed(c candidate) bool { return q.closed[c.ID] }

// first returns the next delivery, if jobs are given no head start.
func (q *queue) first() (candidate, bool) {
	if next, found := q.firstOf(&q.expired); found {
		return next, true
	}
	return q.firstOf(&q.waiting)
}

func (q *queue) firstOf(line *[]candidate) (candidate, bool) {
	for len(*line) > 0 && q.isClosed((*line)[0]) {
		*line = (*line)[1:]
	}
	if len(*line) == 0 {
		return candidate{}, false
	}
	return (*line)[0], true
}

func (q *queue) isEmpty() bool {
	_, found := q.first()
	return !found
}

// hasRunDry reports whether a line is empty although more is due for it.
func (q *queue) hasRunDry() bool {
	_, hasJob := q.firstOf(&q.jobs)
	return q.isEmpty() && len(q.overflow) > 0 || !hasJob && q.lacksJobs
}

// onceUp yields the open deliveries in the order in which a receiver that is up gets them. Jobs give way only to what GitHub is about to drop.
func (q *queue) onceUp(now ledger.Time) iter.Seq[candidate] {
	for _, line := range []*[]candidate{&q.expired, &q.waiting, &q.jobs} {
		q.firstOf(line) // it trims what is closed
	}
	lines := [][]candidate{q.jobs, q.expired, q.waiting}
	if urgent := sort.Search(len(q.waiting), func(i int) bool { return !q.waiting[i].isNearExpiry(now) }); urgent > 0 && len(q.jobs) > 0 {
		lines = [][]candidate{q.expired, q.waiting[:urgent], q.jobs, q.waiting[urgent:]}
	}
	return func(yield func(candidate) bool) {
		isYielded := map[int64]bool{}
		for _, line := range lines {
			for _, c := range line {
				if !q.isClosed(c) && !isYielded[c.ID] && !yield(c) {
					return
				}
				isYielded[c.ID] = true
			}
		}
	}
}

func (q *queue) firstOnceUp(now ledger.Time) (candidate, bool) {
	for first := range q.onceUp(now) {
		return first, true
	}
	return candidate{}, false
}

// takeAll empties the queue into a list.
func (q *queue) takeAll(now ledger.Time) (entries []Entry) {
	for c := range q.onceUp(now) {
		entries = append(entries, c.Entry)
	}
	q.expired, q.waiting, q.jobs = nil, nil, nil
	return entries
}

// firstTelling returns the first of waiting whose failure would say something about the receiver, or else the first of all.
func (q *queue) firstTelling() (candidate, bool) {
	i := slices.IndexFunc(q.waiting, func(c candidate) bool { return !q.isClosed(c) && !c.looksLikePoison() })
	if i < 0 {
		return q.firstOf(&q.waiting)
	}
	return q.waiting[i], true
}

// best returns the open candidate that compare puts first. Of equals, it returns the first in the order of sending.
func (q *queue) best(among iter.Seq[candidate], compare func(a, b candidate) int) (best candidate, found bool) {
	for c := range among {
		if !q.isClosed(c) && (!found || cmp.Or(compare(c, best), q.compare(c, best)) < 0) {
			best, found = c, true
		}
	}
	return best, found
}

// lineUp fills a queue from a hook's unsettled deliveries, which it must be given oldest first. It does no I/O.
//
// Besides what is due, it queues the older deliveries that a due one would overtake, whatever their backoff.
// And it queues nothing behind a delivery whose last sending may yet turn out to have failed.
type lineUp struct {
	queue *queue
	rules rules
	now   ledger.Time
	limit int

	// keepingPlace waits for a younger delivery that is due.
	keepingPlace   []candidate
	blocked        bool
	oldestTimedOut *candidate
	lastTriedAt    ledger.Time
	queued         int
}

func newLineUp(q *queue, rules rules, now ledger.Time, limit int) *lineUp {
	q.expired, q.waiting, q.jobs = nil, nil, nil
	q.overflow = map[answer.Answer]candidate{}
	q.isBlocked, q.lacksJobs, q.hasNewJob = false, false, false
	q.lastSuccess = rules.LastSuccess()
	return &lineUp{queue: q, rules: rules, now: now, limit: limit}
}

func (l *lineUp) considerRedelivery(c candidate) {
	if c.Requests > 0 && !ledger.IsInTheFuture(c.RequestedAt, l.now) {
		l.lastTriedAt = max(l.lastTriedAt, c.RequestedAt)
	}
	keepsOrder := !l.queue.newestFirst && !c.looksLikePoison()
	switch {
	case l.blocked, l.queue.isClosed(c):
	case c.State == ledger.VerdictDue, l.hasSecondChance(c):
		for _, older := range l.keepingPlace {
			l.add(older, "it goes early to keep the order")
		}
		l.keepingPlace = nil
		l.add(c, "")
	case l.awaitsOutcome(c):
		l.blocked = keepsOrder && !c.Overtaken && !l.rules.RetryNow
	case c.State != ledger.VerdictWaiting:
	case c.Wait.Kind == ledger.AfterFailure && keepsOrder && len(l.keepingPlace) < l.limit:
		l.keepingPlace = append(l.keepingPlace, c)
	case c.Wait.Kind == ledger.AfterTimeouts && l.oldestTimedOut == nil && c.Doubt != ledger.DoubtTimedOut:
		l.oldestTimedOut = &c
	}
}

// hasSecondChance reports whether a delivery waits only because of an outage that this pass has seen end.
func (l *lineUp) hasSecondChance(c candidate) bool {
	if c.State != ledger.VerdictWaiting || c.Wait.Kind != ledger.AfterFailure && c.Wait.Kind != ledger.AfterTimeouts {
		return false
	}
	outage := l.queue.outage
	return l.queue.reopened[c.ID] || outage.From <= c.LastAt && c.LastAt <= outage.To
}

// awaitsOutcome reports whether an earlier pass's request has yet to show in the log, or to get its receipt.
func (l *lineUp) awaitsOutcome(c candidate) bool {
	if c.State == ledger.VerdictWaiting {
		return c.Wait.Kind == ledger.ForLoggedResult
	}
	redeliveredJustNow := c.Redeliveries > 0 && l.now.Sub(c.OKAt) <= l.rules.Grace
	return c.State == ledger.VerdictUnjudged && redeliveredJustNow && l.rules.checksReceipts
}

// postMustWait reports whether earlier posts of the same thing have failed too often, or too lately.
func (r rules) postMustWait(past ledger.Replays, receiverIsUp bool, now ledger.Time) bool {
	var (
		refusedTooOften  = past.Refusals >= r.MaxRedeliveries
		timedOutTooOften = past.Timeouts >= min(ledger.MostTimeouts, r.MaxRedeliveries) && !receiverIsUp
		backsOff         = past.Refusals > mostFailuresInPlace && now < past.LastAt.Add(ledger.NthBackoff(r.Backoff, past.Refusals))
	)
	return (refusedTooOften || timedOutTooOften || backsOff) && !r.RetryNow
}

// considerPost takes an expired delivery whose payload is saved. One that the receiver keeps refusing backs off, and holds up nothing.
func (l *lineUp) considerPost(e Entry, past ledger.Replays, receiverIsUp bool) {
	if l.rules.postMustWait(past, receiverIsUp, l.now) || len(l.queue.expired) >= mostExpired {
		return
	}
	e.State, e.Reason = ledger.VerdictDue, "expired, so its saved payload is replayed"
	l.queue.expired = append(l.queue.expired, candidate{Entry: e, route: post, replays: past})
}

// considerForward takes a delivery that the inbox holds. An earlier repeat after which nothing has got through
// holds back everything younger until its next turn. That keeps the order, and spares a destination that swallows everything.
func (l *lineUp) considerForward(e Entry) {
	isPending := e.State == ledger.VerdictWaiting || e.State == ledger.VerdictUnjudged
	isOpenProbe := isPending && e.Forward.Note.Repeats > 0 && e.Forward.Ending() == "" && !l.rules.OthersGotThrough(e)
	switch {
	case isOpenProbe:
		l.blocked = !l.rules.RetryNow
	case e.State != ledger.VerdictDue:
	case l.blocked:
		l.queue.isBlocked = true
	default:
		l.add(candidate{Entry: e, route: forward}, "")
	}
}

func (l *lineUp) add(c candidate, whyEarly string) {
	if c.State != ledger.VerdictDue {
		c.Decision = ledger.Decision{State: ledger.VerdictDue, Reason: ledger.WhyOwed(c.Delivery), ExpiresAt: c.ExpiresAt}
	}
	if whyEarly != "" {
		c.Reason += "; " + whyEarly
	}
	if c.Doubt != ledger.DoubtTimedOut { // which will most likely hold it back again
		l.queued++
	}
	q := l.queue
	if c.IsQueuedJob() && l.now.Sub(c.FirstAt) < jobWaitsFor && !q.newestFirst && c.route != pull {
		if q.lacksJobs = len(q.jobs) == l.limit; !q.lacksJobs {
			q.jobs = append(q.jobs, c)
		}
	}
	q.waiting = append(q.waiting, c)
	if len(q.waiting) <= l.limit {
		return
	}
	left := c
	if q.newestFirst {
		left, q.waiting = q.waiting[0], q.waiting[1:]
	} else {
		q.waiting = q.waiting[:l.limit]
	}
	kept, known := q.overflow[left.LastAnswer]
	if !known || left.Requests < kept.Requests {
		q.overflow[left.LastAnswer] = left
	}
}

// finish completes the queue, and returns how many deliveries were lined up, apart from the expired ones.
func (l *lineUp) finish() int {
	if l.rules.isKnock && l.now.Sub(l.lastTriedAt) < leastBetweenKnocks && len(l.queue.requests) == 0 {
		l.queue.expired, l.queue.waiting, l.queue.jobs = nil, nil, nil // another process has just knocked
		return 0
	}
	if l.rules.isCued && l.queued == 0 {
		for _, c := range where(l.keepingPlace, func(c candidate) bool { return l.rules.WaitsForReceiver(c.Entry) }) {
			l.add(c, "it goes early, to see whether the receiver is back")
		}
	}
	mayProbe := l.rules.MaxRedeliveries > ledger.MostTimeouts && l.now.Sub(l.lastTriedAt) >= timeoutProbeEvery
	if l.queued == 0 && l.oldestTimedOut != nil && mayProbe {
		l.add(*l.oldestTimedOut, "it probes a receiver that has only timed out")
	}
	if l.queue.newestFirst {
		slices.Reverse(l.queue.waiting)
	}
	return l.queued
}
