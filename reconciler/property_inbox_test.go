package reconciler_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/ledger"
)

// This file puts the real inbox and outbox into a scenario of TestThePromise, and holds the rules for what they forward.

const destination = "app"

// playedInbox is nil in a scenario without one, and its methods then do nothing.
// The Sink answers for both the inbox and its destination. It runs outside the fake clock, where the real inbox cannot
// be called, so it keeps what the inbox is to store until work hands that over.
type playedInbox struct {
	*player
	handler *inbox.Inbox
	relay   *outbox.Relay
	turn    chan struct{} // a mutex would stop the fake clock

	// The player's mutex guards these.
	unstored []fakegithub.Arrival
	rowsSeen map[string]bool
}

func (p *player) putInboxInFront() {
	log := slog.New(slog.DiscardHandler)
	secrets := []string{fakegithub.Secret}
	p.inbox = &playedInbox{
		player:  p,
		handler: inbox.New(p.Ledger, inbox.Config{Secrets: secrets, Log: log, Route: func(ledger.Event) []string { return []string{destination} }}),
		relay: outbox.New(p.Ledger, p.senderFor(byOutbox), log, []outbox.Destination{
			{Name: destination, URL: p.Sink.URL, Compose: outbox.Forward(outbox.Signing{Secrets: secrets, KeepsOriginal: true}, nil), Schedule: outbox.Schedule{time.Minute}, Concurrency: 1},
		}),
		turn:     make(chan struct{}, 1),
		rowsSeen: map[string]bool{},
	}
	p.Config.Transport = p.inbox
	p.Options.ReceiptSource = p.inbox
	p.Options.Destination = destination
	p.Options.DestinationWants = func(ledger.Event) bool { return true }
}

// RoundTrip stores what GitHub has redelivered before the pass hears the answer to its request.
func (in *playedInbox) RoundTrip(r *http.Request) (*http.Response, error) {
	defer in.store()
	return in.world.RoundTrip(r)
}

// Held lets the outbox run whenever a pass looks at the receipts.
func (in *playedInbox) Held(ctx context.Context, guids []string) ([]string, error) {
	if !in.isOnOtherMachine() {
		in.work()
	}
	return in.Sink.Held(ctx, guids)
}

func (in *playedInbox) String() string { return in.Sink.String() }

func (in *playedInbox) close() {
	if in != nil {
		in.handler.Close()
	}
}

// work stores what has arrived, and sends what is due.
func (in *playedInbox) work() {
	if in == nil {
		return
	}
	in.turn <- struct{}{}
	defer func() { <-in.turn }()
	in.store()
	_ = in.relay.Flush(in.T.Context()) // the Sink knows what it has refused
}

func (in *playedInbox) store() {
	in.mu.Lock()
	arrivals := in.unstored
	in.unstored = nil
	in.mu.Unlock()
	for _, a := range arrivals {
		request := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(a.Body))
		request.Header = a.Header
		answer := httptest.NewRecorder()
		in.handler.ServeHTTP(answer, request)
		if answer.Code != http.StatusAccepted {
			in.T.Errorf("the inbox answered %d: %s", answer.Code, answer.Body)
		}
	}
}

// answerAsInbox plays the behaviours that are about the network.
func (in *playedInbox) answerAsInbox(r *playedReceiver, attempt playedAttempt, a fakegithub.Arrival) fakegithub.Reply {
	attempt.reply = fakegithub.Take
	if r.behaviour == isUnreachable || r.behaviour == hangs || r.behaviour == worksTooLong {
		attempt.reply = r.replyTo(attempt.event)
	}
	r.attempts = append(r.attempts, attempt)
	if attempt.reply.Stored {
		in.unstored = append(in.unstored, a)
	}
	return fakegithub.Reply{Code: attempt.reply.Code}
}

// answerAsDestination plays the other behaviours. Most become a false 2xx, since the outbox mends other failures by itself.
func (in *playedInbox) answerAsDestination(r *playedReceiver, forward playedAttempt, a fakegithub.Arrival) fakegithub.Reply {
	row := a.Header.Get(outbox.EventIDHeader)
	if in.rowsSeen[row] || len(r.forwards.of(forward.event)) == 0 {
		forward.run = nil
	} else {
		r.redeliveries++
	}
	in.rowsSeen[row] = true
	switch b := r.behaviour; {
	case b == isBroken:
		forward.reply = fakegithub.Reject
	case b == isUnreachable, b == hangs, r.replyTo(forward.event).Stored:
		forward.reply = fakegithub.Take
	default:
		forward.reply = fakegithub.Swallow
	}
	r.forwards = append(r.forwards, forward)
	return forward.reply
}

