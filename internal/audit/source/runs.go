package source

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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
