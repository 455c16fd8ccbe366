package relay

import (
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	downAfterFailures = 3
	longestPause      = 30 * time.Second
)

// breaker keeps a backlog from hammering a destination that is down: it then gets one probe at a time.
type breaker struct {
	schedule    Schedule
	lastSuccess ledger.Time
	failures    int
	firstFailed int64 // the row that began the run of failures
	down        bool
	probes      int
	pause       time.Duration
	loneProbe   time.Time // when to try early a backlog of one row that found nobody there
	nextProbe   time.Time
	askedUntil  time.Time // by Retry-After or Spacing
}

// note takes in a try, and reports whether it shows that the destination is back.
func (b *breaker) note(a attempt, now time.Time) (back bool) {
	if until := now.Add(a.result.RetryAfter); until.After(b.askedUntil) {
		b.askedUntil = until
	}
	b.loneProbe = time.Time{}
	switch row := a.claimed; {
	case a.result.Err == nil:
		// A first success may end an outage that began before this process did.
		back = b.down || b.lastSuccess == 0 || b.failures >= downAfterFailures
		b.lastSuccess, b.failures, b.down, b.probes = ledger.At(now), 0, false, 0
	case row.TriedAt > 0 && row.TriedAt <= b.lastSuccess && !b.down:
		// It has failed before and others got through since, so the fault is its own.
	case b.failures == 0:
		b.failures, b.firstFailed = 1, row.ID
	default:
		if b.failures++; !b.down && b.failures >= downAfterFailures && row.ID != b.firstFailed {
			b.down, b.pause = true, min(b.schedule[0], time.Second)
			b.rest(now)
		} else if code := a.result.Code; b.failures >= downAfterFailures && (code == 0 || code >= http.StatusBadGateway) {
			b.loneProbe = now.Add(2 * longestPause)
		}
	}
	return back
}

func (b *breaker) rest(now time.Time) {
	b.nextProbe, b.pause = now.Add(b.pause), min(2*b.pause, longestPause, slices.Max(b.schedule))
}

// notBefore is when the destination may next be sent anything.
func (b *breaker) notBefore() time.Time {
	if b.down && b.nextProbe.After(b.askedUntil) {
		return b.nextProbe
	}
	return b.askedUntil
}

// permit narrows a claim to what the destination should get now.
func (b *breaker) permit(claim ledger.Claim, inFlight int, now time.Time) ledger.Claim {
	switch {
	case now.Before(b.notBefore()), b.down && inFlight > 0:
		claim.Limit = 0
	case b.down:
		// Probing with the oldest row, due or not, keeps the order. Some probes take the newest
		// in case the old ones are themselves at fault, and some a due one, so that schedules run out.
		b.probes++
		claim.Limit, claim.Early, claim.Newest = 1, b.probes%4 != 2, b.probes%4 == 0
		b.rest(now)
	case !b.loneProbe.IsZero() && !now.Before(b.loneProbe):
		claim.Limit, claim.Early, b.loneProbe = min(claim.Limit, 1), true, time.Time{}
	}
	return claim
}
