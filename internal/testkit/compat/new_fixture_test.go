package compat

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var newFixture = flag.String("new-fixture", "", "write testdata/`NAME`.ENGINE.sql from this build, with sqlite3 and pg_dump")

const fixtureConfig = `
defaults: {window: %[1]s, confirm-timeout: 2s}
receivers:
  deploy: {repo: acme/deploy, superseded: skip}
  ci: {repo: acme/ci, rescue-after: 1m, replay-to: "%[2]s/ci"}
  bot: {repo: acme/api, audit: true}
  fleet: {org-hooks: umbrella}
  misspelt: {repo: acme/missing}
destinations:
  app: {url: "%[2]s/app", order: subject, superseded: skip, down-after: 15m}
  partner: {url: "%[2]s/partner", event: [push], repo: "acme/*", ignore-sender: acme-bot}
`

// fixtureStory has the real program use each feature that keeps something in the ledger.
type fixtureStory struct {
	*testing.T
	location, configFile, inboxAddress string
	hookmend                           launch.Binary
	github                             *fakegithub.Server
	sink                               *fakegithub.Sink
}

// TestNewFixture does nothing unless it is given -new-fixture.
func TestNewFixture(t *testing.T) {
	if *newFixture == "" {
		return
	}
	hookmend, err := launch.Build(t.TempDir())
	want.NoError(t, err)
	testdb.Each(t, func(t *testing.T, location string) {
		s := fixtureStory{
			T: t, location: location, github: fakegithub.Start(time.Now), sink: fakegithub.StartSink(),
			configFile: filepath.Join(t.TempDir(), "hookmend.yaml"), inboxAddress: fmt.Sprint("127.0.0.1:", testdb.FreePort()),
		}
		defer s.github.Close()
		defer s.sink.Close()
		s.hookmend = hookmend.With("HOOKMEND_API_URL="+s.github.URL, "HOOKMEND_LEDGER="+location, "HOOKMEND_CONFIG="+s.configFile,
			"HOOKMEND_RATE=unlimited", "GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)
		s.play()
		// This keeps the writer's temporary folder out of the repository.
		testdb.Exec(t, location, `UPDATE hookmend_receivers SET config_file = '/etc/hookmend.yaml' WHERE config_file <> ''`)

		want.NoError(t, os.WriteFile("testdata/"+*newFixture+"."+Engine(location)+".sql", dump(t, location), 0o600))
	})
}

func dump(t *testing.T, location string) []byte {
	dumper := exec.Command("sqlite3", location, ".dump")
	if Engine(location) == "postgres" {
		dumper = exec.Command("pg_dump", "--inserts", "--no-owner", location)
	}
	statements, err := dumper.Output()
	want.NoError(t, err)
	return regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*)?\n`).ReplaceAll(statements, nil)
}

func (s fixtureStory) play() {
	s.configure(96 * time.Hour)
	serve, err := s.hookmend.Serve(s.inboxAddress)
	want.NoError(s, err)
	defer serve.Stop(syscall.SIGTERM)
	s.run(0, "token", "create", "team", "--repo", "acme/*", "--expires", "90d")
	adminToken := strings.TrimSpace(s.run(0, "token", "create", "on-call", "--admin"))

	s.fillInbox()
	ci := s.stageOutages()
	// A pass with a longer window stands for one that saved a payload before it expired. The misspelt receiver fails both passes.
	s.run(1, "reconcile")
	s.configure(72 * time.Hour)
	ci.PointAt(s.sink.URL + "/moved")
	s.run(1, "reconcile")
	s.run(0, "deliveries", "--receiver", "fleet")

	var dropped string
	want.NoError(s, testdb.Open(s, s.location).QueryRow(`SELECT guid FROM hookmend_facts WHERE subject = 'acme/api#9'`).Scan(&dropped))
	s.run(0, "replay", dropped, "--rebuilt", "--receiver", "bot", "--to", s.inboxURL())
	s.waitFor("the forwards to app", "(SELECT count(*) AS n FROM hookmend_outbox WHERE destination = 'app' AND state <> 'sent') unsent WHERE n = 0")
	s.dismissInConsole(serve.AdminURL, adminToken)
}

func (s fixtureStory) inboxURL() string { return "http://" + s.inboxAddress + "/webhooks/github" }

func (s fixtureStory) configure(window time.Duration) {
	s.github.Set(func(settings *fakegithub.Settings) { settings.Window = window })
	want.NoError(s, os.WriteFile(s.configFile, fmt.Appendf(nil, fixtureConfig, window, s.sink.URL), 0o600))
}

// fillInbox leaves two pushes waiting for partner, has app skip the older one, and has GitHub drop two events.
func (s fixtureStory) fillInbox() {
	backdate := func(ago time.Duration) { s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = ago }) }
	backdate(5 * time.Hour)
	hook := s.github.AddHook("acme/api", s.inboxURL())
	backdate(3 * time.Hour)
	s.github.Repository("acme/api").SetIssue(9, "opened")
	s.github.Repository("acme/api").SetIssue(10, "opened")
	backdate(0)

	s.run(0, "outbox", "pause", "partner")
	time.Sleep(2 * time.Second) // serve notices a pause within a second
	branches := fakegithub.NewBranches("acme/api")
	older, newer := branches.Push("main", time.Now().Add(-time.Minute)), branches.Push("main", time.Now())
	hook.Emit(newer)
	s.waitFor("the newer push's forward", "hookmend_outbox WHERE state = 'sent'")
	hook.Emit(older)
	s.waitFor("the older push's skip", "hookmend_outbox WHERE skip_reason <> ''")
}

// stageOutages returns the hook of ci, whose application stays down.
func (s fixtureStory) stageOutages() *fakegithub.Hook {
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	deploy, branches := s.github.AddHook("acme/deploy", s.sink.URL+"/deploy"), fakegithub.NewBranches("acme/deploy")
	deploy.Seed(branches.Push("main", ago(3*time.Hour)), http.StatusBadGateway)
	deploy.Seed(branches.Push("topic", ago(2*time.Hour)), http.StatusBadGateway)
	deploy.Seed(branches.Push("main", ago(time.Hour)), http.StatusOK)

	fleet := s.github.AddHook("umbrella", s.sink.URL+"/fleet")
	fleet.Seed(fakegithub.Event{Name: "star.created", Repository: "umbrella/site", At: ago(time.Hour)}, http.StatusBadGateway)

	ci := s.github.AddHook("acme/ci", s.sink.URL+"/ci")
	ci.Seed(fakegithub.Event{Name: "issues.opened", At: ago(80 * time.Hour), Response: "The database is full."}, http.StatusInternalServerError)
	ci.Seed(fakegithub.Event{Name: "issues.closed", At: ago(79 * time.Hour)}, http.StatusInternalServerError)
	s.sink.Answer(func(arrival fakegithub.Arrival) fakegithub.Reply {
		if gjson.GetBytes(arrival.Body, "repository.full_name").Str == "acme/ci" {
			return fakegithub.Reject
		}
		return fakegithub.Take
	})
	return ci
}

func (s fixtureStory) dismissInConsole(console, token string) {
	cookies, err := cookiejar.New(nil)
	want.NoError(s, err)
	post := func(path string, form url.Values) {
		response, err := (&http.Client{Jar: cookies}).PostForm(console+path, form)
		want.NoError(s, err)
		defer response.Body.Close()
		want.Equal(s, "the answer to "+path, response.StatusCode, http.StatusOK)
	}
	post("/sign-in", url.Values{"token": {token}})
	post("/actions/new?do=dismiss&event=issues.closed", url.Values{"id": {strings.Repeat("a", 26)}, "count": {"1"}, "note": {"Closed by hand."}})
	want.Equal(s, "actions", testdb.Count(s, s.location, "SELECT count(*) FROM hookmend_actions"), 1)
	s.waitFor("the end of the action", "hookmend_actions WHERE ended_at > 0")
}

// run wants an exit code, and returns stdout.
func (s fixtureStory) run(code int, args ...string) string {
	s.Helper()
	process, err := s.hookmend.Start(args...)
	want.NoError(s, err)
	if got := process.Wait(); got != code {
		s.Fatalf("%v: exit %d\n%s%s", args, got, &process.Stdout, &process.Stderr)
	}
	return process.Stdout.String()
}

func (s fixtureStory) waitFor(what, rows string) {
	s.Helper()
	want.Eventually(s, what, func() bool { return testdb.Count(s, s.location, "SELECT count(*) FROM "+rows) > 0 })
}
