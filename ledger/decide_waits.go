package ledger

import (
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
)

const (
	longestWait   = time.Hour
	firstPullWait = 5 * time.Second
	// MostTimeouts is how many redeliveries of one delivery may time out while nothing gets through. The receiver may act on each.
	MostTimeouts = 3
)

// WaitKind is why a delivery is not due yet.
type WaitKind int

// The kinds of wait.
const (
	NoWait          WaitKind = iota
	AfterFailure             // its last redelivery failed, or GitHub refused the request
	AfterTimeouts            // until something else gets through
	ForLoggedResult          // the last request may yet show in the log
	ForLostRequest           // several requests in a row have never shown in the log
)

// Wait is what keeps a delivery from being due.
type Wait struct {
	Kind   WaitKind
	until  Time // zero AfterTimeouts
	reason string
}

// Tries is what an unsettled delivery's attempts and requests mean for its next request.
type Tries struct {
	// OwnFailures counts our redeliveries that failed while other deliveries got through. Only these count toward the cap.
	OwnFailures int
	Wait        Wait

	FirstAnswer, LastAnswer answer.Answer
	// AnswerChangedAt is when its answer last differed from the one before, or zero.
	AnswerChangedAt   Time
	FirstRedeliveryAt Time
}

// readHistory works out a delivery's Tries. Nothing that an outage explains counts against the delivery.
func (r Rules) readHistory(d Delivery, stored History, now Time) Tries {
	var (
		h                             Tries
		redeliveries, waits, timeouts int
		previousAt                    Time
	)
	for i, a := range stored.Attempts {
		got := answer.FromLog(a.Code, a.Status)
		if i == 0 {
			h.FirstAnswer = got
		} else if got != h.LastAnswer {
			h.AnswerChangedAt = a.At
		}
		h.LastAnswer = got
		if a.Redelivery && a.At > d.ReopenedAt {
			h.FirstRedeliveryAt = Earliest(h.FirstRedeliveryAt, a.At)
			isOwnFailure := a.SettledBefore > previousAt && !r.recoveryWentOnAfter(d, a)
			nothingThroughSince := a.At >= r.LastSuccess()
			if isOwnFailure && requestedByUs(stored.Requests, redeliveries) {
				h.OwnFailures++
			}
			if nothingThroughSince && got.TimedOut {
				timeouts++
			}
			if isOwnFailure || nothingThroughSince {
				waits++
				h.Wait = Wait{Kind: AfterFailure, until: a.At.Add(NthBackoff(r.Backoff, waits)), reason: "backing off after a redelivery that did not settle"}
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
		unlogged.until = max(unlogged.until, h.Wait.until)
		h.Wait = unlogged
	case timeouts >= min(MostTimeouts, r.MaxRedeliveries):
		h.Wait = Wait{Kind: AfterTimeouts, reason: "its redeliveries time out and may have been acted on, so it waits until another delivery gets through"}
	case now >= h.Wait.until:
		h.Wait = Wait{}
	}
	return h
}

// recoveryWentOnAfter reports whether older deliveries were still being recovered after an attempt failed.
// The receiver had then died halfway through a recovery, so the failure says nothing about this delivery.
func (r Rules) recoveryWentOnAfter(d Delivery, a Attempt) bool {
	return !r.progress.hasPassed(d) && a.At < r.progress.frontFor(d).SettledAt
}

// requestedByUs reports whether the redelivery that followed n others answers a request of ours.
func requestedByUs(requests []Request, n int) bool {
	return slices.ContainsFunc(requests, func(q Request) bool { return q.Redeliveries == n && q.Answer != Refused })
}

// waitAfterUnloggedRequest is the wait that follows the latest requests, if the log has no attempt for them.
func (r Rules) waitAfterUnloggedRequest(requests []Request, redeliveries int, now Time) Wait {
	var (
		last            Wait
		refused, silent int
		previous        Request
	)
	for _, q := range requests {
		// --retry-now can repeat a request that has yet to show in the log. Each then needs an attempt of its own.
		if previous.Answer == Accepted && q.Redeliveries <= previous.Redeliveries && q.At.Sub(previous.At) < r.RequestLostAfter() {
			q.Redeliveries = previous.Redeliveries + 1
		}
		previous = q
		if q.Redeliveries < redeliveries || IsInTheFuture(q.At, now) {
			continue
		}
		if q.Answer == Refused {
			refused++
			last = Wait{Kind: AfterFailure, until: q.At.Add(NthBackoff(r.Backoff, refused)), reason: "GitHub refused the last request (" + q.Message + ")"}
			continue
		}
		silent++
		lostAfter, reason := r.RequestLostAfter(), "the last request has not appeared in the log yet"
		if q.Answer == Direct { // no log will ever show it
			lostAfter, reason = r.Backoff, "it is being sent directly, or a pass died while it was"
		}
		last = Wait{Kind: ForLostRequest, until: q.At.Add(NthBackoff(lostAfter, silent)), reason: reason}
		if now.Sub(q.At) < lostAfter {
			last.Kind = ForLoggedResult
		}
	}
	return last
}

// waitToPull is the wait after GitHub has not given the payload of a delivery that is to be pulled.
func waitToPull(d Delivery, now Time) Wait {
	until := d.RescueAt.Add(NthBackoff(firstPullWait, d.RescueTries))
	if d.RescueTries == 0 || now >= until {
		return Wait{}
	}
	return Wait{Kind: AfterFailure, until: until, reason: "GitHub did not give its payload"}
}

// NthBackoff is the nth wait: four times longer each time, up to an hour, and never shorter than the first.
func NthBackoff(first time.Duration, n int) time.Duration {
	wait := first
	for ; n > 1 && wait < longestWait; n-- {
		wait = min(4*wait, longestWait)
	}
	return wait
}
