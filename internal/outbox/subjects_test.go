package outbox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// receivePush stores the nth push to a branch.
func receivePush(w *testworld.World, guid, branch string, n int, destinations ...string) {
	body := fmt.Appendf(nil, `{"ref": "refs/heads/%s", "before": "%040d", "after": "%040d", "repository": {"full_name": "acme/api", "pushed_at": %d}}`,
		branch, n, n+1, 1000+n)
	event := ledger.Event{GUID: guid, Event: "push", Headers: ledger.Headers{"X-Github-Delivery": {guid}}, Body: body, ReceivedAt: ledger.Now()}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: event, Destinations: destinations}}))
}

func ordered(w *testworld.World, name string, schedule ...time.Duration) outbox.Destination {
	d := destination(w, name, schedule...)
	d.Concurrency = 8
	d.Order = ledger.OrderSubject
	return d
}

func TestTwoReplicasSendEachSubjectOneAtATimeAndInOrder(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		const branches, pushes = 5, 12
		for n := range pushes {
			for branch := range branches {
				receivePush(w, fmt.Sprint(branch, "-", n), fmt.Sprint("b", branch), n, "app")
			}
		}
		defer running(w, a, ordered(w, "app", time.Second))()
		stop := running(w, a, ordered(w, "app", time.Second))
		w.Wait(55 * time.Millisecond)
		stop()
		w.Wait(time.Second)
		for branch := range branches {
			tries := slices.DeleteFunc(a.all(), func(r request) bool { return !strings.HasPrefix(r.guid, fmt.Sprint(branch, "-")) })
			want.Equal(w.T, "tries", len(tries), pushes)
			for n, try := range tries {
				want.Equal(w.T, "event", try.guid, fmt.Sprint(branch, "-", n))
				if n > 0 && try.at.Sub(tries[n-1].at) < answerTime {
					w.T.Errorf("%s started before the one before it was answered", try.guid)
				}
			}
		}
	})
}

func TestAFailingEventHoldsOnlyItsSubjectAtItsDestinationUntilItIsADeadLetter(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a, healthy := &app{refusal: http.StatusInternalServerError}, &app{refusal: http.StatusOK}
		receivePush(w, "refused", "main", 1, "app", "healthy")
		receivePush(w, "held", "main", 2, "app", "healthy")
		receivePush(w, "other", "topic", 1, "app", "healthy")
		defer running(w, a, ordered(w, "app", 3*time.Second))()
		defer running(w, healthy, ordered(w, "healthy", 3*time.Second))()
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken while it fails", a.taken(), []string{"other"})
		want.Equal(w.T, "taken elsewhere", len(healthy.taken()), 3)
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken once it is dead", a.taken(), []string{"other", "held"})
		rowState, _ := story(w, 1)
		want.Equal(w.T, "the dead letter", rowState, ledger.Dead)
		rowState, _ = story(w, 3)
		want.Equal(w.T, "the event that it held", rowState, ledger.Sent)
	})
}

func TestOrderingCoversEventsThatFailedBeforeItAndEndsWhenTheyAreDropped(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusInternalServerError}
		receive(w, "refused-oldest", 1, "app") // this one takes the probes
		receivePush(w, "refused", "main", 1, "app")
		stop := a.relayTo(w, 1, time.Hour)
		w.Wait(time.Second)
		stop()
		receivePush(w, "held", "main", 2, "app")
		testdb.Exec(w.T, w.Location, `UPDATE hookmend_outbox SET series = ''`) // as an earlier release left them
		defer running(w, a, ordered(w, "app", time.Hour))()
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken", len(a.taken()), 0)
		w.Must(w.Ledger.Drop(w.T.Context(), []int64{2}))
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken after the drop", a.taken(), []string{"held"})
	})
}

func TestARetriedDeadLetterWaitsForTheRowInFlightInItsSeries(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: hangs}
		testdb.Exec(w.T, w.Location,
			`INSERT INTO hookmend_outbox (destination, event, event_id, series, state) VALUES ('app', 'e', 'first', 'order 42', 'dead')`,
			`INSERT INTO hookmend_outbox (destination, event, event_id, series) VALUES ('app', 'e', 'refused', 'order 42')`)
		defer a.relayTo(w, 8, time.Hour)()
		w.Wait(time.Second)
		_, err := w.Ledger.Requeue(w.T.Context(), []int64{1})
		w.Must(err)
		w.Wait(13 * time.Second)
		want.Equal(w.T, "taken while the other is in flight", len(a.taken()), 0)
		w.Wait(1100 * time.Millisecond)
		want.Equal(w.T, "taken", a.taken(), []string{"first"})
	})
}

func TestAnEventIsWithheldOnlyAfterALaterOneGotA2xxFromTheSameDestination(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusConflict}
		d := destination(w, "app", time.Hour)
		d.Final = []answer.Status{"409"}
		receivePush(w, "later", "taken", 2, "app")
		receivePush(w, "refused-later", "final", 2, "app")
		receivePush(w, "later-elsewhere", "elsewhere", 2, "other")
		defer running(w, a, d, destination(w, "other", time.Hour))()
		w.Wait(time.Second)
		receivePush(w, "stale", "taken", 1, "app")
		receivePush(w, "before-a-final-answer", "final", 1, "app")
		receivePush(w, "before-another-destination", "elsewhere", 1, "app")
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken()[2:], []string{"before-a-final-answer", "before-another-destination"})

		skips := map[int64]ledger.Skip{}
		for id := int64(1); id <= 6; id++ {
			skip, err := w.Ledger.SkipOf(w.T.Context(), id)
			w.Must(err)
			if skip.Reason != "" {
				skips[id] = skip
			}
		}
		want.Equal(w.T, "skips", skips, map[int64]ledger.Skip{
			2: {OutboxID: 2, Reason: ledger.SkipFinal, Code: http.StatusConflict, At: skips[2].At},
			4: {OutboxID: 4, Reason: ledger.SkipSuperseded, LaterGUID: "later", At: skips[4].At},
		})

		testdb.Exec(w.T, w.Location, `INSERT INTO hookmend_outbox (destination, event, receipt_id, event_id) VALUES ('app', 'push', 4, '`+ledger.NewResendID()+`')`)
		w.Wait(time.Second)
		want.Equal(w.T, "resent", a.taken()[4:], []string{"stale"})
		w.Must(w.Ledger.PruneOutbox(w.T.Context(), ledger.Now()))
		want.Equal(w.T, "rows after pruning", testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_outbox`), 0)
	})
}
