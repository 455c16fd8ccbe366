package verifyapi

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/internal/base/text"
)

func (r *reader) checkClosedIssues(ctx context.Context, repo repository) observation {
	type issue struct {
		UpdatedAt time.Time `json:"updated_at"`
		ClosedAt  time.Time `json:"closed_at"`
	}
	if repo.err != nil {
		return hinderedBy(repo.err)
	}
	issues, _, err := get[[]issue](ctx, r, repo.client, repo.path+"/issues?state=all&sort=updated&direction=desc&per_page=100")
	if err != nil {
		return hinderedBy(err)
	}
	moved, unmoved := 0, 0
	for _, shown := range issues {
		sinceClosing := shown.UpdatedAt.Sub(shown.ClosedAt)
		switch {
		case shown.ClosedAt.IsZero(), shown.UpdatedAt.IsZero():
		case sinceClosing < -time.Minute:
			unmoved++
		case sinceClosing.Abs() <= sameMoment:
			moved++
		}
	}
	switch {
	case unmoved > 0:
		return doesNotHold("updated_at is earlier than closed_at in %s", text.Count(unmoved, "row"))
	case moved > 0:
		return holds("updated_at is the time of closing in %s", text.Count(moved, "row"))
	}
	return notObserved("no recent issue or pull request has its closing as its last change")
}
