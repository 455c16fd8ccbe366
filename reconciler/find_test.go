package reconciler_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func troublesOf(report reconciler.Report) (troubles []ledger.Trouble) {
	for _, h := range report.Hooks {
		troubles = append(troubles, h.Hook.Trouble)
	}
	return troubles
}

func TestASecondHookDoesNotStopTheKnownOne(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Pass()
		added := w.GitHub.AddHook("acme/api", w.Sink.URL+"/theirs")
		w.Wait(5 * time.Minute)
		w.Seed(added, 1, 502, time.Minute)
		ours := w.Seed(w.Hook, 1, 502, time.Minute)
		report := w.Try(w.T.Context())
		w.Must(report.Err())
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), ours)
		want.Text(w.T, strings.Join(report.Notes, "\n"), fmt.Sprint("also has hook ", added.ID))

		// Somebody reconciles the new hook by hand. The schedule still means its own.
		w.Pass(func(o *options) { o.Scope.AllHooks = true })
		report = w.Try(w.T.Context())
		w.Must(report.Err())
		want.Equal(w.T, "troubles", troublesOf(report), []ledger.Trouble{""})
		want.Equal(w.T, "hook", report.Hooks[0].Hook.GitHubID, w.Hook.ID)
	})
}

func TestAnOwnerThatNeedsAChoiceStopsNoKnownHook(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Pass()
		w.GitHub.AddHook("acme/web", w.Sink.URL)
		w.GitHub.AddHook("acme/web", w.Sink.URL)
		w.Options.Scope.Owners = append(w.Options.Scope.Owners, ghapi.Owner{Account: "acme", Repository: "web"})
		w.Wait(5 * time.Minute)
		failed := w.Seed(w.Hook, 1, 502, time.Minute)
		_, needsChoice := errors.AsType[*reconciler.ChoiceError](w.Try(w.T.Context()).Err())
		want.Equal(w.T, "needs a choice", needsChoice, true)
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestAHarmfulScopeIsRefusedBeforeAnyCall(t *testing.T) {
	acme, api := []string{"acme"}, []ghapi.Owner{{Account: "acme", Repository: "api"}}
	urls := []*url.URL{{Scheme: "https", Host: "ci.example.com"}}
	testworld.Run(t, func(w *world) {
		for _, c := range []struct {
			scope reconciler.Scope
			error string
		}{
			{scope: reconciler.Scope{}, error: "say whose hooks"},
			{scope: reconciler.Scope{OrganizationRepos: acme}, error: "other people's"},
			{scope: reconciler.Scope{OrganizationRepos: acme, AllHooks: true}, error: "other people's"},
			{scope: reconciler.Scope{InstalledRepos: true}, error: "other people's"},
			{scope: reconciler.Scope{OrganizationRepos: []string{""}, HookURLs: urls}, error: "empty name"},
			{scope: reconciler.Scope{OrganizationRepos: acme, HookURLs: []*url.URL{nil}}, error: "whole URL"},
			{scope: reconciler.Scope{OrganizationRepos: acme, HookURLs: []*url.URL{{Path: "ci.example.com"}}}, error: "whole URL"},
			{scope: reconciler.Scope{Owners: api, HookURLs: urls, AllHooks: true}, error: "not both"},
			{scope: reconciler.Scope{Owners: []ghapi.Owner{{Repository: "api"}}}, error: "without its account"},
			{scope: reconciler.Scope{Owners: []ghapi.Owner{{}}}, error: "a token cannot"},
			{scope: reconciler.Scope{InstalledRepos: true, HookURLs: urls}, error: "a token cannot"},
			{scope: reconciler.Scope{Owners: api, SkipRepos: api, OrganizationRepos: acme, HookURLs: urls}, error: "the same repository"},
		} {
			w.Options.Scope = c.scope
			_, err := reconciler.Run(w.T.Context(), w.Ledger, w.Credentials(), w.Options)
			want.Error(w.T, err, c.error)
			_, _, err = reconciler.Find(w.T.Context(), w.Ledger, w.Credentials(), c.scope)
			want.Error(w.T, err, c.error)
		}
		want.Equal(w.T, "calls", w.GitHub.Calls().All, 0)
	})
}

func TestAnAppsQuietHooksCostNoQuotaWhileItsTokenLives(t *testing.T) {
	testworld.Run(t, func(w *world) {
		fleet(w, 20)
		w.Token, w.Config.Session = "", &ghapi.Session{}
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 5000 })
		before := w.Try(w.T.Context()).QuotaLeft
		w.Passes(5*time.Minute, 50*time.Minute, nil)
		want.Equal(w.T, "quota left", w.Try(w.T.Context()).QuotaLeft, before)

		w.Config.Session = nil
		w.Wait(time.Minute)
		want.Equal(w.T, "quota left after a run with a new token", w.Try(w.T.Context()).QuotaLeft, before-20)
	})
}

