package reconciler_test

// This file holds the rules that TestThePromise checks, each with all of its exceptions.

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const githubKeeps = 3 * day

func (t *transcript) check() error {
	err := errors.Join(
		t.stateErr,
		t.checkErrors(),
		t.checkRequestsKeepToFlags(),
		t.checkForce(),
		t.checkRunsByHand(),
		t.checkArrivalOrGap(),
		t.checkGapsAreReal(),
		t.checkCuesAreRare(),
	)
	if t.scenario.Inbox {
		return errors.Join(err, t.checkForwards())
	}
	return errors.Join(err,
		t.checkReplays(),
		t.checkNoRepeatAfterSuccess(),
		t.checkDeadReceiverIsSpared(),
		t.checkTimeoutLimits(),
		t.checkOrder(),
	)
}

// checkErrors holds that a run reports a wrong clock, and otherwise fails only by a mishap, by --force or by refused replays.
func (t *transcript) checkErrors() error {
	for _, run := range t.runs {
		switch {
		case run.hasWrongClock() && run.err == nil:
			return fmt.Errorf("%s reported no error", run)
		case run.hasWrongClock(), run.err == nil, run.has(flagForce):
		case t.scenario.Replays && strings.Contains(run.err.Error(), "the receiver is up, but took none of"):
		default:
			return fmt.Errorf("%s failed: %w", run, run.err)
		}
	}
	return nil
}

// checkRequestsKeepToFlags holds that a run sends nothing that its flags leave out, or that is dismissed.
func (t *transcript) checkRequestsKeepToFlags() error {
	for _, run := range t.runs {
		requested := slices.Concat(t.attempts.in(run), t.forwards.in(run))
		if run.has(flagDryRun) && len(requested) > 0 || run.has(flagLimit) && len(requested) > run.options.Limit {
			return fmt.Errorf("%s made %d requests", run, len(requested))
		}
		for _, a := range requested {
			// A dismissal is of what is owed, and --force also sends what has arrived.
			mayHaveSettled := slices.ContainsFunc(t.attempts.of(a.event), func(b playedAttempt) bool { return b.run != run && (b.got2xx() || b.wasStored()) })
			switch {
			case run.options.Direct && a.route == byGitHub:
				return fmt.Errorf("%s asked GitHub for %s", run, a.event)
			case leavesOut(run, a.event, run.began.Add(-time.Second)) && !t.gotThroughInRange(run, a.event):
				return fmt.Errorf("%s requested %s, which its flags leave out", run, a.event)
			case a.event.wasDismissedIn(run) && (!run.has(flagForce) || !mayHaveSettled):
				return fmt.Errorf("%s requested %s, which was dismissed", run, a.event)
			}
		}
	}
	return nil
}

// checkForce holds that --force has GitHub send each event of the log that it names once, oldest first, or reports an error.
func (t *transcript) checkForce() error {
	for _, run := range t.runs {
		if !run.has(flagForce) {
			continue
		}
		sent := slices.Concat(t.attempts.in(run), t.forwards.in(run))
		for i, a := range sent {
			if a.route != byGitHub && a.route != byDirect || i > 0 && a.event.number <= sent[i-1].event.number {
				return fmt.Errorf("%s sent %s twice, out of order or not by GitHub", run, a.event)
			}
		}
		if run.err != nil || run.Mishap != noMishap || run.has(flagDryRun) {
			continue
		}
		for _, e := range t.events {
			isInLog := !t.wasHiddenFromARun(e) && run.ended.Sub(e.at) < run.options.Window
			if run.names(e) && isInLog && len(sent.of(e)) == 0 {
				return fmt.Errorf("%s did not send %s, and reported no error", run, e)
			}
		}
	}
	return nil
}

// checkRunsByHand holds that only a named receiver's own runs change its hook's policy, and that it keeps the hook for a day.
func (t *transcript) checkRunsByHand() error {
	var claimedAt time.Time
	for _, run := range t.runs {
		mustLeaveHook := run.Role == overrides || run.Role == withoutFile && run.ended.Sub(claimedAt) < day
		switch {
		case t.scenario.Named && run.isUsual() && run.after.Receiver == "":
			return fmt.Errorf("%s did not claim its hook", run)
		case t.scenario.Named && run.isUsual():
			claimedAt = run.began
		case mustLeaveHook && (run.after.Receiver != run.before.Receiver || run.after.Policy != run.before.Policy):
			return fmt.Errorf("%s changed the hook from %+v to %+v", run, run.before, run.after)
		}
	}
	return nil
}

