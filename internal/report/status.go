package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	steps        = 72
	shownGaps    = 20 // for each hook
	shownOutages = 10
)

// Status is the result of status.
type Status struct {
	Time        ledger.Time   `json:"time"`
	Ledger      string        `json:"ledger"`
	LastSuccess ledger.Time   `json:"last_success"`
	Totals      Amounts       `json:"totals"`
	Hooks       []HookStatus  `json:"hooks"` // worst first
	Outbox      []Destination `json:"outbox"`
}

// Amounts counts the deliveries of a window, or of a step in it.
type Amounts struct {
	Delivered int `json:"delivered"`
	Recovered int `json:"recovered"`
	Pending   int `json:"pending"`
	Lost      int `json:"lost"` // deliveries that are open gaps
}

func (a *Amounts) add(b Amounts) {
	*a = Amounts{a.Delivered + b.Delivered, a.Recovered + b.Recovered, a.Pending + b.Pending, a.Lost + b.Lost}
}

// Step is a part of a timeline. The first also holds the gaps that are older than the window.
type Step struct {
	From ledger.Time `json:"from"`
	Amounts
	Unread bool `json:"unread"`
}

// HookStatus is one hook's window.
type HookStatus struct {
	HookRef
	Health  health.Health  `json:"health"`
	Trouble ledger.Trouble `json:"trouble"`
	Detail  string         `json:"detail"` // of the trouble
	Amounts
	Gaps           int             `json:"gaps"` // Lost, and the blind ones
	Skipped        int             `json:"skipped"`
	Dismissed      int             `json:"dismissed"`
	EarliestExpiry ledger.Time     `json:"earliest_expiry"` // of what GitHub still holds, exhausted or not
	DownSince      ledger.Time     `json:"down_since"`
	ReadAt         ledger.Time     `json:"read_at"`
	Outages        []ledger.Outage `json:"outages"`
	OpenGaps       []Gap           `json:"open_gaps"` // the oldest, and every blind one
	Timeline       []Step          `json:"timeline"`
}

// ReadStatus needs only the ledger.
func ReadStatus(ctx context.Context, l *ledger.Ledger, now ledger.Time) (Status, error) {
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return Status{}, err
	}
	s := Status{Time: now, Ledger: l.String(), Hooks: make([]HookStatus, len(hooks))}
	var group errgroup.Group
	group.SetLimit(4)
	group.Go(func() error {
		run, err := l.LastRun(ctx)
		s.LastSuccess = run.SucceededAt
		return err
	})
	group.Go(func() error {
		outbox, err := ReadOutbox(ctx, l, now)
		s.Outbox = outbox.Destinations
		return err
	})
	for i, hook := range hooks {
		group.Go(func() (err error) {
			s.Hooks[i], err = readHookStatus(ctx, l, hook, now)
			return err
		})
	}
	err = group.Wait()
	slices.SortStableFunc(s.Hooks, func(a, b HookStatus) int {
		return cmp.Or(slices.Index(health.WorstFirst, a.Health)-slices.Index(health.WorstFirst, b.Health), b.Gaps-a.Gaps, b.Pending-a.Pending)
	})
	for _, h := range s.Hooks {
		s.Totals.add(h.Amounts)
	}
	return s, err
}

func readHookStatus(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time) (HookStatus, error) {
	policy, err := reconciler.PolicyOf(hook)
	if err != nil {
		return HookStatus{}, err
	}
	width := max(policy.Window/steps, time.Millisecond).Truncate(time.Millisecond)
	from := now.Add(-width * steps)
	timeline, err := settledTimeline(ctx, l, hook, from, width)
	if err != nil {
		return HookStatus{}, err
	}
	var expiry ledger.Time
	gaps, h, err := hookGaps(ctx, l, hook, now, shownGaps, func(e reconciler.Entry) {
		if e.State == reconciler.Skipped || e.State == reconciler.Dismissed {
			return
		} else if e.State != reconciler.Expired {
			expiry = ledger.Earliest(expiry, e.ExpiresAt)
		}
		if step := &timeline[min(max(e.FirstAt.Sub(from)/width, 0), steps-1)]; e.GapKind() != "" {
			step.Lost++
		} else {
			step.Pending++
		}
	})
	if err != nil {
		return HookStatus{}, err
	}
	s := HookStatus{
		HookRef: RefOf(hook), Health: h.Health(), Trouble: hook.Trouble, Detail: hook.TroubleDetail, Gaps: h.Gaps(), Skipped: h.Skipped, Dismissed: h.Dismissed,
		EarliestExpiry: expiry,
		DownSince:      h.DownSince, ReadAt: hook.ReadAt, OpenGaps: append([]Gap{}, gaps...), Timeline: timeline,
	}
	timeline[0].Unread = timeline[0].Unread || slices.ContainsFunc(h.Blind, func(g ledger.BlindGap) bool { return g.To > from.Add(-width) })
	for _, step := range timeline {
		s.add(step.Amounts)
	}
	s.Outages, err = readOutages(ctx, l, h)
	return s, err
}

func settledTimeline(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, from ledger.Time, width time.Duration) ([]Step, error) {
	settled, err := l.Timeline(ctx, hook.ID, from, width, steps)
	read := hook.Reading.Ranges()
	timeline := make([]Step, len(settled))
	for i, slice := range settled {
		start := from.Add(time.Duration(i) * width)
		middle := start.Add(width / 2) // so that the minutes since the last pass do not count
		timeline[i] = Step{
			From: start, Amounts: Amounts{Delivered: slice.Delivered, Recovered: slice.Recovered},
			Unread: slice == ledger.Slice{} && !slices.ContainsFunc(read, func(r ledger.Range) bool { return r.From <= middle && middle <= r.To }),
		}
	}
	return timeline, err
}

// readOutages looks as far back as the ledger does, since a post-mortem may come late. It leaves out stray failures.
func readOutages(ctx context.Context, l *ledger.Ledger, h health.Hook) ([]ledger.Outage, error) {
	outages, err := l.Outages(ctx, h.Hook.ID, shownOutages)
	outages = slices.DeleteFunc(outages, func(o ledger.Outage) bool { return o.Failed < 3 && (o.End > 0 || h.DownSince == 0) })
	slices.SortFunc(outages, func(a, b ledger.Outage) int { return cmp.Compare(b.Start, a.Start) })
	return append([]ledger.Outage{}, outages...), err
}

// Mark is the one thing that a step is shown as.
type Mark string

// Mark is the worst that the step holds.
func (s Step) Mark() Mark {
	switch {
	case s.Lost > 0:
		return "lost"
	case s.Pending > 0:
		return "pending"
	case s.Recovered > 0:
		return "recovered"
	case s.Unread:
		return "unread"
	case s.Delivered > 0:
		return "delivered"
	}
	return "quiet"
}
