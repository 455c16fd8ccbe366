package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Outcome is the runs of some receivers, as one.
type Outcome struct {
	Report reconciler.Report
	Audits audit.Reports
	// Options are the first receiver's. What the command line gave, such as --since, is the same for all.
	Options reconciler.Options
	Err     error
	// Owed is set if a receiver has the gaps or pending deliveries that its --fail-on names.
	Owed bool
}

// Combine puts results together. Each note and error of a named receiver starts with its name.
func Combine(results ...Result) Outcome {
	first := results[0].Receiver
	outcome := Outcome{Options: first.Options, Report: reconciler.Report{QuotaLeft: -1}, Audits: audit.Reports{}}
	all := &outcome.Report
	for _, result := range results {
		report := result.Report
		all.Hooks = append(all.Hooks, report.Hooks...)
		all.Unreached = append(all.Unreached, report.Unreached...)
		all.Stopped = cmp.Or(all.Stopped, report.Stopped)
		all.Limited = all.Limited || report.Limited
		all.Calls += report.Calls
		all.Drain.Takes += report.Drain.Takes // receivers often share a credential
		all.Drain.WaitsForQuota = all.Drain.WaitsForQuota || report.Drain.WaitsForQuota
		maps.Copy(outcome.Audits, result.Audits)
		for _, note := range report.Notes {
			all.Notes = append(all.Notes, result.prefix()+note)
		}
		outcome.Err = errors.Join(outcome.Err, result.namedErr())
		outcome.Owed = outcome.Owed || result.isOwed()
	}
	if outcome.Err == nil && len(all.Hooks) == 0 && first.Options.Only != nil {
		outcome.Err = errors.New("no hook of these receivers matches: with a file, the flags that choose hooks only narrow")
	}
	return outcome
}

func (r Result) prefix() string {
	if r.Receiver.Name() == "" {
		return ""
	}
	return "receiver " + r.Receiver.Name() + ": "
}

// receiverError starts each line of an error with a receiver's name.
type receiverError struct {
	prefix string
	cause  error
}

func (e receiverError) Error() string {
	return e.prefix + strings.ReplaceAll(e.cause.Error(), "\n", "\n"+e.prefix)
}

func (e receiverError) Unwrap() error { return e.cause }

func (r Result) namedErr() error {
	if r.Err == nil {
		return nil
	}
	return receiverError{prefix: r.prefix(), cause: r.Err}
}

func (r Result) totals() (recovered, pending, gaps int) {
	for _, hook := range r.Report.Hooks {
		recovered += hook.Recovered + hook.Replayed
		pending += hook.Pending.Count
		gaps += hook.Gaps()
	}
	return recovered, pending, gaps
}

func (r Result) isOwed() bool {
	_, pending, gaps := r.totals()
	return r.Receiver.FailOn.Fails(gaps, pending)
}

// addNotes says why nothing was sent for a --guid that is unknown or had already settled. With --force, an unknown one is an error.
func (o *Outcome) addNotes(ctx context.Context, l *ledger.Ledger) error {
	if o.Options.DryRun {
		o.failForUnforceable()
		return nil // what it read is not in the ledger
	}
	deliveries, err := l.Deliveries(ctx, o.Options.GUIDs)
	if err != nil {
		return err
	}
	deliveries = slices.DeleteFunc(deliveries, o.isOfAnotherHook)
	for _, guid := range o.Options.GUIDs {
		i := slices.IndexFunc(deliveries, func(d ledger.Delivery) bool { return d.GUID == guid })
		switch {
		case i < 0 && o.Options.Force:
			o.Err = errors.Join(o.Err, fmt.Errorf("--force did not send %s: it is not in what has been read of these hooks' logs", guid))
		case i < 0:
			o.Report.Notes = append(o.Report.Notes, guid+" is not in what has been read of the log")
		case deliveries[i].SettledAt > 0 && !o.Options.Force:
			o.Report.Notes = append(o.Report.Notes, fmt.Sprintf("%s settled at %s, and is not sent again without --force", guid, deliveries[i].SettledAt))
		}
	}
	return nil
}

// failForUnforceable makes a forced dry run fail where the real run would.
func (o *Outcome) failForUnforceable() {
	if !o.Options.Force {
		return
	}
	isDue := map[string]bool{}
	for _, hook := range o.Report.Hooks {
		for _, entry := range hook.Due {
			isDue[entry.GUID] = true
		}
	}
	for _, guid := range o.Options.GUIDs {
		if !isDue[guid] {
			o.Err = errors.Join(o.Err, fmt.Errorf("--force would not send %s: it found no such delivery that GitHub can redeliver", guid))
		}
	}
}

// isOfAnotherHook reports whether a delivery belongs to none of the hooks that the run worked on.
func (o *Outcome) isOfAnotherHook(d ledger.Delivery) bool {
	return !slices.ContainsFunc(o.Report.Hooks, func(h reconciler.HookReport) bool { return h.Hook.ID == d.HookID })
}
