package reconciler_test

// This file holds what happened to one hook in a scenario of TestThePromise, as seen from outside the reconciler.

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/ledger"
)

// transcript keeps each of its lists oldest first.
type transcript struct {
	scenario scenario
	events   []*playedEvent
	attempts playedAttempts // at the hook's URL
	forwards playedAttempts // from the inbox to its destination
	runs     []*playedRun
	commands []string // each with its time
	blind    []ledger.BlindGap
	// dismissedBlind has the blind gaps that are still dismissed.
	dismissedBlind []ledger.BlindGap
	ended          time.Time
	// stateErr is the first disagreement between the stored states and the rule.
	stateErr error
}

type playedEvent struct {
	number      int
	guid, name  string
	at          time.Time
	late        time.Duration
	place       int // in the order in which the Sink stored deliveries; zero if it never did
	gap         ledger.GapKind
	saved       bool // its payload is in the ledger at the end
	dropped     bool // as a dead letter
	isDismissed bool
}

func (e *playedEvent) wasDismissedIn(run *playedRun) bool { return slices.Contains(run.dismissed, e) }

func (e *playedEvent) String() string { return fmt.Sprintf("event %d (%s)", e.number, e.name) }

// playedRun is a run as it bore on one hook.
type playedRun struct {
	runPlan
	options      options
	began, ended time.Time
	tookPart     bool  // it had a pass over this hook
	err          error // not kept after bad pages or a crash
	// before and after are the hook as the ledger had it.
	before, after ledger.Hook
	// dismissed and saved have the events that were so when it began.
	dismissed, saved []*playedEvent
	// inherited has the flags that a run without the file must take from the hook's receiver.
	inherited []runFlag
}

func (r *playedRun) has(f runFlag) bool { return r.runPlan.has(f) || slices.Contains(r.inherited, f) }

func (r *playedRun) names(e *playedEvent) bool { return slices.Contains(r.options.GUIDs, e.guid) }

// outlivesWindow reports whether the run has a route that needs no GitHub.
func (r *playedRun) outlivesWindow() bool {
	return r.options.Replay != nil || r.options.Destination != ""
}

func (r *playedRun) hasWrongClock() bool { return r.Mishap == fastClock || r.Mishap == slowClock }

func (r *playedRun) String() string {
	return fmt.Sprintf("the run of %s %q %s %s (on cue %t, a knock %t)",
		r.began.UTC().Format(time.StampMilli), slices.Concat(r.Flags, r.inherited), r.Role, r.Mishap, r.cue.IsGiven(), r.cue.IsKnock())
}

func (r *playedRun) isUsual() bool {
	return len(r.Flags) == 0 && r.Role == ownRun && r.Mishap == noMishap && !r.cue.IsGiven()
}

func (r *playedRun) checksReceipts() bool { return r.options.ReceiptSource != nil }

func (r *playedRun) takesAsFinal(a playedAttempt) bool {
	return r.has(flagFinal403) && a.reply.Code == http.StatusForbidden || r.has(flagFinalTimeout) && a.timedOut()
}

// seesSuccessIn reports whether the run may take an attempt to show that the receiver was up.
func (r *playedRun) seesSuccessIn(a playedAttempt) bool {
	if r.checksReceipts() && !a.isReplay() {
		return a.reply.Stored || r.takesAsFinal(a)
	}
	return a.got2xx() || r.takesAsFinal(a)
}

// route is the way by which a request came to the Sink.
type route string

const (
	byGitHub route = ""
	byReplay route = "replay"
	byDirect route = "direct"
	byOutbox route = "outbox"
)

type playedAttempt struct {
	route         route
	event         *playedEvent
	run           *playedRun // that requested it; nil for a first attempt, and for what the outbox sends unasked
	at, visibleAt time.Time
	reply         fakegithub.Reply
}

func (a playedAttempt) isRedelivery() bool { return a.run != nil }
func (a playedAttempt) isReplay() bool     { return a.route == byReplay }
func (a playedAttempt) got2xx() bool       { return a.reply.Code == http.StatusOK }
func (a playedAttempt) timedOut() bool     { return a.reply.Code == http.StatusGatewayTimeout }
func (a playedAttempt) succeeded() bool    { return a.got2xx() && a.reply.Stored }
func (a playedAttempt) failed() bool       { return !a.succeeded() }
func (a playedAttempt) wasStored() bool    { return a.reply.Stored }
func (a playedAttempt) wasSwallowed() bool { return a.got2xx() && !a.reply.Stored }

type playedAttempts []playedAttempt

func (all playedAttempts) where(keep func(playedAttempt) bool) playedAttempts {
	return slices.DeleteFunc(slices.Clone(all), func(a playedAttempt) bool { return !keep(a) })
}

func (all playedAttempts) of(e *playedEvent) playedAttempts {
	return all.where(func(a playedAttempt) bool { return a.event == e })
}

func (all playedAttempts) in(run *playedRun) playedAttempts {
	return all.where(func(a playedAttempt) bool { return a.run == run })
}

func (all playedAttempts) last() playedAttempt { return all[len(all)-1] }

// showsReceiverUp reports whether any run could take an attempt to show that the receiver was up.
func (t *transcript) showsReceiverUp(a playedAttempt) bool {
	return a.got2xx() || t.scenario.Receipts && a.timedOut() && a.event.place > 0
}

// ownFailures counts an event's redeliveries that failed although the receiver had been up since its attempt before.
// The ledger cannot order what has the same time, so a success at the very moment of an attempt counts for that one, and not for the next.
func (t *transcript) ownFailures(e *playedEvent, attempts playedAttempts) int {
	successes := attempts.where(func(a playedAttempt) bool { return a.event != e && t.showsReceiverUp(a) })
	count := 0
	var previousAt time.Time
	for _, a := range attempts.of(e) {
		wasUp := slices.ContainsFunc(successes, func(b playedAttempt) bool { return b.at.After(previousAt) && !b.at.After(a.at) })
		if a.isRedelivery() && a.failed() && wasUp {
			count++
		}
		previousAt = a.at
	}
	return count
}

// String lists the commands, the runs and the attempts.
func (t *transcript) String() string {
	lines := slices.Clone(t.commands)
	for _, run := range t.runs {
		lines = append(lines, fmt.Sprintf("%s   %s", run.began.UTC().Format(time.StampMilli), run))
	}
	for _, a := range slices.Concat(t.attempts, t.forwards) {
		lines = append(lines, fmt.Sprintf("%s %s %s: %d, stored %t, redelivery %t, logged after %s",
			a.at.UTC().Format(time.StampMilli), a.event, a.route, a.reply.Code, a.reply.Stored, a.isRedelivery(), a.visibleAt.Sub(a.at)))
	}
	slices.SortStableFunc(lines, func(a, b string) int {
		return strings.Compare(a[:len(time.StampMilli)], b[:len(time.StampMilli)])
	})
	return "\n" + strings.Join(lines, "\n")
}
