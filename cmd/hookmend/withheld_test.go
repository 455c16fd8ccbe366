package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/browser"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// deployment is a stage whose receiver deploys what is pushed.
type deployment struct {
	*stage
	branches *fakegithub.Branches
	at       time.Time
}

func newDeployment(s *stage) *deployment {
	return &deployment{stage: s, branches: fakegithub.NewBranches("acme/api"), at: time.Now().Add(-2 * time.Hour)}
}

func (d *deployment) next(branch string, commit int, files ...string) fakegithub.Event {
	d.at = d.at.Add(10 * time.Second)
	return d.branches.MoveTo(branch, exampleCommit(commit), d.at).Changing(files...)
}

// push logs a push with the receiver's answer.
func (d *deployment) push(code int, branch string, commit int, files ...string) {
	d.hooks[0].Seed(d.next(branch, commit, files...), code)
}

// commitsOf returns the numbers of the commits that some pushes deployed.
func commitsOf(arrivals []fakegithub.Arrival) (commits []int) {
	for _, arrival := range arrivals {
		for n := range 100 {
			if gjson.GetBytes(arrival.Body, "after").Str == exampleCommit(n) {
				commits = append(commits, n)
			}
		}
	}
	return commits
}

var commandToSendAnyway = regexp.MustCompile("and then the newest push: `*\\s?(hookmend .*?)\\s?`*\n")

// paste gives a shell the first command in some output that sends withheld pushes.
func (d *deployment) paste(output string, moreFlags ...string) (string, error) {
	d.Helper()
	match := commandToSendAnyway.FindStringSubmatch(output)
	if match == nil {
		d.Fatalf("no command in:\n%s", output)
	}
	shell := exec.Command("sh", "-c", strings.ReplaceAll(match[1], "RECEIVER_URL", d.sink.URL)+" "+strings.Join(moreFlags, " "))
	shell.Dir = d.TempDir()
	shell.Env = append([]string{"PATH=" + os.Getenv("PATH")}, d.hookmend.Env...)
	printed, err := shell.CombinedOutput()
	return string(printed), err
}

func (d *deployment) mustPaste(output string, moreFlags ...string) {
	d.Helper()
	if printed, err := d.paste(output, moreFlags...); err != nil {
		d.Fatalf("%v\n%s", err, printed)
	}
}

func TestWithheldPushesAreNamedWithACommandThatEndsOnTheNewest(t *testing.T) {
	eachStage(t, func(s *stage) {
		d := newDeployment(s)
		d.push(http.StatusOK, "main", 1)
		for commit := 2; commit <= 13; commit++ {
			d.push(http.StatusBadGateway, "main", commit, "api/main.go", "web/app.js", "docs/a.md")
		}
		d.push(http.StatusOK, "main", 14, "web/app.js")
		d.push(http.StatusOK, "main", 15, "docs/a.md")
		d.push(http.StatusOK, "main", 16, "web/app.js")
		d.push(http.StatusOK, "other", 40, "api/main.go")

		dryRun, summary := s.run("reconcile", "acme/api", "--dry-run"), s.run("reconcile", "acme/api")
		report := s.run("report", "--since", "1d")
		for _, output := range []string{dryRun, summary, s.run("reconcile", "acme/api", "--dry-run"), strings.ReplaceAll(report, "`", "")} {
			want.Text(s, output, "12 pushes to acme/api@refs/heads/main", "commits: "+exampleCommit(2)[:7], "arrived: "+exampleCommit(16)[:7],
				"paths that no later push is known to have touched: api/main.go\n")
		}
		want.NoText(s, report, "Everything came back")
		asJSON := gjson.Parse(s.run("reconcile", "acme/api", "--json"))
		want.Equal(s, "JSON", asJSON.Get("[totals.withheld,totals.skipped,hooks.0.withheld_subjects.0.untouched_paths]|@ugly").Raw, `[12,12,["api/main.go"]]`)
		want.Equal(s, "deployed", commitsOf(s.sink.Arrivals()), nil)

		d.push(http.StatusOK, "main", 17) // after the command was printed
		d.mustPaste(summary, "--dry-run")
		d.mustPaste(summary)
		want.Equal(s, "deployed", commitsOf(s.sink.Arrivals()), []int{2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 17})
		want.NoText(s, s.run("reconcile", "acme/api"), "withheld")
		want.Text(s, s.run("report", "--since", "1d"), "Everything came back")
	})
}

