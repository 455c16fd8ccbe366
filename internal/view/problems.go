package view

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// expiringWithin is how near its expiry a pending delivery must be to need a person.
	expiringWithin = 24 * time.Hour
	// mostSeparateProblems is how many of a receiver's hooks may each have their own problem of one kind. More share one.
	mostSeparateProblems = 5
)

// ProblemKind is what is wrong.
type ProblemKind int

// The kinds of problem. Of two with no deadline to tell them apart, the earlier kind is the more urgent.
const (
	ProblemNotReady ProblemKind = iota // the process that shows the problems cannot take webhooks
	ProblemHookDown
	ProblemDestinationDown
	ProblemRunFailed
	ProblemRunsStopped
	ProblemUnreadable
	ProblemExpiring
	ProblemStale
	ProblemStalled
	ProblemGaps
	ProblemDeadLetters
	ProblemDisabled
	ProblemGone
	ProblemNoHooks // a receiver has none

	// These are worth knowing, and need nobody yet.
	ProblemPending
	ProblemDestinationFailing
	ProblemPaused
	ProblemNothingRead
)

// Problem is something wrong with a hook, a receiver's runs or a destination.
type Problem struct {
	Kind        ProblemKind
	Receiver    string
	Hook        HookRef // zero unless it is a hook's
	Destination Destination
	// OtherHooks counts the receiver's other hooks with the same problem. Count includes theirs.
	OtherHooks int
	Count      int // of deliveries, gaps or outbox rows
	Since      ledger.Time
	// LossAt is when GitHub drops the first delivery that this problem keeps back, or zero.
	LossAt ledger.Time
	// Cause is GitHub's status of an attempt, or an error. An error can have several lines, and quote the body of an answer.
	// A destination's is in its health.
	Cause string

	hookID int64 // the ledger's
}

// NeedsPerson is false for what hookmend can still put right by itself, and for what somebody chose.
func (p Problem) NeedsPerson() bool { return p.Kind < ProblemPending }

func mostUrgentFirst(a, b Problem) int {
	if a.NeedsPerson() != b.NeedsPerson() {
		return cmp.Compare(a.Kind, b.Kind)
	}
	return cmp.Or(CompareDeadlines(a.LossAt, b.LossAt), cmp.Compare(a.Kind, b.Kind))
}

func (o *Overview) findProblems(ctx context.Context, l *ledger.Ledger) ([]Problem, error) {
	failures, err := l.RunFailures(ctx)
	if err != nil {
		return nil, err
	}
	var problems []Problem
	for _, receiver := range o.Receivers {
		problems = append(problems, receiver.problemsOfRuns(failures, o.Time)...)
		problems = append(problems, receiver.problemsOfHooks(o.Time)...)
	}
	for _, destination := range o.Destinations {
		problems = append(problems, problemsOfDestination(destination)...)
	}
	if len(o.Receivers) == 0 {
		problems = append(problems, Problem{Kind: ProblemNothingRead})
	}
	return rankProblems(ctx, l, problems)
}

// ProblemsOfHook lists one hook's problems, with those of the runs that read it.
func (o *Overview) ProblemsOfHook(ctx context.Context, l *ledger.Ledger, hook *HookOverview) ([]Problem, error) {
	problems := hook.problems(o.Time)
	for _, p := range o.Problems {
		if p.Receiver == hook.Receiver && (p.Kind == ProblemRunFailed || p.Kind == ProblemRunsStopped) {
			problems = append(problems, p)
		}
	}
	return rankProblems(ctx, l, problems)
}

