package console_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/console"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func selectFleet(w *testworld.World) {
	prefix, err := url.Parse(w.Sink.URL)
	w.Must(err)
	w.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{prefix}}
	w.Sink.Always(fakegithub.Down)
}

func TestTheHeadlineSaysWhatIsWrongAndWhy(t *testing.T) {
	situations := []struct {
		name     string
		stage    func(*testworld.World)
		headline string
		why      string
	}{
		{name: "all is well", stage: func(*testworld.World) {}, headline: "Nothing needs a person."},
		{
			name: "a run fails",
			stage: func(w *testworld.World) {
				w.Wait(time.Second)
				w.Must(w.Ledger.RecordRun(w.T.Context(), ledger.LastRun{EndedAt: ledger.Now()}))
				w.Must(w.Ledger.RecordRunError(w.T.Context(), "", ledger.Now(), errors.New("acme/web: list hooks at https://u:HUSH@x.example/HUSH: 404")))
			},
			headline: "A person is needed: the last run failed.",
			why:      "acme/web: list hooks at https://x.example",
		},
		{
			name: "GitHub refuses every request",
			stage: func(w *testworld.World) {
				w.Token = "revoked"
				w.Try(w.T.Context())
			},
			headline: "A person is needed: acme/api hook 103 cannot be read, and the next expiry at GitHub is in 2d23h.",
			why:      "401",
		},
		{
			name:     "no pass has run for hours",
			stage:    func(w *testworld.World) { w.Wait(5 * time.Hour) },
			headline: "A person is needed: no run has ended for 5h, and the next expiry at GitHub is in 2d18h.",
			why:      "Check the CronJob",
		},
		{
			name: "a run was killed before it read a hook",
			stage: func(w *testworld.World) {
				_, err := w.Ledger.SaveHook(w.T.Context(), ledger.Hook{Kind: ledger.RepositoryHook, GitHubID: 7, Name: "acme/new"})
				w.Must(err)
			},
			headline: "A person is needed: no pass has read acme/new hook 7 yet.",
			why:      "goes unseen",
		},
		{
			name: "a delivery has just failed",
			stage: func(w *testworld.World) {
				w.Sink.Always(fakegithub.Down)
				w.Emit(1, fakegithub.Down)
				w.Pass()
			},
			headline: "Nothing needs a person yet, but acme/api hook 103 has 1 delivery pending.",
			why:      "failed to connect to host",
		},
		{
			name: "the smallest of four outages expires first",
			stage: func(w *testworld.World) {
				selectFleet(w)
				for i := range 3 {
					w.Seed(w.GitHub.AddHook(fmt.Sprint("acme/large", i), w.Sink.URL), 30, http.StatusBadGateway, 20*time.Hour)
				}
				w.GitHub.AddHook("acme/small", w.Sink.URL).Seed(fakegithub.Event{At: time.Now().Add(-71*time.Hour - 29*time.Minute)}, http.StatusBadGateway)
				w.Pass()
			},
			headline: "A person is needed for 4 problems, starting with this: acme/small hook 111 is down, and the next expiry at GitHub is in 30m.",
		},
		{
			name: "a whole fleet is down",
			stage: func(w *testworld.World) {
				selectFleet(w)
				for i := range 8 {
					w.Seed(w.GitHub.AddHook(fmt.Sprint("acme/r", i), w.Sink.URL), 2, http.StatusBadGateway, time.Duration(10+i)*time.Hour)
				}
				w.Pass()
			},
			headline: "A person is needed: acme/r7 hook 119 and 7 more hooks are down, and the next expiry at GitHub is in 2d6h.",
			why:      "16 deliveries pending",
		},
	}
	for _, situation := range situations {
		t.Run(situation.name, func(t *testing.T) {
			testworld.Each(t, func(w *testworld.World) {
				w.Pass()
				situation.stage(w)
				page := newReader(w).get("")
				want.Equal(w.T, "the console's headline", page.find(w.T, `<h1>(.*)</h1>`), situation.headline)
				want.Text(w.T, page.text(), situation.why)
				want.NoText(w.T, page.html, "HUSH")

				status, err := view.ReadStatus(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
				w.Must(err)
				var file strings.Builder
				w.Must(report.WriteStatusPage(&file, status))
				want.Text(w.T, file.String(), situation.headline)
			})
		})
	}
}

func TestAProcessThatCannotWorkNeverSaysThatAllIsWell(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Pass()
		r := newReader(w, func(c *console.Config) { c.Unready = func() error { return errors.New("no webhook secret") } })
		want.Text(w.T, r.get("").text(), "this process cannot take webhooks", "no webhook secret")

		closed, err := ledger.Open(w.T.Context(), w.Location)
		w.Must(err)
		r = newReader(w, func(c *console.Config) { c.Ledger = closed })
		want.Text(w.T, r.get("").text(), "All well")
		w.Must(closed.Close())
		page := r.get("")
		want.Equal(w.T, "status", page.status, http.StatusServiceUnavailable)
		want.Text(w.T, page.text(), "State unknown", "The ledger cannot be read")
	})
}

func TestOnlyWhatCannotBeHadIsCalledLost(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
			if a.Header.Get("X-GitHub-Event") == "issues" {
				return fakegithub.Reject
			}
			return fakegithub.Take
		})
		w.Options.MaxRedeliveries = 1
		fail := func() { w.Hook.Seed(fakegithub.Event{Name: "issues.opened"}, http.StatusInternalServerError) }
		others := func() { w.Hook.Seed(fakegithub.Event{}, http.StatusOK) }
		usualRescue := w.Options.RescueAfter
		w.Options.RescueAfter = reconciler.Never
		fail() // never saved
		w.Passes(12*time.Hour, 84*time.Hour, others)
		w.Options.RescueAfter = usualRescue
		fail() // saved
		w.Passes(12*time.Hour, 84*time.Hour, others)
		fail() // exhausted
		w.Passes(time.Hour, 6*time.Hour, others)

		r := newReader(w)
		want.Text(w.T, r.get("hooks/103").text(), "2 recoverable 1 lost")
		want.Text(w.T, r.get("gaps").text(), "Saved, and can be replayed 1", "Still at GitHub 1", "Lost 1")
		want.Text(w.T, r.get("").text(), "has 3 open gaps, and the next expiry at GitHub is in 2d1")
		for _, next := range []string{"replay", "redeliver", "none"} {
			want.Equal(w.T, "rows of "+next, strings.Count(r.get("deliveries?next="+next).html, "<tr data-key"), 1)
		}
	})
}
