package ghapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
)

const (
	// longestHold is the longest rate limit that a run waits out. A longer one stops the run.
	longestHold = 5 * time.Minute
	// longestStreak is how long a run puts up with short limits that follow each other with no success between.
	longestStreak = 15 * time.Minute

	// negligibleSkew is a difference between our clock and GitHub's that rounding and latency can explain.
	negligibleSkew = 2 * time.Second
	// resetTolerance is how far apart two reset times may be and still belong to the same hour's quota.
	resetTolerance = 5 * time.Second
)

var errLimited = errors.New("rate limited")

// limits is what one credential has used up, in whichever run.
type limits struct {
	mu          sync.Mutex
	minute      lastMinute
	nextRequest time.Time
	nextLook    time.Time
	heldUntil   time.Time // by a limit that GitHub has announced
	uncounted   int
}

// pacer decides when one credential may make its next call.
type pacer struct {
	interval time.Duration // between redelivery requests; zero turns pacing off
	reserve  int
	log      *slog.Logger

	// limits is shared by all the runs of a Session that use this credential. Its lock also guards the fields below.
	*limits
	limitedSince     time.Time
	limitedMethod    string // the method that was limited, which alone can show that the limit is over
	limitsWithoutEnd int    // limits in a row that named no end
	stopped          error
	inFlight         int
	overlapping      bool          // the latest call began beside another, so answers can arrive out of order
	nextAnswer       chan struct{} // closed, and replaced, when a call ends
	anyAnswered      bool
	resets           time.Time
	used             Usage
}

func newPacer(rate float64, reserve int, shared *limits, log *slog.Logger) *pacer {
	p := &pacer{reserve: reserve, limits: shared, log: log, nextAnswer: make(chan struct{})}
	if rate > 0 {
		p.interval = time.Duration(float64(time.Second) / rate)
	}
	return p
}

// need is what a call must find free of GitHub's limits before it may go.
type need struct {
	points int
	// responseTime is wanted on top of the call's own.
	responseTime time.Duration
	redelivery   bool
	// afterACall wants a redelivery's turn early by the time that one call takes.
	afterACall bool
}

// spareTurn leaves half of each minute free, which is more than requests at the default rate take with their looks at the log.
var spareTurn = need{points: pointsPerMinute / 2, responseTime: responseTimePerMinute / 2}

// watchedTurn leaves a quarter free, which is enough for the looks, and for a recovery to start at once.
var watchedTurn = need{points: pointsPerMinute / 4, responseTime: responseTimePerMinute / 4}

// admit waits until a call may go, and counts it. The caller must then call observe.
func (p *pacer) admit(ctx context.Context, method string, redelivery bool) error {
	cost := 1
	if method == http.MethodPost {
		cost = postPoints
	}
	return p.await(ctx, need{points: cost, redelivery: redelivery}, func(now time.Time) {
		p.overlapping = p.inFlight > 0
		p.inFlight++
		p.used.Calls++
		if redelivery {
			p.used.Requests++
		}
		if p.interval == 0 {
			return
		}
		p.minute.addPoints(now, cost)
		if redelivery {
			p.nextRequest = now.Add(p.interval)
		}
	})
}

// await waits for the first moment that a call with this need may go, and then calls onReady under the lock.
func (p *pacer) await(ctx context.Context, n need, onReady func(now time.Time)) error {
	for ctx.Err() == nil {
		p.mu.Lock()
		now := time.Now()
		awaitsAnswer, nextAnswer := p.mustAwaitAnswer(now), p.nextAnswer
		at, err := p.readyAt(ctx, now, n)
		ready := err == nil && !awaitsAnswer && !at.After(now)
		if ready {
			onReady(now)
		}
		p.mu.Unlock()

		switch {
		case ready, err != nil:
			return err
		case awaitsAnswer:
			select {
			case <-nextAnswer:
			case <-ctx.Done():
			}
		default:
			_ = pause.For(ctx, at.Sub(now)) // The loop's condition notices if ctx has ended.
		}
	}
	return ctx.Err()
}