// rankProblems sorts problems, and gives those about failed deliveries their cause.
func rankProblems(ctx context.Context, l *ledger.Ledger, problems []Problem) (_ []Problem, err error) {
	for i, p := range problems {
		if p.Kind != ProblemHookDown && p.Kind != ProblemExpiring && p.Kind != ProblemPending {
			continue
		}
		problems[i].Cause, err = latestCause(ctx, l, p.hookID)
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(problems, mostUrgentFirst)
	return problems, nil
}

// latestCause returns what went wrong with the newest of a hook's unsettled deliveries.
func latestCause(ctx context.Context, l *ledger.Ledger, hookID int64) (string, error) {
	return sqldb.First[string](sqldb.Of(l).Read(ctx), `
		SELECT cause FROM hookmend_deliveries WHERE hook_id = ? AND settled_at = 0 AND cause || '' <> ''
		ORDER BY first_at DESC LIMIT 1`, hookID)
}

func (r ReceiverOverview) problemsOfRuns(failures map[string]ledger.RunFailure, now ledger.Time) (problems []Problem) {
	var lossAt ledger.Time
	for _, hook := range r.WorstFirst {
		if r.LastOld || hook.isStale(now) {
			lossAt = ledger.Earliest(lossAt, hook.unreadExpiry())
		}
	}
	if r.LastFailed {
		failed := Problem{Kind: ProblemRunFailed, Receiver: r.Name, Since: r.LastSuccess, LossAt: lossAt}
		// The previous release records a run without its error, so an older error is not this run's.
		if failure := failures[r.Name]; failure.EndedAt == r.LastRun {
			failed.Cause = failure.Message
		}
		problems = append(problems, failed)
	}
	if r.LastOld {
		problems = append(problems, Problem{Kind: ProblemRunsStopped, Receiver: r.Name, Since: r.LastRun, LossAt: lossAt})
	}
	if r.Hooks == 0 && len(problems) == 0 {
		problems = append(problems, Problem{Kind: ProblemNoHooks, Receiver: r.Name})
	}
	return problems
}

func (r ReceiverOverview) problemsOfHooks(now ledger.Time) (problems []Problem) {
	var byKind [ProblemNothingRead][]Problem
	for _, hook := range r.WorstFirst {
		for _, p := range hook.problems(now) {
			// When runs have stopped, every hook is stale, and that has been said.
			if p.Kind != ProblemStale || !r.LastOld {
				byKind[p.Kind] = append(byKind[p.Kind], p)
			}
		}
	}
	for _, alike := range byKind {
		if len(alike) <= mostSeparateProblems {
			problems = append(problems, alike...)
			continue
		}
		shared := slices.MinFunc(alike, mostUrgentFirst)
		shared.OtherHooks = len(alike) - 1
		shared.Count = 0
		for _, p := range alike {
			shared.Count += p.Count
		}
		problems = append(problems, shared)
	}
	return problems
}

func (h *HookOverview) problems(now ledger.Time) (problems []Problem) {
	add := func(p Problem) {
		p.Receiver = h.Receiver
		p.Hook = h.HookRef
		p.hookID = h.hook.ID
		problems = append(problems, p)
	}
	switch {
	case h.DownSince > 0:
		add(Problem{Kind: ProblemHookDown, Count: h.Pending, Since: h.DownSince, LossAt: h.NextExpiry()})
	case h.EarliestExpiry > 0 && h.EarliestExpiry.Sub(now) < expiringWithin:
		add(Problem{Kind: ProblemExpiring, Count: h.Pending, LossAt: h.EarliestExpiry})
	case h.Pending > 0:
		add(Problem{Kind: ProblemPending, Count: h.Pending, LossAt: h.EarliestExpiry})
	}
	if h.Gaps > 0 {
		add(Problem{Kind: ProblemGaps, Count: h.Gaps, LossAt: h.GapExpiry})
	}
	hook := h.hook
	switch {
	case hook.Trouble == ledger.Unreadable:
		add(Problem{Kind: ProblemUnreadable, Since: hook.TroubleSince, LossAt: h.unreadExpiry(), Cause: hook.TroubleDetail})
	case hook.Trouble == ledger.Disabled:
		add(Problem{Kind: ProblemDisabled, Since: hook.TroubleSince})
	case hook.Trouble == ledger.Gone && now.Sub(hook.GoneAt) < h.policy.Window:
		add(Problem{Kind: ProblemGone, Since: hook.GoneAt})
	case h.isStale(now):
		add(Problem{Kind: ProblemStale, Since: health.ReadUpTo(*hook), LossAt: h.unreadExpiry()})
	}
	return problems
}

func (h *HookOverview) isStale(now ledger.Time) bool {
	return h.hook.Trouble != ledger.Gone && health.IsStale(*h.hook, h.policy, now)
}

// unreadExpiry is when GitHub starts to drop the part of the log that no pass has read.
func (h *HookOverview) unreadExpiry() ledger.Time {
	covered := h.hook.Reading.Coverage.To
	if covered == 0 || h.hook.Trouble == ledger.Gone {
		return 0
	}
	return covered.Add(h.policy.Window)
}

func problemsOfDestination(d Destination) (problems []Problem) {
	add := func(kind ProblemKind, count int, since ledger.Time) {
		problems = append(problems, Problem{Kind: kind, Destination: d, Count: count, Since: since})
	}
	switch state := d.Health.State; {
	case d.Health.IsDown && d.Depth > 0:
		add(ProblemDestinationDown, d.Depth, d.Health.FailingSince)
	case state == DestinationStalled:
		add(ProblemStalled, d.Depth, d.OldestAt)
	case d.Depth > 0 && (state == DestinationFailing || state == DestinationRetrying || state == DestinationHeld):
		add(ProblemDestinationFailing, d.Depth, d.Health.FailingSince)
	}
	if d.Health.PausedSince > 0 {
		add(ProblemPaused, d.Depth, d.Health.PausedSince)
	}
	if d.Dead > 0 {
		add(ProblemDeadLetters, d.Dead, 0)
	}
	return problems
}
