package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// finish opens gaps, prunes and gives the hook up. It works even if GitHub cannot be reached.
func (p *pass) finish(ctx context.Context) {
	if p.state == finished {
		return
	}
	p.details.endReading()
	p.nameRepositories(ctx)
	p.rules.RetryNow = false // the standing is what the next pass will find
	var err error
	if p.hasLease() {
		err = errors.Join(p.findSentLate(ctx), p.recordTrouble(), p.recordReceiptsUse(), p.openGapsAndPrune(ctx), p.describeStale(ctx), p.closeDetails(), p.release())
	} else {
		err = errors.Join(p.takeStanding(p.now(), p.noteWithheld), p.describeStale(ctx))
	}
	p.fail(err)
	p.finishForcing()
	p.result.heldElsewhere = p.state == heldElsewhere
	p.result.leftSome = p.result.leftSome || !p.toHook.queue.isEmpty()
	p.result.heldBack = p.result.leftSome && p.toHook.gate.isUsedUp()
	p.noteUnsentForwards()
	p.noteDirectTrouble()
	p.state = finished
	p.run.options.Watch.notePassEnded(p)
	p.noteOrder()
	if p.stale != nil {
		p.result.underWay = p.underWay()
	}
	p.stale, p.toHook.queue, p.toDestination.queue = nil, queue{}, queue{} // a fleet's queues are not all kept to the end
}

func (p *pass) takeStanding(now ledger.Time, visit func(Entry)) error {
	rules, err := p.currentRules()
	if err == nil {
		p.result.standing, err = p.ledger.Standing(p.ctx, rules.Rules, now, visit)
	}
	return err
}

func (p *pass) noteUnsentForwards() {
	if queue := &p.toDestination.queue; queue.isEmpty() && !queue.isBlocked {
		return
	}
	p.result.leftSome = true
	if p.run.requestsLeft.Load() > 0 {
		p.note("what was last forwarded again to destination " + p.rules.Destination + " has left no receipt so far, so the rest is held back; " +
			"check that serve is running, and that the receiver stores what it takes")
	}
}

// noteOrder tells of anything that the pass sent, or left, out of order.
func (p *pass) noteOrder() {
	p.noteDoubts()
	if older := p.result.olderThanSince; older > 0 {
		p.note(fmt.Sprintf("it still owes %s from before --since, which a later pass sends after these, unless stale by then; leave --since out to keep the order", text.Count(older, "delivery")))
	}
}

// report describes a finished pass.
func (p *pass) report() HookReport {
	result, receipts := p.result, p.receipts
	report := HookReport{
		Hook: p.hook, Standing: result.standing, ByHand: p.role == byHand,
		Reached: result.read.reached, Whole: result.read.whole, Read: result.read.covered, Listed: result.read.listed,
		HeldElsewhere: result.heldElsewhere, Receipts: receipts.name, ReceiptsFrom: receipts.from, UsualReceipts: receipts.unseenUsual,
		Pulled: result.pulled, PulledFrom: p.rules.PulledFrom, SentDirectly: result.sentDirectly, Requested: result.requested, Refused: result.refused, Refusal: result.lastRefusal,
		Unconfirmed: len(p.toHook.followUp.outstanding), NoAnswer: result.lastNoAnswer,
		Probing:   result.heldBack && result.refused < result.requested+result.sentDirectly,
		Recovered: result.recovered, Rescued: result.saved, Failures: result.recoveredCauses,
		Replayed: result.replayed, ReplaysFailed: result.replaysFailed, Forwarded: result.forwarded, CaughtUp: result.caughtUp,
		Due: result.due, Withheld: result.withheld, Stale: result.stale, MoreStale: result.moreStale,
		Err: cmp.Or(result.err, p.allRefusedError(), p.replayError(), p.directError(), receipts.err),
	}
	report.Failures.Merge(report.Pending.Causes)
	report.Failures.Merge(report.Lost.Causes)
	report.Failures = slices.DeleteFunc(report.Failures, func(s ledger.Share) bool { return s.Name == ledger.CauseUnpulled })
	return report
}

func (p *pass) allRefusedError() error {
	result := p.result
	if result.refused < probeAllowance || result.refused < result.requested {
		return nil
	}
	return fmt.Errorf("GitHub refused all %d requests (%s): %s", result.refused, result.lastRefusal, p.found.GitHub.Owner.Permission(true))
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
	if p.role == owner {
		return errors.Join(p.recordEndOfDisabling(trouble), p.ledger.SetTrouble(p.ctx, &p.hook, trouble, detail, p.now()))
	}
	// What a pass by hand finds goes only into its own report.
	if trouble != p.hook.Trouble {
		p.hook.TroubleSince = p.now()
	}
	p.hook.Trouble, p.hook.TroubleDetail = trouble, detail
	return nil
}

