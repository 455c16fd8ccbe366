package reconciler

import (
	"context"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

const hooksAtOnce = 16

// workAll does the hooks that are free, then waits out one lease period for the others.
func (r *run) workAll(ctx context.Context, passes []*pass) {
	defer r.keepLeases()()
	r.work(ctx, passes)
	for lapsed := time.Now().Add(ledger.LeasePeriod); ; {
		held := where(passes, func(p *pass) bool { return p.report.HeldElsewhere })
		if len(held) == 0 || time.Now().After(lapsed) {
			break
		}
		if r.stoppedBy(pause.For(ctx, 250*time.Millisecond+time.Duration(len(held))*5*time.Millisecond)) {
			break
		}
		r.work(ctx, held)
	}
	r.each(passes, func(p *pass) { p.finish(ctx) })
}

// keepLeases renews this run's leases until the function that it returns is called.
func (r *run) keepLeases() (stop func()) {
	ctx, cancel := context.WithCancel(r.lasting)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for pause.For(ctx, ledger.LeasePeriod/3) == nil {
			if err := r.ledger.Renew(r.lasting, r.holder, ledger.Now()); err != nil {
				r.log.Warn("leases not renewed", "error", err)
			}
		}
	})
	return func() { cancel(); renewing.Wait() }
}

// work runs each credential's hooks apart, since each has its own limits.
func (r *run) work(ctx context.Context, passes []*pass) {
	byClient := map[*ghapi.Client][]*pass{}
	for _, p := range passes {
		p.report.HeldElsewhere = false
		byClient[p.client] = append(byClient[p.client], p)
	}
	var working sync.WaitGroup
	for client, group := range byClient {
		working.Go(func() {
			// Reading first yields before time or quota run out, so that a long scan cannot starve the requests.
			r.round(ctx, group, r.shouldYield(ctx, client))
			r.round(ctx, where(group, func(p *pass) bool { return !p.done && !p.report.HeldElsewhere && p.scanUnfinished() }), never)
			group = where(group, func(p *pass) bool { return p.leased && !p.done })
			r.rescue(ctx, group)
			r.each(group, func(p *pass) { p.finish(ctx) })
		})
	}
	working.Wait()
}

func (r *run) round(ctx context.Context, passes []*pass, yield func() bool) {
	r.each(passes, func(p *pass) {
		if yield() || !p.acquire() {
			return
		}
		if p.observe(ctx, yield); p.idle() {
			p.finish(ctx)
		}
	})
	r.act(ctx, where(passes, func(p *pass) bool { return p.leased && !p.done }))
}

func (r *run) shouldYield(ctx context.Context, client *ghapi.Client) func() bool {
	deadline, bounded := ctx.Deadline()
	deadline = deadline.Add(-time.Until(deadline) / 3)
	return func() bool { return client != nil && (bounded && time.Now().After(deadline) || client.Usage().Low) }
}

// each works on passes in order, hooksAtOnce of the whole run at a time.
func (r *run) each(passes []*pass, work func(*pass)) {
	var working sync.WaitGroup
	for _, p := range passes {
		r.slots <- struct{}{}
		working.Go(func() {
			defer func() { <-r.slots }()
			work(p)
		})
	}
	working.Wait()
}

func where(passes []*pass, keep func(*pass) bool) (kept []*pass) {
	for _, p := range passes {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}
