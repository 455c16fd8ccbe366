package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ledger"
)

// The most gaps and outages that a HookStatus lists.
const (
	listedGaps    = 20
	listedOutages = 10
)

// smallestOutage is the fewest failed deliveries that count as an outage that has ended.
const smallestOutage = 3

// Status is the result of ReadStatus.
type Status struct {
	Time        ledger.Time   `json:"time"`
	Ledger      string        `json:"ledger"`
	LastSuccess ledger.Time   `json:"last_success"`
	LastFailed  bool          `json:"last_run_failed,omitempty"` // it had an error, or was interrupted
	Totals      StatusTotals  `json:"totals"`
	Hooks       []HookStatus  `json:"hooks"` // worst first
	Outbox      []Destination `json:"outbox"`

	Receivers    []Receiver `json:"receivers,omitempty"` // the named ones, worst first
	Problems     []Problem  `json:"-"`
	RetiredHooks int        `json:"-"`
}

// StatusTotals sums up the hooks of a Status.
type StatusTotals struct {
	Amounts
	Skipped int `json:"skipped"`
}

// Err says why the ledger cannot be written, if it cannot. The figures may then be old.
func (s Status) Err() error {
	if len(s.Problems) > 0 && s.Problems[0].Kind == ProblemLedgerUnwritable {
		return errors.New(s.Problems[0].Cause)
	}
	return nil
}

// HookStatus is one hook's window.
type HookStatus struct {
	HookRef
	Health  Health         `json:"health"`
	Trouble ledger.Trouble `json:"trouble"`
	Detail  string         `json:"detail"` // of the trouble
	Amounts
	Gaps           int         `json:"gaps"` // Lost, Unlogged and the blind ones
	Skipped        int         `json:"skipped"`
	Final          int         `json:"final,omitempty"` // those of Skipped that --final-status names
	Dismissed      int         `json:"dismissed"`
	EarliestExpiry ledger.Time `json:"earliest_expiry"` // of what GitHub still holds, exhausted or not
	DownSince      ledger.Time `json:"down_since"`
	ReadAt         ledger.Time `json:"read_at"`
	// OwnAttemptsFailAt is GitHub's last attempt, if that failed and only what is sent directly has got through.
	OwnAttemptsFailAt ledger.Time     `json:"github_attempts_fail_at,omitempty"`
	Outages           []ledger.Outage `json:"outages"`
	OpenGaps          []Gap           `json:"open_gaps"` // the oldest, and every blind one
	Timeline          []Step          `json:"timeline"`

	stepWidth time.Duration
}

// ReadStatus describes each chosen hook's window and each named receiver's last run. The outbox is always shown whole.
func ReadStatus(ctx context.Context, l *ledger.Ledger, scope Scope, now ledger.Time) (Status, error) {
	snapshot, err := ReadSnapshot(ctx, l, scope, now)
	if err != nil {
		return Status{}, err
	}
	s := Status{
		Time:         now,
		Ledger:       l.String(),
		LastSuccess:  snapshot.LastRun.SucceededAt,
		LastFailed:   snapshot.LastRun.EndedAt > snapshot.LastRun.SucceededAt,
		Receivers:    slices.DeleteFunc(snapshot.Receivers, func(r Receiver) bool { return r.Name == "" }),
		Problems:     snapshot.Problems,
		RetiredHooks: len(snapshot.Retired),
	}
	if len(scope.Receivers) > 0 {
		s.LastSuccess = slices.MinFunc(s.Receivers, func(a, b Receiver) int { return cmp.Compare(a.LastSuccess, b.LastSuccess) }).LastSuccess
		s.LastFailed = slices.ContainsFunc(s.Receivers, func(r Receiver) bool { return r.LastFailed })
	}
	s.Outbox, err = withTraffic(ctx, l, snapshot.allDestinations, now)
	if err != nil {
		return Status{}, err
	}
	s.Hooks, err = snapshot.Statuses(ctx, snapshot.Hooks, now)
	slices.SortStableFunc(s.Hooks, func(a, b HookStatus) int {
		return cmp.Or(compareHealth(a.Health, b.Health), cmp.Compare(b.Gaps, a.Gaps), cmp.Compare(b.Pending, a.Pending))
	})
	for _, h := range s.Hooks {
		s.Totals.Add(h.Amounts)
		s.Totals.Skipped += h.Skipped
	}
	return s, err
}

