package source

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// A re-run keeps its place in the list of runs, so that list is searched to the bottom now and then.
const (
	sweepEvery = 6 * time.Hour
	// rerunLimit is how long after its start GitHub lets a run be run again.
	rerunLimit = 30 * 24 * time.Hour
	// mostPagesSwept bounds that search in a very busy repository.
	mostPagesSwept = 30
)

// run is the latest attempt of a workflow run, or from another route an earlier one.
type run struct {
	ID         int64       `json:"id"`
	Attempt    int64       `json:"run_attempt"`
	Status     string      `json:"status"`
	Conclusion string      `json:"conclusion"`
	CreatedAt  ledger.Time `json:"created_at"`
	StartedAt  ledger.Time `json:"run_started_at"`
	UpdatedAt  ledger.Time `json:"updated_at"`
}

func (r run) isFinished() bool { return r.Status == "completed" }

// attempt returns one of the run's attempts.
func (r run) attempt(ctx context.Context, l *Listing, number int64) (run, error) {
	if number == r.Attempt {
		return r, nil
	}
	return read[run](ctx, l.Repository, "/actions/runs/%d/attempts/%d", r.ID, number)
}

// runMark is a run as it was when it was last visited.
type runMark struct {
	Run  run    `json:"run"`
	ETag string `json:"etag,omitempty"` // of its own route
}

func jobsPath(runID int64) string {
	return fmt.Sprintf("/actions/runs/%d/jobs?filter=all&per_page=100", runID)
}

// runVisitor finds the runs that are unfinished or have changed.
type runVisitor struct {
	*Listing
	visit   func(run) error
	visited map[int64]bool
}

func eachChangedRun(ctx context.Context, l *Listing, visit func(run) error) error {
	if l.Memory.Runs == nil {
		l.Memory.Runs = map[int64]runMark{}
	}
	v := runVisitor{Listing: l, visit: visit, visited: map[int64]bool{}}
	sweeps := l.Now.Sub(l.Memory.SweptAt) >= sweepEvery
	err := walk[runsPage]{
		// A filtered list has been seen to be stale for days, so this one has no filter.
		path:  "/actions/runs?exclude_pull_requests=true&per_page=100",
		visit: v.visitPage,
		enough: func(pages int, oldest ledger.Time) bool {
			mayHoldReruns := sweeps && pages < mostPagesSwept && oldest >= l.From.Add(-rerunLimit)
			return oldest < l.since() && !mayHoldReruns
		},
	}.run(ctx, l)
	if err != nil {
		return err
	}
	if err := v.visitUnfinished(ctx); err != nil {
		return err
	}
	if sweeps {
		l.Memory.SweptAt = l.Now
	}
	maps.DeleteFunc(l.Memory.Runs, func(_ int64, mark runMark) bool { return v.isOld(mark.Run) })
	return nil
}

type runsPage struct {
	Runs []run `json:"workflow_runs"`
}

// isOld reports whether an earlier sweep has dealt with a run, or it is too old to matter.
func (v runVisitor) isOld(r run) bool {
	if !r.isFinished() {
		return r.StartedAt < v.From.Add(-rerunLimit) // GitHub leaves some runs stuck for ever
	}
	return r.UpdatedAt < max(v.From, v.Memory.SweptAt.Add(-overlap))
}

func (v runVisitor) visitPage(page runsPage) (oldest ledger.Time, err error) {
	for _, r := range page.Runs {
		oldest = r.CreatedAt
		mark, isKnown := v.Memory.Runs[r.ID]
		isDone := r.isFinished() && mark.Run == r
		if isDone || !isKnown && v.isOld(r) {
			continue
		}
		if err := v.visitRun(runMark{Run: r}); err != nil {
			return 0, err
		}
	}
	return oldest, nil
}

// visitUnfinished goes back to the runs that the pages did not show. A job can change while its run does not.
func (v runVisitor) visitUnfinished(ctx context.Context) error {
	for _, id := range slices.Sorted(maps.Keys(v.Memory.Runs)) {
		mark := v.Memory.Runs[id]
		if mark.Run.isFinished() || v.visited[id] {
			continue
		}
		document, err := Get(ctx, v.API, v.path("/actions/runs/%d", id), mark.ETag, &mark.Run)
		if isGone(err) {
			v.forget(id)
			continue
		}
		if err != nil {
			return err
		}
		mark.ETag = document.ETag
		if err := v.visitRun(mark); err != nil {
			return err
		}
	}
	return nil
}

func (v runVisitor) visitRun(mark runMark) error {
	id := mark.Run.ID
	err := v.visit(mark.Run)
	if isGone(err) {
		v.forget(id) // it was deleted after it was listed
		return nil
	}
	if err != nil {
		return err
	}
	if err := v.flush(); err != nil {
		return err
	}
	if mark.Run.isFinished() {
		v.forget(id)
	}
	v.visited[id] = true
	v.Memory.Runs[id] = mark
	return nil
}

func (v runVisitor) forget(id int64) {
	delete(v.Memory.Runs, id)
	delete(v.Memory.Pages, jobsPath(id))
}

