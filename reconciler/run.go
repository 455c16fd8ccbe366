// Package reconciler compares hooks' logs with the ledger and gets back what is
// owed. A pass over a hook reads, judges, plans, acts and confirms. Judging and
// planning are pure: facts and the time go in, and decisions with reasons come
// out. docs/reference/passes.md gives the rules and why they are so.
package reconciler

import (
	"cmp"
	"context"
	"crypto/rand"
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
	originLedger *ledger.Ledger  // differs from ledger in a dry run
	scratch      *ledger.Scratch // set in a dry run
	finder       *finder
	log          *slog.Logger
	// uncancelledCtx is for the ledger: what was begun is recorded, even after the run is told to stop.
	uncancelledCtx context.Context
	holder         string
	began          time.Time
	receiptsErr    error
	replayURL      string // of the hooks whose gaps may be replayed
	replayErr      error
	requestsLeft   atomic.Int64
	slots          chan struct{}
	progress       progress
	clock          clock
	stop           stop

	largePayloadTurn chan struct{} // has room for one
}

func newRun(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, options Options, githubWindow time.Duration) *run {
	r := &run{
		options:          options,
		githubWindow:     githubWindow,
		ledger:           l,
		originLedger:     l,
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
	r.finder = &finder{ledger: r.ledger, credentials: credentials, scope: options.Scope, refresh: !options.Since.IsZero()}
	if err := r.finder.find(ctx); err != nil {
		return report, err
	}
	passes, err := r.passes(known)
	if err != nil {
		return report, err
	}
	if options.Replay != nil {
		r.replayURL, r.replayErr = oneURLForReplay(where(passes, (*pass).takesPart))
	}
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
		case !missed, r.options.leavesOut(hook):
		case cause == nil:
			passes = append(passes, r.newPass(Found{Hook: hook}, gone))
		default:
			p := r.newPass(Found{Hook: hook}, unlisted)
			p.result.readErr = cause
			passes = append(passes, p)
		}
	}
	for _, p := range passes {
		p.access, err = r.accessTo(p.found.Hook, p.presence)
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(passes, func(a, b *pass) int { return cmp.Compare(a.found.Hook.ReadAt, b.found.Hook.ReadAt) })
	r.progress = progress{report: r.options.Progress, hooks: len(where(passes, (*pass).takesPart)), byHook: map[int64]passProgress{}}
	return passes, nil
}

func (r *run) conclude(ctx context.Context, passes []*pass, known []ledger.Hook, credentials *ghapi.Credentials) Report {
	report := Report{Notes: slices.Concat(r.finder.notes, r.notesOfRunByHand(passes)), QuotaLeft: -1}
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
		if p.access.refusal != nil {
			report.Failures = append(report.Failures, Failure{Subject: p.found.Hook.String(), Err: p.access.refusal})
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
	for _, err := range []error{r.clock.err(), r.replayErr} {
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
	report.Stopped = r.stop.reason
	return report
}
