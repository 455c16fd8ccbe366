package outbox_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func destination(w *testworld.World, name string, schedule ...time.Duration) outbox.Destination {
	return outbox.Destination{
		Name: name, URL: w.Sink.URL, Compose: outbox.Forward(outbox.Signing{Secrets: []string{fakegithub.Secret}, KeepsOriginal: true}, nil), Schedule: schedule, Concurrency: 1,
	}
}

// running relays until the function that it returns is called.
func running(w *testworld.World, transport http.RoundTripper, destinations ...outbox.Destination) (stop func()) {
	ctx, cancel := context.WithCancel(w.T.Context())
	var relaying sync.WaitGroup
	relaying.Go(func() {
		outbox.New(w.Ledger, httpsend.Sender{Transport: transport}, slog.New(slog.DiscardHandler), destinations).Run(ctx)
	})
	return func() { cancel(); relaying.Wait() }
}

// receive stores events that were signed with a secret which has since been retired.
func receive(w *testworld.World, prefix string, n int, destinations ...string) (guids []string) {
	for i := range n {
		guid, body := fmt.Sprint(prefix, i), []byte(" {\"n\": 1.0}\n")
		header := http.Header{"X-Github-Delivery": {guid}}
		signature.Sign(header, "retired", body)
		event := ledger.Event{GUID: guid, Headers: ledger.Headers(header), Body: body, ReceivedAt: ledger.Now()}
		w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: event, Destinations: destinations}}))
		guids = append(guids, guid)
	}
	return guids
}

func story(w *testworld.World, id int64) (ledger.OutboxState, []ledger.Try) {
	letter, err := w.Ledger.Letter(w.T.Context(), id)
	w.Must(err)
	tries, err := w.Ledger.Tries(w.T.Context(), id)
	w.Must(err)
	return letter.State, tries
}

func TestARowBacksOffDiesAndCanBeRetried(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		schedule := []time.Duration{5 * time.Second, 20 * time.Second}
		w.Sink.Always(fakegithub.Reply{Code: http.StatusFound, Header: http.Header{"Location": {"/elsewhere"}}})
		receive(w, "a", 1, "app")
		defer running(w, w, destination(w, "app", schedule...))()
		w.Wait(time.Minute)
		state, tries := story(w, 1)
		want.Equal(w.T, "state", state, ledger.Dead)
		want.Equal(w.T, "tries and arrivals", []int{len(tries), len(w.Sink.Arrivals()), tries[0].Code}, []int{3, 3, 302})
		for i, wait := range schedule {
			want.Between(w.T, "wait", tries[i+1].At.Sub(tries[i].At), wait*9/10, wait*11/10+time.Second/4)
		}

		w.Sink.Always(fakegithub.Take)
		_, err := w.Ledger.Requeue(w.T.Context(), []int64{1})
		w.Must(err)
		w.Wait(time.Second)
		state, _ = story(w, 1)
		arrivals := w.Sink.Arrivals()
		want.Equal(w.T, "state", state, ledger.Sent)
		want.Equal(w.T, "body", string(arrivals[3].Body), " {\"n\": 1.0}\n")
		want.Equal(w.T, "event id", arrivals[3].Header[outbox.EventIDHeader][0], arrivals[0].Header.Get(outbox.EventIDHeader))
	})
}

func TestTheDefaultScheduleLastsThreeDays(t *testing.T) {
	var total time.Duration
	for _, wait := range outbox.DefaultSchedule {
		total += wait
	}
	want.Between(t, "total", total, 72*time.Hour, 73*time.Hour)
}

func TestRetryAfterHoldsTheWholeDestination(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Reply{Code: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"90"}}})
		receive(w, "a", 5, "app")
		defer running(w, w, destination(w, "app", time.Second))()
		w.Wait(time.Second)
		defer running(w, w, destination(w, "app", time.Second))() // another process
		w.Wait(88 * time.Second)
		want.Equal(w.T, "arrivals", len(w.Sink.Arrivals()), 1)
		w.Sink.Always(fakegithub.Take)
		w.Wait(2 * time.Second)
		want.Equal(w.T, "held", w.Sink.Count(), 5)
	})
}

func TestPoisonRowsHoldUpNoOthers(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
			if a.GUID[0] == 'p' {
				return fakegithub.Reject
			}
			return fakegithub.Take
		})
		receive(w, "poison", 40, "app")
		receive(w, "good", 40, "app")
		d := destination(w, "app", outbox.DefaultSchedule...)
		d.Concurrency = 16
		defer running(w, w, d)()
		w.Wait(time.Minute)
		want.Equal(w.T, "held", w.Sink.Count(), 40)
		before := len(w.Sink.Arrivals())
		w.Wait(5 * time.Minute)
		want.Between(w.T, "tries of the poison", len(w.Sink.Arrivals())-before, 1, 80)
	})
}

type hangingAt struct {
	path string
	next http.RoundTripper
}

func (h hangingAt) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Path == h.path {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	return h.next.RoundTrip(req)
}

func TestASlowDestinationHoldsUpNoOther(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		receive(w, "a", 20, "slow", "app")
		slow := destination(w, "slow", time.Minute)
		slow.URL += "/slow"
		stop := running(w, hangingAt{"/slow", w}, slow, destination(w, "app", time.Minute))
		w.Wait(time.Second)
		want.Equal(w.T, "held", w.Sink.Count(), 20)
		stop()
		_, tries := story(w, 1)
		want.Equal(w.T, "the try that was in flight", tries, []ledger.Try{{OutboxID: 1, Destination: "slow", At: tries[0].At, Duration: 15_000, Error: "timed out"}})
	})
}

func TestAnApplicationsEventIsSentOnlyIfItCommits(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		db := testdb.Open(w.T, w.Location)
		for _, commit := range []bool{false, true} {
			tx, err := db.Begin()
			w.Must(err)
			_, err = tx.Exec(fmt.Sprintf(`INSERT INTO hookmend_outbox (destination, event, body) VALUES ('app', 'order.paid', '{"committed": %t}')`, commit))
			w.Must(err)
			if commit {
				w.Must(tx.Commit())
			} else {
				w.Must(tx.Rollback())
			}
		}
		defer running(w, w, destination(w, "app", time.Second))()
		w.Wait(time.Minute)
		arrivals := w.Sink.Arrivals()
		want.Equal(w.T, "arrivals", len(arrivals), 1)
		want.Equal(w.T, "event", arrivals[0].Header.Get("X-GitHub-Event")+" "+string(arrivals[0].Body), `order.paid {"committed": true}`)
	})
}

func TestABacklogOfOneDrainsPromptly(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Down)
		receive(w, "a", 1, "app")
		defer running(w, w, destination(w, "app", time.Second, time.Second, 24*time.Hour))()
		w.Wait(10 * time.Minute)
		w.Sink.Always(fakegithub.Take)
		w.Wait(61 * time.Second)
		want.Equal(w.T, "held", w.Sink.Count(), 1)
	})
}
