package audit_test

import (
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
)

// team does random things in one repository.
type team struct {
	*day
	repository *fakegithub.Repository
	lastID     int64
	history    map[string][]string // each branch's commits, oldest first
	tickets    []*teamTicket
	comments   int64
	runs       []*teamRun
}

type teamTicket struct {
	number                          int64
	isPullRequest, isClosed, isDone bool
	changedAt                       time.Time
}

type teamRun struct {
	fakegithub.Run
	jobs []fakegithub.Job
}

func newTeam(d *day, repository *fakegithub.Repository) *team {
	return &team{day: d, repository: repository, history: map[string][]string{}}
}

func (t *team) act() {
	pick(t.day, []func(){t.push, t.push, t.pushTag, t.open, t.closeOrReopen, t.comment, t.startRun, t.advanceRuns, t.advanceRuns, t.runAgain})()
}

func (t *team) newID() int64 {
	t.lastID++
	return t.lastID
}

func (t *team) push() {
	branch := pick(t.day, []string{"main", "topic", "fix"})
	commits := t.history[branch]
	switch choice := t.random.IntN(10); {
	case choice == 0 && len(commits) > 1:
		t.history[branch] = commits[:len(commits)-1]
		t.tell(t.repository.ForcePush(branch, commits[len(commits)-2]))
	case choice == 1 && len(commits) > 0 && branch != "main":
		delete(t.history, branch)
		t.tell(t.repository.DeleteBranch(branch))
	default:
		commit := t.newCommit()
		t.history[branch] = append(commits, commit)
		t.tell(t.repository.Push(branch, commit))
	}
}

func (t *team) pushTag() { t.tell(t.repository.PushTag(fmt.Sprint("v", t.newID()), t.newCommit())) }

func (t *team) open() {
	ticket := &teamTicket{number: t.newID(), isPullRequest: t.random.IntN(2) == 0}
	t.tickets = append(t.tickets, ticket)
	t.change(ticket, "opened")
}

func (t *team) change(ticket *teamTicket, action string) {
	ticket.changedAt = time.Now()
	if ticket.isPullRequest {
		t.tell(t.repository.SetPullRequest(ticket.number, action, t.newCommit()))
	} else {
		t.tell(t.repository.SetIssue(ticket.number, action))
	}
}

func (t *team) closeOrReopen() {
	if len(t.tickets) == 0 {
		return
	}
	ticket := pick(t.day, t.tickets[max(len(t.tickets)-3, 0):])
	switch {
	case ticket.isDone, time.Since(ticket.changedAt) < 5*time.Second:
		return
	case ticket.isClosed:
		t.change(ticket, "reopened")
	case ticket.isPullRequest && t.random.IntN(2) == 0:
		ticket.isDone = true
		t.change(ticket, "merged")
		commit := t.newCommit()
		t.history["main"] = append(t.history["main"], commit)
		t.tell(t.repository.MergeInto("main", commit))
	default:
		t.change(ticket, "closed")
	}
	ticket.isClosed = !ticket.isClosed
}

func (t *team) comment() {
	switch {
	case len(t.tickets) == 0:
	case t.comments > 0 && t.random.IntN(4) == 0:
		t.tell(t.repository.EditComment(1+t.random.Int64N(t.comments), "Edited"))
	default:
		t.comments++
		t.tell(t.repository.AddComment(fakegithub.Comment{Number: pick(t.day, t.tickets).number, Text: "A comment"}))
	}
}

func (t *team) startRun() {
	run := &teamRun{Run: fakegithub.Run{ID: t.newID(), Attempt: 1, Commit: t.newCommit()}}
	if t.random.IntN(4) == 0 {
		run.Fork = t.GitHub.Repository("someone/fork")
	}
	t.runs = append(t.runs, run)
	t.tell(t.repository.SetRun(run.Run))
	for range 1 + t.random.IntN(3) {
		t.addJob(run)
	}
}

func (t *team) addJob(run *teamRun) {
	job := fakegithub.Job{ID: t.newID(), Run: run.ID, Status: "queued"}
	switch t.random.IntN(6) {
	case 0:
		job.Status = "completed"
		job.Conclusion = "skipped"
	case 1:
		t.tell(t.repository.SetJob(job))
		job.Status = "waiting"
	}
	run.jobs = append(run.jobs, job)
	t.tell(t.repository.SetJob(job))
}

// advanceRuns moves each unfinished job one step on, and ends the runs that have none.
func (t *team) advanceRuns() {
	next := map[string]string{"waiting": "queued", "queued": "in_progress", "in_progress": "completed"}
	for _, run := range t.runs {
		isFinished := true
		for i := range run.jobs {
			job := &run.jobs[i]
			if job.Status == "completed" {
				continue
			}
			isFinished = false
			job.Status = next[job.Status]
			if job.Status == "completed" {
				job.Conclusion = "success"
			}
			t.tell(t.repository.SetJob(*job))
		}
		if isFinished && run.Conclusion == "" {
			run.Conclusion = "failure"
			t.tell(t.repository.SetRun(run.Run))
		}
	}
}

// runAgain is a partial re-run: the first job is carried over, and one is new.
func (t *team) runAgain() {
	if len(t.runs) == 0 {
		return
	}
	run := pick(t.day, t.runs)
	if run.Conclusion == "" {
		return
	}
	t.passTime(2 * time.Second)
	run.Attempt++
	run.Conclusion = ""
	t.tell(t.repository.SetRun(run.Run))
	t.repository.CarryOver(run.jobs[0].ID, t.newID())
	t.addJob(run)
}
