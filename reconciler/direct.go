package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// With Options.Direct, a pass does GitHub's part of a redelivery itself: it fetches the payload, posts it, and stores the answer as an attempt.
// From there on, the rules for receipts, waits, the gate and health cannot tell the two apart.

// restartPause is the time that a receiver gets to come back, before the event that found it away is sent once more.
const restartPause = time.Second

// usualRoute is the way for a delivery that GitHub still has.
func (o Options) usualRoute() route {
	if o.Direct {
		return direct
	}
	return redeliver
}

// mayUseUsualRoute is false if Options.Direct would hand one receiver what was meant for another.
func (p *pass) mayUseUsualRoute() bool { return !p.run.options.Direct || p.mayReplay() }

// fetchAhead starts to fetch the payloads that are next in line.
func (s *sender) fetchAhead() {
	p := s.pass
	if !p.rules.Pulls() && (!p.run.options.Direct || !s.gate.isUp()) {
		return
	}
	left := min(detailsAtOnce, p.run.requestsLeft.Load())
	for next := range s.queue.onceUp(p.now()) {
		if left--; left < 0 {
			return
		}
		if next.route.fetches() && !next.Saved && s.queue.noteFetch(next.ID) {
			go p.details.asReader(func(ctx context.Context) { p.fetchToSendSoon(ctx, next.Delivery) })
		}
	}
}

func (p *pass) sendDirectly(ctx context.Context, t *try) (sendResult, error) {
	payload, result, err := p.fetchToSend(ctx, t.Delivery, nil)
	if result != sent {
		return result, err
	}
	t.at = p.now()
	request, committed, err := p.ledger.CommitRequest(p.ctx, p.lease, t.Delivery, ledger.Direct, t.at)
	if !committed {
		return unwanted, err
	}
	t.request = request
	if t.answer, err = p.postPayload(t.Delivery, payload); errors.Is(err, ErrNoSecret) {
		return notSent, errors.Join(err, p.ledger.WithdrawRequest(p.ctx, request, t.Delivery))
	}
	p.result.sentDirectly++
	switch {
	case err == nil:
		p.result.takenDirectly++
	case t.answer != t.FirstAnswer, t.answer == answer.Answer{}: // otherwise the receiver refuses that event, by whatever way it comes
		p.result.refusedOnlyDirectly++
		p.result.lastPostErr = err
	}
	p.log.Info("sent directly", "guid", t.GUID, "event", t.Name(), "reason", ledger.WhyOwed(t.Delivery), "code", t.answer.Code)
	p.run.progress.request()
	return sent, nil
}

// fetchToSend returns what becomes of the try if there is no payload, and otherwise sent, for the caller to make true. It asks again after each of waits.
func (p *pass) fetchToSend(ctx context.Context, d ledger.Delivery, waits []time.Duration) (ledger.Payload, sendResult, error) {
	for ; ; waits = waits[1:] {
		payload, err := p.payloadToSend(ctx, d)
		wasNotGiven := isFetchFailure(err) && ctx.Err() == nil && !errors.Is(err, ghapi.ErrNotSent)
		switch {
		case wasNotGiven && len(waits) > 0:
			_ = pause.For(ctx, waits[0]) // the next turn sees the end of the run
		case wasNotGiven:
			return payload, unwanted, p.noteUnfetched(d, err)
		case err != nil || ctx.Err() != nil:
			return payload, notSent, errors.Join(err, ctx.Err())
		default:
			p.result.unfetchedInARow = 0
			return payload, sent, nil
		}
	}
}

// noteUnfetched leaves a delivery pending, and lets the others go on, unless GitHub seems to give no payload at all.
func (p *pass) noteUnfetched(d ledger.Delivery, cause error) error {
	p.log.Warn("payload not fetched", "guid", d.GUID, "error", cause)
	p.result.unfetched = append(p.result.unfetched, d.GUID)
	if d.RescueTries == 0 {
		p.result.unfetchedInARow++
	}
	if err := p.ledger.NoteFailedDetail(p.ctx, d.ID, p.now()); err != nil || p.result.unfetchedInARow < mostUnanswered {
		return err
	}
	return fmt.Errorf("GitHub gave none of %d payloads in a row, so the pass stopped: %w", mostUnanswered, cause)
}

