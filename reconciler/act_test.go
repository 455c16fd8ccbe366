package reconciler_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func answer(status int) func(http.ResponseWriter, *http.Request, http.Handler) bool {
	return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		fakegithub.Refuse(rw, status, "staged")
		return true
	}
}

func TestAnOutageNeverReachesTheCap(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.RescueAfter = reconciler.Never
		guid := w.Emit(1, fakegithub.Down)[0]
		wantCounts(w, w.Passes(61*time.Minute, 2*day, nil), counts{Requested: 1, Pending: 1})
		want.Between(w.T, "requests", w.Hook.Requests(guid), 40, 48)
		w.Wait(time.Second)
		w.Emit(1, fakegithub.Take) // a success ends the wait that the outage caused
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
	})
}

func TestThreePoisonDeliveriesBlockNothing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 20, 500, time.Hour)
		rejectOnly(w, failed[:3]...)
		wantCounts(w, w.Pass(), counts{Requested: 3, Pending: 20})
		w.Wait(5 * time.Minute)
		want.Equal(w.T, "recovered", w.Pass().Recovered, 17)
	})
}

func TestAReceiverThatDiesMidDrainGetsAtMostAnAllowance(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 500, 502, time.Hour)
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			if w.Sink.Count() >= 20 {
				return fakegithub.Down
			}
			return fakegithub.Take
		})
		want.Between(w.T, "requests", w.Pass().Requested, 21, 130)
	})
}

func TestALaggingLogCausesNoSecondRequest(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guid := w.Seed(w.Hook, 1, 502, time.Hour)[0]
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 4 * time.Minute })
		wantCounts(w, w.Pass(), counts{Requested: 1, Pending: 1})
		wantCounts(w, w.Pass(), counts{Pending: 1})
		w.Wait(3 * time.Minute)
		wantCounts(w, w.Pass(), counts{Recovered: 1})
		want.Equal(w.T, "requests", w.Hook.Requests(guid), 1)
	})
}

func TestAPostIsNeverRepeatedBlindly(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guid := w.Seed(w.Hook, 1, 502, time.Hour)[0]
		w.Fault("POST /attempts", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
			next.ServeHTTP(httptest.NewRecorder(), r)
			return answer(http.StatusBadGateway)(rw, r, next)
		})
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
		want.Equal(w.T, "arrivals", w.Sink.Took(guid), 1)
	})
}

func TestARequestWithNoAttemptWaitsThreeTimesGrace(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 1, 502, time.Minute)
		w.Fault("POST /attempts", answer(http.StatusInternalServerError))
		began := time.Now()
		w.Pass()
		w.Mend()
		w.Wait(time.Until(began.Add(14 * time.Minute)))
		wantCounts(w, w.Pass(), counts{Pending: 1})
		w.Wait(61 * time.Second)
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
	})
}

func TestRefusalsNameThePermission(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 5, 502, time.Minute)
		w.Token = fakegithub.ReadOnlyToken
		want.Error(w.T, w.Try(w.T.Context()).Err(), "refused all 3 requests", "Webhooks permission (write)")
		_, history := explain(w, failed[0])
		want.Text(w.T, history.Requests[0].Message, "403 Resource not accessible")

		w.Token = fakegithub.Token
		w.Wait(2 * time.Minute)
		wantCounts(w, w.Pass(), counts{Requested: 5, Recovered: 5})
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestSomeoneElsesRedeliveryIsNotRepeated(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 60, 502, time.Hour)
		var once sync.Once
		w.Fault("POST /attempts", func(http.ResponseWriter, *http.Request, http.Handler) bool {
			once.Do(func() { w.Hook.Redeliver(failed[50]) })
			return false
		})
		wantCounts(w, w.Pass(), counts{Requested: 59, Recovered: 59})
		want.Equal(w.T, "arrivals", w.Sink.Took(failed[50]), 1)
	})
}

