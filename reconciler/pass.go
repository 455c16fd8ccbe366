package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// pass is one run's work on one hook. One goroutine uses it at a time.
type pass struct {
	run      *run
	log      *slog.Logger
	client   *ghapi.Client // nil where the hook could not be found
	github   ghapi.Hook
	hook     ledger.Hook
	found    ledger.Hook // hook as it was before this pass read anything
	lease    ledger.Lease
	leased   bool
	halted   bool // nothing more is asked of GitHub
	done     bool
	leftSome bool // it finished with deliveries still due

	rules    rules
	receipts receipts
	queue    queue
	watch
	receiverUp bool // shown since the allowance was last renewed
	waiting    int  // deliveries that were backing off when the plan was made
	rescues    int  // payloads that were worth saving then

	unreadable error
	report     HookReport
}

func (r *run) newPass(found Found) *pass {
	o := r.options
	return &pass{
		run: r, log: r.log.With("hook", found.Hook.String()), client: found.Client, github: found.GitHub,
		hook: found.Hook, found: found.Hook, lease: ledger.Lease{HookID: found.Hook.ID, Holder: r.holder},
		rules: rules{
			Policy: o.Policy, since: ledger.At(o.Since), until: ledger.At(o.Until), guids: o.GUIDs,
			retryNow: o.RetryNow, trustReceipts: o.TrustReceipts, horizon: math.MaxInt64,
		},
		queue: newQueue(o.NewestFirst), watch: watch{outstanding: map[string]ledger.Request{}},
	}
}

// acquire takes the hook's lease, and reports whether the pass holds it.
func (p *pass) acquire() bool {
	if p.leased {
		return true
	}
	hook, acquired, err := p.run.ledger.Acquire(p.run.lasting, p.lease, ledger.Now())
	p.report.HeldElsewhere = err == nil && !acquired
	if !acquired {
		p.fail(err)
		return false
	}
	p.leased, p.hook, p.found, p.rules.coverage = true, hook, hook, hook.Reading.Coverage
	if !p.run.options.Narrow() || hook.Policy == "" {
		policy, _ := json.Marshal(p.rules.Policy) // plain numbers and strings
		p.hook.Policy = string(policy)
	}
	p.fail(p.borrowHook())
	p.fail(p.openReceipts())
	return true
}

// observe reads the log, judges and plans.
func (p *pass) observe(ctx context.Context, yield func() bool) {
	if p.readElsewhere() {
		p.rules.horizon, p.report.Reached, p.report.Whole = 0, true, true
	} else if p.client != nil && !p.halted {
		p.failRead(ctx, p.read(ctx, yield))
	}
	if err := p.judge(); err != nil {
		p.fail(err)
		return
	}
	p.renewAllowance()
	p.fail(p.plan())
	if p.report.Listed > 0 {
		p.log.Info("read", "attempts", p.report.Listed, "whole", p.report.Whole)
	}
}

// readElsewhere reports whether another process has read the whole log since this run began.
func (p *pass) readElsewhere() bool {
	covered := p.found.Reading.Coverage
	return p.client != nil && p.rules.since == 0 && covered.To > p.run.began && covered.From <= ledger.Now().Add(-p.rules.lookBack())
}

func (p *pass) judge() error {
	believed := p.receipts.believed
	if err := errors.Join(p.judgeUnsettled(), p.vetReceipts()); err != nil {
		return err
	}
	if !believed && p.receipts.believed {
		if err := errors.Join(p.judgeUnsettled(), p.store(nil)); err != nil {
			return err
		}
	}
	if !p.report.Reached {
		return nil
	}
	return p.reopenLost()
}

// plan queues what is due.
func (p *pass) plan() error {
	p.queue.reset()
	p.waiting, p.rescues, p.report.Due = 0, 0, nil
	due, now := 0, ledger.Now()
	_, err := p.survey(now, func(e Entry) {
		if p.worthSaving(e, now) {
			p.rescues++
		}
		switch {
		case e.State == Waiting:
			p.waiting++
		case e.State != Due, p.client == nil || !p.github.Active || p.queue.dropped[e.ID]:
		case p.run.options.DryRun:
			p.report.Due = append(p.report.Due, e)
		default:
			p.queue.add(e.Delivery)
			due++
		}
	})
	p.run.progress.plan(p, due)
	return err
}

func (p *pass) survey(now ledger.Time, visit func(Entry)) (Standing, error) {
	p.rules.receiptsLost = p.receipts.err != nil
	return p.rules.survey(p.run.lasting, p.run.ledger, p.hook, now, visit)
}

// idle reports whether the pass has no more use for its lease.
func (p *pass) idle() bool {
	return p.halted || p.client == nil || p.queue.empty() && p.rescues == 0 && !p.scanUnfinished()
}

func (p *pass) scanUnfinished() bool { return !p.report.Whole && p.unreadable == nil && !p.halted }

// fail ends the pass's calls to GitHub. The end of the run's time or quota is no error of the hook's.
func (p *pass) fail(err error) {
	if err == nil {
		return
	}
	p.halted = true
	if !p.run.stoppedBy(err) && p.report.Err == nil {
		p.report.Err = err
	}
}

// failRead lets the pass go on with what it has read, if GitHub failed only part of the way down the log.
func (p *pass) failRead(ctx context.Context, err error) {
	switch {
	case err == nil:
	case !p.report.Reached && p.run.finder.isGone(ctx, p.client, p.github, err):
		p.client = nil
	default:
		p.fail(err)
		p.unreadable = err
		p.halted = !p.report.Reached || p.report.Err == nil || errors.Is(err, errStore)
		if errors.Is(err, errStore) {
			p.hook.Reading, p.rules.horizon = p.found.Reading, math.MaxInt64
		}
	}
}
