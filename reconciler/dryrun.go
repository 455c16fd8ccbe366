package reconciler

import (
	"context"
	"errors"
	"math"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// A dry run is a real one on a throwaway copy of the ledger. Its plan is reported in place of being sent.

// startDryRun moves the run onto a copy of the ledger, which endDryRun deletes.
// ctx must not have the run's timeout, since a run that is out of time still counts what is pending.
func (r *run) startDryRun(ctx context.Context) error {
	scratch, err := r.ledger.Scratch(r.uncancelledCtx)
	if err != nil {
		return err
	}
	r.uncancelledCtx = ctx // nothing in the copy is worth finishing after an interrupt
	r.scratch = scratch
	r.ledger = scratch.Ledger
	r.options.RescueAfter = Never
	return nil
}

var errDryRunInterrupted = errors.New("the dry run was interrupted, so it has no result; nothing was sent or changed")

// endDryRun deletes the copy. After an interrupt it drops the run's result, since the counts of a partial copy are too low.
func (r *run) endDryRun(report Report, err error) (Report, error) {
	interrupt := r.uncancelledCtx.Err()
	if interrupt != nil {
		report = Report{Stopped: interrupt, Failures: []Failure{{Err: errDryRunInterrupted}}, Calls: report.Calls, QuotaLeft: -1}
		err = nil
	}
	return report, errors.Join(err, r.scratch.Close())
}

// workOfQueue counts the calls that sending everything would take: a request or a payload for each, and a look before whatever could undo work.
func (p *pass) workOfQueue(now ledger.Time) (work ghapi.Work) {
	for c := range p.toHook.queue.onceUp(now) {
		switch {
		case c.route == redeliver:
			work.Requests++
		case c.route.fetches() && !c.Saved:
			work.Reads++
		}
		if p.mayWithhold(c.Entry) && subject.CanUndoWork(c.Event) {
			work.Reads++
		}
	}
	return work
}

// estimateDrain goes by the slowest credential, since each has its own limits.
func estimateDrain(passes []*pass) (slowest ghapi.Estimate) {
	due := where(passes, func(p *pass) bool { return p.result.work != ghapi.Work{} && p.found.Client != nil })
	for _, sharing := range group.By(due, func(p *pass) *ghapi.Client { return p.found.Client }) {
		var work ghapi.Work
		for _, p := range sharing {
			work.Requests += p.result.work.Requests
			work.Reads += p.result.work.Reads
		}
		if estimate := sharing[0].found.Client.Estimate(work); estimate.Takes > slowest.Takes {
			slowest = estimate
		}
	}
	return slowest
}

// copyHookForDryRun copies the deliveries that a pass over the hook starts from.
func (p *pass) copyHookForDryRun() error {
	if !p.run.options.DryRun {
		return nil
	}
	ctx, scratch, hookID := p.run.uncancelledCtx, p.run.scratch, p.hook.ID
	receipts := p.receipts
	settledFrom := ledger.Time(math.MaxInt64)
	if p.rules.Since > 0 && receipts.source != nil {
		settledFrom = p.rules.Since // their receipts are checked again
	}
	if err := scratch.CopyDeliveries(ctx, hookID, settledFrom); err != nil {
		return err
	}
	if receipts.source == nil || receipts.believed {
		return nil
	}
	succeeded, err := p.run.origin.Succeeded(ctx, hookID, receiptSampleSize)
	if err != nil {
		return err
	}
	return scratch.CopyNamed(ctx, hookID, ledger.GUIDsOf(succeeded))
}

// copyForDryRun copies deliveries that the pass is about to meet, which would otherwise look new.
func (p *pass) copyForDryRun(guids []string) error {
	if !p.run.options.DryRun {
		return nil
	}
	return p.run.scratch.CopyNamed(p.run.uncancelledCtx, p.hook.ID, guids)
}

// copyArrivalsForDryRun copies what may supersede some deliveries, which must come oldest first.
func (p *pass) copyArrivalsForDryRun(deliveries []ledger.Delivery) error {
	for _, d := range deliveries {
		if !p.run.options.DryRun || p.stale.copied[d.Thread()] {
			continue
		}
		p.stale.copied[d.Thread()] = true
		for _, log := range p.stale.logs {
			if err := p.run.scratch.CopyArrivals(p.run.uncancelledCtx, log.HookID, d); err != nil {
				return err
			}
		}
	}
	return nil
}
