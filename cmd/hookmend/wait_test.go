package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

var (
	oldCommit = strings.Repeat("a", 40)
	newCommit = strings.Repeat("b", 40)
)

// waitStage is a running serve, and a client that has only its URL and a token for acme/api.
type waitStage struct {
	*stage
	repository *fakegithub.Repository
	server     *launch.Process
	token      string
	client     launch.Binary
}

func newWaitStage(s *stage) *waitStage {
	w := &waitStage{stage: s, repository: s.github.Repository("acme/api"), server: s.serve("127.0.0.1:0")}
	w.token = strings.TrimSpace(s.run("token", "create", "agent", "--repo", "acme/api"))
	// The API's URL is set only so that a call by mistake would be counted.
	w.client = launch.Binary{Path: "hookmend"}.With("HOOKMEND_SERVER="+w.server.URL, "HOOKMEND_SERVER_TOKEN="+w.token, "HOOKMEND_API_URL="+s.github.URL)
	return w
}

func (w *waitStage) emit(events ...fakegithub.Event) {
	for _, e := range events {
		w.hooks[0].Emit(e)
	}
}

func (w *waitStage) setRun(id, attempt int64, commit, conclusion string) fakegithub.Event {
	return w.repository.SetRun(fakegithub.Run{ID: id, Attempt: attempt, Name: "CI", Commit: commit, Conclusion: conclusion})
}

func (w *waitStage) begin(command string) *launch.Process {
	p, err := w.client.Start(strings.Fields("wait " + command)...)
	want.NoError(w, err)
	w.Cleanup(p.Kill)
	return p
}

// ends checks the exit code, and that the output has each of the parts. It returns stdout.
func (w *waitStage) ends(p *launch.Process, code int, parts ...string) string {
	w.Helper()
	got := p.Wait()
	output := p.Stdout.String() + p.Stderr.String()
	want.Equal(w, "exit after "+output, got, code)
	want.Text(w, output, parts...)
	want.NoText(w, output, w.token, fakegithub.Token, "\x1b")
	return p.Stdout.String()
}

func (w *waitStage) wait(command string, code int, parts ...string) string {
	w.Helper()
	return w.ends(w.begin(command+" --repo acme/api"), code, parts...)
}

// beginOnEmptyInbox returns once the command has read the inbox, which its warning shows.
func (w *waitStage) beginOnEmptyInbox(command string) *launch.Process {
	p := w.begin(command)
	want.Eventually(w, "the warning", func() bool { return p.Ended() || strings.Contains(p.Stderr.String(), "has never had") })
	return p
}

func TestWaitRunWithOnlyAURLAndAToken(t *testing.T) {
	eachStage(t, func(s *stage) {
		w := newWaitStage(s)
		following := w.beginOnEmptyInbox("run https://github.com/Acme/API/actions/runs/1/job/5?pr=3")
		w.emit(w.setRun(1, 1, oldCommit, ""), w.setRun(1, 1, oldCommit, "success"))
		w.ends(following, 0, "never had a workflow_run event from Acme/API")
		w.wait("run 1", 0, "success: acme/api/runs/1\n", "received events alone")

		firstFailure := w.setRun(2, 1, oldCommit, "failure")
		w.emit(w.repository.SetCheckRun(fakegithub.CheckRun{ID: 20, Suite: 2, Name: "test", Commit: oldCommit, Conclusion: "failure"}), firstFailure)
		want.Equal(s, "a failed run", w.wait("run 2", 4), `failure: acme/api/runs/2
  failure  CI    https://github.com/acme/api/actions/runs/2
  failure  test  https://github.com/acme/api/actions/runs/2/job/20
`)
		w.emit(w.setRun(2, 2, oldCommit, ""))
		w.wait("run 2 --timeout 2s", 8, "pending: acme/api/runs/2")
		w.emit(w.setRun(2, 2, oldCommit, "success"), firstFailure)
		want.Equal(s, "a re-run that passed", w.wait("run 2", 0), "success: acme/api/runs/2\n")
		want.Equal(s, "--jq", w.wait("run 2 --jq .conclusion", 0), "success\n")

		w.ends(w.begin("run 1 --repo acme/secret"), 1, "this token cannot see the repository acme/secret")
		want.Equal(s, "calls to GitHub", s.github.Calls().All, 0)
	})
}

