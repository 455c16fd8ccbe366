package reconciler_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAnEmptyTableCausesNoStorm(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Seed(w.Hook, 50, 200, 5*time.Hour)
		w.Wait(10 * time.Minute)
		want.Error(w.T, w.Try(w.T.Context()).Err(), "wrong table", "--allow-missing")
		want.Equal(w.T, "arrivals", arrivedAfter(w, 0), nil)
		wantCounts(w, w.Pass(func(o *options) { o.AllowMissing = true }), counts{Requested: 50, Recovered: 50})
	})
}

type brokenSource struct{}

func (brokenSource) Held(context.Context, []string) ([]string, error) {
	return nil, errors.New("the database is down")
}
func (brokenSource) String() string { return "the sink" }

func TestUnreadableReceiptsStopNoRedelivery(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Take)
		lost := w.Emit(1, fakegithub.Swallow)
		failed := w.Emit(8, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		w.Wait(time.Hour)
		w.Options.ReceiptSource = brokenSource{}
		want.Error(w.T, w.Try(w.T.Context()).Err(), "the database is down")
		want.Equal(w.T, "arrivals", arrivedAfter(w, 10), failed)

		w.Options.ReceiptSource = w.Sink
		wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 9})
		want.Equal(w.T, "arrivals", arrivedAfter(w, 18), lost)
	})
}

func TestOnlySinceRefillsARestoredDatabase(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		guids := w.Emit(10, fakegithub.Take)
		w.Pass()
		w.Sink.Lose(guids[4:]...)
		wantCounts(w, w.Passes(time.Hour, time.Hour, nil), counts{})
		wantCounts(w, w.Pass(since(2*time.Hour)), counts{Requested: 6, Recovered: 6})
		wantCounts(w, w.Pass(since(2*time.Hour)), counts{})
		want.Equal(w.T, "arrivals", arrivedAfter(w, 10), guids[4:])
	})
}

func TestSinceAlsoRefillsWhatFailedBeforeTheBackupAndWasRecoveredAfterIt(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Emit(1, fakegithub.Take)
		recovered := w.Emit(2, fakegithub.Down)
		w.Wait(5 * time.Hour)
		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Minute, time.Minute, nil)
		w.Sink.Lose(recovered...)
		w.Wait(time.Hour)
		wantCounts(w, w.Pass(since(2*time.Hour)), counts{Requested: 2, Recovered: 2})
		want.Equal(w.T, "held", w.Sink.Count(), 3)
	})
}

func TestAProxyThatSwallowsEverythingGetsThreeRequests(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Emit(1, fakegithub.Take)
		w.Emit(40, fakegithub.Swallow)
		w.Wait(time.Hour)
		wantCounts(w, w.Pass(), counts{Requested: 3, Pending: 40})
	})
}

func TestAPassWithoutReceiptsRedeliversWhatIsKnownToBeMissing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Take)
		lost := w.Emit(1, fakegithub.Swallow)[0]
		w.Sink.Always(fakegithub.Down)
		w.Wait(time.Hour)
		w.Pass(func(o *options) { o.ReceiptSource = w.Sink })
		wantCounts(w, w.Pass(), counts{Pending: 1})
		w.Sink.Always(fakegithub.Take)
		wantCounts(w, w.Pass(retryNow), counts{Requested: 1, Pending: 1})
		want.Equal(w.T, "arrivals", w.Sink.Took(lost), 1)
	})
}

func TestARefusedRequestIsNotTheOneRedelivery(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource, w.Token = w.Sink, fakegithub.ReadOnlyToken
		guid := w.Emit(1, fakegithub.Slow)[0]
		w.Pass()
		w.Token = fakegithub.Token
		w.Passes(20*time.Minute, time.Hour, nil)
		want.Equal(w.T, "redeliveries", w.Hook.Requests(guid), 1)
	})
}

func TestADryRunAgreesWithThePassThatFollows(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		guids := w.Emit(4, fakegithub.Take)
		w.Passes(time.Hour, 5*time.Hour, nil)
		w.Sink.Lose(guids[1:]...)
		w.Emit(1, fakegithub.Down)
		want.Equal(w.T, "due and requested", []int{len(w.Pass(dryRun).Due), w.Pass().Requested}, []int{1, 1})
	})
}

func TestAReceiptFromBeforeAnOutageDoesNotShowThatTheReceiverIsUp(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Options.MaxRedeliveries = 1
		w.Emit(2, fakegithub.Slow)
		w.Emit(8, fakegithub.Down)
		for range 3 {
			pass := w.Pass()
			want.Equal(w.T, "requests, and gaps", []int{pass.Requested, pass.Gaps()}, []int{3, 0})
		}
	})
}

func TestAnOldReceiptDoesNotShowThatTheReceiverIsUpAfterTwoForcedRedeliveries(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Minute })
		w.Options.ConfirmTimeout = 15 * time.Second // so that neither forced run sees its redelivery logged
		held := w.Emit(1, fakegithub.Slow)
		w.Emit(8, fakegithub.Down)
		w.Wait(10 * time.Minute)
		for range 2 {
			w.Try(w.T.Context(), func(o *options) { o.GUIDs, o.Force = held, true })
		}
		want.Equal(w.T, "forced requests", w.Hook.Requests(held[0]), 2)
		w.Wait(10 * time.Minute)
		want.Equal(w.T, "requests", w.Pass().Requested, 3)
	})
}

func TestAnOldReceiptIsNotCreditedToAForcedRequestThatIsAheadOfTheLog(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Minute })
		held := w.Emit(1, fakegithub.Slow)
		w.Sink.Always(fakegithub.Down)
		w.Wait(10 * time.Minute)
		for range 2 { // the second run sees the first redelivery logged, and not its own
			w.Try(w.T.Context(), forceAtMost(1, held...))
		}
		entry, _ := explain(w, held[0])
		want.Equal(w.T, "requests, and logged redeliveries", []int{entry.Requests, entry.Redeliveries}, []int{2, 1})
		want.Equal(w.T, "settled at", entry.SettledAt, entry.FirstAt)
	})
}

func TestAReceiptThatIsAheadOfTheLogExhaustsNothing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Options.MaxRedeliveries = 1
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Second })
		failed := w.Emit(5, fakegithub.Down)
		w.Passes(time.Hour, time.Hour, nil)
		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Hour, time.Hour, nil)
		want.Equal(w.T, "order", w.Sink.Stored(), failed)
	})
}

func TestAReceiptThatIsAheadOfTheLogEndsTheProbing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 3 * time.Minute })
		w.Emit(1, fakegithub.Take)
		lost := w.Emit(6, fakegithub.Swallow)
		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Hour, time.Hour, nil)
		want.Equal(w.T, "order", takenOf(w, lost), lost)
	})
}
