package reconciler

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// rules is what a pass judges by.
type rules struct {
	ledger.Rules
	trustReceipts   bool
	checksReceipts  bool
	opensGaps       bool // the pass is the owner's
	isCued, isKnock bool // by a watch
	// githubWindow is how long this kind of GitHub is known to keep a delivery, whatever the policy says.
	githubWindow time.Duration
}

// nothingRead is the horizon of a pass that has not read the log.
const nothingRead ledger.Time = math.MaxInt64

// logCompleteFrom is the time from which GitHub's log is sure to be whole, even if --window claims too much.
func (r rules) logCompleteFrom(now ledger.Time) ledger.Time {
	return now.Add(-min(r.Window, r.githubWindow))
}

// currentRules returns the rules with what the pass has learnt, and what others may have changed since it began.
func (p *pass) currentRules() (_ rules, err error) {
	r := p.rules
	r.SeenSuccess = max(r.SeenSuccess, p.uncheckedSuccessAt)
	r.ReceiptsLost = p.receipts.err != nil
	r.checksReceipts = p.receipts.areChecked()
	hook := p.hook
	if p.presence == listed {
		hook.Trouble = "" // even before the ledger has heard that it is back
	}
	r.Rules, err = p.ledger.LoadRules(p.ctx, r.Rules, hook)
	return r, err
}

// planner sorts a hook's unsettled deliveries, oldest first, into the pass's two queues.
type planner struct {
	*pass
	now                     ledger.Time
	forHook, forDestination *lineUp
	redelivers, posts       bool
	replays                 map[string]ledger.Replays
	endedForwards           []ledger.ForwardNote
	lostForwards            []ledger.Forward
	withheldForwards        []ledger.Forward
	falseGaps               []int64
	worthSaving             map[int64]bool
	err                     error
}

// plan queues what is due, and returns to pending what was wrongly taken for lost.
func (p *pass) plan(ctx context.Context) error {
	pl := planner{pass: p, now: p.now(), redelivers: p.presence == listed && p.found.GitHub.Active}
	pl.posts = p.mayReplay() && (pl.redelivers || p.presence == gone) && p.state == working
	pl.redelivers = pl.redelivers && p.mayUseUsualRoute() && !p.rules.Pulls()
	if p.presence != listed && !pl.posts && !p.mayForward() {
		return nil
	}
	if err := pl.lineUpAll(); err != nil {
		return err
	}
	if released, err := pl.forgetLostForwards(); err != nil {
		return err
	} else if released {
		return p.plan(ctx) // they must go before the later events that withheld them
	}
	if p.run.options.DryRun {
		if p.stale != nil && p.stale.oldestOwed > 0 {
			if err := p.withholdRest(ctx); err != nil {
				return err
			}
		}
		p.result.work = p.workOfQueue(pl.now)
		p.result.due = slices.Concat(p.toHook.queue.takeAll(pl.now), p.toDestination.queue.takeAll(pl.now))
	}
	if err := p.ledger.SaveForwardNotes(p.ctx, p.hook.ID, pl.endedForwards...); err != nil {
		return err
	}
	return p.closeFalseGaps(pl.falseGaps, pl.now)
}

func (pl *planner) lineUpAll() (err error) {
	if pl.plannedBy, err = pl.currentRules(); err != nil {
		return err
	}
	pl.plannedBy.NeedsAnswers = true
	if pl.posts {
		if pl.replays, err = pl.run.origin.ReplaysOfHook(pl.ctx, pl.hook.ID); err != nil {
			return err
		}
	}
	limit := queueSize
	if pl.run.options.DryRun {
		limit = math.MaxInt // it lists all that is due
	}
	pl.forHook = newLineUp(&pl.toHook.queue, pl.plannedBy, pl.now, limit)
	pl.forDestination = newLineUp(&pl.toDestination.queue, pl.plannedBy, pl.now, limit)
	pl.worthSaving = map[int64]bool{}
	defer pl.details.setWorthSaving(pl.worthSaving)
	pl.result.planned = true
	pl.stale.startPlan()
	pl.result.olderThanSince, pl.stuck = 0, nil
	err = pl.ledger.VisitUnsettled(pl.ctx, pl.plannedBy.Rules, pl.now, pl.consider, pl.considerOlder)
	pl.run.progress.plan(pl.hook.ID, pl.result.requested+pl.result.sentDirectly+pl.result.pulled+pl.forHook.finish())
	return cmp.Or(err, pl.err)
}

// considerOlder takes a delivery that is owed from before --since.
func (pl *planner) considerOlder(e Entry) {
	pl.result.olderThanSince++
	if pl.mayJudgeOlder(e) {
		pl.stale.oldestOwed = ledger.Earliest(pl.stale.oldestOwed, e.FirstAt)
	}
}

