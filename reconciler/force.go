package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
		p.result.forceDone = append(p.result.forceDone, d.GUID)
		return nil
	case p.run.options.DryRun:
		decision := Decision{State: Due, Reason: "named with --force", ExpiresAt: d.FirstAt.Add(p.rules.Window)}
		p.result.wouldSendFirst = append(p.result.wouldSendFirst, Entry{Delivery: d, Decision: decision})
		return nil
	case !p.run.takeRequest():
		p.result.leftSome = true
		return nil
	}
	request, result, err := p.sendForced(ctx, d)
	if result != sent {
		p.run.returnRequest()
	}
	if result == unwanted && err == nil {
		p.noteError(fmt.Errorf("%s is dismissed; dismiss --undo takes that back", d.GUID))
	}
	if result == notSent && err == nil {
		return p.force(ctx, d) // a short rate limit got in the way
	}
	if result != notSent {
		p.result.forceDone = append(p.result.forceDone, d.GUID)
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

// sendForced waits for its turn, and tries once to make the request.
func (p *pass) sendForced(ctx context.Context, d ledger.Delivery) (ledger.Request, sendResult, error) {
	if err := p.found.Client.AwaitTurn(ctx); err != nil {
		return ledger.Request{}, notSent, err
	}
	if d.SettledAt > 0 {
		return p.sender.sendSettled(ctx, d)
	}
	return p.sender.send(ctx, d)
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

// noteUnforced makes an error of the named deliveries that a forced pass did not get to, whatever stopped it.
// Other work can wait for the next pass, but that pass will force nothing.
func (p *pass) noteUnforced() error {
	if !p.run.options.Force || p.run.options.DryRun {
		return nil
	}
	named, err := p.record.ledger.HookDeliveries(p.record.ctx, p.record.hook.ID, p.rules.guids)
	slices.SortFunc(named, compareAge)
	var unsent []string
	for _, d := range named {
		if !slices.Contains(p.result.forceDone, d.GUID) {
			unsent = append(unsent, d.GUID)
		}
	}
	if len(unsent) > 0 {
		// All are listed, since a second run must name only these.
		unforced := fmt.Errorf("--force did not send %s, and later passes force nothing", strings.Join(unsent, ", "))
		p.result.err = errors.Join(p.result.err, unforced)
	}
	return err
}
