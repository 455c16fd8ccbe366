package audit_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// Hooks are audited side by side, so this also lets the race detector see what they share.
func TestHooksThatRebuildAtOnceEachGetTheirEvents(t *testing.T) {
	t.Parallel()
	testworld.Each(t, withInbox(func(r *rig) {
		second := r.GitHub.AddHook("acme/api", r.Sink.URL)
		r.Options.Scope.AllHooks = true
		second.Emit(fakegithub.Event{Name: "ping"})
		r.passOn()
		r.Wait(time.Minute)
		r.rebuildUnattended()
		for number := range int64(5) {
			r.drop(r.api.SetIssue(number+1, "opened"))
		}
		r.auditWhenDue()
		want.Equal(r.T, "rebuilt events, five for each hook", len(r.forward()), 10)
	}))
}