// readyAt returns when a call may go, or the error that says why it may not.
func (p *pacer) readyAt(ctx context.Context, now time.Time, n need) (time.Time, error) {
	if p.stopped == nil {
		deadline, hasDeadline := ctx.Deadline()
		if hasDeadline && p.heldUntil.After(deadline) {
			return now, &LimitError{Until: p.heldUntil}
		}
		p.stopped = p.reasonToStop(now)
	}
	at := p.heldUntil
	if n.afterACall {
		at = later(at, p.nextRequest.Add(-p.minute.average))
	} else if n.redelivery {
		at = later(at, p.nextRequest)
	}
	return later(at, p.minute.roomAt(now, n, p.inFlight)), p.stopped
}

// reasonToStop returns nil if the run may make more calls.
func (p *pacer) reasonToStop(now time.Time) error {
	// Another run with the same credential may have met a long limit.
	if p.heldUntil.Sub(now) > longestHold {
		return &LimitError{Until: p.heldUntil}
	}
	if p.reachesReserve(now, 0) && !p.heldUntil.After(now) {
		return &LimitError{Until: p.resets, Reserve: true}
	}
	return nil
}

// mustAwaitAnswer reports whether only an answer can tell if there is quota for another call. So the first call goes alone.
// Near the reserve, the last answer may or may not have counted the calls that are in flight.
func (p *pacer) mustAwaitAnswer(now time.Time) bool {
	return p.inFlight > 0 && (!p.anyAnswered || p.reachesReserve(now, p.inFlight))
}

// reachesReserve reports whether nothing is left above the reserve after some more calls.
func (p *pacer) reachesReserve(now time.Time, calls int) bool {
	return p.reserve > 0 && now.Before(p.resets) && p.spare() <= calls
}

// spare is how many calls are left above the reserve.
func (p *pacer) spare() int { return p.used.Remaining - p.used.Limit*p.reserve/100 }

// countResponseTime is told how long GitHub took to answer a call.
func (p *pacer) countResponseTime(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.interval > 0 {
		p.minute.addResponse(time.Now(), took)
	}
}

// observe learns from the answer to an admitted call, if there was one, and reports whether it was a rate limit.
func (p *pacer) observe(method string, resp *http.Response, body []byte) (limited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	p.anyAnswered = true
	close(p.nextAnswer)
	p.nextAnswer = make(chan struct{})
	if resp == nil {
		return false
	}
	if resp.StatusCode != http.StatusNotModified {
		p.uncounted++
	}
	now := time.Now()
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		p.used.Answered = true
		p.used.Skew = date.Sub(now.Truncate(time.Second))
	}
	p.observeQuota(resp.Header)
	until, limited := p.limitEnd(resp, body, now)
	if limited {
		p.limitedMethod = method
		p.hold(until, now)
	} else if p.streakIsOver(method, now) {
		p.limitedSince = time.Time{}
		p.limitsWithoutEnd = 0
	}
	return limited
}

// streakIsOver reports whether an answer that was not limited shows that a series of limits has ended.
// GitHub may limit one method alone, so an answer to another method counts only long after the last hold.
func (p *pacer) streakIsOver(method string, now time.Time) bool {
	sinceHold := now.Sub(p.heldUntil)
	if method == p.limitedMethod {
		return sinceHold >= 0
	}
	return sinceHold > longestHold
}

func (p *pacer) observeQuota(header http.Header) {
	limit, _ := strconv.Atoi(header.Get("X-RateLimit-Limit"))
	remaining, err := strconv.Atoi(header.Get("X-RateLimit-Remaining"))
	reset, _ := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	if err != nil {
		return
	}
	resets := time.Unix(reset, 0)
	if p.used.Skew.Abs() > negligibleSkew {
		resets = resets.Add(-p.used.Skew)
	}
	// An answer that arrives out of order must not raise what is left of the quota.
	sameQuota := resets.Sub(p.resets).Abs() < resetTolerance
	if sameQuota && p.overlapping {
		remaining = min(remaining, p.used.Remaining)
	}
	p.used.Limit = limit
	p.used.Remaining = remaining
	p.resets = resets
}

// limitEnd reports whether an answer is a rate limit, and when that ends. As GitHub advises, it goes by
// Retry-After, then by the quota's reset, and otherwise waits a minute that doubles each time.
func (p *pacer) limitEnd(resp *http.Response, body []byte, now time.Time) (until time.Time, limited bool) {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return until, false
	}
	if wait, stated := pause.RetryAfter(resp.Header, now); stated {
		return now.Add(max(wait, time.Second)), true
	}
	if resp.Header.Get("X-RateLimit-Remaining") == "0" {
		return later(p.resets, now).Add(time.Second), true
	}
	if resp.StatusCode == http.StatusForbidden && !mentionsRateLimit(body) {
		return until, false
	}
	if p.heldUntil.After(now) {
		return p.heldUntil, true // This call was in flight when the limit began.
	}
	p.limitsWithoutEnd++
	return now.Add(time.Minute << (p.limitsWithoutEnd - 1)), true
}

