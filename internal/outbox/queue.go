package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// claimAheadFor is how long the rows that a dispatcher claims in advance should keep its workers busy, at their recent rate.
	claimAheadFor = 100 * time.Millisecond
	// These bound the queue's memory.
	mostRowsAhead  = 2000
	mostBytesAhead = 8 << 20
)

// queue holds the claimed rows that wait for a worker.
type queue struct {
	urgent  []*job // probes, and whatever else was claimed although the destination is down
	untried []*job
	retries []*job
	bytes   int64
}

func (q *queue) len() int { return len(q.urgent) + len(q.untried) + len(q.retries) }

func (q *queue) add(j *job, urgent bool) {
	q.bytes += j.row.Bytes
	switch {
	case urgent:
		q.urgent = append(q.urgent, j)
	case j.isRetry():
		q.retries = append(q.retries, j)
	default:
		q.untried = append(q.untried, j)
	}
}

// next removes the job that should start now, or returns nil.
func (q *queue) next(order ledger.ClaimOrder, mayRetry bool) *job {
	hasUntried, hasRetries := len(q.untried) > 0, len(q.retries) > 0
	switch {
	case len(q.urgent) > 0:
		return q.removeFirst(&q.urgent)
	case order == ledger.OldestFirst && hasRetries && (!hasUntried || q.retries[0].row.ID < q.untried[0].row.ID):
		return q.removeFirst(&q.retries)
	case hasUntried:
		return q.removeFirst(&q.untried)
	case hasRetries && mayRetry:
		return q.removeFirst(&q.retries)
	}
	return nil
}

func (q *queue) removeFirst(jobs *[]*job) *job {
	first := (*jobs)[0]
	(*jobs)[0] = nil
	*jobs = (*jobs)[1:]
	q.bytes -= first.row.Bytes
	return first
}

// removeAll empties the queue, apart from the urgent jobs if those are to be kept.
func (q *queue) removeAll(keepUrgent bool) (removed []*job) {
	lists := []*[]*job{&q.untried, &q.retries}
	if !keepUrgent {
		lists = append(lists, &q.urgent)
	}
	for _, jobs := range lists {
		for len(*jobs) > 0 {
			removed = append(removed, q.removeFirst(jobs))
		}
	}
	return removed
}

// removeIf removes the jobs that meet a condition.
func (q *queue) removeIf(condition func(*job) bool) (removed []*job) {
	for _, jobs := range []*[]*job{&q.urgent, &q.untried, &q.retries} {
		*jobs = slices.DeleteFunc(*jobs, func(j *job) bool {
			if !condition(j) {
				return false
			}
			q.bytes -= j.row.Bytes
			removed = append(removed, j)
			return true
		})
	}
	return removed
}

// meter counts the tries that finished lately.
type meter struct {
	since             time.Time
	current, previous int
}

func (m *meter) add(now time.Time) {
	m.advance(now)
	m.current++
}

// recent is about how many tries finish in claimAheadFor.
func (m *meter) recent(now time.Time) int {
	m.advance(now)
	return max(m.current, m.previous)
}

func (m *meter) advance(now time.Time) {
	switch age := now.Sub(m.since); {
	case age >= 2*claimAheadFor:
		*m = meter{since: now}
	case age >= claimAheadFor:
		*m = meter{since: m.since.Add(claimAheadFor), previous: m.current}
	}
}

// timerSlack is how late a timer may fire without lowering a destination's rate.
const timerSlack = 2 * time.Millisecond

// pacer spaces the starts of requests evenly.
type pacer struct {
	interval  time.Duration
	nextStart time.Time
}

func newPacer(perSecond float64) pacer {
	if perSecond <= 0 {
		return pacer{}
	}
	return pacer{interval: time.Duration(float64(time.Second) / perSecond)}
}

func (p *pacer) noteStart(now time.Time) {
	if now.Sub(p.nextStart) > timerSlack {
		p.nextStart = now
	}
	p.nextStart = p.nextStart.Add(p.interval)
}

func (p *pacer) restUntil(until time.Time) {
	if until.After(p.nextStart) {
		p.nextStart = until
	}
}

// usable is how many of the free workers the rate lets start soon.
func (p *pacer) usable(free int) int {
	if p.interval == 0 {
		return free
	}
	return min(free, 1+int(claimAheadFor/p.interval))
}

const (
	renewEvery = 5 * time.Second
	// clockMargin ends a request before its claim lapses, in case another replica's clock is ahead.
	clockMargin = 2 * time.Second
)

// lease is the claim on all the rows that a dispatcher has queued or in flight. They are renewed together.
// If the ledger cannot be reached to renew it, ctx cuts off the requests before another replica can take their rows.
type lease struct {
	until  ledger.Time
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

func newLease() *lease {
	l := &lease{until: ledger.Now().Add(ledger.ClaimPeriod)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.timer = time.AfterFunc(l.timeLeft(), l.cancel)
	return l
}

func (l *lease) timeLeft() time.Duration { return l.until.Sub(ledger.Now()) - clockMargin }

func (l *lease) hasLapsed() bool { return l.timeLeft() <= 0 || l.ctx.Err() != nil }

func (l *lease) needsRenewal(now ledger.Time) bool {
	return l.until.Sub(now) <= ledger.ClaimPeriod-renewEvery
}

func (l *lease) extend(until ledger.Time) {
	l.until = until
	l.timer.Reset(l.timeLeft())
}

func (l *lease) end() {
	l.timer.Stop()
	l.cancel()
}
