package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// These paths are shaped like those of Discord's and Slack's hooks. Every secret in them has HUSH in it.
const (
	discordPath = "/api/webhooks/123456789012345678/HUSH-aB3_dE5fG7hJ9kL1mN3pQ5rS7tU9/github"
	rotatedPath = "/api/webhooks/123456789012345678/HUSH-zY8_xW6vU4tS2rQ0pN8mL6kJ4hG2/github"
	slackPath   = "/services/T024BE7LD/B024BE7LE/HUSHshort123"
)

// digest matches what the ledger keeps of a secret. A weak secret could be guessed from it, so it is not shown either.
var digest = regexp.MustCompile(`…[0-9a-f]{8}`)

// output returns all that a command prints, however it ends.
func (s *stage) output(args ...string) string {
	p := s.start(args...)
	p.Wait()
	return p.Stdout.String() + p.Stderr.String()
}

func TestTheSecretInAURLsPathReachesNoOutputAndNoTable(t *testing.T) {
	eachStage(t, func(s *stage) {
		hook := s.hooks[0]
		hook.PointAt(s.sink.URL + discordPath)
		s.github.AddHook("acme/api", s.sink.URL+slackPath)
		page := "Cannot POST " + discordPath + " or " + slackPath + " with ghs_1234_eyJhbGciOi.eyJpc3MiOiHUSH.HUSH-signature"
		s.sink.Always(fakegithub.Reply{Code: http.StatusInternalServerError, Body: page})
		var guid string
		for i := range 5 {
			guid = hook.Seed(fakegithub.Event{At: time.Now().Add(time.Duration(i-70) * time.Hour), Response: page}, http.StatusInternalServerError)
		}
		// It has no usual hook yet, so it lists both.
		shown := s.output("reconcile", "acme/api")

		file := s.writeConfig(fmt.Sprintf(`
receivers:
  chat: {repo: acme/api, hook-url: "%[1]s%[2]s", replay-to: "%[1]s%[2]s", alert-webhook-url: "%[1]s%[3]s", heartbeat-url: "%[1]s%[3]s"}
destinations:
  app: {url: "%[1]s%[2]s", schedule: [10ms]}`, s.sink.URL, discordPath, slackPath))
		folder := s.TempDir()
		for _, command := range []string{
			"reconcile --config FILE --dry-run", "reconcile --config FILE --metrics-file FOLDER/metrics", "reconcile --config FILE --json",
			"doctor --config FILE --test-alert", "status", "status --json", "status --html FOLDER/status.html", "deliveries --json --details", "gaps --json",
			"explain GUID", "explain GUID --json", "report --since 4d", "report --since 4d --json", "replay GUID --to TO", "replay GUID --to TO --json", "outbox --json",
		} {
			shown += s.output(strings.Fields(strings.NewReplacer("FILE", file, "FOLDER", folder, "GUID", guid, "TO", s.sink.URL+discordPath).Replace(command))...)
		}
		for _, name := range []string{"metrics", "status.html"} {
			content, err := os.ReadFile(filepath.Join(folder, name))
			want.NoError(s, err)
			shown += string(content)
		}

		serve := s.serve("127.0.0.1:0", "--config", file)
		hook.Emit(fakegithub.Event{})
		want.Eventually(s, "a failed forward", func() bool { return s.count("hookmend_tries WHERE destination = 'app'") > 0 })
		for _, path := range []string{"/", "/hooks", fmt.Sprint("/hooks/", hook.ID), "/receivers/chat", "/deliveries/" + url.PathEscape(guid), "/destination?name=app", "/metrics"} {
			code, body := get(s, serve.AdminURL+path, "")
			want.Equal(s, path, code, http.StatusOK)
			shown += body
		}
		shown += s.output("outbox") + serve.Stderr.String()

		want.Text(s, shown, s.sink.URL+"/api/webhooks/…/…/github", s.sink.URL+"/services/T024BE7LD/B024BE7LE/…", "Cannot POST")
		for line := range strings.Lines(shown + testdb.Dump(s, s.location)) {
			want.NoText(s, line, "HUSH")
		}
		want.Equal(s, "digests shown", digest.FindAllString(shown, -1), nil)
		want.Between(s, "alerts that name the hook", s.count(`hookmend_outbox WHERE body LIKE '%/api/webhooks/…/…/github%'`), 1, 10)
	})
}

