package fakegithub

import (
	"slices"
	"time"
)

// ticket is an issue or a pull request.
type ticket struct {
	In                             *Owner
	Number                         int64
	IsPullRequest, IsMerged        bool
	HasConflict                    bool
	dequeuedFor                    string
	Head                           string
	CreatedAt, UpdatedAt, ClosedAt time.Time
}

type ticketEvent struct {
	Of   *ticket
	ID   int
	Name string
	At   time.Time
}

// ticket takes an unknown number for an issue that was opened long ago.
func (r *Repository) ticket(number int64) *ticket {
	if r.tickets[number] == nil {
		r.tickets[number] = &ticket{In: r.owner, Number: number, CreatedAt: longAgo, UpdatedAt: longAgo}
	}
	return r.tickets[number]
}

// change gives each change of a ticket a later second than the last, since only their times put them in order.
func (r *Repository) change(t *ticket, action string) {
	t.UpdatedAt = later(r.now(), t.UpdatedAt.Add(time.Second))
	record := func(name string) {
		r.ticketEvents = append(r.ticketEvents, ticketEvent{Of: t, ID: len(r.ticketEvents) + 1, Name: name, At: t.UpdatedAt})
	}
	switch action {
	case "opened":
		t.CreatedAt = t.UpdatedAt
	case "merged":
		t.IsMerged = true
		t.ClosedAt = t.UpdatedAt
		record("merged")
		record("closed")
	case "closed":
		t.ClosedAt = t.UpdatedAt
		record("closed")
	case "reopened":
		t.ClosedAt = time.Time{}
		record("reopened")
	}
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// SetIssue does something to an issue: opened, edited, closed or reopened.
func (r *Repository) SetIssue(number int64, action string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	issue := r.ticket(number)
	r.change(issue, action)
	return r.event("issues", payloadJSON{Action: action, Issue: render("issue", issue)})
}

// SetPullRequest does something to a pull request: opened, synchronize, closed, reopened or merged.
func (r *Repository) SetPullRequest(number int64, action, head string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	pull := r.ticket(number)
	payload := payloadJSON{Action: action}
	switch action {
	case "merged":
		payload.Action = "closed"
	case "synchronize":
		payload.Before = pull.Head
	}
	pull.IsPullRequest = true
	pull.Head = head
	r.change(pull, action)
	payload.PullRequest = render("pull request", pull)
	return r.event("pull_request", payload)
}

// recentTickets returns the tickets by the time of their last change, latest first.
func (r *Repository) recentTickets() []*ticket {
	tickets := newestFirst(r.tickets)
	slices.SortStableFunc(tickets, func(a, b *ticket) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	return tickets
}

// listIssues includes pull requests.
func (c call) listIssues(r *Repository) {
	writeList(c, renderAll("issue", pageOf(c, r.recentTickets())))
}

func (c call) listPullRequests(r *Repository) {
	pulls := slices.DeleteFunc(r.recentTickets(), func(t *ticket) bool { return !t.IsPullRequest })
	writeList(c, renderAll("listed pull request", pageOf(c, pulls)))
}

func (c call) getIssue(r *Repository) {
	issue := r.tickets[c.number("number")]
	writeIfFound(c, "issue", issue, issue != nil)
}

func (c call) getPullRequest(r *Repository) {
	pull := r.tickets[c.number("number")]
	writeIfFound(c, "pull request", pull, pull != nil && pull.IsPullRequest)
}

func (c call) listTicketEvents(r *Repository) {
	events := slices.Clone(r.ticketEvents)
	slices.Reverse(events)
	writeList(c, renderAll("issue event", pageOf(c, events)))
}
