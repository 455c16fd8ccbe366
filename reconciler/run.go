// Package reconciler compares hooks' logs with the ledger and gets back what is owed.
// A pass over a hook reads the log, settles what has arrived, queues what is due, and sends it.
// docs/reference/passes.md gives the rules and why they are so.
//
// Later releases keep the names that the Examples use. Every other exported name may change.
package reconciler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// run is one pass over each hook in scope.
type run struct {
	options      Options
	githubWindow time.Duration
	ledger       *ledger.Ledger
	origin       *ledger.Ledger  // differs from ledger in a dry run
	scratch      *ledger.Scratch // set in a dry run
	finder       *finder
	all          []*pass
	log          *slog.Logger
	// uncancelledCtx is for the ledger: what was begun is recorded, even after the run is told to stop.
	uncancelledCtx context.Context
	holder         string
	began          time.Time
	receiptsErr    error
	replayURL      string // of the hooks whose gaps may be replayed
	replayErr      error
	receivers      []ledger.ReceiverRun // as they were before this run
	pullBegan      ledger.Time          // when the receiver first pulled a hook, or zero
	requestsLeft   atomic.Int64
	slots          chan struct{}
	progress       progress
	clock          clock
	stop           stop

	largePayloadTurn chan struct{} // has room for one
	bytesAtHand      atomic.Int64  // of the payloads that passes hold in memory
}

func newRun(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, options Options, githubWindow time.Duration) *run {
	r := &run{
		options:          options,
		githubWindow:     githubWindow,
		ledger:           l,
		origin:           l,
		log:              cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		uncancelledCtx:   context.WithoutCancel(ctx),
		holder:           rand.Text(),
		began:            time.Now(),
		slots:            make(chan struct{}, hooksAtOnce),
		clock:            clock{credentials: credentials},
		stop:             stop{ctx: ctx},
		largePayloadTurn: make(chan struct{}, 1),
	}
	r.requestsLeft.Store(cmp.Or(int64(options.Limit), math.MaxInt64))
	if options.Cue.IsKnock() {
		r.requestsLeft.Store(1)
	}
	return r
}

// Run makes one pass over each hook in scope. It returns an error only if it could not begin;
// Report.Err has what went wrong after that. When ctx ends it stops cleanly, and the rest waits for the next run.
func Run(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, options Options) (report Report, err error) {
	githubWindow := windowOf(credentials.Own().API())
	options = options.withDefaults(githubWindow)
	if err := options.validate(); err != nil {
		return report, err
	}
	callerCtx := ctx
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	r := newRun(ctx, l, credentials, options, githubWindow)
	if options.DryRun {
		if err := r.startDryRun(callerCtx); err != nil {
			return report, err
		}
		defer func() { report, err = r.endDryRun(report, err) }()
	}
	if err := r.registerReceiver(); err != nil {
		return report, err
	}
	known, err := r.ledger.Hooks(r.uncancelledCtx)
	if err = cmp.Or(err, r.tryReceipts(known)); err != nil {
		return report, err
	}
	r.finder = &finder{ledger: r.ledger, credentials: credentials, scope: options.Scope, refresh: !options.Since.IsZero(), cue: options.Cue}
	if err := r.finder.find(ctx); err != nil {
		return report, err
	}
	if err := r.inheritHooks(known); err != nil {
		return report, err
	}
	passes, err := r.passes(known)
	if err != nil {
		return report, err
	}
	if r.replayURL = options.Cue.replayURL; options.Replay != nil && !options.Cue.IsGiven() {
		r.replayURL, r.replayErr = oneURLForReplay(where(passes, (*pass).takesPart))
	}
	r.all = passes
	r.pullBegan = firstPullOf(options.Receiver.Name, known)
	options.Watch.adopt(r)
	r.workAll(ctx, where(passes, (*pass).takesPart))
	return r.conclude(ctx, passes, known, credentials), nil
}

// passes returns a pass for each hook that was found, and for each that should have been: least recently read first.
func (r *run) passes(known []ledger.Hook) (passes []*pass, err error) {
	for _, found := range r.finder.found {
		if r.options.leavesOut(found.Hook) {
			continue
		}
		found.Hook, err = r.register(found, known)
		if err != nil {
			return nil, err
		}
		passes = append(passes, r.newPass(found, listed))
	}
	for _, hook := range known {
		missed, cause := r.finder.missed(hook)
		switch {
		case !missed, r.options.leavesOut(hook), hook.ForgottenAt > 0:
		case cause == nil:
			passes = append(passes, r.newPass(Found{Hook: hook}, gone))
		default:
			p := r.newPass(Found{Hook: hook}, unlisted)
			p.result.readErr = cause
			passes = append(passes, p)
		}
	}
	slices.SortStableFunc(passes, func(a, b *pass) int { return cmp.Compare(a.found.Hook.ReadAt, b.found.Hook.ReadAt) })
	r.progress = progress{report: r.options.Progress, hooks: len(where(passes, (*pass).takesPart)), byHook: map[int64]passProgress{}}
	return passes, nil
}

