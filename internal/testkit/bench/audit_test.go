package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	auditedRepositories = 200
	busyRepositories    = 20
	runsAnHour          = 50
	jobsInARun          = 3
)

// organization has one hook for many repositories, a few of which are busy.
type organization struct {
	github       *fakegithub.Server
	hook         *fakegithub.Hook
	repositories []*fakegithub.Repository
	runs         int64
}

func newOrganization(github *fakegithub.Server, hook *fakegithub.Hook) *organization {
	o := &organization{github: github, hook: hook}
	for i := range auditedRepositories {
		o.repositories = append(o.repositories, github.Repository(fmt.Sprint("big/r", i)))
	}
	return o
}

// build pushes to the next busy repository, and runs a workflow there. Every event is logged as delivered.
func (o *organization) build() {
	o.runs++
	repository, commit := o.repositories[o.runs%busyRepositories], fmt.Sprintf("%040x", o.runs)
	events := []fakegithub.Event{repository.Push("main", commit), repository.SetRun(fakegithub.Run{ID: o.runs, Commit: commit})}
	for i := range int64(jobsInARun) {
		job := fakegithub.Job{ID: o.runs*jobsInARun + i, Run: o.runs}
		for _, job.Status = range []string{"queued", "in_progress"} {
			events = append(events, repository.SetJob(job))
		}
		job.Status, job.Conclusion = "completed", "success"
		events = append(events, repository.SetJob(job))
	}
	for _, e := range append(events, repository.SetRun(fakegithub.Run{ID: o.runs, Commit: commit, Conclusion: "success"})) {
		o.hook.Seed(e, 200)
	}
}

func quotaUsed(calls fakegithub.Calls) int { return calls.All - calls.Unchanged }

// TestAnHourOfAuditing counts calls on the fake clock, so it is a test. With -bench it also tries an App, whose tokens do not last.
func TestAnHourOfAuditing(t *testing.T) {
	credentials := map[string]string{"a token": fakegithub.Token}
	if flag.Lookup("test.bench").Value.String() != "" {
		credentials["an App that gets a new token in each pass"] = ""
	}
	for name, token := range credentials {
		testworld.Run(t, func(w *testworld.World) {
			o := newOrganization(w.GitHub, w.GitHub.AddHook("big", w.Sink.URL))
			w.Token, w.Options.Scope.Owners, w.Config.Rate = token, []ghapi.Owner{{Account: "big"}}, 1000
			playHour(w, o)
			before := quotaUsed(w.GitHub.Calls())
			playHour(w, o)
			calls := quotaUsed(w.GitHub.Calls()) - before
			figure(w.T, "an hour of five-minute passes with "+name, "calls", float64(calls), atMost(1499))
			if token != "" {
				want.Between(w.T, "calls that count against the quota", calls, runsAnHour, 1499)
			}
			want.Equal(w.T, "gaps", testdb.Count(w.T, w.Location, "SELECT count(*) FROM hookmend_facts WHERE status = 'missing'"), 0)
		})
	}
}

func playHour(w *testworld.World, o *organization) {
	for pass := range 12 {
		builds := (pass+1)*runsAnHour/12 - pass*runsAnHour/12
		for range builds {
			w.Wait(5 * time.Minute / time.Duration(builds))
			o.build()
		}
		credentials := w.Credentials()
		run, err := reconciler.Run(w.T.Context(), w.Ledger, credentials, w.Options)
		w.Must(err)
		w.Must(run.Err())
		_, err = audit.Run(w.T.Context(), w.Ledger, credentials, w.Options, audit.Options{After: audit.DefaultAfter}, &run)
		w.Must(err)
	}
}

// BenchmarkFirstAudit has three days of history, and stops each run early to show that the next goes on from there.
func BenchmarkFirstAudit(b *testing.B) {
	each(b, func(r rig) {
		const hours = 70
		s := newSite(r, 0, 0)
		backdate := func(ago time.Duration) { s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = ago }) }
		backdate(hours*time.Hour + time.Minute)
		o := newOrganization(s.github, s.github.AddHook("big", s.sink.URL))
		for i := range hours * runsAnHour {
			backdate(hours*time.Hour - time.Duration(i)*time.Hour/runsAnHour)
			o.build()
		}
		location := r.database()
		args := s.reconcile(location, "--org-hooks", "big")
		r.run(args...)
		before := quotaUsed(s.github.Calls())
		var peak float64
		runs := 0
		for isDone := false; !isDone; runs++ {
			_, megabytes := r.run(append(args, "--audit", "--timeout", "5s")...)
			peak = max(peak, megabytes)
			listed := testdb.Count(r, location, `SELECT count(*) FROM hookmend_audit_progress WHERE memory LIKE '%"listed_at":"%'`)
			overdue := fmt.Sprint("SELECT count(*) FROM hookmend_facts WHERE status = 'waiting' AND happened_at < ", time.Now().Add(-2*time.Hour).UnixMilli())
			isDone = listed == auditedRepositories && testdb.Count(r, location, overdue) == 0
			want.Between(r, "runs", runs, 0, 60)
			if r.Failed() {
				return
			}
		}
		want.Equal(r, "gaps", testdb.Count(r, location, "SELECT count(*) FROM hookmend_facts WHERE status = 'missing'"), 0)
		what := fmt.Sprintf("a first audit of 3,500 runs, in %d passes of 5 s and %d calls", runs, quotaUsed(s.github.Calls())-before)
		figure(r, what, "MB", peak, atMost(64))
	})
}
