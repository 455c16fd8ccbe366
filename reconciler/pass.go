package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// passState is how far a pass has come. It only moves down this list, except that a hook held elsewhere is tried again.
type passState int

const (
	unclaimed     passState = iota // the pass has not tried to take the lease
	heldElsewhere                  // another pass has the lease
	working                        // the pass has the lease
	halted                         // it has the lease, and after an error asks nothing more of GitHub
	finished
)

// presence is whether GitHub lists a hook.
type presence int

const (
	listed   presence = iota
	unlisted          // its owner's hooks could not be listed, so nobody knows
	gone              // its owner's hooks were listed, and it is not among those selected
)

// pass is one run's work on one hook. The reader reads the log, the settler judges what was read,
// and the sender requests what the queue says is next. One goroutine uses a pass at a time.
type pass struct {
	run      *run
	log      *slog.Logger
	found    Found
	presence presence
	access   access
	state    passState
	rules    rules
	record   *hookRecord

	reader     reader
	settler    settler
	sender     sender
	queue      queue
	allowance  allowance
	watch      watch
	stale      *staleFinder
	replay     gapReplay
	forwarding forwarding
	forcing    forcing
	latePushes latePushes
	sightings  sightings
	// logShowsSuccess is set when the newest attempt in the log got through, until the allowance has been renewed for it.
	logShowsSuccess bool

	result passResult
}

// passResult is what a pass has done so far. The report is made from it when the run ends.
type passResult struct {
	read                    readResult
	requests                requestCounts
	recovered               int
	recoveredCauses         Tally
	planned                 bool
	worthSaving             int // payloads, when the plan was made
	saved                   int
	replayed, replaysFailed int
	olderThanSince          int
	notes                   []string
	// In a dry run, wouldSendFirst has the replays and forced redeliveries, and wouldSend the queue.
	wouldSendFirst, wouldSend, withheld []Entry
	wouldForward                        []Entry
	leftSome                            bool // it finished with deliveries still due
	heldBack                            bool // because the receiver was not seen to be up
	heldElsewhere                       bool
	standing                            Standing
	readErr                             error // why the log could not be read, which may be that the run stopped
	err                                 error
}

func (r *run) newPass(found Found, presence presence) *pass {
	options := r.options
	record := &hookRecord{
		ctx: sqldb.WithLease(r.uncancelledCtx, found.Hook.ID, r.holder), ledger: r.ledger, clock: &r.clock,
		lease: ledger.Lease{HookID: found.Hook.ID, Holder: r.holder},
		hook:  found.Hook, atStart: found.Hook,
	}
	return &pass{
		run:      r,
		log:      r.log.With("hook", found.Hook.String()),
		found:    found,
		presence: presence,
		record:   record,
		rules: rules{
			Policy: options.Policy, since: ledger.At(options.Since), until: ledger.At(options.Until), guids: options.GUIDs,
			retryNow: options.RetryNow, trustReceipts: options.TrustReceipts, horizon: nothingRead, githubWindow: r.githubWindow,
			origin: r.originLedger,
		},
		reader:  reader{client: found.Client, github: found.GitHub, record: record, progress: &r.progress},
		settler: settler{record: record},
		sender:  sender{client: found.Client, github: found.GitHub, record: record},
		queue:   newQueue(options.NewestFirst),
		watch:   newWatch(options.ConfirmTimeout),
		replay:  gapReplay{tried: map[int64]bool{}},

		forwarding: forwarding{handled: map[int64]bool{}},
		sightings:  newSightings(found.Hook, options),
	}
}

func (p *pass) hasLease() bool { return p.state == working || p.state == halted }

// acquire takes the hook's lease, and reports whether the pass holds it.
func (p *pass) acquire() bool {
	if p.hasLease() {
		return true
	}
	hook, acquired, err := p.run.ledger.Acquire(p.run.uncancelledCtx, p.record.lease, p.run.clock.now())
	if err != nil {
		p.fail(err)
		return false
	}
	if !acquired {
		p.state = heldElsewhere
		return false
	}
	p.state = working
	p.record.hook = hook
	p.record.atStart = hook
	p.fail(p.takeRole())
	if p.access.role == outsider {
		// Another receiver has claimed the hook since this run began.
		p.fail(p.record.release(p.run.uncancelledCtx))
		p.state = finished
		return false
	}
	p.fail(p.prepare())
	return true
}

// prepare loads what the pass starts from.
func (p *pass) prepare() error {
	hook := &p.record.hook
	if p.access.role == byHand {
		if err := p.prepareByHand(); err != nil {
			return err
		}
	} else if !p.run.options.Narrow() || hook.Policy == "" {
		policy, _ := json.Marshal(p.rules.Policy) // plain numbers and strings
		hook.Policy = string(policy)
	}
	gaps, err := p.run.originLedger.BlindGaps(p.run.uncancelledCtx, hook.ID)
	if err != nil {
		return err
	}
	now := p.run.clock.now()
	forgetFutureReading(hook, now)
	forgetReadingOfFalseGaps(hook, gaps, p.rules.logCompleteFrom(now))
	p.rules.coverage = hook.Reading.Coverage
	p.settler.receipts, err = p.run.openReceipts(*hook)
	if err != nil {
		return err
	}
	if p.access.role == byHand {
		if err := p.keepUsualReceipts(); err != nil {
			return err
		}
	}
	if err := p.copyHookForDryRun(); err != nil {
		return err
	}
	return p.prepareWithholding()
}

