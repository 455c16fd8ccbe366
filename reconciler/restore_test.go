package reconciler_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	answers "github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

var application = fakegithub.Reply{Code: http.StatusAccepted, Stored: true}

// inboxWith answers as an inbox does. The test writes the receipts that the ledger is to have.
func inboxWith(id int64) fakegithub.Reply {
	written := httptest.NewRecorder()
	answers.WriteStored(written, id)
	return fakegithub.Reply{Code: written.Code, Header: written.Header(), Body: written.Body.String()}
}

func startInbox(w *world) fakegithub.Reply {
	started, err := w.Ledger.StartInbox(w.T.Context(), ledger.Now())
	w.Must(err)
	return inboxWith(started.ID())
}

// wouldSend returns what a pass finds to be due.
func wouldSend(w *world) (guids []string) {
	for _, e := range w.Pass(dryRun).Due {
		guids = append(guids, e.GUID)
	}
	return guids
}

func TestAnApplicationsHistoryIsNotSentAgainAfterARestore(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Seed(w.Hook, 2000, http.StatusAccepted, 2*day)
		inbox := startInbox(w)
		lost := slices.Concat(w.Emit(30, inbox), w.Emit(2, fakegithub.Swallow))
		receive(w, w.Emit(1, startInbox(w))...)
		want.Equal(w.T, "due", wouldSend(w), lost)
		want.Between(w.T, "details", w.GitHub.Calls().Details, 1, 32+25)
		want.Equal(w.T, "pending", w.Pass().Pending.Count, 32)
	})
}

func TestWhatAnotherURLTookInBetweenIsNotSentAgain(t *testing.T) {
	testworld.Run(t, func(w *world) {
		inbox := startInbox(w)
		first := w.Emit(10, inbox)
		w.Hook.PointAt(w.Sink.URL + "/application")
		w.Emit(20, application)
		w.Hook.PointAt(w.Sink.URL)
		second := w.Emit(10, inbox)
		receive(w, w.Emit(1, startInbox(w))...)
		want.Equal(w.T, "due", wouldSend(w), slices.Concat(first, second))
	})
}

func TestARestoreIsFoundForEveryKindOfHookAndBehindAProxy(t *testing.T) {
	for name, prepare := range map[string]func(*world, *fakegithub.Reply){
		"the header is dropped": func(_ *world, inbox *fakegithub.Reply) { inbox.Header = nil },
		"the body is dropped":   func(_ *world, inbox *fakegithub.Reply) { inbox.Body = "" },
		"an organization's": func(w *world, _ *fakegithub.Reply) {
			w.Hook, w.Options.Scope.Owners[0].Repository = w.GitHub.AddHook("acme", w.Sink.URL), ""
		},
		"an App's": func(w *world, _ *fakegithub.Reply) {
			w.Hook, w.Token = w.GitHub.AddHook("", w.Sink.URL), ""
			w.Options.Scope.Owners[0].Account, w.Options.Scope.Owners[0].Repository = "", ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				inbox := startInbox(w)
				prepare(w, &inbox)
				lost := w.Emit(5, inbox)
				startInbox(w)
				want.Equal(w.T, "due", wouldSend(w), lost)
			})
		})
	}
}

func TestARestoreIsFoundAlthoughAPassCameFirstAndDetailsFail(t *testing.T) {
	testworld.Run(t, func(w *world) {
		inbox := startInbox(w)
		w.Wait(time.Hour)
		w.Emit(5, inbox)
		wantCounts(w, w.Pass(), counts{})
		startInbox(w)
		w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			isDetail := r.URL.RawQuery == ""
			if isDetail {
				rw.WriteHeader(http.StatusInternalServerError)
			}
			return isDetail
		})
		want.Text(w.T, w.Try(w.T.Context()).Notes[0], "not yet known")
		w.Mend()
		wantCounts(w, w.Pass(), counts{Requested: 3, Pending: 5})
	})
}

func TestAHookThatDeliversElsewhereIsAskedAboutOnceAndSentNothing(t *testing.T) {
	for name, c := range map[string]struct {
		reply    fakegithub.Reply
		hasInbox bool
		details  int
	}{
		"to an application":                       {reply: application, hasInbox: true, details: 2},
		"to another ledger's inbox":               {reply: inboxWith(1), hasInbox: true, details: 2},
		"to an inbox, while this ledger has none": {reply: inboxWith(1)},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				w.Emit(20, c.reply)
				if c.hasInbox {
					startInbox(w)
				}
				w.Emit(2, c.reply)
				w.Passes(time.Hour, 5*time.Hour, func() { w.Emit(1, c.reply) })
				calls := w.GitHub.Calls()
				want.Equal(w.T, "details and redeliveries", []int{calls.Details, calls.Redeliveries}, []int{c.details, 0})
			})
		})
	}
}

func TestADismissalKeepsAMovedInboxFromTakingItsHistoryAgain(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(5, inboxWith(1))
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{Before: ledger.Now()}, ledger.Now()))
		receive(w, w.Emit(1, startInbox(w))...)
		pass := w.Pass()
		want.Equal(w.T, "requested and dismissed", []int{pass.Requested, pass.Dismissed}, []int{0, 5})
	})
}
