package view

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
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
	Totals      Amounts       `json:"totals"`
	Hooks       []HookStatus  `json:"hooks"` // worst first
	Outbox      []Destination `json:"outbox"`

	Receivers []ReceiverStatus `json:"receivers,omitempty"` // the named ones, worst first
	Problems  []Problem        `json:"-"`
}

// HookStatus is one hook's window.
type HookStatus struct {
	HookRef
	Health  health.Health  `json:"health"`
	Trouble ledger.Trouble `json:"trouble"`
	Detail  string         `json:"detail"` // of the trouble
	Amounts
	Gaps           int             `json:"gaps"` // Lost, Unlogged and the blind ones
	Skipped        int             `json:"skipped"`
	Final          int             `json:"final,omitempty"` // those of Skipped that --final-status names
	Dismissed      int             `json:"dismissed"`
	EarliestExpiry ledger.Time     `json:"earliest_expiry"` // of what GitHub still holds, exhausted or not
	DownSince      ledger.Time     `json:"down_since"`
	ReadAt         ledger.Time     `json:"read_at"`
	Outages        []ledger.Outage `json:"outages"`
	OpenGaps       []Gap           `json:"open_gaps"` // the oldest, and every blind one
	Timeline       []Step          `json:"timeline"`

	timeline timeline // shares its steps with Timeline
}

// ReadStatus describes each chosen hook's window and each named receiver's last run. The outbox is always shown whole.
func ReadStatus(ctx context.Context, l *ledger.Ledger, scope Scope, now ledger.Time) (Status, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return Status{}, err
	}
	overview, err := chosen.overview(ctx, now)
	if err != nil {
		return Status{}, err
	}
	run, err := l.LastRun(ctx)
	if err != nil {
		return Status{}, err
	}
	outbox, err := ReadOutbox(ctx, l, now)
	if err != nil {
		return Status{}, err
	}
	hooks, err := chosen.hookStatuses(ctx, now)
	if err != nil {
		return Status{}, err
	}
	slices.SortStableFunc(hooks, worstHookFirst)
	s := Status{
		Time:        now,
		Ledger:      l.String(),
		LastSuccess: run.SucceededAt,
		LastFailed:  run.EndedAt > run.SucceededAt,
		Hooks:       hooks,
		Outbox:      outbox.Destinations,
		Problems:    overview.Problems,
	}
	for _, h := range hooks {
		s.Totals.Add(h.Amounts)
	}
	for _, receiver := range overview.Receivers {
		if receiver.Name != "" {
			s.Receivers = append(s.Receivers, receiver.ReceiverStatus)
		}
	}
	if len(scope.Receivers) > 0 {
		s.LastSuccess, s.LastFailed = worstRun(s.Receivers)
	}
	return s, nil
}

