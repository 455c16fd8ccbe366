package reconciler

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/ledger"
)

// freshSuccess is how recent a first attempt must be to show that the receiver is up now.
const freshSuccess = 15 * time.Minute

// look reads the head of the log, and acts on what that shows.
func (p *pass) look(ctx context.Context) error {
	if err := p.readLogHead(ctx); err != nil {
		return err
	}
	wasUp := p.allowance.receiverUp
	if p.renewAllowance() {
		if err := p.plan(ctx); err != nil {
			return err
		}
	}
	if !wasUp && p.allowance.receiverUp {
		clear(p.replay.tried)
		return p.replayGaps(ctx)
	}
	return nil
}

// readLogHead reads the head of the log, learns the outcomes of our tries, and withholds what has become stale.
func (p *pass) readLogHead(ctx context.Context) error {
	began := time.Now()
	err := p.reader.readHead(ctx, p.watch.lookBack(p.rules.Grace), func(attempts []ghapi.Attempt) error {
		added, err := p.storePage(attempts)
		p.result.read.listed += added
		return err
	})
	if err != nil {
		return err
	}
	p.watch.noteLook(began)
	for guids := range slices.Chunk(p.watch.awaitedGUIDs(), drainAllowance) {
		verdicts, err := p.settler.judgeNamed(p.rules, guids) // their receipts may have come
		if err != nil {
			return err
		}
		p.takeVerdicts(verdicts)
	}
	return p.withholdStale(ctx)
}

// takeVerdicts counts what was recovered, and notes what the verdicts show of our tries and of the receiver.
func (p *pass) takeVerdicts(verdicts []verdict) {
	newestInLog := p.record.hook.Reading.Head.Newest
	for _, v := range verdicts {
		if v.settledNow && v.Recovered() && p.rules.isInRange(v.Delivery) {
			p.result.recovered++
			p.result.recoveredCauses.add(v.Cause, 1)
		}
		if len(v.Attempts) > 0 && p.result.planned {
			p.queue.close(v.ID) // it has been tried since the plan was made, by us or by someone else
		}
		p.forwarding.noteReceipt(v)
		if v.settledNow {
			p.stale.noteArrival(v.Delivery)
			p.latePushes.noteArrival(v.Delivery)
		}
		through := p.gotThrough(v)
		if through {
			p.rules.seenSuccess = max(p.rules.seenSuccess, v.LastAt, v.SettledAt)
		}
		isFresh := v.Redeliveries > 0 || p.run.clock.now().Sub(v.LastAt) <= freshSuccess
		if through && isFresh && len(newestInLog) > 0 && newestInLog[0] == v.GUID {
			p.logShowsSuccess = true
		}
		if t := p.watch.outstanding[v.GUID]; t != nil {
			p.noteOutcome(t, v, through)
		}
	}
}

// gotThrough reports whether a verdict is news that the receiver was up at the delivery's last attempt.
func (p *pass) gotThrough(v verdict) bool {
	got, isNew := v.newAnswer()
	switch answer.Classify(got, p.rules.Filter.FinalStatuses) {
	case answer.Taken:
		// Where receipts cannot be checked nothing settles, and a 2xx is the best sign there is.
		// A redelivery that the inbox has stored has done its job, even if the destination filters it out.
		return v.settledNow || isNew && (!p.settler.receipts.canJudge() || v.inInbox && v.Redeliveries > 0)
	case answer.Final:
		return v.settledNow || v.Redeliveries > 0
	default:
		return v.settledNow && v.SettledAt >= v.LastAt // a receipt from an earlier attempt is no news
	}
}

func (p *pass) noteOutcome(t *try, v verdict, through bool) {
	if got, isNew := v.newAnswer(); isNew {
		t.answer = got
	}
	switch {
	case through, v.SettledAt >= v.LastAt:
		t.outcome = gotThrough
	case v.Redeliveries <= t.request.Redeliveries:
		return
	case v.OKAt == v.LastAt && !v.Missing:
		t.outcome = awaitingReceipt
		return
	default:
		t.outcome = failed
	}
	delete(p.watch.outstanding, v.GUID)
}

// endOutage makes whatever failed since the last success due at once, from the next plan on.
func (p *pass) endOutage() {
	p.queue.outage = ledger.Range{From: p.queue.lastSuccess, To: p.rules.seenSuccess}
	clear(p.replay.tried)
}

// renewAllowance acts on any success that the pass has seen, and reports whether that changes the plan.
func (p *pass) renewAllowance() bool {
	back := p.allowance.renew(p.logShowsSuccess)
	p.logShowsSuccess = false
	changed := back.outageEnded
	if back.outageEnded {
		p.endOutage()
	}
	for _, t := range back.retry {
		changed = p.queue.reopen(t.ID) || changed
	}
	return changed
}
