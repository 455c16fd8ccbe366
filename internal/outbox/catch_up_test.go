package outbox_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func catchingUp(w *testworld.World) outbox.Destination {
	d := byDefault(w)
	d.Superseded = subject.CatchUp
	return d
}

// receiveCommit stores push n to main, which changes file n.
func receiveCommit(w *testworld.World, n int, isForced bool) {
	body := fmt.Appendf(nil, `{"ref":"refs/heads/main","before":"c%d","after":"c%d","forced":%t,"commits":[{"modified":["%[2]d"]}],"repository":{"full_name":"acme/api","pushed_at":%[2]d}}`,
		n-1, n, isForced)
	guid := fmt.Sprint(n)
	event := ledger.Event{GUID: guid, Event: "push", Headers: ledger.Headers{"X-Github-Delivery": {guid}}, Body: body}
	signature.Sign(http.Header(event.Headers), fakegithub.Secret, body)
	arrival := ledger.NewArrival(event, ledger.Now())
	arrival.Destinations = []string{"app"}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{arrival}))
	w.Wait(time.Second)
}

// catchUpsTaken describes each as "BEFORE..AFTER FILES", and checks its signature.
func (a *app) catchUpsTaken(w *testworld.World) (described []string) {
	for _, r := range slices.DeleteFunc(a.all(), func(r request) bool { return r.Header.Get(ledger.RebuiltHeader) == "" || r.reply != http.StatusOK }) {
		reader, err := r.GetBody()
		w.Must(err)
		body, err := io.ReadAll(reader)
		w.Must(err)
		want.Equal(w.T, "signature", r.Header.Get(signature.Header), signature.Of(fakegithub.Secret, body))
		payload := gjson.ParseBytes(body)
		described = append(described, fmt.Sprintf("%s..%s %s", payload.Get("before"), payload.Get("after"), payload.Get("commits.#.modified.0")))
	}
	return described
}

func TestTwoReplicasSendOneCatchUpForABacklogOfWithheldPushes(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		defer running(w, a, catchingUp(w))()
		defer running(w, a, catchingUp(w))()
		for _, n := range []int{4, 2, 3, 5} {
			receiveCommit(w, n, false)
		}
		w.Wait(2 * time.Minute)
		want.Equal(w.T, "catch-ups", a.catchUpsTaken(w), []string{`c1..c5 ["2","3"]`})
		want.Equal(w.T, "taken", len(a.taken()), 3)
	})
}

func TestACatchUpThatIsOvertakenIsBuiltAgainOnTheNewerPush(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{}
		defer running(w, roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Header.Get(ledger.RebuiltHeader) != "" && !slices.Contains(a.taken(), "4") {
				return &http.Response{StatusCode: http.StatusInternalServerError, Body: http.NoBody}, nil
			}
			return a.RoundTrip(req)
		}), catchingUp(w))()
		receiveCommit(w, 3, false)
		receiveCommit(w, 2, false)
		w.Wait(20 * time.Second)
		want.Equal(w.T, "lacks one while it fails", onlyWithheld(w).LacksCatchUp(), true)
		receiveCommit(w, 4, false)
		w.Wait(5 * time.Minute)
		want.Equal(w.T, "catch-ups", a.catchUpsTaken(w), []string{`c1..c4 ["2"]`})
		want.Equal(w.T, "lacks one in the end", onlyWithheld(w).LacksCatchUp(), false)
	})
}

func onlyWithheld(w *testworld.World) ledger.StaleEvent {
	stale, err := w.Ledger.StaleEvents(w.T.Context(), ledger.StaleQuery{Destinations: []string{"app"}})
	w.Must(err)
	want.Equal(w.T, "withheld", len(stale), 1)
	return stale[0]
}

func TestACatchUpWaitsBehindANewerPushThatGotAFinalAnswer(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a, d := &app{}, catchingUp(w)
		d.Final = []answer.Status{"504"}
		defer running(w, roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Header.Get("X-GitHub-Delivery") == "4" {
				return &http.Response{StatusCode: http.StatusGatewayTimeout, Body: http.NoBody}, nil
			}
			return a.RoundTrip(req)
		}), d)()
		for _, n := range []int{3, 2, 4} {
			receiveCommit(w, n, false)
		}
		w.Wait(2 * time.Minute)
		want.Equal(w.T, "taken", a.taken(), []string{"3"})
		receiveCommit(w, 5, false)
		w.Wait(time.Minute)
		want.Equal(w.T, "catch-ups", a.catchUpsTaken(w), []string{`c1..c5 ["2"]`})
	})
}

func TestADestinationGetsNoCatchUpAcrossAForcedPush(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{}
		defer running(w, a, catchingUp(w))()
		for _, n := range []int{3, 4, 2} {
			receiveCommit(w, n, n == 3)
		}
		w.Wait(2 * time.Minute)
		want.Equal(w.T, "taken", a.taken(), []string{"3", "4"})
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
