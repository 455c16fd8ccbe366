package reconciler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const hooksAtOnce = 16

// workAll does the hooks that are free, then waits out one lease period for the others.
func (r *run) workAll(ctx context.Context, passes []*pass) {
	stopRenewing := r.keepLeases()
	defer stopRenewing()
	r.work(ctx, passes)
	leasesLapseAt := time.Now().Add(ledger.LeasePeriod)
	for {
		held := where(passes, func(p *pass) bool { return p.state == heldElsewhere })
		if len(held) == 0 || time.Now().After(leasesLapseAt) {
			break
		}
		wait := 250*time.Millisecond + time.Duration(len(held))*5*time.Millisecond
		if r.stop.explains(pause.For(ctx, wait)) {
			break
		}
		r.work(ctx, held)
	}
	inParallel(r, passes, func(p *pass) { p.finish(ctx) })
}

// keepLeases renews this run's leases until the function that it returns is called.
func (r *run) keepLeases() (stop func()) {
	ctx, cancel := context.WithCancel(r.uncancelledCtx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for pause.For(ctx, ledger.LeasePeriod/3) == nil {
			if err := r.ledger.Renew(r.uncancelledCtx, r.holder, r.clock.now()); err != nil {
				r.log.Warn("leases not renewed", "error", err)
			}
		}
	})
	return func() { cancel(); renewing.Wait() }
}

// work runs each credential's hooks apart, since each has its own limits.
func (r *run) work(ctx context.Context, passes []*pass) {
	byClient := map[*ghapi.Client][]*pass{}
	byPresence := map[presence][]*pass{}
	for _, p := range passes {
		byPresence[p.presence] = append(byPresence[p.presence], p)
	}
	for _, p := range byPresence[listed] {
		byClient[p.found.Client] = append(byClient[p.found.Client], p)
	}
	var busy sync.WaitGroup
	busy.Go(func() { r.round(ctx, byPresence[unlisted], never) })
	for client, group := range byClient {
		busy.Go(func() {
			quota := &quota{run: r, client: client}
			defer quota.close()
			for _, p := range group {
				p.quota = quota
			}
			// The first round stops reading before time or quota run out, so that a long scan cannot starve the requests.
			shouldYield := r.shouldYield(ctx, client)
			r.round(ctx, group, shouldYield)
			r.round(ctx, where(group, (*pass).hasMoreToRead), never)
			group = where(group, (*pass).hasLease)
			r.send(ctx, group, func(p *pass) *sender { return p.toDestination })
			r.withholdRest(ctx, group)
			r.readRemainingDetails(ctx, group, shouldYield)
			inParallel(r, group, func(p *pass) { p.finish(ctx) })
		})
	}
	busy.Wait()
	// What a deleted hook is owed may have been superseded by way of the hook that replaced it, so that one's log is read first.
	r.round(ctx, byPresence[gone], never)
	r.withholdRest(ctx, byPresence[gone])
}

func (r *run) withholdRest(ctx context.Context, passes []*pass) {
	inParallel(r, where(passes, (*pass).hasRestToJudge), func(p *pass) { p.fail(p.withholdRest(ctx)) })
}

// round reads and plans each hook, and then sends what is due.
func (r *run) round(ctx context.Context, passes []*pass, shouldYield func() bool) {
	inParallel(r, passes, func(p *pass) {
		if shouldYield() || !p.acquire() {
			return
		}
		p.observe(ctx, shouldYield)
		if p.isIdle() {
			p.finish(ctx)
			return
		}
		// Sending can take long or end in a crash, and meanwhile status must show what the reading has changed.
		p.fail(p.storeStates(p.now()))
	})
	r.readDetailsBeside(ctx, passes, func() {
		r.send(ctx, passes, func(p *pass) *sender { return p.toHook })
	})
}

// shouldYield says when to stop reading: with a third of the time left, or little of the quota.
func (r *run) shouldYield(ctx context.Context, client *ghapi.Client) func() bool {
	deadline, bounded := ctx.Deadline()
	yieldAt := deadline.Add(-time.Until(deadline) / 3)
	return func() bool { return bounded && time.Now().After(yieldAt) || client.Usage().Low }
}

// inParallel works on items in order, hooksAtOnce of the whole run at a time.
func inParallel[T any](r *run, items []T, work func(T)) {
	var busy sync.WaitGroup
	for _, item := range items {
		r.slots <- struct{}{}
		busy.Go(func() {
			defer func() { <-r.slots }()
			work(item)
		})
	}
	busy.Wait()
}

func where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// stop records why a run ended early. Running out of time or quota is expected, and is not reported as a failure.
type stop struct {
	ctx context.Context // the run's

	mu     sync.Mutex
	reason error
}

// explains reports whether err only means that the run's time or a quota has run out. If so, it keeps err as the reason.
func (s *stop) explains(err error) bool {
	_, limited := errors.AsType[*ghapi.LimitError](err)
	ended := s.ctx.Err() != nil && errors.Is(err, s.ctx.Err())
	if !limited && !ended {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reason == nil || limited {
		s.reason = err
	}
	return true
}

func (s *stop) cause() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reason
}

// unexplained returns the part of err that is a real failure. A failure that is joined to an interrupt is still one.
func (s *stop) unexplained(err error) error {
	if !s.explains(err) {
		return err
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined {
		return nil
	}
	var failures []error
	for _, part := range joined.Unwrap() {
		isMarker := part == ghapi.ErrNotSent || part == errStore //nolint:errorlint // the marker itself, not an error that has it
		if !isMarker {
			failures = append(failures, s.unexplained(part))
		}
	}
	return errors.Join(failures...)
}

// clock tells a run the time. If this machine's clock is far from GitHub's, the run goes by GitHub's and keeps
// redelivering. But either clock may be the wrong one, so it makes no lasting change that rests on the time.
type clock struct {
	credentials *ghapi.Credentials
	skew        atomic.Pointer[time.Duration] // how far GitHub's clock is ahead; nil until GitHub has answered
}

func (c *clock) measuredSkew() (skew time.Duration, measured bool) {
	if known := c.skew.Load(); known != nil {
		return *known, true
	}
	for _, client := range c.credentials.Clients() {
		usage := client.Usage()
		if usage.Answered {
			c.skew.Store(&usage.Skew)
			return usage.Skew, true
		}
	}
	return 0, false
}

func (c *clock) isWrong() bool {
	skew, _ := c.measuredSkew()
	return skew.Abs() > ledger.ClockTolerance
}

// isConfirmed reports whether GitHub has told its time, and this machine agrees.
func (c *clock) isConfirmed() bool {
	skew, measured := c.measuredSkew()
	return measured && skew.Abs() <= ledger.ClockTolerance
}

func (c *clock) now() ledger.Time {
	skew, _ := c.measuredSkew()
	if skew.Abs() <= ledger.ClockTolerance {
		return ledger.Now()
	}
	return ledger.Now().Add(skew)
}

// err names a wrong clock.
func (c *clock) err() error {
	if !c.isWrong() {
		return nil
	}
	skew, _ := c.measuredSkew()
	direction := "behind"
	if skew < 0 {
		direction = "ahead of"
	}
	return fmt.Errorf("this machine's clock is %s %s GitHub's, so the run went by GitHub's time, opened no gap and pruned nothing: turn on NTP",
		text.Span(skew.Abs().Round(time.Minute)), direction)
}
