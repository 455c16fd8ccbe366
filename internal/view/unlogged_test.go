package view_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// seedFacts stores a fact of each sort. Fact N happened N hours ago, and only 1 and 2 are open gaps.
func seedFacts(w *testworld.World) ledger.Hook {
	hook := w.Pass().Hook
	for i, change := range []func(*ledger.Fact){
		func(*ledger.Fact) {},
		func(f *ledger.Fact) {
			f.Event, f.Action, f.Obstacle = "issue_comment", "created", ledger.ObstacleEdited
		},
		func(f *ledger.Fact) { f.Status, f.ClosedAt = ledger.FactRebuilt, ledger.Now() },
		func(f *ledger.Fact) { f.Status, f.OtherGUID = ledger.FactSuperseded, "later" },
		func(f *ledger.Fact) { f.Status, f.Obstacle = ledger.FactOutdated, ledger.ObstacleReversed },
		func(f *ledger.Fact) { f.DismissedAt, f.Note = ledger.Now(), "done by hand" },
		func(f *ledger.Fact) { f.Status = ledger.FactUncertain },
		func(f *ledger.Fact) { f.Status, f.OtherGUID, f.OpenedAt = ledger.FactMatched, "real", 0 },
	} {
		fact := testworld.UnloggedIssue(hook.ID, i+1, time.Duration(i+1)*time.Hour)
		change(&fact)
		w.AddFacts(fact)
	}
	rebuilt := ledger.Event{Source: ledger.SourceOf(hook.Kind, hook.GitHubID), GUID: "fact-3", Event: "issues", ReceivedAt: ledger.Now(), Body: []byte("{}")}
	rebuilt.HookID = hook.GitHubID
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: rebuilt}}))
	return hook
}

func gapsAndIDs(w *testworld.World) (gaps []view.Gap, ids []string) {
	found, err := view.ReadGaps(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	for _, gap := range found.Gaps {
		ids = append(ids, gap.ID)
	}
	return found.Gaps, ids
}

func TestGapsHaveUnloggedEventsAndKeepUncertainOnesUnderTheirBlindGap(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		hook, now := seedFacts(w), ledger.Now()
		blind := ledger.BlindGap{HookID: hook.ID, Range: ledger.Range{From: now.Add(-9 * time.Hour), To: now.Add(-6 * time.Hour)}, OpenedAt: now}
		w.Must(w.Ledger.SaveBlindGap(w.T.Context(), blind))

		gaps, ids := gapsAndIDs(w)
		want.Equal(w.T, "the gaps", ids, []string{blind.ID(), "fact-2", "fact-1"})
		want.Equal(w.T, "uncertain events", len(gaps[0].Uncertain), 1)
		want.Equal(w.T, "the uncertain event", gaps[0].Uncertain[0].GUID, "fact-7")
		want.Text(w.T, gaps[1].Reason, "the comment has been edited")
		want.Equal(w.T, "the cure of an edited comment", gaps[1].Cure, "dismiss fact-2")
		want.Equal(w.T, "the cure", gaps[2].Cure, "replay fact-1 --rebuilt --to RECEIVER_URL")
		want.Equal(w.T, "the subject", gaps[2].Subject, "acme/api#1")
		want.Equal(w.T, "the link", gaps[2].URL, "https://github.example/acme/api/issues/1")
	})
}

func TestOnlyAWebURLBecomesALink(t *testing.T) {
	for stored, wanted := range map[string]string{
		"https://github.example/a/b/issues/1#issuecomment-2": "https://github.example/a/b/issues/1#issuecomment-2",
		"http://github.example/a b>?q=<b> |\x1b":             "http://github.example/a%20b%3E?q=%3Cb%3E%20%7C",
		"javascript:alert(1)":                                "",
		"//github.example/a":                                 "",
		"https://github.example@other.example/":              "",
	} {
		want.Equal(t, stored, view.AuditedEventOf(ledger.Fact{URL: stored}, ledger.Dismissal{}).URL, wanted)
	}
}

func TestStatusMetricsAndPostmortemCountUnloggedEvents(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		seedFacts(w)
		ctx, now := w.T.Context(), ledger.Now()

		status, err := view.ReadStatus(ctx, w.Ledger, view.Scope{}, now)
		w.Must(err)
		h := status.Hooks[0]
		want.Equal(w.T, "health", h.Health, view.HealthGap)
		want.Equal(w.T, "totals", status.Totals.Amounts, view.Amounts{Recovered: 1, Unlogged: 2, Recoverable: 1})
		want.Equal(w.T, "gaps, listed gaps, skipped and dismissed", []int{h.Gaps, len(h.OpenGaps), h.Skipped, h.Dismissed}, []int{2, 2, 2, 1})
		want.Equal(w.T, "the last hour", h.Timeline[view.TimelineSteps-1].Unlogged, 1)

		fleet, err := view.ReadFleet(ctx, w.Ledger, view.Scope{}, now)
		w.Must(err)
		want.Equal(w.T, "the metric of open gaps", fleet.Hooks[0].Gaps, 2)

		postmortem, err := view.ReadPostmortem(ctx, w.Ledger, view.PostmortemQuery{Since: now.Add(-24 * time.Hour), Until: now.Add(-90 * time.Minute)}, now)
		w.Must(err)
		u := postmortem.Unlogged
		want.Equal(w.T, "the counts", []int{u.Count, u.Gaps, u.Rebuilt, u.Superseded, u.Skipped, u.Dismissed}, []int{5, 1, 1, 1, 1, 1})
		want.Equal(w.T, "the first event", u.Events[0].GUID, "fact-2")
	})
}

