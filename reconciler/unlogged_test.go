package reconciler_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestUnloggedGapsCountInAStanding(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		t, hook := w.T, w.Pass().Hook
		issue := func(number int) ledger.Fact {
			return testworld.UnloggedIssue(hook.ID, number, time.Duration(number)*time.Hour)
		}
		dismissed, uncertain, rebuilt := issue(3), issue(4), issue(5)
		dismissed.DismissedAt = ledger.Now()
		uncertain.Status = ledger.FactUncertain
		rebuilt.Status = ledger.FactRebuilt
		w.AddFacts(issue(2), issue(10), issue(30), dismissed, uncertain, rebuilt)
		w.Must(w.Ledger.Dismiss(t.Context(), ledger.Dismissal{Before: ledger.Now().Add(-20 * time.Hour)}, ledger.Now()))

		standing, err := reconciler.Survey(t.Context(), w.Ledger, hook, ledger.Now(), nil)
		w.Must(err)
		want.Equal(t, "the gaps", standing.Unlogged.GUIDs, []string{"fact-10", "fact-2"})
		want.Equal(t, "their events", standing.Unlogged.Events.String(), "2 issues")
		want.Equal(t, "the newest gap", standing.NewestGap, ledger.Now())
		totals, err := w.Ledger.Totals(t.Context(), []ledger.Hook{hook}, ledger.Now())
		w.Must(err)
		want.Equal(t, "the total", totals[0].Gaps, 2)

		sixHoursAgo := time.Now().Add(-6 * time.Hour)
		for _, pass := range []struct {
			name   string
			change func(*reconciler.Options)
			gaps   []string
		}{
			{"a pass", func(*reconciler.Options) {}, []string{"fact-10", "fact-2"}},
			{"a dry run", func(o *reconciler.Options) { o.DryRun = true }, []string{"fact-10", "fact-2"}},
			{"--since", func(o *reconciler.Options) { o.Since = sixHoursAgo }, []string{"fact-2"}},
			{"--until", func(o *reconciler.Options) { o.Until = sixHoursAgo }, []string{"fact-10"}},
			{"--skip-event", func(o *reconciler.Options) { o.Filter.SkipEvents = []string{"issues"} }, nil},
		} {
			report := w.Pass(pass.change)
			want.Equal(t, "the gaps of "+pass.name, report.Unlogged.GUIDs, pass.gaps)
			want.Equal(t, "the count of "+pass.name, report.Gaps(), len(pass.gaps))
		}
	})
}
