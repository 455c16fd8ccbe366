package audit_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestPruningKeepsOpenGapsAndRebuildsNothingTwice(t *testing.T) {
	t.Parallel()
	testworld.Each(t, withInbox(func(r *rig) {
		const day = 24 * time.Hour
		r.Options.Keep = 4 * day
		r.rebuildUnattended()
		r.announce(r.api.SetIssue(1, "opened"))
		r.drop(r.api.SetIssue(2, "opened"))
		r.drop(r.api.AddComment(fakegithub.Comment{Number: 1, Text: "/deploy"}))
		r.announce(r.api.EditComment(1, "Never mind"))
		want.Equal(r.T, "rebuilt", r.auditWhenDue().Rebuilt, 1)
		r.forward()

		for range 10 {
			r.Wait(day)
			want.Equal(r.T, "news", r.audit().HasNews(), false)
		}
		want.Equal(r.T, "finished facts", len(r.facts(ledger.FactMatched, ledger.FactRebuilt)), 0)

		// The blind gap makes the audit list further back than the window.
		r.Wait(5 * day)
		r.audit()
		want.Equal(r.T, "repeats", len(r.forward()), 0)
		r.wantGaps("issue_comment.created acme/api#1")
	}))
}
