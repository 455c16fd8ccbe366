package main

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/hookmend/hookmend/internal/testkit/browser"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// startConsole starts hookmend console, and returns its URL and its sign-in link.
func (s *stage) startConsole(args ...string) (url, link string) {
	process := s.start(append([]string{"console"}, args...)...)
	printed := regexp.MustCompile(`(http://127\.0\.0\.1:\d+/)sign-in\?key=\w+`)
	want.Eventually(s, "the sign-in link", func() bool { return printed.MatchString(process.Stdout.String()) || process.Ended() })
	match := printed.FindStringSubmatch(process.Stdout.String())
	if match == nil {
		s.Fatal(process.Stderr.String())
	}
	return match[1], match[0]
}

// incident is a ledger that only a CronJob writes, after a bad long weekend.
type incident struct {
	file                string
	saved, lost, failed []string // GUIDs, oldest first
	web                 *fakegithub.Hook
}

const incidentConfig = `
defaults: {window: %s, confirm-timeout: 5s}
receivers:
  ci: {repo: acme/api, replay-to: "%s/ci", rescue-after: 1m}
  deploy: {repo: acme/web, rescue-after: never}
  triage: {repo: acme/docs, audit: true, replay-to: "%[2]s/triage"}
`

func (s *stage) stageIncident() incident {
	seed := func(hook *fakegithub.Hook, count int, from, step time.Duration, code int) (guids []string) {
		for i := range count {
			at := time.Now().Add(-from + time.Duration(i)*step)
			payload := fmt.Sprintf(`{"action":"opened","number":%d,"pull_request":{"number":%[1]d,"title":"Cache the build"},"repository":{"full_name":%q}}`,
				i+1, hook.Owner.Name)
			guids = append(guids, hook.Seed(fakegithub.Event{Name: "pull_request.opened", Payload: payload, At: at}, code))
		}
		return guids
	}
	s.sink.Always(fakegithub.Down)
	s.backdate(5 * time.Hour)
	s.github.AddHook("acme/docs", s.sink.URL)
	s.backdate(3 * time.Hour)
	s.github.Repository("acme/docs").SetIssue(9, "opened") // and GitHub drops it
	s.backdate(0)

	in := incident{web: s.github.AddHook("acme/web", s.sink.URL)}
	in.saved = seed(s.hooks[0], 7, 80*time.Hour, time.Minute, http.StatusBadGateway)
	seed(s.hooks[0], 200, 66*time.Hour, 17*time.Minute, http.StatusOK)
	in.failed = seed(s.hooks[0], 24, 8*time.Hour, 17*time.Minute, http.StatusBadGateway)
	in.lost = seed(in.web, 2, 80*time.Hour, time.Minute, http.StatusBadGateway)
	seed(in.web, 3, 71*time.Hour+30*time.Minute, time.Hour, http.StatusBadGateway)

	// A pass with a longer window stands for the one that ran before the oldest deliveries expired.
	for _, window := range []time.Duration{96 * time.Hour, 72 * time.Hour} {
		s.github.Set(func(settings *fakegithub.Settings) { settings.Window = window })
		in.file = s.writeConfig(fmt.Sprintf(incidentConfig, window, s.sink.URL))
		pass := s.start("reconcile", "--config", in.file)
		if code := pass.Wait(); code != 3 {
			s.Fatalf("exit %d: %s%s", code, &pass.Stdout, &pass.Stderr)
		}
	}
	return in
}

func TestAnIncidentInTheConsoleFromTheFirstLookToTheLastGap(t *testing.T) {
	eachStage(t, func(s *stage) {
		tab := browser.Start(s.T)
		in := s.stageIncident()
		url, link := s.startConsole("--config", in.file)

		tab.Open(link)
		want.Text(s, tab.Text("h1"), "A person is needed", fmt.Sprintf("acme/web hook %d is down, and the next expiry at GitHub is in 2", in.web.ID))
		want.Text(s, tab.Text(".problem"), "failed to connect to host")
		want.Text(s, tab.Eval("document.title"), "5 problems")
		tab.CheckLooks("overview")

		lookAround(s, tab, in)
		redeliverTooEarly(s, tab, url)
		s.sink.Always(fakegithub.Take)
		recoverEverything(s, tab, url, in)
		dismissWhatIsLost(s, tab, url, in)

		tab.Open(url)
		want.Equal(s, "the headline", tab.Text("h1"), "Nothing needs a person.")
		want.Text(s, tab.Eval("document.title"), "All well")
		want.Text(s, s.run("gaps"), "No open gaps.")
		tab.CheckLooks("overview all well")
		tab.Follow("nav a", "Actions")
		tab.CheckLooks("actions")
		want.Equal(s, "actions on record", s.count("hookmend_actions WHERE actor LIKE '% (local)' AND ended_at > 0"), 8)
		want.Equal(s, "duplicates", s.took()-s.sink.Count(), 0)
	})
}

