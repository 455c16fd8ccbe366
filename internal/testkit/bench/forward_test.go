package bench

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var longDrain = flag.Int("long-drain", 100_000, "rows in the drain that is compared with one of 10,000")

// drain is a backlog of 1 KB rows, and how it is sent.
type drain struct {
	rows, inFlight int
	sinkTakes      time.Duration
	unanalyzed     bool
}

func (d drain) String() string {
	return fmt.Sprintf("%d rows, %d in flight, a sink that takes %s", d.rows, d.inFlight, d.sinkTakes)
}

// rate has send post the rows to a new sink, and returns how many arrived a second, from the first to the last.
func (d drain) rate(r rig, send func(url string) (stop func())) float64 {
	var taken atomic.Int64
	first, last := make(chan time.Time, 1), make(chan time.Time, 1)
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		time.Sleep(d.sinkTakes)
		switch taken.Add(1) {
		case 1:
			first <- time.Now()
		case int64(d.rows):
			last <- time.Now()
		}
	}))
	defer sink.Close()
	defer send(sink.URL)()
	select {
	case end := <-last:
		return float64(d.rows) / end.Sub(<-first).Seconds()
	case <-time.After(10 * time.Minute):
		r.Fatalf("%s: only %d arrived", d, taken.Load())
		return 0
	}
}

// fill inserts a row for each number i up to n.
func fill(r rig, location, into, values string, n int) {
	testdb.Exec(r, location, fmt.Sprintf(`
		INSERT INTO %s WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT %s FROM n`, into, n, values))
}

func onPostgres(r rig) bool { return strings.HasSuffix(r.Name(), "postgres") }

// analyze does what autovacuum would. Nothing analyzes a SQLite ledger.
func analyze(r rig, location string) {
	if onPostgres(r) {
		testdb.Exec(r, location, "ANALYZE")
	}
}

func (d drain) byBareClient(r rig) float64 {
	return d.rate(r, func(url string) func() {
		load(r, url, payload(1<<10), d.rows, d.inFlight)
		return func() {}
	})
}

func (d drain) byHookmend(r rig) (perSecond, megabytes float64) {
	location := r.database()
	openLedger(r, location)
	fill(r, location, "hookmend_outbox (destination, event, body)", fmt.Sprintf(`'app', 'e', '%s'`, payload(1<<10)), d.rows)
	if !d.unanalyzed {
		analyze(r, location)
	}
	perSecond = d.rate(r, func(url string) func() {
		serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", location, "--forward", "app="+url, "--forward-concurrency", fmt.Sprint(d.inFlight))
		want.NoError(r, err)
		return func() {
			megabytes = resident(serve)
			serve.Kill()
		}
	})
	return perSecond, megabytes
}

func (d drain) byRiver(r rig, river string) float64 {
	location := r.database()
	want.NoError(r, exec.Command(river, location, "migrate").Run())
	values := fmt.Sprintf(`'post', jsonb_build_object('body', CAST('%s' AS TEXT)), 25`, payload(1<<10))
	fill(r, location, "river_job (kind, args, max_attempts)", values, d.rows)
	analyze(r, location)
	return d.rate(r, func(url string) func() {
		worker := exec.Command(river, location, "work", url, fmt.Sprint(d.inFlight))
		want.NoError(r, worker.Start())
		return func() {
			_ = worker.Process.Kill()
			_ = worker.Wait() // it was killed
		}
	})
}

