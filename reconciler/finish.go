package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// finish opens gaps, prunes, completes the report and gives the hook up. It needs only the ledger.
func (p *pass) finish(ctx context.Context) {
	if p.done {
		return
	}
	p.done = true
	p.rules.retryNow = false // the report is of what the next pass will find
	var err error
	if p.leased {
		err = errors.Join(p.noteTrouble(), p.conclude(ctx), p.run.ledger.Release(p.run.lasting, p.lease, ledger.Now()))
	} else {
		p.report.Standing, err = p.survey(ledger.Now(), nil)
	}
	p.fail(err)
	r := &p.report
	r.Hook, r.Receipts, r.ReceiptsFrom = p.hook, p.receipts.name, p.receipts.from
	r.Probing = r.Requested > 0 && p.queue.allowance == 0 && !p.queue.empty() && r.Refused < r.Requested
	r.Unconfirmed = len(p.outstanding)
	r.Failures.merge(r.Pending.Causes)
	r.Failures.merge(r.Lost.Causes)
	if p.run.options.NewestFirst {
		slices.Reverse(r.Due)
	}
	if r.Refused >= probeAllowance && r.Refused == r.Requested {
		r.Err = cmp.Or(r.Err, fmt.Errorf("GitHub refused all %d requests (%s): %s", r.Refused, r.Refusal, p.github.Owner.Permission(true)))
	}
	r.Err = cmp.Or(r.Err, p.receipts.err)
	p.leftSome, p.queue = !p.queue.empty(), queue{} // a fleet's queues are not all kept to the end
}

func (p *pass) noteTrouble() error {
	var (
		trouble ledger.Trouble
		detail  string
	)
	switch {
	case p.unreadable != nil && (!p.report.Reached || !p.run.stoppedBy(p.unreadable)):
		trouble, detail = ledger.Unreadable, causeOf(p.unreadable)
	case p.client == nil:
		trouble, detail = ledger.Gone, "GitHub no longer lists it among the selected hooks"
	case !p.github.Active:
		trouble, detail = ledger.Disabled, "GitHub sends nothing to it, and nothing is redelivered, until it is made active again"
	}
	return p.run.ledger.SetTrouble(p.run.lasting, &p.hook, trouble, detail, ledger.Now())
}

// causeOf words an error so that hooks which share a cause share the text.
func causeOf(err error) string {
	if refused, ok := errors.AsType[*ghapi.Error](err); ok {
		return refused.Error()
	} else if _, limited := errors.AsType[*ghapi.LimitError](err); limited {
		return "the quota runs out before its turn"
	} else if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return "the run stops before its turn"
	}
	return err.Error()
}

func (p *pass) conclude(ctx context.Context) (err error) {
	now, l, o := ledger.Now(), p.run.ledger, p.run.options
	if !p.report.Whole {
		if err := p.openBlindGaps(now); err != nil {
			return err
		}
	}
	// Nothing inside the window, or in the part of the log that is read again, may be forgotten.
	before := now.Add(-max(o.Keep, o.Window+2*lateness))
	var expired, exhausted, finished []int64
	p.report.Standing, err = p.survey(now, func(e Entry) {
		switch {
		case e.Gap == "" && e.State == Expired:
			expired = append(expired, e.ID)
		case e.Gap == "" && e.State == Exhausted:
			exhausted = append(exhausted, e.ID)
		case max(e.LastAt, e.DismissedAt) < before && (e.State == Dismissed || e.State == Skipped && e.Gap == ""):
			finished = append(finished, e.ID)
		}
	})
	err = errors.Join(err, l.OpenGaps(p.run.lasting, ledger.Expired, expired, now), l.OpenGaps(p.run.lasting, ledger.Exhausted, exhausted, now))
	if err != nil || !p.run.prunes() {
		return err
	}
	return unlessStopped(ctx, errors.Join(l.Forget(ctx, p.hook.ID, finished, before), l.PruneSettled(ctx, p.hook.ID, before)))
}

// unlessStopped drops the error of work that can wait, if the run's end is what cut it short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (p *pass) openBlindGaps(now ledger.Time) error {
	hook := p.found
	hook.Trouble, hook.GoneAt = p.hook.Trouble, p.hook.GoneAt
	if p.client != nil {
		hook.Trouble = ""
	}
	if unread := p.rules.unread(hook, now); unread.From >= unread.To {
		return nil
	}
	known, err := p.run.ledger.BlindGaps(p.run.lasting, hook.ID)
	if err = errors.Join(err, p.rules.refresh(p.run.lasting, p.run.ledger, hook.ID)); err != nil {
		return err
	}
	for _, gap := range p.rules.blindGaps(hook, known, now) {
		err = errors.Join(err, p.run.ledger.SaveBlindGap(p.run.lasting, gap))
	}
	return err
}