// checkReplays holds that only what has expired is replayed, and that a saved payload stays a gap only if its replays have failed.
func (t *transcript) checkReplays() error {
	replays := t.attempts.where(playedAttempt.isReplay)
	for _, a := range replays {
		if a.run.Mishap != fastClock && a.run.ended.Sub(a.event.at) < a.run.options.Window-time.Second {
			return fmt.Errorf("%s replayed %s, which GitHub still had", a.run, a.event)
		}
	}
	lastRun := t.runs[len(t.runs)-1]
	for _, e := range t.events {
		tries := replays.of(e)
		isGivenUp := len(tries) >= t.lowestCap() || slices.ContainsFunc(tries, func(a playedAttempt) bool { return a.run.takesAsFinal(a) })
		if e.gap != "" && e.saved && lastRun.began.Sub(e.at) > githubKeeps && !isGivenUp {
			return fmt.Errorf("%s is a gap, though its payload is saved and only %d replays failed", e, len(tries))
		}
	}
	return nil
}

// lowestCap is the fewest redeliveries after which some run gave up.
func (t *transcript) lowestCap() int {
	if slices.ContainsFunc(t.runs, func(run *playedRun) bool { return run.has(flagOneRedelivery) }) {
		return 1
	}
	return t.scenario.MaxRedeliveries
}

// leavesOut reports whether a run's flags exclude an event at a time.
func leavesOut(run *playedRun, e *playedEvent, now time.Time) bool {
	if run.has(flagForce) {
		return !run.names(e)
	}
	return run.has(flagSince) && now.Sub(e.at) > time.Hour || filtersOut(run, e, now)
}

// filtersOut reports whether a run's flags other than --since and --force exclude an event at a time.
func filtersOut(run *playedRun, e *playedEvent, now time.Time) bool {
	wantsOneHour := run.has(flagShortWindow) && !run.outlivesWindow() || run.has(flagMaxAge)
	return wantsOneHour && now.Sub(e.at) > time.Hour ||
		run.has(flagSkipIssues) && e.name == "issues" ||
		run.has(flagGUID) && !run.names(e)
}

// gotThroughInRange reports whether --since takes in an older event because it got through in that hour: an earlier backup lacks it too.
func (t *transcript) gotThroughInRange(run *playedRun, e *playedEvent) bool {
	began := run.began.Add(-time.Second)
	if !run.has(flagSince) || run.has(flagForce) || filtersOut(run, e, began) {
		return false
	}
	return slices.ContainsFunc(slices.Concat(t.attempts.of(e), t.forwards.of(e)), func(a playedAttempt) bool {
		return a.run != run && a.got2xx() && !a.at.After(run.began) && began.Sub(a.at) <= time.Hour
	})
}

// checkArrivalOrGap holds that every event reaches the receiver or is named in a gap.
func (t *transcript) checkArrivalOrGap() error {
	for _, e := range t.events {
		at := ledger.At(e.at)
		inBlindGap := slices.ContainsFunc(slices.Concat(t.blind, t.dismissedBlind), func(g ledger.BlindGap) bool { return g.From <= at && at <= g.To })
		switch {
		case e.place > 0, e.gap != "", inBlindGap, e.isDismissed:
		case t.wasTakenOnTrust(e), t.wasSkippedAndPruned(e), t.wasDismissedAndForgotten(e):
		case t.wasHiddenFromARun(e) && !t.wasSearchedFor(e, e.at.Add(githubKeeps)):
		default:
			return fmt.Errorf("%s neither arrived nor is in a gap", e)
		}
	}
	return nil
}

// wasTakenOnTrust reports whether a replay, or a run that is free to ignore the receipts, could have settled an event by a false 2xx.
func (t *transcript) wasTakenOnTrust(e *playedEvent) bool {
	false2xx := t.attempts.of(e).where(playedAttempt.wasSwallowed)
	if t.scenario.Inbox {
		false2xx = t.attempts.of(e).where(playedAttempt.got2xx) // the inbox's answer says nothing of the receiver
	}
	return slices.ContainsFunc(false2xx, playedAttempt.isReplay) || len(false2xx) > 0 && slices.ContainsFunc(t.runs, func(run *playedRun) bool {
		isByHand := run.Role == overrides || run.Role == withoutFile && run.after.Receiver != ""
		mayTrust := run.has(flagReceiptsNone) && !isByHand || !run.checksReceipts() && t.haveReceiptsLapsedBy(run)
		return mayTrust && !run.has(flagDryRun) && !run.ended.Before(false2xx.last().visibleAt)
	})
}