func TestExplainTellsWhatBecameOfAFact(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		scope := view.Scope{HookIDs: []int64{seedFacts(w).GitHubID}}
		for guid, reason := range map[string]string{
			"fact-1": "no delivery of it can be found", "fact-3": "took a rebuilt event", "fact-4": "superseded by later",
			"fact-5": "reopened or closed again", "fact-6": "done by hand", "fact-7": "may have arrived", "fact-8": "the delivery real",
		} {
			explanation, err := view.Explain(w.T.Context(), w.Ledger, scope, guid, ledger.Now())
			w.Must(err)
			want.Text(w.T, explanation.Audit[0].Reason, reason)
			want.Equal(w.T, guid+" is a gap", explanation.Audit[0].Gap == ledger.Unlogged, guid == "fact-1")
			want.Equal(w.T, guid+" has a receipt", len(explanation.Receipts) == 1, guid == "fact-3")
		}
	})
}

func TestEachFormOfDismissCoversUnloggedGapsAndCanBeUndone(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		scope := view.Scope{HookIDs: []int64{seedFacts(w).GitHubID}}
		before := time.Now().Add(-90 * time.Minute)
		for _, form := range []struct {
			name         string
			request      act.DismissRequest
			counted      int
			left, undone []string
		}{
			{"ids", act.DismissRequest{IDs: []string{"fact-1", "fact-3", "fact-8"}}, 1, []string{"fact-2"}, []string{"fact-2", "fact-1"}},
			{"--before", act.DismissRequest{Before: before}, 0, []string{"fact-1"}, []string{"fact-2", "fact-1"}},
			// The next two also take back the dismissal of fact-6.
			{"--gaps", act.DismissRequest{AllGaps: true}, 2, nil, []string{"fact-6", "fact-2", "fact-1"}},
			{"--before --hook", act.DismissRequest{Before: before, Scope: scope}, 3, []string{"fact-1"}, []string{"fact-6", "fact-2", "fact-1"}},
		} {
			dismissed, err := act.Dismiss(w.T.Context(), w.Ledger, form.request, ledger.Now())
			w.Must(err)
			want.Equal(w.T, "the count of "+form.name, dismissed.Unlogged, form.counted)
			_, ids := gapsAndIDs(w)
			want.Equal(w.T, "the gaps after "+form.name, ids, form.left)

			_, err = act.Undismiss(w.T.Context(), w.Ledger, form.request, ledger.Now())
			w.Must(err)
			_, ids = gapsAndIDs(w)
			want.Equal(w.T, "the gaps after undoing "+form.name, ids, form.undone)
		}
	})
}

func TestDeliveriesFilterUnloggedEventsAndListARebuiltOneOnce(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		hook, now := seedFacts(w), ledger.Now()
		const all = "fact-1 fact-2 fact-3 fact-4 fact-5 fact-6"
		for _, c := range []struct {
			query  view.DeliveryQuery
			wanted string
		}{
			{view.DeliveryQuery{}, all},
			{view.DeliveryQuery{HookIDs: []int64{hook.GitHubID}, Repositories: []string{"ACME/api"}}, all},
			{view.DeliveryQuery{Repositories: []string{"acme/web"}}, ""},
			{view.DeliveryQuery{States: []ledger.State{ledger.StateGap}}, "fact-1 fact-2"},
			{view.DeliveryQuery{States: []ledger.State{ledger.StateRecovered}}, "fact-3"},
			{view.DeliveryQuery{States: []ledger.State{ledger.StateSkipped}}, "fact-4 fact-5"},
			{view.DeliveryQuery{States: []ledger.State{ledger.StateDismissed}}, "fact-6"},
			{view.DeliveryQuery{States: []ledger.State{ledger.StateDelivered, ledger.StatePending}}, ""},
			{view.DeliveryQuery{Events: []string{"issue_comment.created"}}, "fact-2"},
			{view.DeliveryQuery{Subject: "Acme/api#4"}, "fact-4"},
			{view.DeliveryQuery{Since: now.Add(-3 * time.Hour), Until: now.Add(-time.Hour) - 1}, "fact-2 fact-3"},
		} {
			want.Equal(w.T, fmt.Sprintf("%+v", c.query), listedGUIDs(pageThrough(w, prepareList(w, c.query), 2)), c.wanted)
		}
	})
}

func TestManyUnloggedEventsOfOneMomentAreEachListedOnce(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Hook.Seed(fakegithub.Event{At: time.Now().Add(-time.Hour)}, 200)
		hook := w.Pass().Hook
		many := make([]ledger.Fact, 510) // more than one query reads
		for i := range many {
			many[i] = testworld.UnloggedIssue(hook.ID, i+1, time.Hour)
		}
		w.AddFacts(many...)

		listed := pageThrough(w, prepareList(w, view.DeliveryQuery{}), 70)
		distinct := map[string]bool{}
		for _, d := range listed {
			distinct[d.GUID] = true
		}
		want.Equal(w.T, "rows, and distinct rows", []int{len(listed), len(distinct)}, []int{len(many) + 1, len(many) + 1})
		gaps, _ := gapsAndIDs(w)
		want.Equal(w.T, "gaps", len(gaps), len(many))
	})
}
