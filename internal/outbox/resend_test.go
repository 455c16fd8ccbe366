package outbox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func whilePaused(w *testworld.World, do func()) {
	_, err := w.Ledger.Pause(w.T.Context(), "app", ledger.Now())
	w.Must(err)
	w.Wait(2 * time.Second)
	do()
	_, err = w.Ledger.Resume(w.T.Context(), "app", ledger.Now())
	w.Must(err)
}

func resendWithheld(w *testworld.World) {
	request := act.ResendRequest{Destination: "app", Withheld: "acme/api@refs/heads/main", Wants: func(ledger.Event) bool { return true }}
	_, err := act.Resend(w.T.Context(), w.Ledger, request)
	w.Must(err)
}

func TestAResendBehindAQueuedNewerPushIsCalledStale(t *testing.T) {
	withDeadLetter(t, func(w *testworld.World, a *app) {
		whilePaused(w, func() {
			receivePush(w, "3", "main", 3, "app")
			want.Equal(w.T, "stale", resend(w, "2").Superseded, []string{"2"})
		})
		w.Wait(3 * time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"3", "2"})
	})
}

func TestAResendCallsStaleWhatItQueuesBehindANewerPushOfItsOwn(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		receivePush(w, "1", "main", 1, "other")
		receivePush(w, "3", "main", 3, "other")
		receive(w, "between", ledger.BatchSize, "other")
		receivePush(w, "2", "main", 2, "other")
		want.Equal(w.T, "stale", resend(w).Superseded, []string{"2"})
	})
}

// withholdPush1 has the destination take push 3 as row 1, so that push 1 is withheld as row 2.
func withholdPush1(w *testworld.World) {
	receivePush(w, "3", "main", 3, "app")
	w.Wait(time.Second)
	receivePush(w, "1", "main", 1, "app")
	w.Wait(time.Second)
}

func TestResendingWithheldPushesEndsOnANewerDeadLetterThatIsRetriedMeanwhile(t *testing.T) {
	for _, order := range []ledger.Order{ledger.OrderAuto, ledger.OrderSubject, ledger.OrderNone} {
		t.Run(string(order), func(t *testing.T) {
			testworld.Each(t, func(w *testworld.World) {
				a := &app{}
				d := byDefault(w, time.Second)
				d.Order = order
				defer running(w, a, d)()
				withholdPush1(w)
				a.setOutage(http.StatusInternalServerError)
				receivePush(w, "4", "main", 4, "app")
				w.Wait(3 * time.Second)
				a.setOutage(0)
				whilePaused(w, func() {
					resendWithheld(w)
					retry(w, 3)
				})
				w.Wait(4 * time.Second)
				want.Equal(w.T, "taken", a.taken(), []string{"3", "4", "1", "3", "4"})
			})
		})
	}
}

func TestResendingWithheldPushesDuringAnOutageSendsThemAndEndsOnTheNewest(t *testing.T) {
	for _, outage := range []time.Duration{20 * time.Second, 45 * time.Second, 5 * time.Minute} {
		t.Run(fmt.Sprint(outage), func(t *testing.T) {
			testworld.Run(t, func(w *testworld.World) {
				a := &app{}
				defer running(w, a, byDefault(w))()
				withholdPush1(w)
				a.setOutage(http.StatusBadGateway)
				receivePush(w, "4", "main", 4, "app")
				w.Wait(time.Second)
				resendWithheld(w)
				w.Wait(outage)
				a.setOutage(0)
				w.Wait(10 * time.Minute)
				want.Equal(w.T, "taken", a.taken(), []string{"3", "4", "1", "4"})
			})
		})
	}
}

// withResendAsDeadLetters leaves the resent pushes 1 and 3 as dead letters 3 and 4, and push 4 as the newest that was taken.
func withResendAsDeadLetters(t *testing.T, test func(*testworld.World, *app)) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		defer running(w, a, byDefault(w, time.Second))()
		withholdPush1(w)
		a.setOutage(http.StatusInternalServerError)
		resendWithheld(w)
		w.Wait(6 * time.Second)
		a.setOutage(0)
		receivePush(w, "4", "main", 4, "app")
		w.Wait(2 * time.Second)
		test(w, a)
	})
}

func TestAResentWithheldPushThatIsRetriedAloneIsFollowedByTheNewest(t *testing.T) {
	withResendAsDeadLetters(t, func(w *testworld.World, a *app) {
		retry(w, 3)
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"3", "4", "1", "4"})
	})
}

func TestAResentWithheldPushIsWithheldAgainOnceTheNewestIsPruned(t *testing.T) {
	withResendAsDeadLetters(t, func(w *testworld.World, a *app) {
		w.Must(w.Ledger.PruneEvents(w.T.Context(), ledger.Now(), 0))
		retry(w, 3)
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"3", "4"})
		want.Equal(w.T, "withheld for", withheldFor(w, 3), "4")
	})
}
