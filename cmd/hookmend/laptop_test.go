package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// laptop has an empty home folder and a token. The hook of acme/api leads nowhere.
type laptop struct {
	*waitStage
	home string
}

func newLaptop(t *testing.T) *laptop {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	l := &laptop{waitStage: &waitStage{stage: s, repository: s.github.Repository("acme/api"), token: "hm_"}, home: t.TempDir()}
	s.hooks[0].PointAt("https://hookmend.invalid") // the fake calls nothing but loopback
	l.client = launch.Binary{Path: "hookmend", Folder: t.TempDir()}.With(
		"HOME="+l.home, "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "GH_TOKEN="+fakegithub.Token, "HOOKMEND_API_URL="+s.github.URL)
	return l
}

// git can reach no remote but a folder. Its dates are fixed, so that a commit has the same id each time.
func git(t *testing.T, folder, command string) string {
	t.Helper()
	cmd := exec.Command("git", strings.Fields("-c user.name=a -c user.email=a@example.com -c push.default=current "+command)...)
	cmd.Dir = folder
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_AUTHOR_DATE=2026-12-30T00:00:00Z", "GIT_COMMITTER_DATE=2026-12-30T00:00:00Z")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v: %s", command, err, output)
	}
	return strings.TrimSpace(string(output))
}

// checkOut makes a folder a checkout of acme/api on a branch. Its pushes go to another folder.
func checkOut(t *testing.T, folder, branch string) {
	pushedTo := t.TempDir()
	git(t, folder, "init --bare "+pushedTo)
	git(t, folder, "init -b "+branch)
	git(t, folder, "remote add origin https://github.com/acme/api.git")
	git(t, folder, "remote set-url --push origin "+pushedTo)
}

func (l *laptop) git(command string) string { return git(l.T, l.client.Folder, command) }

func (l *laptop) checkOut(branch string) { checkOut(l.T, l.client.Folder, branch) }

func (l *laptop) commitAndPush(how string) string {
	l.git("commit --allow-empty -m change" + fmt.Sprint(time.Now().UnixNano()) + " " + how)
	l.git("push --force origin HEAD")
	return l.git("rev-parse HEAD")
}

func (l *laptop) startListen(args ...string) *launch.Process {
	p, err := l.client.Start(append([]string{"listen"}, args...)...)
	want.NoError(l, err)
	l.Cleanup(p.Kill)
	return p
}

// listen returns once the command says that it has begun.
func (l *laptop) listen(args ...string) *launch.Process {
	p := l.startListen(args...)
	want.Eventually(l, "the start of listen", func() bool { return p.Ended() || strings.Contains(p.Stderr.String(), "Ctrl-C") })
	want.Equal(l, "ended after "+p.Stderr.String(), p.Ended(), false)
	return p
}

func (l *laptop) awaitLines(p *launch.Process, n int) {
	l.Helper()
	want.Eventually(l, fmt.Sprint(n, " lines"), func() bool { return strings.Count(p.Stdout.String(), "\n") >= n })
}

func TestWithOnlyATokenAPushIsWaitedForAndHeard(t *testing.T) {
	l := newLaptop(t)
	app := startUnsignedApp(t)
	l.checkOut("main")
	listening := l.listen("acme/api", "--to", app.URL+"/github")

	commit := l.commitAndPush("")
	waiting := l.begin("checks")
	l.github.Announce(l.repository.Push("main", commit), l.setRun(1, 1, commit, ""))
	l.awaitLines(listening, 2)
	want.Equal(t, "wait has ended before the run", waiting.Ended(), false)
	l.github.Announce(l.setRun(1, 1, commit, "success"))
	want.Equal(t, "wait", l.ends(waiting, 0), "success: checks of acme/api at "+commit[:7]+" (1 passed)\n")
	want.Equal(t, "the warnings of wait", waiting.Stderr.String(), "")

	l.awaitLines(listening, 3)
	want.Equal(t, "the exit of listen", listening.Stop(syscall.SIGTERM), 0)
	want.Text(t, listening.Stdout.String(), "push  acme/api@refs/heads/main  200 OK\n", "workflow_run.completed  acme/api/runs/1  200 OK\n")
	want.Text(t, listening.Stderr.String(), "events go unsigned")
	want.Equal(t, "what the application got", app.events(), []string{"push", "workflow_run", "workflow_run"})
	want.Equal(t, "redeliveries", l.github.Calls().Redeliveries, 0)
	_, err := os.Stat(filepath.Join(l.home, ".local/state/hookmend/ledger.db"))
	want.Equal(t, "reconcile's ledger is missing", os.IsNotExist(err), true)
}