func listCompletedRuns(ctx context.Context, l *Listing) error {
	return eachChangedRun(ctx, l, func(latest run) error {
		for number := latest.Attempt; number > 0; number-- {
			attempt, err := latest.attempt(ctx, l, number)
			if err != nil || attempt.StartedAt < l.From {
				return err
			}
			// A run that waits for a maintainer's approval is shown as completed, and it is not known to be announced so.
			if !attempt.isFinished() || attempt.Conclusion == "action_required" {
				continue
			}
			l.add(fmt.Sprint("/runs/", latest.ID), ledger.Fact{
				Facts: subject.Facts{Event: "workflow_run", Action: "completed", Attempt: number},
				// A run has no time of completion, and deleting its logs moves updated_at.
				At:        attempt.UpdatedAt,
				NotBefore: attempt.StartedAt,
				Sequence:  math.MaxInt64, // after its jobs
				URL:       fmt.Sprintf("%s/actions/runs/%d/attempts/%d", l.Page, latest.ID, number),
			})
		}
		return nil
	})
}

func rebuildRun(ctx context.Context, b *Builder, f ledger.Fact) (payload, error) {
	_, id := f.Subject.Split()
	attempt, err := read[object](ctx, b.Repository, "/actions/runs/%s/attempts/%d", id, f.Attempt)
	if err != nil {
		return payload{}, err
	}
	workflow, err := read[object](ctx, b.Repository, "/actions/workflows/%d", attempt.get("workflow_id").Int())
	if err != nil {
		return payload{}, err
	}
	if !attempt.get("pull_requests").IsArray() {
		set(attempt, "pull_requests", []object{})
	}
	members := object{}
	set(members, "workflow_run", attempt)
	set(members, "workflow", workflow)
	return payload{members: members, sender: starterOf(attempt)}, nil
}

func starterOf(attempt object) string { return attempt.get("triggering_actor").Get("login").Str }

type job struct {
	ID          int64       `json:"id"`
	Attempt     int64       `json:"run_attempt"`
	Status      string      `json:"status"`
	Conclusion  string      `json:"conclusion"`
	RunnerName  string      `json:"runner_name"`
	URL         string      `json:"html_url"`
	CreatedAt   ledger.Time `json:"created_at"`
	StartedAt   ledger.Time `json:"started_at"`
	CompletedAt ledger.Time `json:"completed_at"`
}

type jobsPage struct {
	Jobs []job `json:"jobs"`
}

func listJobs(ctx context.Context, l *Listing) error {
	return eachChangedRun(ctx, l, func(latest run) error {
		attemptStarts := map[int64]ledger.Time{}
		return walk[jobsPage]{
			path:   jobsPath(latest.ID),
			enough: func(int, ledger.Time) bool { return false },
			visit: func(page jobsPage) (ledger.Time, error) {
				for _, j := range page.Jobs {
					if j.Attempt > 1 && attemptStarts[j.Attempt] == 0 {
						attempt, err := latest.attempt(ctx, l, j.Attempt)
						if err != nil {
							return 0, err
						}
						attemptStarts[j.Attempt] = attempt.StartedAt
					}
					// A partial re-run lists copies of the jobs that did not run again. Nothing announces those.
					isCopy := j.Status == "completed" && j.StartedAt < attemptStarts[j.Attempt]
					if !isCopy {
						j.addFacts(l)
					}
				}
				return 0, nil
			},
		}.run(ctx, l)
	})
}

// addFacts expects no queued of a job that was skipped, or is waiting for an approval, or was cancelled before a runner took it.
func (j job) addFacts(l *Listing) {
	thing := fmt.Sprint("/jobs/", j.ID)
	queued := ledger.Fact{Facts: subject.Facts{Event: "workflow_job", Action: "queued"}, At: j.CreatedAt, NotBefore: j.CreatedAt, URL: j.URL}
	switch {
	case j.Status == "queued":
		queued.At = max(j.CreatedAt, j.StartedAt)
		l.add(thing, queued)
	case j.Status == "in_progress", j.RunnerName != "":
		queued.Obstacle = ledger.ObstacleStarted
		l.add(thing, queued)
	case j.Status == "completed":
		// If it was listed as queued before it was cancelled, that fact gets the obstacle.
		queued.Obstacle = ledger.ObstacleStarted
		queued.Status = ledger.FactIgnored
		l.add(thing, queued)
	}
	if j.Status == "completed" {
		l.add(thing, ledger.Fact{
			Facts:    subject.Facts{Event: "workflow_job", Action: "completed"},
			At:       max(j.CreatedAt, j.CompletedAt),
			Sequence: j.ID,
			URL:      j.URL,
		})
	}
}

func rebuildJob(ctx context.Context, b *Builder, f ledger.Fact) (payload, error) {
	_, id := f.Subject.Split()
	shown, err := read[object](ctx, b.Repository, "/actions/jobs/%s", id)
	if err != nil {
		return payload{}, err
	}
	if f.Action == "queued" && shown.get("status").Str != "queued" {
		return payload{}, Unrebuildable{Obstacle: ledger.ObstacleStarted}
	}
	itsRun, err := read[object](ctx, b.Repository, "/actions/runs/%d", shown.get("run_id").Int())
	if err != nil {
		return payload{}, err
	}
	if !shown.get("steps").IsArray() {
		set(shown, "steps", []object{})
	}
	members := object{}
	set(members, "workflow_job", shown)
	return payload{members: members, sender: starterOf(itsRun)}, nil
}
