package reconciler

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/ledger"
)

// longestForwardPause is the longest time between two looks at the receipts of what was forwarded again.
const longestForwardPause = 2 * time.Second

// forwarding is a pass's work on the deliveries that the inbox holds and the receiver lacks.
// It probes until a forward leaves a receipt, and then stays at most drainAllowance ahead of the last receipt.
type forwarding struct {
	line forwardLine
	// up is set once a delivery that was forwarded again has left its receipt.
	up bool
	// unproven has the GUIDs that were queued after the last one to leave a receipt, in order.
	unproven     []string
	lastQueuedAt time.Time
	queued       int
	// handled has the deliveries that this pass has queued, or found that it must not.
	handled map[int64]bool
	// missing is a sample of the missing deliveries that are left to GitHub.
	missing []string
}

func (f *forwarding) sampleMissing(c candidate) {
	if c.Missing && c.State != Skipped && c.State != Dismissed && len(f.missing) < receiptSampleSize {
		f.missing = append(f.missing, c.GUID)
	}
}

func (f *forwarding) noteReceipt(v verdict) {
	if !v.settledNow || !v.inInbox || !v.Recovered() {
		return
	}
	f.up = true
	f.unproven = f.unproven[slices.Index(f.unproven, v.GUID)+1:]
}

// takeNext removes from the line the delivery that may go now, if one may. Probes go spacing apart:
// the oldest, the next oldest, and then the least repeated, in case those two are poison.
func (f *forwarding) takeNext(spacing time.Duration) (next candidate, found bool) {
	due := f.line.due
	sent := len(f.unproven)
	if len(due) == 0 || sent >= drainAllowance {
		return candidate{}, false
	}
	if !f.up && (sent >= probeAllowance || sent > 0 && time.Since(f.lastQueuedAt) < spacing) {
		return candidate{}, false
	}
	if f.up || sent < probeAllowance-1 {
		f.line.due = due[1:]
		return due[0], true
	}
	next = slices.MinFunc(due, func(a, b candidate) int { return cmp.Compare(a.forward.note.Repeats, b.forward.note.Repeats) })
	f.line.due = slices.DeleteFunc(due, func(c candidate) bool { return c.ID == next.ID })
	return next, true
}

// mayForward is false for a pass that lacks the destination's filters, or cannot see what the receiver holds now.
func (p *pass) mayForward() bool {
	return p.rules.Destination != "" && p.run.options.DestinationWants != nil && p.state == working && p.currentRules().checksReceipts
}

// planForwards notes the forwards that have ended without a 2xx, and lines up those that are due.
func (p *pass) planForwards() error {
	if !p.mayForward() {
		return nil
	}
	var (
		record    = p.record
		rules     = p.currentRules()
		notes     []forwardNote
		filterErr error
	)
	if err := rules.refresh(record.ctx, record.ledger, p.currentHook()); err != nil {
		return err
	}
	line := forwardLine{rules: rules, limit: p.queueLimit()}
	_, err := rules.surveyRefreshed(record.ctx, record.ledger, p.currentHook(), p.run.clock.now(), func(c candidate) {
		if !c.forward.inInbox() || p.forwarding.handled[c.ID] || filterErr != nil {
			return
		}
		ending := c.forward.ending()
		// A dry run never comes to the check that forwardOne makes.
		needsFilter := c.forward.row.ID == 0 || p.run.options.DryRun && c.State == Due
		if ending == "" && needsFilter && c.State != Skipped {
			ending, filterErr = p.applyDestinationFilter(c)
		}
		if note := c.forward.endedWith(ending); ending != "" && note != c.forward.note {
			notes = append(notes, note)
		}
		if ending != endedFiltered {
			line.consider(c)
		}
	})
	if err = cmp.Or(err, filterErr); err != nil {
		return err
	}
	if p.run.options.DryRun {
		p.result.wouldForward = nil
		for _, c := range line.due {
			p.result.wouldForward = append(p.result.wouldForward, c.Entry)
		}
		line.due = nil
	}
	p.forwarding.line = line
	return saveForwardNotes(record, notes)
}

// endedWith returns the note that records how a forward ended without a 2xx.
func (f forward) endedWith(ending forwardEnding) forwardNote {
	note := f.note
	note.Ending = ending
	note.EndedRow = max(note.EndedRow, f.row.CreatedAt)
	return note
}

// applyDestinationFilter returns endedFiltered for an event that the destination may not have, and otherwise nothing.
func (p *pass) applyDestinationFilter(c candidate) (forwardEnding, error) {
	inbox := p.run.originLedger
	events, err := inbox.WholeEvents(p.record.ctx, []int64{c.forward.event.ID})
	if err == nil && len(events) == 0 {
		events, err = inbox.EventsOf(p.record.ctx, c.GUID) // its body is pruned, but most filters need none
	}
	if err != nil || len(events) == 0 || p.run.options.DestinationWants(events[0]) {
		return "", err
	}
	return endedFiltered, nil
}

