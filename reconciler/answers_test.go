package reconciler_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestAFinalAnswerIsSkippedAndChangesNoStoredFact(t *testing.T) {
	testworld.Each(t, func(w *world) {
		refused := w.Emit(20, fakegithub.Reply{Code: http.StatusForbidden})
		w.Sink.Always(fakegithub.Take)
		w.Options.Filter.FinalStatuses = []string{"403"}
		last := w.Passes(time.Hour, 2*time.Hour, nil)
		wantCounts(w, last, counts{Skipped: 20})
		stored, err := reconciler.Survey(w.T.Context(), w.Ledger, last.Hook, ledger.Now().Add(time.Hour), nil)
		w.Must(err)
		want.Equal(w.T, "final, in the pass and in the ledger", []int{last.Final, stored.Final}, []int{20, 20})
		want.Equal(w.T, "down since", stored.DownSince, 0)

		w.Options.Filter.FinalStatuses = nil
		w.Pass()
		want.Equal(w.T, "arrivals without the filter", w.Sink.Stored(), refused)
	})
}

func TestAFinalCodeMatchesOnlyTheReceiversOwnAnswer(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Reply{Code: http.StatusBadGateway, Own: true})
		w.Emit(1, fakegithub.Reply{Code: http.StatusGatewayTimeout, Own: true})
		unreachable := w.Emit(1, fakegithub.Down)
		timedOut := w.Emit(1, fakegithub.Reply{Code: http.StatusGatewayTimeout})
		w.Sink.Always(fakegithub.Take)
		w.Options.Filter.FinalStatuses = []string{"502", "504", "timeout"}
		w.Pass()
		want.Equal(w.T, "arrivals", w.Sink.Stored(), unreachable)
		w.Options.Filter.FinalStatuses = []string{"502", "504"}
		w.Pass()
		want.Equal(w.T, "arrivals once a timeout is not final", w.Sink.Stored(), slices.Concat(unreachable, timedOut))
	})
}

func TestAFinalAnswerToAProbeShowsThatTheReceiverIsUp(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Emit(20, fakegithub.Down)
		w.Options.Filter.FinalStatuses = []string{"403"}
		w.Passes(time.Second, time.Second, nil)
		refuse(w, http.StatusForbidden, failed[:10]...)
		wantCounts(w, w.Pass(), counts{Requested: 20, Recovered: 10, Skipped: 10})
		want.Equal(w.T, "order", w.Sink.Stored(), failed[10:])
	})
}

func TestAReceiverThatOnlyTimesOutGetsFewRepeats(t *testing.T) {
	for maxRedeliveries, repeats := range map[int]int{1: 1, 2: 2, 10: 3} {
		testworld.Run(t, func(w *world) {
			w.Options.MaxRedeliveries = maxRedeliveries
			guid := w.Emit(1, fakegithub.Slow)[0]
			wantCounts(w, w.Passes(25*time.Minute, 5*time.Hour, nil), counts{Pending: 1})
			want.Equal(w.T, "repeats", w.Hook.Requests(guid), repeats)
			wantCounts(w, w.Pass(retryNow), counts{Requested: 1, Pending: 1})

			w.Wait(time.Second)
			w.Emit(1, fakegithub.Take)
			wantCounts(w, w.Pass(), counts{Requested: 1, Recovered: 1})
		})
	}
}

func TestAQuietHookThatTimesOutIsProbedEverySixHours(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Emit(5, fakegithub.Reply{Code: http.StatusGatewayTimeout})
		w.Passes(20*time.Minute, 4*time.Hour, nil)
		want.Equal(w.T, "requests until all wait", len(arrivedAfter(w, 5)), 15)
		w.Passes(time.Hour, 24*time.Hour, nil)
		want.Equal(w.T, "probes in a day", arrivedAfter(w, 20), slices.Repeat(failed[:1], 4))

		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Hour, 7*time.Hour, nil)
		want.Equal(w.T, "order", w.Sink.Stored(), failed)
	})
}

func TestALowCapAllowsNoProbeAfterTimeouts(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.MaxRedeliveries = 1
		guid := w.Emit(1, fakegithub.Slow)[0]
		w.Passes(2*time.Hour, 2*day, nil)
		want.Equal(w.T, "repeats", w.Hook.Requests(guid), 1)
	})
}
