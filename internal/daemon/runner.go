// Package daemon does hookmend's ongoing work: it runs the receivers' passes, once or on their schedules,
// tells their watchers, and keeps the inbox, the outbox and the admin listener going.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/usage"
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
	// latest is what a process last read, at its start or at a reload.
	latest atomic.Pointer[settings]
	// foundHooks is the set of the ledger's ids of the hooks that this process's runs have found.
	foundHooks sync.Map

	// These are set in a process that has an inbox.
	relay         atomic.Pointer[outbox.Relay]
	inboxID       int64
	storeFailures inbox.StoreFailures

	// mu makes the receivers take turns at recording, so the last to publish metrics has seen all the others' records.
	mu        sync.Mutex
	succeeded map[string]bool // by each receiver's latest run
	// auditCoverage is what was last logged of each hook's audit.
	auditCoverage map[int64]string
}

func (r *Runner) receivers() config.Receivers {
	if latest := r.latest.Load(); latest != nil {
		return latest.receivers
	}
	return r.Receivers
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
	if err := r.refuseSharedHooks(ctx, r.Receivers); err != nil {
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
	outcome.Err = errors.Join(outcome.Err, r.checkLedgerAfter(ctx, outcome.Err))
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
	options, done, err := receiver.Open(r.logOf(receiver))
	if err != nil {
		return failedRun(receiver, err)
	}
	defer done()
	if options.Pull.Route, err = r.routeOfPulled(ctx, receiver); err != nil {
		return failedRun(receiver, err)
	}
	options.Pull.Stored = r.nudgeOutbox
	if len(r.Receivers) == 1 && !options.Cue.IsGiven() {
		options.Progress = r.Progress
	}
	credentials, loadErr := r.credentialsOf(receiver)
	if loadErr != nil {
		credentials, err = receiver.GitHub.Unavailable(loadErr)
	}
	var report reconciler.Report
	if err == nil {
		report, err = reconciler.Run(ctx, r.Ledger, credentials, options)
	}
	if err != nil {
		return failedRun(receiver, cmp.Or(loadErr, err))
	}
	r.rememberHooks(report)

	ctx, cancel := context.WithDeadline(ctx, auditDeadline(receiver, began))
	defer cancel()
	result := Result{Receiver: receiver}
	if receiver.Audit != nil && !options.Cue.IsGiven() {
		result.Audits, err = audit.Run(ctx, r.Ledger, credentials, options, *receiver.Audit, &report)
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

// credentialsOf reads a receiver's secrets afresh. Receivers that share a credential share its limits.
func (r *Runner) credentialsOf(receiver *config.Receiver) (*ghapi.Credentials, error) {
	return receiver.GitHub.Credentials(&r.session, r.logOf(receiver))
}

// repeat runs a receiver on its schedule until waits ends, which interrupts no run. It outlasts every failure,
// except flags that are wrong from the start: whoever typed them is still there to see the exit.
func (r *Runner) repeat(ctx, waits context.Context, receiver *config.Receiver, ended func(Result)) error {
	receiver, stopWatching := r.watch(ctx, waits, receiver, ended)
	defer stopWatching()
	for first := true; ; first = false {
		next := time.Now().Add(receiver.Every)
		result := r.runOnce(ctx, receiver)
		if first && receiver.Name() == "" && result.neverBegan() {
			return result.Err
		}
		ended(result)
		limit, limited := errors.AsType[*ghapi.LimitError](result.Report.Stopped)
		if limited && !limit.Reserve && limit.Until.After(next) {
			next = limit.Until
		}
		if pause.For(waits, time.Until(next)) != nil {
			return nil
		}
	}
}

// watch starts to watch a receiver's hooks between its runs, and returns the receiver to make those runs with.
// A run that the watch starts pings no heartbeat and records no success, since it shows nothing about the other hooks or the schedule.
func (r *Runner) watch(ctx, waits context.Context, receiver *config.Receiver, ended func(Result)) (_ *config.Receiver, stop func()) {
	if receiver.Every <= receiver.Options.WatchEvery() {
		return receiver, func() {}
	}
	watched := *receiver
	watched.Options.Watch = reconciler.NewWatch(r.Ledger, r.logOf(receiver))
	waits, endWaits := context.WithCancel(waits)
	var watching sync.WaitGroup
	watching.Go(func() {
		watched.Options.Watch.Run(waits, func(cue reconciler.Cue) {
			cued := watched
			cued.Options.Cue = cue
			result := r.reconcile(ctx, &cued)
			isRoutine := cue.IsKnock() || cue.IsPull() && result.Report.Stopped == nil
			if !isRoutine || result.Err != nil {
				ended(result)
			}
		})
	})
	return &watched, func() { endWaits(); watching.Wait() }
}

// LogResult writes one line for a run, and one more if something could not be done.
func (r *Runner) LogResult(result Result) {
	log := r.logOf(result.Receiver)
	recovered, pending, gaps := result.totals()
	log.Info("run ended", "hooks", len(result.Report.Hooks), "recovered", recovered, "pending", pending, "gaps", gaps)
	for _, note := range result.Report.Notes {
		log.Warn(note)
	}
	r.logAudits(result)
	if result.Err != nil {
		log.Error("run failed", "error", result.Err)
	}
}

// longestAudit bounds the audit of a run that has no --timeout, which may be a CronJob's.
const longestAudit = 2 * time.Minute

// auditDeadline ends the audit before the next pass is due, so that it never delays a redelivery.
func auditDeadline(receiver *config.Receiver, began time.Time) time.Time {
	deadline := time.Now().Add(longestAudit)
	if timeout := receiver.Options.Timeout; timeout > 0 {
		deadline = began.Add(timeout)
	}
	beforeNextPass := began.Add(max(receiver.Every-time.Minute, receiver.Every/2))
	if receiver.Every > 0 && beforeNextPass.Before(deadline) {
		return beforeNextPass
	}
	return deadline
}

// logAudits writes a line for each hook whose audit found something, or covers something else than the last one did.
func (r *Runner) logAudits(result Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.auditCoverage == nil {
		r.auditCoverage = map[int64]string{}
	}
	for _, pass := range result.Report.Hooks {
		found, wasAudited := result.Audits[pass.Hook.ID]
		events := strings.Join(found.Events, ", ")
		omitted := strings.Join(found.NotAudited, "; ")
		coverage := fmt.Sprint(events, len(found.NotAudited))
		if !wasAudited || !found.HasNews() && coverage == r.auditCoverage[pass.Hook.ID] {
			continue
		}
		r.auditCoverage[pass.Hook.ID] = coverage
		r.logOf(result.Receiver).Info("audit ended", "hook", pass.Hook.String(), "audited", events, "not_audited", omitted,
			"unlogged", found.Unlogged, "turned_up", found.TurnedUp, "rebuilt", found.Rebuilt, "withheld", found.Withheld,
			"started", found.Started, "uncertain", found.Uncertain, "rebuilds_wait", found.RebuildsWait)
	}
}