func (p *pass) noteDirectTrouble() {
	if result := p.result; result.takenDirectly == 0 && result.refusedOnlyDirectly > 0 && p.directError() == nil {
		p.note(fmt.Sprintf("nothing that was sent directly got through (%s); if the receiver is up, check --replay-to and the webhook secret", result.lastPostErr))
	}
	if guids := p.result.unfetched; len(guids) > 0 {
		outcome := "sent; later passes ask again, and a run without --direct has them redelivered"
		if p.rules.Pulls() {
			outcome = "pulled; later passes ask again"
		}
		p.note("GitHub did not give the payloads of " + text.Some(guids, 5) + ", so they were not " + outcome)
	}
}

// storeDirectAnswer stores and judges the receiver's answer to a direct try, as the log's row would be.
func (p *pass) storeDirectAnswer(t *try) error {
	d, err := p.reload(t.Delivery)
	if err != nil {
		return err
	}
	attempt := t.request.DirectAttempt(t.answer, max(p.logTime(), d.LastAt+1))
	d.LastAt = attempt.At
	d.Redeliveries++
	if answer.Classify(t.answer, nil) == answer.Taken {
		d.OKAt, d.Missing = attempt.At, false
		p.hook.Reading.OnlyDirectSince = ledger.Earliest(p.hook.Reading.OnlyDirectSince, attempt.At)
	}
	return p.judgeAndStore([]ledger.Finding{{Delivery: d, Attempts: []ledger.Attempt{attempt}}})
}

// takeDirectOutcome needs no look. If the receiver has only just gone away, the same event goes again before any other, so that a restart keeps the order.
func (s *sender) takeDirectOutcome(ctx context.Context, t *try) error {
	result := &s.pass.result
	if s.pass.rules.IsFinal(t.answer) && !t.answer.TimedOut && result.takenDirectly == 0 && !s.pass.run.options.Force {
		// A wrong URL or secret may give the same answer, which would then drop the whole backlog. It counts only after a 2xx.
		t.outcome = failed
		result.finalBeforeProof = append(result.finalBeforeProof, t)
		return nil
	}
	if err := s.pass.storeDirectAnswer(t); err != nil {
		return err
	}
	if result.takenDirectly > 0 && len(result.finalBeforeProof) > 0 {
		return s.repeatFinalTries(ctx)
	}
	hasJustGone := s.gate.isUp() && answer.Classify(t.answer, s.pass.rules.Filter.FinalStatuses) == answer.Unavailable && s.gate.failures() == 1
	if !hasJustGone || t.OwnFailures > 0 || !s.queue.reopen(t.ID) {
		return s.renewAndReplan(ctx)
	}
	if err := pause.For(ctx, restartPause); err != nil {
		return err
	}
	return s.pass.plan(ctx)
}

// repeatFinalTries queues again what got a final answer before the first 2xx, since that answer can now be believed.
func (s *sender) repeatFinalTries(ctx context.Context) error {
	p := s.pass
	for _, t := range p.result.finalBeforeProof {
		if err := p.ledger.WithdrawRequest(p.ctx, t.request, t.Delivery); err != nil {
			return err
		}
		s.queue.reopen(t.ID)
	}
	p.result.finalBeforeProof = nil
	s.renew()
	return p.plan(ctx)
}

// directError tells of direct tries that all failed although the receiver takes what GitHub sends.
func (p *pass) directError() error {
	result := p.result
	if result.takenDirectly > 0 || result.refusedOnlyDirectly < probeAllowance || !p.toHook.gate.isUp() {
		return nil
	}
	return p.tookNoneError(text.Count(result.sentDirectly, "event") + " sent directly")
}
