package reconciler_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestADeliveryThatAgesOutIsAGapEvenWithGitHubDown(t *testing.T) {
	testworld.Each(t, func(w *world) {
		guid := w.Emit(1, fakegithub.Down)[0]
		w.Passes(day, 2*day, nil)
		w.Wait(day + time.Minute)
		w.Fault("GET ", answer(http.StatusServiceUnavailable))
		run := w.Try(w.T.Context())
		want.Error(w.T, run.Err(), "503")
		wantCounts(w, run.Hooks[0], counts{Gaps: 1})
		entry, _ := explain(w, guid)
		want.Equal(w.T, "gap", entry.Gap, ledger.Expired)

		w.Mend()
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{Deliveries: []int64{entry.ID}}, ledger.Now()))
		wantCounts(w, w.Pass(), counts{})
	})
}

func TestAFailureListedPastTheWindowIsExpired(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.GitHub.Set(func(s *fakegithub.Settings) { s.ListsExpired = true })
		w.Seed(w.Hook, 1, 502, 80*time.Hour)
		wantCounts(w, w.Pass(), counts{Gaps: 1})
	})
}

func TestAStretchThatNobodyReadIsBlind(t *testing.T) {
	testworld.Each(t, func(w *world) {
		from := ledger.Now()
		w.Pass()
		w.Wait(4 * day)
		blind := w.Pass().Blind
		want.Equal(w.T, "gaps", len(blind), 1)
		want.Equal(w.T, "range", blind[0].Range, ledger.Range{From: from, To: from.Add(day)})
		want.Equal(w.T, "a day later", w.Passes(day, day, nil).Blind, blind)
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{BlindGaps: blind}, ledger.Now()))
		wantCounts(w, w.Pass(), counts{})
	})
}

func TestSincePastTheWindowIsBlindOnce(t *testing.T) {
	testworld.Run(t, func(w *world) {
		wantCounts(w, w.Pass(since(3*day)), counts{})
		wantCounts(w, w.Pass(since(5*day)), counts{Gaps: 1})
		w.Wait(time.Hour)
		wantCounts(w, w.Pass(since(5*day)), counts{Gaps: 1})
	})
}

func TestDismissBeforeCoversWhatIsNotYetRead(t *testing.T) {
	testworld.Each(t, func(w *world) {
		failed := w.Seed(w.Hook, 4, 502, 4*time.Hour)
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{Before: ledger.Now().Add(-150 * time.Minute)}, ledger.Now()))
		w.Pass()
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed[2:])
		wantCounts(w, w.Passes(2*day, 4*day, nil), counts{})
	})
}

func TestALateRowIsFound(t *testing.T) {
	shortWindow := func(o *options) { o.Window = time.Hour }
	for name, test := range map[string]struct {
		late, within time.Duration
		change       func(*options)
	}{
		"under an hour late, within two":              {late: 50 * time.Minute, within: 2 * time.Hour},
		"after passes that looked only one hour back": {late: 4 * time.Hour, within: 20 * time.Hour, change: shortWindow},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				w.Pass()
				late := w.Hook.Seed(fakegithub.Event{Late: test.late}, 502)
				for end := time.Now().Add(test.within); time.Now().Before(end); {
					w.Wait(20 * time.Minute)
					w.Seed(w.Hook, 130, 200, 10*time.Minute)
					if test.change != nil && time.Until(end) > time.Hour {
						w.Pass(test.change)
					} else {
						w.Pass()
					}
				}
				want.Equal(w.T, "arrivals", arrivedAfter(w, 0), []string{late})
			})
		})
	}
}

func TestPruningKeepsOpenGapsAndResendsNothing(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.GitHub.Set(func(s *fakegithub.Settings) { s.ListsExpired = true })
		w.Seed(w.Hook, 1, 502, 80*time.Hour)
		w.Seed(w.Hook, 600, 200, time.Hour)
		w.Seed(w.Hook, 2, 502, time.Minute)
		wantCounts(w, w.Passes(2*day, 20*day, nil), counts{Gaps: 1})
		want.Equal(w.T, "deliveries", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_deliveries"), 1)
		want.Equal(w.T, "attempts", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_attempts"), 1)
		want.Equal(w.T, "arrivals", len(w.Sink.Arrivals()), 2)
	})
}

func TestWhatLeftTheLogUnreadIsBlindHoweverItHappened(t *testing.T) {
	fail := func(w *world) {
		w.Wait(time.Hour)
		w.Seed(w.Hook, 1, 502, 0)
		w.Wait(47 * time.Hour)
		w.Seed(w.Hook, 300, 200, 10*time.Hour)
	}
	for name, play := range map[string]func(*world){
		"a --max-age pass came between": func(w *world) {
			w.Pass()
			fail(w)
			w.Pass(func(o *options) { o.Filter.MaxAges = []ledger.MaxAge{{Age: time.Hour}} })
		},
		"the first scan never finished": func(w *world) {
			fail(w)
			w.Fault("GET /deliveries", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
				return r.FormValue("cursor") != "" && answer(http.StatusBadGateway)(rw, r, next)
			})
			w.Try(w.T.Context())
		},
		"the hook was unreadable and then gone": func(w *world) {
			w.Pass()
			w.Fault("GET /deliveries", answer(http.StatusForbidden))
			w.Try(w.T.Context())
			fail(w)
			w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
			w.Try(w.T.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				failedAt := ledger.Now().Add(time.Hour)
				play(w)
				w.Mend()
				w.Wait(2 * day)
				blind := w.Try(w.T.Context()).Hooks[0].Blind
				want.Equal(w.T, "gaps", len(blind), 1)
				want.Between(w.T, "the failure, in the gap", failedAt, blind[0].From, blind[0].To)
			})
		})
	}
}

func TestWhatWasReadByHandOrIsUnwantedIsNotBlind(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Pass()
		w.Wait(2 * day)
		w.Seed(w.Hook, 300, 200, day)
		w.Pass(since(3 * day))
		w.Wait(day)
		w.Pass(since(time.Hour))
		wantCounts(w, w.Passes(day, day, nil), counts{})
		w.Options.Filter.MaxAges = []ledger.MaxAge{{Age: time.Hour}}
		standing, err := reconciler.Survey(w.T.Context(), w.Ledger, w.Passes(4*day, 8*day, nil).Hook, ledger.Now(), nil)
		w.Must(err)
		want.Equal(w.T, "gaps under --max-age", standing.Gaps(), 0)
	})
}

func TestASchedulerThatDiedShowsAsAGapUntilDismissed(t *testing.T) {
	testworld.Each(t, func(w *world) {
		hook := w.Pass().Hook
		blindAfter := func(d time.Duration) []ledger.BlindGap {
			w.Wait(d)
			standing, err := reconciler.Survey(w.T.Context(), w.Ledger, hook, ledger.Now(), nil)
			w.Must(err)
			return standing.Blind
		}
		want.Equal(w.T, "inside the window", blindAfter(3*day), nil)
		blind := blindAfter(day)
		want.Equal(w.T, "past it", len(blind), 1)
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{BlindGaps: blind}, ledger.Now()))
		wantCounts(w, w.Pass(dryRun), counts{})
		want.Equal(w.T, "once dismissed", blindAfter(day), nil)
	})
}
