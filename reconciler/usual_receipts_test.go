package reconciler_test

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

func withReceipts(w *world) func(*options) { return func(o *options) { o.ReceiptSource = w.Sink } }

func withNoReceipts(o *options) { o.Receipts = reconciler.NoReceipts }

// receive writes receipts as serve would.
func receive(w *world, guids ...string) {
	for _, guid := range guids {
		testdb.Exec(w.T, w.Location, fmt.Sprintf(`
			INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers)
			VALUES ('%s', '%s', 0, 'push', '', '', '', FALSE, 0, %d, '{}')`, ledger.SourceOf(ledger.RepositoryHook, w.Hook.ID), guid, ledger.Now()))
	}
}

func TestARunWithoutTheUsualReceiptsLosesNothing(t *testing.T) {
	for name, prepare := range map[string]func(*world){
		"with no inbox":          func(*world) {},
		"with an inbox in front": func(w *world) { receive(w, w.Sink.Stored()...) },
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				w.Emit(1, fakegithub.Take)
				lost := w.Emit(10, fakegithub.Swallow)
				w.Wait(time.Hour)
				w.Sink.Always(fakegithub.Down)
				w.Pass(withReceipts(w))
				lost = append(lost, w.Emit(15, fakegithub.Swallow)...)
				prepare(w)

				w.Sink.Always(fakegithub.Take)
				byHand := w.Pass(retryNow)
				want.Equal(w.T, "pending", byHand.Pending.Count, 25)
				want.Equal(w.T, "the receipts that it lacked", byHand.UsualReceipts, "the sink")
				want.Equal(w.T, "sent by hand", takenOf(w, lost), lost[:10])

				w.Wait(10 * time.Minute)
				wantCounts(w, w.Pass(withReceipts(w)), counts{Requested: 15, Recovered: 25})
				want.Equal(w.T, "order", takenOf(w, lost), lost)
			})
		})
	}
}

func TestUsualReceiptsAreSetAsideOnRequestOrAfterAWindow(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Take)
		w.Pass(withReceipts(w))
		w.Emit(2, fakegithub.Take)
		wantCounts(w, w.Pass(), counts{Pending: 2})
		wantCounts(w, w.Pass(withNoReceipts), counts{})
		w.Emit(2, fakegithub.Take)
		wantCounts(w, w.Passes(day, 2*day, nil), counts{Pending: 2})
		wantCounts(w, w.Passes(day+time.Hour, day, nil), counts{})
	})
}

func TestA2xxWithoutTheUsualReceiptsShowsThatTheReceiverIsUp(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(1, fakegithub.Take)
		w.Pass(withReceipts(w))
		poison := w.Emit(1, fakegithub.Reject)
		refuse(w, http.StatusInternalServerError, poison...)
		last := w.Passes(20*time.Minute, time.Hour, func() { w.Hook.Emit(fakegithub.Event{}) })
		stored, err := reconciler.Survey(w.T.Context(), w.Ledger, last.Hook, ledger.Now(), nil)
		w.Must(err)
		want.Equal(w.T, "down, in the pass and in the ledger", []ledger.Time{last.DownSince, stored.DownSince}, []ledger.Time{0, 0})
	})
}

func TestTheInboxIsNotBelievedOnceTheHookPointsElsewhere(t *testing.T) {
	for _, passBefore := range []bool{true, false} {
		t.Run(fmt.Sprint("a pass saw the old URL: ", passBefore), func(t *testing.T) {
			testworld.Each(t, func(w *world) {
				receive(w, w.Emit(2, fakegithub.Take)...)
				if passBefore {
					w.Pass()
				}
				w.Wait(time.Minute)
				w.Hook.PointAt(w.Sink.URL + "/elsewhere")
				w.Emit(30, fakegithub.Take)
				wantCounts(w, w.Passes(20*time.Minute, 2*time.Hour, nil), counts{})
				want.Equal(w.T, "repeats", arrivedAfter(w, 32), nil)

				w.Hook.PointAt(w.Sink.URL)
				w.Pass()
				w.Wait(time.Second)
				receive(w, w.Emit(1, fakegithub.Take)...)
				w.Emit(1, fakegithub.Swallow)
				want.Equal(w.T, "requests once the inbox is back", w.Passes(time.Hour, time.Hour, nil).Requested, 1)
			})
		})
	}
}

func TestTheInboxIsStillBelievedWhenReceiptsMerelyStop(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Wait(time.Minute)
		receive(w, w.Emit(1, fakegithub.Take)...)
		w.Passes(2*day, 6*day, nil)
		w.Emit(5, fakegithub.Swallow)
		wantCounts(w, w.Passes(time.Hour, time.Hour, nil), counts{Requested: 3, Pending: 5})
	})
}

func TestTheInboxIsStillBelievedOnceAQuietHooksReceiptsArePruned(t *testing.T) {
	testworld.Each(t, func(w *world) {
		prune := func() {
			w.Must(w.Ledger.PruneEvents(w.T.Context(), ledger.Now().Add(-7*day), ledger.Now().Add(-8*day)))
		}
		receive(w, w.Emit(3, fakegithub.Take)...)
		w.Passes(day, 9*day, prune)
		lost := w.Emit(5, fakegithub.Swallow)
		receive(w, w.Emit(1, fakegithub.Take)...)
		prune()
		want.Equal(w.T, "receipts", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_events"), 2)
		w.Wait(time.Hour)
		wantCounts(w, w.Pass(), counts{Requested: 3, Pending: 5})
		receive(w, lost[:3]...)
		w.Passes(time.Hour, time.Hour, nil)
		want.Equal(w.T, "sent again", takenOf(w, lost), lost)
	})
}
