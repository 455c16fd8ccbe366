package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// This file alone says what is wrong. Health is the worst problem, and an alert is a problem that has lasted.

// mostSeparateProblems is how many of a receiver's hooks may each have their own problem of one kind. More share one.
const mostSeparateProblems = 5

// ProblemKind is what is wrong.
type ProblemKind int

// The kinds of problem. Of two with no deadline to tell them apart, the earlier kind is the more urgent.
const (
	ProblemNotReady ProblemKind = iota // the process that shows the problems cannot take webhooks
	ProblemLedgerUnwritable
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
	ProblemDiskFilling
	ProblemTokenExpiring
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
	// TokenExpiresAt is set for ProblemTokenExpiring.
	TokenExpiresAt ledger.Time
	// Cause is GitHub's status of an attempt, or an error. An error can have several lines, and quote the body of an answer.
	// A destination's is in its health.
	Cause string
	// SomeGetThrough is set if a hook is down because most of its deliveries fail.
	SomeGetThrough bool
	// HasLasted is set once the problem is worth an alert.
	HasLasted bool
	// Unwanted is what to forget, if the problem may only mean that it was removed on purpose.
	Unwanted Scope

	// isHidden keeps a problem off a list, because another says as much, or nothing is left to lose.
	isHidden bool
	hookID   int64 // the ledger's
}

// NeedsPerson is false for what hookmend can still put right by itself, and for what somebody chose.
func (p Problem) NeedsPerson() bool { return p.Kind < ProblemPending }

// Health names the worst problem of a hook, or of a receiver.
type Health string

// The kinds of health.
const (
	HealthDown       Health = "down"
	HealthUnreadable Health = "unreadable"
	HealthGap        Health = "gap"
	HealthDisabled   Health = "disabled"
	HealthGone       Health = "gone"
	HealthPending    Health = "pending"
	HealthStale      Health = "stale" // coverage has not moved for --down-after
	HealthOK         Health = "ok"

	HealthForgotten Health = "forgotten" // shown only to those who ask for it by name

	// Only a receiver has these.
	HealthFailing Health = "failing" // its last run had an error, or was interrupted
	HealthEmpty   Health = "empty"   // it has no hook
)

// HealthsWorstFirst is every Health.
var HealthsWorstFirst = []Health{
	HealthDown, HealthUnreadable, HealthGap, HealthDisabled, HealthGone, HealthFailing, HealthPending, HealthStale, HealthEmpty, HealthOK,
	HealthForgotten,
}

var healthOfKind = map[ProblemKind]Health{
	ProblemHookDown:    HealthDown,
	ProblemUnreadable:  HealthUnreadable,
	ProblemGaps:        HealthGap,
	ProblemDisabled:    HealthDisabled,
	ProblemGone:        HealthGone,
	ProblemRunFailed:   HealthFailing,
	ProblemExpiring:    HealthPending,
	ProblemPending:     HealthPending,
	ProblemStale:       HealthStale,
	ProblemRunsStopped: HealthStale,
	ProblemNoHooks:     HealthEmpty,

	ProblemTokenExpiring: HealthOK, // until it has expired, and the hook is unreadable
}

func healthOf(problems []Problem) Health {
	worst := HealthOK
	for _, p := range problems {
		worst = worse(worst, healthOfKind[p.Kind])
	}
	return worst
}

// compareHealth orders the worse Health first.
func compareHealth(a, b Health) int {
	return cmp.Compare(slices.Index(HealthsWorstFirst, a), slices.Index(HealthsWorstFirst, b))
}

func worse(a, b Health) Health { return slices.MinFunc([]Health{a, b}, compareHealth) }