// observe reads the log, judges and plans.
func (p *pass) observe(ctx context.Context, shouldYield func() bool) {
	switch {
	case p.presence != listed || p.state == halted:
	case !p.result.read.reached && p.wasReadElsewhere():
		p.result.read = readResult{reached: true, whole: true}
		p.rules.horizon = 0
		p.watch.lookedAt = p.run.began
	default:
		p.readLog(ctx, shouldYield)
	}
	if err := p.judge(); err != nil {
		p.fail(err)
		return
	}
	p.renewAllowance()
	if p.run.options.Force {
		p.fail(p.forceOnceRead(ctx))
	} else {
		p.fail(p.planForwards())
		p.fail(p.planAndReplay(ctx))
		p.fail(p.noteMissingDestination())
	}
	if read := p.result.read; read.listed > 0 {
		p.log.Info("read", "attempts", read.listed, "whole", read.whole)
	}
}

// planAndReplay fills the queue, and sends the expired gaps that go before it.
func (p *pass) planAndReplay(ctx context.Context) error {
	if err := p.plan(ctx); err != nil || p.state != working {
		return err
	}
	wasUp := p.allowance.receiverUp
	if err := p.replayGaps(ctx); err != nil {
		return err
	}
	if !wasUp && p.allowance.receiverUp {
		return p.plan(ctx) // the waits that the outage caused have ended with it
	}
	return nil
}

func (p *pass) forceOnceRead(ctx context.Context) error {
	if p.state != working || p.presence != listed || !p.result.read.whole {
		return nil
	}
	return p.forceNamed(ctx)
}

// note adds a remark about the hook to the report.
func (p *pass) note(remark string) { p.result.notes = append(p.result.notes, remark) }

// wasReadElsewhere reports whether another process has read the whole log since this run began.
func (p *pass) wasReadElsewhere() bool {
	covered := p.record.hook.Reading.Coverage
	now := p.run.clock.now()
	runBegan := now.Add(-time.Since(p.run.began))
	return p.rules.since == 0 && covered.To > runBegan && covered.From <= now.Add(-p.rules.lookBack())
}

// readLog lets the pass go on with what it has read, if GitHub fails only part of the way down the log.
func (p *pass) readLog(ctx context.Context, shouldYield func() bool) {
	began := time.Now()
	read, err := p.reader.readLog(ctx, p.rules, shouldYield, func(attempts []ghapi.Attempt) error {
		_, err := p.storePage(attempts)
		return err
	})
	if read.reached {
		read.listed += p.result.read.listed
		p.result.read = read
		p.rules.horizon = read.horizon
		p.rules.coverage = p.record.hook.Reading.Coverage
		p.watch.lookedAt = began
	}
	if err == nil {
		return
	}
	reached := p.result.read.reached
	if !reached && p.run.finder.isGone(ctx, p.found.Client, p.found.GitHub, err) {
		p.presence = gone
		return
	}
	p.result.readErr = err
	if reached && !errors.Is(err, errStore) && !p.run.stop.explains(err) {
		p.noteError(err)
		return
	}
	p.fail(err)
}

// storePage stores a page of the log, and returns how many of its attempts were new.
func (p *pass) storePage(attempts []ghapi.Attempt) (added int, err error) {
	if err := p.copyPageForDryRun(attempts); err != nil {
		return 0, err
	}
	p.sightings.noteAttempts(attempts)
	verdicts, err := p.settler.storePage(p.rules, attempts)
	for _, v := range verdicts {
		added += len(v.Attempts)
	}
	p.takeVerdicts(verdicts)
	return added, err
}

func (p *pass) judge() error {
	if err := p.settler.judgeUnsettled(p.rules, p.takeVerdicts); err != nil {
		return err
	}
	if !p.result.read.reached {
		return nil
	}
	return p.settler.reopenLost(p.rules)
}

// isIdle reports whether the pass has no more use for its lease.
func (p *pass) isIdle() bool {
	if p.state == halted || p.presence != listed {
		return true
	}
	return p.queue.isEmpty() && len(p.forwarding.line.due) == 0 && p.result.worthSaving == 0 && !p.hasMoreToRead()
}

// hasMoreToRead reports whether the pass yielded, or was not started, before it had read the whole log.
func (p *pass) hasMoreToRead() bool {
	mayRead := p.state == unclaimed || p.state == working
	return mayRead && !p.result.read.whole && p.result.readErr == nil && p.result.err == nil
}

// fail ends the pass's calls to GitHub.
func (p *pass) fail(err error) {
	if err == nil {
		return
	}
	if p.state == working {
		p.state = halted
	}
	p.noteError(err)
}

// noteError keeps the first error for the report. The end of the run's time or quota is no error of the hook's.
func (p *pass) noteError(err error) {
	failure := p.run.stop.unexplained(err)
	if p.result.err == nil {
		p.result.err = failure
	}
}
