package outbox_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// receivePushToRepository7 stores push n to main, under the name that the repository then had.
func receivePushToRepository7(w *testworld.World, name string, n int) {
	guid := fmt.Sprint(n)
	body := fmt.Appendf(nil, `{"ref": "refs/heads/main", "repository": {"id": 7, "full_name": %q, "pushed_at": %d}}`, name, 1000+n)
	arrival := ledger.NewArrival(ledger.Event{GUID: guid, Event: "push", Headers: ledger.Headers{"X-Github-Delivery": {guid}}, Body: body}, ledger.Now())
	arrival.Destinations = []string{"app"}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{arrival}))
}

// withDeadLetterFromBeforeARename leaves push 2 as dead letter 1, and push 3 taken under the repository's new name.
func withDeadLetterFromBeforeARename(t *testing.T, test func(*testworld.World, *app)) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{outage: http.StatusInternalServerError}
		defer running(w, a, byDefault(w, time.Second))()
		receivePushToRepository7(w, "acme/api", 2)
		w.Wait(3 * time.Second)
		a.setOutage(0)
		receivePushToRepository7(w, "acme/core", 3)
		w.Wait(time.Second)
		test(w, a)
	})
}

func TestAPushFromBeforeARenameIsWithheldAndCanBeResentAheadOfTheNewest(t *testing.T) {
	withDeadLetterFromBeforeARename(t, func(w *testworld.World, a *app) {
		retry(w, 1)
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"3"})
		receivePushToRepository7(w, "acme/core", 4)
		w.Wait(time.Second)
		resendWithheld(w)
		w.Wait(2 * time.Second)
		want.Equal(w.T, "taken after the resend", a.taken(), []string{"3", "4", "2", "4"})
	})
}

func TestAMarkOutlivesPruningForADeadLetterFromBeforeARename(t *testing.T) {
	withDeadLetterFromBeforeARename(t, func(w *testworld.World, a *app) {
		w.Must(w.Ledger.PruneDestinationMarks(w.T.Context(), ledger.Now().Add(15*24*time.Hour)))
		retry(w, 1)
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken(), []string{"3"})
	})
}
