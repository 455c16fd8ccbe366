package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// mix is what one repository sends, over and over. Each round is about a new pull request, run and job, and one of ten branches.
type mix struct {
	name  string
	round []string
}

var mixes = []mix{
	{name: "an ordinary mix", round: []string{
		"push", "pull_request.opened", "workflow_run.requested", "workflow_job.queued", "check_run.created", "workflow_run.in_progress",
		"workflow_job.in_progress", "status", "workflow_job.completed", "check_run.completed", "workflow_run.completed", "check_suite.completed",
		"status", "pull_request_review.submitted", "pull_request_review_comment.created", "issue_comment.created", "issue_comment.edited",
		"pull_request.closed", "issues.closed", "delete",
	}},
	{name: "no pushes or pull requests", round: []string{"workflow_job.queued", "workflow_job.completed", "status", "issue_comment.created"}},
	{name: "pushes alone", round: []string{"push"}},
}

// seed logs attempts evenly over some time, up to ten minutes ago.
func (m mix) seed(hook *fakegithub.Hook, attempts int, over time.Duration, hasFailed func(i int) bool) {
	git, began := fakegithub.NewBranches("acme/api"), time.Now().Add(-over-10*time.Minute)
	for i := range attempts {
		name, round, at := m.round[i%len(m.round)], 1+i/len(m.round), began.Add(over/time.Duration(attempts)*time.Duration(i))
		kind, action, _ := strings.Cut(name, ".")
		event := fakegithub.Event{Name: name, At: at, Payload: fmt.Sprintf(
			`{"action":%q,"repository":{"full_name":"acme/api"},%q:{"id":%[3]d,"number":%[3]d,"status":%[1]q,"run_attempt":1,"updated_at":%[4]q}}`,
			action, kind, round, at.UTC().Format(time.RFC3339))}
		if name == "push" {
			event = git.Push(fmt.Sprint("branch-", round%10), at)
		}
		code := http.StatusOK
		if hasFailed(i) {
			code = http.StatusBadGateway
		}
		hook.Seed(event, code)
	}
}

// TestCallsOfAFirstPass counts against a call for each 100 attempts, and a request and a detail for each failure.
// It keeps the default rate by running on a fake clock, so it is a test. Without -bench it plays a tenth of the size.
func TestCallsOfAFirstPass(t *testing.T) {
	attempts, failures := 3000, 20
	if isBenchmarking() {
		attempts, failures = 30_000, 200
	}
	for _, m := range mixes {
		for _, c := range []struct {
			name      string
			hasFailed func(int) bool
		}{
			{name: "the newest failed", hasFailed: func(i int) bool { return i >= attempts-failures }},
			{name: "failures among later successes", hasFailed: func(i int) bool { return i%149 == 0 && i < 149*failures }},
		} {
			testworld.Run(t, func(w *testworld.World) {
				m.seed(w.Hook, attempts, 70*time.Hour, c.hasFailed)
				want.Equal(w.T, "pending", w.Pass().Pending.Count, 0)
				first := w.GitHub.Calls()
				what := fmt.Sprintf("%s, %s (%d pages, %d requests, %d details)", m.name, c.name, first.Logs, first.Redeliveries, first.Details)
				ratio(w.T, what, "calls", float64(first.All), float64(attempts/100+2*failures), atMost(1.05))
				w.Passes(2*time.Hour, 2*time.Hour, nil)
				want.Equal(w.T, "details in a repeat pass", w.GitHub.Calls().Details-first.Details, 0)
			})
		}
	}
}

// BenchmarkDrainBesideDetails times a drain at the default rate, against the same drain with its details already read.
func BenchmarkDrainBesideDetails(b *testing.B) {
	const pending = 40
	each(b, func(r rig) {
		for _, m := range []mix{mixes[0], mixes[len(mixes)-1]} {
			drain := func(isReadBefore bool) time.Duration {
				s := newSite(r, 0, 0)
				m.seed(s.hook, pending, 10*time.Minute, func(int) bool { return true })
				args := []string{"reconcile", "--api-url", s.github.URL, "--ledger", r.database(), "--repo", "acme/api"}
				if isReadBefore {
					r.run(append(args, "--event", "star")...)
					want.Equal(r, "read before", s.github.Calls().Details, pending)
				} else {
					r.run("migrate", "--ledger", args[4])
				}
				s.github.Set(func(settings *fakegithub.Settings) { settings.Latency = 150 * time.Millisecond })
				took, _ := r.run(args...)
				want.Equal(r, "arrived, and details", []int{s.sink.Count(), s.github.Calls().Details}, []int{pending, pending})
				return took
			}
			ratio(r, m.name+", 40 pending at 150 ms a call", "s", drain(false).Seconds(), drain(true).Seconds(), atMost(1.02))
		}
	})
}