// Statuses describes the window of each of these hooks up to a time, in their order.
func (f Fleet) Statuses(ctx context.Context, hooks []*Hook, now ledger.Time) ([]HookStatus, error) {
	statuses := make([]HookStatus, len(hooks))
	var group errgroup.Group
	group.SetLimit(4)
	for i, h := range hooks {
		group.Go(func() (err error) {
			statuses[i], err = readHistory(ctx, f.Chosen.Ledger, h, now)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	chosen := f.Chosen.only(hooks)
	gaps, standings, err := chosen.surveyGaps(ctx, now, func(it Item) bool {
		status := &statuses[chosen.places[it.Row.HookID]]
		status.count(it)
		if it.Unlogged {
			return status.Unlogged <= listedGaps
		}
		return status.Lost <= listedGaps
	})
	for id, standing := range standings {
		status := &statuses[chosen.places[id]]
		status.Gaps = status.Lost + status.Unlogged + len(standing.Blind)
		status.Final = standing.Final
		status.OpenGaps = ListOrEmpty(gaps[id])
		first := &status.Timeline[0]
		reachesWindow := func(gap ledger.BlindGap) bool { return gap.To > first.From.Add(-status.stepWidth) }
		first.Unread = first.Unread || slices.ContainsFunc(standing.Blind, reachesWindow)
	}
	return statuses, err
}

// readHistory returns a status that has the hook's outages, and so far counts only its settled deliveries.
func readHistory(ctx context.Context, l *ledger.Ledger, h *Hook, now ledger.Time) (HookStatus, error) {
	status := HookStatus{
		HookRef:           h.HookRef,
		Health:            h.Health,
		Trouble:           h.Record.Trouble,
		Detail:            h.Record.TroubleDetail,
		EarliestExpiry:    h.NextExpiry(),
		DownSince:         h.DownSince,
		ReadAt:            h.Record.ReadAt,
		OwnAttemptsFailAt: h.Record.Reading.OwnAttemptsFailAt(),
		Timeline:          make([]Step, TimelineSteps),
		stepWidth:         max(h.Policy.Window/TimelineSteps, time.Millisecond).Truncate(time.Millisecond),
	}
	from := now.Add(-status.stepWidth * TimelineSteps)
	settled, err := l.Timeline(ctx, h.Record.ID, from, status.stepWidth, TimelineSteps)
	if err != nil {
		return status, err
	}
	read := h.Record.Reading.Ranges()
	for i, slice := range settled {
		start := from.Add(time.Duration(i) * status.stepWidth)
		// A step is judged by its middle, so that the minutes since the last pass do not make the last one unread.
		middle := start.Add(status.stepWidth / 2)
		wasRead := slices.ContainsFunc(read, func(r ledger.Range) bool { return r.From <= middle && middle <= r.To })
		amounts := Amounts{Delivered: slice.Delivered, Recovered: slice.Recovered}
		status.Timeline[i] = Step{From: start, Amounts: amounts, Unread: slice == ledger.Slice{} && !wasRead}
		status.Add(amounts)
	}
	// Outages go as far back as the ledger does, since a post-mortem may come late. Stray failures are left out.
	outages, err := l.Outages(ctx, h.Record.ID, listedOutages)
	status.Outages = slices.DeleteFunc(ListOrEmpty(outages), func(o ledger.Outage) bool {
		stillDown := o.End == 0 && h.DownSince > 0
		return o.Failed < smallestOutage && !stillDown
	})
	slices.SortFunc(status.Outages, func(a, b ledger.Outage) int { return cmp.Compare(b.Start, a.Start) })
	return status, err
}

// count adds an unsettled delivery or an unlogged event to the step that holds its time, or to the nearest one.
func (h *HookStatus) count(it Item) {
	var one Amounts
	from := h.Timeline[0].From
	switch {
	case it.State == ledger.StateSkipped:
		h.Skipped++
	case it.State == ledger.StateDismissed:
		h.Dismissed++
	case it.State == ledger.StatePending:
		one.Pending = 1
	case it.State == ledger.StateGap && it.Unlogged:
		one.Unlogged = 1
	case it.State == ledger.StateGap:
		one.Lost = 1
	case it.Unlogged && it.Row.Fact.ClosedAt >= from:
		one.Recovered = 1
	}
	if it.Next.recovers() {
		one.Recoverable = 1
	}
	h.Add(one)
	h.Timeline[min(max(it.Time.Sub(from)/h.stepWidth, 0), TimelineSteps-1)].Add(one)
}

// TimelineSteps is how many steps a hook's window is cut into.
const TimelineSteps = 72

// Amounts counts the deliveries of a window, or of a step in it.
type Amounts struct {
	Delivered int `json:"delivered"`
	Recovered int `json:"recovered"`
	Pending   int `json:"pending"`
	Lost      int `json:"lost"`               // deliveries that are open gaps
	Unlogged  int `json:"unlogged,omitempty"` // open gaps that the audit found
	// Recoverable counts those of Lost and Unlogged that a redelivery, a replay or a rebuilt event can still bring back.
	Recoverable int `json:"-"`
}

// BeyondRecovery counts the open gaps that cannot be had any more. Only these are called lost where people read.
func (a Amounts) BeyondRecovery() int { return a.Lost + a.Unlogged - a.Recoverable }

// Add adds b to a.
func (a *Amounts) Add(b Amounts) {
	a.Delivered += b.Delivered
	a.Recovered += b.Recovered
	a.Pending += b.Pending
	a.Lost += b.Lost
	a.Unlogged += b.Unlogged
	a.Recoverable += b.Recoverable
}

// Step is a part of a timeline. The first also holds the gaps, and the replayed deliveries, that are older than the window.
type Step struct {
	From ledger.Time `json:"from"`
	Amounts
	Unread bool `json:"unread"`
}
