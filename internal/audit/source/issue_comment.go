package source

import (
	"context"
	"fmt"
	"path"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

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
