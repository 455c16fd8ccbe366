package reconciler_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// inInbox returns the GUIDs of the received events, in the order of their arrival.
func inInbox(w *world) (guids []string) {
	last, err := w.Ledger.LastEventID(w.T.Context())
	w.Must(err)
	for batch, err := range w.Ledger.Events(w.T.Context(), 0, last) {
		w.Must(err)
		for _, e := range batch {
			guids = append(guids, e.GUID)
		}
	}
	return guids
}

// logged logs n events at once, for a hook whose URL leads nowhere.
func logged(w *world, n int) []string { return w.Seed(w.Hook, n, http.StatusBadGateway, 0) }

func startPulling(w *world) {
	w.Options.Pull.IsOn = true
	w.Wait(time.Second)
	w.Pass()
	w.Wait(time.Second)
}

func healthOfHook(w *world) view.Health {
	fleet, err := view.ReadFleet(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	return fleet.Hooks[0].Health
}

func TestPullTakesWhatIsLoggedAfterItsStartWhateverTheAnswer(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.Filter.FinalStatuses = []string{"403"}
		old := w.Seed(w.Hook, 150, http.StatusBadGateway, time.Hour)
		startPulling(w)
		var guids []string
		for i, name := range []string{"push", "ping", "issues.opened", "workflow_job.queued"} {
			guids = append(guids, w.Hook.Seed(fakegithub.Event{Name: name}, []int{200, 403, 502, 504}[i]))
			w.Wait(time.Second)
		}
		want.Equal(w.T, "due in a dry run", len(w.Pass(dryRun).Due), 4)
		want.Equal(w.T, "in the inbox after a dry run", len(inInbox(w)), 0)
		pass := w.Pass()
		want.Equal(w.T, "pulled, recovered and pending", []int{pass.Pulled, pass.Recovered, pass.Pending.Count}, []int{4, 0, 0})
		w.Passes(6*time.Hour, 4*24*time.Hour, func() { guids = append(guids, logged(w, 1)...) })
		want.Equal(w.T, "the inbox", inInbox(w), guids)
		want.Equal(w.T, "health", healthOfHook(w), view.HealthOK)
		calls := w.GitHub.Calls()
		want.Equal(w.T, "redeliveries and details", []int{calls.Redeliveries, calls.Details}, []int{0, len(guids)})
		want.Equal(w.T, "the last old one is pulled", slices.Contains(inInbox(w), old[149]), false)
	})
}

func TestSinceReachesBackBeforeAPullOnceEach(t *testing.T) {
	testworld.Each(t, func(w *world) {
		old := w.Seed(w.Hook, 300, http.StatusOK, 5*time.Hour)
		startPulling(w)
		for range 2 {
			w.Pass(since(4*time.Hour + 30*time.Second))
			w.Pass()
		}
		want.Equal(w.T, "the inbox", inInbox(w), old[60:])

		w.Options.Pull.From = time.Now().Add(-6 * time.Hour)
		w.Pass()
		want.Equal(w.T, "the inbox once the start has moved", inInbox(w), slices.Concat(old[60:], old[:60]))
	})
}

func TestAPullThatBeginsOnAWrongClockTakesJustWhatIsLoggedAfterIt(t *testing.T) {
	for _, ahead := range []time.Duration{-time.Hour, -time.Minute, time.Minute, time.Hour} {
		testworld.Run(t, func(w *world) {
			w.Options.Pull.IsOn = true
			logged(w, 2)
			w.Wait(10 * time.Second)
			w.TryWithWrongClock(ahead)
			w.Wait(time.Second)
			guids := logged(w, 3)
			w.Wait(3 * time.Second)
			w.TryWithWrongClock(ahead)
			want.Equal(w.T, fmt.Sprint("the inbox with a clock ahead by ", ahead), inInbox(w), guids)
		})
	}
}

func TestListeningForwardsAPayloadNearGitHubsLimitWhole(t *testing.T) {
	testworld.Run(t, func(w *world) {
		listening(w)
		payload := `{"action":"opened","text":"` + strings.Repeat("a", 24<<20) + `"}`
		guids := append([]string{w.Hook.Seed(fakegithub.Event{Name: "issues.opened", Payload: payload}, http.StatusBadGateway)}, logged(w, 1)...)
		letPass(w, 10*time.Second)
		want.Equal(w.T, "taken", takenOf(w, guids), guids)
		isWhole := func(a fakegithub.Arrival) bool { return string(a.Body) == payload }
		want.Equal(w.T, "it arrived whole", slices.ContainsFunc(w.Sink.Arrivals(), isWhole), true)
	})
}

