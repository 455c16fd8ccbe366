package reconciler

import (
	"context"
	"math"

	"github.com/hookmend/hookmend/ledger"
)

// plan queues what is due, withholds what is superseded, and returns to pending what was wrongly taken for lost.
func (p *pass) plan(ctx context.Context) error {
	isActive := p.presence == listed && p.found.GitHub.Active
	replays := p.mayReplay() && (isActive || p.presence == gone)
	if p.presence != listed && !replays {
		return nil
	}
	var (
		now       = p.run.clock.now()
		rules     = p.currentRules()
		falseGaps []int64
		tries     map[string]replayTries
		err       error
	)
	rules.needsAnswers = true
	lineUp := newLineUp(&p.queue, rules, now, p.queueLimit())
	p.result.worthSaving = 0
	p.result.planned = true
	p.replay.gaps = nil
	if replays {
		tries, err = p.loadReplayTries()
		if err != nil {
			return err
		}
	}
	p.stale.reset()
	standing, err := rules.survey(p.record.ctx, p.record.ledger, p.currentHook(), now, func(c candidate) {
		if p.isWorthSaving(c.Entry, now) {
			p.result.worthSaving++
		}
		if c.forward.inInbox() {
			return // GitHub cannot help with it
		}
		p.forwarding.sampleMissing(c)
		if rules.isFalselyExpired(c.Delivery, now) || c.Gap != "" && c.laterGUID != "" {
			falseGaps = append(falseGaps, c.ID)
		}
		if isActive {
			lineUp.consider(c)
		}
		if replays {
			p.considerGap(c, tries)
		}
		p.sightings.noteUnsettled(c.Entry)
		p.stale.consider(c, rules.expired(c.Delivery, now))
	})
	if err != nil {
		return err
	}
	p.queue.lastSuccess = standing.lastSuccess
	p.result.olderThanSince = standing.olderThanSince
	p.run.progress.plan(p.record.hook.ID, p.result.requests.requested+lineUp.finish())
	if err := p.stale.load(); err != nil {
		return err
	}
	if err := p.withholdStale(ctx); err != nil {
		return err
	}
	if p.run.options.DryRun {
		p.result.wouldSend = p.queue.takeAll()
	}
	return p.closeFalseGaps(falseGaps, standing.Blind, now)
}

// queueLimit is unbounded in a dry run, which lists all that is due.
func (p *pass) queueLimit() int {
	if p.run.options.DryRun {
		return math.MaxInt
	}
	return queueSize
}

func (p *pass) closeFalseGaps(deliveries []int64, blind []ledger.BlindGap, now ledger.Time) error {
	if !p.run.clock.isConfirmed() || p.record.byHand || p.presence != listed {
		return nil
	}
	if err := closeGaps(p.record, deliveries); err != nil {
		return err
	}
	if read := p.result.read; read.whole && read.covered.To > 0 {
		return trimBlindGaps(p.record, blind, max(read.covered.From, p.rules.logCompleteFrom(now)))
	}
	return nil
}

// currentRules returns the rules with what the pass has learnt about its receipts.
func (p *pass) currentRules() rules {
	rules := p.rules
	rules.seenSuccess = max(rules.seenSuccess, p.settler.uncheckedSuccessAt)
	rules.receiptsLost = p.settler.receipts.err != nil
	rules.checksReceipts = p.settler.receipts.source != nil && p.settler.receipts.canJudge()
	return rules
}

// currentHook returns the hook as this pass found it, even before the ledger has heard that it is back.
func (p *pass) currentHook() ledger.Hook {
	hook := p.record.hook
	if p.presence == listed {
		hook.Trouble = ""
	}
	return hook
}

func (p *pass) survey(now ledger.Time, visit func(Entry)) (Standing, error) {
	return p.currentRules().standing(p.record.ctx, p.record.ledger, p.currentHook(), now, visit)
}