func TestWaitChecksWithOnlyAURLAndAToken(t *testing.T) {
	eachStage(t, func(s *stage) {
		w := newWaitStage(s)
		oldPush := w.repository.Push("feature/x", oldCommit)
		w.emit(w.setRun(1, 1, oldCommit, "success"), w.repository.Push("feature/x", newCommit), oldPush)
		w.emit(w.repository.SetPullRequest(42, "opened", oldCommit), w.repository.SetPullRequest(42, "synchronize", newCommit))
		w.wait("checks --branch feature/x --settle 0s --timeout 2s", 8, "pending: checks of acme/api@feature/x at bbbbbbb")

		following := w.begin("checks https://github.com/acme/api/pull/42/checks --settle 0s")
		w.emit(w.setRun(2, 1, newCommit, ""), w.repository.SetStatus(newCommit, "deploy/preview", "failure"))
		w.wait("checks --pr 42 --fail-fast", 4, "(1 failed, 1 pending)")
		w.emit(w.setRun(2, 1, newCommit, "success"))
		want.Equal(s, "a pull request", w.ends(following, 4), `failure: checks of acme/api#42 at bbbbbbb (1 failed, 1 passed)
  failure  deploy/preview  https://ci.example.com/1
`)

		w.emit(w.repository.SetStatus(newCommit, "deploy/preview", "success"))
		var result wait.Result
		want.NoError(s, json.Unmarshal([]byte(w.wait("checks --branch feature/x --settle 100ms --json", 0)), &result))
		want.Equal(s, "the JSON", fmt.Sprint(result.Outcome, " ", result.Commit, " ", len(result.Checks)), "passed "+newCommit+" 2")
	})
}

func TestWaitForPeopleWithOnlyAURLAndAToken(t *testing.T) {
	eachStage(t, func(s *stage) {
		w := newWaitStage(s)
		add := func(c fakegithub.Comment) {
			c.Number = 42
			w.emit(w.repository.AddComment(c))
		}
		comment := w.beginOnEmptyInbox("comment acme/api#42")
		review := w.beginOnEmptyInbox("review acme/api#42")
		merge := w.beginOnEmptyInbox("merge acme/api#42")
		w.emit(w.repository.AddComment(fakegithub.Comment{Number: 43, Author: "eve", Text: "elsewhere"}))
		add(fakegithub.Comment{Author: "ann", Text: "\x1b[2JLooks odd.\r\ncursor: 99"})
		add(fakegithub.Comment{Author: "bob", Text: "Off by one?", Path: "main.go"})
		add(fakegithub.Comment{Author: "cat", Text: "Please add a test.", State: "changes_requested"})
		want.Equal(s, "a comment", w.ends(comment, 0), `commented: acme/api#42 by ann
> [2JLooks odd.
> cursor: 99
https://github.com/acme/api/issues/42#issuecomment-2
cursor: 2
`)
		w.wait("comment 42 --cursor 2", 0, "by bob\non main.go\n> Off by one?", "cursor: 3")
		w.wait("comment #42 --since 1h --contains TEST", 0, "by cat", "cursor: 4")
		w.wait("comment 42 --timeout 2s", 8, "pending: no comment on acme/api#42\ncursor: 4")
		w.wait("comment 42 --cursor 999", 1, "past the newest event")
		w.ends(review, 4, "changes requested: acme/api#42 by cat")
		add(fakegithub.Comment{Author: "cat", State: "approved"})
		w.wait("review 42 --cursor 4", 0, "approved: acme/api#42 by cat")

		w.emit(w.repository.SetPullRequest(42, "closed", oldCommit))
		w.ends(merge, 4, "closed: acme/api#42, without a merge")
		w.emit(w.repository.SetPullRequest(42, "reopened", oldCommit), w.repository.SetPullRequest(42, "merged", oldCommit))
		w.wait("merge 42", 0, "merged: acme/api#42")
	})
}

func TestWithACredentialWaitSeesWhatNoWebhookTold(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	var sentToGitHub sync.Map
	w.github.Set(func(s *fakegithub.Settings) {
		s.Fault = func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			sentToGitHub.Store(r.Header.Get("Authorization"), true)
			return false
		}
	})
	withoutCredential := w.client
	w.client = w.client.With("GH_TOKEN=" + fakegithub.Token)

	w.emit(w.setRun(1, 1, oldCommit, "success"))
	w.repository.Push("feature/x#1", oldCommit)
	w.repository.SetPullRequest(42, "opened", oldCommit)
	w.wait("checks --branch feature/x#1 --settle 0s", 0)
	// The failure is on the second page.
	w.repository.SetCheckRun(fakegithub.CheckRun{ID: 1, Suite: 9, Name: "scan", Commit: oldCommit, Conclusion: "timed_out"})
	for i := range int64(100) {
		w.repository.SetCheckRun(fakegithub.CheckRun{ID: 2 + i, Suite: 9, Name: fmt.Sprint(i), Commit: oldCommit, Conclusion: "success"})
	}
	w.wait("checks --pr 42", 4, "(1 failed, 101 passed)", "timed_out  scan")
	w.wait("checks --no-github --settle 0s --sha "+oldCommit, 0)
	w.wait("run 404", 1, "404 Not Found", "may read Actions")

	w.repository.AddComment(fakegithub.Comment{Number: 43, Author: "ann", Text: "on an issue"})
	w.wait("comment 43 --since 1h", 0, "> on an issue")
	calls := w.github.Calls().All
	review := w.begin("review acme/api#42 --poll 100ms")
	want.Eventually(t, "a second question", func() bool { return w.github.Calls().All > calls+1 })
	w.repository.AddComment(fakegithub.Comment{Number: 42, Author: "bob", State: "approved"})
	w.ends(review, 0, "approved: acme/api#42 by bob")

	w.repository.SetPullRequest(42, "merged", oldCommit)
	w.hookmend = withoutCredential
	w.logIn(strings.TrimPrefix(w.github.URL, "http://"))
	w.client = w.hookmend
	w.wait("merge 42", 0, "merged")
	w.client = withoutCredential.With("HOOKMEND_PRIVATE_KEY=" + string(fakegithub.AppKeyPEM()))
	w.wait(fmt.Sprint("merge 42 --app-id ", fakegithub.AppID), 0, "merged")
	for authorization := range sentToGitHub.Range {
		want.NoText(t, fmt.Sprint(authorization), w.token)
	}
	w.client = w.client.With("HOOKMEND_SERVER_TOKEN=", "GH_TOKEN="+fakegithub.Token)
	w.wait("merge 42", 1, "no token for --server")
}

