package reconciler

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// route is a way to get a delivery to its receiver. A route only transports: it records a sending, makes it, and says how it went.
type route int

const (
	redeliver route = iota // ask GitHub to send it again
	direct                 // fetch its payload from GitHub, and send that straight to the receiver
	pull                   // fetch its payload from GitHub, and store that in the inbox
	post                   // send its saved payload straight to the receiver, since GitHub has dropped it
	forward                // have the outbox send it again from the inbox
)

// needsGitHub reports whether the route works only while GitHub has the delivery.
func (r route) needsGitHub() bool { return r == redeliver || r.fetches() }

func (r route) fetches() bool { return r == direct || r == pull }

// sendResult is how far a sending got.
type sendResult int

const (
	// sent means that it went, or may have.
	sent sendResult = iota
	// unwanted means that the delivery has settled, been dismissed or been tried again since the plan was made.
	unwanted
	// notSent means that nothing went, so the delivery is still due.
	notSent
)

// transport sends a delivery by its route, if --limit allows another. Each sending is in the ledger before it is made.
func (p *pass) transport(ctx context.Context, c candidate) (t *try, result sendResult, err error) {
	t = &try{candidate: c, sentAt: time.Now(), at: p.now()}
	switch {
	case p.run.requestsLeft.Add(-1) < 0:
		p.result.leftSome = true
		result = notSent
	case c.route == redeliver:
		result, err = p.redeliver(ctx, t)
	case c.route == direct:
		result, err = p.sendDirectly(ctx, t)
	case c.route == pull:
		result, err = p.pull(ctx, t)
	case c.route == post:
		result, err = p.post(ctx, t)
	case c.route == forward:
		result, err = p.forward(t)
	}
	if result != sent {
		p.run.requestsLeft.Add(1)
	}
	return t, result, err
}

func (p *pass) redeliver(ctx context.Context, t *try) (sendResult, error) {
	request, committed, err := p.ledger.CommitRequest(p.ctx, p.lease, t.Delivery, ledger.Unanswered, t.at)
	if !committed {
		return unwanted, err
	}
	metShortLimit, err := p.found.Client.Redeliver(ctx, p.found.GitHub, t.AttemptID)
	if errors.Is(err, ghapi.ErrNotSent) {
		if metShortLimit {
			err = nil // the next turn waits it out
		}
		return notSent, errors.Join(err, p.ledger.WithdrawRequest(p.ctx, request, t.Delivery))
	}
	request.Answer, request.Message = answerOf(err)
	t.request = request
	p.result.requested++
	if t.wasRefusedByGitHub() {
		t.outcome = failed
		p.result.refused++
		p.result.lastRefusal = request.Message
	} else {
		p.result.lastNoAnswer = cmp.Or(request.Message, p.result.lastNoAnswer)
	}
	p.log.Info("requested", "guid", t.GUID, "event", t.Name(), "reason", ledger.WhyOwed(t.Delivery), "answer", request.Answer)
	p.run.progress.request()
	return sent, p.ledger.AnswerRequest(p.ctx, request)
}

// answerOf says what an error from the redeliver endpoint means for the request.
func answerOf(err error) (ledger.Answer, string) {
	if err == nil {
		return ledger.Accepted, ""
	}
	answered, ok := errors.AsType[*ghapi.Error](err)
	if !ok {
		return ledger.Unanswered, err.Error()
	}
	message := (&ghapi.Error{Status: answered.Status, Message: answered.Message}).Error()
	if answered.Status >= http.StatusInternalServerError {
		return ledger.Unanswered, message
	}
	return ledger.Refused, message
}

// ReplayFunc sends a saved payload straight to the receiver. It returns the status code of the answer, or zero if there
// was none, and an error unless that was a 2xx. The error of a timeout wraps context.DeadlineExceeded.
type ReplayFunc func(ctx context.Context, hook ledger.Hook, d ledger.Delivery, payload ledger.Payload) (code int, err error)

// ErrNoSecret is the error of a ReplayFunc that has sent nothing, because the receiver expects a signature.
var ErrNoSecret = errors.New("GitHub signed this payload, and no webhook secret is set")

