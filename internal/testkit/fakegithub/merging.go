package fakegithub

import (
	"cmp"
	"slices"
)

// This file has what stands between a pull request and its merge: required checks, conflicts and the merge queue.

// RequireChecks sets the checks that main requires, by its rules and by its protection.
func (r *Repository) RequireChecks(byRules, byProtection []string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.requiredByRules, r.requiredByProtection = byRules, byProtection
}

// SetConflict gives a pull request a merge conflict, or ends that. GitHub sends no webhook for it.
func (r *Repository) SetConflict(number int64, hasConflict bool) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.ticket(number).HasConflict = hasConflict
}

// Enqueue adds a pull request to the merge queue.
func (r *Repository) Enqueue(number int64) Event {
	return r.changeQueue(number, "added_to_merge_queue", payloadJSON{Action: "enqueued"})
}

// Dequeue takes a pull request out of the merge queue, for a reason such as CI_FAILURE or MERGE.
func (r *Repository) Dequeue(number int64, reason string) Event {
	return r.changeQueue(number, "removed_from_merge_queue", payloadJSON{Action: "dequeued", Reason: reason})
}

func (r *Repository) changeQueue(number int64, name string, payload payloadJSON) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	pull := r.ticket(number)
	pull.dequeuedFor = payload.Reason
	r.ticketEvents = append(r.ticketEvents, ticketEvent{Of: pull, ID: len(r.ticketEvents) + 1, Name: name, At: r.now()})
	payload.PullRequest = render("pull request", pull)
	return r.event("pull_request", payload)
}

func (c call) listTimeline(r *Repository) {
	events := slices.DeleteFunc(slices.Clone(r.ticketEvents), func(e ticketEvent) bool { return e.Of.Number != c.number("number") })
	writeList(c, renderAll("timeline event", pageOf(c, events)))
}

func (c call) listPullRequestsAt(r *Repository) {
	pulls := slices.DeleteFunc(r.recentTickets(), func(t *ticket) bool { return !t.IsPullRequest || t.Head != c.PathValue("sha") })
	writeList(c, renderAll("listed pull request", pageOf(c, pulls)))
}

func (c call) listRules(r *Repository) {
	writeList(c, renderAll("required check rule", pageOf(c, r.requiredByRules)))
}

func (c call) getProtectedBranch(r *Repository) {
	name := c.PathValue("branch")
	writeList(c, render("branch", struct {
		In       *Owner
		Name     string
		Commit   commit
		Required []string
	}{In: r.owner, Name: name, Commit: commit{In: r.owner, SHA: cmp.Or(r.branches.Heads[name], noCommit), At: longAgo}, Required: r.requiredByProtection}))
}