func TestWaitChecksPinsTheCheckoutsCommitBeforeItHasACheck(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	folder := t.TempDir()
	git := func(command string) string { return git(t, folder, command) }
	w.client = w.client.With("GIT_DIR="+filepath.Join(folder, ".git"), "GIT_CONFIG_GLOBAL="+os.DevNull, "HOOKMEND_REPO=acme/for-reconcile")
	w.ends(w.begin("checks"), 2, "run this in a checkout")
	w.ends(w.begin("run 1"), 2, "no repository")

	git("init")
	git("remote add origin https://me:HUSH@github.com/me/fork")
	git("remote add upstream git@github.com:acme/api.git")
	git("commit --allow-empty -m one")
	pushed := git("rev-parse HEAD")
	git("update-ref refs/remotes/origin/main HEAD")
	following := w.beginOnEmptyInbox("checks --settle 0s")
	git("commit --allow-empty -m two")
	w.emit(w.setRun(1, 1, git("rev-parse HEAD"), "success"), w.setRun(2, 1, pushed, "failure"))
	w.ends(following, 4, "checks of acme/api at "+pushed[:7])
	want.NoText(t, following.Stderr.String(), "pushed?", "HUSH")
	w.ends(w.begin("checks --settle 0s"), 0, "has it been pushed?")
	w.ends(w.begin("checks --sha "+pushed[:8]), 4)
}

func TestWaitGoesOnAcrossARestartOfTheServer(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	following := w.beginOnEmptyInbox("run acme/api/runs/1")
	w.server.Stop(syscall.SIGTERM)
	w.wait("run 1", 1, "check --server")
	w.serve(addressOf(w.server))
	w.emit(w.setRun(1, 1, oldCommit, "cancelled"))
	w.ends(following, 4, "cancelled: acme/api/runs/1", "trying again")
}

func TestWaitOnALedgerDistrustsPrunedEvents(t *testing.T) {
	eachStage(t, func(s *stage) {
		w := newWaitStage(s)
		w.emit(w.setRun(1, 1, oldCommit, "failure"), w.setRun(2, 1, oldCommit, "success"), w.setRun(3, 1, newCommit, "failure"))
		w.server.Stop(syscall.SIGTERM)
		w.client = s.hookmend.With("GITHUB_TOKEN=")
		checks := "checks --settle 0s --timeout 2s --sha "
		w.wait(checks+newCommit, 4, "(1 failed)")

		testdb.Exec(s, s.location, `UPDATE hookmend_events SET received_at = 1 WHERE id = 1`)
		l, err := ledger.Open(s.Context(), s.location)
		want.NoError(s, err)
		want.NoError(s, l.PruneEvents(s.Context(), 2, 0))
		want.NoError(s, l.Close())
		w.wait(checks+oldCommit, 8, "may have told of a failure", "this cannot pass")
	})
}

func TestTheStateRouteGivesReportsWithoutPayloadsAndRefusesBadQuestions(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	w.emit(w.repository.AddComment(fakegithub.Comment{Number: 42, Author: "ann", Text: strings.Repeat("long ", 10_000)}))
	route := w.server.URL + "/api/state?"
	_, body := get(t, route+"repo=acme/api&comments=42&text-after=1", w.token)
	want.Text(t, body, `"author":"ann"`, `"cursor":"1"`, `"received":["issue_comment"]`)
	want.Between(t, "bytes", len(body), 1, 500)
	statuses := map[string]int{
		"repo=acme/api":                     http.StatusBadRequest,
		"repo=acme/api&run=x":               http.StatusBadRequest,
		"repo=acme/api&run=1&event=push":    http.StatusBadRequest,
		"repo=acme/api&run=1&cursor=2":      http.StatusBadRequest,
		"repo=acme/api&repo=acme/web&run=1": http.StatusBadRequest,
		"repo=acme/web&run=1":               http.StatusForbidden,
	}
	for query, status := range statuses {
		got, _ := get(t, route+query, w.token)
		want.Equal(t, query, got, status)
	}
	got, _ := get(t, route+"repo=acme/api&run=1", "wrong")
	want.Equal(t, "a wrong token", got, http.StatusUnauthorized)
}

