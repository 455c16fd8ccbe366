package reconciler_test

// Each test here is a mistake of the operator's or the machine's, after which nothing may be lost.

import (
	"fmt"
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

func TestAWrongClockIsNamedAndHarmsNothing(t *testing.T) {
	for ahead, named := range map[time.Duration]string{20 * day: "20d ahead of", 2 * time.Hour: "2h ahead of", -20 * day: "20d behind"} {
		t.Run(named, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				w.Emit(5, fakegithub.Take)
				failed := w.Emit(2, fakegithub.Down)
				w.Pass()
				w.Wait(time.Hour)

				wrong := w.TryWithWrongClock(ahead)
				want.Error(w.T, wrong.Err(), "clock is "+named+" GitHub's")
				wantCounts(w, wrong.Hooks[0], counts{Requested: 2, Pending: 2})
				want.Equal(w.T, "deliveries kept", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_deliveries WHERE gap = ''"), 7)

				failed = append(failed, w.Emit(10, fakegithub.Down)...)
				w.Sink.Always(fakegithub.Take)
				wantCounts(w, w.Pass(), counts{Requested: 12, Recovered: 12})
				want.Equal(w.T, "order", takenOf(w, failed), failed)
			})
		})
	}
}

func TestNothingIsPrunedUntilGitHubHasConfirmedTheTime(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(5, fakegithub.Take)
		w.Pass()
		w.Fault("GET ", func(http.ResponseWriter, *http.Request, http.Handler) bool { panic(http.ErrAbortHandler) })
		want.Error(w.T, w.TryWithWrongClock(20*day).Err(), "no answer")
		want.Equal(w.T, "deliveries kept", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_deliveries"), 5)
		w.Mend()
		wantCounts(w, w.Pass(), counts{})
	})
}

// The ledger is left as the first release leaves it after one pass with a clock 20 days fast.
func TestALedgerThatAFastClockHurtHeals(t *testing.T) {
	for name, change := range map[string]func(*options){"a normal pass": func(*options) {}, "--since": since(2 * time.Hour)} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				failed := w.Emit(1, fakegithub.Down)
				w.Pass()
				now := ledger.Now()
				edge := now.Add(17 * day)
				reading, err := ledger.Reading{Coverage: ledger.Range{From: edge, To: edge}, Accounted: edge, SweptAt: now}.Value()
				w.Must(err)
				testdb.Exec(w.T, w.Location,
					fmt.Sprintf(`UPDATE hookmend_hooks SET reading = '%s', read_at = %d, pruned_before = %d, leased_by = 'dead', lease_until = %[2]d`,
						reading, now.Add(20*day), now.Add(6*day)),
					fmt.Sprintf(`UPDATE hookmend_deliveries SET gap = 'expired', gap_at = %d, requested_at = %[1]d`, now.Add(20*day)),
					fmt.Sprintf(`INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message)
						SELECT id, %d, redeliveries, 'refused', '' FROM hookmend_deliveries`, now.Add(20*day)),
					fmt.Sprintf(`INSERT INTO hookmend_blind_gaps (hook_id, from_at, to_at, opened_at) SELECT id, %d, %d, %d FROM hookmend_hooks`,
						now, edge, now.Add(20*day)))

				w.Wait(time.Hour)
				failed = append(failed, w.Emit(10, fakegithub.Down)...)
				wantCounts(w, w.Pass(change), counts{Requested: 3, Pending: 11})
				w.Sink.Always(fakegithub.Take)
				wantCounts(w, w.Pass(change), counts{Requested: 11, Recovered: 11})
				want.Equal(w.T, "order", w.Sink.Stored(), failed)

				w.Pass()
				w.Wait(4 * day)
				want.Equal(w.T, "blind gaps after a real lapse", len(w.Pass().Blind), 1)
			})
		})
	}
}

func TestOneRunWithAShortWindowHidesNothing(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Emit(3, fakegithub.Take)
		dismissed := w.Emit(1, fakegithub.Down)[0]
		known := w.Emit(1, fakegithub.Down)
		w.Pass()
		entry, _ := explain(w, dismissed)
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{Deliveries: []int64{entry.ID}}, ledger.Now()))
		w.Wait(time.Hour)
		unread := w.Emit(1, fakegithub.Down)
		w.Wait(5 * time.Hour)
		w.Seed(w.Hook, 300, http.StatusOK, 4*time.Hour)
		w.Sink.Always(fakegithub.Take)

		w.Pass(func(o *options) { o.Window, o.Keep = time.Hour, time.Hour })
		wantCounts(w, w.Pass(), counts{Requested: 2, Recovered: 2})
		want.Equal(w.T, "arrivals", w.Sink.Stored()[3:], append(known, unread...))
	})
}