func (pl *planner) consider(e Entry) {
	if pl.isWorthSaving(e, pl.now) {
		pl.worthSaving[e.ID] = true
	}
	if e.Forward.Exists() {
		pl.considerForward(e) // GitHub cannot help with it
		return
	}
	isWanted := e.State != ledger.VerdictSkipped && e.State != ledger.VerdictDismissed
	if e.Missing && isWanted && len(pl.result.missing) < receiptSampleSize {
		pl.result.missing = append(pl.result.missing, e.GUID)
	}
	isFalselyExpired := e.Gap == ledger.Expired && e.FirstRead && e.FirstAt >= pl.rules.logCompleteFrom(pl.now)
	if isFalselyExpired || e.Gap != "" && e.LaterGUID != "" {
		pl.falseGaps = append(pl.falseGaps, e.ID)
	}
	if pl.redelivers {
		pl.forHook.considerRedelivery(candidate{Entry: e, route: pl.run.options.usualRoute()})
	}
	if pl.rules.Pulls() && pl.presence == listed {
		pl.considerPull(e)
	}
	if pl.posts && e.State == ledger.VerdictExpired && e.Saved {
		pl.forHook.considerPost(e, pl.replays[e.GUID], pl.toHook.gate.isUp())
	}
	pl.sightings.noteUnsettled(e)
	pl.considerWithholding(e)
}

// considerForward notes a forward that has ended without a 2xx, and lines up one that is due.
func (pl *planner) considerForward(e Entry) {
	if !pl.mayForward() || pl.toDestination.queue.closed[e.ID] || pl.err != nil {
		return
	}
	ending := e.Forward.Ending()
	if e.Forward.IsWithheld() {
		pl.withheldForwards = append(pl.withheldForwards, e.Forward)
	} else if pl.plannedBy.ForwardIsLost(e, pl.now) {
		pl.lostForwards = append(pl.lostForwards, e.Forward)
	}
	// A dry run never comes to the check that is made just before a forward.
	needsFilter := e.Forward.Row.ID == 0 || pl.run.options.DryRun && e.State == ledger.VerdictDue
	if ending == "" && needsFilter && e.State != ledger.VerdictSkipped {
		var isWanted bool
		if isWanted, pl.err = pl.destinationWants(e); !isWanted {
			ending = ledger.EndedFiltered
		}
	}
	if note := e.Forward.EndedWith(ending); ending != "" && note != e.Forward.Note {
		pl.endedForwards = append(pl.endedForwards, note)
	}
	if ending != ledger.EndedFiltered && pl.presence == listed {
		pl.forDestination.considerForward(e)
	}
}

// forgetLostForwards reports whether a withheld forward is wanted again, because the receiver has lost the event that superseded it.
func (pl *planner) forgetLostForwards() (released bool, err error) {
	if len(pl.lostForwards) == 0 || pl.run.options.DryRun {
		return false, nil
	}
	return pl.ledger.ForgetLostForwards(pl.ctx, pl.hook.ID, pl.rules.Destination, pl.lostForwards, pl.withheldForwards)
}

// closeFalseGaps closes what a pass with a fast clock or a short --window took for gaps, although GitHub still has it.
func (p *pass) closeFalseGaps(deliveries []int64, now ledger.Time) error {
	if !p.run.clock.isConfirmed() || p.role != owner || p.presence != listed {
		return nil
	}
	read := p.result.read
	if err := p.ledger.CloseGaps(p.ctx, deliveries); err != nil || !read.whole || read.covered.To == 0 {
		return err
	}
	readFrom := max(read.covered.From, p.rules.logCompleteFrom(now))
	blind, err := p.ledger.BlindGaps(p.ctx, p.hook.ID)
	if !slices.ContainsFunc(blind, func(g ledger.BlindGap) bool { return g.To > readFrom && p.plannedBy.Reports(g) }) {
		return err
	}
	return p.ledger.TrimBlindGaps(p.ctx, p.hook.ID, readFrom)
}

// noteMissingDestination says so if redelivery cannot cure some missing deliveries, because the inbox holds them.
func (p *pass) noteMissingDestination() error {
	const remark = "the inbox holds deliveries that the receipts lack, and drops GitHub's redeliveries of them as repeats; " +
		"to have them forwarded again, give the receiver the key destination in a configuration file"
	if p.rules.Destination != "" || !p.receipts.external || slices.Contains(p.result.notes, remark) {
		return nil
	}
	held, err := p.run.origin.HeldEvents(p.ctx, p.hook, p.result.missing)
	if len(held) > 0 {
		p.note(remark)
	}
	return err
}