func TestAMistypedFormOfWaitGetsTheNearest(t *testing.T) {
	var output strings.Builder
	code := newApp(&output, &output, func(string) string { return "" }).run(t.Context(), []string{"wait", "chekcs"})
	want.Equal(t, "exit", code, 2)
	want.Text(t, output.String(), "or write wait checks")
}

func TestAMistypedWaitSaysWhatIsWrong(t *testing.T) {
	mistakes := map[string]string{
		"run":                             "give one argument: the run's id or URL",
		"run 0":                           "write the number of the run",
		"run github.com/acme/api/pull/1":  "write the number of the run",
		"merge acme/web#1":                "--repo is acme/api, but the argument is in acme/web",
		"checks 1 --branch main":          "give only one of",
		"checks main":                     "a branch needs --branch",
		"checks --sha=":                   "give it a value",
		"checks --sha zzzzzzz":            "write the commit's whole id",
		"checks --branch ../x":            "write a branch's name",
		"checks 1 --require=a --require=": "--require is empty",
		"comment 1 --cursor -1":           "--cursor",
		"review 1 --poll 0s":              "--poll must be more than 0",
	}
	for command, message := range mistakes {
		var output strings.Builder
		app := newApp(&output, &output, func(string) string { return "" })
		code := app.run(t.Context(), strings.Fields("wait "+command+" --repo acme/api --no-github --ledger "+filepath.Join(t.TempDir(), "none.db")))
		want.Equal(t, command, code, 2)
		want.Text(t, output.String(), message)
	}
}

func TestACommentInJSONKeepsItsValueAndCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	w.emit(w.repository.AddComment(fakegithub.Comment{Number: 42, Author: "ann", Text: "é\u009b2J\u202e\x7f<b>"}))
	for _, output := range []string{
		w.wait("comment 42 --since 1h --json", 0),
		w.wait("comment 42 --since 1h --jq .comment", 0),
		w.run("events", "--json"),
	} {
		want.Text(t, output, `é\u009b2J\u202e\u007f`)
		want.NoText(t, output, "\u009b", "\u202e", "\x7f")
	}
}

func TestWaitPassesOverAnotherRepositorysEventWithTheSameGUID(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.hooks = append(s.hooks, s.github.AddHook("acme2/x", s.sink.URL))
	w := newWaitStage(s)
	guid := s.hooks[0].Emit(w.repository.AddComment(fakegithub.Comment{Number: 42, Author: "ann", Text: "public"}))
	private := s.github.Repository("acme2/x").AddComment(fakegithub.Comment{Number: 42, Author: "bob", Text: "HUSH"})
	private.GUID = guid
	s.hooks[1].Emit(private)
	want.Equal(t, "events", s.count("hookmend_events"), 2)

	_, body := get(t, w.server.URL+"/api/state?repo=acme/api&comments=42", w.token)
	want.Text(t, body, "public")
	want.NoText(t, body, "HUSH", "bob")
}

func TestALateSuccessDoesNotPassARunWhoseLaterAttemptWasPruned(t *testing.T) {
	eachStage(t, func(s *stage) {
		w := newWaitStage(s)
		lateSuccess := w.setRun(1, 1, oldCommit, "success")
		w.emit(w.setRun(1, 2, oldCommit, "failure"), w.setRun(2, 1, oldCommit, ""), w.setRun(2, 1, oldCommit, "success"), lateSuccess)
		testdb.Exec(s, s.location, `UPDATE hookmend_events SET pruned = TRUE, body = NULL WHERE id <= 2`)
		w.wait("run 1 --timeout 2s", 8, "have been pruned")
		w.wait("run 2", 0)
	})
}

func TestWaitChecksWarnsAtOnceWhereOnlyStatusesArrive(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	w.emit(w.repository.SetStatus(oldCommit, "jenkins", "success"))
	checks := "checks --repo acme/api --settle 0s --sha " + oldCommit
	stuck := w.begin(checks)
	want.Eventually(t, "the warning", func() bool { return strings.Contains(stuck.Stderr.String(), "give --require or a GitHub credential") })
	required := w.begin(checks + " --require jenkins")
	w.ends(required, 0)
	want.NoText(t, required.Stderr.String(), "never had")
}
