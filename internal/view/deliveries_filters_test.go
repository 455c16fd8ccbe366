package view_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// inboxOnlyHook is the id of a hook that delivers to the inbox, and that no pass has read.
const inboxOnlyHook = 99

// seedEverySource gives the receiver ci the hook of acme/api, and the receiver bots that of acme.
// Each hook has delivered, pending and expired pushes. There is also an unlogged event, and one in the inbox.
func seedEverySource(w *testworld.World) (hookIDs []int64) {
	organization := w.GitHub.AddHook("acme", w.Sink.URL+"/bots")
	w.Sink.Always(fakegithub.Down)
	var own ledger.Hook
	for range 3 {
		for _, code := range []int{http.StatusOK, http.StatusBadGateway} {
			at := time.Now().Add(-2 * time.Hour)
			w.Hook.Seed(fakegithub.Event{At: at, Payload: pushTo("acme/api", "main")}, code)
			organization.Seed(fakegithub.Event{At: at, Repository: "acme/web", Payload: pushTo("acme/web", "main")}, code)
		}
		own = w.Pass(func(o *reconciler.Options) { o.Receiver = reconciler.Receiver{Name: "ci"} }).Hook
		w.Pass(func(o *reconciler.Options) {
			o.Receiver = reconciler.Receiver{Name: "bots"}
			o.Scope.Owners = []ghapi.Owner{{Account: "acme"}}
		})
		w.Must(fetchSubjects(w, prepareList(w, view.DeliveryQuery{})))
		w.Wait(30 * time.Hour)
	}
	w.AddFacts(testworld.UnloggedIssue(own.ID, 1, time.Hour))
	source := ledger.SourceOf(ledger.RepositoryHook, inboxOnlyHook)
	received := ledger.Event{GUID: "received", Source: source, Event: "star", Repository: "acme/web", ReceivedAt: ledger.Now()}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: received}}))
	return []int64{w.Hook.ID, organization.ID, inboxOnlyHook}
}

// oneOrNone returns a list of one of the choices a third of the time, and otherwise an empty list.
func oneOrNone[T any](random *rand.Rand, choices ...T) []T {
	if random.IntN(3) > 0 {
		return nil
	}
	return []T{choices[random.IntN(len(choices))]}
}

func randomQuery(random *rand.Rand, hookIDs []int64, whole []view.Item) view.DeliveryQuery {
	query := view.DeliveryQuery{
		Receivers: oneOrNone(random, "ci", "bots"),
		HookIDs:   oneOrNone(random, hookIDs...),
		States:    oneOrNone(random, ledger.StateDelivered, ledger.StateRecovered, ledger.StatePending, ledger.StateGap),
		Next:      cmp.Or(oneOrNone(random, view.NextReplay, view.NextRebuild)...),
	}
	// A GUID takes the place of the filters that describe an event.
	if named := oneOrNone(random, whole...); named != nil {
		query.GUID = named[0].GUID
		return query
	}
	query.Repositories = oneOrNone(random, "acme/api", "acme/web", "acme/none")
	query.Events = oneOrNone(random, "push", "star")
	query.Subject = cmp.Or(oneOrNone[subject.Subject](random, "acme/api@refs/heads/main", "acme/web@refs/heads/main", "acme/api#1")...)
	return query
}

func isAllowed[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

func matchesQuery(d view.Item, query view.DeliveryQuery) bool {
	return isAllowed(query.Receivers, d.Receiver) &&
		isAllowed(query.HookIDs, d.HookID) &&
		isAllowed(query.States, d.State) &&
		isAllowed(query.Repositories, d.Repository) &&
		isAllowed(query.Events, d.Event) &&
		(query.Next == "" || query.Next == d.Next) &&
		(query.GUID == "" || query.GUID == d.GUID) &&
		(query.Subject == "" || query.Subject == d.Subject)
}

func TestAnyMixOfFiltersListsWhatMatchesEvenIfThatIsNothing(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		hookIDs := seedEverySource(w)
		whole := pageThrough(w, prepareList(w, view.DeliveryQuery{}), 100)
		want.Equal(w.T, "deliveries", len(whole), 14)

		const queries = 500
		random := rand.New(rand.NewPCG(1, 2))
		empty := 0
		for range queries {
			query := randomQuery(random, hookIDs, whole)
			wanted := slices.DeleteFunc(slices.Clone(whole), func(d view.Item) bool { return !matchesQuery(d, query) })
			list := prepareList(w, query)
			want.Equal(w.T, fmt.Sprintf("%+v", query), listedGUIDs(pageThrough(w, list, 5)), listedGUIDs(wanted))
			_, err := list.Unsearchable(w.T.Context())
			w.Must(err)
			if len(wanted) == 0 {
				empty++
			}
		}
		want.Between(w.T, "queries that match nothing", empty, queries/4, queries*3/4)
	})
}