func (h *Hook) findProblems(now ledger.Time) (problems []Problem) {
	add := func(p Problem) {
		p.Receiver = h.Receiver
		p.Hook = h.HookRef
		p.hookID = h.Record.ID
		if p.Kind == ProblemStale || p.Kind == ProblemGone {
			p.Unwanted.HookIDs = []int64{h.ID}
		}
		problems = append(problems, p)
	}
	isDown := h.DownSince > 0
	if isDown {
		add(Problem{Kind: ProblemHookDown, Count: h.Pending, Since: h.DownSince, LossAt: h.NextExpiry(), SomeGetThrough: h.SomeGetThrough, HasLasted: true})
	}
	if h.Record.Trouble != "" {
		add(h.trouble(now))
	}
	// Trouble explains why a log has not been read, but only for as long as passes still come.
	if h.isStale(now) && (h.Record.Trouble == "" || now.Sub(h.Record.PassedAt) > h.Policy.StaleAfter() && h.Record.Trouble != ledger.Gone) {
		add(Problem{Kind: ProblemStale, Since: h.readUpTo(), LossAt: h.unreadExpiry()})
	}
	if h.IsExpiring(now) {
		add(Problem{Kind: ProblemExpiring, Count: h.Pending, LossAt: h.EarliestExpiry, HasLasted: true, isHidden: isDown})
	} else if h.Pending > 0 && !isDown {
		add(Problem{Kind: ProblemPending, Count: h.Pending, LossAt: h.EarliestExpiry})
	}
	if h.Gaps > 0 {
		add(Problem{Kind: ProblemGaps, Count: h.Gaps, LossAt: h.GapExpiry, HasLasted: true})
	}
	if at := h.Record.TokenExpiresAt; at > 0 && at.Sub(now) < ghapi.ExpiryWarning && h.Record.Trouble != ledger.Gone {
		add(Problem{Kind: ProblemTokenExpiring, TokenExpiresAt: at, HasLasted: true})
	}
	return problems
}

// trouble is the problem of a hook that is unreadable, disabled or gone.
// Its alert ends one window after the hook went, or after passes stopped looking for it: nothing is then left to lose.
func (h *Hook) trouble(now ledger.Time) Problem {
	hook := h.Record
	p := Problem{Kind: ProblemDisabled, Since: hook.TroubleSince}
	switch hook.Trouble {
	case ledger.Unreadable:
		p = Problem{Kind: ProblemUnreadable, Since: hook.TroubleSince, LossAt: h.unreadExpiry(), Cause: hook.TroubleDetail}
	case ledger.Gone:
		p = Problem{Kind: ProblemGone, Since: hook.GoneAt, isHidden: now.Sub(hook.GoneAt) >= h.Policy.Window}
	default:
	}
	p.HasLasted = now.Sub(hook.TroubleSince) >= h.Policy.DownAfter && now.Sub(hook.PassedAt) < h.Policy.Window && !p.isHidden
	return p
}

// readUpTo is how far scheduled passes have read the hook's log.
func (h *Hook) readUpTo() ledger.Time { return cmp.Or(h.Record.Reading.Coverage.To, h.Record.PassedAt) }

func (h *Hook) isStale(now ledger.Time) bool { return now.Sub(h.readUpTo()) > h.Policy.StaleAfter() }

// unreadExpiry is when GitHub starts to drop the part of the log that no pass has read.
func (h *Hook) unreadExpiry() ledger.Time {
	covered := h.Record.Reading.Coverage.To
	if covered == 0 || h.Record.Trouble == ledger.Gone {
		return 0
	}
	return covered.Add(h.Policy.Window)
}

func (r Receiver) findProblems(failure ledger.RunFailure, now ledger.Time) (problems []Problem) {
	var lossAt ledger.Time
	for _, hook := range r.WorstFirst {
		if r.LastOld || hook.isStale(now) {
			lossAt = ledger.Earliest(lossAt, hook.unreadExpiry())
		}
	}
	if r.LastFailed {
		failed := Problem{Kind: ProblemRunFailed, Receiver: r.Name, Since: r.LastSuccess, LossAt: lossAt}
		// A run and its error are recorded one after the other, so an older error is not this run's.
		if failure.EndedAt == r.LastRun {
			failed.Cause = failure.Message
		}
		problems = append(problems, failed)
	}
	if r.LastOld {
		problems = append(problems, Problem{Kind: ProblemRunsStopped, Receiver: r.Name, Since: r.LastRun, LossAt: lossAt, Unwanted: r.scope()})
	}
	if r.Hooks == 0 && len(problems) == 0 {
		problems = append(problems, Problem{Kind: ProblemNoHooks, Receiver: r.Name, Unwanted: r.scope()})
	}
	return problems
}

// mostUnwantedHooks keeps a suggested forget short enough to paste. The problem then names the next ones.
const mostUnwantedHooks = 100