func (r *run) conclude(ctx context.Context, passes []*pass, known []ledger.Hook, credentials *ghapi.Credentials) Report {
	report := Report{Notes: slices.Concat(r.finder.notes, r.notesOfRunByHand(passes), r.notesOfChangedSchedule(passes)), Failures: r.unforcedRef(passes), QuotaLeft: -1}
	for _, f := range r.finder.failures {
		if r.stop.explains(f.Err) {
			report.Unreached = append(report.Unreached, f.Subject)
		} else {
			report.Failures = append(report.Failures, f.Failure)
		}
	}
	slices.SortFunc(passes, func(a, b *pass) int {
		return cmp.Or(cmp.Compare(a.found.Hook.Name, b.found.Hook.Name), cmp.Compare(a.found.Hook.GitHubID, b.found.Hook.GitHubID))
	})
	for _, p := range passes {
		if p.refusal != nil {
			report.Failures = append(report.Failures, Failure{Subject: p.found.Hook.String(), Err: p.refusal})
		}
		if !p.takesPart() {
			continue
		}
		report.Hooks = append(report.Hooks, p.report())
		for _, note := range p.result.notes {
			report.Notes = append(report.Notes, p.found.Hook.String()+": "+note)
		}
		report.Limited = report.Limited || r.requestsLeft.Load() <= 0 && p.result.leftSome
		if p.presence == listed && !p.result.read.reached && r.stop.explains(p.result.readErr) {
			report.Unreached = append(report.Unreached, p.found.Hook.String())
		}
	}
	if err := r.renewClaims(r.uncancelledCtx, passes); err != nil {
		report.Failures = append(report.Failures, Failure{Err: err})
	}
	pruneErr := r.prune(ctx, passes, known)
	if r.stop.unexplained(pruneErr) != nil {
		report.Failures = append(report.Failures, Failure{Subject: "prune", Err: pruneErr})
	}
	for _, err := range []error{r.clock.err(), r.replayErr, r.recordTokenExpiry(passes, credentials.TokenExpiry())} {
		if err != nil {
			report.Failures = append(report.Failures, Failure{Err: err})
		}
	}
	for _, client := range credentials.Clients() {
		used := client.Usage()
		report.Calls += used.Calls
		if used.Limit > 0 && (report.QuotaLeft < 0 || used.Remaining < report.QuotaLeft) {
			report.QuotaLeft = used.Remaining
		}
	}
	report.addTokenExpiry(credentials.TokenExpiry())
	report.Stopped = r.stop.reason
	report.Drain = estimateDrain(passes)
	return report
}

// StoreAttempts records attempts that the caller has read in a hook's log, so that the next pass acts on any that it would have missed.
// It sends nothing, and changes neither the hook's policy nor its coverage. While a pass has the hook, it returns ledger.ErrLeaseLost.
func StoreAttempts(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, hook ledger.Hook, attempts []ghapi.Attempt) error {
	policy, err := ledger.PolicyOf(hook)
	if err != nil {
		return err
	}
	options := Defaults()
	options.Policy = policy
	options.Receiver = Receiver{Name: hook.Receiver, ByHand: true}
	r := newRun(context.WithoutCancel(ctx), l, credentials, options, windowOf(hook.API))
	p := r.newPass(Found{Hook: hook}, listed)
	if !p.acquire() {
		return errors.Join(p.result.err, ledger.ErrLeaseLost)
	}
	if p.result.err == nil {
		_, err = p.storePage(attempts)
	}
	return errors.Join(p.result.err, err, p.release())
}

// abandonedAfter is how long something that is not a run's own must have lain unused before that run may delete it.
const abandonedAfter = 14 * 24 * time.Hour

// prunes reports whether the run may delete old rows. That cannot be undone, so GitHub must have confirmed the time.
func (r *run) prunes() bool {
	options := r.options
	isUsualRun := !options.Narrow() && !options.DryRun && !options.Receiver.ByHand && !options.Cue.IsGiven()
	return isUsualRun && options.Keep != Never && r.clock.isConfirmed()
}

// prune applies Keep to the run's own hooks and alert messages, and clears away what nobody uses any more.
// Each pass has already pruned its hook's deliveries.
func (r *run) prune(ctx context.Context, passes []*pass, known []ledger.Hook) error {
	owned := where(passes, func(p *pass) bool { return p.role == owner })
	if !r.prunes() || len(owned) == 0 && len(passes) > 0 {
		return nil
	}
	name := r.options.Receiver.Name
	now := r.clock.now()
	keepFrom := now.Add(-r.options.Keep)
	abandonedBefore := min(keepFrom, now.Add(-abandonedAfter))

	hookIDs := hookIDsOf(owned)
	for _, hook := range known {
		if hook.PassedAt < abandonedBefore {
			hookIDs = append(hookIDs, hook.ID)
		}
	}
	if err := r.ledger.PruneHooks(ctx, hookIDs, keepFrom); err != nil {
		return err
	}
	if err := r.ledger.PruneAlertMessages(ctx, name, keepFrom); err != nil {
		return err
	}
	if err := r.ledger.PruneReceivers(ctx, abandonedBefore); err != nil {
		return err
	}
	return r.ledger.PruneListings(ctx, abandonedBefore)
}
