package reconciler

import (
	"errors"
	"reflect"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// This file settles whether a pass pulls its hook, and from when.

// firstPullOf returns when a receiver began to pull, or zero.
func firstPullOf(receiver string, known []ledger.Hook) (first ledger.Time) {
	for _, hook := range known {
		if policy, _ := ledger.PolicyOf(hook); hook.Receiver == receiver { // the hook's own pass tells of an error
			first = ledger.Earliest(first, policy.PulledFrom)
		}
	}
	return first
}

// refusalToSwitch keeps a run by hand from changing whether a schedule's hook is pulled.
// What is pulled counts as having arrived, and so does a 2xx that is not pulled, so either change would lose events.
func (p *pass) refusalToSwitch() error {
	options := p.run.options
	stored, err := ledger.PolicyOf(p.hook)
	mayBeByHand := options.Receiver.Name == "" && !options.Receiver.Scheduled
	switch {
	case err != nil, p.hook.Policy == "", stored.Pulls() == options.Pull.IsOn, p.followsStoredPull():
		return nil //nolint:nilerr // preparePull tells of it
	case p.role == byHand:
		return errors.New("its scheduled runs do not pull it, so this run did not: give it a ledger of its own with --ledger, or use listen")
	case mayBeByHand && p.hook.Reading.HasRegularPasses(p.now()):
		return errors.New("its regular passes differ from this run in --pull, so it was left alone: give this run a ledger of its own with --ledger. " +
			"If the schedule itself has changed, it takes over once two passes have been missed")
	}
	return nil
}

// followsStoredPull reports whether the pass pulls if the hook's usual passes do, although it was not told to.
func (p *pass) followsStoredPull() bool {
	return !p.run.options.Pull.IsOn && (p.role == byHand || p.run.options.Narrow())
}

// preparePull settles whether the pass pulls, and from when. It reports whether the hook was not pulled before.
func (p *pass) preparePull() (starts bool, err error) {
	wanted := p.run.options.Pull
	p.rules.PulledFrom = 0
	if !wanted.IsOn && !p.followsStoredPull() {
		return false, nil
	}
	stored, err := ledger.PolicyOf(p.hook)
	if err != nil {
		return false, err
	}
	if p.followsStoredPull() || stored.Pulls() && (p.role == byHand || p.run.options.Narrow()) {
		p.rules.PulledFrom = stored.PulledFrom
		return false, nil
	}
	p.rules.PulledFrom, err = p.startOfPull(stored)
	if !wanted.From.IsZero() {
		p.rules.PulledFrom = min(p.rules.PulledFrom, p.inLogTime(wanted.From))
	}
	return !stored.Pulls(), err
}

func (p *pass) startOfPull(stored ledger.Policy) (start ledger.Time, err error) {
	start, readTo := p.inLogTime(p.run.began), p.hook.Reading.Coverage.To
	switch began := p.run.pullBegan; {
	case p.hook.Policy == "" && began > 0 && ledger.At(p.found.GitHub.UpdatedAt) > began:
		return began, nil // it can take an hour to notice a fleet's new hook
	case p.hook.Policy == "":
		return start, nil
	case stored.Pulls() && reflect.DeepEqual(stored.Filter, p.rules.Filter):
		return stored.PulledFrom, nil
	case stored.Pulls(), start.Sub(readTo) < ledger.ClaimLifetime:
		start = readTo.Add(-stored.Grace)
	}
	// It takes over from redelivery, or from another filter: with all that is owed, but not with days of events that were left out.
	_, err = p.run.origin.Survey(p.ctx, p.hook, p.now(), func(e Entry) {
		if state := e.Summary(); state == ledger.StatePending || state == ledger.StateGap {
			start = min(start, e.FirstAt)
		}
	})
	// Those events were not stored, so a start that is moved back must have the log read again.
	p.hook.Reading.Coverage.From, p.hook.Reading.Head.ETag = readTo, ""
	return max(start, stored.PulledFrom), err
}

// inLogTime is a time of this machine's by GitHub's clock, and errs on the early side.
func (p *pass) inLogTime(t time.Time) ledger.Time {
	const measuredTo = 2 * time.Second
	if skew, _ := p.run.clock.measuredSkew(); skew.Abs() > measuredTo {
		t = t.Add(skew - measuredTo)
	}
	return ledger.At(t)
}