func TestAWiderFilterPullsOnlyFromWhereTheLastOneStopped(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Filter.Events = []string{"issues"}
		startPulling(w)
		leftOut := logged(w, 5)
		w.Passes(time.Hour, 2*time.Hour, nil)
		w.Wait(time.Hour)
		meanwhile := logged(w, 2)
		w.Wait(time.Hour)
		w.Options.Filter.Events = nil
		w.Pass()
		want.Equal(w.T, "the inbox", inInbox(w), meanwhile)
		w.Options.Pull.From = time.Now().Add(-5 * time.Hour)
		w.Pass()
		want.Equal(w.T, "the inbox once the start has moved", inInbox(w), append(meanwhile, leftOut...))
	})
}

func TestAHookThatIsAddedToAPulledFleetLosesNothingBeforeItIsNoticed(t *testing.T) {
	testworld.Run(t, func(w *world) {
		fleetOf(w, 1)
		startPulling(w)
		first := w.GitHub.AddHook("acme/new", w.Sink.URL).Seed(fakegithub.Event{}, http.StatusBadGateway)
		w.Passes(30*time.Minute, 2*time.Hour, nil)
		want.Equal(w.T, "the inbox", inInbox(w), []string{first})
	})
}

func TestAHookThatIsNoLongerPulledGetsNoStormOfRedeliveries(t *testing.T) {
	testworld.Each(t, func(w *world) {
		startPulling(w)
		w.Emit(3, fakegithub.Take)
		want.Equal(w.T, "pulled", w.Pass().Pulled, 3)
		w.Options.Pull.IsOn = false
		w.Emit(3, fakegithub.Take)
		failed := emitIssues(w, 1, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		w.Passes(10*time.Minute, time.Hour, nil)
		want.Equal(w.T, "redeliveries", w.GitHub.Calls().Redeliveries, 1)
		want.Equal(w.T, "recovered", takenOf(w, failed), failed)
	})
}

func TestARunByHandKeepsToHowTheScheduleTreatsAHook(t *testing.T) {
	byHand := func(pulls bool) func(*options) {
		return func(o *options) { o.Receiver, o.Pull.IsOn = reconciler.Receiver{}, pulls }
	}
	testworld.Run(t, func(w *world) {
		w.Options.Receiver = reconciler.Receiver{Name: "ci"}
		w.Pass()
		guids := logged(w, 1)
		want.Error(w.T, w.Try(w.T.Context(), byHand(true), since(time.Hour)).Err(), "its scheduled runs do not pull it")
		want.Equal(w.T, "in the inbox", len(inInbox(w)), 0)

		startPulling(w)
		guids = append(guids, logged(w, 2)...)
		w.Pass(byHand(false))
		want.Equal(w.T, "the inbox", inInbox(w), guids)
		forced := w.Try(w.T.Context(), byHand(false), func(o *options) { o.Force, o.GUIDs = true, guids })
		want.Error(w.T, forced.Err(), "outbox resend")
		want.Equal(w.T, "redeliveries", w.GitHub.Calls().Redeliveries, 0)
	})
}

func TestPullingTakesOverWhatRedeliveryStillOwes(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Emit(2, fakegithub.Take)
		owed := emitIssues(w, 3, fakegithub.Down)
		w.Passes(time.Hour, 2*time.Hour, nil)
		w.Wait(time.Minute)
		owed = append(owed, emitIssues(w, 1, fakegithub.Down)...)
		startPulling(w)
		want.Equal(w.T, "the inbox", inInbox(w), owed)
	})
}

func TestOneRunByHandCannotChangeWhetherAPlainCronJobPulls(t *testing.T) {
	for _, cronPulls := range []bool{true, false} {
		testworld.Run(t, func(w *world) {
			w.Options.Pull.IsOn = cronPulls
			w.Passes(5*time.Minute, 30*time.Minute, nil)
			guids := emitIssues(w, 1, fakegithub.Down)
			w.Sink.Always(fakegithub.Take)
			switched := func(o *options) { o.Pull.IsOn = !cronPulls }
			want.Error(w.T, w.Try(w.T.Context(), switched).Err(), "differ from this run in --pull")
			want.Equal(w.T, "pulled or redelivered by it", len(inInbox(w))+w.GitHub.Calls().Redeliveries, 0)

			w.Wait(15 * time.Minute)
			w.Pass(switched)
			want.Equal(w.T, "pulled once the schedule has changed", slices.Equal(inInbox(w), guids), !cronPulls)
			want.Equal(w.T, "redelivered once it has", slices.Equal(w.Sink.Stored(), guids), cronPulls)
		})
	}
}

func TestAPulledHookIsDownOnlyWhileNothingCanBePulled(t *testing.T) {
	testworld.Each(t, func(w *world) {
		startPulling(w)
		refuseDetails(w, http.StatusInternalServerError)
		guids := w.Seed(w.Hook, 2, http.StatusOK, 0)
		w.Passes(10*time.Minute, time.Hour, nil)
		want.Equal(w.T, "health", healthOfHook(w), view.HealthDown)
		w.Mend()
		w.Passes(time.Hour, time.Hour, nil)
		want.Equal(w.T, "the inbox", inInbox(w), guids)
		want.Equal(w.T, "health at last", healthOfHook(w), view.HealthOK)
	})
}

