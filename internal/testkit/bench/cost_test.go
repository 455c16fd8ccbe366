package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// compareDryRun times dry runs and passes in turn, so that both meet the same load on the machine.
func (r rig) compareDryRun(what string, runs int, args []string) {
	var passes []time.Duration
	dryRun := median(runs, func() time.Duration {
		pass, _ := r.run(args...)
		passes = append(passes, pass)
		took, _ := r.run(slices.Concat(args, []string{"--dry-run"})...)
		return took
	})
	ratio(r, "a dry run, "+what, "ms", ms(dryRun), ms(middleOf(passes)), atMost(2))
}

func BenchmarkDryRun(b *testing.B) {
	each(b, func(r rig) {
		s, location := newSite(r, 100_000, 0), r.database()
		args := s.reconcile(location, "--repo", "acme/api", "--fail-on", "never")
		r.run(args...)
		// The oldest delivery becomes one that failed, and expired a week ago.
		const week = 7 * 24 * 60 * 60 * 1000
		testdb.Exec(r, location, fmt.Sprintf(`
			UPDATE hookmend_deliveries
			SET settled_at = 0, proof = '', ok_at = 0, cause = '502', first_at = first_at - %[1]d, last_at = last_at - %[1]d
			WHERE first_at = (SELECT min(first_at) FROM hookmend_deliveries)`, week))
		r.run(args...)
		want.Equal(r, "gaps", testdb.Count(r, location, "SELECT count(*) FROM hookmend_deliveries WHERE gap <> ''"), 1)

		r.aroundAnalyze([]string{location}, func(when string) {
			r.compareDryRun("one old gap and 100,000 deliveries"+when, 9, args)
			r.compareDryRun("the same with --since 6h"+when, 3, slices.Concat(args, []string{"--since", "6h"}))
		})
		took := r.interrupt(slices.Concat(args, []string{"--since", "70h", "--dry-run"}))
		figure(r, "from Ctrl-C to the exit of a dry run", "ms", ms(took), atMost(250))
	})
}

// interrupt stops a command that is at work, and returns how long it takes to end.
func (r rig) interrupt(args []string) time.Duration {
	p, err := r.hookmend.Start(args...)
	want.NoError(r, err)
	time.Sleep(500 * time.Millisecond)
	want.Equal(r, "ended before the interrupt", p.Ended(), false)
	return timed(func() { p.Stop(os.Interrupt) })
}

func BenchmarkDryRunOfABacklog(b *testing.B) {
	each(b, func(r rig) {
		s := newSite(r, 20_000, 1)
		s.sink.Always(fakegithub.Down)
		location := r.database()
		args := s.reconcile(location, "--repo", "acme/api", "--rescue-after", "never", "--confirm-timeout", "0s")
		r.run(args...)
		r.aroundAnalyze([]string{location}, func(when string) { r.compareDryRun("20,000 pending"+when, 3, args) })
	})
}

func BenchmarkDryRunOfManyHooks(b *testing.B) {
	each(b, func(r rig) {
		s := newSite(r, 1, 0)
		for i := range 199 {
			s.github.AddHook(fmt.Sprint("acme/r", i), s.sink.URL).Seed(fakegithub.Event{}, http.StatusOK)
		}
		location := r.database()
		args := s.reconcile(location, "--org-repos", "acme", "--hook-url", s.sink.URL)
		r.run(args...)
		r.aroundAnalyze([]string{location}, func(when string) { r.compareDryRun("200 quiet hooks"+when, 5, args) })
	})
}

func BenchmarkLargePayloads(b *testing.B) {
	const count = 16
	// Much of it is punctuation, which a form takes three bytes to write.
	const commit = `{"id":"5f2c1e","added":["docs/a.md"]},`
	payload := `{"commits":[` + strings.Repeat(commit, 25<<20/len(commit)-1) + `{}]}`
	each(b, func(r rig) {
		s, location := newSite(r, 0, 0), r.database()
		var (
			isUp  atomic.Bool
			taken atomic.Int64
		)
		// A Sink would keep every body.
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			size, _ := io.Copy(io.Discard, req.Body)
			if !isUp.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else if size >= int64(len(payload)) {
				taken.Add(1)
			}
		}))
		defer receiver.Close()
		s.hook.PointAt(receiver.URL)
		var guids []string
		for range count {
			guids = append(guids, s.hook.Seed(fakegithub.Event{At: time.Now().Add(-48 * time.Hour), Payload: payload}, http.StatusBadGateway))
		}

		_, megabytes := r.run(s.reconcile(location, "--repo", "acme/api")...)
		want.Equal(r, "saved", testdb.Count(r, location, "SELECT count(*) FROM hookmend_payloads"), count)
		figure(r, "resident, saving 16 payloads of 25 MB", "MB", megabytes, atMost(256))

		isUp.Store(true)
		replay := []string{"replay", "--ledger", location, "--to", receiver.URL}
		_, megabytes = r.run(append(replay, guids[:count/2]...)...)
		figure(r, "resident, replaying 8 of them as JSON", "MB", megabytes, atMost(256))
		testdb.Exec(r, location, "UPDATE hookmend_hooks SET content_type = 'form'")
		_, megabytes = r.run(append(replay, guids[count/2:]...)...)
		figure(r, "resident, replaying 8 as forms", "MB", megabytes, atMost(256))
		want.Equal(r, "replayed", taken.Load(), count)
	})
}
