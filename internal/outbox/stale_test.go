package outbox_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// byDefault is the destination app as the configuration makes it.
func byDefault(w *testworld.World, schedule ...time.Duration) outbox.Destination {
	if schedule == nil {
		schedule = outbox.DefaultSchedule
	}
	d := destination(w, "app", schedule...)
	d.Concurrency, d.Order, d.Superseded = 16, ledger.OrderAuto, subject.Auto
	return d
}

func receiveEvent(w *testworld.World, guid, event, fields string) {
	body := []byte(`{"repository": {"full_name": "acme/api"}, ` + fields + `}`)
	arrival := ledger.NewArrival(ledger.Event{GUID: guid, Event: event, Headers: ledger.Headers{"X-Github-Delivery": {guid}}, Body: body}, ledger.Now())
	arrival.Destinations = []string{"app"}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{arrival}))
}

// receiveComment stores an event that has a subject, and is never stale.
func receiveComment(w *testworld.World, guid string) {
	receiveEvent(w, guid, "issue_comment", `"action": "created", "issue": {"number": 1}`)
}

func withheldFor(w *testworld.World, id int64) string {
	skip, err := w.Ledger.SkipOf(w.T.Context(), id)
	w.Must(err)
	return skip.LaterGUID
}

func resend(w *testworld.World, guids ...string) act.Resent {
	resent, err := act.Resend(w.T.Context(), w.Ledger, act.ResendRequest{Destination: "app", GUIDs: guids, Wants: func(ledger.Event) bool { return true }})
	w.Must(err)
	return resent
}

func retry(w *testworld.World, ids ...int64) {
	_, err := w.Ledger.Requeue(w.T.Context(), ids)
	w.Must(err)
}

func TestPushesKeepTheirOrderThroughAnOutageOfAnyKindAndLength(t *testing.T) {
	for _, reply := range []int{http.StatusBadGateway, http.StatusServiceUnavailable, unreachable} {
		for _, pushes := range []int{1, 4, 12} {
			t.Run(fmt.Sprint(reply, " for ", pushes, " pushes"), func(t *testing.T) {
				testworld.Run(t, func(w *testworld.World) {
					a := &app{outage: reply}
					defer running(w, a, byDefault(w))()
					var guids []string
					for n := range pushes + 1 {
						if n == pushes {
							a.setOutage(0)
						}
						guids = append(guids, fmt.Sprint(n))
						receivePush(w, guids[n], "main", n, "app")
						w.Wait(time.Duration(1+n) * time.Second)
					}
					w.Wait(31 * time.Second)
					want.Equal(w.T, "taken", a.taken(), guids)
				})
			})
		}
	}
}

func TestAPushOvertakesAFailingOneWithin30SecondsAndItsRetryIsWithheld(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusInternalServerError}
		defer running(w, a, byDefault(w))()
		receivePush(w, "refused-1", "main", 1, "app")
		receivePush(w, "refused-2", "main", 2, "app")
		w.Wait(10 * time.Second)
		receivePush(w, "3", "main", 3, "app")
		w.Wait(25 * time.Second)
		want.Equal(w.T, "taken early", a.taken(), nil)
		w.Wait(5*time.Second + 300*time.Millisecond)
		want.Equal(w.T, "taken", a.taken(), []string{"3"})
		tries := len(a.all())
		w.Wait(time.Minute)
		want.Equal(w.T, "later tries", len(a.all()), tries)
		want.Equal(w.T, "withheld for", []string{withheldFor(w, 1), withheldFor(w, 2)}, []string{"3", "3"})
	})
}