func TestTheCommandOfADryRunWorksWhateverTheBranchIsCalled(t *testing.T) {
	t.Parallel()
	for _, branch := range []string{"it's;$(exit)&`x`", "ma\u202ein"} {
		d := newDeployment(newStage(t, testdb.SQLite(t)))
		d.push(http.StatusBadGateway, branch, 1, "\x1b[2Japi/x")
		d.push(http.StatusOK, branch, 2)
		dryRun := d.run("reconcile", "acme/api", "--dry-run")
		want.NoText(t, dryRun, "\x1b", "\u202e")
		d.mustPaste(dryRun)
		want.Equal(t, "deployed", commitsOf(d.sink.Arrivals()), []int{1, 2})
	}
}

func TestACommandThatWasCutShortSaysSoAndEndsOnTheNewestWhenRunAgain(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusOK, "main", 2)
	summary := d.run("reconcile", "acme/api")
	printed, err := d.paste(summary, "--limit", "1")
	want.Error(t, err, "exit status 1")
	want.Text(t, printed, "the receiver may be on an old commit of acme/api@refs/heads/main")
	d.mustPaste(summary)
	want.Equal(t, "deployed", commitsOf(d.sink.Arrivals()), []int{1, 2})

	printed, err = d.paste(summary, "--withheld", "acme/api@mian")
	want.Error(t, err, "exit status 1")
	want.Text(t, printed, "found no push to that ref")
}

func TestWithheldPushesAreSentFromSavedPayloadsAfterTheWindow(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusBadGateway, "main", 2)
	d.push(http.StatusOK, "main", 3)
	d.push(http.StatusOK, "main", 4)
	withinWindow := d.run("reconcile", "acme/api")
	d.github.Set(func(settings *fakegithub.Settings) { settings.Window = time.Hour })
	afterWindow := d.run("reconcile", "acme/api", "--window", "1h")

	printed, err := d.paste(withinWindow, "--window", "1h")
	want.Error(t, err, "exit status 1")
	want.Text(t, printed, "nothing was sent", "add --replay-to")
	d.mustPaste(afterWindow)
	want.Equal(t, "deployed", commitsOf(d.sink.Arrivals()), []int{1, 2, 4})
}

func TestNothingIsSentIfTheNewestPushHasLeftTheLogUnread(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusOK, "main", 2)
	d.run("reconcile", "acme/api")
	d.push(http.StatusOK, "main", 3)
	d.run("reconcile", "acme/api", "--since", "3h")
	d.github.Set(func(settings *fakegithub.Settings) { settings.Window = time.Hour })
	printed, err := d.paste(d.run("reconcile", "acme/api", "--window", "1h"))
	want.Error(t, err, "exit status 1")
	want.Text(t, printed, "nothing was sent", "the newest is unknown")
	want.Equal(t, "deployed", commitsOf(d.sink.Arrivals()), nil)
}

func TestADestinationsWithheldPushesMakeANoticeWhoseCommandEndsOnTheNewest(t *testing.T) {
	eachStage(t, func(s *stage) {
		d, deployer, chat := newDeployment(s), startConsumer(s.T), startConsumer(s.T)
		s.hookmend = s.hookmend.With("HOOKMEND_ALERT_WEBHOOK_URL=" + chat.URL)
		s.serve("127.0.0.1:0", "--config", s.destinationsFile("destinations:\n  deploy:\n    url: %s\n    secret: s3cret", deployer.URL))
		first, second := d.next("main", 1, "api/main.go", "web/app.js"), d.next("main", 2, "web/app.js")
		s.hooks[0].Emit(second)
		deployer.await(s.T, 1)
		s.hooks[0].Emit(first)

		notice := gjson.ParseBytes(chat.await(s.T, 1)[0].Body)
		want.Equal(s, "notice", notice.Get("[kind,status,destination,count]").Raw, `["withheld","notice","deploy",1]`)
		want.Text(s, notice.Get("text").Str, "1 push to acme/api@refs/heads/main", "touched: api/main.go\n")
		s.hooks[0].Emit(d.next("main", 3))
		deployer.await(s.T, 2)
		d.mustPaste(notice.Get("text").Str + "\n")
		want.Equal(s, "deployed", commitsOf(deployer.await(s.T, 4)), []int{2, 3, 1, 3})
		printed, err := d.paste(notice.Get("text").Str + "\n")
		want.Error(s, err, "exit status 1")
		want.Text(s, printed, "no push to acme/api@refs/heads/main is withheld")
	})
}

