package reconciler_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// useHookOf makes the world's hook that of an organization or, with no account, the App's.
func useHookOf(w *world, account string) {
	w.Hook = w.GitHub.AddHook(account, w.Sink.URL)
	w.Options.Scope.Owners = []ghapi.Owner{{Account: account}}
	if account == "" {
		w.Token = ""
	}
}

// countNameCalls counts the calls for a repository's name. Unless refusal is zero, it answers them with that status.
// It refuses details, whose payloads would give the name.
func countNameCalls(w *world, refusal int) *atomic.Int64 {
	var calls atomic.Int64
	w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if detailPath.MatchString(r.URL.Path) {
			fakegithub.Refuse(rw, http.StatusNotFound, "No")
			return true
		}
		if !strings.HasPrefix(r.URL.Path, "/repositories/") {
			return false
		}
		calls.Add(1)
		if refusal != 0 {
			fakegithub.Refuse(rw, refusal, "No")
		}
		return refusal != 0
	})
	return &calls
}

func repositoryOf(w *world, guid string) string {
	entry, _ := explain(w, guid)
	hooks, err := w.Ledger.Hooks(w.T.Context())
	w.Must(err)
	names, err := w.Ledger.RepositoryNames(w.T.Context(), hooks[0].API, []int64{entry.RepositoryID})
	w.Must(err)
	return names.Of(hooks[0], entry.RepositoryID)
}

func TestARepositoryWithPendingDeliveriesAndNoPayloadCostsOneCallToName(t *testing.T) {
	for kind, account := range map[string]string{"organization": "acme", "App": ""} {
		t.Run(kind, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				useHookOf(w, account)
				calls := countNameCalls(w, 0)
				w.Hook.Emit(fakegithub.Event{Repository: "acme/healthy"})
				w.Pass()
				want.Equal(w.T, "calls with nothing pending", calls.Load(), 0)

				w.Sink.Always(fakegithub.Down)
				w.Hook.Emit(fakegithub.Event{Repository: "acme/web"})
				guid := w.Hook.Emit(fakegithub.Event{Repository: "acme/web"})
				w.Passes(5*time.Minute, 15*time.Minute, nil)
				want.Equal(w.T, "name", repositoryOf(w, guid), "acme/web")
				want.Equal(w.T, "calls for names", calls.Load(), 1)
			})
		})
	}
}

func TestAFailureToNameARepositoryFailsNoPassAndIsRememberedForADay(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusInternalServerError} {
		testworld.Run(t, func(w *world) {
			useHookOf(w, "acme")
			w.Options.RescueAfter = reconciler.Never
			calls := countNameCalls(w, status)
			w.Sink.Always(fakegithub.Down)
			guid := w.Hook.Emit(fakegithub.Event{Repository: "acme/web"})
			w.Passes(6*time.Hour, day, nil)
			want.Equal(w.T, "calls in a day", calls.Load(), 1)
			want.Text(w.T, repositoryOf(w, guid), "id 1")

			w.Mend()
			w.Passes(6*time.Hour, 6*time.Hour, nil)
			want.Equal(w.T, "name", repositoryOf(w, guid), "acme/web")
		})
	}
}

func TestPayloadsNameRepositoriesWithoutACall(t *testing.T) {
	testworld.Each(t, func(w *world) {
		useHookOf(w, "acme")
		w.Fault("GET ", func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			want.NoText(w.T, r.URL.Path, "/repositories/")
			return false
		})
		w.Sink.Always(fakegithub.Down)
		saved := w.Hook.Seed(fakegithub.Event{Repository: "acme/saved", At: time.Now().Add(-2 * day)}, http.StatusBadGateway)
		received := w.Hook.Seed(fakegithub.Event{Repository: "acme/received"}, http.StatusOK)
		event := ledger.Event{GUID: received, Event: "push", Repository: "acme/received", ReceivedAt: ledger.Now()}
		w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: event}}))
		w.Pass()
		want.Equal(w.T, "from a saved payload", repositoryOf(w, saved), "acme/saved")
		want.Equal(w.T, "from the inbox", repositoryOf(w, received), "acme/received")
	})
}