// haveReceiptsLapsedBy reports whether no usual pass has used the receiver's table for a whole window before a run.
func (t *transcript) haveReceiptsLapsedBy(run *playedRun) bool {
	return !slices.ContainsFunc(t.runs[:slices.Index(t.runs, run)], func(earlier *playedRun) bool {
		return earlier.isUsual() && run.ended.Sub(earlier.began) < githubKeeps
	})
}

// wasDismissedAndForgotten reports whether an undo could come too late: a run prunes an event that is dismissed, expired and older than --keep.
func (t *transcript) wasDismissedAndForgotten(e *playedEvent) bool {
	return slices.ContainsFunc(t.runs, func(run *playedRun) bool {
		return run.began.Sub(e.at) > max(run.options.Window, run.options.Keep) && e.wasDismissedIn(run)
	})
}

// wasSkippedAndPruned reports whether a run skipped an expired event that was older than --keep, by a filter that an earlier run also had.
// That is taken for the hook's usual filter.
func (t *transcript) wasSkippedAndPruned(e *playedEvent) bool {
	for i, run := range t.runs {
		skips := leavesOut(run, e, run.began) || slices.ContainsFunc(t.attempts.of(e), run.takesAsFinal)
		isUsualFilter := slices.ContainsFunc(t.runs[:i], func(earlier *playedRun) bool {
			return reflect.DeepEqual(earlier.options.Policy, run.options.Policy)
		})
		if run.began.Sub(e.at) > max(githubKeeps, run.options.Keep) && skips && isUsualFilter {
			return true
		}
	}
	return false
}

// wasHiddenFromARun reports whether a run read the log after an event, and before its row appeared.
func (t *transcript) wasHiddenFromARun(e *playedEvent) bool {
	appeared := t.attempts.of(e)[0].visibleAt
	return slices.ContainsFunc(t.runs, func(run *playedRun) bool { return run.ended.After(e.at) && run.began.Before(appeared) })
}

// wasSearchedFor reports whether, up to a time, a usual pass came late enough to be sure to find an event's late row.
func (t *transcript) wasSearchedFor(e *playedEvent, by time.Time) bool {
	sureFrom := t.attempts.of(e)[0].visibleAt.Add(day)
	return slices.ContainsFunc(t.runs, func(run *playedRun) bool {
		return run.isUsual() && run.began.After(sureFrom) && !run.began.After(by)
	})
}

// checkGapsAreReal holds that a gap is no excuse: GitHub has dropped the delivery, or it has used up its redeliveries.
func (t *transcript) checkGapsAreReal() error {
	edge := t.ended.Add(time.Second - githubKeeps)
	for _, e := range t.events {
		failures := t.ownFailures(e, t.attempts)
		if t.scenario.Inbox {
			failures = len(slices.Concat(t.attempts, t.forwards).of(e).where(playedAttempt.isRedelivery))
		}
		canBeSent := e.at.After(edge) || len(t.forwards.of(e)) > 0
		if e.gap != "" && canBeSent && !e.dropped && failures < t.lowestCap() {
			return fmt.Errorf("%s is a gap (%s), though it can still be sent and it failed only %d times while the receiver was up", e, e.gap, failures)
		}
	}
	for _, gap := range t.blind {
		if gap.To > ledger.At(edge) {
			return fmt.Errorf("the blind gap from %s to %s can still be read", gap.From, gap.To)
		}
	}
	return nil
}

// checkNoRepeatAfterSuccess excepts --force, --retry-now before a success shows in the log, a replay if no pass saw it there,
// and a post whose answer was lost in a crash.
func (t *transcript) checkNoRepeatAfterSuccess() error {
	for i, a := range t.attempts {
		successes := t.attempts[:i].of(a.event).where(playedAttempt.succeeded)
		successes = successes.where(func(b playedAttempt) bool { return b.route == byGitHub || b.run.Mishap != crashAfterPost })
		if len(successes) == 0 || a.run.has(flagForce) || a.run.has(flagRetryNow) && successes[0].visibleAt.After(a.run.began) {
			continue
		}
		if a.isReplay() && !t.wasReadInTime(successes[0], a.run) {
			continue
		}
		return fmt.Errorf("%s sent %s again after it had got through", a.run, a.event)
	}
	return nil
}

