package reconciler_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// sendDirectly has a token that could not redeliver.
func sendDirectly(w *world) {
	w.Token = fakegithub.ReadOnlyToken
	w.Options.Direct, w.Options.Replay = true, replayTo(w, fakegithub.Secret)
}

// emitIssues delivers events that are never stale, a second apart.
func emitIssues(w *world, n int, reply fakegithub.Reply) (guids []string) {
	for range n {
		guids = append(guids, emit(w, reply, fakegithub.Event{Name: "issues.opened"}))
	}
	return guids
}

func statusOf(w *world) report.Status {
	status, err := view.ReadStatus(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	return report.Status(status)
}

func TestDirectSendsEachOnceInOrderForOneCallEach(t *testing.T) {
	for _, rescueAfter := range []time.Duration{time.Hour, reconciler.Never} {
		testworld.Each(t, func(w *world) {
			sendDirectly(w)
			w.Latency, w.Options.RescueAfter = 150*time.Millisecond, rescueAfter
			guids := emitIssues(w, 40, fakegithub.Down)
			w.Sink.Always(fakegithub.Take)
			began := time.Now()
			pass := w.Pass()
			want.Between(w.T, "time", time.Since(began), 0, 4*time.Second)
			wantCounts(w, pass, counts{Recovered: 40})
			want.Equal(w.T, "sent directly, and saved", []int{pass.SentDirectly, pass.Rescued}, []int{40, 0})
			wantCounts(w, w.Passes(time.Hour, 2*time.Hour, nil), counts{})
			want.Equal(w.T, "arrivals", arrivedAfter(w, 40), guids)
			calls := w.GitHub.Calls()
			want.Equal(w.T, "details and redeliveries", []int{calls.Details, calls.Redeliveries}, []int{40, 0})
			entry, history := explain(w, guids[0])
			want.Equal(w.T, "state, payload kept, direct", []bool{entry.Summary() == ledger.StateRecovered, entry.Saved, history.Attempts[1].Direct}, []bool{true, false, true})
		})
	}
}

func TestDirectProbesADeadReceiverAndFetchesNoPayloadTwice(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		guids := emitIssues(w, 20, fakegithub.Down)
		want.Equal(w.T, "probes", w.Pass().SentDirectly, 3)
		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Passes(5*time.Minute, 5*time.Minute, nil), counts{Recovered: 20})
		want.Equal(w.T, "order", w.Sink.Stored(), guids)
		want.Equal(w.T, "details", w.GitHub.Calls().Details, 20)
	})
}

func TestDirectKeepsTheOrderThroughARestartAndStopsAtAnOutage(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		guids := emitIssues(w, 30, fakegithub.Down)
		var requests atomic.Int32
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			if n := requests.Add(1); n == 5 || n > 11 {
				return fakegithub.Reply{Code: http.StatusServiceUnavailable}
			}
			return fakegithub.Take
		})
		pass := w.Pass()
		want.Equal(w.T, "tries, and held back", []int{pass.SentDirectly, pass.Pending.Count}, []int{16, 20})
		want.Equal(w.T, "probing", pass.Probing, true)
		w.Sink.Always(fakegithub.Take)
		w.Passes(5*time.Minute, 5*time.Minute, nil)
		want.Equal(w.T, "order", w.Sink.Stored(), guids)
	})
}

func TestADirect2xxNeedsItsReceipt(t *testing.T) {
	testworld.Each(t, func(w *world) {
		sendDirectly(w)
		w.Options.ReceiptSource = w.Sink
		emitIssues(w, 1, fakegithub.Take)
		guids := emitIssues(w, 2, fakegithub.Down)
		w.Sink.Always(fakegithub.Swallow)
		want.Equal(w.T, "pending after a false 2xx", w.Pass().Pending.Count, 2)
		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Passes(10*time.Minute, 10*time.Minute, nil), counts{Recovered: 2})

		w.Sink.Lose(guids...)
		w.Wait(10 * time.Minute)
		wantCounts(w, w.Pass(since(time.Hour)), counts{Recovered: 2})
	})
}

func TestStatusSaysWhenOnlyTheDirectRouteWorks(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		for range 3 {
			emitIssues(w, 2, fakegithub.Down)
			w.Sink.Always(fakegithub.Take)
			w.Passes(20*time.Minute, 20*time.Minute, nil)
		}
		status := statusOf(w)
		want.Equal(w.T, "health", status.Hooks[0].Health, view.HealthOK)
		want.Text(w.T, status.DirectNote(), "GitHub's own last attempt failed for acme/api")
		emitIssues(w, 1, fakegithub.Take)
		w.Pass()
		emitIssues(w, 1, fakegithub.Down)
		w.Pass()
		want.Equal(w.T, "the note in a later outage", statusOf(w).DirectNote(), "")
	})
}