func TestWithheldPushesAreResentInOrderToADestinationThatKeepsNone(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	var busy, overlaps atomic.Int32
	deployer := startConsumerThen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if busy.Add(1) > 1 {
			overlaps.Add(1)
		}
		time.Sleep(50 * time.Millisecond) // a deployment takes a while
		busy.Add(-1)
	}))
	d.serve("127.0.0.1:0", "--config", d.destinationsFile("destinations:\n  deploy:\n    url: %s\n    secret: s3cret\n    order: none", deployer.URL))
	pushes := []fakegithub.Event{d.next("main", 1), d.next("main", 2), d.next("main", 3)}
	for i, push := range slices.Backward(pushes) {
		d.hooks[0].Emit(push)
		want.Eventually(t, "the row to end", func() bool { return d.count("hookmend_outbox WHERE state = 'sent'") == len(pushes)-i })
	}
	d.run("reconcile", "acme/api")
	d.mustPaste(d.run("report", "--since", "1d"))
	want.Equal(t, "deployed", commitsOf(deployer.await(t, 4)), []int{3, 1, 2, 3})
	want.Equal(t, "deployments that overlapped", overlaps.Load(), 0)
}

func TestTheCommandOfANamedReceiverSendsWhatADeletedHookWithheld(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	file := d.destinationsFile("receivers:\n  deploy:\n    repo: acme/api\n    every: 5m\n    token: ${GITHUB_TOKEN}")
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusOK, "main", 2)
	d.run("reconcile", "--config", file)
	d.github.Set(func(*fakegithub.Settings) { d.hooks[0].Owner.Hooks = nil })
	d.hooks[0] = d.github.AddHook("acme/api", d.hooks[0].URL)
	d.push(http.StatusOK, "main", 3)
	summary := d.start("reconcile", "--config", file)
	summary.Wait()
	d.mustPaste(summary.Stdout.String())
	want.Equal(t, "deployed", commitsOf(d.sink.Arrivals()), []int{1, 3})
}

func (d *deployment) pullRequest(action string, number int) fakegithub.Event {
	d.at = d.at.Add(10 * time.Second)
	return fakegithub.Event{Name: "pull_request." + action, At: d.at, Payload: fmt.Sprintf(
		`{"action":%q,"pull_request":{"number":%d,"state":"open","head":{"sha":"abc"},"updated_at":%q},"repository":{"full_name":"acme/api"}}`,
		action, number, d.at.UTC().Format(time.RFC3339))}
}

func TestAPullRequestEventThatGoesAfterANewerOneIsNamed(t *testing.T) {
	eachStage(t, func(s *stage) {
		d, hook := newDeployment(s), s.hooks[0]
		late := hook.Seed(d.pullRequest("synchronize", 42), http.StatusBadGateway)
		hook.Seed(d.pullRequest("edited", 43), http.StatusBadGateway)
		hook.Seed(d.pullRequest("labeled", 43), http.StatusBadGateway) // it follows in order
		for other := range 25 {
			hook.Seed(d.pullRequest("labeled", 100+other), http.StatusOK)
		}
		hook.Seed(d.pullRequest("labeled", 42), http.StatusOK)

		dryRun, summary := s.run("reconcile", "acme/api", "--dry-run"), s.run("reconcile", "acme/api")
		for _, output := range []string{dryRun, summary} {
			want.Text(s, output, "sent late  1 pull_request event of acme/api#42\n", "old labels")
			want.NoText(s, output, "#43")
		}
		want.Equal(s, "arrivals of the late event", s.sink.Took(late), 1)
		want.Text(s, s.run("report", "--since", "1d"), "sent late: 1 `pull_request` event of `acme/api#42`")
	})
}