func TestURLsThatDifferOnlyInTheirSecretAreDifferent(t *testing.T) {
	eachStage(t, func(s *stage) {
		first, second := s.hooks[0], s.github.AddHook("acme/web", s.sink.URL+rotatedPath)
		first.PointAt(s.sink.URL + discordPath)
		for _, hook := range []*fakegithub.Hook{first, second} {
			hook.Seed(fakegithub.Event{At: time.Now().Add(-time.Hour)}, http.StatusBadGateway)
		}

		// The second run chooses among the listings that the first one kept.
		for range 2 {
			summary := s.run("reconcile", "--org-repos", "acme", "--hook-url", s.sink.URL+strings.TrimSuffix(discordPath, "github"))
			want.Text(s, summary, "acme/api")
			want.NoText(s, summary, "acme/web")
		}
		want.Text(s, s.output("reconcile", "acme/api", "--hook-url", s.sink.URL+"/api/webhooks/…/…/github"), "the real URL")
		want.Text(s, s.output("reconcile", "acme/api", "acme/web", "--replay-to", s.sink.URL), "deliver to different ones")
		want.Equal(s, "outages", strings.Count(s.run("report", "--since", "1d"), "## Outage "), 2)

		const changed = "hookmend_hooks WHERE url_changed_at > 0"
		want.Equal(s, "changes of URL", s.count(changed), 0)
		first.PointAt(s.sink.URL + rotatedPath)
		s.run("reconcile", "acme/api")
		want.Equal(s, "changes of URL after a new secret", s.count(changed), 1)
	})
}

func TestAnUpgradeMasksWhatAReleaseStored(t *testing.T) {
	for _, release := range []compat.Release{compat.First, compat.Previous} {
		released := release.Build(t)
		testdb.Each(t, func(t *testing.T, location string) {
			s := newStage(t, location)
			s.hooks[0].PointAt(s.sink.URL + discordPath)
			s.github.AddHook("acme/api", s.sink.URL+slackPath)
			s.sink.Always(fakegithub.Down)
			for i := range 5 {
				page := "no answer from " + slackPath + " with ghs_1234_eyJhbGciOiJFUzI1NiJ9.eyJpc3MiOiJ9.HUSH"
				page = []string{page, `postgres:\/\/app:HUSH@db\/app`, "https%3A%2F%2Fci.example%2FHUSH"}[i%3]
				s.hooks[0].Seed(fakegithub.Event{At: time.Now().Add(time.Duration(i-70) * time.Hour), Response: page}, http.StatusBadGateway)
			}
			// The alert stays in the outbox, since nothing takes it.
			reconcile := []string{"reconcile", "--repo", "acme/api", "--hook-url", s.sink.URL + discordPath}
			present := s.hookmend
			s.hookmend = released.With(slices.Concat(present.Env, []string{"HOOKMEND_ALERT_WEBHOOK_URL=" + s.sink.URL})...)
			s.output(reconcile...)
			for _, stored := range []string{"hookmend_hooks WHERE url", "hookmend_listings WHERE result", "hookmend_outbox WHERE body"} {
				want.Between(t, stored, s.count(stored+" LIKE '%HUSH%'"), 1, 10)
			}
			// An application keeps the ledger open, so closing it does not empty SQLite's log.
			application := testdb.Open(t, location)
			_, err := application.Exec(`INSERT INTO hookmend_outbox (destination, event, body) VALUES ('orders', 'paid', '{"cause":"/Order1234567890"}')`)
			want.NoError(t, err)

			s.hookmend = present
			s.run("migrate")
			for line := range strings.Lines(testdb.Dump(t, location)) {
				want.NoText(t, line, "HUSH")
			}
			want.Equal(t, "the application's row", s.count("hookmend_outbox WHERE body LIKE '%/Order1234567890%'"), 1)
			want.Between(t, "alerts", s.count(`hookmend_outbox WHERE body LIKE '%/api/webhooks/…/…/github"%'`), 1, 10)
			files, _ := filepath.Glob(location + "*") // PostgreSQL has none
			for _, file := range files {
				content, err := os.ReadFile(file)
				want.NoError(t, err)
				want.Equal(t, "copies in "+file, strings.Count(string(content), "HUSH"), 0)
			}

			s.sink.Always(fakegithub.Take)
			want.Text(t, s.run(append(reconcile, "--retry-now")...), "5 recovered")
			want.Equal(t, "changes of URL", s.count("hookmend_hooks WHERE url_changed_at > 0"), 0)
		})
	}
}

