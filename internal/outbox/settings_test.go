package outbox_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func stateOfApp(w *testworld.World) ledger.Destination {
	destinations, err := w.Ledger.Destinations(w.T.Context(), ledger.Now())
	w.Must(err)
	return destinations[0]
}

// insertRows adds an application's own rows, each with its number as its event id.
func insertRows(w *testworld.World, n string) {
	testdb.Exec(w.T, w.Location, `
		INSERT INTO hookmend_outbox (destination, event, event_id)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < `+n+`) SELECT 'app', 'e', CAST(i AS TEXT) FROM n`)
}

func TestPauseAndResumeReachEveryReplicaWithinASecond(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		insertRows(w, "200")
		defer a.relayTo(w, 1)()
		defer a.relayTo(w, 1)()
		w.Wait(200 * time.Millisecond)
		_, err := w.Ledger.Pause(w.T.Context(), "app", ledger.Now())
		w.Must(err)
		w.Wait(300 * time.Millisecond)
		sent := len(a.all())
		want.Between(w.T, "sent before the pause", sent, 20, 100)
		w.Wait(5 * time.Second)
		want.Equal(w.T, "sent while paused", len(a.all()), sent)

		resumed, err := w.Ledger.Resume(w.T.Context(), "app", ledger.Now())
		w.Must(err)
		want.Equal(w.T, "resumed", resumed, ledger.Resumed{WasPaused: true})
		w.Wait(1300 * time.Millisecond)
		want.Equal(w.T, "sent in all", len(a.all()), 200)
	})
}

func TestAHoldEndsWithResumeOrAnotherURL(t *testing.T) {
	for _, cure := range []string{"resume", "another URL"} {
		testworld.Each(t, func(w *testworld.World) {
			w.Sink.Always(fakegithub.Reply{Code: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"3600"}}})
			receive(w, "a", 1, "app")
			d := destination(w, "app", time.Hour)
			stop := running(w, w, d)
			w.Wait(time.Second)
			stop()
			w.Sink.Always(fakegithub.Take)
			defer running(w, w, d)()
			w.Wait(time.Second)
			want.Equal(w.T, "taken after a restart", w.Sink.Count(), 0)
			want.Equal(w.T, "hold", stateOfApp(w).HeldUntil.Sub(ledger.Now()), time.Hour-2*time.Second)

			if cure == "resume" {
				_, err := w.Ledger.Resume(w.T.Context(), "app", ledger.Now())
				w.Must(err)
			} else {
				d.URL += "/new"
				defer running(w, w, d)()
			}
			w.Wait(time.Second)
			want.Equal(w.T, "taken after "+cure, w.Sink.Count(), 1)
			want.Equal(w.T, "hold", stateOfApp(w).HeldUntil, 0)
		})
	}
}

func TestTheStateSaysSinceWhenNothingHasGotThrough(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Reply{Code: http.StatusInternalServerError, Body: "no\ndatabase at /s3cret-path"})
		receive(w, "a", 1, "app")
		d := destination(w, "app", time.Second, time.Second, time.Second)
		d.URL += "/s3cret-path"
		began := ledger.Now()
		defer running(w, w, d)()
		w.Wait(1500 * time.Millisecond)
		failing := stateOfApp(w)
		want.Equal(w.T, "failing", failing, ledger.Destination{
			Name: "app", FailingSince: began, LastErrorAt: failing.LastErrorAt,
			LastError: "answered 500 Internal Server Error", LastAnswer: "no database at /…",
		})
		want.Between(w.T, "the last error", failing.LastErrorAt.Sub(began), 900*time.Millisecond, 1500*time.Millisecond)

		w.Sink.Always(fakegithub.Take)
		w.Wait(2 * time.Second)
		working := stateOfApp(w)
		want.Equal(w.T, "failing since", working.FailingSince, 0)
		want.Equal(w.T, "the last answer", working.LastAnswer, failing.LastAnswer)
		want.Between(w.T, "the last success", working.LastSuccess, failing.LastErrorAt+1, ledger.Now())
	})
}