// postPayload finishes what it starts, even after an interrupt. The error is nil after a 2xx.
func (p *pass) postPayload(d ledger.Delivery, payload ledger.Payload) (answer.Answer, error) {
	code, err := p.run.options.Replay(p.run.uncancelledCtx, p.hook, d, payload)
	return answer.Answer{Code: code, TimedOut: errors.Is(err, context.DeadlineExceeded)}, err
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
			urls[i] = text.MaskURL(url)
		}
		return "", usage.Errorf("--replay-to is one URL, but these hooks deliver to different ones (%s), so nothing was sent to it: choose with --hook or --hook-url",
			text.Some(urls, 5))
	}
	return cmp.Or(urls...), nil
}

func (p *pass) mayReplay() bool {
	return p.run.options.Replay != nil && p.run.replayURL != "" && p.hook.URL == p.run.replayURL
}

// post finishes and records what it starts, even after an interrupt.
func (p *pass) post(ctx context.Context, t *try) (sendResult, error) {
	payload, err := p.ledger.Payload(p.ctx, t.ID)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return notSent, err
	}
	replays := t.replays
	replays.LastAt = t.at
	if isOwed, err := p.ledger.SaveReplays(p.ctx, t.ID, replays); !isOwed {
		return unwanted, err
	}
	var sendErr error
	t.answer, sendErr = p.postPayload(t.Delivery, payload)
	p.log.Info("replayed", "guid", t.GUID, "event", t.Name(), "code", t.answer.Code)
	t.outcome = failed
	if sendErr == nil || p.rules.IsFinal(t.answer) {
		t.outcome = gotThrough
		p.rules.SeenSuccess = max(p.rules.SeenSuccess, p.now())
	}
	if sendErr == nil {
		p.result.replayed++
		return sent, p.ledger.SettleByReplay(p.ctx, t.Delivery, p.now())
	}
	p.result.replaysFailed++
	p.result.lastPostErr = sendErr
	_, err = p.ledger.SaveReplays(p.ctx, t.ID, p.withFailure(replays, t.answer))
	return sent, err
}

// withFailure adds a failed post to the earlier ones.
func (p *pass) withFailure(replays ledger.Replays, got answer.Answer) ledger.Replays {
	replays.LastCode = got.Code
	switch {
	case p.rules.IsFinal(got):
		replays.Refusals = p.rules.MaxRedeliveries // "seen, do not repeat"
	case p.toHook.gate.isUp() && answer.Classify(got, nil) != answer.Unavailable:
		replays.Refusals++
	case got.TimedOut:
		replays.Timeouts++
	}
	return replays
}

// mayForward is false for a pass that lacks the destination's filters, or cannot see what the receiver holds now.
func (p *pass) mayForward() bool {
	return p.rules.Destination != "" && p.run.options.DestinationWants != nil && p.state == working && p.receipts.areChecked()
}

func (p *pass) forward(t *try) (sendResult, error) {
	if !p.mayForward() {
		return unwanted, nil
	}
	// The destination's filters may have been narrowed since it was first sent the event.
	isWanted, err := p.destinationWants(t.Entry)
	if err != nil {
		return notSent, err
	}
	if !isWanted {
		return unwanted, p.ledger.SaveForwardNotes(p.ctx, p.hook.ID, t.Forward.EndedWith(ledger.EndedFiltered))
	}
	next := t.Forward
	next.Note.Ending = ""
	next.Note.Repeats++
	if p.plannedBy.OthersGotThrough(t.Entry) {
		next.Note.OwnRepeats++
	}
	if queued, err := p.ledger.ForwardAgain(p.ctx, t.Delivery, next, t.at); !queued {
		return unwanted, err
	}
	t.outcome = awaitingReceipt
	p.result.forwarded++
	p.log.Info("forwarded again", "guid", t.GUID, "event", t.Name(), "destination", p.rules.Destination)
	return sent, nil
}

// destinationWants applies the destination's filters to an event that the inbox holds.
func (p *pass) destinationWants(e Entry) (bool, error) {
	inbox := p.run.origin
	events, err := inbox.WholeEvents(p.ctx, []int64{e.Forward.Event.ID})
	if err == nil && len(events) == 0 {
		events, err = inbox.EventsOf(p.ctx, e.GUID) // its body is pruned, but most filters need none
	}
	return len(events) == 0 || p.run.options.DestinationWants(events[0]), err
}
