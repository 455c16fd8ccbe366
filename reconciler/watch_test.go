package reconciler_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

// cueCounts is how many runs a watch has started.
type cueCounts struct{ passes, knocks atomic.Int64 }

// watching runs a schedule until the test ends, and returns once its first run has.
func watching(w *world, every time.Duration) *cueCounts {
	var cued cueCounts
	stop := w.Schedule(every, func(cue reconciler.Cue, _ reconciler.Report) {
		if cue.IsKnock() {
			cued.knocks.Add(1)
		} else if cue.IsGiven() {
			cued.passes.Add(1)
		}
	})
	w.BeforeEnd = stop
	letPass(w, 3*time.Second)
	return &cued
}

func letPass(w *world, d time.Duration) {
	w.Wait(d)
	synctest.Wait()
}

// fleetOf returns so many hooks that deliver to the sink, and selects them.
func fleetOf(w *world, size int) []*fakegithub.Hook {
	receiver, err := url.Parse(w.Sink.URL)
	w.Must(err)
	w.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{receiver}}
	hooks := []*fakegithub.Hook{w.Hook}
	for i := range size - 1 {
		hooks = append(hooks, w.GitHub.AddHook(fmt.Sprint("acme/repo-", i), w.Sink.URL))
	}
	return hooks
}

func TestASuccessAfterFailuresStartsAPassAtMostOnceAMinute(t *testing.T) {
	for name, reply := range outages {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				cued := watching(w, time.Hour)
				first := emitIssues(w, 3, reply)
				emitIssues(w, 1, fakegithub.Take)
				letPass(w, 13*time.Second)
				want.Equal(w.T, "recovered", takenOf(w, first), first)

				second := emitIssues(w, 3, reply)
				emitIssues(w, 1, fakegithub.Take)
				letPass(w, 30*time.Second)
				want.Equal(w.T, "recovered within the minute", len(takenOf(w, second)), 0)
				letPass(w, 10*time.Minute)
				want.Equal(w.T, "recovered after it", takenOf(w, second), second)
				want.Equal(w.T, "passes", cued.passes.Load(), 2)
			})
		})
	}
}

func TestWhatIsNotDueStartsNoPass(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Filter.SkipEvents, w.Options.Filter.FinalStatuses = []string{"issues"}, []string{"403"}
		cued := watching(w, time.Hour)
		emitIssues(w, 1, fakegithub.Down)
		emit(w, fakegithub.Down, fakegithub.Event{Name: "ping"})
		w.Emit(1, fakegithub.Reply{Code: http.StatusForbidden})
		letPass(w, 2*time.Minute)
		w.Emit(1, fakegithub.Take)
		letPass(w, 2*time.Minute)
		want.Equal(w.T, "passes and knocks", cued.passes.Load()+cued.knocks.Load(), 0)
	})
}

func TestAReceiverThatRefusesSomeEventsCostsNoMoreWithAWatch(t *testing.T) {
	for _, code := range []int{http.StatusForbidden, http.StatusInternalServerError, http.StatusServiceUnavailable} {
		testworld.Run(t, func(w *world) {
			w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
				if a.Header.Get("X-GitHub-Event") == "issues" {
					return fakegithub.Reply{Code: code}
				}
				return fakegithub.Take
			})
			cued := watching(w, 5*time.Minute)
			play := func(length time.Duration) {
				for end := time.Now().Add(length); time.Now().Before(end); {
					w.Hook.Emit(fakegithub.Event{Name: "issues"})
					letPass(w, 5*time.Second)
					w.Hook.Emit(fakegithub.Event{Name: "status"})
					letPass(w, 70*time.Second)
				}
			}
			play(10 * time.Minute)
			learning := cued.passes.Load() + cued.knocks.Load()
			want.Between(w.T, "runs until the refusal is known", learning, 1, 3)
			play(31 * time.Minute)
			want.Equal(w.T, "runs after that", cued.passes.Load()+cued.knocks.Load(), learning)

			lost := w.Emit(2, fakegithub.Reply{Code: code})
			w.Emit(1, fakegithub.Take)
			letPass(w, time.Minute) // older refusals that are due go first
			want.Equal(w.T, "recovered from a real outage", takenOf(w, lost), lost)
		})
	}
}

func TestNobodyThereGetsOneKnockAMinuteForAnHour(t *testing.T) {
	for _, isDirect := range []bool{false, true} {
		testworld.Run(t, func(w *world) {
			if isDirect {
				sendDirectly(w)
			}
			hooks := fleetOf(w, 5)
			watching(w, 6*time.Hour)
			w.Sink.Always(fakegithub.Down)
			var guids []string
			for _, hook := range hooks {
				guids = append(guids, hook.Emit(fakegithub.Event{Name: "issues"}))
				w.Wait(time.Second)
			}
			letPass(w, 2*time.Hour)
			knocks := arrivedAfter(w, len(hooks))
			want.Between(w.T, "knocks", len(knocks), 57, 60)
			want.Equal(w.T, "what they sent", strings.Join(knocks, ""), strings.Repeat(guids[0], len(knocks)))
		})
	}
}