func TestRetriesGoOldestFirstButNotForEverBehindOneThatIsAlwaysRefused(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusInternalServerError, outage: http.StatusBadGateway}
		defer running(w, a, byDefault(w, 10*time.Second, 10*time.Minute, time.Hour))()
		for _, guid := range []string{"refused", "2", "3"} {
			receiveComment(w, guid)
		}
		w.Wait(32 * time.Second)
		a.setOutage(0)
		w.Wait(15 * time.Second)
		want.Equal(w.T, "taken", len(a.taken()), 2)
		state, _ := story(w, 1)
		want.Equal(w.T, "the refused one, whose early tries use up no schedule", state, ledger.Unsent)
	})
	testworld.Each(t, func(w *testworld.World) {
		a := &app{outage: http.StatusBadGateway}
		defer running(w, a, byDefault(w, 5*time.Second, time.Hour))()
		receiveComment(w, "1")
		receiveComment(w, "2")
		w.Wait(31 * time.Second)
		a.setOutage(0)
		w.Wait(6 * time.Second) // only the second is due
		want.Equal(w.T, "taken", a.taken(), []string{"1", "2"})
	})
}

func TestAPauseLetsNoEventOvertake(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusInternalServerError, outage: http.StatusBadGateway}
		defer running(w, a, byDefault(w, time.Hour))()
		receive(w, "refused-oldest", 1, "app") // this one takes the probes
		receivePush(w, "1", "main", 1, "app")
		receivePush(w, "2", "main", 2, "app")
		w.Wait(5 * time.Second)
		_, err := w.Ledger.Pause(w.T.Context(), "app", ledger.Now())
		w.Must(err)
		w.Wait(time.Minute)
		a.setOutage(0)
		_, err = w.Ledger.Resume(w.T.Context(), "app", ledger.Now())
		w.Must(err)
		w.Wait(3 * time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"1", "2"})
	})
}

func TestNothingOvertakesInAnApplicationsSeriesOrWithOrderSubject(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusInternalServerError}
		testdb.Exec(w.T, w.Location, `INSERT INTO hookmend_outbox (destination, event, event_id, series, created_at)
			VALUES ('app', 'e', 'refused', 'order 42', 1), ('app', 'e', 'next', 'order 42', 1)`)
		receivePush(w, "refused-1", "main", 1, "strict")
		receivePush(w, "2", "main", 2, "strict")
		defer running(w, a, byDefault(w), ordered(w, "strict", time.Hour))()
		w.Wait(2 * time.Minute)
		want.Equal(w.T, "taken", a.taken(), nil)
	})
}

// withDeadLetter leaves push 2 as dead letter 1.
func withDeadLetter(t *testing.T, test func(*testworld.World, *app)) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{outage: http.StatusInternalServerError}
		defer running(w, a, byDefault(w, time.Second))()
		receivePush(w, "2", "main", 2, "app")
		w.Wait(3 * time.Second)
		a.setOutage(0)
		test(w, a)
	})
}

func TestADeadLetterThatWasResentIsWithheldAfterANewerPush(t *testing.T) {
	withDeadLetter(t, func(w *testworld.World, a *app) {
		want.Equal(w.T, "stale at first", resend(w, "2").Superseded, []string{})
		receivePush(w, "3", "main", 3, "app")
		w.Wait(time.Second)
		retry(w, 1)
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"2", "3"})
		want.Equal(w.T, "withheld for", withheldFor(w, 1), "3")

		want.Equal(w.T, "stale now", resend(w, "2").Superseded, []string{"2"})
		a.setOutage(http.StatusBadGateway)
		w.Wait(time.Second / 2)
		a.setOutage(0)
		w.Wait(2 * time.Second)
		receivePush(w, "second-copy", "main", 2, "app")
		w.Wait(time.Second)
		want.Equal(w.T, "a stale resend goes, even at its second try, and moves no mark", a.taken(), []string{"2", "3", "2"})
	})
}

func TestAResendThatFailedDoesNotUndoWhatOvertookIt(t *testing.T) {
	withDeadLetter(t, func(w *testworld.World, a *app) {
		a.setOutage(http.StatusInternalServerError)
		resend(w, "2")
		w.Wait(3 * time.Second)
		a.setOutage(0)
		receivePush(w, "3", "main", 3, "app")
		w.Wait(time.Second)
		retry(w, 1, 2)
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"3"})
	})
}

