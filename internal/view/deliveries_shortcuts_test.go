package view_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// checkAgainstWholeList compares a query, which may take a shortcut in SQL, with the rows of the whole list that it should keep.
func checkAgainstWholeList(w *testworld.World, query view.DeliveryQuery, least int, keeps func(view.Item) bool) {
	w.T.Helper()
	wanted := slices.DeleteFunc(pageThrough(w, prepareList(w, view.DeliveryQuery{}), 400), func(d view.Item) bool { return !keeps(d) })
	want.Between(w.T, "matches", len(wanted), least, 1000)
	want.Equal(w.T, fmt.Sprintf("%+v", query), listedGUIDs(pageThrough(w, prepareList(w, query), 7)), listedGUIDs(wanted))
}

func TestGapsAndDismissalsAreListedBeforeAPassHasMarkedThem(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		inState := func(state ledger.State, least int) {
			query := view.DeliveryQuery{States: []ledger.State{state}}
			checkAgainstWholeList(w, query, least, func(d view.Item) bool { return d.State == state })
		}
		w.Incident(4 * time.Hour)
		w.Wait(30 * time.Hour)
		inState(ledger.StateGap, 8)
		_, err := act.Dismiss(w.T.Context(), w.Ledger, act.DismissRequest{Before: time.Now().Add(-40 * time.Hour)}, ledger.Now())
		w.Must(err)
		inState(ledger.StateDismissed, 16)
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
		checkAgainstWholeList(w, view.DeliveryQuery{Receivers: []string{"ci"}}, 27, func(d view.Item) bool { return d.Receiver == "ci" })
	})
}
