package reconciler

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/ledger"
)

// act sends the requests of hooks that share a credential, one at a time as GitHub advises,
// always the one that expires first. It returns when no hook has anything to send or to watch for.
func (r *run) act(ctx context.Context, passes []*pass) {
	for !r.stop.explains(ctx.Err()) {
		r.each(where(passes, (*pass).isDueForLook), func(p *pass) { p.fail(p.look(ctx)) })

		senders := where(passes, (*pass).canSend)
		if len(senders) > 0 {
			p := slices.MinFunc(senders, compareNextDelivery)
			p.fail(p.sendNext(ctx))
			continue
		}
		watchers := where(passes, (*pass).isWatching)
		if len(watchers) == 0 {
			return
		}
		soonest := slices.MinFunc(watchers, func(a, b *pass) int { return a.watch.nextLook.Compare(b.watch.nextLook) })
		_ = pause.For(ctx, time.Until(soonest.watch.nextLook)) // the loop's condition sees the end of the run
	}
}

func compareNextDelivery(a, b *pass) int {
	first, _ := a.queue.first()
	second, _ := b.queue.first()
	return a.queue.compare(first.Delivery, second.Delivery)
}

func (p *pass) canSend() bool {
	return p.state == working && p.allowance.allowsRequest(p.watch.isWaiting()) && !p.queue.isEmpty() && p.run.requestsLeft.Load() > 0
}

func (p *pass) isWatching() bool { return p.state == working && !p.canSend() && p.watch.isWaiting() }

func (p *pass) isDueForLook() bool { return p.isWatching() && !p.watch.nextLook.After(time.Now()) }

// sendNext makes the hook's next request, after a last check that it is still wanted.
func (p *pass) sendNext(ctx context.Context) error {
	if err := p.found.Client.AwaitTurn(ctx); err != nil {
		return err
	}
	first, _ := p.queue.first()
	if time.Since(p.watch.lookedAt) >= lookEvery || p.mustLookBeforeSending(first.Delivery) {
		if err := p.look(ctx); err != nil {
			return err
		}
	}
	now := p.run.clock.now()
	next, found := p.allowance.choose(&p.queue, now)
	if found && !p.allowance.isUsedUp() {
		if err := p.sendIfWanted(ctx, next, now); err != nil {
			return err
		}
	}
	if p.queue.isEmpty() && len(p.queue.overflow) > 0 {
		return p.plan(ctx)
	}
	return nil
}

func (p *pass) sendIfWanted(ctx context.Context, next candidate, now ledger.Time) (err error) {
	switch expired := p.rules.expired(next.Delivery, now); {
	case p.rules.skips(next.Delivery, now) != "":
	case !expired:
		return p.request(ctx, next)
	case next.Saved && p.mayReplay():
		_, _, err = p.replayOne(ctx, gap{Entry: next.Entry}) // it has expired since the plan was made
	}
	p.queue.close(next.ID)
	return err
}

// takeRequest reports whether --limit allows another request, and counts it.
func (r *run) takeRequest() bool {
	if r.requestsLeft.Add(-1) < 0 {
		r.returnRequest()
		return false
	}
	return true
}

// returnRequest undoes takeRequest, so that a request that was never made does not count against --limit.
func (r *run) returnRequest() { r.requestsLeft.Add(1) }

// request makes one request, if --limit allows another.
func (p *pass) request(ctx context.Context, next candidate) error {
	oldest, _ := p.queue.first()
	if err := p.countIfLate(next.Delivery, min(oldest.FirstAt, next.FirstAt)); err != nil {
		return err
	}
	if !p.run.takeRequest() {
		return nil
	}
	sentAt := time.Now()
	request, result, err := p.sender.send(ctx, next.Delivery)
	if result == unwanted {
		p.queue.close(next.ID)
	}
	if result != sent {
		p.run.returnRequest()
		return err
	}
	t := &try{candidate: next, request: request, sentAt: sentAt}
	if request.Answer == ledger.Refused {
		t.outcome = failed
	} else {
		p.watch.expect(t)
	}
	p.queue.noteRequest(next.ID)
	p.allowance.noteTry(t)
	p.result.requests.add(request)
	p.log.Info("requested", "guid", next.GUID, "event", next.Name(), "reason", whyOwed(next.Delivery), "answer", request.Answer)
	p.run.progress.request(p.record.hook.ID)
	return err
}
