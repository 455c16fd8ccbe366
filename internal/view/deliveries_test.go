package view_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func prepareList(w *testworld.World, query view.DeliveryQuery) *view.DeliveryList {
	list, err := view.ListDeliveries(w.T.Context(), w.Ledger, query, ledger.Now())
	w.Must(err)
	return list
}

func pageThrough(w *testworld.World, list *view.DeliveryList, size int) (all []view.Item) {
	for page := (view.DeliveryPage{More: true}); page.More; {
		var err error
		page, err = list.Page(w.T.Context(), page.Next, size)
		w.Must(err)
		all = append(all, page.Deliveries...)
	}
	return all
}

func listedGUIDs(deliveries []view.Item) string {
	var guids []string
	for _, d := range deliveries {
		guids = append(guids, d.GUID)
	}
	return strings.Join(guids, " ")
}

func pushTo(repository, branch string) string {
	return fmt.Sprintf(`{"ref":"refs/heads/%s","repository":{"full_name":%q}}`, branch, repository)
}

func fetchSubjects(w *testworld.World, list *view.DeliveryList) error {
	credentials := w.Credentials()
	return list.FetchSubjects(w.T.Context(), 0, func(ledger.Hook) (*ghapi.Credentials, error) { return credentials, nil })
}

// addOrganizationHook makes passes read the hook of acme as well as that of acme/api.
func addOrganizationHook(w *testworld.World) *fakegithub.Hook {
	w.Options.Scope.Owners = append(w.Options.Scope.Owners, ghapi.Owner{Account: "acme"})
	return w.GitHub.AddHook("acme", w.Sink.URL)
}

func TestEachFilterPagesThroughItsPartOfTheWholeList(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		organization := addOrganizationHook(w)
		w.Sink.Always(fakegithub.Down)
		start := time.Now().Add(-time.Hour)
		for i := range 24 {
			at := start.Add(time.Duration(i/4) * time.Minute) // many share a second
			code := []int{http.StatusOK, http.StatusOK, http.StatusBadGateway}[i%3]
			repository := []string{"acme/api", "acme/web"}[i%2]
			w.Hook.Seed(fakegithub.Event{Name: []string{"push", "issues.opened"}[i%2], At: at, Payload: pushTo("acme/api", "main")}, code)
			organization.Seed(fakegithub.Event{Repository: repository, At: at, Payload: pushTo(repository, "main")}, code)
			received := ledger.Event{GUID: fmt.Sprint("received-", i), Source: "hook:99", Event: "star", Repository: repository, ReceivedAt: ledger.At(at)}
			w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: received}}))
		}
		w.Pass()
		w.Must(fetchSubjects(w, prepareList(w, view.DeliveryQuery{})))
		whole := pageThrough(w, prepareList(w, view.DeliveryQuery{}), 100)
		want.Equal(w.T, "deliveries", len(whole), 72)
		want.Equal(w.T, "newest first", slices.IsSortedFunc(whole, func(a, b view.Item) int { return int(b.Time - a.Time) }), true)

		from, to := ledger.At(start.Add(time.Minute)), ledger.At(start.Add(3*time.Minute))
		type row = view.Item
		type filter struct {
			query view.DeliveryQuery
			keeps func(row) bool
		}
		onMain := filter{query: view.DeliveryQuery{Subject: "acme/web@refs/heads/main"}, keeps: func(d row) bool { return d.Subject == "acme/web@refs/heads/main" }}
		check := func(f filter) {
			wanted := slices.DeleteFunc(slices.Clone(whole), func(d row) bool { return !f.keeps(d) })
			want.Between(w.T, fmt.Sprintf("matches of %+v", f.query), len(wanted), 6, 72)
			want.Equal(w.T, fmt.Sprintf("%+v", f.query), listedGUIDs(pageThrough(w, prepareList(w, f.query), 5)), listedGUIDs(wanted))
		}
		for _, f := range []filter{
			{query: view.DeliveryQuery{}, keeps: func(row) bool { return true }},
			{query: view.DeliveryQuery{Since: from, Until: to}, keeps: func(d row) bool { return d.Time >= from && d.Time <= to }},
			{query: view.DeliveryQuery{Repositories: []string{"ACME/api", "acme/api"}}, keeps: func(d row) bool { return d.Repository == "acme/api" }},
			{query: view.DeliveryQuery{Repositories: []string{"acme/web"}}, keeps: func(d row) bool { return d.Repository == "acme/web" }},
			{query: view.DeliveryQuery{Events: []string{"issues.opened", "star"}}, keeps: func(d row) bool { return d.Event != "push" }},
			{query: view.DeliveryQuery{HookIDs: []int64{w.Hook.ID, 99}}, keeps: func(d row) bool { return d.HookID != organization.ID }},
			{query: view.DeliveryQuery{HookIDs: []int64{organization.ID}}, keeps: func(d row) bool { return d.HookID == organization.ID }},
			{query: view.DeliveryQuery{States: []ledger.State{ledger.StatePending}}, keeps: func(d row) bool { return d.State == ledger.StatePending }},
			onMain,
		} {
			check(f)
		}

		// A subject with thousands of events is searched in another way.
		testdb.Exec(w.T, w.Location, `
			INSERT INTO hookmend_subjects (guid, subject, subject_key, repository, event, action, before_sha, after_sha, changed_at, attempt, state, pull_request, indexed_at)
			WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
			SELECT 'old-' || i, '', 'acme/web@refs/heads/main', '', 'push', '', '', '', 0, 0, '', FALSE, 0 FROM n`)
		check(onMain)
	})
}