func TestAPullRequestEventThatADestinationGetsAfterANewerOneIsNamed(t *testing.T) {
	eachStage(t, func(s *stage) {
		d, bot := newDeployment(s), startConsumer(s.T)
		s.serve("127.0.0.1:0", "--config", s.destinationsFile("destinations:\n  bot:\n    url: %s\n    secret: s3cret", bot.URL))
		older, newer := d.pullRequest("synchronize", 42), d.pullRequest("labeled", 42)
		for i, event := range []fakegithub.Event{newer, older, d.pullRequest("opened", 43), d.pullRequest("labeled", 43)} {
			s.hooks[0].Emit(event)
			bot.await(s.T, i+1)
		}
		s.run("reconcile", "acme/api")
		report := s.run("report", "--since", "1d")
		want.Text(s, report, "`destination bot`, sent late: 1 `pull_request` event of `acme/api#42`\n")
	})
}

func TestWithheldPushesFitTheConsolesPages(t *testing.T) {
	t.Parallel()
	tab, d := browser.Start(t), newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1, strings.Repeat("a-long-folder/", 12)+"main.go")
	d.hooks[0].Seed(d.pullRequest("synchronize", 42), http.StatusBadGateway)
	d.hooks[0].Seed(d.pullRequest("labeled", 42), http.StatusOK)
	d.push(http.StatusOK, "main", 2)
	d.run("reconcile", "acme/api")
	_, link := d.startConsole()
	tab.Open(link)
	want.Text(t, tab.Text("#withheld"), "1 push to acme/api@refs/heads/main", "acme/api#42")
	tab.CheckLooks("overview with withheld events")
}

func TestManyWithheldSubjectsDoNotFloodTheSummary(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	for i := range 60 {
		code, action := http.StatusBadGateway, "in_progress"
		if i >= 30 {
			code, action = http.StatusOK, "completed"
		}
		d.push(code, fmt.Sprint("branch-", i%30), i)
		d.hooks[0].Seed(fakegithub.Event{Name: "workflow_job." + action, At: d.at, Payload: fmt.Sprintf(
			`{"action":%q,"workflow_job":{"id":%d},"repository":{"full_name":"acme/api"}}`, action, 1+i%30)}, code)
	}
	summary := d.run("reconcile", "acme/api")
	want.Between(t, "lines", strings.Count(summary, "\n"), 20, 60)
	for branch := range 30 {
		want.Text(t, summary, fmt.Sprint("acme/api@refs/heads/branch-", branch))
	}
	want.Text(t, summary, "30 workflow_job events of acme/api/jobs/", "and 25 more")
	want.Equal(t, "subjects in the JSON", gjson.Get(d.run("reconcile", "acme/api", "--json"), "hooks.0.withheld_subjects.#").Int(), 60)
}

func TestTheCommandCallsNoPushBothDueAndWithheldAndNoneFailedThatArrived(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusOK, "main", 2)
	summary := d.run("reconcile", "acme/api")
	dryRun, err := d.paste(summary, "--dry-run", "--json")
	want.NoError(t, err)
	want.NoText(t, dryRun, "withheld_subjects", "superseded by")
	for range 2 {
		printed, err := d.paste(summary)
		want.NoError(t, err)
		want.NoText(t, printed, "a redelivery failed")
	}
}

func TestTheReportDoesNotSayThatAllCameBackWhileTheNewestPushIsOwed(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusOK, "main", 2)
	summary := d.run("reconcile", "acme/api")
	d.sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
		d.sink.Always(fakegithub.Down)
		return fakegithub.Take
	})
	printed, err := d.paste(summary)
	want.Error(t, err, "exit status 1")
	want.Text(t, printed, "1 pending")
	want.NoText(t, d.run("report", "--since", "1d"), "Everything came back")
}

func TestTheNewestPushIsOwedAfterTheCommandIsKilled(t *testing.T) {
	t.Parallel()
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.push(http.StatusBadGateway, "main", 1)
	d.push(http.StatusOK, "main", 2)
	d.run("reconcile", "acme/api")
	d.github.Set(func(settings *fakegithub.Settings) { settings.Lag = time.Minute }) // so it is still waiting for the first push's outcome
	command := d.start("reconcile", "acme/api", "--force", "--withheld", "acme/api@main")
	want.Eventually(t, "the withheld push", func() bool { return len(d.sink.Arrivals()) > 0 })
	command.Kill()
	want.Equal(t, "deployed", commitsOf(d.sink.Arrivals()), []int{1})
	want.Text(t, d.run("deliveries", "--state", "pending"), "older pushes were sent after it")
}
