package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Runner makes the runs of one process's receivers.
type Runner struct {
	Ledger    *ledger.Ledger
	Receivers config.Receivers
	Log       *slog.Logger
	// Progress is optional. It is told of a run's progress only if there is just one receiver.
	Progress func(reconciler.Progress)

	session ghapi.Session
	// foundHooks is the set of the ledger's ids of the hooks that this process's runs have found.
	foundHooks sync.Map

	// mu makes the receivers take turns at recording, so the last to publish metrics has seen all the others' records.
	mu        sync.Mutex
	succeeded map[*config.Receiver]bool // by each receiver's latest run
	// auditCoverage is what was last logged of each hook's audit.
	auditCoverage map[int64]string
}

// Result is one run of one receiver.
type Result struct {
	Receiver *config.Receiver
	Report   reconciler.Report
	Audits   audit.Reports // nil without --audit
	// Err is all that could not be done, in the run or in telling of it.
	Err error
}

// IsMistake reports whether err means that the flags or the file are wrong, so that running again cannot help.
func IsMistake(err error) bool {
	_, unchosen := errors.AsType[*reconciler.ChoiceError](err)
	return unchosen || usage.Is(err)
}

// neverBegan reports whether a mistake kept the run from looking at any hook.
func (r Result) neverBegan() bool { return IsMistake(r.Err) && len(r.Report.Hooks) == 0 }

// RunAll runs each receiver once, side by side. One receiver's error stops no other.
func (r *Runner) RunAll(ctx context.Context) (Outcome, error) {
	if err := r.RefuseSharedHooks(ctx); err != nil {
		return Outcome{}, err
	}
	results := make([]Result, len(r.Receivers))
	var running sync.WaitGroup
	for i, receiver := range r.Receivers {
		running.Go(func() { results[i] = r.runOnce(ctx, receiver) })
	}
	running.Wait()
	if len(results) == 1 && results[0].neverBegan() {
		return Outcome{}, results[0].namedErr()
	}
	outcome := Combine(results...)
	err := outcome.addNotes(context.WithoutCancel(ctx), r.Ledger)
	return outcome, err
}

// runOnce makes one run, and tells the receiver's watchers.
func (r *Runner) runOnce(ctx context.Context, receiver *config.Receiver) Result {
	result := r.reconcile(ctx, receiver)
	if receiver.Options.DryRun || result.neverBegan() && !receiver.MayBeScheduled() {
		return result
	}
	result.Err = errors.Join(result.Err, r.tellWatchers(ctx, result))
	return result
}

func (r *Runner) logOf(receiver *config.Receiver) *slog.Logger {
	if receiver.Name() == "" {
		return r.Log
	}
	return r.Log.With("receiver", receiver.Name())
}

// reconcile makes one run, with its audit.
func (r *Runner) reconcile(ctx context.Context, receiver *config.Receiver) Result {
	began := time.Now()
	opened, err := Open(receiver, r.logOf(receiver))
	if err != nil {
		return failedRun(receiver, err)
	}
	defer opened.Close()
	if len(r.Receivers) == 1 {
		opened.Options.Progress = r.Progress
	}
	credentials, loadErr := r.credentialsOf(receiver)
	if loadErr != nil {
		credentials, err = receiver.GitHub.Unavailable(loadErr)
	}
	var report reconciler.Report
	if err == nil {
		report, err = reconciler.Run(ctx, r.Ledger, credentials, opened.Options)
	}
	if err != nil {
		return failedRun(receiver, cmp.Or(loadErr, err))
	}
	r.rememberHooks(report)

	ctx, cancel := context.WithDeadline(ctx, auditDeadline(receiver, began))
	defer cancel()
	result := Result{Receiver: receiver}
	if opened.Audit != nil {
		result.Audits, err = audit.Run(ctx, r.Ledger, credentials, opened.Options, *opened.Audit, &report)
	}
	result.Report, result.Err = report, errors.Join(report.Err(), err)
	return result
}

// failedRun is the result of a run that could not begin.
func failedRun(receiver *config.Receiver, err error) Result {
	return Result{Receiver: receiver, Report: reconciler.Report{QuotaLeft: -1, Failures: []reconciler.Failure{{Err: err}}}, Err: err}
}

// LacksCredentials returns the error of a lone receiver that has no credential and nobody to tell.
// Such a run is a first try at a terminal, and should not leave a new ledger behind.
func LacksCredentials(receivers config.Receivers) error {
	if len(receivers) != 1 || receivers[0].Watchers.Exist() {
		return nil
	}
	_, err := receivers[0].GitHub.Credentials(nil, nil)
	return err
}

// CanTellOfMistake reports whether a run that its flags kept from starting has an alert channel, and may be a schedule's.
func CanTellOfMistake(receivers config.Receivers) bool {
	return slices.ContainsFunc(receivers, func(r *config.Receiver) bool {
		return len(r.Watchers.Channels.Names()) > 0 && r.MayBeScheduled()
	})
}

// TellOfMistake records a run that its flags kept from starting, since nobody reads a schedule's exit code.
func (r *Runner) TellOfMistake(ctx context.Context, mistake error) error {
	var err error
	for _, receiver := range r.Receivers {
		err = errors.Join(err, r.tellWatchers(ctx, failedRun(receiver, mistake)))
	}
	return err
}

// RecordFailure makes the runs that LacksCredentials has said will fail, so that their failure is in the ledger and status does not say ok.
func (r *Runner) RecordFailure(ctx context.Context) {
	for _, receiver := range r.Receivers {
		if receiver.MayBeScheduled() {
			r.runOnce(ctx, receiver) // the caller has its error already
		}
	}
}