// laptop is a network that can go away.
type laptop struct {
	*world
	isOffline atomic.Bool
}

func (l *laptop) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.isOffline.Load() {
		return nil, errors.New("the network is unreachable")
	}
	return l.world.RoundTrip(req)
}

// listening is listen until the test ends. It goes on after any error, as listen does.
func listening(w *world) *laptop {
	network := &laptop{world: w}
	w.Config.Transport, w.ExpectsErrors = network, true
	w.BeforeEnd = w.Listen()
	letPass(w, time.Second)
	return network
}

// pushesToMain logs pushes that must arrive in order, or some would be withheld.
func pushesToMain(w *world, branches *fakegithub.Branches, n int, apart time.Duration) (guids []string) {
	for range n {
		guids = append(guids, w.Hook.Seed(branches.Push("main", time.Now()), http.StatusBadGateway))
		w.Wait(apart)
	}
	return guids
}

func quotaUsed(w *world) int { calls := w.GitHub.Calls(); return calls.All - calls.Unchanged }

func TestListeningCostsALookAndADetailForALoneEventAndNothingWhileQuiet(t *testing.T) {
	testworld.Run(t, func(w *world) {
		listening(w)
		atStart := quotaUsed(w)
		for range 10 {
			guids := logged(w, 1)
			letPass(w, 3100*time.Millisecond)
			want.Equal(w.T, "taken", takenOf(w, guids), guids)
			letPass(w, 700*time.Millisecond)
		}
		want.Equal(w.T, "quota for ten events", quotaUsed(w)-atStart, 20)
		letPass(w, 20*time.Minute)
		want.Equal(w.T, "quota after that", quotaUsed(w)-atStart, 20)
	})
}

func TestListeningLosesNothingOfABurstThatTheLogShowsLate(t *testing.T) {
	testworld.Run(t, func(w *world) {
		listening(w)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag, s.CallTime = 40*time.Second, time.Millisecond })
		guids := pushesToMain(w, fakegithub.NewBranches("acme/api"), 1000, time.Millisecond)
		atStart := quotaUsed(w)
		letPass(w, 2*time.Minute)
		want.Equal(w.T, "taken, in order", w.Sink.Stored(), guids)
		want.Equal(w.T, "requests, and calls that met a limit", []int{len(w.Sink.Arrivals()), w.GitHub.Calls().Limited}, []int{1000, 0})
		want.Between(w.T, "quota", quotaUsed(w)-atStart, 1000, 1015)
	})
}

func TestListeningLosesNothingWhileTheApplicationRestarts(t *testing.T) {
	for _, away := range []int{1, 2, 8, 9, 10, 40} {
		testworld.Run(t, func(w *world) {
			listening(w)
			branches := fakegithub.NewBranches("acme/api")
			guids := pushesToMain(w, branches, 2, 4*time.Second)
			w.Sink.Always(fakegithub.Down)
			guids = append(guids, pushesToMain(w, branches, away, 4*time.Second)...)
			w.Sink.Always(fakegithub.Take)
			guids = append(guids, pushesToMain(w, branches, 2, 3*time.Second)...)
			letPass(w, time.Second)
			want.Equal(w.T, fmt.Sprint("taken after ", away, " were missed"), w.Sink.Stored(), guids)
		})
	}
}

func TestListeningGoesOnWithinSecondsOfALongTimeOffline(t *testing.T) {
	testworld.Run(t, func(w *world) {
		network := listening(w)
		network.isOffline.Store(true)
		guids := pushesToMain(w, fakegithub.NewBranches("acme/api"), 250, 3*time.Second)
		network.isOffline.Store(false)
		letPass(w, 10*time.Second)
		want.Equal(w.T, "taken", w.Sink.Stored(), guids)
	})
}