func TestAKnockThatGetsThroughRecoversEveryQuietHookOfTheURL(t *testing.T) {
	for _, isDirect := range []bool{false, true} {
		testworld.Each(t, func(w *world) {
			if isDirect {
				sendDirectly(w)
			}
			hooks := fleetOf(w, 4)
			watching(w, 5*time.Minute)
			w.Sink.Always(fakegithub.Reply{Code: http.StatusServiceUnavailable})
			for _, hook := range hooks {
				hook.Emit(fakegithub.Event{Name: "issues"})
			}
			letPass(w, 26*time.Minute) // each is now in a long backoff
			w.Sink.Always(fakegithub.Take)
			letPass(w, 70*time.Second)
			want.Equal(w.T, "recovered", w.Sink.Count(), len(hooks))
		})
	}
}

func TestAReceiverThatAnswersGetsNoKnock(t *testing.T) {
	for _, reply := range []fakegithub.Reply{fakegithub.Reject, fakegithub.Slow, {Code: http.StatusTooManyRequests}} {
		testworld.Run(t, func(w *world) {
			watching(w, time.Hour)
			emitIssues(w, 2, reply)
			letPass(w, 10*time.Minute)
			want.Equal(w.T, "requests", w.GitHub.Calls().Redeliveries, 0)
		})
	}
}

func TestTwoProcessesShareTheKnocks(t *testing.T) {
	testworld.Each(t, func(w *world) {
		defer w.Schedule(time.Hour, func(reconciler.Cue, reconciler.Report) {})()
		letPass(w, 4*time.Second)
		watching(w, time.Hour)
		emitIssues(w, 1, fakegithub.Down)
		letPass(w, 10*time.Minute+30*time.Second)
		want.Between(w.T, "knocks", w.GitHub.Calls().Redeliveries, 9, 10)
	})
}

func TestAHookWithAWrongSecretIsNotRetriedForOtherHooksSuccesses(t *testing.T) {
	testworld.Run(t, func(w *world) {
		hooks := fleetOf(w, 2)
		w.GitHub.Set(func(*fakegithub.Settings) { hooks[1].Secret = "wrong" })
		cued := watching(w, time.Hour)
		for range 20 {
			hooks[1].Emit(fakegithub.Event{Name: "issues"})
			emitIssues(w, 1, fakegithub.Take)
			letPass(w, 70*time.Second)
		}
		want.Equal(w.T, "passes", cued.passes.Load(), 2)
	})
}

func TestALongDrainOfOneHookDelaysNoOthersRecovery(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Scope.AllHooks = true
		other := w.GitHub.AddHook("acme/api", w.Sink.URL+"/other")
		w.Seed(w.Hook, 200, http.StatusBadGateway, time.Hour)
		lost := []string{failedAgo(other, "issues", 3*time.Hour), failedAgo(other, "issues", 2*time.Hour)}
		refuse(w, http.StatusInternalServerError, lost...)
		watching(w, time.Hour)
		letPass(w, time.Minute)
		w.Sink.Always(fakegithub.Take)
		other.Emit(fakegithub.Event{Name: "issues"})
		letPass(w, 18*time.Second)
		want.Equal(w.T, "recovered", takenOf(w, lost), lost)
		want.Between(w.T, "the drain so far", w.Sink.Count(), 60, 100)
	})
}

func TestAPassThatIsReadingDetailsGivesWayToARecovery(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Latency = 600 * time.Millisecond
		w.Seed(w.Hook, 400, http.StatusBadGateway, time.Hour)
		w.Sink.Always(fakegithub.Reject)
		watching(w, time.Hour)
		letPass(w, 40*time.Second)
		want.Between(w.T, "details so far", w.GitHub.Calls().Details, 50, 200)
		w.Emit(1, fakegithub.Take)
		letPass(w, 18*time.Second)
		want.Between(w.T, "recovered", w.Sink.Count()-1, 1, 20)
	})
}

func TestLooksKeepToAQuarterOfTheQuotaAndFavourWhatIsPending(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota, s.Never304 = 5000, true })
		fleetOf(w, 60)
		failedAgo(w.Hook, "issues", time.Minute)
		w.Sink.Always(fakegithub.Reject)
		watching(w, time.Hour)
		letPass(w, 10*time.Second)
		var ofPending atomic.Int64
		w.Fault(fmt.Sprint("GET /", w.Hook.ID, "/deliveries"), func(http.ResponseWriter, *http.Request, http.Handler) bool {
			ofPending.Add(1)
			return false
		})
		before := w.GitHub.Calls().Logs
		letPass(w, 6*time.Minute)
		want.Between(w.T, "looks in a tenth of an hour", w.GitHub.Calls().Logs-before, 115, 126)
		want.Between(w.T, "looks at the hook with something pending", ofPending.Load(), 20, 36)
	})
}

func TestAnOldPoisonEventHidesNoLaterOutageFromTheWatch(t *testing.T) {
	testworld.Run(t, func(w *world) {
		broken := fakegithub.Reply{Code: http.StatusInternalServerError}
		poison := emitIssues(w, 1, broken)[0]
		emitIssues(w, 1, fakegithub.Take)
		refuse(w, broken.Code, poison)
		w.Passes(time.Hour, 3*time.Hour, nil)
		watching(w, time.Hour)
		letPass(w, 2*time.Minute)
		guids := emitIssues(w, 3, broken)
		emitIssues(w, 1, fakegithub.Take)
		letPass(w, time.Minute)
		want.Equal(w.T, "recovered", len(takenOf(w, guids)), 3)
	})
}
