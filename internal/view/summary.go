package view

import (
	"cmp"
	"errors"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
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
	Totals    Totals        `json:"totals"`
	Calls     int           `json:"calls"`
	Stopped   string        `json:"stopped"`
	LiftsAt   ledger.Time   `json:"limit_lifts_at"`
	Unreached []string      `json:"unreached"`
	Notes     []string      `json:"notes"`
	Errors    []string      `json:"errors"`

	Forced     bool           `json:"-"`
	Direct     bool           `json:"-"`
	Drain      ghapi.Estimate `json:"-"`
	TypedSince time.Time      `json:"-"` // in the zone that it was typed in
	TypedUntil time.Time      `json:"-"`
}

// Totals is what a whole run comes to.
type Totals struct {
	Counts
	Withheld int `json:"withheld"` // the same as Superseded, but never left out
}

// Counts is what a pass, or a whole run, comes to.
type Counts struct {
	Listed         int         `json:"listed"`
	Requested      int         `json:"requested"`
	SentDirectly   int         `json:"sent_directly,omitempty"` // tries of --direct, in place of requests
	Pulled         int         `json:"pulled,omitempty"`
	Recovered      int         `json:"recovered"`
	Pending        int         `json:"pending"`
	Skipped        int         `json:"skipped"`
	Final          int         `json:"final,omitempty"`      // those of Skipped that --final-status names
	Superseded     int         `json:"superseded,omitempty"` // those of Skipped that a later event supersedes
	Replayed       int         `json:"replayed,omitempty"`   // expired, and sent from their saved payloads
	Forwarded      int         `json:"forwarded,omitempty"`  // queued for the receiver's destination again
	Rebuilt        int         `json:"rebuilt,omitempty"`    // never sent by GitHub, and rebuilt
	CatchUps       int         `json:"catch_ups,omitempty"`  // pushes that made up for withheld ones
	Gaps           int         `json:"gaps"`
	Unlogged       int         `json:"unlogged,omitempty"` // those of Gaps that GitHub never sent
	Dismissed      int         `json:"dismissed"`
	Refused        int         `json:"refused"`
	Rescued        int         `json:"rescued"`
	EarliestExpiry ledger.Time `json:"earliest_expiry"`
}

func (c *Counts) add(h reconciler.HookReport) {
	c.Listed += h.Listed
	c.Requested += h.Requested
	c.SentDirectly += h.SentDirectly
	c.Pulled += h.Pulled
	c.Recovered += h.Recovered
	c.Pending += h.Pending.Count
	c.Skipped += h.Skipped
	c.Final += h.Final
	c.Superseded += h.Superseded
	c.Replayed += h.Replayed
	c.Forwarded += h.Forwarded
	c.CatchUps += h.CaughtUp
	c.Gaps += h.Gaps()
	c.Unlogged += h.Unlogged.Count
	c.Dismissed += h.Dismissed
	c.Refused += h.Refused
	c.Rescued += h.Rescued
	c.EarliestExpiry = ledger.Earliest(c.EarliestExpiry, h.Pending.EarliestExpiry)
}

// HookSummary is one pass.
type HookSummary struct {
	HookRef
	Counts
	Withheld
	ReadWhole      bool           `json:"read_whole"`
	HeldElsewhere  bool           `json:"held_elsewhere"`
	Receipts       string         `json:"receipts"`
	UsualReceipts  string         `json:"usual_receipts,omitempty"` // set if the pass was not given them
	Trouble        ledger.Trouble `json:"trouble"`
	DownSince      ledger.Time    `json:"down_since"`
	SomeGetThrough bool           `json:"-"`
	Failures       []ledger.Share `json:"failures"`
	Due            []Due          `json:"due"`
	Stale          []Due          `json:"withheld,omitempty"` // in a dry run, the superseded
	Audit          *audit.Report  `json:"audit,omitempty"`
	Error          string         `json:"error"`

	Pass reconciler.HookReport `json:"-"`
}

// Due is a delivery that a dry run would have requested, or withheld.
type Due struct {
	GUID   string      `json:"guid"`
	Time   ledger.Time `json:"time"`
	Event  string      `json:"event"`
	Reason string      `json:"reason"`
}

func dueOf(entry ledger.Entry) Due {
	return Due{GUID: entry.GUID, Time: entry.FirstAt, Event: entry.Name(), Reason: entry.Reason}
}

// Summarize describes a run. failure is all that could not be done.
func Summarize(l *ledger.Ledger, options reconciler.Options, run reconciler.Report, audits audit.Reports, failure error) Summary {
	s := Summary{
		Ledger:     l.String(),
		DryRun:     options.DryRun,
		Forced:     options.Force,
		Since:      ledger.At(options.Since),
		Until:      ledger.At(options.Until),
		Hooks:      []HookSummary{},
		Calls:      run.Calls,
		Stopped:    run.StopReason(),
		Unreached:  ListOrEmpty(run.Unreached),
		Notes:      ListOrEmpty(run.Notes),
		Errors:     ErrorLines(failure),
		Direct:     options.Direct,
		Drain:      run.Drain,
		TypedSince: options.Since,
		TypedUntil: options.Until,
	}
	if limit, limited := errors.AsType[*ghapi.LimitError](run.Stopped); limited {
		s.LiftsAt = ledger.At(limit.Until)
	}
	var hooks []ledger.Hook
	for _, pass := range run.Hooks {
		hooks = append(hooks, pass.Hook)
	}
	chosen := Selection{}.with(hooks)
	for _, pass := range run.Hooks {
		hook := summarizePass(pass)
		hook.Withheld = chosen.withheldOf(pass.Stale, pass.MoreStale, ledger.Now())
		if found, wasAudited := audits[pass.Hook.ID]; wasAudited {
			hook.Audit = &found
			s.Totals.Rebuilt += found.Rebuilt
			hook.Rebuilt = found.Rebuilt
		}
		s.Hooks = append(s.Hooks, hook)
		s.Totals.add(pass)
	}
	s.Totals.Withheld = s.Totals.Superseded
	return s
}

func summarizePass(pass reconciler.HookReport) HookSummary {
	hook := HookSummary{
		HookRef:        RefOf(pass.Hook),
		ReadWhole:      pass.Whole,
		HeldElsewhere:  pass.HeldElsewhere,
		Receipts:       cmp.Or(pass.Receipts, "none"),
		UsualReceipts:  pass.UsualReceipts,
		Trouble:        pass.Hook.Trouble,
		DownSince:      pass.DownSince,
		SomeGetThrough: pass.SomeGetThrough,
		Failures:       pass.Failures.Sorted(),
		Due:            []Due{},
		Pass:           pass,
	}
	hook.add(pass)
	for _, entry := range pass.Due {
		hook.Due = append(hook.Due, dueOf(entry))
	}
	for _, entry := range pass.Withheld {
		hook.Stale = append(hook.Stale, dueOf(entry))
	}
	if pass.Err != nil {
		hook.Error = pass.Err.Error()
	}
	return hook
}
