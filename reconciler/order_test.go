package reconciler_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// outages are the ways in which a receiver can be down.
var outages = map[string]fakegithub.Reply{
	"unreachable":    fakegithub.Down,
	"lost database":  {Code: http.StatusInternalServerError},
	"wrong secret":   {Code: http.StatusUnauthorized},
	"no such route":  {Code: http.StatusNotFound},
	"in maintenance": {Code: http.StatusServiceUnavailable},
}

// takenOf returns those of guids that the sink has stored, in the order in which it first stored them.
func takenOf(w *world, guids []string) []string {
	return slices.DeleteFunc(w.Sink.Stored(), func(guid string) bool { return !slices.Contains(guids, guid) })
}

// refuse makes the sink answer some deliveries with a status code, and take the rest.
func refuse(w *world, code int, guids ...string) {
	w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
		if slices.Contains(guids, a.GUID) {
			return fakegithub.Reply{Code: code}
		}
		return fakegithub.Take
	})
}

// dieAfter makes the sink take n more deliveries, and then give a reply to everything.
func dieAfter(w *world, n int, reply fakegithub.Reply) {
	limit := w.Sink.Count() + n
	w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
		if w.Sink.Count() >= limit {
			return reply
		}
		return fakegithub.Take
	})
}

func TestPassesDuringAnOutageKeepTheOrder(t *testing.T) {
	for name, reply := range outages {
		for _, passes := range []int{1, 2, 7} {
			t.Run(fmt.Sprint(name, ", ", passes, " passes"), func(t *testing.T) {
				testworld.Run(t, func(w *world) {
					failed := w.Emit(4+passes, reply)
					for range passes {
						want.Between(w.T, "requests to a dead receiver", w.Pass().Requested, 0, 3)
						w.Wait(5 * time.Minute)
					}
					w.Sink.Always(fakegithub.Take)
					w.Passes(30*time.Minute, time.Hour, nil)
					want.Equal(w.T, "order", w.Sink.Stored(), failed)
				})
			})
		}
	}
}

func TestAReceiverThatKeepsDyingHalfwayGetsEverythingInOrder(t *testing.T) {
	for _, liveTraffic := range []bool{false, true} {
		t.Run(fmt.Sprint("live traffic ", liveTraffic), func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				w.Options.MaxRedeliveries = 4
				failed := w.Seed(w.Hook, 130, http.StatusInternalServerError, time.Hour)
				for range 6 {
					if liveTraffic {
						w.Wait(time.Second)
						w.Emit(1, fakegithub.Take)
					}
					dieAfter(w, 5, fakegithub.Reject)
					want.Equal(w.T, "gaps", w.Pass().Gaps(), 0)
				}
				w.Sink.Always(fakegithub.Take)
				w.Pass()
				want.Equal(w.T, "order", takenOf(w, failed), failed)
			})
		})
	}
}

func TestARestartInMidRecoveryStillEndsOnTheNewest(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Seed(w.Hook, 60, http.StatusBadGateway, time.Hour)
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			if n := len(w.Sink.Arrivals()); n > 10 && n <= 15 {
				return fakegithub.Down
			}
			return fakegithub.Take
		})
		wantCounts(w, w.Pass(), counts{Requested: 65, Recovered: 60})
		want.Equal(w.T, "the last to arrive", w.Sink.Stored()[30:], failed[30:])
	})
}

func TestALogThatLagsPastTheConfirmTimeoutKeepsTheOrder(t *testing.T) {
	for _, lag := range []time.Duration{3 * time.Minute, 12 * time.Minute} {
		for passes := 1; passes <= 4; passes++ {
			t.Run(fmt.Sprint(lag, ", ", passes, " passes"), func(t *testing.T) {
				testworld.Run(t, func(w *world) {
					failed := w.Seed(w.Hook, 12, http.StatusInternalServerError, time.Hour)
					w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = lag })
					w.Sink.Always(fakegithub.Reject)
					for range passes {
						want.Between(w.T, "requests to a dead receiver", w.Pass().Requested, 0, 3)
						w.Wait(5 * time.Minute)
					}
					w.Sink.Always(fakegithub.Take)
					w.Passes(5*time.Minute, time.Hour, nil)
					want.Equal(w.T, "order", w.Sink.Stored(), failed)
				})
			})
		}
	}
}

func TestARequestThatWasLostKeepsItsPlace(t *testing.T) {
	testworld.Run(t, func(w *world) {
		failed := w.Emit(4, fakegithub.Down)
		w.Fault("POST /attempts", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			rw.WriteHeader(http.StatusBadGateway)
			return true
		})
		w.Pass(func(o *options) { o.Limit = 1 })
		w.Mend()
		w.Sink.Always(fakegithub.Take)
		w.Passes(5*time.Minute, 20*time.Minute, nil)
		want.Equal(w.T, "order", w.Sink.Stored(), failed)
	})
}

