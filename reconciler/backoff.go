package reconciler

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const longestWait = time.Hour

// tries is what an unsettled delivery's history means for its next request.
type tries struct {
	counted   int // toward the cap
	notBefore ledger.Time
	why       string
}

// weigh reads a history. Nothing that an outage explains counts against the delivery.
func (r rules) weigh(d ledger.Delivery, h ledger.History) (t tries) {
	var (
		redeliveries, waits int
		previous            ledger.Time
	)
	for _, a := range h.Attempts {
		if a.Redelivery && a.At > d.ReopenedAt {
			outage := a.SettledBefore <= previous
			if !outage && requestedByUs(h.Requests, redeliveries) {
				t.counted++
			}
			if !outage || r.lastSettled <= a.At {
				waits++
				t.notBefore, t.why = a.At.Add(grow(r.Backoff, waits)), "backing off after a redelivery that did not settle"
			}
		}
		if a.Redelivery {
			redeliveries++
		}
		previous = a.At
	}
	if at, why := r.afterFruitless(h.Requests, redeliveries); at > t.notBefore {
		t.notBefore, t.why = at, why
	}
	return t
}

// requestedByUs reports whether the redelivery that followed n others answers a request of ours.
func requestedByUs(requests []ledger.Request, n int) bool {
	return slices.ContainsFunc(requests, func(q ledger.Request) bool { return q.Redeliveries == n && q.Answer != ledger.Refused })
}

// afterFruitless is the wait that follows requests with no attempt in the log.
func (r rules) afterFruitless(requests []ledger.Request, redeliveries int) (notBefore ledger.Time, why string) {
	var refused, silent int
	for _, q := range requests {
		switch {
		case q.Redeliveries < redeliveries:
		case q.Answer == ledger.Refused:
			refused++
			notBefore, why = q.At.Add(grow(r.Backoff, refused)), "GitHub refused the last request ("+q.Message+")"
		default:
			silent++
			notBefore, why = q.At.Add(grow(r.silence(), silent)), "the last request has not appeared in the log yet"
		}
	}
	return notBefore, why
}

// grow is the nth wait: four times longer each time, up to an hour, and never shorter than the first.
func grow(first time.Duration, n int) time.Duration {
	wait := first
	for ; n > 1 && wait < longestWait; n-- {
		wait = min(4*wait, longestWait)
	}
	return wait
}