func TestAFinalAnswerIsADeadLetterOnlyForAnAlert(t *testing.T) {
	for carriesAlerts, wanted := range map[bool]ledger.OutboxState{false: ledger.Sent, true: ledger.Dead} {
		testworld.Run(t, func(w *testworld.World) {
			d := destination(w, "app", time.Second)
			d.Final = []answer.Status{"400"}
			d.CarriesAlerts = carriesAlerts
			receive(w, "refused", 1, "app")
			defer running(w, &app{refusal: http.StatusBadRequest}, d)()
			w.Wait(3 * time.Second)
			rowState, tries := story(w, 1)
			want.Equal(w.T, "state", rowState, wanted)
			want.Equal(w.T, "tries", len(tries), 1)
		})
	}
}

func TestARateSpacesRequestsEvenly(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{}
		insertRows(w, "30")
		d := destination(w, "app", time.Second)
		d.Concurrency = 16
		d.Rate = 5
		defer running(w, a, d)()
		w.Wait(6 * time.Second)
		requests := a.all()
		want.Equal(w.T, "requests", len(requests), 30)
		for i := 1; i < len(requests); i++ {
			want.Equal(w.T, "gap", requests[i].at.Sub(requests[i-1].at), 200*time.Millisecond)
		}
	})
}

func TestAClaimLastsThroughALongTimeout(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: hangs}
		receive(w, "refused", 1, "app")
		d := destination(w, "app", time.Hour)
		d.Timeout = 40 * time.Second
		stop := running(w, a, d)
		w.Wait(time.Second)
		stopOther := running(w, a, d)
		w.Wait(35 * time.Second)
		stopOther()
		stop()
		want.Equal(w.T, "requests", len(a.all()), 1)
		letter, err := w.Ledger.Letter(w.T.Context(), 1)
		w.Must(err)
		want.Between(w.T, "wait", letter.DueAt.Sub(ledger.Now()), 54*time.Minute, 66*time.Minute)
		_, tries := story(w, 1)
		want.Equal(w.T, "duration", tries[0].Duration, 40_000)
	})
}

func TestACleanStopRepeatsNothingAndKeepsNoClaim(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		insertRows(w, "400")
		stop := a.relayTo(w, 8)
		w.Wait(255 * time.Millisecond)
		stop()
		want.Equal(w.T, "recorded", testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_outbox WHERE state = 'sent'`), len(a.all()))
		defer a.relayTo(w, 8)()
		w.Wait(time.Second)
		want.Equal(w.T, "requests", len(a.all()), 400)
	})
}

func TestRequestsEndBeforeTheirClaimLapsesWhenTheLedgerFails(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{refusal: hangs}
		receive(w, "refused", 1, "app")
		d := destination(w, "app", time.Hour)
		d.Timeout = time.Minute
		began := time.Now()
		stop := running(w, a, d)
		w.Wait(time.Second)
		testdb.Exec(w.T, w.Location, `ALTER TABLE hookmend_outbox RENAME TO unreachable`)
		stop()
		want.Between(w.T, "the request's length", time.Since(began), 20*time.Second, ledger.ClaimPeriod-time.Second)
	})
}

func TestSendingStopsWithin100msOfWhatIsRecorded(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{}
		insertRows(w, "400")
		defer a.relayTo(w, 8)()
		w.Wait(255 * time.Millisecond)
		testdb.Exec(w.T, w.Location, `ALTER TABLE hookmend_tries RENAME TO unreachable`)
		w.Wait(5 * time.Second)
		recorded := testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_outbox WHERE state = 'sent'`)
		want.Between(w.T, "unrecorded", len(a.all())-recorded, 1, 8*int(100*time.Millisecond/answerTime))
	})
}
