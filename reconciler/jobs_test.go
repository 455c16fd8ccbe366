package reconciler_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func failedAgo(hook *fakegithub.Hook, name string, age time.Duration) string {
	return hook.Seed(fakegithub.Event{Name: name, At: time.Now().Add(-age)}, http.StatusBadGateway)
}

func TestJobsGoFirstOnceTheReceiverIsUp(t *testing.T) {
	testworld.Each(t, func(w *world) {
		nearExpiry := []string{failedAgo(w.Hook, "issues", 70*time.Hour), failedAgo(w.Hook, "issues", 67*time.Hour)}
		rest := []string{failedAgo(w.Hook, "issues", 65*time.Hour), failedAgo(w.Hook, queuedJob, 25*time.Hour), failedAgo(w.Hook, "workflow_job.completed", 3*time.Hour)}
		jobs := []string{failedAgo(w.Hook, queuedJob, 23*time.Hour), failedAgo(w.Hook, queuedJob, time.Minute)}
		var due []string
		for _, e := range w.Pass(dryRun).Due {
			due = append(due, e.GUID)
		}
		want.Equal(w.T, "a dry run", due, slices.Concat(nearExpiry, jobs, rest))
		w.Pass()
		want.Equal(w.T, "order", w.Sink.Stored(), due)
	})
}

func TestProbesAndNewestFirstTakeNoNoticeOfJobs(t *testing.T) {
	testworld.Run(t, func(w *world) {
		guids := []string{failedAgo(w.Hook, "issues", 4*time.Hour), failedAgo(w.Hook, "issues", 3*time.Hour), failedAgo(w.Hook, queuedJob, 2*time.Hour), failedAgo(w.Hook, "issues", time.Hour)}
		w.Sink.Always(fakegithub.Down)
		w.Pass(func(o *options) { o.Limit = 2 })
		want.Equal(w.T, "probes", arrivedAfter(w, 0), guids[:2])
		w.Sink.Always(fakegithub.Take)
		w.Pass(retryNow, func(o *options) { o.NewestFirst = true })
		slices.Reverse(guids)
		want.Equal(w.T, "newest first", w.Sink.Stored(), guids)
	})
}

func TestJobsGoAheadOfOtherHooksBacklogs(t *testing.T) {
	testworld.Run(t, func(w *world) {
		other := fleetOf(w, 2)[1]
		w.Seed(w.Hook, 10, http.StatusBadGateway, 10*time.Hour)
		first := []string{failedAgo(other, "issues", 2*time.Minute), failedAgo(other, queuedJob, time.Minute)}
		w.Pass()
		want.Equal(w.T, "the first two", w.Sink.Stored()[:2], first)
	})
}

func TestAJobThatFailsDuringADrainDoesNotWaitForItsEnd(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Seed(w.Hook, 60, http.StatusBadGateway, time.Hour)
		var job string
		time.AfterFunc(5500*time.Millisecond, func() { job = failedAgo(w.Hook, queuedJob, 0) })
		w.Pass()
		want.Between(w.T, "its place", slices.Index(w.Sink.Stored(), job), 5, 20)
	})
}

func TestJobsDoNotMoveThePointAtWhichARecoveryStopped(t *testing.T) {
	testworld.Each(t, func(w *world) {
		w.Options.MaxRedeliveries = 2
		rest := emitIssues(w, 9, fakegithub.Down)
		job := emit(w, fakegithub.Down, fakegithub.Event{Name: queuedJob})
		for range 4 {
			dieAfter(w, 2, fakegithub.Reject)
			want.Equal(w.T, "gaps", w.Passes(time.Hour, time.Hour, nil).Gaps(), 0)
		}
		w.Sink.Always(fakegithub.Take)
		w.Passes(time.Hour, time.Hour, nil)
		want.Equal(w.T, "order", w.Sink.Stored(), slices.Insert(rest, 1, job))
	})
}

func TestARecoveryOfJobsAloneStartsWhereTheLastOneStopped(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.MaxRedeliveries = 2
		var jobs []string
		for range 9 {
			jobs = append(jobs, emit(w, fakegithub.Down, fakegithub.Event{Name: queuedJob}))
		}
		for range 5 {
			dieAfter(w, 2, fakegithub.Reject)
			want.Equal(w.T, "gaps", w.Passes(time.Hour, time.Hour, nil).Gaps(), 0)
		}
		want.Equal(w.T, "order", w.Sink.Stored(), jobs)
	})
}

func TestAReceiverThatRefusesOnlyJobsIsSentEachOnce(t *testing.T) {
	testworld.Run(t, func(w *world) {
		var jobs, issues []string
		for range 120 {
			jobs = append(jobs, w.Hook.Seed(fakegithub.Event{Name: "workflow_job.queued"}, http.StatusBadGateway))
			issues = append(issues, w.Hook.Seed(fakegithub.Event{Name: "issues.opened"}, http.StatusBadGateway))
		}
		w.Wait(time.Minute)
		emitIssues(w, 1, fakegithub.Take)
		refuse(w, http.StatusInternalServerError, jobs...)
		w.Pass()
		want.Equal(w.T, "arrivals, and issues taken", []int{len(w.Sink.Arrivals()), len(takenOf(w, issues))}, []int{1 + 240, 120})
	})
}
