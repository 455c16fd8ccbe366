package view

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// longestPauseInOutage is the longest pause between two failures of one outage, if a delivery got through between them.
// Without it, a receiver that fails every other delivery would have thousands of outages.
const longestPauseInOutage = 10 * time.Minute

// Outage is a time in which the hooks of one receiver, or of one URL, were failing.
type Outage struct {
	Receiver string `json:"receiver"`
	URL      string `json:"url"` // set if the receiver has no name

	Start       ledger.Time `json:"start"`
	LastFailure ledger.Time `json:"last_failure"`
	End         ledger.Time `json:"end"` // when a delivery next got through; zero if none has
	// RecoveredAt is when the last of the failed deliveries came back. RecoverySeconds counts from End, and is left out while any is pending.
	RecoveredAt     ledger.Time `json:"recovered_at"`
	RecoverySeconds *int        `json:"recovery_seconds,omitempty"`
	// BeganEarlier and WentOnLater say that the range of the report cuts the outage short.
	BeganEarlier bool `json:"began_earlier"`
	WentOnLater  bool `json:"went_on_later"`

	Hooks  []OutageHook `json:"hooks"`
	Causes ledger.Tally `json:"causes"`
	Events ledger.Tally `json:"events"`
	Fates
	UnknownSubjects UnknownSubjects       `json:"unknown_subjects"`
	Repositories    []*AffectedRepository `json:"repositories"`

	repositoriesByName map[string]*AffectedRepository
}

// RecoveryTook is the time from the first success after the outage to the last delivery that has come back.
func (o *Outage) RecoveryTook() time.Duration { return max(o.RecoveredAt.Sub(o.End), 0) }

// OutageHook is a hook that failed in an outage.
type OutageHook struct {
	HookRef
	End ledger.Time `json:"end"` // when a delivery of this hook next got through; zero if none has
}

// failureRun is a series of failures, with the time at which a delivery got through after the last of them.
type failureRun struct {
	hook             HookRef
	start, last, end ledger.Time
}

// reaches reports whether a failure at this time belongs to the run.
func (r failureRun) reaches(at ledger.Time) bool {
	return r.end == 0 || at < r.end || at.Sub(r.last) <= longestPauseInOutage
}

// findOutages finds when a group of hooks was down, oldest first. It counts nothing yet.
func findOutages(ctx context.Context, l *ledger.Ledger, group []ledger.Hook, query PostmortemQuery) ([]*Outage, error) {
	var runs []failureRun
	for _, hook := range group {
		found, err := failureRunsOf(ctx, l, hook, query)
		if err != nil {
			return nil, err
		}
		runs = append(runs, found...)
	}
	slices.SortStableFunc(runs, func(a, b failureRun) int { return cmp.Compare(a.start, b.start) })

	var outages []*Outage
	for len(runs) > 0 {
		whole, count := joinRuns(runs)
		outages = append(outages, newOutage(group[0], whole, runs[:count], query))
		runs = runs[count:]
	}
	return outages, nil
}

// joinRuns joins the first run with those that follow on from it, and says how many it took.
// A quiet hook may be silent for days after an outage, so the first success of any hook that failed ends it.
func joinRuns(runs []failureRun) (whole failureRun, count int) {
	whole = runs[0]
	ends := []ledger.Time{whole.end}
	for count = 1; count < len(runs) && whole.reaches(runs[count].start); count++ {
		whole.last = max(whole.last, runs[count].last)
		ends = append(ends, runs[count].end)
		ends = slices.DeleteFunc(ends, func(end ledger.Time) bool { return end <= whole.last })
		whole.end = 0
		if len(ends) > 0 {
			whole.end = slices.Min(ends)
		}
	}
	return whole, count
}

func newOutage(first ledger.Hook, whole failureRun, runs []failureRun, query PostmortemQuery) *Outage {
	outage := &Outage{
		Receiver:           first.Receiver,
		Start:              max(whole.start, query.Since),
		LastFailure:        min(whole.last, query.Until),
		End:                whole.end,
		BeganEarlier:       whole.start < query.Since,
		WentOnLater:        whole.last > query.Until,
		repositoriesByName: map[string]*AffectedRepository{},
	}
	if outage.Receiver == "" {
		outage.URL = text.MaskURL(first.URL)
	}
	places := map[HookRef]int{}
	for _, run := range runs {
		if _, seen := places[run.hook]; !seen {
			places[run.hook] = len(outage.Hooks)
			outage.Hooks = append(outage.Hooks, OutageHook{HookRef: run.hook})
		}
		outage.Hooks[places[run.hook]].End = run.end
	}
	return outage
}

// failureRunsOf also reads the nearest failure on each side of the range, to tell whether the range cuts an outage.
func failureRunsOf(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, query PostmortemQuery) (runs []failureRun, err error) {
	for failures, err := range l.Failures(ctx, hook.ID, query.times()) {
		if err != nil {
			return nil, err
		}
		for _, f := range failures {
			if len(runs) == 0 || !runs[len(runs)-1].reaches(f.At) {
				runs = append(runs, failureRun{hook: RefOf(hook), start: f.At})
			}
			current := &runs[len(runs)-1]
			current.last = f.At
			current.end = f.NextSuccess
		}
	}
	return slices.DeleteFunc(runs, func(r failureRun) bool { return r.last < query.Since || r.start > query.Until }), nil
}

// outageAt returns nil for a failure that a pass has recorded since the outages were found.
func outageAt(outages []*Outage, at ledger.Time) *Outage {
	i, _ := slices.BinarySearchFunc(outages, at, func(o *Outage, at ledger.Time) int { return cmp.Compare(o.LastFailure, at) })
	if i == len(outages) || at < outages[i].Start {
		return nil
	}
	return outages[i]
}
