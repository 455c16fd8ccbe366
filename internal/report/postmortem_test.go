package report_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func postmortemOf(w *testworld.World, query view.PostmortemQuery) (view.Postmortem, string) {
	postmortem, err := view.ReadPostmortem(w.T.Context(), w.Ledger, query, ledger.Now())
	w.Must(err)
	var markdown strings.Builder
	w.Must(report.Write(&markdown, report.Postmortem(postmortem), false, &report.Page{}))
	return postmortem, markdown.String()
}

func addRepository(w *testworld.World, name, url string) *fakegithub.Hook {
	w.Options.Scope.Owners = append(w.Options.Scope.Owners, ghapi.Owner{Account: "acme", Repository: name})
	return w.GitHub.AddHook("acme/"+name, url)
}

func pullRequestEvent(action string, number int) fakegithub.Event {
	payload := fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},"pull_request":{"number":%d,"state":"open"}}`, action, number)
	return fakegithub.Event{Name: "pull_request." + action, Payload: payload}
}

func TestThePostmortemInTheDocsIsRealOutput(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		web := addRepository(w, "web", w.Sink.URL)
		apiGit, webGit := fakegithub.NewBranches("acme/api"), fakegithub.NewBranches("acme/web")
		since := ledger.Now()
		w.Wait(47 * time.Minute)

		w.Sink.Always(fakegithub.Down)
		for i, branch := range []string{"main", "fix/login", "main", "main"} {
			w.Hook.Emit(apiGit.MoveTo(branch, fmt.Sprintf("%.20x", sha256.Sum256([]byte{byte(i)})), time.Now()).Changing("api/server.go"))
			w.Wait(13 * time.Minute)
			web.Emit(webGit.Push("main", time.Now()))
			w.Wait(17 * time.Minute)
		}
		w.Hook.Emit(pullRequestEvent("opened", 42))
		refused := w.Hook.Emit(pullRequestEvent("labeled", 57))
		w.Passes(time.Hour, time.Hour, nil)
		web.Emit(webGit.Push("hotfix", time.Now()))
		w.Wait(4 * time.Minute)

		w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
			if a.GUID == refused {
				return fakegithub.Reject
			}
			return fakegithub.Take
		})
		w.Hook.Emit(apiGit.MoveTo("main", strings.Repeat("9e4c1b7f", 5), time.Now()).Changing("README.md"))
		w.Passes(10*time.Minute, time.Hour, nil)

		_, markdown := postmortemOf(w, view.PostmortemQuery{Since: since, Until: since.Add(4 * time.Hour)})
		markdown = strings.ReplaceAll(markdown, w.Sink.URL, "https://ci.example.com/github")
		markdown = strings.ReplaceAll(markdown, " --api-url "+w.GitHub.URL, "")
		w.T.Log("\n" + markdown)
		docs, err := os.ReadFile("../../docs/reference/report.md")
		w.Must(err)
		want.Text(w.T, string(docs), markdown)
	})
}

func TestHooksOfOneURLShareAnOutageAndShortOnesCount(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		web, other := addRepository(w, "web", w.Sink.URL), addRepository(w, "docs", w.Sink.URL+"/other")
		w.Options.Filter.SkipEvents = []string{"star"}
		since := ledger.Now()
		seed := func(hook *fakegithub.Hook, event string, code int, thenWait time.Duration) {
			hook.Seed(fakegithub.Event{Name: event}, code)
			w.Wait(thenWait)
		}
		seed(w.Hook, "push", http.StatusBadGateway, time.Hour)
		seed(web, "star.created", http.StatusBadGateway, time.Hour) // this hook is silent from here on
		seed(other, "push", http.StatusInternalServerError, time.Hour)
		seed(w.Hook, "push", http.StatusBadGateway, time.Minute)
		seed(w.Hook, "push", http.StatusOK, 2*time.Hour)
		seed(w.Hook, "push", http.StatusInternalServerError, time.Minute)
		seed(w.Hook, "push", http.StatusOK, time.Hour)
		w.Pass()

		all, markdown := postmortemOf(w, view.PostmortemQuery{Since: since})
		var fates []view.Fates
		for _, outage := range all.Outages {
			fates = append(fates, outage.Fates)
		}
		single := view.Fates{Failed: 1, Redelivered: 1}
		want.Equal(w.T, "outages", fates, []view.Fates{{Failed: 3, Redelivered: 2, Skipped: 1}, single, single})
		want.Equal(w.T, "unknown subjects", all.UnknownSubjects, view.UnknownSubjects{})
		want.Text(w.T, markdown, "| 1 | 2026-03-10 12:00:00 UTC | 3h | 3 | 2 | 1 | 0 |", "Nothing has got through since for `acme/web hook")

		_, markdown = postmortemOf(w, view.PostmortemQuery{Since: since, Repositories: []string{"ACME/web"}})
		want.Text(w.T, markdown, "1 delivery failed in 1 outage")
		want.NoText(w.T, markdown, "acme/api", "acme/docs")

		_, markdown = postmortemOf(w, view.PostmortemQuery{Since: since.Add(30 * time.Minute), Until: since.Add(90 * time.Minute)})
		want.Text(w.T, markdown, "1 delivery failed in 1 outage", "It began before", "It went on after")
	})
}