// clearDeadLetters retries or drops them all.
func (in *playedInbox) clearDeadLetters(drop bool) {
	if in == nil {
		return
	}
	ctx := in.T.Context()
	var ids []int64
	for letters, err := range in.Ledger.DeadLetters(ctx, destination) {
		in.Must(err)
		for _, letter := range letters {
			ids = append(ids, letter.ID)
		}
	}
	if drop {
		in.Must(in.Ledger.Drop(ctx, ids))
		for _, r := range in.receivers {
			for _, e := range r.events {
				forwards := r.forwards.of(e)
				e.dropped = e.dropped || len(forwards) > 0 && !forwards.last().got2xx()
			}
		}
		return
	}
	_, err := in.Ledger.Requeue(ctx, ids)
	in.Must(err)
	in.checkStates("outbox retry, before the outbox has run")
	in.work()
}

// checkForwards takes the place of the rules for redelivery, since the inbox is not the receiver.
func (t *transcript) checkForwards() error {
	return errors.Join(
		t.checkGitHubIsAskedOnlyForWhatTheInboxLacks(),
		t.checkOnlyTheMissingIsForwardedAgain(),
		t.checkSwallowingDestinationIsSpared(),
		t.checkOrderOfForwards(),
	)
}

// checkGitHubIsAskedOnlyForWhatTheInboxLacks excepts --force, and a run that cannot know of the destination or see its receipts.
func (t *transcript) checkGitHubIsAskedOnlyForWhatTheInboxLacks() error {
	for i, a := range t.attempts {
		if !a.isRedelivery() || a.run.has(flagForce) || a.run.options.Destination == "" && a.run.after.Receiver == "" {
			continue
		}
		if slices.ContainsFunc(t.attempts[:i].of(a.event), playedAttempt.wasStored) {
			return fmt.Errorf("%s asked GitHub for %s, which the inbox held", a.run, a.event)
		}
	}
	return nil
}

// checkOnlyTheMissingIsForwardedAgain holds a repeat to a false 2xx whose grace has passed, or to a dead letter that was dropped.
func (t *transcript) checkOnlyTheMissingIsForwardedAgain() error {
	for i, a := range t.forwards {
		earlier := t.forwards[:i].of(a.event)
		switch {
		case slices.ContainsFunc(earlier, playedAttempt.wasStored):
			return fmt.Errorf("%s was forwarded again after it had got through", a.event)
		case !a.isRedelivery(), a.run.hasWrongClock():
		case earlier.last().got2xx() && a.run.ended.Sub(earlier.last().at) <= a.run.options.Grace:
			return fmt.Errorf("%s forwarded %s again within the grace", a.run, a.event)
		case !earlier.last().got2xx() && !a.event.dropped:
			return fmt.Errorf("%s forwarded %s again, though its last forward got no 2xx", a.run, a.event)
		}
	}
	return nil
}

// checkSwallowingDestinationIsSpared holds a run to three repeats unless one of them gets through.
func (t *transcript) checkSwallowingDestinationIsSpared() error {
	for _, run := range t.runs {
		repeats := t.forwards.in(run)
		if len(repeats) > 3 && !slices.ContainsFunc(repeats[:3], playedAttempt.wasStored) && !t.wasRepeatProvenBy(run) {
			return fmt.Errorf("%s forwarded %d events again, though the first three left no receipt", run, len(repeats))
		}
	}
	return nil
}

// wasRepeatProvenBy reports whether a run may have been the first to see the receipt of something that was asked for earlier.
func (t *transcript) wasRepeatProvenBy(run *playedRun) bool {
	var since time.Time
	for _, earlier := range t.runs[:slices.Index(t.runs, run)] {
		if earlier.isUsual() {
			since = earlier.began
		}
	}
	return slices.ContainsFunc(t.forwards, func(a playedAttempt) bool {
		wasAskedFor := slices.ContainsFunc(slices.Concat(t.attempts, t.forwards).of(a.event), playedAttempt.isRedelivery)
		return a.wasStored() && wasAskedFor && a.run != run && !a.at.Before(since) && !a.at.After(run.ended)
	})
}

// checkOrderOfForwards holds that a repeat overtakes no older event that is known to be missing and has yet to have its own turn.
func (t *transcript) checkOrderOfForwards() error {
	for i, a := range t.forwards {
		if !a.isRedelivery() {
			continue
		}
		run := a.run
		inRun := t.forwards[:i].in(run)
		for _, older := range t.events[:a.event.number-1] {
			before := t.forwards[:i].of(older)
			switch {
			case len(before) == 0, !before.last().wasSwallowed(), slices.ContainsFunc(before, playedAttempt.isRedelivery):
				// It is not missing, or it has had a turn.
			case leavesOut(run, older, a.at.Add(time.Second)), older.wasDismissedIn(run), t.wasTakenOnTrust(older):
				// The operator asked for it.
			case run.ended.Sub(before.last().at) <= run.options.Grace+run.ended.Sub(run.began), run.hasWrongClock():
				// Its receipt may yet come.
			case t.wasHiddenFromARun(older), run.Mishap == badPages, older.place == 0:
				// The run may not have read its row.
			case a.isJobAheadOf(older):
			case len(inRun) == 2 && inRun[0].failed() && inRun[1].failed():
				// The third probe goes out of order, in case the first two are poison.
			default:
				return fmt.Errorf("%s forwarded %s again ahead of %s", run, a.event, older)
			}
		}
	}
	return nil
}
