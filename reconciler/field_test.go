package reconciler_test

// Each test here is a fault that people who do this job have reported in public.

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func rejectOnly(w *world, guids ...string) {
	w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
		if slices.Contains(guids, a.GUID) {
			return fakegithub.Reject
		}
		return fakegithub.Take
	})
}

func TestPoisonBacksOffThenBecomesAGap(t *testing.T) {
	testworld.Each(t, func(w *world) {
		poison := w.Emit(1, fakegithub.Reject)[0]
		rejectOnly(w, poison)
		last := w.Passes(10*time.Minute, 12*time.Hour, func() { w.Hook.Emit(fakegithub.Event{}); w.Wait(time.Second) })
		wantCounts(w, last, counts{Gaps: 1})
		want.Equal(w.T, "requests", w.Hook.Requests(poison), 10)
		entry, history := explain(w, poison)
		want.Equal(w.T, "gap", entry.Gap, ledger.Exhausted)
		want.Between(w.T, "the last wait", history.Requests[9].At.Sub(history.Requests[8].At), time.Hour, 71*time.Minute)

		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Pass(retryNow), counts{Requested: 1, Recovered: 1})
	})
}

func TestAReceiverThatIsDownGetsThreeRequests(t *testing.T) {
	testworld.Each(t, func(w *world) {
		failed := w.Seed(w.Hook, 300, 502, 6*time.Hour)
		w.Sink.Always(fakegithub.Down)
		wantCounts(w, w.Pass(), counts{Requested: 3, Pending: 300})
		want.Equal(w.T, "probes", arrivedAfter(w, 0), failed[:3])

		w.Sink.Always(fakegithub.Take)
		w.Wait(time.Second)
		wantCounts(w, w.Pass(), counts{Requested: 300, Recovered: 300})
		want.Equal(w.T, "held", w.Sink.Count(), 300)
		wantCounts(w, w.Pass(), counts{})
	})
}

func TestCoverageHoldsOnlyWhatWasRead(t *testing.T) {
	testworld.Each(t, func(w *world) {
		failed := w.Seed(w.Hook, 1, 502, 70*time.Hour)
		w.Seed(w.Hook, 600, 200, 60*time.Hour)
		pages := 0
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			if pages++; pages > 4 {
				fakegithub.Refuse(rw, http.StatusBadGateway, "")
			}
			return pages > 4
		})
		cut := w.Try(w.T.Context())
		want.Error(w.T, cut.Err(), "read the log: 502")
		want.Equal(w.T, "coverage", cut.Hooks[0].Hook.Reading.Coverage, ledger.Range{})

		w.Mend()
		resumed := w.Pass()
		want.Between(w.T, "attempts read again", resumed.Listed, 201, 310)
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestABacklogOutlastsTheDeadline(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 250, 502, time.Hour)
		w.Options.Timeout = time.Minute
		for range 5 {
			want.Between(w.T, "requests", w.Pass().Requested, 1, 61)
			w.Wait(time.Minute)
		}
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestAnEmptyLogIsNormal(t *testing.T) {
	testworld.Run(t, func(w *world) {
		wantCounts(w, w.Passes(day, 5*day, nil), counts{})
		w.Emit(1, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
	})
}

func TestATokenExpiresWhileListing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Token = ""
		w.Seed(w.Hook, 1, 502, 3*time.Hour)
		w.Seed(w.Hook, 400, 200, 2*time.Hour)
		pages := 0
		w.Fault("GET /deliveries", func(http.ResponseWriter, *http.Request, http.Handler) bool {
			if pages++; pages == 3 {
				w.GitHub.RevokeInstallationTokens()
			}
			return false
		})
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
		want.Equal(w.T, "tokens", w.GitHub.Calls().Tokens, 2)
	})
}

func TestTheWholeWindowIsRecoveredOldestFirst(t *testing.T) {
	testworld.Each(t, func(w *world) {
		var failed []string
		for i := range 710 {
			code := []int{200, 502, 204, 504, 200, 301, 200, 404, 200, 200, 0}[i%11]
			if guid := w.Hook.Seed(fakegithub.Event{At: time.Now().Add(-71*time.Hour + time.Duration(i)*6*time.Minute)}, code); code/100 != 2 {
				failed = append(failed, guid)
			}
		}
		wantCounts(w, w.Pass(), counts{Requested: len(failed), Recovered: len(failed)})
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
		wantCounts(w, w.Pass(), counts{})
		wantCounts(w, w.Pass(since(71*time.Hour)), counts{})
	})
}