func TestPassesStartedTogetherSendEachOnce(t *testing.T) {
	testworld.Each(t, func(w *world) {
		failed := w.Seed(w.Hook, 40, 502, time.Hour)
		var passes sync.WaitGroup
		for range 4 {
			passes.Go(func() { want.Equal(w.T, "error", w.Try(w.T.Context()).Err(), nil) })
		}
		passes.Wait()
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestADeadHoldersLeaseIsWaitedOut(t *testing.T) {
	testworld.Each(t, func(w *world) {
		hook := w.Pass().Hook
		w.Seed(w.Hook, 1, 502, 0)
		_, _, err := w.Ledger.Acquire(w.T.Context(), ledger.Lease{HookID: hook.ID, Holder: "dead"}, ledger.Now())
		w.Must(err)
		began := time.Now()
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
		want.Between(w.T, "wait", time.Since(began), ledger.LeasePeriod, ledger.LeasePeriod+2*time.Second)
	})
}

func TestAnInterruptLosesNothing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 50, 502, time.Hour)
		ctx, interrupt := context.WithCancel(w.T.Context())
		time.AfterFunc(20500*time.Millisecond, interrupt)
		cut := w.Try(ctx)
		want.Equal(w.T, "reason", cut.StopReason(), "the run was interrupted")
		w.Must(cut.Err())
		w.Pass()
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed)
	})
}

func TestAnInterruptBeforeTheLogIsReadSaysNothingAboutTheHook(t *testing.T) {
	testworld.Run(t, func(w *world) {
		interruptAt := func(route string) []ledger.Trouble {
			w.Wait(2 * time.Hour)
			ctx, interrupt := context.WithCancel(w.T.Context())
			defer interrupt()
			w.Config.Transport = interruptingTransport{route: route, interrupt: interrupt, next: w}
			defer func() { w.Config.Transport = w }()
			return troublesOf(w.Try(ctx))
		}
		w.Pass()
		want.Equal(w.T, "after an interrupt while listing hooks", interruptAt("hooks"), []ledger.Trouble{""})
		want.Equal(w.T, "after an interrupt while reading the log", interruptAt("deliveries"), []ledger.Trouble{""})

		token := w.Token
		w.Token = "revoked"
		w.Try(w.T.Context())
		w.Token = token
		want.Equal(w.T, "a trouble from before", interruptAt("deliveries"), []ledger.Trouble{ledger.Unreadable})
	})
}

func TestLimitAndNewestFirst(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 10, 502, time.Hour)
		slices.Reverse(failed)
		run := w.Try(w.T.Context(), func(o *options) { o.Limit, o.NewestFirst = 6, true })
		want.Equal(w.T, "reason", run.StopReason(), "--limit was reached")
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), failed[:6])
	})
}

func TestADryRunChangesNothing(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Emit(2, fakegithub.Down)
		w.Pass()
		w.Emit(3, fakegithub.Down)
		w.Wait(time.Hour)
		before, err := w.Ledger.Hooks(w.T.Context())
		w.Must(err)
		sent := len(w.Sink.Arrivals())
		want.Equal(w.T, "due", len(w.Pass(dryRun).Due), 5)
		w.Wait(4 * day)
		want.Equal(w.T, "gaps that would open", w.Pass(dryRun).Gaps(), 3)
		after, err := w.Ledger.Hooks(w.T.Context())
		w.Must(err)
		want.Equal(w.T, "hooks", after, before)
		want.Equal(w.T, "arrivals", arrivedAfter(w, sent), nil)
		blind, err := w.Ledger.BlindGaps(w.T.Context(), after[0].ID)
		w.Must(err)
		want.Equal(w.T, "blind gaps", blind, nil)
	})
}

func TestSinceUntilAndGUIDNarrowAPass(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 10, 502, 10*time.Hour)
		w.Hook.Seed(fakegithub.Event{Name: "ping", At: time.Now().Add(-4 * time.Hour)}, 502)
		got := w.Pass(since(330*time.Minute), func(o *options) { o.Until = time.Now().Add(-150 * time.Minute) })
		wantCounts(w, got, counts{Requested: 3, Recovered: 3, Skipped: 3})
		want.Equal(w.T, "coverage", got.Hook.Reading.Coverage, ledger.Range{})
		w.Pass(func(o *options) { o.GUIDs = failed[1:2] })
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), append(slices.Clone(failed[5:8]), failed[1]))
		wantCounts(w, w.Pass(), counts{Requested: 6, Recovered: 6, Skipped: 1})
	})
}
