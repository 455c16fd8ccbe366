package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// finish opens gaps, prunes and gives the hook up. It works even if GitHub cannot be reached.
func (p *pass) finish(ctx context.Context) {
	if p.state == finished {
		return
	}
	p.nameRepositories(ctx)
	p.rules.retryNow = false // the standing is what the next pass will find
	var err error
	if p.hasLease() {
		err = errors.Join(p.recordTrouble(), p.settler.recordReceiptsUse(), p.openGapsAndPrune(ctx), p.record.release(p.run.uncancelledCtx))
	} else {
		p.result.standing, err = p.survey(p.run.clock.now(), nil)
	}
	p.fail(err)
	p.finishForcing()
	p.result.heldElsewhere = p.state == heldElsewhere
	p.result.leftSome = p.result.leftSome || !p.queue.isEmpty()
	p.result.heldBack = p.result.leftSome && p.allowance.isUsedUp()
	p.finishForwarding()
	p.state = finished
	p.noteOrder()
	p.stale, p.replay.gaps = nil, nil
	p.queue = queue{} // a fleet's queues are not all kept to the end
}

// noteOrder tells of anything that the pass sent, or left, out of order.
func (p *pass) noteOrder() {
	p.noteLatePushes()
	if older := p.result.olderThanSince; older > 0 {
		p.note(fmt.Sprintf("it still owes %s from before --since, which will arrive after these; leave --since out to keep the order", text.Count(older, "delivery")))
	}
}

// report describes a finished pass.
func (p *pass) report() HookReport {
	result, requests, receipts := p.result, p.result.requests, p.settler.receipts
	report := HookReport{
		Hook: p.record.hook, Standing: result.standing,
		Reached: result.read.reached, Whole: result.read.whole, Read: result.read.covered, Listed: result.read.listed,
		HeldElsewhere: result.heldElsewhere, Receipts: receipts.name, ReceiptsFrom: receipts.from, UsualReceipts: receipts.unseenUsual,
		Requested: requests.requested, Refused: requests.refused, Refusal: requests.lastRefusal,
		Unconfirmed: len(p.watch.outstanding), NoAnswer: requests.lastNoAnswer,
		Probing:   result.heldBack && requests.refused < requests.requested,
		Recovered: result.recovered, Rescued: result.saved, Failures: result.recoveredCauses,
		Replayed: result.replayed, ReplaysFailed: result.replaysFailed, Forwarded: p.forwarding.queued,
		Due: slices.Concat(result.wouldSendFirst, result.wouldSend, result.wouldForward), Withheld: result.withheld,
		Err: cmp.Or(result.err, p.allRefusedError(), p.replayError(), receipts.err),
	}
	report.Failures.merge(report.Pending.Causes)
	report.Failures.merge(report.Lost.Causes)
	return report
}

func (p *pass) allRefusedError() error {
	requests := p.result.requests
	if requests.refused < probeAllowance || requests.refused < requests.requested {
		return nil
	}
	return fmt.Errorf("GitHub refused all %d requests (%s): %s", requests.refused, requests.lastRefusal, p.found.GitHub.Owner.Permission(true))
}

func (p *pass) recordTrouble() error {
	var (
		trouble ledger.Trouble
		detail  string
	)
	switch readErr := p.result.readErr; {
	case errors.Is(readErr, context.Canceled) && !p.result.read.reached:
		// A restart must page nobody, and must not resolve an alert either. A hook that is never reached goes stale.
		return nil
	case readErr != nil && (!p.result.read.reached || !p.run.stop.explains(readErr)):
		trouble, detail = ledger.Unreadable, causeOf(readErr)
	case p.presence == gone:
		trouble, detail = ledger.Gone, "GitHub no longer lists it among the selected hooks"
	case !p.found.GitHub.Active:
		trouble, detail = ledger.Disabled, "GitHub sends nothing to it, and nothing is redelivered, until it is made active again"
	}
	return p.record.setTrouble(trouble, detail)
}

// causeOf words an error so that hooks which share a cause share the text.
func causeOf(err error) string {
	if refused, ok := errors.AsType[*ghapi.Error](err); ok {
		return refused.Error()
	}
	if _, limited := errors.AsType[*ghapi.LimitError](err); limited {
		return "the quota runs out before its turn"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "the run stops before its turn"
	}
	return err.Error()
}