func TestAMarkOutlivesPruningOnlyWhileADeadLetterNeedsIt(t *testing.T) {
	withDeadLetter(t, func(w *testworld.World, a *app) {
		prune := func() (marksLeft int) {
			later := ledger.Now().Add(15 * 24 * time.Hour)
			w.Must(w.Ledger.PruneOutbox(w.T.Context(), later))
			w.Must(w.Ledger.PruneEvents(w.T.Context(), later, later))
			w.Must(w.Ledger.PruneDestinationMarks(w.T.Context(), later))
			return testdb.Count(w.T, w.Location, `SELECT count(*) FROM hookmend_marks`)
		}
		receivePush(w, "3", "main", 3, "app")
		receivePush(w, "other", "topic", 1, "app")
		w.Wait(time.Second)
		want.Equal(w.T, "marks with a dead letter", prune(), 1)
		retry(w, 1)
		w.Wait(time.Second)
		want.Equal(w.T, "withheld for", withheldFor(w, 1), "3")
		want.Equal(w.T, "requests that got through", len(a.taken()), 2)
		want.Equal(w.T, "marks without one", prune(), 0)
	})
}

func TestWithoutOrderARowThatWasClaimedAheadIsJudgedAgain(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		d := byDefault(w)
		d.Order, d.Concurrency = ledger.OrderNone, 1
		others := receive(w, "other", 30, "app") // these make it claim several at once
		for n := range 5 {
			receivePush(w, fmt.Sprint(5-n), "main", 5-n, "app")
		}
		defer running(w, a, d)()
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken", a.taken(), append(others, "5"))
	})
}

func TestTheRowsLeftUnderAnOldNameUndoNothingThatTheNewNameSent(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		receivePush(w, "1", "main", 1, "old")
		receivePush(w, "other", "topic", 1, "old")
		receivePush(w, "2", "main", 2, "app")
		defer running(w, a, byDefault(w))()
		w.Wait(time.Second)
		old := byDefault(w)
		old.Name, old.IsRetired = "old", true
		defer running(w, a, old)()
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"2", "other"})
	})
}

func TestEachValueOfSupersededWithholdsItsOwnKinds(t *testing.T) {
	for value, wanted := range map[subject.WhenSuperseded]int{subject.Skip: 2, subject.Auto: 3, subject.Send: 4} {
		testworld.Run(t, func(w *testworld.World) {
			a := &app{}
			d := byDefault(w)
			d.Superseded = value
			for _, action := range []string{"completed", "queued"} {
				receiveEvent(w, action, "workflow_job", `"workflow_job": {"id": 1}, "action": "`+action+`"`)
			}
			receivePush(w, "2", "main", 2, "app")
			receivePush(w, "1", "main", 1, "app")
			defer running(w, a, d)()
			w.Wait(time.Second)
			want.Equal(w.T, "taken under "+string(value), len(a.taken()), wanted)
		})
	}
}

func TestStandardWebhooksGetsTheJSONOfAFormEncodedHook(t *testing.T) {
	const payload = `{"zen": "a & b"}`
	form := ledger.Event{Headers: ledger.Headers{"Content-Type": {"application/x-www-form-urlencoded"}}, Body: []byte("payload=" + url.QueryEscape(payload))}
	standard := outbox.Forward(outbox.Signing{Secrets: []string{"whsec_bmV3"}, StandardWebhooks: true}, nil)(ledger.OutboxRow{ReceiptID: 1}, form)
	want.Equal(t, "body and type", []string{string(standard.Body), standard.Header.Get("Content-Type")}, []string{payload, "application/json"})
	github := outbox.Forward(outbox.Signing{Secrets: []string{"secret"}}, nil)(ledger.OutboxRow{ReceiptID: 1}, form)
	want.Equal(t, "body with GitHub's signature", github.Body, form.Body)
}