// scope chooses a receiver by its name or, if it has none, by its hooks.
func (r Receiver) scope() (s Scope) {
	if r.Name != "" {
		return Scope{Receivers: []string{r.Name}}
	}
	for _, hook := range r.WorstFirst[:min(len(r.WorstFirst), mostUnwantedHooks)] {
		s.HookIDs = append(s.HookIDs, hook.ID)
	}
	return s
}

// Problems says what is wrong with a destination.
func (d Destination) Problems() (problems []Problem) {
	add := func(p Problem) {
		p.Destination = d
		problems = append(problems, p)
	}
	switch state := d.Health.State; {
	case d.Health.IsDown:
		add(Problem{Kind: ProblemDestinationDown, Count: d.Depth, Since: d.Health.DownSince(), HasLasted: true, isHidden: d.Depth == 0})
	case state == DestinationStalled:
		add(Problem{Kind: ProblemStalled, Count: d.Depth, Since: d.OldestAt})
	case d.Depth > 0 && (state == DestinationFailing || state == DestinationRetrying || state == DestinationHeld):
		add(Problem{Kind: ProblemDestinationFailing, Count: d.Depth, Since: d.Health.FailingSince})
	}
	if d.Health.PausedSince > 0 {
		add(Problem{Kind: ProblemPaused, Count: d.Depth, Since: d.Health.PausedSince})
	}
	if d.Dead > 0 {
		add(Problem{Kind: ProblemDeadLetters, Count: d.Dead, HasLasted: true})
	}
	return problems
}

// problemsOfLedger says what is wrong with the ledger itself.
func problemsOfLedger(ctx context.Context, l *ledger.Ledger, now ledger.Time) ([]Problem, error) {
	if fault := l.KnownWriteFault(now); fault != nil {
		return []Problem{{Kind: ProblemLedgerUnwritable, Cause: fault.Error()}}, nil //nolint:nilerr // the fault is the finding
	}
	disk, err := l.Disk(ctx, now)
	if !disk.IsFilling() {
		return nil, err
	}
	return []Problem{{Kind: ProblemDiskFilling, Cause: disk.String()}}, err
}

// problemsOfHooks gathers the problems that many of a receiver's hooks have alike.
func (r Receiver) problemsOfHooks() (problems []Problem) {
	var byKind [ProblemNothingRead][]Problem
	for _, hook := range r.WorstFirst {
		for _, p := range hook.Problems {
			// When runs have stopped, every hook is stale, and that has been said.
			if !p.isHidden && (p.Kind != ProblemStale || !r.LastOld) {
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
		shared.Unwanted = Scope{}
		for _, p := range alike {
			shared.Count += p.Count
			if len(shared.Unwanted.HookIDs) < mostUnwantedHooks {
				shared.Unwanted.HookIDs = append(shared.Unwanted.HookIDs, p.Unwanted.HookIDs...)
			}
		}
		problems = append(problems, shared)
	}
	return problems
}

// ProblemsOfHook lists one hook's problems, with those of the runs that read it, the most urgent first.
func (f Fleet) ProblemsOfHook(ctx context.Context, hook *Hook) ([]Problem, error) {
	problems := slices.Clone(hook.Problems)
	for _, receiver := range f.Receivers {
		if receiver.Name == hook.Receiver {
			problems = append(problems, receiver.Problems...)
		}
	}
	return rankProblems(ctx, f.Chosen.Ledger, problems)
}

// rankProblems sorts the problems that are worth showing, and gives those about failed deliveries their cause.
func rankProblems(ctx context.Context, l *ledger.Ledger, problems []Problem) (_ []Problem, err error) {
	problems = slices.DeleteFunc(problems, func(p Problem) bool { return p.isHidden })
	for i, p := range problems {
		if p.Kind != ProblemHookDown && p.Kind != ProblemExpiring && p.Kind != ProblemPending {
			continue
		}
		problems[i].Cause, err = l.LatestCause(ctx, p.hookID)
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(problems, mostUrgentFirst)
	return problems, nil
}

func mostUrgentFirst(a, b Problem) int {
	// Without a ledger, nothing else can be mended.
	if a.NeedsPerson() != b.NeedsPerson() || a.Kind == ProblemLedgerUnwritable || b.Kind == ProblemLedgerUnwritable {
		return cmp.Compare(a.Kind, b.Kind)
	}
	return cmp.Or(CompareDeadlines(a.LossAt, b.LossAt), cmp.Compare(a.Kind, b.Kind))
}
