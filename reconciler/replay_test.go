package reconciler_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

func replayTo(w *world, secret string) reconciler.ReplayFunc {
	return replay.Replayer{Sender: httpsend.Sender{Transport: w}, To: w.Sink.URL, Secret: secret}.Func()
}

// longOutage leaves deliveries that have expired with their payloads saved, and newer ones that GitHub still has.
func longOutage(w *world, reply fakegithub.Reply, expired, newer int) []string {
	w.Options.Replay = replayTo(w, fakegithub.Secret)
	guids := w.Emit(expired, reply)
	w.Passes(2*day, 2*day, nil)
	guids = append(guids, w.Emit(newer, reply)...)
	for range 4 {
		w.Wait(9 * time.Hour)
		before := len(w.Sink.Arrivals())
		w.Pass()
		want.Between(w.T, "requests and replays to a dead receiver", len(w.Sink.Arrivals())-before, 1, 3)
	}
	return guids
}

func TestExpiredGapsAreReplayedBeforeNewerDeliveries(t *testing.T) {
	for name, reply := range outages {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				guids := longOutage(w, reply, 6, 4)
				w.Sink.Always(fakegithub.Take)
				var due []string
				for _, entry := range w.Pass(dryRun, retryNow).Due {
					due = append(due, entry.GUID)
				}
				want.Equal(w.T, "a dry run", due, guids)
				want.Equal(w.T, "arrivals after it", w.Sink.Count(), 0)

				pass := w.Pass()
				wantCounts(w, pass, counts{Requested: 4, Recovered: 4})
				want.Equal(w.T, "replayed", pass.Replayed, 6)
				want.Equal(w.T, "order", w.Sink.Stored(), guids)
			})
		})
	}
}

func TestRefusedReplaysHoldNothingUpAndEnd(t *testing.T) {
	for _, refused := range []int{1, 2, 6} {
		testworld.Each(t, func(w *world) {
			guids := longOutage(w, fakegithub.Down, 6, 4)
			refuse(w, http.StatusUnprocessableEntity, guids[:refused]...)
			for range 2 {
				w.Wait(time.Hour)
				w.Try(w.T.Context())
			}
			want.Equal(w.T, "order", w.Sink.Stored(), guids[refused:])

			before := len(w.Sink.Arrivals())
			for range 30 {
				w.Wait(time.Hour)
				w.Hook.Emit(fakegithub.Event{})
				w.Try(w.T.Context())
			}
			tries := slices.DeleteFunc(arrivedAfter(w, before), func(guid string) bool { return guid != guids[0] })
			want.Between(w.T, "further tries of a refused one", len(tries), 1, w.Options.MaxRedeliveries)
			want.Equal(w.T, "gaps", w.Pass().Gaps(), refused)
		})
	}
}

func TestAWrongSecretForReplaysIsNamedAndStopsNoRedelivery(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := longOutage(w, fakegithub.Down, 4, 4)
		w.Options.Replay = replayTo(w, "wrong")
		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Hour, time.Hour, nil)
		w.Wait(time.Hour)
		want.Error(w.T, w.Try(w.T.Context()).Err(), "took none of", "401", "webhook secret")
		want.Equal(w.T, "arrivals", w.Sink.Stored(), guids[4:])
	})
}

func TestAReceiverThatDiesAmidReplaysKeepsTheOrder(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := longOutage(w, fakegithub.Down, 9, 4)
		dieAfter(w, 2, fakegithub.Down)
		wantCounts(w, w.Pass(), counts{Pending: 4, Gaps: 7})
		w.Sink.Always(fakegithub.Take)
		w.Pass()
		want.Equal(w.T, "order", w.Sink.Stored(), guids)
	})
}

func TestAReceiverThatStartsRefusingEverythingIsNotSentEveryGap(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := longOutage(w, fakegithub.Down, 120, 2)
		dieAfter(w, 2, fakegithub.Reject)
		before := len(w.Sink.Arrivals())
		w.Pass()
		want.Between(w.T, "replays and requests", len(w.Sink.Arrivals())-before, 3, 102)
		w.Sink.Always(fakegithub.Take)
		w.Pass()
		want.Equal(w.T, "order", w.Sink.Stored(), guids)
	})
}

func TestGapsBeyondTheLimitCostNoCalls(t *testing.T) {
	testworld.Run(t, func(w *world) {
		longOutage(w, fakegithub.Down, 30, 0)
		w.Sink.Always(fakegithub.Take)
		before := w.GitHub.Calls().Logs
		pass := w.Pass(func(o *options) {
			o.Limit = 2
			o.Filter.Superseded = subject.Skip
		})
		want.Equal(w.T, "replayed", pass.Replayed, 2)
		want.Between(w.T, "reads of the log", w.GitHub.Calls().Logs-before, 1, 10)
	})
}

func TestReplaysKeepToTheFiltersAndToOneURL(t *testing.T) {
	testworld.Run(t, func(w *world) {
		longOutage(w, fakegithub.Down, 3, 0)
		w.Sink.Always(fakegithub.Take)
		w.Pass(func(o *options) { o.Filter.SkipEvents = []string{"push"} })
		w.GitHub.AddHook("acme/api", w.Sink.URL+"/theirs")
		want.Error(w.T, w.Try(w.T.Context(), func(o *options) { o.Scope.AllHooks = true }).Err(), "deliver to different ones")
		want.Equal(w.T, "arrivals", w.Sink.Count(), 0)
		want.Equal(w.T, "replayed with --limit 2", w.Pass(func(o *options) { o.Limit = 2 }).Replayed, 2)
	})
}

func TestTheGapsOfAHookThatWasMadeAgainAreReplayed(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		guids := w.Emit(4, fakegithub.Down)
		w.Passes(2*time.Hour, 2*time.Hour, nil)
		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
		w.GitHub.AddHook("acme/api", w.Sink.URL)
		w.Sink.Always(fakegithub.Take)
		want.Equal(w.T, "gaps", w.Passes(time.Minute, 2*time.Minute, nil).Gaps(), 0)
		want.Equal(w.T, "order", w.Sink.Stored(), guids)
	})
}

func TestRefusedReplaysTakeNothingFromTheRedeliveriesAllowance(t *testing.T) {
	const expired = 99
	for name, c := range map[string]struct {
		newer, refusedNewer int
		lag                 time.Duration
	}{
		"with a slow log":                   {newer: 120, lag: 3 * time.Minute},
		"when a redelivery is refused, too": {newer: 5, refusedNewer: 1},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				guids := longOutage(w, fakegithub.Down, expired, c.newer)
				w.Wait(time.Hour)
				w.Emit(1, fakegithub.Take)
				w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = c.lag })
				w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
					if slices.Contains(guids[:expired+c.refusedNewer], a.GUID) {
						return fakegithub.Reply{Code: http.StatusUnprocessableEntity}
					}
					return fakegithub.Take
				})
				pass := w.Try(w.T.Context()).Hooks[0]
				want.Equal(w.T, "failed replays and requests", []int{pass.ReplaysFailed, pass.Requested}, []int{expired, c.newer})
			})
		})
	}
}