func lookAround(s *stage, tab *browser.Tab, in incident) {
	tab.Follow("#receivers a", "ci")
	tab.CheckLooks("receiver")
	tab.Follow("#hooks a", "acme/api")
	want.Equal(s, "the figures", tab.Text("#totals"), "200 delivered 0 recovered 24 pending 7 recoverable 0 lost")
	tab.CheckLooks("hook")

	tab.Follow("#outages a", "")
	want.Equal(s, "the outage's deliveries", tab.Eval(`document.querySelectorAll("#list tbody tr").length`), "24")
	tab.CheckLooks("deliveries")

	tab.Follow("nav a", "Hooks")
	tab.CheckLooks("hooks")
	tab.Follow("#hooks a", "acme/api")
	tab.Eval(`document.querySelector(".chart [tabindex='0']").focus()`)
	tab.Type(kb.ArrowLeft + kb.ArrowLeft + kb.ArrowLeft)
	bar := tab.Eval("document.activeElement.textContent")
	tab.Enter("")
	want.Text(s, bar, tab.Eval(`document.querySelectorAll("#list tbody tr").length`)+" pending")

	tab.Follow("nav a", "Overview")
	tab.Type("/")
	tab.Enter("https://github.com/acme/api/pull/3/files")
	tab.Sees("subject: acme/api#3")
	tab.Follow("#list a", in.saved[2])
	tab.Sees("First attempt", "hookmend holds its payload", "Cache the build")
	tab.CheckLooks("delivery")
}

func redeliverTooEarly(s *stage, tab *browser.Tab, url string) {
	tab.Open(url + "receivers/ci")
	tab.Follow(".button", "Redeliver pending")
	tab.Sees("Redeliver 24 deliveries?", "Replay those first")
	before := s.count("hookmend_requests")
	tab.Follow("button", "Redeliver")
	tab.Sees("failed", "0 of 24 got through", "the rest were held back")
	want.Between(s, "requests to a receiver that is down", s.count("hookmend_requests")-before, 1, 3)
}

func recoverEverything(s *stage, tab *browser.Tab, url string, in incident) {
	tab.Open(url + "gaps")
	tab.Sees("10 open gaps", "Saved, and can be replayed 7", "Lost 2", "Never sent, and can be rebuilt 1")
	tab.CheckLooks("gaps")
	tab.Follow(".next-replay .button", "Replay")
	tab.Sees("Replay 7 deliveries?")
	want.Equal(s, "sent before the yes", s.sink.Count(), 0)
	tab.CheckLooks("confirm")
	tab.Follow("button", "Replay")
	tab.Sees("finished", "7 of 7 got through")
	tab.CheckLooks("action")
	want.Equal(s, "replayed", s.count("hookmend_deliveries WHERE proof = 'replay'"), 7)

	tab.Open(url + "receivers/ci")
	want.Text(s, tab.Text("#totals"), "7 recovered 24 pending 0 recoverable")
	tab.Follow("#totals a", "pending")
	tab.Follow(".button", "Redeliver")
	want.NoText(s, tab.Text("main"), "Replay those first")
	tab.Follow("button", "Redeliver")
	tab.Sees("finished", "24 of 24 got through")
	want.Equal(s, "what the receiver holds, in order", s.sink.Stored(), slices.Concat(in.saved, in.failed))

	tab.Open(url + "deliveries?state=pending")
	tab.Follow(".button", "Redeliver")
	tab.Follow("button", "Redeliver")
	tab.Sees("finished", "3 of 3 got through")
	want.Equal(s, "unsettled", s.count("hookmend_deliveries WHERE settled_at = 0"), len(in.lost))

	tab.Open(url + "gaps")
	tab.Follow(".button", "Rebuild")
	tab.Follow("button", "Rebuild")
	tab.Sees("finished", "1 of 1 got through")
	want.Equal(s, "rebuilt", s.count("hookmend_facts WHERE status = 'rebuilt'"), 1)
}

func dismissWhatIsLost(s *stage, tab *browser.Tab, url string, in incident) {
	const dismissed = "hookmend_deliveries WHERE dismissed_at > 0"
	dismiss := func(note string) {
		tab.Open(url + "gaps")
		tab.Follow(".next-none .button", "Dismiss")
		tab.Sees("Dismiss 2 deliveries?", "Dismissing is giving up")
		tab.Enter(note)
		tab.Sees("finished", "2 dismissed")
		want.Equal(s, "dismissed with the note", testdb.Count(s, s.location, "SELECT count(*) FROM "+dismissed+" AND note = '"+note+"'"), 2)
	}
	dismiss("by mistake")
	tab.Follow(".button", "Undo")
	tab.Follow("button", "Undo")
	tab.Sees("finished", "2 taken back")
	want.Equal(s, "dismissed after the undo", s.count(dismissed), 0)
	dismiss("deployed by hand")
	tab.Open(url + "deliveries/" + in.lost[0])
	tab.Sees("Note: deployed by hand", "What people did", "Undo 2 dismissals")
}
