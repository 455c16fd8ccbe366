package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/ledger"
)

// ReplayFunc sends a saved payload straight to the receiver. It returns the status code of the answer, or zero if there
// was none, and an error unless that was a 2xx. The error of a timeout wraps context.DeadlineExceeded.
type ReplayFunc func(ctx context.Context, hook ledger.Hook, d ledger.Delivery, payload ledger.Payload) (code int, err error)

// gap is an expired delivery whose payload is saved, with the earlier tries to replay it.
type gap struct {
	Entry
	tries replayTries
}

// gapReplay is a pass's replaying of expired gaps. They are older than anything that GitHub still has, so they go first.
type gapReplay struct {
	gaps []gap // oldest first
	// tried has the deliveries that this pass has replayed without success.
	tried map[int64]bool
	// probed is set once the pass has used gaps as probes.
	probed  bool
	lastErr error
}

// oneURLForReplay returns the URL of the hooks whose gaps a run may replay. One receiver must not be handed,
// and be taken to have settled, what was meant for another.
func oneURLForReplay(passes []*pass) (string, error) {
	var urls []string
	for _, p := range passes {
		if p.presence != gone && !slices.Contains(urls, p.found.Hook.URL) {
			urls = append(urls, p.found.Hook.URL)
		}
	}
	if len(urls) > 1 {
		for i, url := range urls {
			urls[i] = text.Mask(url)
		}
		return "", usage.Errorf("--replay-to is one URL, but these hooks deliver to different ones (%s), so nothing was replayed: choose with --hook or --hook-url",
			text.Some(urls, 5))
	}
	return cmp.Or(urls...), nil
}

func (p *pass) mayReplay() bool {
	return p.run.options.Replay != nil && p.run.replayURL != "" && p.record.hook.URL == p.run.replayURL
}

// considerGap takes each unsettled delivery, oldest first.
func (p *pass) considerGap(c candidate, tries map[string]replayTries) {
	if c.State == Expired && c.Saved && len(p.replay.gaps) < mostInThread {
		p.replay.gaps = append(p.replay.gaps, gap{Entry: c.Entry, tries: tries[c.GUID]})
	}
}

// mayReplayGap reports whether a gap may still be replayed in this pass.
func (p *pass) mayReplayGap(g gap) bool {
	atLimit := g.tries.Refusals >= p.rules.MaxRedeliveries || g.tries.Timeouts >= min(mostTimeouts, p.rules.MaxRedeliveries) && !p.allowance.receiverUp
	return !p.queue.closed[g.ID] && !p.replay.tried[g.ID] && (!atLimit || p.rules.retryNow)
}

// isReplayDue is for a receiver that is up. A gap that it keeps refusing backs off, and holds up nothing.
func (p *pass) isReplayDue(g gap) bool {
	backsOff := g.tries.Refusals > mostFailuresInPlace && p.run.clock.now() < g.tries.LastAt.Add(nthBackoff(p.rules.Backoff, g.tries.Refusals))
	return p.mayReplayGap(g) && (!backsOff || p.rules.retryNow)
}

// replayGaps probes with the oldest gaps until the receiver is seen to be up, and then replays all of them.
func (p *pass) replayGaps(ctx context.Context) error {
	if p.run.options.DryRun {
		for _, g := range p.replay.gaps {
			if p.isReplayDue(g) {
				g.State, g.Reason = Due, "expired, so its saved payload is replayed"
				p.result.wouldSendFirst = append(p.result.wouldSendFirst, g.Entry)
				p.queue.close(g.ID)
			}
		}
		return nil
	}
	if !p.allowance.receiverUp && !p.replay.probed {
		p.replay.probed = true
		if err := p.probeWithGaps(ctx); err != nil {
			return err
		}
	}
	if !p.allowance.receiverUp {
		return nil
	}
	return p.replayAll(ctx)
}

// probeWithGaps tries the oldest gap and the next oldest. The last probe is left to a redelivery if there is one,
// so that a wrong URL or secret for replays cannot keep a quiet hook from recovering. But if the answer has just
// changed, the receiver has most likely come back and refuses those two, so the order is kept with a third gap.
func (p *pass) probeWithGaps(ctx context.Context) error {
	answerChanged := false
	for p.allowance.replayProbes < probeAllowance && !p.allowance.receiverUp {
		open := slices.DeleteFunc(slices.Clone(p.replay.gaps), func(g gap) bool { return !p.isReplayDue(g) })
		isLast := p.allowance.replayProbes == probeAllowance-1
		if len(open) == 0 || isLast && !answerChanged && !p.queue.isEmpty() {
			return nil
		}
		next := open[0]
		if isLast && !answerChanged {
			next = slices.MinFunc(open, func(a, b gap) int { return cmp.Compare(a.tries.LastAt, b.tries.LastAt) })
		}
		got, sent, err := p.replayOne(ctx, next)
		if err != nil || !sent && p.mayReplayGap(next) {
			return err
		}
		if sent {
			p.allowance.replayProbes++
			answerChanged = answerChanged || next.tries.LastAt > 0 && got.Code != next.tries.LastCode
		}
	}
	return nil
}

