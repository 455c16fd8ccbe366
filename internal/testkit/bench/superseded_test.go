package bench

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// BenchmarkDetailCalls has 200 failed pushes to 20 branches, followed by 1,000 pushes that arrived.
// The receiver then goes down again, so that what is not superseded is still pending in the repeat pass.
func BenchmarkDetailCalls(b *testing.B) {
	const pending, branches = 200, 20
	for _, c := range []struct {
		name         string
		livePrefix   string
		isSuperseded bool
		laterRows    int // that must be read
	}{
		{name: "same branches", livePrefix: "branch-", isSuperseded: true, laterRows: branches},
		{name: "other branches", livePrefix: "other-", laterRows: 1000},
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
				args := s.reconcile(r.database(), "--repo", "acme/api", "--fail-on", "never", "--confirm-timeout", "0s")

				r.run(args...)
				first := s.github.Calls().Details
				want.Equal(r, "everything was withheld", len(s.sink.Arrivals()) == 0, c.isSuperseded)
				ratio(r, "against one for each failure and each row that must be read", "detail calls", float64(first), float64(pending+c.laterRows), atMost(1.05))
				r.run(args...)
				figure(r, "on a repeat pass", "detail calls", float64(s.github.Calls().Details-first), atMost(0))
			})
		})
	}
}

// BenchmarkJudgingInAPass times what a pass asks before it sends a push, on a branch whose pushes have all arrived and been read.
func BenchmarkJudgingInAPass(b *testing.B) {
	each(b, func(r rig) {
		short, long := newJudgedBranch(r, 500), newJudgedBranch(r, 50_000)
		r.aroundAnalyze([]string{short.location, long.location}, func(when string) {
			for i, name := range []string{"the oldest push", "a push that is newer than all"} {
				ratio(r, name+", among 50,000 against 500"+when, "ms", ms(long.timeToJudge(r, i)), ms(short.timeToJudge(r, i)), atMost(1.5))
			}
		})
	})
}

// judgedBranch is a ledger in which the first and the last push to a branch have failed.
type judgedBranch struct {
	location string
	ledger   *ledger.Ledger
	failed   []ledger.Delivery
	inquiry  ledger.Inquiry
}

func newJudgedBranch(r rig, pushes int) judgedBranch {
	ctx, s, git := r.Context(), newSite(r, 0, 0), fakegithub.NewBranches("acme/api")
	var (
		entries []ledger.IndexEntry
		failed  []string
	)
	for i := range pushes {
		push, code := git.Push("main", time.Now().Add(time.Duration(i-pushes)*2*time.Second)), http.StatusOK
		if i == 0 || i == pushes-1 {
			code = http.StatusBadGateway
		}
		guid := s.hook.Seed(push, code)
		entries = append(entries, ledger.IndexEntry{GUID: guid, Facts: subject.Of("push", []byte(push.Payload))})
		if code != http.StatusOK {
			failed = append(failed, guid)
		}
	}
	branch := judgedBranch{location: r.database()}
	r.run(s.reconcile(branch.location, "--repo", "acme/api", "--event", "issues")...) // it lists the log, and judges no push
	var err error
	branch.ledger, err = ledger.Open(ctx, branch.location)
	want.NoError(r, err)
	r.Cleanup(func() { want.NoError(r, branch.ledger.Close()) })
	want.NoError(r, branch.ledger.Index(ctx, entries...))
	branch.failed, err = branch.ledger.Deliveries(ctx, failed)
	want.NoError(r, err)
	slices.SortFunc(branch.failed, ledger.CompareAge)
	branch.inquiry = ledger.Inquiry{Logs: []ledger.HookLog{{HookID: branch.failed[0].HookID}}, Now: ledger.Now()}
	return branch
}

func (j judgedBranch) timeToJudge(r rig, which int) time.Duration {
	d := j.failed[which]
	return median(501, func() time.Duration {
		return timed(func() {
			answers, err := j.ledger.JudgeStaleness(r.Context(), j.inquiry, []ledger.Delivery{d})
			want.NoError(r, err)
			want.Equal(r, "it is stale", answers[d.GUID].Later.GUID != "", which == 0)
		})
	})
}