func TestAFlappingReceiverHasOneOutageOfManyBatches(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		since := ledger.Now()
		w.Sink.Always(fakegithub.Down)
		for range 3 {
			for i := range 800 { // all in one instant
				guid := w.Hook.Seed(fakegithub.Event{}, http.StatusBadGateway)
				if i%2 == 0 {
					w.Hook.Seed(fakegithub.Event{GUID: guid}, http.StatusOK)
				}
			}
			w.Wait(5 * time.Minute)
		}
		w.Pass(func(o *reconciler.Options) { o.Filter.SkipEvents = []string{"push"} })
		all, _ := postmortemOf(w, view.PostmortemQuery{Since: since})
		want.Equal(w.T, "outages", len(all.Outages), 1)
		want.Equal(w.T, "fates", all.Totals, view.Fates{Failed: 2400, Redelivered: 1200, Skipped: 1200})
	})
}

func TestAPostmortemTellsOfGapsAndOfWhatWasNeverRead(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		since := ledger.Now()
		w.Incident(2 * time.Hour)
		gaps, err := view.ReadGaps(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
		w.Must(err)
		all, markdown := postmortemOf(w, view.PostmortemQuery{Since: since})
		want.Equal(w.T, "open gaps, with the blind one", all.Totals.Gaps+1, len(gaps.Gaps))
		want.Text(w.T, markdown, "**Still missing: ", "open gaps", "none yet", "This report is incomplete",
			"GitHub dropped the log before any pass read it", "the hook was disabled")
		want.NoText(w.T, markdown, "no pass has read")

		w.Wait(2 * time.Hour)
		_, markdown = postmortemOf(w, view.PostmortemQuery{Since: ledger.Now().Add(-time.Hour)})
		want.Text(w.T, markdown, "shows no failed delivery", "This report is incomplete", "no pass has read this part of the log")
	})
}

func TestBranchNamesStayTextInMarkdown(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		spans := map[string]string{
			"a|b*<img>":         "`a|b*<img>`",
			"@acme/everyone":    "`@acme/everyone`",
			"`@acme/all":        "`` `@acme/all ``",
			"x``![](//e.test)`": "``` x``![](//e.test)` ```",
			"left\u202eright":   "`leftright`",
		}
		since := ledger.Now()
		git := fakegithub.NewBranches("acme/api")
		w.Sink.Always(fakegithub.Down)
		for branch := range spans {
			w.Hook.Emit(git.Push(branch, time.Now()))
		}
		w.Passes(2*time.Hour, 2*time.Hour, nil)
		_, markdown := postmortemOf(w, view.PostmortemQuery{Since: since})
		for _, span := range spans {
			want.Text(w.T, markdown, "\n  - branch "+span+": 1 pending\n")
		}
	})
}

func TestAPostmortemNamesTheRepositoriesOfAnOrganizationsHook(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		hook := w.GitHub.AddHook("acme", w.Sink.URL)
		w.Options.Scope.Owners = []ghapi.Owner{{Account: "acme"}}
		since := ledger.Now()
		w.Sink.Always(fakegithub.Down)
		hook.Emit(fakegithub.Event{Repository: "acme/web"})
		hook.Emit(fakegithub.Event{Repository: "acme/docs"})
		w.Passes(time.Minute, time.Minute, nil)
		query := view.PostmortemQuery{Since: since, Repositories: []string{"acme/web"}}
		_, markdown := postmortemOf(w, query)
		want.Text(w.T, markdown, "- `acme/web`: 1 pending")
		want.NoText(w.T, markdown, "acme/docs")

		testdb.Exec(w.T, w.Location, "DELETE FROM hookmend_repositories", "DELETE FROM hookmend_subjects")
		_, markdown = postmortemOf(w, query)
		want.Text(w.T, markdown, "the name of their repository is unknown: 2 failed deliveries")
	})
}

func TestALongListOfBranchesSaysWhatItLeavesOut(t *testing.T) {
	repository := &view.AffectedRepository{Name: "acme/api", Fates: view.Fates{Failed: 212, Pending: 212}, Unlisted: 7}
	for i := range 205 {
		branch := &view.AffectedSubject{Kind: view.AffectedBranch, Name: fmt.Sprint("b", i), Fates: view.Fates{Failed: 1, Pending: 1}}
		repository.Subjects = append(repository.Subjects, branch)
	}
	postmortem := report.Postmortem{Outages: []*view.Outage{{Repositories: []*view.AffectedRepository{repository}}}}
	var markdown strings.Builder
	want.NoError(t, report.Write(&markdown, postmortem, false, &report.Page{}))
	want.Text(t, markdown.String(), "`b199`", "5 more subjects, which `--json` lists", "7 deliveries about more subjects than fit")
	want.NoText(t, markdown.String(), "`b200`", "other things")
}

func TestAPostmortemTellsOfAHookThatWasDisabledAndIsActiveAgain(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		since := ledger.Now()
		for _, isDisabled := range []bool{false, true, false} {
			w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Disabled = isDisabled })
			w.Passes(time.Hour, 2*time.Hour, nil)
		}
		all, markdown := postmortemOf(w, view.PostmortemQuery{Since: since})
		want.Text(w.T, markdown, "This report is incomplete", "the hook was disabled")
		want.Equal(w.T, "when", all.BlindSpots[0].Range, ledger.Range{From: since.Add(3 * time.Hour), To: since.Add(5 * time.Hour)})
	})
}