// forwardAgain has the due forwards of some hooks sent, and watches their receipts for as long as that lets more go.
func (r *run) forwardAgain(ctx context.Context, passes []*pass) {
	for wait := firstPause; !r.stop.explains(ctx.Err()); wait = min(2*wait, longestForwardPause) {
		passes = where(passes, (*pass).mayForward)
		queuedBefore := forwardsQueued(passes)
		r.each(passes, func(p *pass) { p.fail(p.stepForwards(ctx)) })
		if forwardsQueued(passes) > queuedBefore {
			wait = firstPause
		}
		passes = where(passes, (*pass).awaitsForwards)
		if len(passes) == 0 {
			return
		}
		_ = pause.For(ctx, wait) // the loop's condition sees the end of the run
	}
}

func forwardsQueued(passes []*pass) (queued int) {
	for _, p := range passes {
		queued += p.forwarding.queued
	}
	return queued
}

func (p *pass) awaitsForwards() bool {
	f := &p.forwarding
	return len(f.unproven) > 0 && time.Since(f.lastQueuedAt) < p.run.options.ConfirmTimeout
}

// stepForwards looks for the receipts of what this pass has queued, and queues what they allow.
func (p *pass) stepForwards(ctx context.Context) error {
	f := &p.forwarding
	wasUp := f.up
	verdicts, err := p.settler.judgeNamed(p.rules, f.unproven)
	if err != nil {
		return err
	}
	p.takeVerdicts(verdicts)
	if f.up != wasUp || len(f.line.due) == 0 && f.line.overflow {
		if err := p.planForwards(); err != nil {
			return err
		}
	}
	for ctx.Err() == nil && p.mayForward() && p.run.requestsLeft.Load() > 0 {
		next, found := f.takeNext(p.run.options.ConfirmTimeout / probeAllowance)
		if !found {
			break
		}
		if err := p.forwardOne(next); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) forwardOne(c candidate) error {
	f := &p.forwarding
	f.handled[c.ID] = true
	// The destination's filters may have been narrowed since it was first sent the event.
	ending, err := p.applyDestinationFilter(c)
	if err != nil {
		return err
	}
	if ending != "" {
		return saveForwardNotes(p.record, []forwardNote{c.forward.endedWith(ending)})
	}
	if !p.run.takeRequest() {
		p.result.leftSome = true
		return nil
	}
	next := c.forward
	next.note.Ending = ""
	next.note.Repeats++
	if f.line.rules.othersGotThrough(c) {
		next.note.OwnRepeats++
	}
	queued, err := queueForward(p.record, c.Delivery, next)
	if !queued {
		p.run.returnRequest()
		return err
	}
	f.queued++
	f.unproven = append(f.unproven, c.GUID)
	f.lastQueuedAt = time.Now()
	p.log.Info("forwarded again", "guid", c.GUID, "event", c.Name(), "destination", p.rules.Destination)
	return nil
}

// finishForwarding tells of the forwards that are due and were not queued.
func (p *pass) finishForwarding() {
	f := &p.forwarding
	leftSome := len(f.line.due) > 0 || f.line.heldBack
	f.line = forwardLine{}
	if !leftSome {
		return
	}
	p.result.leftSome = true
	if p.run.requestsLeft.Load() > 0 {
		p.note("what was last forwarded again to destination " + p.rules.Destination + " has left no receipt so far, so the rest is held back; " +
			"check that serve is running, and that the receiver stores what it takes")
	}
}

// noteMissingDestination says so if redelivery cannot cure some missing deliveries, because the inbox holds them.
func (p *pass) noteMissingDestination() error {
	const remark = "the inbox holds deliveries that the receipts lack, and drops GitHub's redeliveries of them as repeats; " +
		"to have them forwarded again, give the receiver the key destination in a configuration file"
	if p.rules.Destination != "" || !p.settler.receipts.external || slices.Contains(p.result.notes, remark) {
		return nil
	}
	held, err := inboxEventsOf(p.record.ctx, p.run.originLedger, p.record.hook, p.forwarding.missing)
	if len(held) > 0 {
		p.note(remark)
	}
	return err
}

// judgeHeldByInbox judges a delivery that the inbox stored although the log shows no 2xx. It needs no redelivery.
func (r rules) judgeHeldByInbox(d ledger.Delivery, event inboxEvent, has receipt, now ledger.Time) ledger.Delivery {
	switch {
	case has == held:
		d.SettledAt, d.SettledBy, d.Missing = max(event.ReceivedAt, d.RequestedAt), ledger.ByReceipt, false
	case has == absent && now.Sub(event.ReceivedAt) > r.Grace:
		d.Missing = true
	}
	return d
}
