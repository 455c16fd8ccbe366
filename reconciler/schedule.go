package reconciler

import (
	"context"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/pause"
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
	r.each(passes, func(p *pass) { p.finish(ctx) })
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
	var notListed []*pass
	for _, p := range passes {
		if p.presence == listed {
			byClient[p.found.Client] = append(byClient[p.found.Client], p)
		} else {
			notListed = append(notListed, p)
		}
	}
	var busy sync.WaitGroup
	busy.Go(func() { r.round(ctx, notListed, never) })
	for client, group := range byClient {
		busy.Go(func() {
			// The first round stops reading before time or quota run out, so that a long scan cannot starve the requests.
			r.round(ctx, group, r.shouldYield(ctx, client))
			r.round(ctx, where(group, (*pass).hasMoreToRead), never)
			group = where(group, (*pass).hasLease)
			r.forwardAgain(ctx, group)
			r.rescue(ctx, group)
			r.each(group, func(p *pass) { p.finish(ctx) })
		})
	}
	busy.Wait()
}

// round reads and plans each hook, and then sends what is due.
func (r *run) round(ctx context.Context, passes []*pass, shouldYield func() bool) {
	r.each(passes, func(p *pass) {
		if shouldYield() || !p.acquire() {
			return
		}
		p.observe(ctx, shouldYield)
		if p.isIdle() {
			p.finish(ctx)
		}
	})
	r.act(ctx, where(passes, (*pass).hasLease))
}

// shouldYield says when to stop reading: with a third of the time left, or little of the quota.
func (r *run) shouldYield(ctx context.Context, client *ghapi.Client) func() bool {
	deadline, bounded := ctx.Deadline()
	yieldAt := deadline.Add(-time.Until(deadline) / 3)
	return func() bool { return bounded && time.Now().After(yieldAt) || client.Usage().Low }
}

// each works on passes in order, hooksAtOnce of the whole run at a time.
func (r *run) each(passes []*pass, work func(*pass)) {
	var busy sync.WaitGroup
	for _, p := range passes {
		r.slots <- struct{}{}
		busy.Go(func() {
			defer func() { <-r.slots }()
			work(p)
		})
	}
	busy.Wait()
}

func where(passes []*pass, keep func(*pass) bool) (kept []*pass) {
	for _, p := range passes {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}
