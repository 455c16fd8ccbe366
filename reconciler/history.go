package reconciler

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/ledger"
)

const (
	longestWait = time.Hour
	// mostTimeouts is how many redeliveries of one delivery may time out while nothing gets through. The receiver may act on each.
	mostTimeouts = 3
	// timeoutProbeEvery is how often a hook is probed once everything on it has timed out that often.
	timeoutProbeEvery = 6 * time.Hour
)

// waitKind is why a delivery is not due yet.
type waitKind int

const (
	noWait          waitKind = iota
	afterFailure             // its last redelivery failed, or GitHub refused the request
	afterTimeouts            // until something else gets through
	forLoggedResult          // the last request may yet show in the log
	forLostRequest           // several requests in a row have never shown in the log
)

type wait struct {
	kind   waitKind
	until  ledger.Time // zero afterTimeouts
	reason string
}

// history is what an unsettled delivery's attempts and requests mean for its next request.
type history struct {
	// ownFailures counts our redeliveries that failed while other deliveries got through. Only these count toward the cap.
	ownFailures int
	wait        wait

	lastAnswer answer.Answer
	// answerChangedAt is when its answer last differed from the one before, or zero.
	answerChangedAt   ledger.Time
	firstRedeliveryAt ledger.Time
}

// readHistory works out a delivery's history. Nothing that an outage explains counts against the delivery.
func (r rules) readHistory(d ledger.Delivery, stored ledger.History, now ledger.Time) history {
	var (
		h                             history
		redeliveries, waits, timeouts int
		previousAt                    ledger.Time
	)
	for i, a := range stored.Attempts {
		got := answer.FromLog(a.Code, a.Status)
		if i > 0 && got != h.lastAnswer {
			h.answerChangedAt = a.At
		}
		h.lastAnswer = got
		if a.Redelivery && a.At > d.ReopenedAt {
			h.firstRedeliveryAt = ledger.Earliest(h.firstRedeliveryAt, a.At)
			isOwnFailure := a.SettledBefore > previousAt && !r.recoveryWentOnAfter(d, a)
			nothingThroughSince := a.At >= r.facts.LastSuccess
			if isOwnFailure && requestedByUs(stored.Requests, redeliveries) {
				h.ownFailures++
			}
			if nothingThroughSince && got.TimedOut {
				timeouts++
			}
			if isOwnFailure || nothingThroughSince {
				waits++
				h.wait = wait{kind: afterFailure, until: a.At.Add(nthBackoff(r.Backoff, waits)), reason: "backing off after a redelivery that did not settle"}
			}
		}
		if a.Redelivery {
			redeliveries++
		}
		previousAt = a.At
	}

	unlogged := r.waitAfterUnloggedRequest(stored.Requests, redeliveries, now)
	switch {
	case now < unlogged.until:
		unlogged.until = max(unlogged.until, h.wait.until)
		h.wait = unlogged
	case timeouts >= min(mostTimeouts, r.MaxRedeliveries):
		h.wait = wait{kind: afterTimeouts, reason: "its redeliveries time out and may have been acted on, so it waits until another delivery gets through"}
	case now >= h.wait.until:
		h.wait = wait{}
	}
	return h
}

// recoveryWentOnAfter reports whether older deliveries were still being recovered after an attempt failed.
// The receiver had then died halfway through a recovery, so the failure says nothing about this delivery.
func (r rules) recoveryWentOnAfter(d ledger.Delivery, a ledger.Attempt) bool {
	front := r.facts.recoveryFront
	return !front.hasPassed(d) && a.At < front.SettledAt
}

// requestedByUs reports whether the redelivery that followed n others answers a request of ours.
func requestedByUs(requests []ledger.Request, n int) bool {
	return slices.ContainsFunc(requests, func(q ledger.Request) bool { return q.Redeliveries == n && q.Answer != ledger.Refused })
}

// waitAfterUnloggedRequest is the wait that follows the latest requests, if the log has no attempt for them.
func (r rules) waitAfterUnloggedRequest(requests []ledger.Request, redeliveries int, now ledger.Time) wait {
	var (
		last            wait
		refused, silent int
		previous        ledger.Request
	)
	for _, q := range requests {
		// --retry-now can repeat a request that has yet to show in the log. Each then needs an attempt of its own.
		if previous.Answer == ledger.Accepted && q.Redeliveries <= previous.Redeliveries && q.At.Sub(previous.At) < r.requestLostAfter() {
			q.Redeliveries = previous.Redeliveries + 1
		}
		previous = q
		if q.Redeliveries < redeliveries || isInTheFuture(q.At, now) {
			continue
		}
		if q.Answer == ledger.Refused {
			refused++
			last = wait{kind: afterFailure, until: q.At.Add(nthBackoff(r.Backoff, refused)), reason: "GitHub refused the last request (" + q.Message + ")"}
			continue
		}
		silent++
		last = wait{kind: forLostRequest, until: q.At.Add(nthBackoff(r.requestLostAfter(), silent)), reason: "the last request has not appeared in the log yet"}
		if now.Sub(q.At) < r.requestLostAfter() {
			last.kind = forLoggedResult
		}
	}
	return last
}

// nthBackoff is the nth wait: four times longer each time, up to an hour, and never shorter than the first.
func nthBackoff(first time.Duration, n int) time.Duration {
	wait := first
	for ; n > 1 && wait < longestWait; n-- {
		wait = min(4*wait, longestWait)
	}
	return wait
}
