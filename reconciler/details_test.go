package reconciler_test

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// failIssues logs n failed deliveries about issues 1 to n, the oldest some time ago.
func failIssues(hook *fakegithub.Hook, n int, ago time.Duration) (guids []string) {
	for i := range n {
		guids = append(guids, hook.Seed(fakegithub.Event{
			Name: "issues.opened", At: time.Now().Add(-ago + time.Duration(i)*time.Millisecond), Response: "the database is locked",
			Payload: fmt.Sprintf(`{"action":"opened","issue":{"number":%d},"repository":{"full_name":"acme/api"}}`, i+1),
		}, http.StatusInternalServerError))
	}
	return guids
}

func withKnownSubjects(w *world, guids []string) []string {
	entries, err := w.Ledger.IndexEntries(w.T.Context(), guids)
	w.Must(err)
	return slices.DeleteFunc(slices.Clone(guids), func(guid string) bool { return entries[guid].Subject == "" })
}

var detailPath = regexp.MustCompile(`/deliveries/\d+$`)

// onDetail lets answer see each detail call, with the attempt's id, one at a time.
func onDetail(w *world, answer func(rw http.ResponseWriter, attemptID int64) bool) {
	var mu sync.Mutex
	w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		mu.Lock()
		defer mu.Unlock()
		id, _ := strconv.ParseInt(path.Base(r.URL.Path), 10, 64)
		return detailPath.MatchString(r.URL.Path) && answer(rw, id)
	})
}

func TestEveryFailureIsReadOnceForItsSubjectAndTheAnswerThatFailed(t *testing.T) {
	testworld.Each(t, func(w *world) {
		guids := failIssues(w.Hook, 4, 10*time.Minute)
		w.Hook.Redeliver(guids[0]) // by a person, before any pass
		w.Seed(w.Hook, 5, http.StatusOK, time.Minute)
		refuse(w, http.StatusInternalServerError, guids[3])
		w.Pass(dryRun)
		want.Equal(w.T, "details in a dry run", w.GitHub.Calls().Details, 0)

		wantCounts(w, w.Pass(), counts{Requested: 3, Recovered: 2, Pending: 1})
		want.Equal(w.T, "known", withKnownSubjects(w, guids), guids)
		for _, guid := range guids {
			entry, _ := explain(w, guid)
			responses, err := w.Ledger.Responses(w.T.Context(), entry.ID)
			w.Must(err)
			want.Equal(w.T, "answers", responses, []ledger.Response{{AttemptID: entry.FirstID, Body: "the database is locked"}})
			want.Equal(w.T, "saved before --rescue-after", entry.Saved, false)
		}
		w.Passes(10*time.Minute, 30*time.Minute, nil)
		want.Equal(w.T, "details after more passes", w.GitHub.Calls().Details, 4)
	})
}

func TestOneCallAlsoSavesAPayloadWhichIsKeptOnlyIfItIsStillOwed(t *testing.T) {
	testworld.Each(t, func(w *world) {
		guids := failIssues(w.Hook, 10, 2*time.Hour)
		refuse(w, http.StatusInternalServerError, guids[9])
		want.Equal(w.T, "saved", w.Pass().Rescued, 1)
		want.Equal(w.T, "details", w.GitHub.Calls().Details, 10)
		for i, guid := range guids {
			entry, _ := explain(w, guid)
			payload, err := w.Ledger.Payload(w.T.Context(), entry.ID)
			w.Must(err)
			want.Equal(w.T, "marked as saved, and held", []bool{entry.Saved, payload.Body != nil}, []bool{i == 9, i == 9})
		}
	})
}

func TestAWithheldPushIsSavedWithoutASecondCall(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		var stale []string
		for i := range 12 {
			stale = append(stale, w.Hook.Seed(git.Push("main", time.Now().Add(time.Duration(i-60)*time.Second)), http.StatusBadGateway))
		}
		w.Hook.Emit(git.Push("main", time.Now()))
		wantCounts(w, w.Pass(), counts{Skipped: 12})
		want.Equal(w.T, "details", w.GitHub.Calls().Details, 13)
		for _, guid := range stale {
			entry, _ := explain(w, guid)
			want.Equal(w.T, "saved", entry.Saved, true)
		}
	})
}