// recordEndOfDisabling keeps the time for which the hook was disabled, so that a post-mortem does not take its empty log for a quiet one.
func (p *pass) recordEndOfDisabling(trouble ledger.Trouble) error {
	const kept = 20
	if p.hook.Trouble != ledger.Disabled || trouble == ledger.Disabled {
		return nil
	}
	times := append(slices.Clone(p.hook.Reading.Disabled), ledger.Range{From: p.hook.TroubleSince, To: p.now()})
	p.hook.Reading.Disabled = times[max(len(times)-kept, 0):]
	return p.save(nil)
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

// replayError tells of replays that all failed although the receiver takes what GitHub sends.
func (p *pass) replayError() error {
	result := p.result
	if result.replayed > 0 || result.replaysFailed < probeAllowance || !p.toHook.gate.isUp() {
		return nil
	}
	return p.tookNoneError(text.Count(result.replaysFailed, "replay"))
}

// tookNoneError does not wrap the last post's error, since a post's own timeout must not look like the run's.
func (p *pass) tookNoneError(posts string) error {
	return fmt.Errorf("the receiver is up, but took none of %s (%s): check --replay-to and the webhook secret", posts, p.result.lastPostErr.Error())
}

// cleanup sorts a hook's unsettled deliveries by what the end of a pass must do about them.
type cleanup struct {
	// keepFrom is the time before which finished deliveries may be forgotten.
	keepFrom ledger.Time
	// hasUsualFilter is false in a run whose filter differs from the last one's. What that skips may yet be owed.
	hasUsualFilter bool

	expired, exhausted, forgettable []int64
}

func (s *cleanup) add(e Entry) {
	isFinished := e.State == ledger.VerdictDismissed || e.State == ledger.VerdictSkipped && e.Gap == "" && s.hasUsualFilter
	switch {
	case e.Gap == "" && e.State == ledger.VerdictExpired:
		s.expired = append(s.expired, e.ID)
	case e.Gap == "" && e.State == ledger.VerdictExhausted:
		s.exhausted = append(s.exhausted, e.ID)
	case isFinished && max(e.LastAt, e.DismissedAt) < s.keepFrom:
		s.forgettable = append(s.forgettable, e.ID)
	}
}

// openGapsAndPrune works out the hook's standing, opens its new gaps and prunes.
func (p *pass) openGapsAndPrune(ctx context.Context) error {
	now := p.now()
	if !p.result.read.whole {
		if err := p.openBlindGaps(now); err != nil {
			return err
		}
	}
	// Nothing that a later pass may read again is forgotten, even if this pass was given a short window.
	readAgainFor := max(p.rules.Window, p.rules.githubWindow) + 2*lateness
	found := cleanup{keepFrom: now.Add(-max(p.run.options.Keep, readAgainFor)), hasUsualFilter: p.hook.Policy == p.atStart.Policy}
	err := p.takeStanding(now, func(e Entry) {
		found.add(e)
		if e.Summary() == ledger.StatePending && e.Cause != "" {
			p.result.oldestOwed = ledger.Earliest(p.result.oldestOwed, e.FirstAt)
		}
		p.noteWithheld(e)
	})
	if !p.run.clock.isWrong() && p.role == owner {
		err = errors.Join(err,
			p.ledger.OpenGaps(p.ctx, ledger.Expired, found.expired, now),
			p.ledger.OpenGaps(p.ctx, ledger.Exhausted, found.exhausted, now))
	}
	if err = errors.Join(err, p.storeStates(now)); err != nil || p.role != owner || !p.run.prunes() {
		return err
	}
	ctx = p.lease.Guard(ctx) // pruning can wait, so it stops when the run does
	return errors.Join(
		p.ledger.Forget(ctx, p.hook.ID, found.forgettable, found.keepFrom),
		p.ledger.PruneSettled(ctx, p.hook.ID, found.keepFrom),
		p.ledger.PruneMarks(ctx, p.hook, found.keepFrom))
}

// storeStates brings up to date the stored states that the pass has changed without writing to their rows.
func (p *pass) storeStates(now ledger.Time) error {
	if p.run.options.DryRun {
		return nil
	}
	if !p.run.clock.isConfirmed() {
		now = 0
	}
	return p.ledger.RejudgeAfterPass(p.ctx, p.hook, now)
}

// openBlindGaps records the parts of the log that left the window before anyone read them.
func (p *pass) openBlindGaps(now ledger.Time) error {
	if p.run.clock.isWrong() || p.role != owner {
		return nil
	}
	hook := p.atStart
	hook.Trouble, hook.GoneAt = p.hook.Trouble, p.hook.GoneAt
	if p.presence == listed {
		hook.Trouble = ""
	}
	return p.ledger.OpenBlindGaps(p.ctx, p.rules.Rules, hook, now)
}