func TestListenKeepsItsPlaceForEachChoiceInALedgerOfItsOwn(t *testing.T) {
	l := newLaptop(t)
	l.hookmend = l.client
	l.logIn(strings.TrimPrefix(l.github.URL, "http://"))
	l.client = l.hookmend.With("GH_TOKEN=", "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret,
		"HOOKMEND_LEDGER="+l.location, "HOOKMEND_CONFIG="+filepath.Join(l.home, "none.yaml"), "HOOKMEND_DRY_RUN=true", "HOOKMEND_EVENT=issues")
	old := l.hooks[0].Seed(fakegithub.Event{At: time.Now().Add(-time.Hour)}, http.StatusOK)
	to := l.sink.URL + "/github?key=HUSH"
	first := l.listen("acme/api", "--to", to)
	guids := []string{l.hooks[0].Emit(fakegithub.Event{})}
	l.awaitLines(first, 1)
	first.Stop(syscall.SIGTERM)
	want.Text(t, first.Stderr.String(), "uses gh's login")
	want.NoText(t, first.Stderr.String(), "HUSH", "unsigned")

	guids = append(guids, l.hooks[0].Emit(fakegithub.Event{}))
	second := l.listen("--repo", "Acme/API", "--to", to, "--json")
	l.awaitLines(second, 1)
	second.Stop(syscall.SIGTERM)
	want.Equal(t, "the line", gjson.Get(second.Stdout.String(), "[guid,outcome,status_code]").Raw, `["`+guids[1]+`","taken",200]`)

	third := l.listen("acme/api", "--to", to, "--since", "2h")
	l.awaitLines(third, 1)
	want.Equal(t, "taken", l.sink.Stored(), append(guids, old))
	want.Equal(t, "requests", len(l.sink.Arrivals()), 3)
	l.awaitLines(l.listen("acme/api", "--to", l.sink.URL+"/other", "--since", "2h"), 3)
	_, err := os.Stat(l.location)
	want.Equal(t, "the ledger of the variable is missing", os.IsNotExist(err), true)
}

func TestListenSaysWhatTheApplicationRefusesAndWhatIsWithheld(t *testing.T) {
	l := newLaptop(t)
	l.client = l.client.With("HOOKMEND_WEBHOOK_SECRET=" + fakegithub.Secret)
	listening := l.listen("acme/api", "--to", l.sink.URL, "--event", "push")
	branches := fakegithub.NewBranches("acme/api")
	older, newer := branches.Push("main", time.Now().Add(-time.Minute)), branches.Push("main", time.Now())
	older.At = time.Time{}
	l.sink.Always(fakegithub.Reply{Code: http.StatusInternalServerError, Body: "no \x1b[2Jdatabase"})
	l.emit(fakegithub.Event{Name: "issues.opened"}, newer)
	l.awaitLines(listening, 1)
	l.sink.Always(fakegithub.Take)
	l.emit(older)
	l.awaitLines(listening, 3)
	want.Text(t, listening.Stdout.String(), "answered 500 Internal Server Error: no [2Jdatabase; it will be sent again", "200 OK", "withheld")
	want.NoText(t, listening.Stdout.String(), "issues", "\x1b")
	want.Equal(t, "main", l.sink.LastCommit("main"), branches.Heads["main"])
}

func TestListenThatCannotBeginSaysWhy(t *testing.T) {
	l := newLaptop(t)
	l.github.Repository("acme/bare")
	l.github.AddHook("acme/two", l.sink.URL)
	l.github.AddHook("acme/two", l.sink.URL+"/other")
	to := " --to " + l.sink.URL
	for command, wanted := range map[string]struct {
		code    int
		message string
	}{
		"acme/bare" + to:              {1, "gh api repos/acme/bare/hooks"},
		"acme/none" + to:              {1, "404"},
		"acme/two" + to:               {2, "--hook"},
		"acme/api":                    {2, "give --to URL"},
		"acme/api --to localhost":     {2, "--to"},
		"acme/api --ledger a.db" + to: {2, "a ledger of its own"},
	} {
		l.ends(l.startListen(strings.Fields(command)...), wanted.code, wanted.message)
	}
	l.client = l.client.With("GH_TOKEN=")
	l.ends(l.startListen("acme/api", "--to", l.sink.URL), 1, "gh auth login")
}

