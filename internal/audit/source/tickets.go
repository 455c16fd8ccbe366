package source

import (
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Issues and pull requests are opened, closed and reopened in the same way. This file calls either one a ticket.

var (
	ticketActions = []string{"opened", "closed", "reopened"}
	issues        = ticketKind{event: "issues", route: "/issues", member: "issue"}
	pulls         = ticketKind{event: "pull_request", route: "/pulls", member: "pull_request", pullRequests: true}
)

type ticket struct {
	Number    int64       `json:"number"`
	URL       string      `json:"html_url"`
	User      account     `json:"user"`
	CreatedAt ledger.Time `json:"created_at"`
	UpdatedAt ledger.Time `json:"updated_at"`
	// PullRequest is set where a route for issues shows a pull request.
	PullRequest *struct{} `json:"pull_request"`
}

type ticketEvent struct {
	ID        int64       `json:"id"`
	Event     string      `json:"event"`
	Actor     account     `json:"actor"`
	CreatedAt ledger.Time `json:"created_at"`
	Ticket    ticket      `json:"issue"`
}

// ticketKind is issues, or pull requests.
type ticketKind struct {
	event        string
	route        string // below a repository
	member       string // of the webhook
	pullRequests bool
}

func (k ticketKind) list(ctx context.Context, l *Listing) error {
	// A ticket that is closed or reopened moves up its list, so while that is unchanged there are no new events.
	listEvents := sync.OnceValue(func() error { return k.listEvents(ctx, l) })
	return eachRecent(ctx, l, k.route+"?state=all&sort=updated&direction=desc&per_page=100", func(t ticket) (ledger.Time, error) {
		if t.PullRequest == nil {
			k.add(l, t, ticketEvent{Event: "opened", Actor: t.User, CreatedAt: t.CreatedAt})
		}
		return t.UpdatedAt, listEvents()
	})
}

func (k ticketKind) listEvents(ctx context.Context, l *Listing) error {
	return eachRecent(ctx, l, "/issues/events?per_page=100", func(e ticketEvent) (ledger.Time, error) {
		isOfPullRequest := e.Ticket.PullRequest != nil
		if isOfPullRequest == k.pullRequests && (e.Event == "closed" || e.Event == "reopened") {
			k.add(l, e.Ticket, e)
		}
		return e.CreatedAt, nil
	})
}

func (k ticketKind) add(l *Listing, t ticket, e ticketEvent) {
	l.add(fmt.Sprint("#", t.Number), ledger.Fact{
		Facts:    subject.Facts{Event: k.event, Action: e.Event, ChangedAt: seconds(e.CreatedAt), PullRequest: k.pullRequests},
		At:       e.CreatedAt,
		Sequence: e.ID,
		URL:      t.URL,
		Actor:    e.Actor.Login,
	})
}

func (k ticketKind) rebuild(ctx context.Context, b *Builder, f ledger.Fact) (payload, error) {
	_, number := f.Subject.Split()
	shown, err := read[object](ctx, b.Repository, "%s/%s", k.route, number)
	if err != nil {
		return payload{}, err
	}
	if fmt.Sprint(shown.get("number").Int()) != number {
		return payload{}, Unrebuildable{Obstacle: ledger.ObstacleForgotten} // it was moved to another repository
	}
	if isReversed(f, shown) {
		return payload{}, Unrebuildable{Obstacle: ledger.ObstacleReversed}
	}
	// With the present time here, the event would seem later than those that really followed it.
	set(shown, "updated_at", f.At.UTC().Format(time.RFC3339))
	members := object{}
	set(members, k.member, shown)
	if k.pullRequests {
		members["number"] = shown["number"]
	}
	return payload{members: members, sender: f.Actor}, nil
}

func isReversed(f ledger.Fact, shown object) bool {
	isOpen := shown.get("state").Str == "open"
	switch f.Action {
	case "closed":
		// It may have been reopened, and closed a second time.
		latest := f.Facts
		latest.ChangedAt = max(f.ChangedAt, shown.get("closed_at").Time().Unix())
		return isOpen || !subject.SameEvent(f.Facts, latest)
	case "reopened":
		return !isOpen
	}
	return false
}

type comment struct {
	ID        int64       `json:"id"`
	URL       string      `json:"html_url"`
	IssueURL  string      `json:"issue_url"`
	CreatedAt ledger.Time `json:"created_at"`
	UpdatedAt ledger.Time `json:"updated_at"`
}

func listComments(ctx context.Context, l *Listing) error {
	return eachRecent(ctx, l, "/issues/comments?sort=updated&direction=desc&per_page=100", func(c comment) (ledger.Time, error) {
		fact := ledger.Fact{
			Facts:    subject.Facts{Event: "issue_comment", Action: "created", After: fmt.Sprint(c.ID), ChangedAt: seconds(c.CreatedAt)},
			At:       c.CreatedAt,
			Sequence: c.ID,
			URL:      c.URL,
		}
		if c.UpdatedAt > c.CreatedAt {
			fact.Obstacle = ledger.ObstacleEdited
		}
		l.add("#"+path.Base(c.IssueURL), fact)
		return c.UpdatedAt, nil
	})
}

func rebuildComment(ctx context.Context, b *Builder, f ledger.Fact) (payload, error) {
	shown, err := read[object](ctx, b.Repository, "/issues/comments/%s", f.After)
	if err != nil {
		return payload{}, err
	}
	if shown.get("updated_at").Time().After(shown.get("created_at").Time()) {
		return payload{}, Unrebuildable{Obstacle: ledger.ObstacleEdited}
	}
	_, number := f.Subject.Split()
	issue, err := read[object](ctx, b.Repository, "/issues/%s", number)
	if err != nil {
		return payload{}, err
	}
	issue["updated_at"] = shown["created_at"]
	members := object{}
	set(members, "comment", shown)
	set(members, "issue", issue)
	return payload{members: members, sender: shown.get("user").Get("login").Str}, nil
}
