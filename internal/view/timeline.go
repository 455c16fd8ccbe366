package view

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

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
