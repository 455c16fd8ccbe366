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
	// GitHub's secondary limit: 900 points a minute, a GET being one and a POST five.
	pointsPerMinute = 900
	postPoints      = 5
	pointLife       = time.Minute + time.Second

	// longestHold is the longest limit that is waited out. Short limits that follow
	// each other without a success between are given up on after longestStreak.
	longestHold   = 5 * time.Minute
	longestStreak = 15 * time.Minute
)

var errLimited = errors.New("rate limited")

// pacer decides when one credential may make its next call.
type pacer struct {
	interval time.Duration // between redelivery requests; zero turns pacing off
	reserve  int
	log      *slog.Logger

	mu           sync.Mutex
	points       []time.Time // when each point of the last minute was spent
	nextRequest  time.Time
	heldUntil    time.Time
	limitedSince time.Time
	limitedCall  string // the method that was limited, which alone can show that the limit is over
	blindHolds   int    // limits in a row that named no end
	stopped      error
	inFlight     int
	overlapping  bool          // the latest call began beside another, so answers can arrive out of order
	answered     chan struct{} // closed by the first answer, which tells the quota
	resets       time.Time
	used         Usage
}

func newPacer(rate float64, reserve int, log *slog.Logger) *pacer {
	p := &pacer{reserve: reserve, log: log, answered: make(chan struct{})}
	if rate > 0 {
		p.interval = time.Duration(float64(time.Second) / rate)
	}
	return p
}

// admit waits until a call may go, and counts it. observe must follow.
func (p *pacer) admit(ctx context.Context, method string, redelivery bool) error {
	cost := 1
	if method == http.MethodPost {
		cost = postPoints
	}
	return p.await(ctx, cost, redelivery, func(now time.Time) {
		p.overlapping = p.inFlight > 0
		p.inFlight++
		p.used.Calls++
		if p.interval == 0 {
			return
		}
		for range cost {
			p.points = append(p.points, now)
		}
		if redelivery {
			p.nextRequest = now.Add(p.interval)
		}
	})
}

// await calls then, under the lock, at the first moment that a call of this cost may go.
func (p *pacer) await(ctx context.Context, cost int, redelivery bool, then func(now time.Time)) error {
	for ctx.Err() == nil {
		p.mu.Lock()
		now := time.Now()
		scouting := p.inFlight > 0 && !isClosed(p.answered)
		at, err := p.readyAt(ctx, now, cost, redelivery)
		ready := err == nil && !scouting && !at.After(now)
		if ready {
			then(now)
		}
		p.mu.Unlock()
		switch {
		case ready, err != nil:
			return err
		case scouting: // the first call goes alone, or sixteen would dig into the reserve together
			select {
			case <-p.answered:
			case <-ctx.Done():
			}
		default:
			_ = pause.For(ctx, at.Sub(now))
		}
	}
	return ctx.Err()
}

func (p *pacer) readyAt(ctx context.Context, now time.Time, cost int, redelivery bool) (time.Time, error) {
	if deadline, set := ctx.Deadline(); p.stopped == nil && set && p.heldUntil.After(deadline) {
		return now, &LimitError{Until: p.heldUntil}
	}
	if p.stopped == nil && p.reserve > 0 && now.Before(p.resets) && p.spare() <= p.inFlight && !p.heldUntil.After(now) {
		p.stopped = &LimitError{Until: p.resets, Reserve: true}
	}
	at := p.heldUntil
	if redelivery {
		at = later(at, p.nextRequest)
	}
	for len(p.points) > 0 && now.Sub(p.points[0]) >= pointLife {
		p.points = p.points[1:]
	}
	if over := len(p.points) + cost - pointsPerMinute; over > 0 {
		at = later(at, p.points[over-1].Add(pointLife))
	}
	return at, p.stopped
}

// spare is how many calls are left above the reserve.
func (p *pacer) spare() int { return p.used.Remaining - p.used.Limit*p.reserve/100 }

// observe learns from the answer to an admitted call, if there was one, and reports whether it was a rate limit.
func (p *pacer) observe(method string, resp *http.Response, body []byte) (limited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight--
	if !isClosed(p.answered) {
		close(p.answered)
	}
	if resp == nil {
		return false
	}
	now := time.Now()
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		p.used.Answered, p.used.Skew = true, date.Sub(now.Truncate(time.Second))
	}
	p.observeQuota(resp.Header)
	until, limited := p.limitEnd(resp, body, now)
	if limited {
		p.limitedCall = method
		p.hold(until, now)
	} else if since := now.Sub(p.heldUntil); since >= 0 && method == p.limitedCall || since > longestHold {
		p.limitedSince, p.blindHolds = time.Time{}, 0
	}
	return limited
}

func (p *pacer) observeQuota(header http.Header) {
	limit, _ := strconv.Atoi(header.Get("X-RateLimit-Limit"))
	remaining, err := strconv.Atoi(header.Get("X-RateLimit-Remaining"))
	reset, _ := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	if err != nil {
		return
	}
	resets := time.Unix(reset, 0)
	if p.used.Skew.Abs() > 2*time.Second {
		resets = resets.Add(-p.used.Skew)
	}
	if resets.Sub(p.resets).Abs() < 5*time.Second && p.overlapping {
		remaining = min(remaining, p.used.Remaining)
	}
	p.used.Limit, p.used.Remaining, p.resets = limit, remaining, resets
}

// limitEnd follows GitHub's advice, in its order.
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
	// A secondary limit can be a bare 403, which only its words tell from a refusal.
	described := parseErrorBody(body)
	words := strings.ToLower(described.Message + described.Documentation)
	if resp.StatusCode == http.StatusForbidden &&
		!strings.Contains(words, "rate limit") && !strings.Contains(words, "rate-limit") && !strings.Contains(words, "abuse") {
		return until, false
	}
	if p.heldUntil.After(now) {
		return p.heldUntil, true // it was in flight when the limit began
	}
	p.blindHolds++
	return now.Add(time.Minute << (p.blindHolds - 1)), true
}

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
	used.Low = used.Limit > 0 && time.Now().Before(p.resets) && p.spare() <= used.Limit/10
	return used
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