func TestDirectNamesAWrongOrMissingSecret(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		guids := emitIssues(w, 4, fakegithub.Down)
		emitIssues(w, 1, fakegithub.Take)
		w.Options.Replay = replayTo(w, "")
		want.Error(w.T, w.Try(w.T.Context()).Err(), "no webhook secret is set")
		entry, _ := explain(w, guids[0])
		want.Equal(w.T, "requests on record", entry.Requests, 0)

		emitIssues(w, 1, fakegithub.Take)
		w.Options.Replay = replayTo(w, "wrong")
		want.Error(w.T, w.Try(w.T.Context()).Err(), "took none of 4 events sent directly", "401", "webhook secret")
	})
}

func TestDirectSendsNothingToTheWrongReceiver(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		w.Options.Scope.AllHooks = true
		w.Seed(w.GitHub.AddHook("acme/api", w.Sink.URL+"/theirs"), 2, http.StatusBadGateway, time.Minute)
		want.Error(w.T, w.Try(w.T.Context()).Err(), "deliver to different ones")
		want.Equal(w.T, "arrivals and redeliveries", len(w.Sink.Arrivals())+w.GitHub.Calls().Redeliveries, 0)
	})
}

func TestAPayloadThatGitHubWillNotGiveHoldsUpNoOther(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		guids := emitIssues(w, 12, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		refuseDetails(w, http.StatusInternalServerError)
		want.Error(w.T, w.Try(w.T.Context()).Err(), "GitHub gave none of 5 payloads in a row")

		first, _ := explain(w, guids[0])
		w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
			return strings.HasSuffix(r.URL.Path, strconv.FormatInt(first.AttemptID, 10)) && answer(http.StatusNotFound)(rw, r, next)
		})
		want.Text(w.T, notesOfRun(w), "did not give the payloads of "+guids[0])
		want.Equal(w.T, "taken", w.Sink.Stored(), guids[1:])
	})
}

func TestForceSendsDirectlyToo(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		guids := emitIssues(w, 1, fakegithub.Take)
		force := func(o *options) { o.Force, o.GUIDs = true, guids }
		want.Text(w.T, notesOfRun(w, force), "was sent again, and the receiver answered 200")
		w.Token, w.Options.Direct = fakegithub.Token, false
		w.Sink.Always(fakegithub.Reject)
		want.Error(w.T, w.Try(w.T.Context(), force).Err(), "was sent again, and failed")
	})
}

func TestADryRunEstimatesByWhatWillReallyLimitTheDrain(t *testing.T) {
	for name, c := range map[string]struct {
		rate   float64
		direct bool
		quota  int
	}{
		"the rate":            {rate: 1},
		"the points":          {rate: 50},
		"GitHub's time":       {rate: 0.1, direct: true},
		"the quota, directly": {rate: 1, direct: true, quota: 1000},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				failures := 400
				if w.Latency, w.Config.Rate = 150*time.Millisecond, c.rate; c.direct {
					sendDirectly(w)
					w.Latency, failures = 600*time.Millisecond, 850
				}
				w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = c.quota })
				for range failures {
					w.Hook.Seed(fakegithub.Event{Name: "issues.opened"}, http.StatusBadGateway)
				}
				estimate := w.Try(w.T.Context(), dryRun).Drain
				began := time.Now()
				for w.Try(w.T.Context()); w.Sink.Count() < failures; w.Try(w.T.Context()) {
					w.Wait(time.Minute)
				}
				last, _ := explain(w, w.Sink.Stored()[failures-1])
				took := last.SettledAt.Sub(ledger.At(began))
				want.Between(w.T, "estimate", estimate.Takes, took*3/4, took*5/4)
				want.Equal(w.T, "waits for quota", estimate.WaitsForQuota, c.quota > 0)
			})
		})
	}
}

func TestAFinalAnswerCountsOnlyOnceTheDirectRouteHasWorked(t *testing.T) {
	testworld.Run(t, func(w *world) {
		sendDirectly(w)
		w.Options.Filter.FinalStatuses = []string{"401"}
		guids := emitIssues(w, 10, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		w.Options.Replay = replayTo(w, "wrong")
		want.Text(w.T, notesOfRun(w), "nothing that was sent directly got through", "401")
		want.Equal(w.T, "pending", statusOf(w).Hooks[0].Pending, 10)

		w.Options.Replay = replayTo(w, fakegithub.Secret)
		refuse(w, http.StatusUnauthorized, guids[0])
		w.Passes(10*time.Minute, 10*time.Minute, nil)
		status := statusOf(w).Hooks[0]
		want.Equal(w.T, "taken, pending and final", []int{len(takenOf(w, guids)), status.Pending, status.Final}, []int{9, 0, 1})
	})
}
