package reconciler_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func lateFailure(hook *fakegithub.Hook, late time.Duration) string {
	return hook.Seed(fakegithub.Event{Name: "issues.opened", Late: late}, http.StatusBadGateway)
}

// busiestHour makes five-minute passes, and returns the most calls that cost quota in any twelve in a row.
func busiestHour(w *world, length time.Duration) (busiest int) {
	var spent []int
	w.Passes(5*time.Minute, length, func() {
		calls := w.GitHub.Calls()
		spent = append(spent, calls.All-calls.Unchanged)
		busiest = max(busiest, spent[len(spent)-1]-spent[max(len(spent)-13, 0)])
	})
	return busiest
}

func TestARowIsFoundWithinADayHoweverLateItAppears(t *testing.T) {
	for _, late := range []time.Duration{6 * time.Hour, 20 * time.Hour, 23*time.Hour + time.Minute, 45 * time.Hour} {
		testworld.Run(t, func(w *world) {
			w.Pass()
			guid := lateFailure(w.Hook, late)
			w.Passes(time.Hour, late+23*time.Hour, func() { w.Seed(w.Hook, 60, http.StatusOK, 10*time.Minute) })
			want.Equal(w.T, "arrivals", arrivedAfter(w, 0), []string{guid})
		})
	}
}

func TestTheWindowIsReadOnceADayAndNotEveryEightHours(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Seed(w.Hook, 1000, http.StatusOK, time.Hour)
		w.Wait(3 * time.Hour)
		w.Seed(w.Hook, 100, http.StatusOK, time.Minute)
		w.Passes(3*time.Hour, 3*time.Hour, nil)
		pages := func(length time.Duration) int {
			before := w.GitHub.Calls()
			w.Passes(time.Hour, length, nil)
			after := w.GitHub.Calls()
			return after.Logs - before.Logs - int(length.Hours()) // each pass asks for the first
		}
		want.Equal(w.T, "pages in 22 hours", pages(22*time.Hour), 0)
		want.Equal(w.T, "pages in the 23rd", pages(time.Hour), 11)
		want.Equal(w.T, "pages in the next 22", pages(22*time.Hour), 0)
	})
}

func TestAFleetsRereadingIsSpreadOverPassesAndTakesAQuarterOfTheQuota(t *testing.T) {
	testworld.Run(t, func(w *world) {
		const quota = 200
		var late []string
		hooks := fleet(w, 4)
		for _, hook := range hooks {
			late = append(late, lateFailure(hook, 20*time.Hour))
		}
		w.Wait(time.Hour)
		for _, hook := range hooks {
			w.Seed(hook, 3000, http.StatusOK, 30*time.Minute)
		}
		w.Passes(3*time.Hour, 21*time.Hour, nil)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = quota })
		want.Between(w.T, "calls in the busiest hour", busiestHour(w, 9*time.Hour), quota/5, quota/4+20)
		want.Equal(w.T, "found", w.Sink.Count(), len(late))
	})
}

func TestARereadingWhoseCursorIsRefusedStartsAgain(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guid := lateFailure(w.Hook, 20*time.Hour)
		w.Wait(time.Hour)
		w.Seed(w.Hook, 1000, http.StatusOK, 30*time.Minute)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 200 })
		w.Passes(3*time.Hour, 3*time.Hour, nil)
		w.Passes(22*time.Hour+55*time.Minute, time.Hour, nil)
		w.Passes(5*time.Minute, 5*time.Minute, nil)
		want.Equal(w.T, "found by the first four pages", w.Sink.Count(), 0)
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if r.FormValue("cursor") == "" {
				return false
			}
			w.Mend()
			fakegithub.Refuse(rw, http.StatusUnprocessableEntity, "Validation Failed")
			return true
		})
		w.Passes(5*time.Minute, 20*time.Minute, nil)
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), []string{guid})
	})
}

func TestAHookThatIsTooLargeKeepsTheSearchEveryEightHours(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 10_000, http.StatusOK, time.Hour)
		w.Wait(15 * time.Hour)
		w.Seed(w.Hook, 100, http.StatusOK, time.Minute)
		w.Pass()
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 40 }) // a tenth of a day's is 96 pages
		before := w.GitHub.Calls()
		last := w.Passes(2*time.Hour, day, nil)
		want.Equal(w.T, "too large", last.Hook.Reading.Reread.IsTooLarge, true)

		guid := lateFailure(w.Hook, 6*time.Hour)
		w.Passes(time.Hour, 15*time.Hour, func() { w.Seed(w.Hook, 60, http.StatusOK, 10*time.Minute) })
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), []string{guid})
		want.Between(w.T, "pages", w.GitHub.Calls().Logs-before.Logs, 27, 99)
	})
}