func TestAFilterSendsOnlyWhatItNamesAndReadsNothingTwice(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 700, 502, time.Hour)
		wanted := w.Hook.Seed(fakegithub.Event{Name: "check_run.rerequested"}, 502)
		w.Hook.Seed(fakegithub.Event{Name: "check_run.completed"}, 502)
		w.Options.Filter.Events = []string{"check_run.rerequested"}
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1, Skipped: 701})
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), []string{wanted})
		want.Equal(w.T, "detail calls", w.GitHub.Calls().Details, 702)
	})
}

func TestIDsOfNineteenDigitsStayExact(t *testing.T) {
	testworld.Each(t, func(w *world) {
		guid := w.Seed(w.Hook, 1, 502, time.Hour)[0]
		w.Pass()
		_, history := explain(w, guid)
		want.Equal(w.T, "id", history.Attempts[0].ID, 3_800_000_000_000_000_003)
	})
}

func TestATimeoutForAProcessedEventIsNeverAGap(t *testing.T) {
	for trust, requests := range map[bool]int{false: 1, true: 0} {
		testworld.Run(t, func(w *world) {
			w.Options.ReceiptSource, w.Options.TrustReceipts = w.Sink, trust
			guid := w.Emit(1, fakegithub.Slow)[0]
			wantCounts(w, w.Passes(12*time.Hour, 4*day, nil), counts{})
			want.Equal(w.T, "requests", w.Hook.Requests(guid), requests)
		})
	}
}

func TestOKWithoutAReceiptIsMissing(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Emit(2, fakegithub.Take)
		lost := w.Emit(2, fakegithub.Swallow)
		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Pass(), counts{Pending: 2})
		w.Wait(6 * time.Minute)
		wantCounts(w, w.Pass(), counts{Requested: 2, Recovered: 2})
		want.Equal(w.T, "arrivals", arrivedAfter(w, 4), lost)
	})
}

func TestTwoHooksShareAGUID(t *testing.T) {
	testworld.Each(t, func(w *world) {
		other := w.GitHub.AddHook("acme/api", w.Sink.URL+"/other")
		w.Options.Scope.AllHooks = true
		guid := w.Hook.Seed(fakegithub.Event{}, 200)
		other.Seed(fakegithub.Event{GUID: guid}, 502)
		w.Pass()
		want.Equal(w.T, "requests", []int{w.Hook.Requests(guid), other.Requests(guid)}, []int{0, 1})
	})
}

func TestDeliveriesInOneSecondKeepTheirOrder(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.GitHub.Set(func(s *fakegithub.Settings) { s.WholeSeconds = true })
		failed := w.Seed(w.Hook, 150, 502, time.Second)
		w.Pass()
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestAJobEventIsUselessAfterHalfAnHour(t *testing.T) {
	testworld.Run(t, func(w *world) {
		seed := func(name string, age time.Duration) string {
			return w.Hook.Seed(fakegithub.Event{Name: name, At: time.Now().Add(-age)}, 502)
		}
		seed("workflow_job.queued", time.Hour)
		probe, push := seed("push", 50*time.Minute), seed("push", 40*time.Minute)
		seed("workflow_job.queued", 30*time.Minute-time.Second/2) // too old by the time that its turn comes
		wanted := []string{probe, seed("workflow_job.queued", time.Minute), push}
		w.Options.Filter.MaxAges = []ledger.MaxAge{{Event: "workflow_job", Age: 30 * time.Minute}}
		w.Pass()
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), wanted)
		wantCounts(w, w.Passes(2*day, 4*day, nil), counts{Skipped: 2})
	})
}

func TestTotalFailureIsReportedAsDown(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Take)
		began := ledger.Now()
		w.Emit(1, fakegithub.Down)
		want.Equal(w.T, "down at once", w.Pass().DownSince, 0)
		want.Equal(w.T, "down since", w.Passes(time.Hour, 16*time.Hour, nil).DownSince, began)
		w.Emit(1, fakegithub.Take)
		want.Equal(w.T, "down after a success", w.Pass().DownSince, 0)
	})
}

func TestExplainSaysWhetherARedeliveryWorked(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guid := w.Emit(1, fakegithub.Down)[0]
		w.Pass()
		entry, _ := explain(w, guid)
		want.Equal(w.T, "state", entry.State, ledger.VerdictWaiting)
		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Minute, time.Minute, nil)
		entry, history := explain(w, guid)
		want.Equal(w.T, "recovered", entry.Recovered(), true)
		want.Equal(w.T, "history", []int{len(history.Attempts), len(history.Requests)}, []int{3, 2})
	})
}
