package reconciler_test

import (
	"context"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// deployerBehindInbox is a Sink that the real outbox sends to, and whose receipts passes read.
type deployerBehindInbox struct {
	*fakegithub.Sink
	w      *testworld.World
	pushes []fakegithub.Event
}

func eachDeployerBehindInbox(t *testing.T, test func(*testworld.World, *deployerBehindInbox)) {
	testworld.Each(t, func(w *testworld.World) {
		d := &deployerBehindInbox{Sink: w.Sink, w: w}
		git := fakegithub.NewBranches("acme/api")
		for range 4 {
			d.pushes = append(d.pushes, git.Push("main", time.Now()))
			w.Wait(time.Second)
		}
		w.Options.ReceiptSource, w.Options.AllowMissing, w.Options.Destination = d, true, "app"
		w.Options.DestinationWants = func(ledger.Event) bool { return true }
		test(w, d)
	})
}

// Held lets the outbox run whenever a pass looks at the receipts.
func (d *deployerBehindInbox) Held(ctx context.Context, guids []string) ([]string, error) {
	d.flush()
	return d.Sink.Held(ctx, guids)
}

func (d *deployerBehindInbox) flush() {
	app := outbox.Destination{
		Name: "app", URL: d.URL, Schedule: outbox.DefaultSchedule, Concurrency: 1, Order: ledger.OrderAuto,
		Compose: outbox.Forward(outbox.Signing{Secrets: []string{fakegithub.Secret}}, nil),
	}
	d.w.Must(outbox.New(d.w.Ledger, httpsend.Sender{Transport: d.w}, slog.New(slog.DiscardHandler), []outbox.Destination{app}).Flush(d.w.T.Context()))
}

// receive has the inbox take and forward some of the pushes, and returns the GUIDs by the pushes' places.
func (d *deployerBehindInbox) receive(places ...int) (guids [4]string) {
	w := d.w
	for _, i := range places {
		guids[i] = w.Hook.Seed(d.pushes[i], http.StatusOK)
		event := ledger.Event{
			Source: ledger.SourceOf(ledger.RepositoryHook, w.Hook.ID), GUID: guids[i], Event: "push", ReceivedAt: ledger.Now(),
			Headers: ledger.Headers{"X-Github-Delivery": {guids[i]}}, Body: []byte(d.pushes[i].Payload),
		}
		w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: event, Destinations: []string{"app"}}}))
		d.flush()
		w.Wait(time.Second)
	}
	return guids
}

// restore loses some receipts, recovers, and returns what the Sink is sent.
func (d *deployerBehindInbox) restore(lost ...string) (sent []string) {
	d.w.Wait(time.Hour)
	d.w.Pass()
	before := len(d.Arrivals())
	d.Lose(lost...)
	for range 2 {
		d.w.Wait(time.Hour)
		d.w.Pass(func(o *reconciler.Options) { o.Since = time.Now().Add(-24 * time.Hour) })
	}
	for _, arrival := range d.Arrivals()[before:] {
		sent = append(sent, arrival.GUID)
	}
	return sent
}

func TestTheTwoNewestPushesThatARestoreLostAreBothForwardedAgain(t *testing.T) {
	eachDeployerBehindInbox(t, func(w *testworld.World, d *deployerBehindInbox) {
		guids := d.receive(0, 1, 2, 3)
		want.Equal(w.T, "sent", d.restore(guids[2:]...), guids[2:])
	})
}

func TestAnOlderPushThatADestinationLostIsWithheld(t *testing.T) {
	eachDeployerBehindInbox(t, func(w *testworld.World, d *deployerBehindInbox) {
		guids := d.receive(0, 1, 2, 3)
		want.Equal(w.T, "sent", d.restore(guids[2]), nil)
	})
}

func TestWhatALostMarkWithheldIsJudgedByTheLatestReceipt(t *testing.T) {
	eachDeployerBehindInbox(t, func(w *testworld.World, d *deployerBehindInbox) {
		guids := d.receive(1, 3, 0, 2)
		want.Equal(w.T, "stored at first", d.Stored(), []string{guids[1], guids[3]})
		want.Equal(w.T, "sent", d.restore(guids[3]), guids[2:])
	})
}
