package bench

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
)

// The peers' figures are from gosmee's source, and from BenchmarkGhRunWatch.
const (
	gosmeeCallsForEachEvent = 3
	gosmeePoll              = 5 * time.Second
	ghRunWatchCalls         = 1200
	ghRunWatchPoll          = 3 * time.Second
)

func quotaOf(github *fakegithub.Server) float64 {
	calls := github.Calls()
	return float64(calls.All - calls.Unchanged)
}

// newLaptop returns a GitHub that takes 100 ms over each call, and a hookmend with an empty state folder and a token.
func newLaptop(b *testing.B) (*fakegithub.Server, launch.Binary) {
	binary, err := launch.Build(b.TempDir())
	want.NoError(b, err)
	github := fakegithub.Start(time.Now)
	b.Cleanup(github.Close)
	github.Set(func(s *fakegithub.Settings) {
		s.Latency, s.Quota, s.CallTime = 100*time.Millisecond, 5000, 50*time.Millisecond
	})
	return github, binary.With("XDG_STATE_HOME="+b.TempDir(), "GH_TOKEN="+fakegithub.Token, "HOOKMEND_API_URL="+github.URL, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)
}

func BenchmarkListen(b *testing.B) {
	github, hookmend := newLaptop(b)
	app := fakegithub.StartSink()
	defer app.Close()
	var takenAt atomic.Pointer[time.Time]
	app.Answer(func(fakegithub.Arrival) fakegithub.Reply { takenAt.Store(new(time.Now())); return fakegithub.Take })
	hook := github.AddHook("acme/api", "https://hookmend.invalid")
	listen, err := hookmend.Start("listen", "acme/api", "--to", app.URL)
	want.NoError(b, err)
	defer listen.Kill()
	want.Eventually(b, "the start", func() bool { return strings.Contains(listen.Stderr.String(), "Ctrl-C") })
	branches := fakegithub.NewBranches("acme/api")
	deliver := func(events int) time.Duration {
		total, began := app.Count()+events, time.Now()
		for range events {
			hook.Seed(branches.Push("main", time.Now()), http.StatusBadGateway)
		}
		for app.Count() < total && !listen.Ended() && time.Since(began) < 5*time.Minute {
			time.Sleep(time.Millisecond)
		}
		want.Equal(b, "events", app.Count(), total)
		return takenAt.Load().Sub(began)
	}

	// The worst time for a row is just after a look has been answered, so each is logged as soon as the next is.
	const lone = 10
	var slowest time.Duration
	before := quotaOf(github)
	for range lone {
		for looks := github.Calls().Logs; github.Calls().Logs == looks; {
			time.Sleep(time.Millisecond)
		}
		slowest = max(slowest, deliver(1))
	}
	ratio(b, "from a row in the log to the application, slowest of 10", "ms", ms(slowest), ms(gosmeePoll), atMost(0.7))
	ratio(b, "quota for a lone event, with the look that finds it", "calls", (quotaOf(github)-before)/lone, gosmeeCallsForEachEvent+1, atMost(0.5))

	const burst = 1000
	before, details := quotaOf(github), github.Calls().Details
	took := deliver(burst)
	ratio(b, "details for each event of a burst", "calls", float64(github.Calls().Details-details)/burst, gosmeeCallsForEachEvent, atMost(0.334))
	figure(b, "quota for each, with the pages of the log", "calls", (quotaOf(github)-before)/burst, atMost(1.02))
	ratio(b, "a burst of 1,000, against 900 calls a minute", "s", took.Seconds(), burst/900.0*60, atMost(1.2))
	want.Equal(b, "requests, and calls that met a limit", []int{len(app.Arrivals()), github.Calls().Limited}, []int{lone + burst, 0})
}

func BenchmarkWaitWithNoInbox(b *testing.B) {
	github, hookmend := newLaptop(b)
	var slowest time.Duration
	for id := range int64(5) {
		run := fakegithub.Run{ID: id + 1, Name: "CI", Commit: builtCommit}
		github.Repository("acme/api").SetRun(run)
		unchanged := github.Calls().Unchanged
		waiting, err := hookmend.Start("wait", "run", fmt.Sprint(run.ID), "--repo", "acme/api")
		want.NoError(b, err)
		want.Eventually(b, "a second question", func() bool { return github.Calls().Unchanged > unchanged })
		run.Conclusion = "success"
		github.Repository("acme/api").SetRun(run)
		slowest = max(slowest, timed(func() { want.Equal(b, "exit", waiting.Wait(), 0) }))
	}
	ratio(b, "from the run's end to the exit, slowest of 5", "ms", ms(slowest), ms(ghRunWatchPoll), atMost(2))
}

// TestQuotaOfALaptop is on the fake clock, and prints figures.
func TestQuotaOfALaptop(t *testing.T) {
	quiet := 6 * time.Minute
	if isBenchmarking() {
		quiet += time.Hour
	}
	testworld.Run(t, func(w *testworld.World) {
		w.Seed(w.Hook, 5000, http.StatusBadGateway, 24*time.Hour)
		w.Wait(time.Minute)
		w.BeforeEnd = w.Listen()
		w.Wait(time.Minute)
		before := quotaOf(w.GitHub)
		w.Wait(quiet)
		ratio(t, fmt.Sprint("quota for a quiet ", quiet, " of listen"), "calls", quotaOf(w.GitHub)-before, float64(quiet/gosmeePoll), atMost(0))
		want.Equal(t, "quota", quotaOf(w.GitHub), before)
	})
	for form, topic := range map[wait.Form]wait.Topic{wait.ForRun: {Repository: "acme/api", Run: 1}, wait.ForChecks: {Repository: "acme/api", Commit: builtCommit}} {
		testworld.Run(t, func(w *testworld.World) {
			repository := w.GitHub.Repository("acme/api")
			repository.SetPullRequest(1, "opened", builtCommit)
			repository.SetRun(fakegithub.Run{ID: 1, Name: "CI", Commit: builtCommit})
			const jobs = 6
			go func() {
				for id := range int64(jobs) {
					job := fakegithub.CheckRun{ID: id + 1, Suite: 1, Name: fmt.Sprint("job ", id), Commit: builtCommit}
					repository.SetCheckRun(job)
					w.Wait(30 * time.Minute / jobs)
					job.Conclusion = "success"
					repository.SetCheckRun(job)
				}
				repository.SetRun(fakegithub.Run{ID: 1, Name: "CI", Commit: builtCommit, Conclusion: "success"})
			}()
			waiter := wait.Waiter{
				Inbox: wait.NoInbox{}, Settle: 10 * time.Second, Show: func(wait.Result) {}, Warn: func(message string) { t.Error(message) },
				GitHub: &wait.Asker{Connect: func() (*ghapi.Credentials, error) { return w.Credentials(), nil }},
			}
			result, err := waiter.Wait(w.T.Context(), wait.Goal{Form: form, Topic: topic})
			w.Must(err)
			want.Equal(t, "the outcome", result.Outcome, wait.Passed)
			ratio(t, fmt.Sprint("quota of wait ", form, " for a 30-minute run of six jobs"), "calls", quotaOf(w.GitHub), ghRunWatchCalls, atMost(20.0/ghRunWatchCalls))
		})
	}
}
