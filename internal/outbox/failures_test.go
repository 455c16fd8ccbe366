package outbox_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestAWantedEventGoesAtOnceAfterTenRefusals(t *testing.T) {
	for _, refusal := range []int{302, 400, 401, 403, 404, 422, 500, 502, 504, hangs} {
		t.Run(fmt.Sprint(refusal), func(t *testing.T) {
			testworld.Run(t, func(w *testworld.World) {
				a := &app{refusal: refusal}
				receive(w, "refused", 10, "app")
				defer a.relayTo(w, 16)()
				w.Wait(22 * time.Second)
				wanted := receive(w, "wanted", 1, "app")
				receive(w, "refused later", 1, "app")
				w.Wait(300 * time.Millisecond)
				want.Equal(w.T, "taken", a.taken(), wanted)
			})
		})
	}
}

func TestAStreamThatIsMostlyRefusedKeepsFlowing(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusForbidden}
		defer a.relayTo(w, 16)()
		for i := range 60 {
			receive(w, fmt.Sprint("refused", i, "-"), 4, "app")
			receive(w, fmt.Sprint("wanted", i, "-"), 1, "app")
			w.Wait(300 * time.Millisecond)
			want.Equal(w.T, "taken", len(a.taken()), i+1)
		}
		// Its schedule has given it two tries by now, and each wait has room for one more.
		want.Equal(w.T, "tries of the first refused", len(a.triesOf("refused0-0")), 4)
	})
}

func TestRetriesThatHangLeaveAWorkerForNewEvents(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{refusal: hangs}
		receive(w, "refused", 12, "app")
		defer a.relayTo(w, 4)()
		w.Wait(46 * time.Second) // each has had its first try
		for i := range 10 {
			receive(w, fmt.Sprint("wanted", i, "-"), 1, "app")
			w.Wait(300 * time.Millisecond)
			want.Equal(w.T, "taken", len(a.taken()), i+1)
			w.Wait(5 * time.Second)
		}
	})
}

func TestRetryAfterOnARefusalDelaysOnlyThatEvent(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Reply{Code: http.StatusForbidden, Header: http.Header{"Retry-After": {"20"}}})
		receive(w, "a", 3, "app")
		defer running(w, w, destination(w, "app", time.Second))()
		w.Wait(19 * time.Second)
		want.Equal(w.T, "arrivals", len(w.Sink.Arrivals()), 3)
	})
}

func TestAnUnavailableDestinationIsProbedAndThenDrainedInOrder(t *testing.T) {
	for _, outage := range []int{unreachable, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		testworld.Each(t, func(w *testworld.World) {
			a := &app{outage: outage}
			guids := receive(w, "a", 100, "app")
			defer a.relayTo(w, 1)()
			w.Wait(10 * time.Minute)
			want.Between(w.T, "tries in ten minutes", len(a.all()), 20, 40)
			a.setOutage(0)
			w.Wait(32 * time.Second)
			want.Equal(w.T, "taken", a.taken(), guids)
		})
	}
}

func TestARestartInAnOutageKeepsTheOrder(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{outage: unreachable}
		guids := receive(w, "a", 20, "app")
		stop := a.relayTo(w, 1)
		w.Wait(10 * time.Second)
		stop()
		a.setOutage(0)
		w.Wait(time.Minute)
		defer a.relayTo(w, 1)()
		w.Wait(time.Second)
		want.Equal(w.T, "taken", a.taken(), guids)
	})
}

func TestTwoReplicasShareTheProbesOfAnOutageWith500(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{outage: http.StatusInternalServerError}
		guids := receive(w, "a", 30, "app")
		defer a.relayTo(w, 4, time.Hour)()
		defer a.relayTo(w, 4, time.Hour)()
		w.Wait(100 * time.Second)
		want.Equal(w.T, "tries of the oldest", len(a.triesOf(guids[0])), 1+3)
		want.Equal(w.T, "tries of all", len(a.all()), 30+3)
		a.setOutage(0)
		w.Wait(20 * time.Second)
		want.Equal(w.T, "taken", len(a.taken()), 30)
	})
}

func TestTheLimitOnEarlyTriesOutlastsARestartButNotARecovery(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusInternalServerError}
		refused := receive(w, "refused", 3, "app")
		for i := range 3 {
			stop := a.relayTo(w, 1, time.Hour)
			w.Wait(time.Second)
			receive(w, fmt.Sprint("wanted", i, "-"), 1, "app")
			w.Wait(time.Second)
			stop()
			want.Equal(w.T, "tries", len(a.triesOf(refused[2])), 2)
		}
		a.refusal = http.StatusOK
		defer a.relayTo(w, 1, time.Hour)()
		w.Wait(30 * time.Second)
		want.Equal(w.T, "taken after the probe", a.taken()[3:], refused)
	})
}

func TestEventsThatAloneGet503BlockNoOtherForLong(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusServiceUnavailable}
		receive(w, "refused", 10, "app")
		wanted := receive(w, "wanted", 1, "app")
		defer a.relayTo(w, 1)()
		w.Wait(time.Minute)
		want.Equal(w.T, "taken", a.taken(), wanted)
	})
}

func TestAFlushGoesPastRefusalsAndStopsAtAnOutage(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		a := &app{refusal: http.StatusBadRequest, outage: unreachable}
		d := destination(w, "app", time.Hour)
		d.Compose = composeByID(5)
		flush := func() error {
			return outbox.New(w.Ledger, httpsend.Sender{Transport: a}, slog.New(slog.DiscardHandler), []outbox.Destination{d}).Flush(w.T.Context())
		}
		receive(w, "a", 6, "app")
		want.Error(w.T, flush(), "connection refused")
		want.Equal(w.T, "tries in the outage", len(a.all()), 3)

		a.setOutage(0)
		want.Error(w.T, flush(), "400")
		want.Equal(w.T, "taken", a.taken(), []string{"wanted6"})

		before := len(a.all())
		want.Error(w.T, flush(), "400")
		want.Equal(w.T, "tries of the next flush", len(a.all())-before, 1)
	})
}

// composeByID names each row after its id, since a flush loads no events. The first rows are refused.
func composeByID(refused int64) func(ledger.OutboxRow, ledger.Event) httpsend.Message {
	return func(row ledger.OutboxRow, _ ledger.Event) httpsend.Message {
		guid := fmt.Sprint("wanted", row.ID)
		if row.ID <= refused {
			guid = fmt.Sprint("refused", row.ID)
		}
		return httpsend.Message{Header: http.Header{"X-Github-Delivery": {guid}}}
	}
}
