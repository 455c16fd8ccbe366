package reconciler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	lookEvery = 10 * time.Second
	// firstPause doubles up to lookEvery: a quick receiver is confirmed quickly, and a slow log costs few calls.
	firstPause = 250 * time.Millisecond
)

// watch is a pass's wait for the outcome of its requests.
type watch struct {
	outstanding map[string]ledger.Request // by GUID
	lookedAt    ledger.Time
	unlooked    bool // a request has gone out since then
	nextLook    time.Time
	pause       time.Duration
	giveUpAt    time.Time
	woken       bool // the plan has been made again since the receiver came back
}

func (p *pass) expect(d ledger.Delivery, request ledger.Request) {
	p.outstanding[d.GUID], p.unlooked = request, true
	p.nextLook, p.pause, p.giveUpAt = time.Now(), firstPause, time.Now().Add(p.run.options.ConfirmTimeout)
}

func (p *pass) watching() bool {
	return !p.halted && !p.canSend() && len(p.outstanding) > 0 && (p.unlooked || p.lookedAt < ledger.At(p.giveUpAt))
}

// look reads the head of the log, and acts on what that shows.
func (p *pass) look(ctx context.Context) error {
	now := ledger.Now()
	if err := p.readHead(ctx); err != nil {
		return err
	}
	p.lookedAt, p.unlooked = now, false
	if p.nextLook = time.Now().Add(p.pause); p.nextLook.After(p.giveUpAt) {
		p.nextLook = p.giveUpAt
	}
	p.pause = min(2*p.pause, lookEvery)
	if err := p.confirm(); err != nil {
		return err
	}
	if p.renewAllowance() && p.waiting > 0 && !p.woken {
		p.woken = true
		return p.plan() // the waits that an outage caused have ended with it
	}
	return nil
}

// readHead reads down to the last look, or to the oldest request whose attempt may yet appear below that.
func (p *pass) readHead(ctx context.Context) error {
	now := ledger.Now()
	floor := max(p.lookedAt, p.hook.ReadAt)
	for _, request := range p.outstanding {
		floor = min(floor, max(request.At, now.Add(-p.rules.Grace)))
	}
	top := p.logTime()
	floor = floor.Add(top.Sub(now) - time.Second)
	return p.scan(ctx, newScanner(floor, top, nil), never, func(s step) error {
		added, err := p.absorb(s)
		p.report.Listed += added
		return err
	})
}

func never() bool { return false }

// confirm stops watching the requests whose outcome is known.
func (p *pass) confirm() error {
	for guids := range slices.Chunk(slices.Sorted(maps.Keys(p.outstanding)), drainAllowance) {
		deliveries, err := p.run.ledger.HookDeliveries(p.run.lasting, p.hook.ID, guids)
		if err != nil {
			return err
		}
		findings := asFindings(deliveries)
		if err := p.judgeAndStore(findings); err != nil {
			return err
		}
		for _, f := range findings {
			logged := f.Redeliveries > p.outstanding[f.GUID].Redeliveries
			awaitsReceipt := f.OKAt == f.LastAt && !f.Missing && p.receipts.err == nil
			if f.SettledAt > 0 || logged && !awaitsReceipt {
				delete(p.outstanding, f.GUID)
			}
		}
	}
	return nil
}
