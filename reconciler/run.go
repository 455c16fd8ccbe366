// Package reconciler compares hooks' logs with the ledger and gets back what is
// owed. A pass over a hook reads, judges, plans, acts and confirms. Judging and
// planning are pure: facts and the time go in, and decisions with reasons come
// out. docs/how-it-works.md gives the rules and why they are so.
package reconciler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// run is one pass over each hook in scope.
type run struct {
	options      Options
	ledger       *ledger.Ledger
	originLedger *ledger.Ledger  // differs from ledger in a dry run
	scratch      *ledger.Scratch // set in a dry run
	finder       *finder
	log          *slog.Logger
	// lasting is for the ledger: what was begun is recorded, even after the run is told to stop.
	lasting     context.Context
	holder      string
	began       ledger.Time
	receiptsErr error
	budget      atomic.Int64
	slots       chan struct{}
	progress    progress

	mu      sync.Mutex
	stopped error
}

// Run makes one pass over each hook in scope. It returns an error only if it could not begin;
// Report.Err has what went wrong after that. When ctx ends it stops cleanly, and the rest waits for the next run.
func Run(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, options Options) (report Report, err error) {
	r := &run{
		options: options, ledger: l, originLedger: l, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		lasting: context.WithoutCancel(ctx), holder: rand.Text(), began: ledger.Now(), slots: make(chan struct{}, hooksAtOnce),
	}
	r.budget.Store(cmp.Or(int64(options.Limit), math.MaxInt64))
	if options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, options.Timeout)
		defer cancel()
	}
	if options.DryRun {
		var discard func() error
		if discard, err = r.rehearse(); err != nil {
			return report, err
		}
		defer func() { err = errors.Join(err, discard()) }()
	}
	known, err := r.ledger.Hooks(r.lasting)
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
	r.workAll(ctx, passes)
	return r.conclude(ctx, passes, credentials), nil
}

// passes returns a pass for each hook that was found, and for each that should have been: least recently read first.
func (r *run) passes(known []ledger.Hook) (passes []*pass, err error) {
	for _, found := range r.finder.found {
		if found.Hook, err = r.register(found.Hook, known); err != nil {
			return nil, err
		}
		passes = append(passes, r.newPass(found))
	}
	for _, hook := range known {
		if missed, cause := r.finder.missed(hook); missed {
			p := r.newPass(Found{Hook: hook})
			p.unreadable = cause
			passes = append(passes, p)
		}
	}
	slices.SortStableFunc(passes, func(a, b *pass) int { return cmp.Compare(a.hook.ReadAt, b.hook.ReadAt) })
	r.progress.report, r.progress.hooks, r.progress.byPass = r.options.Progress, len(passes), map[*pass]passProgress{}
	return passes, nil
}

// register writes a hook to the ledger only if something about it is new.
func (r *run) register(hook ledger.Hook, known []ledger.Hook) (ledger.Hook, error) {
	for _, k := range known {
		if sameHook(k, hook) && k.Name == hook.Name && k.URL == hook.URL && k.ContentType == hook.ContentType && k.FoundBy == hook.FoundBy {
			return k, nil
		}
	}
	return r.ledger.SaveHook(r.lasting, hook)
}

// stoppedBy reports whether err is the end of the run's time or of a quota, and notes it.
func (r *run) stoppedBy(err error) bool {
	_, limited := errors.AsType[*ghapi.LimitError](err)
	if !limited && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped == nil || limited {
		r.stopped = err
	}
	return true
}

func (r *run) prunes() bool { return r.options.Keep != Never && !r.options.Narrow() }

func (r *run) conclude(ctx context.Context, passes []*pass, credentials *ghapi.Credentials) Report {
	report := Report{Notes: r.finder.notes, QuotaLeft: -1}
	for _, f := range r.finder.failures {
		if r.stoppedBy(f.Err) {
			report.Unreached = append(report.Unreached, f.Subject)
		} else {
			report.Failures = append(report.Failures, f.Failure)
		}
	}
	slices.SortFunc(passes, func(a, b *pass) int {
		return cmp.Or(cmp.Compare(a.hook.Name, b.hook.Name), cmp.Compare(a.hook.GitHubID, b.hook.GitHubID))
	})
	for _, p := range passes {
		report.Hooks = append(report.Hooks, p.report)
		report.Limited = report.Limited || r.budget.Load() <= 0 && p.leftSome
		if p.client != nil && !p.report.Reached && r.stoppedBy(p.unreadable) {
			report.Unreached = append(report.Unreached, p.hook.String())
		}
	}
	if r.prunes() {
		if err := unlessStopped(ctx, r.ledger.Prune(ctx, ledger.Now().Add(-r.options.Keep))); err != nil {
			report.Failures = append(report.Failures, Failure{"prune", err})
		}
	}
	for _, client := range credentials.Clients() {
		used := client.Usage()
		if report.Calls += used.Calls; used.Limit > 0 && (report.QuotaLeft < 0 || used.Remaining < report.QuotaLeft) {
			report.QuotaLeft = used.Remaining
		}
	}
	report.Stopped = r.stopped
	return report
}
