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
	attempts playedAttempts
	runs     []*playedRun
	blind    []ledger.BlindGap
	ended    time.Time
}

type playedEvent struct {
	number     int
	guid, name string
	at         time.Time
	late       time.Duration
	place      int // in the order in which the Sink stored deliveries; zero if it never did
	gap        ledger.GapKind
}

func (e *playedEvent) String() string { return fmt.Sprintf("event %d (%s)", e.number, e.name) }

type playedRun struct {
	runPlan
	options      options
	began, ended time.Time
	err          error // not kept after bad pages or a crash
}

func (r *playedRun) String() string {
	return fmt.Sprintf("the run of %s %q %s", r.began.UTC().Format(time.StampMilli), r.Flags, r.Mishap)
}

func (r *playedRun) isUsual() bool { return len(r.Flags) == 0 && r.Mishap == noMishap }

func (r *playedRun) checksReceipts() bool { return r.options.ReceiptSource != nil }

func (r *playedRun) takesAsFinal(a playedAttempt) bool {
	return r.has(flagFinal403) && a.reply.Code == http.StatusForbidden || r.has(flagFinalTimeout) && a.timedOut()
}

// seesSuccessIn reports whether the run may take an attempt to show that the receiver was up.
func (r *playedRun) seesSuccessIn(a playedAttempt) bool {
	if r.checksReceipts() {
		return a.reply.Stored || r.takesAsFinal(a)
	}
	return a.got2xx() || r.takesAsFinal(a)
}

type playedAttempt struct {
	event         *playedEvent
	run           *playedRun // that requested it; nil for a first attempt
	at, visibleAt time.Time
	reply         fakegithub.Reply
}

func (a playedAttempt) isRedelivery() bool { return a.run != nil }
func (a playedAttempt) got2xx() bool       { return a.reply.Code == http.StatusOK }
func (a playedAttempt) timedOut() bool     { return a.reply.Code == http.StatusGatewayTimeout }
func (a playedAttempt) succeeded() bool    { return a.got2xx() && a.reply.Stored }
func (a playedAttempt) failed() bool       { return !a.succeeded() }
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
func (t *transcript) ownFailures(e *playedEvent, attempts playedAttempts) int {
	count := 0
	wasUp := false
	for _, a := range attempts {
		if a.event != e {
			wasUp = wasUp || t.showsReceiverUp(a)
			continue
		}
		if a.isRedelivery() && a.failed() && wasUp {
			count++
		}
		wasUp = false
	}
	return count
}

// String lists the runs and the attempts.
func (t *transcript) String() string {
	var lines []string
	for _, run := range t.runs {
		lines = append(lines, fmt.Sprintf("%s   %s", run.began.UTC().Format(time.StampMilli), run))
	}
	for _, a := range t.attempts {
		lines = append(lines, fmt.Sprintf("%s %s: %d, stored %t, redelivery %t, logged after %s",
			a.at.UTC().Format(time.StampMilli), a.event, a.reply.Code, a.reply.Stored, a.isRedelivery(), a.visibleAt.Sub(a.at)))
	}
	slices.SortStableFunc(lines, func(a, b string) int {
		return strings.Compare(a[:len(time.StampMilli)], b[:len(time.StampMilli)])
	})
	return "\n" + strings.Join(lines, "\n")
}