func TestProbotAcceptsWhatListenSendsForEachKindOfHook(t *testing.T) {
	t.Parallel()
	d := newProbotDeployment(t)
	d.startBot("the-bots-secret")
	l := &laptop{waitStage: &waitStage{stage: d.stage}}
	l.client = d.hookmend.With("XDG_STATE_HOME="+t.TempDir(), "HOOKMEND_WEBHOOK_SECRET=the-bots-secret", "HOOKMEND_PRIVATE_KEY="+string(fakegithub.AppKeyPEM()))
	for choice, hook := range map[string]*fakegithub.Hook{
		"acme/api":         d.hooks[0],
		"--org-hooks acme": d.github.AddHook("acme", d.inboxAddress.URL),
		fmt.Sprint("--app-hook --app-id ", fakegithub.AppID): d.github.AddHook("", d.inboxAddress.URL),
	} {
		listening := l.listen(strings.Fields(choice + " --to " + d.botAddress.URL + "/hook")...)
		guid := hook.Emit(fakegithub.Event{Name: "issues.opened", Payload: openedIssue(1)})
		l.awaitLines(listening, 1)
		want.Text(t, listening.Stdout.String(), "200 OK")
		want.Equal(t, "rows for "+choice, d.rows("delivery_id = '"+guid+"'"), 1)
	}
}

const pullConfig = `
receivers:
  bot: {repo: acme/api, pull: true}
destinations:
  bot: {url: %s, secret: "%s", event: workflow_run}
`

func TestRunPullsForItsDestinationsAndForWaitWithNoWebhookSecret(t *testing.T) {
	eachStage(t, func(s *stage) {
		s.hooks[0].PointAt("https://hookmend.invalid")
		s.github.Set(func(*fakegithub.Settings) { s.hooks[0].Form = true })
		s.hookmend = s.hookmend.With("HOOKMEND_WEBHOOK_SECRET=", "HOOKMEND_CONFIG="+s.writeConfig(fmt.Sprintf(pullConfig, s.sink.URL, fakegithub.Secret)))
		running, err := s.hookmend.Listening("run", "127.0.0.1:0")
		want.NoError(s, err)
		s.Cleanup(running.Kill)
		want.Eventually(s, "the first run", func() bool { return strings.Contains(running.Stderr.String(), "run ended") })
		s.hangUp(running, "reloaded")
		repository := s.github.Repository("acme/api")
		s.github.Announce(repository.Push("main", oldCommit), repository.SetRun(fakegithub.Run{ID: 1, Name: "CI", Commit: oldCommit, Conclusion: "success"}))
		want.Text(s, s.run("wait", "checks", "--repo", "acme/api", "--branch", "main", "--no-github", "--settle", "0s"), "success")
		want.Eventually(s, "the forward", func() bool { return s.sink.Count() == 1 })
		want.Text(s, string(s.sink.Arrivals()[0].Body), "payload=")
		want.Text(s, s.run("status"), ": ok")
		want.Text(s, s.run("report", "--since", "1h", "--json"), `"outages": []`) // although the hook's own URL took nothing
		code, _ := get(s, running.AdminURL+"/readyz", "")
		want.Equal(s, "/readyz", code, http.StatusOK)
		running.Stop(syscall.SIGTERM)
		want.NoText(s, running.Stderr.String(), "level=ERROR", "level=WARN")

		// A run by hand has neither the file nor an outbox, and its events still reach the destination.
		s.github.Announce(repository.SetRun(fakegithub.Run{ID: 2, Name: "CI", Commit: newCommit}))
		s.hookmend = s.hookmend.With("HOOKMEND_CONFIG=")
		want.Text(s, s.run("reconcile", "acme/api"), "1 pulled, 0 recovered, 0 pending")
		want.Equal(s, "rows for the destination", s.count("hookmend_outbox WHERE destination = 'bot'"), 2)
		want.Equal(s, "redeliveries", s.github.Calls().Redeliveries, 0)
	})
}

// unsignedApp is an application that checks no signature.
type unsignedApp struct {
	*httptest.Server
	mu  sync.Mutex
	got []string
}

func startUnsignedApp(t *testing.T) *unsignedApp {
	app := &unsignedApp{}
	app.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		app.mu.Lock()
		defer app.mu.Unlock()
		app.got = append(app.got, r.Header.Get("X-GitHub-Event")+r.Header.Get("X-Hub-Signature-256"))
	}))
	t.Cleanup(app.Close)
	return app
}

// events has the name of each, followed by any signature.
func (app *unsignedApp) events() []string {
	app.mu.Lock()
	defer app.mu.Unlock()
	return slices.Clone(app.got)
}
