package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Report is what a run did and found.
type Report struct {
	Hooks []HookReport // by name
	// Failures are the repositories and organizations whose hooks could not be listed.
	Failures []Failure
	Notes    []string
	// Stopped is why the run ended early: the context's error, or a *ghapi.LimitError.
	Stopped error
	// Unreached names the hooks, and the owners of hooks, that the run stopped before reading.
	Unreached []string
	// Limited is set when Options.Limit left requests for the next run.
	Limited bool
	Calls   int
	// QuotaLeft is the least that any credential has left this hour, or -1 where GitHub states none.
	QuotaLeft int
	// TokenExpiry is what GitHub said of the end of the run's credential.
	TokenExpiry ghapi.TokenExpiry
	// Drain is, for a dry run, how long GitHub would take over what is due.
	Drain ghapi.Estimate
}

// HookReport is what one pass did and found.
type HookReport struct {
	Hook ledger.Hook
	Standing

	// ByHand is set if the hook is not the run's own, so that its policy, health and retention stayed as they were.
	ByHand bool

	Reached       bool         // some of the log was read
	Whole         bool         // all that was wanted was read
	Read          ledger.Range // empty where another process had just read it
	HeldElsewhere bool         // a live pass has the lease, and the hook was left to it
	Receipts      string       // the source that was asked; empty for status alone
	ReceiptsFrom  ledger.Time  // earlier deliveries went by status alone
	// UsualReceipts names the receipts that the hook's passes usually check, if this pass was not given them.
	// It has then left its 2xx deliveries pending.
	UsualReceipts string

	Listed    int // attempts read
	Requested int
	// SentDirectly counts the tries that Options.Direct made in place of requests.
	SentDirectly int
	// Pulled counts the deliveries that were taken into the inbox. PulledFrom is zero unless the hook is pulled.
	Pulled     int
	PulledFrom ledger.Time
	Refused    int
	Refusal    string // GitHub's last
	// Unconfirmed counts the requests whose outcome is not known. NoAnswer is the last 5xx or timeout among them.
	Unconfirmed int
	NoAnswer    string
	Recovered   int
	Rescued     int
	// Forwarded counts the deliveries that were queued for Policy.Destination again.
	Forwarded int
	CaughtUp  int // catch-up pushes that the receiver took
	// Replayed counts the expired deliveries that Options.Replay got through, and ReplaysFailed its other tries.
	Replayed, ReplaysFailed int
	Probing                 bool         // more is due, but the receiver has not been seen to be up
	Failures                ledger.Tally // the causes of what was recovered, is pending or is a gap
	Due                     []Entry      // in a dry run, what would be requested
	Withheld                []Entry      // in a dry run, what is superseded
	// Stale has the subjects of what is withheld, and of what the pass sent late. MoreStale counts those that did not fit.
	Stale     []ledger.StaleSubject
	MoreStale int
	Err       error
}

// Failure is something that could not be done, and to what.
type Failure struct {
	Subject string
	Err     error
}

// Err returns what could not be done, one error for each cause however many hooks share it.
func (r Report) Err() error {
	failures := slices.Clone(r.Failures)
	reached := false
	for _, h := range r.Hooks {
		reached = reached || h.Reached
		if h.Err != nil {
			failures = append(failures, Failure{Subject: h.Hook.String(), Err: h.Err})
		}
	}
	var causes []error
	subjects := map[string][]string{}
	for _, f := range failures {
		if subjects[f.Err.Error()] == nil {
			causes = append(causes, f.Err)
		}
		if f.Subject != "" {
			subjects[f.Err.Error()] = append(subjects[f.Err.Error()], f.Subject)
		}
	}
	for i, cause := range causes {
		if named := subjects[cause.Error()]; len(named) > 0 {
			causes[i] = fmt.Errorf("%s: %w", text.Some(named, 10), cause)
		}
	}
	// Hooks that a rate limit left unread are an error. Those that --timeout left are one only if no hook was read.
	_, limited := errors.AsType[*ghapi.LimitError](r.Stopped)
	if len(r.Unreached) > 0 && (limited || !reached) {
		causes = append(causes, fmt.Errorf("%s: not read: %s", text.Some(r.Unreached, 10), r.StopReason()))
	}
	return errors.Join(causes...)
}

func (r *Report) addTokenExpiry(expiry ghapi.TokenExpiry) {
	r.TokenExpiry = expiry
	if expiry.IsNear(time.Now()) {
		r.Notes = append(r.Notes, "the GitHub token expires at "+ledger.At(expiry.At).String()+"; replace it before then")
	}
}

// StopReason says why the run ended early, or is empty.
func (r Report) StopReason() string {
	limit, limited := errors.AsType[*ghapi.LimitError](r.Stopped)
	switch {
	case limited:
		return limit.Error()
	case errors.Is(r.Stopped, context.DeadlineExceeded):
		return "--timeout was reached"
	case r.Stopped != nil:
		return "the run was interrupted"
	case r.Limited:
		return "--limit was reached"
	}
	return ""
}

// readSteps is how many steps of the progress bar it takes to read one hook's log.
const readSteps = 1000

// progress adds up the passes of a run.
type progress struct {
	report func(Progress)
	hooks  int

	mu              sync.Mutex
	byHook          map[int64]passProgress
	done, due, sent int
}

type passProgress struct{ read, due int }

func (g *progress) show(stage string, done, total int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.report != nil {
		g.report(Progress{Stage: stage, Done: done, Total: total})
	}
}

// change replaces one pass's share, and returns how far all the logs have been read.
func (g *progress) change(hookID int64, edit func(*passProgress)) (done int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.byHook[hookID]
	after := before
	edit(&after)
	g.byHook[hookID] = after
	g.done += after.read - before.read
	g.due += after.due - before.due
	return g.done
}

// read shows how much of a log has been read. It estimates that by time, since the log does not say how long it is.
func (g *progress) read(hookID int64, s scanner) {
	done := g.change(hookID, func(share *passProgress) {
		share.read = readSteps
		if !s.whole() {
			timeRead := s.current.To - s.current.From
			timeWanted := max(s.current.To-s.floor, 1)
			share.read = int(readSteps * timeRead / timeWanted)
		}
	})
	g.show("reading the log", done, g.hooks*readSteps)
}

// plan sets how many requests a hook is expected to get in all.
func (g *progress) plan(hookID int64, due int) {
	g.change(hookID, func(share *passProgress) { share.due = due })
}

// request counts a request that was sent.
func (g *progress) request() {
	g.mu.Lock()
	g.sent++
	sent, due := g.sent, g.due
	g.mu.Unlock()
	g.show("redelivering", sent, due)
}
