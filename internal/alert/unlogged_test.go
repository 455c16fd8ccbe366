package alert_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestAnUnloggedGapIsToldWithItsSubjectAndResolvesOnceClosed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		paging(t, location, func(p *pager) {
			hookID := p.Pass().Hook.ID
			uncertain := testworld.UnloggedIssue(hookID, 1, time.Hour)
			uncertain.Status = ledger.FactUncertain
			p.AddFacts(uncertain)
			p.expect(time.Minute)

			issue := testworld.UnloggedIssue(hookID, 2, time.Hour)
			p.AddFacts(issue)
			first := p.expect(time.Minute, "gap firing")[0]
			want.Text(p.T, first.Text, "1 open gap", "1 unlogged event", "issues.opened of acme/api#2", issue.URL)
			want.NoText(p.T, first.Text, "Payloads saved")
			want.Equal(p.T, "the cure", first.Next, "hookmend replay --hook 103 --gaps --rebuilt --to RECEIVER_URL")
			want.Equal(p.T, "deliveries and unlogged gaps", []int{first.Count, first.UnloggedGaps}, []int{0, 1})
			p.expect(time.Minute)

			forgotten := testworld.UnloggedIssue(hookID, 3, time.Hour)
			forgotten.Obstacle = ledger.ObstacleForgotten
			p.AddFacts(forgotten)
			second := p.expect(time.Minute, "gap firing")[0]
			want.Text(p.T, second.Text, "2 open gaps", "cannot be rebuilt, because GitHub no longer has it")
			want.Equal(p.T, "the next command", second.Next, "hookmend gaps")

			for _, fact := range []ledger.Fact{issue, forgotten} {
				fact.Status = ledger.FactSuperseded
				p.Must(p.Ledger.UpdateFacts(p.T.Context(), ledger.FactChange{Fact: fact, Had: ledger.FactMissing}))
			}
			p.expect(time.Minute, "gap resolved")
		})
	})
}
