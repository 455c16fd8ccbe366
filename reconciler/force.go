package reconciler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/ledger"
)

// forceNamed redelivers the deliveries that Options.GUIDs names, once each and oldest first. It takes the place of the queue.
func (p *pass) forceNamed(ctx context.Context) error {
	record := p.record
	if p.run.options.DryRun {
		if err := p.run.scratch.CopyNamed(record.ctx, record.hook.ID, p.rules.guids); err != nil {
			return err
		}
	}
	deliveries, err := record.ledger.HookDeliveries(record.ctx, record.hook.ID, p.rules.guids)
	if err != nil {
		return err
	}
	slices.SortFunc(deliveries, compareAge)
	for _, d := range deliveries {
		if err := p.force(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) force(ctx context.Context, d ledger.Delivery) error {
	switch {
	case p.rules.expired(d, p.run.clock.now()):
		p.noteError(fmt.Errorf("%s is older than the window, so GitHub cannot redeliver it", d.GUID))
		return nil
	case p.run.options.DryRun:
		decision := Decision{State: Due, Reason: "named with --force", ExpiresAt: d.FirstAt.Add(p.rules.Window)}
		p.result.wouldSendFirst = append(p.result.wouldSendFirst, Entry{Delivery: d, Decision: decision})
		return nil
	case !p.run.takeRequest():
		return nil
	}
	if err := p.found.Client.AwaitTurn(ctx); err != nil {
		return err
	}
	send := p.sender.send
	if d.SettledAt > 0 {
		send = p.sender.sendSettled
	}
	request, result, err := send(ctx, d)
	if result == unwanted && err == nil {
		p.noteError(fmt.Errorf("%s is dismissed; dismiss --undo takes that back", d.GUID))
	}
	if result == notSent && err == nil {
		return p.force(ctx, d) // a short rate limit got in the way
	}
	if result != sent || err != nil {
		return err
	}
	p.result.requests.add(request)
	if request.Answer == ledger.Refused {
		p.noteError(fmt.Errorf("GitHub refused to redeliver %s: %s", d.GUID, request.Message))
		return nil
	}
	return p.awaitForced(ctx, d)
}

// awaitForced reports what the receiver answered. A failure leaves a settled delivery settled, so nothing repeats it.
func (p *pass) awaitForced(ctx context.Context, d ledger.Delivery) error {
	record := p.record
	giveUpAt := time.Now().Add(p.watch.timeout)
	for wait := firstPause; ; wait = min(2*wait, lookEvery) {
		if err := p.readLogHead(ctx); err != nil {
			return err
		}
		histories, err := record.ledger.Histories(record.ctx, []ledger.Delivery{d})
		if err != nil {
			return err
		}
		attempts := histories[d.ID].Attempts
		last := attempts[len(attempts)-1]
		switch {
		case last.ID != d.AttemptID && last.Code/100 == 2:
			p.note(fmt.Sprintf("%s was sent again, and the receiver answered %d", d.GUID, last.Code))
			return nil
		case last.ID != d.AttemptID:
			p.noteError(fmt.Errorf("%s was sent again, and failed: %s", d.GUID, last.Status))
			return nil
		case !time.Now().Before(giveUpAt):
			p.note(d.GUID + " was requested again; the log does not show the outcome yet")
			return nil
		}
		if err := pause.For(ctx, min(wait, time.Until(giveUpAt))); err != nil {
			return err
		}
	}
}
