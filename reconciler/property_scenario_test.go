package reconciler_test

// This file draws the scenarios of TestThePromise. Rapid shrinks each choice toward the first in its list.

import (
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// scenario is some days in the life of a few hooks.
type scenario struct {
	Hooks           int
	MaxRedeliveries int
	Receipts        bool // the usual passes check the receiver's own table
	Replays         bool // they save payloads, and replay them once they have expired
	Direct          bool // they also send directly what has not expired
	Watched         bool // between them
	Named           bool // they are those of a named receiver
	Inbox           bool // GitHub delivers to hookmend's inbox, and the receiver is its destination
	Lag             time.Duration
	WholeSeconds    bool
	ListsExpired    bool
	Never304        bool
	Steps           []step
}

// step is a change in the receivers, some events, some time, perhaps a command, and then some runs.
type step struct {
	Behaviours []behaviour // one for each hook
	Events     []string    // sent to each hook
	Late       time.Duration
	Buried     bool // by pages of good deliveries
	Length     time.Duration
	Command    command
	Runs       []runPlan
}

const queuedJob = "workflow_job.queued"

// command is what an operator does between runs.
type command string

const (
	noCommand        command = ""
	dismissTwo       command = "dismiss two events"
	dismissGaps      command = "dismiss --gaps"
	dismissBefore    command = "dismiss --before 10m"
	undoDismissals   command = "dismiss --undo, for every dismissal"
	retryDeadLetters command = "outbox retry --all"
	dropDeadLetters  command = "outbox drop --all"
)

// behaviour is how a receiver answers during a step.
type behaviour string

const (
	isUp          behaviour = "up"
	isUnreachable behaviour = "unreachable"
	isBroken      behaviour = "answers 500"
	flaps         behaviour = "flaps"
	diesHalfway   behaviour = "dies after two redeliveries"
	refusesIssues behaviour = "answers 403 to issues"
	worksTooLong  behaviour = "times out after doing the work"
	hangs         behaviour = "times out and does nothing"
	swallows      behaviour = "answers 200 and does nothing"
)

// runPlan is one run: its flags, and what goes wrong during it.
type runPlan struct {
	Flags  []runFlag
	Role   role
	Mishap mishap
	// BadPage is the page of the log that the mishap badPages spoils first, and BadBody what it becomes.
	BadPage int
	BadBody string
	Pause   time.Duration // after it
	Times   int

	// These are set for a run that the watch has asked for.
	cue    reconciler.Cue
	cuedAt time.Time
}

func (r runPlan) has(f runFlag) bool { return slices.Contains(r.Flags, f) }

// role is how a run stands to a named receiver. Only a scenario that has one draws any but the first.
type role string

const (
	ownRun      role = "" // its flags are an edit to the receiver's file
	overrides   role = "by hand, with the file"
	withoutFile role = "by hand, without the file"
)

type runFlag string

const (
	flagDryRun         runFlag = "--dry-run"
	flagShortWindow    runFlag = "--window 1h"
	flagShortKeep      runFlag = "--keep 1h"
	flagSkipIssues     runFlag = "--skip-event issues"
	flagMaxAge         runFlag = "--max-age 1h"
	flagReceiptsNone   runFlag = "--receipts none"
	flagForgetReceipts runFlag = "without the usual receipts"
	flagLimit          runFlag = "--limit 2"
	flagTimeout        runFlag = "--timeout 2.5s"
	flagFinal403       runFlag = "--final-status 403"
	flagFinalTimeout   runFlag = "--final-status timeout"
	flagNewestFirst    runFlag = "--newest-first"
	flagSince          runFlag = "--since 1h"
	flagRetryNow       runFlag = "--retry-now"
	flagGUID           runFlag = "--guid of the newest event"
	flagForce          runFlag = "--force, and --guid of two events of each hook"
	flagOneRedelivery  runFlag = "--max-redeliveries 1"
)

// apply sets a flag. guids names some events, and its last is the newest.
func (f runFlag) apply(o *options, guids []string) {
	switch f {
	case flagDryRun:
		o.DryRun = true
	case flagShortWindow:
		o.Window = time.Hour
	case flagShortKeep:
		o.Keep = time.Hour
	case flagSkipIssues:
		o.Filter.SkipEvents = []string{"issues"}
	case flagMaxAge:
		o.Filter.MaxAges = []ledger.MaxAge{{Age: time.Hour}}
	case flagReceiptsNone:
		o.ReceiptSource = nil
		o.Receipts = reconciler.NoReceipts
	case flagForgetReceipts:
		o.ReceiptSource = nil
	case flagLimit:
		o.Limit = 2
	case flagTimeout:
		o.Timeout = 2500 * time.Millisecond
	case flagFinal403:
		o.Filter.FinalStatuses = append(o.Filter.FinalStatuses, "403")
	case flagFinalTimeout:
		o.Filter.FinalStatuses = append(o.Filter.FinalStatuses, "timeout")
	case flagNewestFirst:
		o.NewestFirst = true
	case flagSince:
		o.Since = time.Now().Add(-time.Hour)
	case flagRetryNow:
		o.RetryNow = true
	case flagGUID:
		o.GUIDs = guids[len(guids)-1:]
	case flagForce:
		o.GUIDs = guids
		o.Force = true
	case flagOneRedelivery:
		o.MaxRedeliveries = 1
	}
}

type mishap string

const (
	noMishap        mishap = ""
	badPages        mishap = "bad pages"
	fastClock       mishap = "a clock 20 days fast"
	slowClock       mishap = "a clock 2 hours slow"
	crashBeforePost mishap = "a crash before its first request is sent"
	crashAfterPost  mishap = "a crash after its first request is sent"
)

func drawOne[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

var anyScenario = rapid.Custom(func(t *rapid.T) scenario {
	s := scenario{
		Hooks:           drawOne(t, "hooks", 1, 2, 3),
		MaxRedeliveries: drawOne(t, "max redeliveries", 10, 4, 2, 1),
		Receipts:        rapid.Bool().Draw(t, "receipts"),
		Lag:             drawOne(t, "lag", 0, 3*time.Second, 3*time.Minute, 12*time.Minute),
		WholeSeconds:    rapid.Bool().Draw(t, "whole seconds"),
		ListsExpired:    rapid.Bool().Draw(t, "lists expired"),
		Never304:        rapid.Bool().Draw(t, "never 304"),
		Watched:         rapid.Bool().Draw(t, "watched"),
	}
	switch drawOne(t, "other route", "none", "replay", "inbox", "direct") {
	case "direct":
		s.Replays, s.Direct = true, true
	case "replay":
		s.Replays = true
	case "inbox":
		s.Inbox = true
		s.Receipts = true
	}
	s.Named = s.Inbox || rapid.Bool().Draw(t, "named") // only a file can give a receiver a destination
	s.Steps = rapid.SliceOfN(anyStep(s), 1, 14).Draw(t, "steps")
	return s
})

func anyStep(s scenario) *rapid.Generator[step] {
	anyBehaviour := rapid.SampledFrom([]behaviour{
		isUnreachable, isUp, swallows, isBroken, diesHalfway, refusesIssues, worksTooLong, flaps, hangs,
	})
	commands := []command{noCommand, noCommand, noCommand, undoDismissals, dismissTwo, dismissGaps, dismissBefore}
	lengths := []time.Duration{15 * time.Minute, time.Second, 2 * time.Hour, 7 * time.Hour, 40 * time.Hour}
	if s.Inbox {
		commands = append(commands, retryDeadLetters, dropDeadLetters)
	}
	if s.Replays {
		lengths = append(lengths, 66*time.Hour, 73*time.Hour) // a payload must be saved, and then expire
	}
	return rapid.Custom(func(t *rapid.T) step {
		return step{
			Behaviours: rapid.SliceOfN(anyBehaviour, s.Hooks, s.Hooks).Draw(t, "behaviours"),
			Events:     rapid.SliceOfN(rapid.SampledFrom([]string{"push", "issues", queuedJob}), 0, 8).Draw(t, "events"),
			Late:       drawOne(t, "late", 0, 0, 0, 0, 2*time.Minute, 50*time.Minute, 6*time.Hour),
			Buried:     drawOne(t, "buried", false, false, false, true),
			Length:     drawOne(t, "length", lengths...),
			Command:    drawOne(t, "command", commands...),
			Runs:       rapid.SliceOfN(anyRun(s), 0, 4).Draw(t, "runs"),
		}
	})
}

var anyFlag = rapid.SampledFrom([]runFlag{
	flagForgetReceipts, flagRetryNow, flagForce, flagShortWindow, flagShortKeep, flagSince, flagGUID, flagSkipIssues, flagMaxAge,
	flagReceiptsNone, flagLimit, flagTimeout, flagFinal403, flagFinalTimeout, flagNewestFirst, flagDryRun, flagOneRedelivery,
})

func anyRun(s scenario) *rapid.Generator[runPlan] {
	return rapid.Custom(func(t *rapid.T) runPlan { return drawRun(t, s) })
}

func drawRun(t *rapid.T, s scenario) runPlan {
	run := runPlan{Pause: drawOne(t, "pause", 5*time.Minute, time.Second, 20*time.Minute, time.Hour)}
	if rapid.Bool().Draw(t, "has flags") {
		run.Flags = rapid.SliceOfNDistinct(anyFlag, 1, 3, rapid.ID).Draw(t, "flags")
	}
	if s.Named {
		run.Role = drawOne(t, "role", ownRun, ownRun, overrides, withoutFile)
	}
	if s.Inbox && run.Role == ownRun && (run.has(flagReceiptsNone) || run.has(flagForgetReceipts)) {
		run.Role = overrides // a file cannot have a destination without receipts
	}
	if drawOne(t, "has a mishap", false, false, true) {
		run.Mishap = drawOne(t, "mishap", badPages, fastClock, crashBeforePost, crashAfterPost, slowClock)
	}
	if run.Mishap == noMishap {
		run.Times = drawOne(t, "times", 1, 2, 1, 5)
	}
	if run.Mishap == badPages {
		run.BadPage = drawOne(t, "bad page", 0, 1, 2)
		run.BadBody = drawOne(t, "bad body", fakegithub.BadBodies...)
	}
	return run
}