// mentionsRateLimit tells a secondary limit from a refusal. Both can be a 403 that differs only in its words.
func mentionsRateLimit(body []byte) bool {
	described := parseErrorBody(body)
	words := strings.ToLower(described.Message + described.Documentation)
	return strings.Contains(words, "rate limit") || strings.Contains(words, "rate-limit") || strings.Contains(words, "abuse")
}

// hold keeps calls back until a limit ends, or stops the run if that would take too long.
func (p *pacer) hold(until, now time.Time) {
	if p.limitedSince.IsZero() {
		p.limitedSince = now
	}
	if until.Sub(now) > longestHold || now.Sub(p.limitedSince) > longestStreak {
		p.stopped = &LimitError{Until: until}
	} else if !p.heldUntil.After(now) {
		p.log.Warn("GitHub's rate limit was reached; waiting", "for", until.Sub(now).Round(time.Second))
	}
	p.heldUntil = later(p.heldUntil, until)
}

// stop makes every later call fail at once with err, and returns it.
func (p *pacer) stop(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = err
	return err
}

func (p *pacer) usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	used := p.used
	used.Uncounted = p.uncounted
	used.Low = used.Limit > 0 && time.Now().Before(p.resets) && p.spare() <= used.Limit/10
	return used
}

func (p *pacer) takeUncounted() (calls int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls, p.uncounted = p.uncounted, 0
	return calls
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

const (
	// GitHub allows 900 points a minute, a GET being one and a POST five.
	pointsPerMinute = 900
	postPoints      = 5

	// GitHub allows 90 s of its own time a minute, and advises estimating that from
	// response times. The rest is a margin for calls that are slower than those before.
	responseTimePerMinute = 80 * time.Second

	// spendingWindow is a minute, with a margin for the time that a call takes to arrive.
	spendingWindow = time.Minute + time.Second
)

// lastMinute is what one credential has lately spent of GitHub's secondary limits.
type lastMinute struct {
	points       []time.Time   // when each was spent
	responses    []response    // oldest first
	responseTime time.Duration // their sum
	average      time.Duration // as of the latest, so that it outlasts a quiet minute
}

type response struct {
	endedAt time.Time
	took    time.Duration
}

func (m *lastMinute) addPoints(now time.Time, points int) {
	for range points {
		m.points = append(m.points, now)
	}
}

func (m *lastMinute) addResponse(now time.Time, took time.Duration) {
	m.responses = append(m.responses, response{endedAt: now, took: took})
	m.responseTime += took
	m.average = m.responseTime / time.Duration(len(m.responses))
}

// roomAt is the earliest time at which one more call fits within both limits.
func (m *lastMinute) roomAt(now time.Time, n need, inFlight int) time.Time {
	m.forgetOld(now)
	at := m.responseTimeRoomAt(now, n.responseTime, inFlight)
	if excess := len(m.points) + n.points - pointsPerMinute; excess > 0 {
		at = later(at, m.points[excess-1].Add(spendingWindow))
	}
	return at
}

func (m *lastMinute) forgetOld(now time.Time) {
	for len(m.points) > 0 && now.Sub(m.points[0]) >= spendingWindow {
		m.points = m.points[1:]
	}
	for len(m.responses) > 0 && now.Sub(m.responses[0].endedAt) >= spendingWindow {
		m.responseTime -= m.responses[0].took
		m.responses = m.responses[1:]
	}
}

// responseTimeRoomAt expects the next call, and each that is in flight, to take the average time.
func (m *lastMinute) responseTimeRoomAt(now time.Time, extra time.Duration, inFlight int) time.Time {
	excess := m.responseTime + extra + m.average*time.Duration(inFlight+1) - responseTimePerMinute
	at := now
	for _, oldest := range m.responses {
		if excess <= 0 {
			break
		}
		excess -= oldest.took
		at = oldest.endedAt.Add(spendingWindow)
	}
	if excess > 0 && inFlight > 0 {
		// The calls in flight fill the minute by themselves, so look again when they have ended.
		at = later(at, now.Add(m.average))
	}
	return at
}
