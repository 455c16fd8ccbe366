package audit_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAPulledHookIsAuditedByTheInboxFromItsStart(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.Options.Pull.IsOn = true
		r.drop(r.api.SetIssue(1, "opened"))
		r.Wait(time.Hour)
		r.Pass()
		r.Wait(10 * time.Minute)
		r.announce(r.api.SetIssue(2, "opened"))
		r.drop(r.api.SetIssue(3, "opened"))
		report := r.auditWhenDue()
		want.Equal(t, "unlogged", report.Unlogged, 1)
		want.Equal(t, "matched exactly", report.Exact, true)
	})
}
