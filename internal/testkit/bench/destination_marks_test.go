package bench

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

var forwardedPushes = flag.Int("forwarded-pushes", 50_000, "pushes on the branch that is compared with one of 500, at a destination")

// timedPushes is how many events of each kind are timed.
const timedPushes = 400

// queuePushes stores pushes for the destination app. nth gives the branch of each, and its place there.
func queuePushes(r rig, l *ledger.Ledger, count int, nth func(i int) (branch string, place int)) {
	arrivals := make([]ledger.Arrival, count)
	for i := range arrivals {
		branch, place := nth(i)
		body := fmt.Appendf(nil, `{"ref": "refs/heads/%s", "before": "%040d", "after": "%040d", "repository": {"full_name": "acme/api", "pushed_at": %d}}`,
			branch, place, place+1, 1000+place)
		event := ledger.Event{GUID: fmt.Sprint("push-", guids.Add(1)), Event: "push", Headers: ledger.Headers{}, Body: body}
		arrivals[i] = ledger.NewArrival(event, ledger.Now())
		arrivals[i].Destinations = []string{"app"}
	}
	for batch := range slices.Chunk(arrivals, 100) {
		want.NoError(r, l.Receive(r.Context(), batch))
	}
}

// forwardSome runs serve until the sink has had some requests, and returns when each came. meanwhile is given the inbox's URL.
func forwardSome(r rig, location string, count int, meanwhile func(inboxURL string), flags ...string) (times []time.Time) {
	analyze(r, location)
	arrived := make(chan time.Time, count)
	sink := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case arrived <- time.Now():
		default:
		}
	}))
	defer sink.Close()
	serve, err := r.hookmend.Serve("127.0.0.1:0", append(flags, "--ledger", location, "--forward", "app="+sink.URL, "--forward-events", "push")...)
	want.NoError(r, err)
	defer serve.Kill()
	meanwhile(serve.URL + inbox.Path)
	for len(times) < count {
		select {
		case at := <-arrived:
			times = append(times, at)
		case <-time.After(time.Minute):
			r.Fatalf("only %d of %d arrived", len(times), count)
		}
	}
	return times
}

// branchCosts is the usual time for one event on a branch, and the inbox's 99th percentile while the backlog is first read.
type branchCosts struct{ backlog, newPush, oldPush, inbox time.Duration }

func costsOfBranch(r rig, pushes int) (costs branchCosts) {
	location := r.database()
	l := openLedger(r, location)
	usualGap := func(meanwhile func(string)) time.Duration {
		times := forwardSome(r, location, timedPushes, meanwhile)
		var gaps []time.Duration
		for i := 1; i < len(times); i++ {
			gaps = append(gaps, times[i].Sub(times[i-1]))
		}
		testdb.Exec(r, location, `UPDATE hookmend_outbox SET state = 'sent' WHERE state = 'unsent'`)
		return middleOf(gaps)
	}
	// The first places are left out. Those are the old pushes, and the one after them never comes.
	first := timedPushes + 2
	queuePushes(r, l, pushes, func(i int) (string, int) { return "main", first + i })
	costs.backlog = usualGap(func(url string) { _, costs.inbox = load(r, url, payload(1<<10), 50, 1) })

	queuePushes(r, l, timedPushes, func(i int) (string, int) { return "main", first + pushes + i })
	costs.newPush = usualGap(func(string) {})

	// Nothing shows when an event is withheld, so a new push follows each old one.
	queuePushes(r, l, 2*timedPushes, func(i int) (string, int) {
		if i%2 == 0 {
			return "main", 1 + i/2
		}
		return "main", first + pushes + timedPushes + i/2
	})
	costs.oldPush = usualGap(func(string) {})
	want.Equal(r, "withheld", testdb.Count(r, location, `SELECT count(*) FROM hookmend_outbox WHERE skip_reason = 'superseded'`), timedPushes)
	return costs
}

func BenchmarkDestinationMarks(b *testing.B) {
	each(b, func(r rig) {
		short, long := costsOfBranch(r, 500), costsOfBranch(r, *forwardedPushes)
		against := fmt.Sprint(", with ", *forwardedPushes, " pushes on the branch against 500")
		ratio(r, "an event of a backlog"+against, "ms", ms(long.backlog), ms(short.backlog), atMost(1.5))
		ratio(r, "a new push"+against, "ms", ms(long.newPush), ms(short.newPush), atMost(1.5))
		ratio(r, "an old push whose successor is missing, and a new one"+against, "ms", ms(long.oldPush), ms(short.oldPush), atMost(1.5))
		figure(r, "the inbox's slowest answer meanwhile", "ms", ms(long.inbox), atMost(500))
	})
}

func BenchmarkOutboxOrder(b *testing.B) {
	const pushes = 10_000
	each(b, func(r rig) {
		rate := func(flags ...string) float64 {
			location := r.database()
			queuePushes(r, openLedger(r, location), pushes, func(i int) (string, int) { return fmt.Sprint("b", i%2000), i })
			times := forwardSome(r, location, pushes, func(string) {}, flags...)
			return pushes / times[pushes-1].Sub(times[0]).Seconds()
		}
		ratio(r, "pushes to 2,000 branches by default, against order: none and superseded: send", "a second",
			rate(), rate("--forward-order", "none", "--forward-superseded", "send"), atLeast(0.6))
	})
}