func TestTheBlindGapOfAShortWindowIsClosedWhateverRanInBetween(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Pass()
		w.Wait(2 * day)
		want.Equal(w.T, "blind gaps with a short window", len(w.Pass(func(o *options) { o.Window = time.Hour }).Blind), 1)
		w.Wait(time.Minute)
		w.Pass(func(o *options) { o.Filter.MaxAges = []ledger.MaxAge{{Age: time.Hour}} })
		w.Wait(time.Minute)
		want.Equal(w.T, "blind gaps after a usual pass", len(w.Pass().Blind), 0)
	})
}

func TestOneRunWithAFilterAndAShortKeepHidesNoGap(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Down)
		w.Pass()
		w.Wait(4 * day)
		w.Pass(func(o *options) { o.Filter.SkipEvents, o.Keep = []string{"push"}, time.Hour })
		want.Equal(w.T, "lost deliveries", w.Pass().Lost.Count, 1)
	})
}

func TestRetryNowWhileTheLogLagsCausesNoLaterRepeat(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guid := w.Emit(1, fakegithub.Down)[0]
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 12 * time.Minute })
		w.Pass()
		w.Wait(8 * time.Minute)
		w.Sink.Always(fakegithub.Take)
		w.Pass(retryNow)
		w.Passes(3*time.Minute, 30*time.Minute, nil)
		want.Equal(w.T, "arrivals", w.Sink.Took(guid), 1)
	})
}

func TestALongWindowClosesNoBlindGap(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Pass()
		w.Wait(4 * day)
		blind := w.Pass().Blind
		w.Pass(func(o *options) { o.Window = 30 * day })
		want.Equal(w.T, "blind gaps", w.Pass().Blind, blind)
	})
}

func TestWhatAGoneHookOwesIsAGapAtOnce(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Emit(6, fakegithub.Down)
		old := w.Passes(2*time.Hour, 2*time.Hour, nil).Hook
		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
		w.GitHub.AddHook("acme/api", w.Sink.URL)
		gone := w.Pass()
		want.Equal(w.T, "hook", gone.Hook.ID, old.ID)
		wantCounts(w, gone, counts{Gaps: 6})
		stored, err := reconciler.Survey(w.T.Context(), w.Ledger, gone.Hook, ledger.Now(), nil)
		w.Must(err)
		want.Equal(w.T, "gaps, and saved payloads", []int{stored.Lost.Count, stored.Lost.Saved}, []int{6, 6})

		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = []*fakegithub.Hook{w.Hook} })
		wantCounts(w, w.Passes(time.Hour, time.Hour, nil), counts{Requested: 3, Pending: 6})
	})
}

func TestOptionsThatDidNotStartFromDefaultsGetThem(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Emit(5, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		w.Options = options{Scope: w.Options.Scope}
		pass := w.Pass()
		wantCounts(w, pass, counts{Requested: 5, Recovered: 5})
		want.Equal(w.T, "order", w.Sink.Stored(), failed)
		policy, err := ledger.PolicyOf(pass.Hook)
		w.Must(err)
		want.Equal(w.T, "policy", policy, reconciler.Defaults().Policy)
	})
}

func TestHarmfulOptionsAreRefusedBeforeAnyCall(t *testing.T) {
	for named, change := range map[string]func(*options){
		"Window":        func(o *options) { o.Window = -time.Hour },
		"Grace":         func(o *options) { o.Grace = -time.Hour },
		"Keep":          func(o *options) { o.Keep = -time.Hour },
		"Limit":         func(o *options) { o.Limit = -1 },
		"Receipts":      func(o *options) { o.Receipts = "mysql" },
		"FinalStatuses": func(o *options) { o.Filter.FinalStatuses = []string{"200"} },
	} {
		testworld.Run(t, func(w *world) {
			change(&w.Options)
			_, err := reconciler.Run(w.T.Context(), w.Ledger, w.Credentials(), w.Options)
			want.Error(w.T, err, named)
			want.Equal(w.T, "calls", w.GitHub.Calls().All, 0)
		})
	}
}