// wasReadInTime reports whether a usual pass, up to some run, could learn of an attempt while the log still had it.
func (t *transcript) wasReadInTime(a playedAttempt, by *playedRun) bool {
	return a.route != byGitHub || slices.ContainsFunc(t.runs, func(run *playedRun) bool {
		return run.isUsual() && run.began.After(a.visibleAt) && run.began.Sub(a.at) < githubKeeps && !run.began.After(by.began)
	})
}

// checkDeadReceiverIsSpared holds a run to three requests if nothing got through from the log's newest row to the run's end.
func (t *transcript) checkDeadReceiverIsSpared() error {
	for _, run := range t.runs {
		isDead := true
		for _, a := range t.attempts {
			isLogged := a.run != run && a.route == byGitHub && !a.visibleAt.After(run.began)
			isBeforeEnd := a.run == run || a.at.Before(run.ended)
			if isLogged {
				isDead = true
			}
			// Nobody can tell which of two attempts a receipt is for, if the second timed out or got a 2xx.
			seemsStored := run.checksReceipts() && (a.timedOut() || a.got2xx()) && a.event.place > 0
			if isBeforeEnd && (run.seesSuccessIn(a) || seemsStored) {
				isDead = false
			}
		}
		requests := len(t.attempts.in(run))
		if isDead && requests > 3 {
			return fmt.Errorf("%s made %d requests to a dead receiver", run, requests)
		}
	}
	return nil
}

// checkTimeoutLimits holds that at most three redeliveries of an event time out while nothing gets through,
// or fewer if --max-redeliveries is lower. The exceptions are --retry-now, --force, and one probe in six hours under a higher cap.
func (t *transcript) checkTimeoutLimits() error {
	limit := min(3, t.scenario.MaxRedeliveries)
	type way struct {
		event *playedEvent
		route route
	}
	timeouts := map[way]int{}
	var lastProbe time.Time
	for _, a := range t.attempts {
		if t.showsReceiverUp(a) || a.isRedelivery() && a.run.takesAsFinal(a) {
			clear(timeouts)
			continue
		}
		if !a.isRedelivery() || !a.timedOut() {
			continue
		}
		timeouts[way{a.event, a.route}]++
		switch {
		case a.isReplay() && timeouts[way{a.event, a.route}] <= limit+t.scenario.MaxRedeliveries && t.logEndsInSuccess(a.run):
			// The log has no replays, so the receiver seems to be up, and these count as the event's own failures.
		case timeouts[way{a.event, a.route}] <= limit, a.run.has(flagRetryNow), a.run.has(flagForce):
		case t.scenario.MaxRedeliveries > limit && a.at.Sub(lastProbe) >= 6*time.Hour:
			lastProbe = a.at
		default:
			return fmt.Errorf("%s made %s time out %d times while nothing got through", a.run, a.event, timeouts[way{a.event, a.route}])
		}
	}
	return nil
}

func (t *transcript) logEndsInSuccess(run *playedRun) bool {
	logged := t.attempts.where(func(a playedAttempt) bool { return a.route == byGitHub && !a.visibleAt.After(run.began) })
	return len(logged) > 0 && t.showsReceiverUp(logged.last())
}

// checkOrder holds that no redelivery is stored ahead of an older event that is recovered later.
func (t *transcript) checkOrder() error {
	overtaken := map[*playedEvent]bool{}
	for i, a := range t.attempts {
		wasHeld := slices.ContainsFunc(t.attempts[:i].of(a.event), func(b playedAttempt) bool { return b.reply.Stored })
		if !a.isRedelivery() {
			continue
		}
		isFirstStored := a.reply.Stored && !wasHeld
		seemsRecovered := a.wasSwallowed() && t.wasTakenOnTrust(a.event) || wasHeld
		for _, older := range t.events[:a.event.number-1] {
			if a.isJobAheadOf(older) {
				continue // and that excuses nothing else
			}
			overtaken[older] = overtaken[older] || seemsRecovered
			if !isFirstStored || older.place < a.event.place {
				continue
			}
			if !t.mayOvertake(a, older, t.attempts[:i], overtaken[older]) {
				return fmt.Errorf("%s sent %s ahead of %s", a.run, a.event, older)
			}
			overtaken[older] = true
		}
	}
	return nil
}