func setAdmin(w *world, admin bool, hooks ...*fakegithub.Hook) {
	w.GitHub.Set(func(*fakegithub.Settings) {
		for _, hook := range hooks {
			hook.Owner.NotAdmin = !admin
		}
	})
}

func TestRepositoriesWithoutTheAdminRoleAreSkipped(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 30)
		setAdmin(w, false, hooks[1:]...)
		report := w.Try(w.T.Context())
		w.Must(report.Err())
		want.Equal(w.T, "notes", len(report.Notes), 1)
		want.Text(w.T, report.Notes[0], "skipped 29 ", "admin role")
		want.Equal(w.T, "calls: the repositories, two hook lists and a log", report.Calls, 4)

		setAdmin(w, false, hooks[0])
		w.Wait(5 * time.Minute)
		report = w.Try(w.T.Context())
		want.Error(w.T, report.Err(), "acme/r000", "404")
		want.Equal(w.T, "troubles", troublesOf(report), []ledger.Trouble{ledger.Unreadable})

		w.Token = ""
		want.Equal(w.T, "hooks of an App, which needs no role", len(w.Try(w.T.Context()).Hooks), 30)
	})
}

func TestSkippingEveryRepositoryIsAnError(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 2)
		setAdmin(w, false, append(hooks, w.Hook)...)
		want.Error(w.T, w.Try(w.T.Context()).Err(), "administers none")
		setAdmin(w, true, hooks[0])
		want.Equal(w.T, "hook, as soon as the role is given", w.Pass().Hook.Name, "acme/r000")
	})
}

func TestASkippedRepositoryIsNeitherReadNorGone(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 2)
		w.Pass()
		w.Wait(5 * time.Minute)
		w.Seed(hooks[1], 1, 502, time.Minute)
		w.Options.Scope.SkipRepos = []ghapi.Owner{{Account: "ACME", Repository: "r001"}}
		want.Equal(w.T, "troubles", troublesOf(w.Try(w.T.Context())), []ledger.Trouble{""})
		want.Equal(w.T, "arrivals", w.Sink.Count(), 0)
	})
}

func TestAnEndlessListIsAnErrorUntilItEnds(t *testing.T) {
	for _, c := range []struct{ path, body string }{
		{path: "/repos", body: `[]`},
		{path: "/repos", body: `[{"full_name":"acme/r000"}]`},
		{path: "/hooks", body: `[]`},
		{path: "/installations", body: `[]`},
		{path: "/repositories", body: `{"repositories":[]}`},
	} {
		testworld.Run(t, func(w *world) {
			fleet(w, 1)
			w.Token, w.Options.Scope.InstalledRepos = "", true
			w.Fault("GET "+c.path, func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				page, _ := strconv.Atoi(r.FormValue("page"))
				rw.Header().Set("Link", fmt.Sprintf(`</list?page=%d>; rel="next"`, max(page, 1)+1))
				_, _ = io.WriteString(rw, c.body)
				return true
			})
			want.Error(w.T, w.Try(w.T.Context()).Err(), "does not advance")
			w.Mend()
			want.Equal(w.T, "hook", w.Pass().Hook.Name, "acme/r000")
		})
	}
}

// slowGitHub makes each call take a while, and records when each ended.
type slowGitHub struct {
	next  http.RoundTripper
	takes time.Duration

	mu    sync.Mutex
	ended []time.Time
}

func (s *slowGitHub) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(s.takes)
	s.mu.Lock()
	s.ended = append(s.ended, time.Now())
	s.mu.Unlock()
	return s.next.RoundTrip(req)
}

func (s *slowGitHub) busiestMinute() (most time.Duration) {
	for i, start := range s.ended {
		calls, _ := slices.BinarySearchFunc(s.ended[i:], start.Add(time.Minute), time.Time.Compare)
		most = max(most, time.Duration(calls)*s.takes)
	}
	return most
}

func TestResponseTimeStaysUnderNinetySecondsAMinute(t *testing.T) {
	for takes, hooks := range map[time.Duration]int{300 * time.Millisecond: 160, 2 * time.Second: 30, 10 * time.Second: 20} {
		testworld.Run(t, func(w *world) {
			fleet(w, hooks)
			slow := &slowGitHub{next: w, takes: takes}
			w.Config.Transport, w.Config.Session = slow, &ghapi.Session{}
			w.Pass()
			w.Pass() // back to back, as with a short --every
			want.Between(w.T, "response time in the busiest minute", slow.busiestMinute(), 60*time.Second, 90*time.Second)
		})
	}
}