func TestDetailsTakeHalfOfTheQuotaAndGoInTheOrderOfSending(t *testing.T) {
	for _, newestFirst := range []bool{false, true} {
		testworld.Run(t, func(w *world) {
			w.Options.NewestFirst, w.Options.RescueAfter = newestFirst, reconciler.Never
			recovered := failIssues(w.Hook, 10, 20*time.Minute)
			for _, guid := range recovered {
				w.Hook.Redeliver(guid)
			}
			w.Wait(time.Hour)
			pending := failIssues(w.Hook, 60, 10*time.Minute)
			if newestFirst {
				slices.Reverse(pending)
			}
			w.Sink.Always(fakegithub.Down)
			w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 100 })
			report := w.Try(w.T.Context())
			want.Between(w.T, "quota left", report.QuotaLeft, 50, 55)
			known := withKnownSubjects(w, slices.Concat(pending, recovered))
			want.Equal(w.T, "known", known, pending[:w.GitHub.Calls().Details])

			w.Passes(61*time.Minute, 2*time.Hour, nil)
			want.Equal(w.T, "details in all", w.GitHub.Calls().Details, 70)
		})
	}
}

func TestAPayloadIsSavedEvenWithUnderHalfOfTheQuota(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failIssues(w.Hook, 52, 2*time.Hour)
		w.Sink.Always(fakegithub.Down)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 100 })
		want.Equal(w.T, "saved", w.Pass().Rescued, 52)
	})
}

func TestWithNoStatedQuotaRunsShareHalfOf5000CallsAnHour(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.RescueAfter = reconciler.Never
		failIssues(w.Hook, 150, time.Minute)
		w.Sink.Always(fakegithub.Down)
		_, err := w.Ledger.CountCalls(w.T.Context(), w.Credentials().Own().Credential(), 2400, ledger.Now()) // by another process
		w.Must(err)
		w.Pass()
		first := w.GitHub.Calls()
		want.Between(w.T, "calls that cost quota", first.All-first.Unchanged, 90, 100)
		w.Passes(10*time.Minute, 30*time.Minute, nil)
		want.Equal(w.T, "details later in that hour", w.GitHub.Calls().Details, first.Details)
		w.Passes(31*time.Minute, 31*time.Minute, nil)
		want.Equal(w.T, "details in the next", w.GitHub.Calls().Details, 150)
	})
}

func TestDetailsTakeNeitherTheMinuteNorTheQuotaThatADrainNeeds(t *testing.T) {
	const pending = 70
	for name, test := range map[string]struct{ quota, history int }{
		"more details than a minute has points": {quota: 5000, history: 1000},
		"a quota that just holds the drain":     {quota: 120, history: 60},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				for _, guid := range failIssues(w.Hook, test.history, 20*time.Minute) {
					w.Hook.Seed(fakegithub.Event{GUID: guid, Name: "issues.opened"}, http.StatusOK)
				}
				failIssues(w.Hook, pending, 10*time.Minute)
				w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = test.quota })
				began, lastAt := time.Now(), time.Now()
				w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
					lastAt = w.Now()
					return fakegithub.Take
				})
				w.Pass()
				want.Equal(w.T, "arrived", w.Sink.Count(), pending)
				want.Equal(w.T, "the drain on the fake clock", lastAt.Sub(began), (pending-1)*time.Second)
			})
		})
	}
}

func TestADetailThatIsNeverGivenIsGivenUpAndHoldsUpNoOther(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusInternalServerError} {
		testworld.Run(t, func(w *world) {
			guids := failIssues(w.Hook, 30, time.Minute)
			calls := map[int64]int{} // of the first 20 to be asked for
			onDetail(w, func(rw http.ResponseWriter, id int64) bool {
				if calls[id] == 0 && len(calls) == 20 {
					return false
				}
				calls[id]++
				fakegithub.Refuse(rw, status, "No")
				return true
			})
			wantCounts(w, w.Pass(), counts{Requested: 30, Recovered: 30})
			want.Equal(w.T, "known", len(withKnownSubjects(w, guids)), 10)
			w.Passes(20*time.Minute, 8*time.Hour, nil)
			for _, n := range calls {
				want.Equal(w.T, "calls for each", n, 4)
			}
		})
	}
}

func TestDetailsThatGetNoAnswerDoNotEndTheDrain(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failIssues(w.Hook, 40, time.Minute)
		onDetail(w, func(http.ResponseWriter, int64) bool { panic(http.ErrAbortHandler) })
		wantCounts(w, w.Pass(), counts{Requested: 40, Recovered: 40})
	})
}
