package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/fakegithub"
	"github.com/hookmend/hookmend/internal/testdb"
	"github.com/hookmend/hookmend/internal/testworld"
	"github.com/hookmend/hookmend/internal/want"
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
		ratio(r, "30,000 attempts, 200 failed", "calls", float64(s.github.Calls().All), 300+200, atMost(1.05))

		s.github.Set(func(settings *fakegithub.Settings) { settings.Latency = 20 * time.Millisecond })
		bare := timed(func() {
			for url := s.logURL(s.hook); url != ""; {
				url = s.get(r, url)
			}
		})
		took, _ := r.run(s.reconcile(r.database(), "--repo", "acme/api")...)
		ratio(r, "reading that log at 20 ms a call", "ms", ms(took), ms(bare), atMost(1.1))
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
		args := s.reconcile(r.database(), "--org-repos", "acme", "--hook-url", s.sink.URL, "--rate", "1")
		r.run(args...)
		s.github.Set(func(settings *fakegithub.Settings) { settings.Latency = 50 * time.Millisecond })
		before := s.github.Calls()
		took, _ := r.run(args...)
		after := s.github.Calls()
		bare := timed(func() {
			for _, hook := range hooks {
				s.get(r, s.logURL(hook))
			}
		})
		ratio(r, "200 quiet hooks at 50 ms a call", "ms", ms(took), ms(bare), atMost(0.2))
		figure(r, "quota spent on them", "calls", float64(after.All-after.Unchanged-before.All+before.Unchanged), atMost(0))
	})
}

func BenchmarkLargeLogs(b *testing.B) {
	each(b, func(r rig) {
		type result struct {
			first, next, status time.Duration
			megabytes           float64
		}
		measure := func(attempts int) (m result) {
			s, location := newSite(r, attempts, 1000), r.database()
			args := s.reconcile(location, "--repo", "acme/api")
			m.first, m.megabytes = r.run(args...)
			want.Equal(r, "deliveries", testdb.Count(r, location, "SELECT count(*) FROM hookmend_deliveries"), attempts)
			m.status = median(5, func() time.Duration {
				took, _ := r.run("status", "--ledger", location, "--html", filepath.Join(r.TempDir(), "status.html"))
				return took
			})
			// No grace, or the first pass's redeliveries would be read again, and the larger log has more of them.
			time.Sleep(3 * time.Second)
			args = append(args, "--grace", "0s")
			r.run(args...)
			m.next = median(9, func() time.Duration {
				for range 100 {
					s.hook.Seed(fakegithub.Event{}, http.StatusOK)
				}
				took, _ := r.run(args...)
				return took
			})
			return m
		}
		small, middle, large := measure(10_000), measure(100_000), measure(1_000_000)
		ratio(r, "first pass, 1,000,000 attempts against 100,000", "s", large.first.Seconds(), middle.first.Seconds(), atMost(11))
		figure(r, "resident at 100,000", "MB", middle.megabytes, atMost(64))
		figure(r, "resident at 1,000,000", "MB", large.megabytes, atMost(64))
		ratio(r, "100 new attempts, on 1,000,000 against 10,000", "ms", ms(large.next), ms(small.next), atMost(1.5))
		figure(r, fmt.Sprintf("status page at 1,000,000 (%.0f ms at 10,000)", ms(small.status)), "ms", ms(large.status), atMost(1000))
	})
}

// TestASimulatedDay counts calls on a fake clock, so it is a test. Without -bench it plays one hour.
func TestASimulatedDay(t *testing.T) {
	const perPass = 300_000 / 288
	hours := 1
	if flag.Lookup("test.bench").Value.String() != "" {
		hours = 24
	}
	testworld.Each(t, func(w *testworld.World) {
		hook := w.GitHub.AddHook("", w.Sink.URL)
		w.Token, w.Options.Scope.Owners = "", []ghapi.Owner{{}}
		w.Pass()
		busiest := 0
		for range hours {
			before := w.GitHub.Calls().All
			for range 12 {
				next := time.Now().Truncate(5 * time.Minute).Add(5 * time.Minute)
				w.Wait(time.Until(next))
				w.Seed(hook, 1, http.StatusBadGateway, 5*time.Minute)
				w.Seed(hook, perPass, http.StatusOK, 5*time.Minute)
				w.Pass()
			}
			busiest = max(busiest, w.GitHub.Calls().All-before)
		}
		calls, floor := w.GitHub.Calls().All, 12*hours*(perPass+1)/100+12*hours
		want.Equal(w.T, "recovered", w.Sink.Count(), 12*hours)
		want.Between(w.T, "calls", calls, floor, floor*45/10)
		ratio(w.T, fmt.Sprint(hours, " h of five-minute passes at 300,000 a day"), "calls", float64(calls), float64(floor), atMost(4.5))
		figure(w.T, "the busiest hour", "calls", float64(busiest), atMost(5000))
	})
}
