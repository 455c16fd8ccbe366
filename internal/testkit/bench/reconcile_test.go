package bench

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

type site struct {
	github *fakegithub.Server
	sink   *fakegithub.Sink
	hook   *fakegithub.Hook
}

// newSite logs attempts evenly over the window, up to ten minutes ago. One in failEvery failed.
func newSite(r rig, attempts, failEvery int) site {
	s := site{github: fakegithub.Start(time.Now), sink: fakegithub.StartSink()}
	r.Cleanup(s.github.Close)
	r.Cleanup(s.sink.Close)
	s.hook = s.github.AddHook("acme/api", s.sink.URL)
	for i, began := 0, time.Now().Add(-71*time.Hour); i < attempts; i++ {
		code := http.StatusOK
		if failEvery > 0 && i%failEvery == 0 {
			code = http.StatusBadGateway
		}
		s.hook.Seed(fakegithub.Event{At: began.Add((71*time.Hour - 10*time.Minute) / time.Duration(attempts) * time.Duration(i))}, code)
	}
	return s
}

func (s site) reconcile(location string, more ...string) []string {
	return append([]string{"reconcile", "--api-url", s.github.URL, "--ledger", location, "--rate", "unlimited"}, more...)
}

var nextLink = regexp.MustCompile(`<([^>]+)>; rel="next"`)

func (s site) get(r rig, url string) (next string) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	want.NoError(r, err)
	req.Header.Set("Authorization", "Bearer "+fakegithub.Token)
	resp, err := http.DefaultClient.Do(req)
	want.NoError(r, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	want.NoError(r, err)
	want.Equal(r, "status", resp.StatusCode, http.StatusOK)
	if m := nextLink.FindStringSubmatch(resp.Header.Get("Link")); m != nil {
		return m[1]
	}
	return ""
}

func (s site) logURL(hook *fakegithub.Hook) string {
	return fmt.Sprintf("%s/repos/%s/hooks/%d/deliveries?per_page=100", s.github.URL, hook.Owner.Name, hook.ID)
}

func BenchmarkFirstPass(b *testing.B) {
	each(b, func(r rig) {
		s := newSite(r, 30_000, 150)
		r.run(s.reconcile(r.database(), "--repo", "acme/api")...)
		want.Equal(r, "recovered", s.sink.Count(), 200)

		s.github.Set(func(settings *fakegithub.Settings) { settings.Latency = 20 * time.Millisecond })
		bare := timed(func() {
			for url := s.logURL(s.hook); url != ""; {
				url = s.get(r, url)
			}
		})
		// The second ledger is analyzed while it is empty, so that the pass outgrows its statistics.
		ledgers := []string{r.database(), r.database()}
		want.NoError(r, openLedger(r, ledgers[1]).Close())
		r.aroundAnalyze(ledgers, func(when string) {
			took, _ := r.run(s.reconcile(ledgers[0], "--repo", "acme/api")...)
			ledgers = ledgers[1:]
			ratio(r, "reading that log at 20 ms a call"+when, "ms", ms(took), ms(bare), atMost(1.1))
		})
	})
}

func BenchmarkQuietHooks(b *testing.B) {
	each(b, func(r rig) {
		s := newSite(r, 1, 0)
		hooks := []*fakegithub.Hook{s.hook}
		for i := range 199 {
			hooks = append(hooks, s.github.AddHook(fmt.Sprint("acme/r", i), s.sink.URL))
			hooks[i+1].Seed(fakegithub.Event{}, http.StatusOK)
		}
		location := r.database()
		args := s.reconcile(location, "--org-repos", "acme", "--hook-url", s.sink.URL, "--rate", "1")
		r.run(args...)
		s.github.Set(func(settings *fakegithub.Settings) { settings.Latency = 50 * time.Millisecond })
		bare := timed(func() {
			for _, hook := range hooks {
				s.get(r, s.logURL(hook))
			}
		})
		r.aroundAnalyze([]string{location}, func(when string) {
			before := s.github.Calls()
			took, _ := r.run(args...)
			after := s.github.Calls()
			ratio(r, "200 quiet hooks at 50 ms a call"+when, "ms", ms(took), ms(bare), atMost(0.2))
			figure(r, "quota spent on them"+when, "calls", float64(after.All-after.Unchanged-before.All+before.Unchanged), atMost(0))
		})
	})
}

// largeLog is a ledger after its first pass over a log.
type largeLog struct {
	site
	location  string
	firstPass time.Duration
	megabytes float64
}

