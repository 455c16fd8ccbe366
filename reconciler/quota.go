package reconciler

import (
	"sync"
	"sync/atomic"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// countCallsEvery is how many calls a run may make before it tells other processes of them.
const countCallsEvery = 100

// quota says whether a credential has calls to spare for work that can wait. Where GitHub does not count them, the ledger does.
// It is safe for several goroutines.
type quota struct {
	run    *run
	client *ghapi.Client
	// pagesReread is what this run has spent on reading whole windows again.
	pagesReread atomic.Int64

	mu      sync.Mutex
	counted ledger.HourOfCalls
}

// hasHalfLeftAfter reports whether more than half of the hour's quota would be left after some more calls.
func (q *quota) hasHalfLeftAfter(calls int) bool {
	usage := q.client.Usage()
	left := usage.Remaining
	if usage.Limit == 0 {
		left = ghapi.AssumedQuota - q.spent()
	}
	return !usage.Low && left-calls > usage.HourlyQuota()/2
}

func (q *quota) spent() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.counted.ResetsAt <= q.run.clock.now() || q.client.Usage().Uncounted >= countCallsEvery {
		q.count()
	}
	return q.counted.Calls + q.client.Usage().Uncounted
}

// close leaves the run's last calls on record for the next.
func (q *quota) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if usage := q.client.Usage(); usage.Limit == 0 && usage.Uncounted > 0 {
		q.count()
	}
}

// count moves the client's calls into the ledger. If that fails, the run goes by its own.
func (q *quota) count() {
	r, calls := q.run, q.client.TakeUncounted()
	counted, err := r.ledger.CountCalls(r.uncancelledCtx, q.client.Credential(), calls, r.clock.now())
	if err != nil {
		r.log.Warn("calls not counted in the ledger", "error", err)
		q.counted.Calls += calls
		return
	}
	q.counted = counted
}
