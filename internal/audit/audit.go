// Package audit finds the events that GitHub never sent. It lists what happened in a hook's repositories,
// looks for a delivery of each fact, and names those that have none as unlogged gaps.
// A false alarm costs more than a miss, so in any doubt it names nothing. docs/reference/audit.md gives the rules.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	// DefaultAfter is how late a delivery may be before it counts as missing.
	DefaultAfter = time.Hour
	// longestLookBack bounds the audit of a blind gap.
	longestLookBack = 30 * 24 * time.Hour
	// repositoriesAtOnce is how many repositories are read side by side. A page of runs is over a megabyte.
	repositoriesAtOnce = 2
)

// Options says what an audit does, beyond what the pass's options say.
type Options struct {
	After time.Duration
	// Replayer, if set, is sent the rebuilt events of hooks that deliver to the inbox.
	Replayer   *replay.Replayer
	Superseded replay.WhenSuperseded
}

// auditor is one audit of some hooks.
type auditor struct {
	Options
	pass        reconciler.Options
	credentials *ghapi.Credentials
	// ledger is where the audit writes. In a dry run that is a throwaway copy, and origin is the real one.
	ledger, origin *ledger.Ledger
	now            ledger.Time
	// yields is set unless someone is waiting for the result.
	yields bool
	turns  chan struct{}
}

// Run audits the hooks that a run has just read, and brings their unlogged gaps in its report up to date.
// It stops at ctx's deadline or when the quota is low, and the next audit goes on from there.
func Run(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, pass reconciler.Options, options Options, run *reconciler.Report) (reports Reports, err error) {
	a := &auditor{
		Options: options, pass: pass, credentials: credentials, ledger: l, origin: l,
		now: timeAtGitHub(credentials), yields: true, turns: make(chan struct{}, repositoriesAtOnce),
	}
	if pass.DryRun {
		scratch, scratchErr := l.Scratch(context.WithoutCancel(ctx))
		if scratchErr != nil {
			return nil, fmt.Errorf("audit: %w", scratchErr)
		}
		defer func() { err = errors.Join(err, scratch.Close()) }()
		a.ledger = scratch.Ledger
		a.Replayer = nil
	}
	reports, err = a.auditAll(ctx, run.Hooks)
	run.Calls = credentials.Calls()
	return reports, err
}

// timeAtGitHub is now, or GitHub's now if that is earlier. A clock that is ahead must not make a delivery look overdue.
func timeAtGitHub(credentials *ghapi.Credentials) ledger.Time {
	var skew time.Duration
	for _, client := range credentials.Clients() {
		skew = min(skew, client.Usage().Skew+time.Second)
	}
	return ledger.Now().Add(skew)
}

// auditAll starts with the hooks that have waited longest.
func (a *auditor) auditAll(ctx context.Context, passes []reconciler.HookReport) (Reports, error) {
	lastAudits, err := a.ledger.AuditEnds(context.WithoutCancel(ctx))
	if err != nil {
		return nil, fmt.Errorf("audit: %w", err)
	}
	order := make([]int, len(passes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(lastAudits[passes[i].Hook.ID], lastAudits[passes[j].Hook.ID]) })

	found := make([]Report, len(passes))
	failures := make([]reconciler.Failure, len(passes))
	var group errgroup.Group
	group.SetLimit(repositoriesAtOnce)
	for _, i := range order {
		group.Go(func() error {
			report, err := a.auditHook(ctx, &passes[i])
			found[i] = report
			failures[i] = reconciler.Failure{Subject: passes[i].Hook.String(), Err: err}
			return nil
		})
	}
	_ = group.Wait() // errors are in failures

	reports := Reports{}
	for i, pass := range passes {
		reports[pass.Hook.ID] = found[i]
	}
	failures = slices.DeleteFunc(failures, func(f reconciler.Failure) bool { return f.Err == nil })
	return reports, reconciler.Report{Failures: failures}.Err()
}

// reasonToStop says why the audit must leave the rest to the next one. It is empty if err is a real failure, or nil.
func reasonToStop(ctx context.Context, err error) string {
	_, limited := errors.AsType[*ghapi.LimitError](err)
	switch {
	case err == nil:
		return ""
	case limited, errors.Is(err, source.ErrQuotaLow):
		return source.ErrQuotaLow.Error()
	case errors.Is(err, ledger.ErrLeaseLost):
		return "another pass has the hook"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "its time in this pass is up"
	case ctx.Err() != nil:
		return "the run was interrupted"
	}
	return ""
}
