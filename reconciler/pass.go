package reconciler

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/hookmend/hookmend/ghapi"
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

// pass is one run's work on one hook. It reads the log (read.go), settles what has arrived (settle.go),
// queues what is due (plan.go), sends it (sender.go) and opens gaps (finish.go). One goroutine uses a pass at a time,
// apart from those that read details beside it (details.go).
type pass struct {
	run      *run
	log      *slog.Logger
	found    Found
	presence presence
	state    passState
	// role is settled for good when the lease is taken. refusal is set if the run has selected another receiver's hook.
	role    role
	refusal error

	ledger *ledger.Ledger
	lease  ledger.Lease
	// ctx is for the ledger. It carries the lease, so every write with it fails once the lease is lost.
	// It does not end with the run, so that what was begun is recorded even after an interrupt.
	ctx context.Context
	// hook is the hook as the pass now sees it, and atStart as it was before the pass read anything.
	hook, atStart ledger.Hook

	// plannedBy is rules as the last plan completed them.
	rules, plannedBy rules
	receipts         receipts
	// uncheckedSuccessAt is the newest 2xx that could not be settled because its receipt could not be looked for.
	uncheckedSuccessAt ledger.Time

	toHook, toDestination *sender
	forcing               forcing
	stale                 *withholding
	sightings             sightings
	// stuck has the ids of the deliveries whose payloads GitHub has not given to a pull, nor any later one's.
	stuck []int64

	// quota is that of the hook's credential, and nil if GitHub does not list the hook.
	quota   *quota
	details details
	// watched is set while the pass has the lease of a hook that the run's watch knows.
	watched *watchedHook
	// seenByWatch is the head of the log as the watch has just seen it, until the pass has taken that in.
	seenByWatch *ghapi.Page

	result passResult
}

// passResult is what a pass has done so far. The report is made from it when the run ends.
type passResult struct {
	read    readResult
	readErr error // why the log could not be read, which may be that the run stopped

	planned        bool
	missing        []string // a sample of the missing deliveries that are left to GitHub
	olderThanSince int
	underWay       []ledger.Delivery // as the pass ended
	due, withheld  []Entry           // in a dry run

	// The first three lead to stale and moreStale.
	withheldAPush    bool
	sentPullRequests []ledger.Delivery
	staleEvents      []ledger.StaleEvent
	stale            []ledger.StaleSubject
	moreStale        int

	requested, refused        int
	lastRefusal, lastNoAnswer string
	replayed, replaysFailed   int
	lastPostErr               error
	forwarded                 int
	caughtUp, catchUpsFailed  int
	recovered                 int
	recoveredCauses           ledger.Tally
	saved                     int

	pulled                      int
	sentDirectly, takenDirectly int
	// refusedOnlyDirectly counts the direct tries that failed in another way than GitHub's first attempt did.
	refusedOnlyDirectly int
	unfetched           []string // the GUIDs of what could not be sent directly
	unfetchedInARow     int
	// finalBeforeProof has the direct tries that got a final answer before any had got a 2xx.
	finalBeforeProof []*try

	leftSome      bool // it finished with deliveries still due
	heldBack      bool // because the receiver was not seen to be up
	heldElsewhere bool
	standing      Standing
	oldestOwed    ledger.Time // of what is pending
	work          ghapi.Work  // that a dry run has found to be due
	notes         []string
	err           error
}

func (r *run) newPass(found Found, presence presence) *pass {
	options := r.options
	lease := ledger.Lease{HookID: found.Hook.ID, Holder: r.holder}
	p := &pass{
		run: r, log: r.log.With("hook", found.Hook.String()), found: found, presence: presence,
		ledger: r.ledger, lease: lease, ctx: lease.Guard(r.uncancelledCtx), hook: found.Hook, atStart: found.Hook,
		rules: rules{
			Rules: ledger.Rules{
				Policy: options.Policy, InPass: true, Since: ledger.At(options.Since), Until: ledger.At(options.Until),
				GUIDs: options.GUIDs, RetryNow: options.RetryNow, Horizon: nothingRead, Origin: r.origin,
			},
			trustReceipts: options.TrustReceipts,
			githubWindow:  r.githubWindow,
			isCued:        options.Cue.IsGiven(),
			isKnock:       options.Cue.IsKnock(),
		},
		sightings: newSightings(found.Hook, options),
	}
	p.details.ctx, p.details.cancel = context.WithCancel(r.stop.ctx)
	p.role, p.refusal = r.roleFor(found.Hook, presence)
	p.toHook = &sender{pass: p, queue: newQueue(options.NewestFirst), followUp: newFollowUp(options.ConfirmTimeout, lookEvery), readOutcomes: p.readLogHead}
	p.toDestination = &sender{
		pass: p, queue: newQueue(false), followUp: newFollowUp(options.ConfirmTimeout, lookAtReceiptsEvery),
		readOutcomes: func(context.Context) error { return p.lookForReceipts(&p.toDestination.followUp, time.Now()) },
		probeSpacing: options.ConfirmTimeout / probeAllowance,
	}
	return p
}