// replayAll sends every gap that is due, oldest first. It stops when the receiver no longer answers, or has refused
// a whole drainAllowance in a row. If the receiver took some gaps before that, the newer deliveries wait for the rest.
func (p *pass) replayAll(ctx context.Context) error {
	var unansweredInARow, failedInARow int
	for _, g := range p.replay.gaps {
		if !p.isReplayDue(g) {
			continue
		}
		got, sent, err := p.replayOne(ctx, g)
		switch {
		case err != nil:
			return err
		case !sent && p.mayReplayGap(g):
			return nil // --limit is reached
		case !sent:
		case !p.replay.tried[g.ID], p.rules.isFinal(got):
			unansweredInARow, failedInARow = 0, 0
		case answer.MeansDown(got):
			unansweredInARow++
			failedInARow++
		default:
			unansweredInARow = 0
			failedInARow++
		}
		if unansweredInARow == probeAllowance || failedInARow == drainAllowance {
			if p.result.replayed > 0 {
				p.allowance = allowance{replayProbes: probeAllowance}
			}
			return nil
		}
	}
	return nil
}

// replayOne sends one gap, unless it has just been superseded or --limit is reached.
func (p *pass) replayOne(ctx context.Context, g gap) (got answer.Answer, sent bool, err error) {
	if ctx.Err() != nil {
		return got, false, ctx.Err()
	}
	withhold := p.withholdStale // a hook that is gone has no log, but this pass's own replays supersede too
	if p.mustLookBeforeSending(g.Delivery) {
		withhold = p.readLogHead
	}
	if err := withhold(ctx); err != nil {
		return got, false, err
	}
	if !p.mayReplayGap(g) {
		return got, false, nil
	}
	record := p.record
	// A replay by hand may have settled it since the plan was made, or someone may have dismissed it.
	current, err := record.ledger.HookDeliveries(record.ctx, record.hook.ID, []string{g.GUID})
	if err != nil || len(current) == 0 || current[0].SettledAt > 0 || current[0].DismissedAt > 0 {
		p.queue.close(g.ID)
		return got, false, err
	}
	if !p.run.takeRequest() {
		p.result.leftSome = true
		return got, false, nil
	}
	got, err = p.sendGap(g)
	return got, true, err
}

// sendGap finishes and records what it starts, even after an interrupt.
func (p *pass) sendGap(g gap) (answer.Answer, error) {
	record := p.record
	payload, err := record.ledger.Payload(record.ctx, g.ID)
	if err != nil {
		return answer.Answer{}, err
	}
	// The try is on record first. That checks the lease, and counts a try that a crash cuts short.
	g.tries.LastAt = record.clock.now()
	if err := saveReplayTries(record, g.GUID, g.tries); err != nil {
		return answer.Answer{}, err
	}
	if err := p.countIfLate(g.Delivery, g.FirstAt); err != nil {
		return answer.Answer{}, err
	}
	code, sendErr := p.run.options.Replay(p.run.uncancelledCtx, record.hook, g.Delivery, payload)
	got := answer.Answer{Code: code, TimedOut: errors.Is(sendErr, context.DeadlineExceeded)}
	p.log.Info("replayed", "guid", g.GUID, "event", g.Name(), "code", code)
	if sendErr == nil {
		return got, p.settleReplayed(g)
	}
	p.replay.tried[g.ID] = true
	p.replay.lastErr = sendErr
	p.result.replaysFailed++
	g.tries.LastCode = code
	switch {
	case p.rules.isFinal(got):
		g.tries.Refusals = p.rules.MaxRedeliveries // "seen, do not repeat"
		p.noteReplayGotThrough()
	case p.allowance.receiverUp && answer.Classify(got, nil) != answer.Unavailable:
		g.tries.Refusals++
	case got.TimedOut:
		g.tries.Timeouts++
	}
	return got, saveReplayTries(record, g.GUID, g.tries)
}

func (p *pass) settleReplayed(g gap) error {
	now := p.record.clock.now()
	p.queue.close(g.ID)
	p.result.replayed++
	p.noteReplayGotThrough()
	g.SettledAt, g.SettledBy = now, ledger.ByReplay
	p.stale.noteArrival(g.Delivery)
	p.latePushes.noteArrival(g.Delivery)
	return p.record.ledger.SettleByReplay(p.record.ctx, g.ID, now)
}

// noteReplayGotThrough ends the outage, if the pass was still probing. The gaps that failed as probes then go again.
func (p *pass) noteReplayGotThrough() {
	p.rules.seenSuccess = max(p.rules.seenSuccess, p.record.clock.now())
	if !p.allowance.receiverUp {
		p.allowance.receiverUp = true
		p.endOutage()
	}
}

// replayError tells of replays that all failed although the receiver takes what GitHub sends.
func (p *pass) replayError() error {
	if p.replay.lastErr == nil || p.result.replayed > 0 || !p.allowance.receiverUp || p.result.replaysFailed < probeAllowance {
		return nil
	}
	// Not wrapped: a replay's own timeout must not look like the run's.
	return fmt.Errorf("the receiver is up, but took none of %s (%s): check --replay-to and the webhook secret",
		text.Count(p.result.replaysFailed, "replay"), p.replay.lastErr.Error())
}
