package source

import (
	"context"
	"fmt"
	"math"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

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