func readLargeLog(r rig, attempts int) largeLog {
	l := largeLog{site: newSite(r, attempts, 1000), location: r.database()}
	l.firstPass, l.megabytes = r.run(l.reconcile(l.location, "--repo", "acme/api")...)
	want.Equal(r, "deliveries", testdb.Count(r, l.location, "SELECT count(*) FROM hookmend_deliveries"), attempts)
	return l
}

func (l largeLog) statusPage(r rig) time.Duration {
	return median(5, func() time.Duration {
		took, _ := r.run("status", "--ledger", l.location, "--html", filepath.Join(r.TempDir(), "status.html"))
		return took
	})
}

// nextPass times a pass over 100 new attempts.
func (l largeLog) nextPass(r rig) time.Duration {
	// No grace, or the first pass's redeliveries would be read again, and the larger log has more of them.
	time.Sleep(3 * time.Second)
	args := l.reconcile(l.location, "--repo", "acme/api", "--grace", "0s")
	r.run(args...)
	return median(9, func() time.Duration {
		for range 100 {
			l.hook.Seed(fakegithub.Event{}, http.StatusOK)
		}
		took, _ := r.run(args...)
		return took
	})
}

func BenchmarkLargeLogs(b *testing.B) {
	each(b, func(r rig) {
		small, middle, large := readLargeLog(r, 10_000), readLargeLog(r, 100_000), readLargeLog(r, 1_000_000)
		ratio(r, "first pass, 1,000,000 attempts against 100,000", "s", large.firstPass.Seconds(), middle.firstPass.Seconds(), atMost(11))
		figure(r, "resident at 100,000", "MB", middle.megabytes, atMost(64))
		figure(r, "resident at 1,000,000", "MB", large.megabytes, atMost(64))
		r.aroundAnalyze([]string{small.location, large.location}, func(when string) {
			page := fmt.Sprintf("status page at 1,000,000%s (%.0f ms at 10,000)", when, ms(small.statusPage(r)))
			figure(r, page, "ms", ms(large.statusPage(r)), atMost(1000))
			ratio(r, "100 new attempts"+when+", on 1,000,000 against 10,000", "ms", ms(large.nextPass(r)), ms(small.nextPass(r)), atMost(1.5))
		})
	})
}

// TestASimulatedDay counts the calls of five-minute passes on a fake clock, so it is a test. One delivery in 1,000 fails.
// With -bench the window is full, and the day that is counted holds a whole re-reading of it. Without, it plays one hour of an empty log.
func TestASimulatedDay(t *testing.T) {
	const (
		perPass           = 300_000 / 288
		underHalfTheQuota = 5000/2 - 1
	)
	history, warmUp, hours := 0, 0, 1
	if isBenchmarking() {
		history, warmUp, hours = 900_000, 9, 24
	}
	testworld.Each(t, func(w *testworld.World) {
		hook := w.GitHub.AddHook("", w.Sink.URL)
		w.Token, w.Options.Scope.Owners = "", []ghapi.Owner{{}}
		if history > 0 {
			w.Seed(hook, history, http.StatusOK, 72*time.Hour)
		}
		w.Pass()
		calls := []int{w.GitHub.Calls().All} // after each pass
		for range 12 * (warmUp + hours) {
			w.Wait(time.Until(time.Now().Truncate(5 * time.Minute).Add(5 * time.Minute)))
			w.Seed(hook, 1, http.StatusBadGateway, 5*time.Minute)
			w.Seed(hook, perPass, http.StatusOK, 5*time.Minute)
			if reread := w.Pass().Hook.Reading.Reread; reread.IsTooLarge {
				w.T.Fatal("it is not read again daily")
			}
			calls = append(calls, w.GitHub.Calls().All)
		}
		busiest := 0
		for i := 12; i < len(calls); i++ {
			busiest = max(busiest, calls[i]-calls[i-12])
		}
		total, floor := calls[len(calls)-1]-calls[12*warmUp], 12*hours*(perPass+1)/100+2*12*hours
		want.Equal(w.T, "recovered", w.Sink.Count(), 12*(warmUp+hours))
		want.Between(w.T, "calls in the busiest hour", busiest, floor/hours, underHalfTheQuota)
		ratio(w.T, fmt.Sprint(hours, " h of five-minute passes at 300,000 a day"), "calls", float64(total), float64(floor), atMost(5.5))
		figure(w.T, "the busiest hour", "calls", float64(busiest), atMost(underHalfTheQuota))
	})
}