// isJobAheadOf reports whether an attempt is of a job that somebody is waiting for, and an older event is no such job and has six hours left.
func (a playedAttempt) isJobAheadOf(older *playedEvent) bool {
	isWaitedFor := func(e *playedEvent, at time.Time) bool { return e.name == queuedJob && at.Sub(e.at) < day }
	left := a.run.options.Window - a.at.Sub(older.at)
	return isWaitedFor(a.event, a.run.began.Add(-time.Second)) && !isWaitedFor(older, a.at.Add(time.Second)) && (left > 6*time.Hour-time.Second || left < 0)
}

// mayOvertake lists every reason for which a redelivery may arrive ahead of an older event.
func (t *transcript) mayOvertake(a playedAttempt, older *playedEvent, before playedAttempts, overtakenBefore bool) bool {
	run := a.run
	ofOlder := before.of(older)
	redeliveries := ofOlder.where(playedAttempt.isRedelivery)
	timeouts := redeliveries.where(playedAttempt.timedOut)
	inRun := before.in(run)
	logged := ofOlder.where(func(b playedAttempt) bool { return !b.visibleAt.After(run.began) })
	switch {
	case run.has(flagNewestFirst), leavesOut(run, older, a.at.Add(time.Second)), older.wasDismissedIn(run), slices.ContainsFunc(logged, run.takesAsFinal):
		// The operator asked for it.
	case len(logged) == 0, t.wasHiddenFromARun(older) && older.late > 0 && !t.wasSearchedFor(older, run.began):
		// The older one's row is late.
	case slices.ContainsFunc(ofOlder, playedAttempt.wasSwallowed) && !isKnownMissing(run, ofOlder):
		// The older one got a 2xx, and its receipt may yet come.
	case run.ended.Sub(older.at) > run.options.Window && !slices.Contains(run.saved, older):
		// The older one has expired, and its payload was not saved yet.
	case len(inRun.of(older)) > 0:
		// The older one went first in this run, and failed.
	case overtakenBefore && len(redeliveries) > 0, t.ownFailures(older, before) >= min(3, t.lowestCap()):
		// The older one looks like poison, or has used up its redeliveries.
	case t.lostRequestsBefore(run) > 1, t.lostRequestsBefore(run) > 0 && overtakenBefore:
		// Others wait for a lost request, but not if it is lost again, or the order is already broken.
	case len(timeouts) >= min(3, t.lowestCap()):
		// The limit on timeouts outranks order.
	case !a.isReplay() && slices.Contains(run.saved, older) && run.began.Sub(older.at) > run.options.Window && onlyFailedReplays(inRun):
		// The URL or the secret for replays may be wrong, so redelivery goes on.
	case mayBeLastProbe(a, before):
		// The third probe goes out of order, in case the first two are poison.
	default:
		return false
	}
	return true
}

// mayBeLastProbe reports whether a request follows two that failed, or two whose outcomes the log does not show yet
// if the first of those has been refused before: for hours, or with another answer than this event got.
func mayBeLastProbe(a playedAttempt, before playedAttempts) bool {
	probes := before.in(a.run)
	if len(probes) != 2 {
		return false
	}
	if probes[0].failed() && probes[1].failed() {
		return true
	}
	logged := before.where(func(b playedAttempt) bool { return !b.visibleAt.After(a.at) })
	refusals := logged.of(probes[0].event).where(func(b playedAttempt) bool { return b.isRedelivery() && b.failed() })
	if len(refusals) == 0 || !probes[0].visibleAt.After(a.at) {
		return false
	}
	return a.at.Sub(refusals[0].at) >= 6*time.Hour || logged.of(a.event).last().reply.Code != refusals.last().reply.Code
}

func (t *transcript) lostRequestsBefore(run *playedRun) int {
	count := 0
	for _, earlier := range t.runs[:slices.Index(t.runs, run)] {
		if earlier.Mishap == crashBeforePost {
			count++
		}
	}
	return count
}

// isKnownMissing reports whether a run can tell that the 2xx among an event's attempts were false.
func isKnownMissing(run *playedRun, attempts playedAttempts) bool {
	last := attempts.where(playedAttempt.wasSwallowed).last()
	return run.checksReceipts() && run.began.Sub(last.at) > run.options.Grace && !last.visibleAt.After(run.began)
}

// onlyFailedReplays reports whether a run has tried three or more replays, and none has worked.
func onlyFailedReplays(inRun playedAttempts) bool {
	replays := inRun.where(playedAttempt.isReplay)
	return len(replays) >= 3 && len(replays.where(playedAttempt.failed)) == len(replays)
}