func BenchmarkOutboxDrain(b *testing.B) {
	river := filepath.Join(b.TempDir(), "river.exe")
	if output, err := exec.Command("go", "build", "-C", "river", "-o", river).CombinedOutput(); err != nil {
		b.Fatalf("build the peer: %v\n%s", err, output)
	}
	each(b, func(r rig) {
		for _, c := range []struct {
			drain
			timesRiver, timesBare float64
		}{
			{drain: drain{rows: 20_000, inFlight: 16}, timesRiver: 3, timesBare: 0.5},
			{drain: drain{rows: 20_000, inFlight: 256}, timesRiver: 2, timesBare: 0.5},
			{drain: drain{rows: 3000, inFlight: 16, sinkTakes: 10 * time.Millisecond}, timesRiver: 1, timesBare: 0.9},
		} {
			rate, megabytes := c.byHookmend(r)
			if onPostgres(r) {
				ratio(r, c.String()+", against River", "a second", rate, c.byRiver(r, river), atLeast(c.timesRiver))
			}
			if !onPostgres(r) || c.sinkTakes > 0 {
				ratio(r, c.String()+", against a bare client", "a second", rate, c.byBareClient(r), atLeast(c.timesBare))
			}
			figure(r, "resident", "MB", megabytes, atMost(128))
		}
	})
}

func BenchmarkOutboxGrowth(b *testing.B) {
	each(b, func(r rig) {
		short, _ := drain{rows: 10_000, inFlight: 16}.byHookmend(r)
		long, megabytes := drain{rows: *longDrain, inFlight: 16}.byHookmend(r)
		ratio(r, fmt.Sprint(*longDrain, " rows against 10,000"), "a second", long, short, atLeast(0.9))
		figure(r, "resident", "MB", megabytes, atMost(128))
		if onPostgres(r) {
			unanalyzed, _ := drain{rows: 10_000, inFlight: 16, unanalyzed: true}.byHookmend(r)
			ratio(r, "10,000 rows before ANALYZE against after", "a second", unanalyzed, short, atLeast(0.8))
		}
	})
}

// stopwatch takes every request at once, and notes when.
type stopwatch struct{ times []time.Time }

func (s *stopwatch) RoundTrip(*http.Request) (*http.Response, error) {
	s.times = append(s.times, time.Now())
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

// timeOfClaim uses a flush, which claims and records one row at a time.
func timeOfClaim(r rig, location string) time.Duration {
	const rows = 201
	l := openLedger(r, location)
	fill(r, location, "hookmend_outbox (destination, event)", `'app', 'e'`, rows)
	analyze(r, location)
	watch := &stopwatch{}
	app := outbox.Destination{Name: "app", URL: "http://127.0.0.1/", Compose: outbox.Forward(outbox.Signing{KeepsOriginal: true}, nil), Schedule: outbox.DefaultSchedule, Concurrency: 1}
	relay := outbox.New(l, httpsend.Sender{Transport: watch}, slog.New(slog.DiscardHandler), []outbox.Destination{app})
	want.NoError(r, relay.Flush(context.Background()))
	want.Between(r, "sent", len(watch.times), rows, rows+1) // the probe may take a row that is not yet due
	var gaps []time.Duration
	for i := 1; i < rows; i++ {
		gaps = append(gaps, watch.times[i].Sub(watch.times[i-1]))
	}
	return middleOf(gaps)
}

func BenchmarkOutboxClaim(b *testing.B) {
	each(b, func(r rig) {
		location := r.database()
		empty := timeOfClaim(r, location)
		// Each kind is added to those before it. The first row of the series is claimed for good, and the rest are parked behind it.
		for _, kind := range []struct{ name, values string }{
			{name: "sent", values: `'sent', 0, '', 0`},
			{name: "not yet due", values: `'unsent', 9000000000000, '', 0`},
			{name: "held behind one subject", values: `'unsent', CASE i WHEN 1 THEN 0 ELSE -1 END, 'main', CASE i WHEN 1 THEN 9000000000000 ELSE 0 END`},
		} {
			fill(r, location, "hookmend_outbox (destination, event, event_id, created_at, state, due_at, series, held_until)", `'app', 'e', '', 0, `+kind.values, 1_000_000)
			ratio(r, "claiming and recording a row, with 1,000,000 more "+kind.name, "ms", ms(timeOfClaim(r, location)), ms(empty), atMost(1.5))
		}
	})
}
