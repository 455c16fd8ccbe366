package reconciler_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestLargePayloadsAreSavedWholeAndOnlyTheyCostASecondCall(t *testing.T) {
	testworld.Each(t, func(w *world) {
		const large, small = 5, 3
		w.Sink.Always(fakegithub.Down)
		payloads := map[string]string{}
		for i := range large + small {
			payload := `{"text":"short"}`
			if i < large {
				payload = `{"text":"` + strings.Repeat("x", 1<<20+i) + `"}`
			}
			event := fakegithub.Event{At: time.Now().Add(-2 * day), Payload: payload}
			payloads[w.Hook.Seed(event, http.StatusBadGateway)] = payload
		}
		want.Equal(w.T, "saved", w.Pass().Rescued, large+small)
		want.Equal(w.T, "calls for payloads", w.GitHub.Calls().Details, 2*large+small)
		for guid, payload := range payloads {
			entry, _ := explain(w, guid)
			saved, err := w.Ledger.Payload(w.T.Context(), entry.ID)
			w.Must(err)
			want.Equal(w.T, "saved unchanged", string(saved.Body) == payload, true)
		}
	})
}