func TestPoisonAtTheFrontDisordersNothingBehindIt(t *testing.T) {
	for poisoned := 1; poisoned <= 4; poisoned++ {
		t.Run(fmt.Sprint(poisoned, " poison"), func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				failed := w.Emit(12, fakegithub.Down)
				w.Passes(5*time.Minute, 20*time.Minute, nil)
				refuse(w, http.StatusUnprocessableEntity, failed[:poisoned]...)
				w.Passes(5*time.Minute, 20*time.Minute, nil)
				want.Equal(w.T, "order", w.Sink.Stored(), failed[poisoned:])
			})
		})
	}
}

func TestOneFailureAmongManyRefusalsIsSentInTheFirstPass(t *testing.T) {
	for _, position := range []int{0, 70, 140} {
		for _, successIsNewest := range []bool{false, true} {
			t.Run(fmt.Sprint("position ", position, ", success newest ", successIsNewest), func(t *testing.T) {
				testworld.Run(t, func(w *world) {
					forbidden := fakegithub.Reply{Code: http.StatusForbidden}
					refused := w.Emit(position, forbidden)
					wanted := w.Emit(1, fakegithub.Down)[0]
					w.Emit(1, fakegithub.Take)
					refused = append(refused, w.Emit(150-position, forbidden)...)
					if successIsNewest {
						w.Emit(1, fakegithub.Take)
					}
					refuse(w, http.StatusForbidden, refused...)
					w.Pass()
					want.Equal(w.T, "arrivals of the one that failed", w.Sink.Took(wanted), 1)
				})
			})
		}
	}
}

func TestSeveralKindsOfRefusalHideNoOtherFailure(t *testing.T) {
	for _, code := range []int{http.StatusBadGateway, http.StatusInternalServerError} {
		testworld.Run(t, func(w *world) {
			forbidden := w.Emit(2, fakegithub.Reply{Code: http.StatusForbidden})
			w.Emit(16, fakegithub.Reply{Code: http.StatusBadRequest})
			wanted := w.Emit(1, fakegithub.Reply{Code: code})[0]
			w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
				switch {
				case a.GUID == wanted:
					return fakegithub.Take
				case slices.Contains(forbidden, a.GUID):
					return fakegithub.Reply{Code: http.StatusForbidden}
				}
				return fakegithub.Reply{Code: http.StatusBadRequest}
			})
			w.Passes(5*time.Minute, 10*time.Minute, nil)
			want.Equal(w.T, "arrivals in two passes", w.Sink.Took(wanted), 1)
		})
	}
}

func TestSinceTellsOfOlderDeliveriesThatItLeaves(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 4, http.StatusBadGateway, 4*time.Hour)
		want.Text(w.T, fmt.Sprint(w.Try(w.T.Context(), since(150*time.Minute)).Notes), "it still owes 2 deliveries from before --since")
	})
}

func TestRefusalsStarveNothingWhenTheLogLags(t *testing.T) {
	testworld.Run(t, func(w *world) {
		refused := w.Seed(w.Hook, 20, http.StatusForbidden, time.Hour)
		wanted := w.Hook.Seed(fakegithub.Event{}, http.StatusBadGateway)
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Lag = 10 * time.Minute })
		refuse(w, http.StatusForbidden, refused...)
		w.Passes(15*time.Minute, 30*time.Minute, nil)
		want.Equal(w.T, "arrivals of the one that failed", w.Sink.Took(wanted), 1)
	})
}

func TestDeliveriesThatNeverGetAReceiptBlockNothing(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.ReceiptSource = w.Sink
		w.Emit(1, fakegithub.Take)
		lost := w.Emit(8, fakegithub.Swallow)
		refuse(w, http.StatusOK, lost[:4]...)
		w.Passes(10*time.Minute, time.Hour, nil)
		want.Equal(w.T, "order", takenOf(w, lost), lost[4:])
	})
}

func TestNewRefusalsDoNotHurryOldOnesToTheCap(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
			if a.Header.Get("X-GitHub-Event") == "issues" {
				return fakegithub.Reject
			}
			return fakegithub.Take
		})
		first := w.Hook.Emit(fakegithub.Event{Name: "issues"})
		w.Passes(5*time.Minute, 2*time.Hour, func() {
			w.Hook.Emit(fakegithub.Event{Name: "issues"})
			w.Wait(time.Second)
			w.Hook.Emit(fakegithub.Event{})
			w.Wait(time.Second)
		})
		want.Between(w.T, "requests", w.Hook.Requests(first), 4, 6)
	})
}

func TestAnOldSuccessDoesNotShowThatTheReceiverIsUp(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Emit(5, fakegithub.Take)
		w.Emit(8, fakegithub.Down)
		wantCounts(w, w.Pass(), counts{Requested: 3, Pending: 8})
	})
}