func TestListeningKeepsTheOrderPastADetailThatIsLateAndGoesOnPastOneThatIsBroken(t *testing.T) {
	testworld.Run(t, func(w *world) {
		listening(w)
		var firstAsked atomic.Pointer[string]
		var brokenUntil atomic.Int64
		breakNextDetail := func(length time.Duration) {
			firstAsked.Store(nil)
			brokenUntil.Store(time.Now().Add(length).UnixNano())
		}
		w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if !strings.Contains(r.URL.Path, "/deliveries/") {
				return false
			}
			firstAsked.CompareAndSwap(nil, new(path.Base(r.URL.Path)))
			isBroken := *firstAsked.Load() == path.Base(r.URL.Path) && w.Now().UnixNano() < brokenUntil.Load()
			if isBroken {
				fakegithub.Refuse(rw, http.StatusNotFound, "Not Found")
			}
			return isBroken
		})
		breakNextDetail(10 * time.Second)
		guids := pushesToMain(w, fakegithub.NewBranches("acme/api"), 3, 4*time.Second)
		letPass(w, 10*time.Second)
		want.Equal(w.T, "taken", w.Sink.Stored(), guids)

		breakNextDetail(time.Minute)
		broken := logged(w, 1)
		letPass(w, 4*time.Second)
		later := logged(w, 1)
		letPass(w, 25*time.Second)
		want.Equal(w.T, "taken meanwhile", w.Sink.Stored(), slices.Concat(guids, later))
		letPass(w, 2*time.Minute)
		want.Equal(w.T, "taken at last", w.Sink.Stored(), slices.Concat(guids, later, broken))
	})
}

func TestListeningKeepsTheOrderThroughAnOutageOfDetails(t *testing.T) {
	for pushes, apart := range map[int]time.Duration{1: 7 * time.Minute, 4: 10 * time.Second, 24: 10 * time.Second, 20: 30 * time.Second} {
		testworld.Run(t, func(w *world) {
			listening(w)
			refuseDetails(w, http.StatusInternalServerError)
			branches := fakegithub.NewBranches("acme/api")
			guids := pushesToMain(w, branches, pushes, apart)
			w.Mend()
			if pushes == 24 {
				guids = append(guids, pushesToMain(w, branches, 1, 0)...)
			}
			letPass(w, 35*time.Second)
			want.Equal(w.T, fmt.Sprint("taken of ", pushes), w.Sink.Stored(), guids)
			want.Between(w.T, "details", w.GitHub.Calls().Details, pushes, pushes+4)
			want.Between(w.T, "quota", quotaUsed(w), pushes, 40+12*pushes)
		})
	}
}

func TestListeningGoesOnAfterALookIsRefusedAndAfterABurstIsCutOff(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Latency = 100 * time.Millisecond
		network := listening(w)
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			fakegithub.Refuse(rw, http.StatusUnauthorized, "Bad credentials")
			return true
		})
		letPass(w, 4*time.Second)
		w.Mend()
		branches := fakegithub.NewBranches("acme/api")
		guids := pushesToMain(w, branches, 1, 15*time.Second)
		want.Equal(w.T, "taken", w.Sink.Stored(), guids)

		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply { network.isOffline.Store(true); return fakegithub.Take })
		guids = append(guids, pushesToMain(w, branches, 40, time.Millisecond)...)
		letPass(w, 3*time.Minute)
		want.Between(w.T, "taken while offline", w.Sink.Count(), 2, 30)
		w.Sink.Always(fakegithub.Take)
		network.isOffline.Store(false)
		letPass(w, 20*time.Second)
		want.Equal(w.T, "taken at last", w.Sink.Stored(), guids)
	})
}

func TestListeningKeepsToTheReserveAndGoesOnWithTheNextQuota(t *testing.T) {
	testworld.Run(t, func(w *world) {
		listening(w)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 100 })
		branches := fakegithub.NewBranches("acme/api")
		guids := slices.Concat(pushesToMain(w, branches, 90, time.Millisecond), pushesToMain(w, branches, 40, 15*time.Second))
		want.Between(w.T, "quota", quotaUsed(w), 75, 85)
		letPass(w, 51*time.Minute)
		want.Equal(w.T, "taken", w.Sink.Stored(), guids)
	})
}

func TestAPulledEventThatTheReceiverLosesIsForwardedAgain(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Destination, w.Options.ReceiptSource = "app", w.Sink
		w.Options.DestinationWants = func(ledger.Event) bool { return true }
		w.Options.Pull.Route = func(ledger.Event) []string { return []string{"app"} }
		startPulling(w)
		app := outbox.Destination{
			Name: "app", URL: w.Sink.URL, Schedule: outbox.DefaultSchedule, Concurrency: 1,
			Compose: outbox.Forward(outbox.Signing{Secrets: []string{fakegithub.Secret}}, nil),
		}
		passAndSend := func() reconciler.HookReport {
			pass := w.Pass()
			w.Must(outbox.New(w.Ledger, httpsend.Sender{Transport: w}, slog.New(slog.DiscardHandler), []outbox.Destination{app}).Flush(w.T.Context()))
			w.Wait(10 * time.Minute)
			return pass
		}
		guids := logged(w, 2)
		passAndSend()
		w.Sink.Lose(guids[0])
		want.Equal(w.T, "forwarded again", passAndSend().Forwarded, 1)
		want.Equal(w.T, "pending at last", passAndSend().Pending.Count, 0)
		want.Equal(w.T, "held, and redeliveries", []int{w.Sink.Count(), w.GitHub.Calls().Redeliveries}, []int{2, 0})
	})
}
