package reconciler_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestForceSendsASettledOrSupersededDeliveryOnce(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.Filter.Superseded = subject.Skip
		git := fakegithub.NewBranches("acme/api")
		guids := append(pushTo(w, git, fakegithub.Down, "main"), pushTo(w, git, fakegithub.Take, "main")...)
		w.Passes(time.Hour, 3*time.Hour, nil)
		force := func(o *options) { o.GUIDs, o.Force = guids, true }
		want.Equal(w.T, "due in a dry run", len(w.Pass(force, dryRun).Due), 2)

		run := w.Try(w.T.Context(), force)
		w.Must(run.Err())
		want.Text(w.T, strings.Join(run.Notes, "\n"), guids[1]+" was sent again, and the receiver answered 200")
		want.Equal(w.T, "arrivals, oldest first", arrivedAfter(w, 2), guids)
		settled, _ := explain(w, guids[1])
		want.Equal(w.T, "the settled one looks recovered", settled.Recovered(), false)

		w.Sink.Always(fakegithub.Reject)
		want.Error(w.T, w.Try(w.T.Context(), force).Err(), "was sent again, and failed")
		wantCounts(w, w.Passes(time.Hour, 2*time.Hour, nil), counts{})
		want.Equal(w.T, "requests", []int{w.Hook.Requests(guids[0]), w.Hook.Requests(guids[1])}, []int{2, 2})
	})
}

func forceAtMost(limit int, guids ...string) func(*options) {
	return func(o *options) {
		o.GUIDs = guids
		o.Force = true
		o.Limit = limit
	}
}

// answerRateLimited refuses a call, and asks for a wait of so many seconds.
func answerRateLimited(seconds string) func(http.ResponseWriter, *http.Request, http.Handler) bool {
	return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		rw.Header().Set("Retry-After", seconds)
		fakegithub.Refuse(rw, http.StatusTooManyRequests, "staged")
		return true
	}
}

func TestAShortRateLimitDoesNotUseUpTheLimitOfAForcedRun(t *testing.T) {
	for name, first := range map[string]fakegithub.Reply{"settled": fakegithub.Take, "unsettled": fakegithub.Down} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				guid := w.Emit(1, first)[0]
				w.Sink.Always(fakegithub.Take)
				var hasRefused atomic.Bool
				w.Fault("POST /attempts", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
					return !hasRefused.Swap(true) && answerRateLimited("2")(rw, r, next)
				})
				run := w.Try(w.T.Context(), forceAtMost(1, guid))
				w.Must(run.Err())
				want.Equal(w.T, "arrivals", arrivedAfter(w, 1), []string{guid})
				want.Equal(w.T, "why it stopped", run.StopReason(), "")
			})
		})
	}
}

func TestADismissedDeliveryDoesNotUseUpTheLimitOfAForcedRun(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := w.Emit(2, fakegithub.Down)
		w.Pass()
		dismissed, _ := explain(w, guids[0])
		w.Must(w.Ledger.Dismiss(w.T.Context(), ledger.Dismissal{Deliveries: []int64{dismissed.ID}}, ledger.Now()))
		w.Sink.Always(fakegithub.Take)
		before := len(w.Sink.Arrivals())

		want.Error(w.T, w.Try(w.T.Context(), forceAtMost(1, guids...), dryRun).Err(), guids[0]+" is dismissed")
		want.Error(w.T, w.Try(w.T.Context(), forceAtMost(1, guids...)).Err(), guids[0]+" is dismissed")
		want.Equal(w.T, "arrivals", arrivedAfter(w, before), guids[1:])
	})
}

func TestAForcedRunNamesWhatItsLimitLeftUnsent(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := w.Emit(2, fakegithub.Take)
		run := w.Try(w.T.Context(), forceAtMost(1, guids...))
		want.Equal(w.T, "arrivals", arrivedAfter(w, 2), guids[:1])
		want.Equal(w.T, "why it stopped", run.StopReason(), "--limit was reached")
		want.Error(w.T, run.Err(), "--force did not send "+guids[1]+",")
	})
}

func TestAForcedRunThatCannotSendIsAnError(t *testing.T) {
	for name, hinder := range map[string]func(*world){
		"a long rate limit": func(w *world) { w.Fault("POST /attempts", answerRateLimited("3600")) },
		"the timeout": func(w *world) {
			w.Options.Timeout = 10 * time.Second
			w.Fault("POST /attempts", answerRateLimited("4"))
		},
		"a hook that is gone": func(w *world) { w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil }) },
		"another pass holds the lease": func(w *world) {
			lease := ledger.Lease{HookID: w.Pass().Hook.ID, Holder: "another"}
			_, _, err := w.Ledger.Acquire(w.T.Context(), lease, ledger.Now())
			w.Must(err)
			w.Options.Timeout = time.Second
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				guid := w.Emit(1, fakegithub.Take)[0]
				w.Pass()
				hinder(w)
				want.Error(w.T, w.Try(w.T.Context(), forceAtMost(0, guid)).Err(), "--force did not send "+guid)
				want.Equal(w.T, "arrivals", arrivedAfter(w, 1), nil)
			})
		})
	}
}

func TestAForcedRunNamesEachDeliveryThatWentWrong(t *testing.T) {
	for name, test := range map[string]struct {
		hinder func(*world)
		says   string
	}{
		"GitHub fails":         {hinder: func(w *world) { w.Fault("POST /attempts", answer(http.StatusInternalServerError)) }, says: "500"},
		"GitHub refuses":       {hinder: func(w *world) { w.Fault("POST /attempts", answer(http.StatusUnprocessableEntity)) }, says: "refused"},
		"the receiver refuses": {hinder: func(w *world) { w.Sink.Always(fakegithub.Reject) }, says: "was sent again, and failed"},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				guids := w.Emit(3, fakegithub.Take)
				test.hinder(w)
				err := w.Try(w.T.Context(), forceAtMost(0, guids...)).Err()
				for _, wanted := range append(guids, test.says) {
					want.Error(w.T, err, wanted)
				}
			})
		})
	}
}

func TestAForcedRunThatEndsWhileItWaitsSaysThatTheOutcomeIsUnknown(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guid := w.Emit(1, fakegithub.Take)[0]
		w.Pass()
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = time.Minute })
		w.Options.Timeout = 3 * time.Second
		run := w.Try(w.T.Context(), forceAtMost(0, guid))
		w.Must(run.Err())
		want.Text(w.T, strings.Join(run.Notes, "\n"), guid+" was requested again; the log does not show the outcome yet")
	})
}

func TestAForcedRunDoesNotRepeatWhatSomeoneElseHasJustRedelivered(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := w.Emit(2, fakegithub.Down)
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			w.Sink.Always(fakegithub.Take)
			w.Hook.Redeliver(guids[1])
			return fakegithub.Take
		})
		want.Error(w.T, w.Try(w.T.Context(), forceAtMost(0, guids...)).Err(), guids[1]+" was redelivered or dismissed while this run was under way")
		want.Equal(w.T, "arrivals", w.Sink.Took(guids[1]), 1)
	})
}
