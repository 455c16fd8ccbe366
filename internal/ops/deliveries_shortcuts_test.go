package ops_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/ops"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// checkAgainstWholeList compares a query, which may take a shortcut in SQL, with the rows of the whole list that it should keep.
func checkAgainstWholeList(w *testworld.World, query ops.DeliveryQuery, least int, keeps func(ops.ListedDelivery) bool) {
	w.T.Helper()
	wanted := slices.DeleteFunc(pageThrough(w, prepareList(w, ops.DeliveryQuery{}), 400), func(d ops.ListedDelivery) bool { return !keeps(d) })
	want.Between(w.T, "matches", len(wanted), least, 1000)
	want.Equal(w.T, fmt.Sprintf("%+v", query), listedGUIDs(pageThrough(w, prepareList(w, query), 7)), listedGUIDs(wanted))
}

func TestGapsAndDismissalsAreListedBeforeAPassHasMarkedThem(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		inState := func(state ops.DeliveryState, least int) {
			query := ops.DeliveryQuery{States: []ops.DeliveryState{state}}
			checkAgainstWholeList(w, query, least, func(d ops.ListedDelivery) bool { return d.State == state })
		}
		w.Incident(4 * time.Hour)
		w.Wait(30 * time.Hour)
		inState(ops.StateGap, 8)
		_, err := ops.Dismiss(w.T.Context(), w.Ledger, ops.DismissRequest{Before: time.Now().Add(-40 * time.Hour)}, ledger.Now())
		w.Must(err)
		inState(ops.StateDismissed, 16)
	})
}

func TestAReceiverWithAFleetListsOnlyItsOwnHooks(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Seed(w.Hook, 3, http.StatusOK, time.Hour)
		others := w.Pass().Hook
		for i := range 25 {
			w.Seed(w.GitHub.AddHook(fmt.Sprint("fleet/r", i), w.Sink.URL), 1, http.StatusOK, time.Hour)
		}
		prefix, err := url.Parse(w.Sink.URL)
		w.Must(err)
		w.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"fleet"}, HookURLs: []*url.URL{prefix}}
		w.Options.Receiver = reconciler.Receiver{Name: "ci"}
		own := w.Pass().Hook
		for i, hook := range []ledger.Hook{own, others} {
			w.AddFacts(testworld.UnloggedIssue(hook.ID, i+1, time.Hour))
			received := ledger.Event{GUID: fmt.Sprint("received-", i), Source: ledger.SourceOf(hook.Kind, hook.GitHubID), Event: "star", ReceivedAt: ledger.Now()}
			w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: received}}))
		}
		checkAgainstWholeList(w, ops.DeliveryQuery{Receivers: []string{"ci"}}, 27, func(d ops.ListedDelivery) bool { return d.Receiver == "ci" })
	})
}