// hookStatuses returns the status of each chosen hook, in their order.
func (s Selection) hookStatuses(ctx context.Context, now ledger.Time) ([]HookStatus, error) {
	statuses := make([]HookStatus, len(s.hooks))
	var group errgroup.Group
	group.SetLimit(4)
	for i, hook := range s.hooks {
		group.Go(func() (err error) {
			statuses[i], err = s.hookStatus(ctx, hook, now)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return statuses, s.addUnlogged(ctx, statuses)
}

func worstHookFirst(a, b HookStatus) int {
	return cmp.Or(
		health.Compare(a.Health, b.Health),
		cmp.Compare(b.Gaps, a.Gaps),
		cmp.Compare(b.Pending, a.Pending),
	)
}

func (s Selection) hookStatus(ctx context.Context, hook ledger.Hook, now ledger.Time) (HookStatus, error) {
	timeline, err := readTimeline(ctx, s.ledger, hook, now)
	if err != nil {
		return HookStatus{}, err
	}
	var (
		earliestExpiry ledger.Time
		lost           []reconciler.Entry
	)
	standing, err := health.Of(ctx, s.ledger, hook, now, func(entry reconciler.Entry) {
		if entry.GapKind() != "" && len(lost) < listedGaps {
			lost = append(lost, entry)
		}
		if entry.State == reconciler.Skipped || entry.State == reconciler.Dismissed {
			return
		}
		if entry.State != reconciler.Expired && entry.Destination == "" {
			earliestExpiry = ledger.Earliest(earliestExpiry, entry.ExpiresAt)
		}
		timeline.addUnsettled(entry)
	})
	if err != nil {
		return HookStatus{}, err
	}
	timeline.addBlindGaps(standing.Blind)
	gaps, err := s.describeGaps(ctx, standing, lost)
	if err != nil {
		return HookStatus{}, err
	}
	outages, err := readOutages(ctx, s.ledger, standing)
	return HookStatus{
		HookRef:        s.RefOf(hook),
		Health:         standing.Health(),
		Trouble:        hook.Trouble,
		Detail:         hook.TroubleDetail,
		Amounts:        timeline.total(),
		Gaps:           standing.Gaps() - standing.Unlogged.Count, // addUnlogged counts those as it lists them
		Skipped:        standing.Skipped,
		Final:          standing.Final,
		Dismissed:      standing.Dismissed,
		EarliestExpiry: earliestExpiry,
		DownSince:      standing.DownSince,
		ReadAt:         hook.ReadAt,
		Outages:        outages,
		OpenGaps:       ListOrEmpty(gaps),
		Timeline:       timeline.steps,
		timeline:       timeline,
	}, err
}

// readOutages looks as far back as the ledger does, since a post-mortem may come late. It leaves out stray failures.
func readOutages(ctx context.Context, l *ledger.Ledger, h health.Hook) ([]ledger.Outage, error) {
	outages, err := l.Outages(ctx, h.Hook.ID, listedOutages)
	outages = slices.DeleteFunc(outages, func(o ledger.Outage) bool {
		stillDown := o.End == 0 && h.DownSince > 0
		return o.Failed < smallestOutage && !stillDown
	})
	slices.SortFunc(outages, func(a, b ledger.Outage) int { return cmp.Compare(b.Start, a.Start) })
	return ListOrEmpty(outages), err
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

// timeline is a hook's window, cut into steps of one width.
type timeline struct {
	from  ledger.Time
	width time.Duration
	steps []Step
}

// readTimeline returns a timeline that holds only the settled deliveries.
func readTimeline(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time) (timeline, error) {
	policy, err := reconciler.PolicyOf(hook)
	if err != nil {
		return timeline{}, err
	}
	width := max(policy.Window/TimelineSteps, time.Millisecond).Truncate(time.Millisecond)
	t := timeline{from: now.Add(-width * TimelineSteps), width: width}
	settled, err := l.Timeline(ctx, hook.ID, t.from, width, TimelineSteps)
	if err != nil {
		return timeline{}, err
	}
	read := hook.Reading.Ranges()
	t.steps = make([]Step, len(settled))
	for i, slice := range settled {
		start := t.from.Add(time.Duration(i) * width)
		// A step is judged by its middle, so that the minutes since the last pass do not make the last one unread.
		middle := start.Add(width / 2)
		wasRead := slices.ContainsFunc(read, func(r ledger.Range) bool { return r.From <= middle && middle <= r.To })
		t.steps[i] = Step{
			From:    start,
			Amounts: Amounts{Delivered: slice.Delivered, Recovered: slice.Recovered},
			Unread:  slice == ledger.Slice{} && !wasRead,
		}
	}
	return t, nil
}

// stepAt returns the step that holds a time, or the nearest one if the time is outside the window.
func (t timeline) stepAt(at ledger.Time) *Step {
	return &t.steps[min(max(at.Sub(t.from)/t.width, 0), TimelineSteps-1)]
}

// addUnsettled counts a delivery as pending or as a gap.
func (t timeline) addUnsettled(entry reconciler.Entry) {
	step := t.stepAt(entry.FirstAt)
	if entry.GapKind() == "" {
		step.Pending++
		return
	}
	step.Lost++
	if nextStepOf(entry).Recovers() {
		step.Recoverable++
	}
}

// addBlindGaps marks the first step as unread if a blind gap reaches the start of the window.
func (t timeline) addBlindGaps(gaps []ledger.BlindGap) {
	for _, gap := range gaps {
		if gap.To > t.from.Add(-t.width) {
			t.steps[0].Unread = true
		}
	}
}

func (t timeline) total() Amounts {
	var total Amounts
	for _, step := range t.steps {
		total.Add(step.Amounts)
	}
	return total
}

// addUnlogged adds what the audit has named to the status of each hook. statuses is in the order of s.hooks.
func (s Selection) addUnlogged(ctx context.Context, statuses []HookStatus) error {
	places := s.hookIndexes()
	for f, err := range s.NamedFacts(ctx, 0, 0) {
		if err != nil {
			return err
		}
		if isListed(f.Fact) {
			statuses[places[f.HookID]].addFact(f)
		}
	}
	return nil
}

func (h *HookStatus) addFact(f NamedFact) {
	switch f.Described.state() {
	case StateGap:
		h.Gaps++
		gap := Amounts{Unlogged: 1}
		if nextStepOfFact(f.Obstacle).Recovers() {
			gap.Recoverable = 1
		}
		h.addAt(f.At, gap)
		if h.Unlogged <= listedGaps {
			h.OpenGaps = append(h.OpenGaps, unloggedGap(h.HookRef, f.Fact))
		}
	case StateRecovered:
		if f.ClosedAt >= h.timeline.from {
			h.addAt(f.At, Amounts{Recovered: 1})
		}
	case StateDismissed:
		h.Dismissed++
	default:
		h.Skipped++
	}
}

func (h *HookStatus) addAt(at ledger.Time, amounts Amounts) {
	h.Add(amounts)
	h.timeline.stepAt(at).Add(amounts)
}
