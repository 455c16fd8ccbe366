package source

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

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
