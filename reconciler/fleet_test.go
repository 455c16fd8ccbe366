package reconciler_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// fleet puts n repositories of acme in scope, each with our hook beside other people's.
func fleet(w *world, n int) (ours []*fakegithub.Hook) {
	prefix, err := url.Parse(w.Sink.URL + "/ci")
	w.Must(err)
	w.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{prefix}}
	for i := range n {
		name := fmt.Sprintf("acme/r%03d", i)
		w.GitHub.AddHook(name, w.Sink.URL+"/ci-of-others").Seed(fakegithub.Event{}, 502)
		ours = append(ours, w.GitHub.AddHook(name, w.Sink.URL+"/ci/github?key=SECRET"))
	}
	return ours
}

func TestAQuietHookCostsOneCallAndNoQuota(t *testing.T) {
	for _, never304 := range []bool{false, true} {
		testworld.Run(t, func(w *world) {
			w.GitHub.Set(func(s *fakegithub.Settings) { s.Never304 = never304 })
			hooks := fleet(w, 120)
			failed := hooks[119].Seed(fakegithub.Event{}, 502)
			w.Pass()
			w.Passes(5*time.Minute, 5*time.Minute, nil)
			before := w.GitHub.Calls()
			w.Passes(5*time.Minute, 5*time.Minute, nil)
			after := w.GitHub.Calls()
			want.Equal(w.T, "calls", after.All-before.All, 120)
			want.Equal(w.T, "all answered 304", after.Unchanged-before.Unchanged == 120, !never304)
			want.Equal(w.T, "arrivals", arrivedAfter(w, 0), []string{failed})
		})
	}
}

func TestOrganizationAppAndInstalledHooks(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := append(fleet(w, 2), w.GitHub.AddHook("acme", w.Sink.URL+"/ci"), w.GitHub.AddHook("", w.Sink.URL), w.GitHub.AddHook("other/x", w.Sink.URL+"/ci"))
		for _, hook := range hooks {
			hook.Seed(fakegithub.Event{}, 502)
		}
		w.Token = ""
		scope := &w.Options.Scope
		scope.OrganizationRepos, scope.InstalledRepos, scope.Owners = nil, true, []ghapi.Owner{{Account: "acme"}, {}}
		w.Pass()
		want.Equal(w.T, "held", w.Sink.Count(), len(hooks))
	})
}

func TestTheNearestExpiryGoesFirstAcrossHooks(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 3)
		w.Seed(hooks[0], 5, 502, time.Hour)
		urgent := append(w.Seed(hooks[2], 1, 502, 71*time.Hour), w.Seed(hooks[1], 1, 502, 70*time.Hour)...)
		w.Pass(func(o *options) { o.Limit = 2 })
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), urgent)
	})
}

func TestOneForbiddenRepositoryStopsNoOther(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 3)
		w.GitHub.Set(func(*fakegithub.Settings) { hooks[0].Owner.Forbidden = true })
		failed := w.Seed(hooks[2], 1, 502, time.Hour)
		want.Error(w.T, w.Try(w.T.Context()).Err(), "acme/r000", "404", "Webhooks permission")
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestARenamedRepositoryKeepsItsHistory(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Down)
		before := w.Pass().Hook
		w.GitHub.Set(func(*fakegithub.Settings) {
			w.Hook.Owner.Name, w.Hook.Owner.FormerNames = "acme/core", []string{"acme/api"}
		})
		w.Sink.Always(fakegithub.Take)
		after := w.Passes(5*time.Minute, 5*time.Minute, nil)
		wantCounts(w, after, counts{Requested: 1, Recovered: 1})
		want.Equal(w.T, "hook", []string{fmt.Sprint(after.Hook.ID), after.Hook.Name}, []string{fmt.Sprint(before.ID), "acme/core"})
	})
}

