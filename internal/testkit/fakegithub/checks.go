package fakegithub

import (
	"encoding/json"
	"fmt"
	"time"
)

// CheckRun is a job of the run whose id is Suite, or another App's check. A new attempt has a new id.
type CheckRun struct {
	ID, Suite                int64
	Name, Commit, Conclusion string
}

type checkRun struct {
	CheckRun
	In                     *Owner
	Status                 string
	StartedAt, CompletedAt time.Time
}

// SetCheckRun starts or ends a check run.
func (r *Repository) SetCheckRun(change CheckRun) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	shown := checkRun{CheckRun: change, In: r.owner, Status: statusOfRun(change.Conclusion), StartedAt: r.now()}
	if earlier, known := r.checkRuns[change.ID]; known {
		shown.StartedAt = earlier.StartedAt
	}
	action := "created"
	if change.Conclusion != "" {
		action = "completed"
		shown.CompletedAt = r.now()
	}
	r.checkRuns[change.ID] = shown
	return r.event("check_run", payloadJSON{Action: action, CheckRun: render("check run", shown)})
}

type status struct {
	In                     *Owner
	ID                     int64
	Commit, Context, State string
	At                     time.Time
}

// SetStatus adds a commit status.
func (r *Repository) SetStatus(commit, context, state string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	shown := status{In: r.owner, ID: int64(len(r.statuses) + 1), Commit: commit, Context: context, State: state, At: r.now()}
	r.statuses[shown.ID] = shown
	return Event{Name: "status", Payload: string(render("status webhook", shown)), place: r.owner}
}

// latestCheckRuns has only the latest of each suite and name, as GitHub lists by default.
func (r *Repository) latestCheckRuns(commit string) (latest []checkRun) {
	listed := map[string]bool{}
	for _, run := range newestFirst(r.checkRuns) {
		key := fmt.Sprint(run.Suite, " ", run.Name)
		if run.Commit == commit && !listed[key] {
			listed[key] = true
			latest = append(latest, run)
		}
	}
	return latest
}

func (r *Repository) latestStatuses(commit string) (latest []status) {
	listed := map[string]bool{}
	for _, s := range newestFirst(r.statuses) {
		if s.Commit == commit && !listed[s.Context] {
			listed[s.Context] = true
			latest = append(latest, s)
		}
	}
	return latest
}

func (c call) listCheckRuns(r *Repository) {
	latest := r.latestCheckRuns(c.PathValue("sha"))
	writeList(c, struct {
		Total int               `json:"total_count"`
		Runs  []json.RawMessage `json:"check_runs"`
	}{Total: len(latest), Runs: renderAll("check run", pageOf(c, latest))})
}

func (c call) getCombinedStatus(r *Repository) {
	type combined struct {
		In         *Owner
		SHA, State string
		Total      int
		Statuses   []status
	}
	latest, states := r.latestStatuses(c.PathValue("sha")), map[string]bool{}
	for _, s := range latest {
		states[s.State] = true
	}
	shown := combined{In: r.owner, SHA: c.PathValue("sha"), State: "success", Total: len(latest), Statuses: pageOf(c, latest)}
	switch {
	case states["failure"] || states["error"]:
		shown.State = "failure"
	case states["pending"] || len(latest) == 0:
		shown.State = "pending"
	}
	writeList(c, render("combined status", shown))
}
