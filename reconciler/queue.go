package reconciler

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// queueSize bounds memory. A longer backlog is planned again when the queue runs dry.
	queueSize = 5000
	// mostFailuresInPlace is how often a delivery may fail while others get through, and still keep its place in the order.
	mostFailuresInPlace = 2
	// mostRequestsInPass allows a second request only where the first met an outage that has since ended.
	mostRequestsInPass = 2
)

// candidate is an unsettled delivery, with what the queue needs to place it.
type candidate struct {
	Entry
	history
	// overtaken is set if a younger delivery has been recovered, so that this one can no longer arrive in order.
	overtaken bool
	// laterGUID names the event that supersedes it, if that keeps it from being sent.
	laterGUID string
	forward   forward
}

// looksLikePoison reports whether the delivery itself seems to be the trouble. Nothing waits for such a one.
func (c candidate) looksLikePoison() bool {
	return c.ownFailures > mostFailuresInPlace || c.overtaken && c.ownFailures+c.Refusals > 0
}

// queue holds the deliveries that a pass would send to a receiver that is up, in the order of sending.
type queue struct {
	newestFirst bool
	waiting     []candidate
	// overflow holds, for each answer, the least requested of the candidates that did not fit. A probe may want one.
	overflow map[answer.Answer]candidate
	// closed has the deliveries that are not to be sent, or sent again, in this pass.
	closed   map[int64]bool
	requests map[int64]int // made in this pass
	// reopened has the deliveries that failed in this pass and get a second request.
	reopened map[int64]bool
	// lastSuccess is when a delivery had last got through, as the plan was made.
	lastSuccess ledger.Time
	// outage is set once this pass has seen an outage end. Whatever failed during it is due at once.
	outage ledger.Range
}

func newQueue(newestFirst bool) queue {
	return queue{newestFirst: newestFirst, closed: map[int64]bool{}, requests: map[int64]int{}, reopened: map[int64]bool{}}
}

// compare orders deliveries for sending.
func (q *queue) compare(a, b ledger.Delivery) int {
	if q.newestFirst {
		return compareAge(b, a)
	}
	return compareAge(a, b)
}

// close keeps a delivery from being sent, or sent again, in this pass.
func (q *queue) close(id int64) { q.closed[id] = true }

// noteRequest closes a delivery that has just been requested.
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

func (q *queue) isOpen(c candidate) bool { return !q.closed[c.ID] }

// first returns the next delivery in the order of sending.
func (q *queue) first() (candidate, bool) {
	for len(q.waiting) > 0 && !q.isOpen(q.waiting[0]) {
		q.waiting = q.waiting[1:]
	}
	if len(q.waiting) == 0 {
		return candidate{}, false
	}
	return q.waiting[0], true
}

func (q *queue) isEmpty() bool {
	_, found := q.first()
	return !found
}

// takeAll empties the queue into a list.
func (q *queue) takeAll() []Entry {
	var entries []Entry
	for _, c := range q.waiting {
		if !q.isOpen(c) {
			continue
		}
		entries = append(entries, c.Entry)
	}
	q.waiting = nil
	return entries
}

// firstProbe returns the next delivery whose failure would say something about the receiver.
func (q *queue) firstProbe() (candidate, bool) {
	i := slices.IndexFunc(q.waiting, func(c candidate) bool { return q.isOpen(c) && !c.looksLikePoison() })
	if i < 0 {
		return q.first()
	}
	return q.waiting[i], true
}

// best returns the candidate with the lowest rank. Of equals, it returns the first in the order of sending.
func (q *queue) best(rank func(candidate) probeRank) (best candidate, found bool) {
	consider := func(c candidate) {
		if !q.isOpen(c) {
			return
		}
		if !found || cmp.Or(rank(c).compare(rank(best)), q.compare(c.Delivery, best.Delivery)) < 0 {
			best, found = c, true
		}
	}
	for _, c := range q.waiting {
		consider(c)
	}
	for _, c := range q.overflow {
		consider(c)
	}
	return best, found
}
