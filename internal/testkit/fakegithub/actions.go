package fakegithub

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

func statusOfRun(conclusion string) string {
	if conclusion == "" {
		return "in_progress"
	}
	return "completed"
}

// Run is an attempt of a workflow run. Its suite has the same id. It is under way until it has a conclusion.
type Run struct {
	ID, Attempt              int64
	Name, Commit, Conclusion string
	// Fork is the repository that the commit came from, if that is another one.
	Fork *Repository
	// Workflow tells workflows apart. Trigger is push or, with a Fork, pull_request, and Branch is main, unless they are set.
	Workflow        int64
	Trigger, Branch string
	// IsUnconcluded shows it as completed with no conclusion.
	IsUnconcluded bool
}

// WorkflowID is for the shapes.
func (r run) WorkflowID() int64 { return r.In.ID + r.Workflow }

type run struct {
	Run
	In, Head                        *Owner
	Status                          string
	CreatedAt, StartedAt, UpdatedAt time.Time
}

// SetRun starts or ends an attempt of a run. A re-run keeps its place in the list.
func (r *Repository) SetRun(change Run) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	change.Attempt = max(change.Attempt, 1)
	shown := run{Run: change, In: r.owner, Head: r.owner, Status: statusOfRun(change.Conclusion), CreatedAt: r.now(), StartedAt: r.now(), UpdatedAt: r.now()}
	if change.Fork != nil {
		shown.Head, shown.Trigger = change.Fork.owner, cmp.Or(change.Trigger, "pull_request")
	}
	shown.Trigger, shown.Branch = cmp.Or(shown.Trigger, "push"), cmp.Or(change.Branch, "main")
	if change.IsUnconcluded {
		shown.Status = "completed"
	}
	attempts := r.runs[change.ID]
	if len(attempts) > 0 {
		latest := attempts[len(attempts)-1]
		shown.CreatedAt = latest.CreatedAt
		if latest.Attempt == change.Attempt {
			shown.StartedAt = latest.StartedAt
			attempts = attempts[:len(attempts)-1]
		}
	}
	r.runs[change.ID] = append(attempts, shown)
	return r.event("workflow_run", payloadJSON{Action: shown.Status, Run: render("run", shown)})
}

// DeleteRun deletes a run and its jobs. GitHub sends no webhook for that.
func (r *Repository) DeleteRun(id int64) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	delete(r.runs, id)
	maps.DeleteFunc(r.checkRuns, func(_ int64, job checkRun) bool { return job.Suite == id })
	for _, j := range r.jobs {
		if j.Run == id {
			delete(r.jobs, j.ID)
		}
	}
}

// Job is a job of a run's latest attempt. Its status is waiting, queued, in_progress or completed.
// One that was never in progress has had no runner, as when it is skipped.
type Job struct {
	ID, Run                  int64
	Name, Status, Conclusion string
}

type job struct {
	Job
	Of                                run
	HasRunner                         bool
	CreatedAt, StartedAt, CompletedAt time.Time
}

// SetJob adds or changes a job of a run that exists. That leaves the run's own times as they are.
func (r *Repository) SetJob(change Job) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	shown, isKnown := r.jobs[change.ID]
	if !isKnown {
		shown = job{Of: r.latestAttempt(change.Run), CreatedAt: r.now(), StartedAt: r.now()}
	}
	shown.Job = change
	switch change.Status {
	case "queued":
		shown.StartedAt = r.now()
	case "in_progress":
		shown.StartedAt = r.now()
		shown.HasRunner = true
	case "completed":
		shown.CompletedAt = r.now()
	}
	r.jobs[change.ID] = shown
	return r.event("workflow_job", payloadJSON{Action: change.Status, Job: render("job", shown)})
}

// CarryOver lists a finished job again in its run's latest attempt, as a partial re-run does. No webhook is sent.
func (r *Repository) CarryOver(id, newID int64) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	copied := r.jobs[id]
	copied.ID = newID
	copied.Of = r.latestAttempt(copied.Run)
	copied.CreatedAt = r.now()
	r.jobs[newID] = copied
}

// latestAttempt is the zero run for an unknown id.
func (r *Repository) latestAttempt(id int64) run {
	attempts := r.runs[id]
	if len(attempts) == 0 {
		return run{}
	}
	return attempts[len(attempts)-1]
}

func (c call) listRuns(r *Repository) {
	var runs []run
	for _, attempts := range newestFirst(r.runs) {
		latest := attempts[len(attempts)-1]
		if cmp.Or(c.FormValue("head_sha"), latest.Commit) == latest.Commit && cmp.Or(c.FormValue("event"), latest.Trigger) == latest.Trigger {
			runs = append(runs, latest)
		}
	}
	writeList(c, struct {
		Total int               `json:"total_count"`
		Runs  []json.RawMessage `json:"workflow_runs"`
	}{Total: len(runs), Runs: renderAll("run", pageOf(c, runs))})
}

func (c call) getRun(r *Repository) {
	latest := r.latestAttempt(c.number("number"))
	writeIfFound(c, "run", latest, latest.ID != 0)
}

func (c call) getRunAttempt(r *Repository) {
	attempts := r.runs[c.number("number")]
	i := slices.IndexFunc(attempts, func(attempt run) bool { return attempt.Attempt == c.number("attempt") })
	if i < 0 {
		c.notFound()
		return
	}
	writeList(c, render("run", attempts[i]))
}

func (c call) listJobs(r *Repository) {
	latest := r.latestAttempt(c.number("number"))
	if latest.ID == 0 {
		c.notFound()
		return
	}
	jobs := slices.DeleteFunc(newestFirst(r.jobs), func(j job) bool {
		return j.Run != latest.ID || c.FormValue("filter") != "all" && j.Of.Attempt != latest.Attempt
	})
	slices.Reverse(jobs)
	writeList(c, struct {
		Total int               `json:"total_count"`
		Jobs  []json.RawMessage `json:"jobs"`
	}{Total: len(jobs), Jobs: renderAll("job", pageOf(c, jobs))})
}

func (c call) getJob(r *Repository) {
	shown, found := r.jobs[c.number("number")]
	writeIfFound(c, "job", shown, found)
}

// getWorkflow knows one workflow, whose id is the repository's.
func (c call) getWorkflow(r *Repository) {
	writeIfFound(c, "workflow", r.owner, c.number("number") == r.owner.ID)
}