func TestAnErrorMasksASecretThatWasTypedInTheWrongPlace(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	want.NoText(t, s.output("ghs_1234_eyJhbGciOi.eyJpc3MiOi.HUSH"), "HUSH")
	for _, command := range []string{"", "reconcile acme/api --hook", "reconcile acme/api --event", "reconcile --config"} {
		message := s.output(append(strings.Fields(command), s.sink.URL+discordPath+"?key=HUSH")...)
		want.Text(t, message, s.sink.URL+"/api/webhooks/…/")
		want.NoText(t, message, "HUSH")
	}
}

func TestAnEscapedURLInAnAnswerIsNeitherStoredNorShown(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	const page = `{"error":"postgres:\/\/app:Sesame99@db\/app refused; see /job/build?token=Sesame99"}`
	guid := s.hooks[0].Seed(fakegithub.Event{Name: "issues.opened", At: time.Now().Add(-time.Hour), Response: page}, http.StatusInternalServerError)
	s.run("reconcile", "acme/api")
	shown := s.run("explain", guid)
	want.Text(t, shown, "postgres://db refused")
	for line := range strings.Lines(shown + testdb.Dump(t, s.location)) {
		want.NoText(t, line, "Sesame99")
	}
}

func TestAnErrorThatShortensAURLShowsNoPartOfItsSecret(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.run("reconcile", "acme/api")
	for _, command := range []string{"reconcile acme/api --final-status", "status --receiver", "events --where", "outbox retry"} {
		// Wherever the cut is, it leaves too little of one of these secrets to look like one.
		for padding := 1; padding < 80; padding += 8 {
			address := s.sink.URL + "/" + strings.Repeat("a", padding) + "/HUSH-aB3_dE5fG7hJ9kL1"
			want.NoText(t, s.output(append(strings.Fields(command), address)...), "HUSH")
		}
	}
}

func TestTheLogMasksASecretThatWasTypedInTheWrongPlace(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	const settings = "receivers: {ci: {repo: acme/api, %s}}\nserve: {}"
	file := s.writeConfig(fmt.Sprintf(settings, "every: 1h"))
	p, err := s.hookmend.Listening("run", "127.0.0.1:0", "--config", file)
	want.NoError(t, err)
	t.Cleanup(p.Kill)
	for _, misplaced := range []string{s.sink.URL + discordPath, "postgres://app:HUSH@db/app", "ghp_HUSH/x"} {
		s.rewrite(file, fmt.Sprintf(settings, fmt.Sprintf("event: %q", misplaced)))
		s.hangUp(p, "old settings")
	}
	want.Text(t, p.Stderr.String(), s.sink.URL+"/api/webhooks/…/…/github", "postgres://db/app")
	want.NoText(t, p.Stderr.String(), "HUSH")
}

func TestAnErrorShowsALinkToGitHubWhole(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	const link = "https://github.com/acme/Hello-World-App"
	for _, command := range []string{"", "reconcile --org-hooks"} {
		want.Text(t, s.output(append(strings.Fields(command), link)...), link)
	}
}
