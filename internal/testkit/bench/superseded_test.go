package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// BenchmarkDetailCalls has 200 failed pushes to 20 branches, followed by 1,000 pushes that arrived.
// The receiver then goes down again, so that what is not superseded is still pending in the repeat pass.
func BenchmarkDetailCalls(b *testing.B) {
	const pending, branches = 200, 20
	for _, c := range []struct {
		name         string
		livePrefix   string
		isSuperseded bool
	}{
		{name: "same branches", livePrefix: "branch-", isSuperseded: true},
		{name: "other branches", livePrefix: "other-"},
	} {
		b.Run(c.name, func(b *testing.B) {
			each(b, func(r rig) {
				s := newSite(r, 0, 0)
				git := fakegithub.NewBranches("acme/api")
				at := time.Now().Add(-6 * time.Hour)
				seed := func(count int, prefix string, code int) {
					for i := range count {
						at = at.Add(10 * time.Second)
						s.hook.Seed(git.Push(fmt.Sprint(prefix, i%branches), at), code)
					}
				}
				seed(pending, "branch-", http.StatusBadGateway)
				seed(1000, c.livePrefix, http.StatusOK)
				s.sink.Always(fakegithub.Down)
				args := s.reconcile(r.database(), "--repo", "acme/api", "--superseded", "skip", "--fail-on", "never", "--confirm-timeout", "0s")

				r.run(args...)
				first := s.github.Calls().Details
				want.Equal(r, "everything was withheld", len(s.sink.Arrivals()) == 0, c.isSuperseded)
				figure(r, "for each pending delivery", "detail calls", float64(first)/pending, atMost(3))
				r.run(args...)
				figure(r, "on a repeat pass", "detail calls", float64(s.github.Calls().Details-first), atMost(0))
			})
		})
	}
}