func TestDetailsFetchOnlyWhatCouldMatchAndOnlyOnce(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		organization := addOrganizationHook(w)
		seed := func(event, repository, branch string) string {
			w.Wait(time.Second)
			return organization.Seed(fakegithub.Event{Name: event, Repository: repository, Payload: pushTo(repository, branch)}, http.StatusOK)
		}
		wanted := seed("push", "acme/web", "main")
		seed("issues.opened", "acme/web", "")
		seed("push", "acme/web", "next")
		for range 5 {
			seed("push", "acme/docs", "main")
		}
		w.Pass()
		unnamed, err := prepareList(w, view.DeliveryQuery{Repositories: []string{"acme/web"}}).Unsearchable(w.T.Context())
		w.Must(err)
		want.Equal(w.T, "without names", unnamed, view.Unsearchable{UnnamedRepositories: 2})
		list := prepareList(w, view.DeliveryQuery{Subject: "acme/web@refs/heads/main"})
		before, err := list.Unsearchable(w.T.Context())
		w.Must(err)
		want.Equal(w.T, "before", before, view.Unsearchable{NoSubject: 7})

		var calls atomic.Int64
		w.Fault("GET ", func(http.ResponseWriter, *http.Request, http.Handler) bool {
			calls.Add(1)
			return false
		})
		w.Must(fetchSubjects(w, list))
		w.Must(fetchSubjects(w, list))
		want.Equal(w.T, "calls: one to name each repository, and the other push", calls.Load(), 3)
		want.Equal(w.T, "found", listedGUIDs(pageThrough(w, list, 10)), wanted)
		after, err := list.Unsearchable(w.T.Context())
		w.Must(err)
		want.Equal(w.T, "after", after, view.Unsearchable{})
	})
}

func TestDetailsGiveUpOnAHookThatGitHubRefuses(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Seed(w.Hook, 100, http.StatusOK, time.Hour)
		w.Pass()
		var calls atomic.Int64
		w.Fault("GET ", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			calls.Add(1)
			fakegithub.Refuse(rw, http.StatusNotFound, "Not Found")
			return true
		})
		want.Error(w.T, fetchSubjects(w, prepareList(w, view.DeliveryQuery{})), "100 payloads not fetched", "404")
		want.Between(w.T, "calls", calls.Load(), 5, 10)
	})
}
