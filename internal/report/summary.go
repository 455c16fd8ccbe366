package report

import (
	"cmp"
	"errors"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Summary is the result of reconcile.
type Summary struct {
	Ledger    string        `json:"ledger"`
	DryRun    bool          `json:"dry_run"`
	Since     ledger.Time   `json:"since"`
	Until     ledger.Time   `json:"until"`
	Hooks     []HookSummary `json:"hooks"`
	Totals    Counts        `json:"totals"`
	Calls     int           `json:"calls"`
	Stopped   string        `json:"stopped"`
	LiftsAt   ledger.Time   `json:"limit_lifts_at"`
	Unreached []string      `json:"unreached"`
	Notes     []string      `json:"notes"`
	Errors    []string      `json:"errors"`

	rate  float64
	since time.Time // in the zone that it was typed in
	until time.Time
}

// Counts is what a pass, or a whole run, comes to.
type Counts struct {
	Listed         int         `json:"listed"`
	Requested      int         `json:"requested"`
	Recovered      int         `json:"recovered"`
	Pending        int         `json:"pending"`
	Skipped        int         `json:"skipped"`
	Gaps           int         `json:"gaps"`
	Dismissed      int         `json:"dismissed"`
	Refused        int         `json:"refused"`
	Rescued        int         `json:"rescued"`
	EarliestExpiry ledger.Time `json:"earliest_expiry"`
}

func (c *Counts) add(h reconciler.HookReport) {
	c.Listed += h.Listed
	c.Requested += h.Requested
	c.Recovered += h.Recovered
	c.Pending += h.Pending.Count
	c.Skipped += h.Skipped
	c.Gaps += h.Gaps()
	c.Dismissed += h.Dismissed
	c.Refused += h.Refused
	c.Rescued += h.Rescued
	c.EarliestExpiry = ledger.Earliest(c.EarliestExpiry, h.Pending.EarliestExpiry)
}

// HookSummary is one pass.
type HookSummary struct {
	HookRef
	Counts
	ReadWhole     bool               `json:"read_whole"`
	HeldElsewhere bool               `json:"held_elsewhere"`
	Receipts      string             `json:"receipts"`
	Trouble       ledger.Trouble     `json:"trouble"`
	DownSince     ledger.Time        `json:"down_since"`
	Failures      []reconciler.Share `json:"failures"`
	Due           []Due              `json:"due"`
	Error         string             `json:"error"`

	pass reconciler.HookReport
}

// Due is a delivery that a dry run would have requested.
type Due struct {
	GUID   string      `json:"guid"`
	Time   ledger.Time `json:"time"`
	Event  string      `json:"event"`
	Reason string      `json:"reason"`
}

// Summarize describes a run. rate is its requests a second, or zero, and failure all that could not be done.
func Summarize(l *ledger.Ledger, options reconciler.Options, rate float64, run reconciler.Report, failure error) Summary {
	s := Summary{
		Ledger: l.String(), DryRun: options.DryRun, Since: ledger.At(options.Since), Until: ledger.At(options.Until),
		Hooks: []HookSummary{}, Calls: run.Calls, Stopped: run.StopReason(), Errors: Lines(failure),
		Unreached: append([]string{}, run.Unreached...), Notes: append([]string{}, run.Notes...),
		rate: rate, since: options.Since, until: options.Until,
	}
	if limit, limited := errors.AsType[*ghapi.LimitError](run.Stopped); limited {
		s.LiftsAt = ledger.At(limit.Until)
	}
	for _, h := range run.Hooks {
		hook := HookSummary{
			HookRef: RefOf(h.Hook), ReadWhole: h.Whole, HeldElsewhere: h.HeldElsewhere, Receipts: cmp.Or(h.Receipts, "none"),
			Trouble: h.Hook.Trouble, DownSince: h.DownSince, Failures: h.Failures.Sorted(), Due: []Due{}, pass: h,
		}
		for _, e := range h.Due {
			hook.Due = append(hook.Due, Due{e.GUID, e.FirstAt, e.Name(), e.Reason})
		}
		if h.Err != nil {
			hook.Error = h.Err.Error()
		}
		hook.add(h)
		s.Totals.add(h)
		s.Hooks = append(s.Hooks, hook)
	}
	return s
}