func TestDisabledAndGoneHooksAreReported(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 3)
		w.Pass()
		w.GitHub.Set(func(*fakegithub.Settings) { hooks[0].Disabled, hooks[1].Owner.Hooks = true, nil })
		w.Wait(time.Hour)
		var troubles []ledger.Trouble
		for _, h := range w.Try(w.T.Context()).Hooks {
			troubles = append(troubles, h.Hook.Trouble)
		}
		want.Equal(w.T, "troubles", troubles, []ledger.Trouble{ledger.Disabled, ledger.Gone, ""})
	})
}

func TestTheReserveStopsARunAndNoHookStarves(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleet(w, 40)
		w.Pass()
		for _, hook := range hooks {
			hook.Seed(fakegithub.Event{}, 200)
		}
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 30 })
		w.Wait(5 * time.Minute)
		first := w.Try(w.T.Context())
		want.Error(w.T, first.Err(), "not read", "--reserve", "lifts at 2026-03-10 13:05")
		want.Between(w.T, "quota left", first.QuotaLeft, 6, 9)
		w.Wait(time.Hour)
		w.Try(w.T.Context())
		want.Equal(w.T, "deliveries", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_deliveries"), 40)
	})
}

func TestAScanLongerThanTheQuotaFinishesOverSeveralRuns(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 1, 502, 50*time.Hour)
		w.Seed(w.Hook, 4000, 200, 49*time.Hour)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 20 })
		want.Equal(w.T, "whole at once", w.Pass().Whole, false)
		w.Passes(time.Hour, 3*time.Hour, nil)
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestARefusedCursorStartsTheScanOver(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 1, 502, 50*time.Hour)
		w.Seed(w.Hook, 400, 200, 49*time.Hour)
		pages := 0
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
			pages++
			return pages == 3 && answer(http.StatusUnprocessableEntity)(rw, r, next)
		})
		w.Pass()
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestAPageThatDoesNotAdvanceIsAnError(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 300, 200, time.Hour)
		w.Fault("GET /deliveries", func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			r.URL.RawQuery, _, _ = strings.Cut(r.URL.RawQuery, "&cursor")
			return false
		})
		want.Error(w.T, w.Try(w.T.Context()).Err(), "does not advance")
	})
}

func TestProcessesShareAFleetThroughPgBouncer(t *testing.T) {
	testworld.On(t, testdb.PgBouncer(t), func(w *world) {
		for _, hook := range fleet(w, 20) {
			w.Seed(hook, 5, 502, time.Hour)
		}
		var runs sync.WaitGroup
		for range 3 {
			runs.Go(func() { want.Equal(w.T, "error", w.Try(w.T.Context()).Err(), nil) })
		}
		runs.Wait()
		want.Equal(w.T, "held and arrived", []int{w.Sink.Count(), len(w.Sink.Arrivals())}, []int{100, 100})
	})
}

func TestAnAdvisorysTemporaryForkIsLeftOut(t *testing.T) {
	for _, token := range []string{fakegithub.Token, ""} {
		testworld.Run(t, func(w *world) {
			fleet(w, 1)
			if w.Token = token; token == "" {
				w.Options.Scope.OrganizationRepos, w.Options.Scope.InstalledRepos = nil, true
			}
			hide := func(name string) {
				hook := w.GitHub.AddHook(name, w.Sink.URL+"/ci")
				w.GitHub.Set(func(*fakegithub.Settings) { hook.Owner.Forbidden = true })
			}
			hide("acme/api-ghsa-2345-6789-cfgh")
			hide("acme/My.App-GHSA-jmpq-rvwx-2222")
			lookalike := w.GitHub.AddHook("acme/poc-ghsa-2345-6789-cfgh", w.Sink.URL+"/ci").Seed(fakegithub.Event{}, 502)
			w.Pass()
			want.Equal(w.T, "arrivals from an ordinary repository with such a name", arrivedAfter(w, 0), []string{lookalike})

			hide("acme/api-ghsa-test-repo-name")
			w.Wait(time.Hour)
			want.Error(w.T, w.Try(w.T.Context()).Err(), "acme/api-ghsa-test-repo-name", "404")
		})
	}
}
