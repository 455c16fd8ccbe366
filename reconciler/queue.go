package reconciler

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// A hook gets probeAllowance requests until its receiver is seen to be up, then drainAllowance each time that it is.
	probeAllowance = 3
	drainAllowance = 100
	// queueSize bounds memory. A longer backlog is planned again when the queue runs dry.
	queueSize = 5000
)

// queue holds a hook's due deliveries in the order of sending, and how many may go.
type queue struct {
	newestFirst bool
	allowance   int
	draining    bool
	planned     bool
	overflowed  bool
	probes      []ledger.Delivery // the least requested, so that a few poison deliveries cannot use up every pass's allowance
	due         []ledger.Delivery // oldest first
	dropped     map[int64]bool
}

func newQueue(newestFirst bool) queue {
	return queue{newestFirst: newestFirst, allowance: probeAllowance, dropped: map[int64]bool{}}
}

func (q *queue) reset() { q.planned, q.overflowed, q.probes, q.due = true, false, nil, nil }

// add takes deliveries oldest first.
func (q *queue) add(d ledger.Delivery) {
	if q.dropped[d.ID] {
		return
	}
	q.probes = append(q.probes, d)
	slices.SortStableFunc(q.probes, func(a, b ledger.Delivery) int { return cmp.Or(a.Requests-b.Requests, q.compare(a, b)) })
	q.probes = q.probes[:min(len(q.probes), probeAllowance)]
	switch {
	case len(q.due) < queueSize:
		q.due = append(q.due, d)
	case q.newestFirst:
		q.due, q.overflowed = append(q.due[1:], d), true
	default:
		q.overflowed = true
	}
}

// compare orders deliveries for sending. Many share a second, and the log's ids tell those apart.
func (q *queue) compare(a, b ledger.Delivery) int {
	order := cmp.Or(cmp.Compare(a.FirstAt, b.FirstAt), cmp.Compare(a.FirstID, b.FirstID))
	if q.newestFirst {
		return -order
	}
	return order
}

// drop keeps a delivery from being sent, or sent again, in this pass.
func (q *queue) drop(id int64) { q.dropped[id] = true }

func (q *queue) open() { q.allowance, q.draining = drainAllowance, true }

// peek returns the next delivery, whatever the allowance.
func (q *queue) peek() (ledger.Delivery, bool) {
	if i := slices.IndexFunc(q.probes, func(d ledger.Delivery) bool { return !q.dropped[d.ID] }); i >= 0 && !q.draining {
		return q.probes[i], true
	}
	for len(q.due) > 0 {
		next, rest := q.due[0], q.due[1:]
		if q.newestFirst {
			next, rest = q.due[len(q.due)-1], q.due[:len(q.due)-1]
		}
		if !q.dropped[next.ID] {
			return next, true
		}
		q.due = rest
	}
	return ledger.Delivery{}, false
}

func (q *queue) empty() bool {
	_, found := q.peek()
	return !found
}