func (p *pass) now() ledger.Time { return p.run.clock.now() }

func (p *pass) hasLease() bool { return p.state == working || p.state == halted }

// acquire takes the hook's lease, and reports whether the pass holds it.
func (p *pass) acquire() bool {
	if p.hasLease() {
		return true
	}
	hook, acquired, err := p.run.ledger.Acquire(p.run.uncancelledCtx, p.lease, p.now())
	if err != nil {
		p.fail(err)
		return false
	}
	if !acquired {
		p.state = heldElsewhere
		return false
	}
	p.state = working
	p.hook = hook
	p.atStart = hook
	p.fail(p.takeRole())
	if p.role == outsider {
		// Another receiver has claimed the hook since this run began, or its passes differ in pulling.
		p.fail(p.release())
		p.state = finished
		return false
	}
	p.run.options.Watch.noteLeaseTaken(p)
	p.fail(p.prepare())
	return true
}

// prepare loads what the pass starts from.
func (p *pass) prepare() error {
	startsPulling, err := p.preparePull()
	if err != nil {
		return err
	}
	if p.role == byHand {
		if err := p.keepToReceiversRules(); err != nil {
			return err
		}
	} else if !p.run.options.Narrow() || p.hook.Policy == "" || p.hook.Receiver != p.atStart.Receiver || startsPulling {
		policy, _ := json.Marshal(p.rules.Policy) // plain numbers and strings
		p.hook.Policy = string(policy)
	}
	gaps, err := p.run.origin.BlindGaps(p.ctx, p.hook.ID)
	if err != nil {
		return err
	}
	forgetFalseReading(&p.hook.Reading, gaps, p.rules.logCompleteFrom(p.now()), p.now())
	p.rules.Coverage = p.hook.Reading.Coverage
	if err := p.openReceipts(); err != nil {
		return err
	}
	if err := p.copyHookForDryRun(); err != nil {
		return err
	}
	err = p.prepareWithholding()
	p.findSuccessors()
	return err
}

// save stores findings and the hook in one transaction. With a wrong clock, coverage stays where it was.
func (p *pass) save(findings []ledger.Finding) error {
	hook := p.hook
	if p.role == byHand {
		hook = withChangesByHand(p.atStart, hook)
	}
	if p.run.clock.isWrong() {
		hook.Reading = p.atStart.Reading
		hook.ReadAt = p.atStart.ReadAt
	}
	return p.ledger.Record(p.ctx, p.lease, hook, findings)
}

// release gives the lease up. Only the owner's pass is a sign that the hook's passes still come.
func (p *pass) release() error {
	passedAt := p.atStart.PassedAt
	if p.role == owner {
		passedAt = p.now()
	}
	return p.ledger.Release(p.run.uncancelledCtx, p.lease, passedAt)
}

// observe reads the log, judges and plans.
func (p *pass) observe(ctx context.Context, shouldYield func() bool) {
	if p.stale != nil && !p.result.planned {
		p.stale.shouldYield = shouldYield
	}
	switch {
	case p.presence != listed || p.state == halted:
	case p.rules.isCued && p.rules.Pulls() && p.hasReadAllBefore():
		p.readNewRows(ctx)
	case !p.result.read.reached && p.wasReadElsewhere():
		p.result.read = readResult{reached: true, whole: true}
		p.rules.Horizon = 0
		p.toHook.followUp.lookedAt = p.run.began
	default:
		p.readLog(ctx, shouldYield)
	}
	if err := p.judge(); err != nil {
		p.fail(err)
		return
	}
	p.fail(p.findForgotten(ctx))
	p.toHook.renew()
	p.toDestination.renew()
	switch {
	case !p.run.options.Force:
		p.fail(p.plan(ctx))
		p.fail(p.noteMissingDestination())
	case p.rules.Pulls():
		p.fail(errForcedPull)
	case p.state == working && p.presence == listed && p.result.read.whole && p.mayUseUsualRoute():
		p.fail(p.forceNamed(ctx))
	}
	if read := p.result.read; read.listed > 0 {
		p.log.Info("read", "attempts", read.listed, "whole", read.whole)
	}
}

// note adds a remark about the hook to the report.
func (p *pass) note(remark string) { p.result.notes = append(p.result.notes, remark) }

// isIdle reports whether the pass has no more use for its lease.
func (p *pass) isIdle() bool {
	hasNothingToSend := p.toHook.queue.isEmpty() && p.toDestination.queue.isEmpty() && !p.hasRestToJudge()
	return p.state == halted || hasNothingToSend && (p.presence != listed || !p.hasMoreToRead() && !p.hasDetailsToRead())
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
