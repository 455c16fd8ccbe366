package main

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/term"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func (s *stage) rewrite(file, content string) {
	want.NoError(s, os.WriteFile(file, []byte(content), 0o600))
}

func (s *stage) with(env ...string) *stage {
	changed := *s
	changed.hookmend = s.hookmend.With(env...)
	return &changed
}

func (s *stage) status(path string) string { return gjson.Get(s.run("status", "--json"), path).Raw }

// goDown gives a hook a failure that is old enough for it to be down.
func (s *stage) goDown(hook *fakegithub.Hook) string {
	s.sink.Always(fakegithub.Down)
	return hook.Seed(fakegithub.Event{At: time.Now().Add(-time.Hour)}, http.StatusBadGateway)
}

func TestARunByHandLeavesAScheduledRunsHookAsItIs(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	_, url := s.newChannel()
	scheduled := s.with("HOOKMEND_HEARTBEAT_URL=" + url)
	s.goDown(s.hooks[0])
	scheduled.run("reconcile", "acme/api")
	want.Text(t, s.run("reconcile", "acme/api", "--event", "issues"), "by hand")
	want.Equal(t, "health", s.status("hooks.#.health"), `["down"]`)

	want.Equal(t, "exit with a bad token", s.with("GITHUB_TOKEN=mistyped").start("reconcile", "acme/api").Wait(), 1)
	want.Equal(t, "after a failure by hand", s.status("[hooks.0.trouble,last_run_failed]"), `[""]`)
	want.Equal(t, "exit with a bad token", scheduled.with("GITHUB_TOKEN=revoked").start("reconcile", "acme/api").Wait(), 1)
	s.run("reconcile", "acme/api")
	want.Equal(t, "after a success by hand", s.status("[hooks.0.trouble,last_run_failed]"), `["unreadable",true]`)
}

func TestARunOnATerminalIsByHandThoughTheShellHasTheSchedulesVariables(t *testing.T) {
	t.Parallel()
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil || !term.IsTerminal(int(terminal.Fd())) {
		t.Skip("this system has no terminal to lend")
	}
	defer terminal.Close()
	s := newStage(t, testdb.SQLite(t))
	_, url := s.newChannel()
	s = s.with("HOOKMEND_ALERT_WEBHOOK_URL=" + url)
	s.goDown(s.hooks[0])
	s.run("reconcile", "acme/api")

	typed := s.hookmend.Command("reconcile", "acme/api", "--event", "issues")
	typed.Stdin = terminal
	summary, err := typed.Output()
	want.NoError(t, err)
	want.Text(t, string(summary), "by hand")
	want.Equal(t, "health", s.status("hooks.#.health"), `["down"]`)
}

func TestARunSaysWhenItChangesTheFiltersOfASchedule(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	_, url := s.newChannel()
	s = s.with("HOOKMEND_ALERT_WEBHOOK_URL=" + url)
	const note = "counts as scheduled"
	s.goDown(s.hooks[0])
	want.NoText(t, s.run("reconcile", "acme/api"), note)
	want.NoText(t, s.run("reconcile", "acme/api", "--event", "issues", "--dry-run"), note)
	want.Text(t, s.run("reconcile", "acme/api", "--event", "issues"), note)
	want.Text(t, s.run("status"), "1 skipped")
	want.NoText(t, s.run("reconcile", "acme/api", "--event", "issues"), note)
}

func TestARepositoryThatMovesBetweenTheReceiversOfAFileLosesNoPass(t *testing.T) {
	eachStage(t, func(s *stage) {
		web := s.github.AddHook("acme/web", s.sink.URL)
		const together = "receivers: {ci: {repo: [acme/api, acme/web]}}"
		file := s.writeConfig(together)
		s.run("reconcile", "--config", file)
		for _, step := range []struct{ file, receivers string }{
			{file: "receivers: {ci: {repo: acme/api}, web: {repo: acme/web}}", receivers: `[["ci",1],["web",1]]`},
			{file: "receivers: {ci: {repo: acme/web}, web: {repo: acme/api}}", receivers: `[["ci",1],["web",1]]`},
			{file: together, receivers: `[["ci",2]]`},
		} {
			guid := web.Seed(fakegithub.Event{Name: "issues.opened", At: time.Now().Add(-time.Second)}, http.StatusBadGateway)
			s.rewrite(file, step.file)
			s.run("doctor", "--config", file)
			s.run("reconcile", "--config", file, "--dry-run")
			s.run("reconcile", "--config", file)
			want.Equal(s, "recovered with "+step.file, s.sink.Took(guid), 1)
			want.Equal(s, "receivers with "+step.file, s.status("receivers.#.[name,hooks]"), step.receivers)
		}
	})
}

func TestAReceiverKeepsAHookThatItStillSelectsOrThatAnotherFileWants(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.github.AddHook("acme/web", s.sink.URL)
	file := s.writeConfig("receivers: {ci: {repo: acme/api}, web: {repo: acme/web}}")
	s.run("reconcile", "--config", file)

	s.rewrite(file, "receivers: {ci: {repo: acme/api}, web: {repo: [acme/web, acme/api]}}")
	want.Text(t, s.output("reconcile", "--config", file, "--receiver", "web"), "belongs to receiver ci")

	other := s.writeConfig("receivers: {ci: {repo: acme/web}, api: {repo: acme/api}}")
	forget := fmt.Sprint("forget --hook ", s.hooks[0].ID)
	want.Text(t, s.output("reconcile", "--config", other, "--receiver", "api"), "belongs to receiver ci", forget)
	s.run(strings.Fields(forget)...)
	s.run("reconcile", "--config", other, "--receiver", "api")
}

func TestARenamedReceiverLosesNoPass(t *testing.T) {
	eachStage(t, func(s *stage) {
		channel, url := s.newChannel()
		named := func(name string) string {
			return fmt.Sprintf("receivers: {%s: {repo: acme/api, alert-webhook-url: %q}}", name, url)
		}
		file := s.writeConfig(named("ci"))
		s.goDown(s.hooks[0])
		s.run("reconcile", "--config", file)

		s.sink.Always(fakegithub.Take)
		s.hooks[0].Emit(fakegithub.Event{Name: "issues"})
		want.Equal(s, "exit of a new receiver in another file", s.start("reconcile", "--config", s.writeConfig(named("other"))).Wait(), 1)
		s.run("forget", "--receiver", "other")
		s.rewrite(file, named("builds"))
		s.run("doctor", "--config", file)
		s.run("reconcile", "--config", file, "--dry-run")
		s.run("reconcile", "--config", file, "--retry-now")
		want.Equal(s, "deliveries", s.took(), 2)
		want.Equal(s, "receivers", s.status("receivers.#.[name,health]"), `[["builds","ok"]]`)
		want.Equal(s, "alerts", channel.alerts(), []string{"builds down resolved", "ci down firing"})

		// Another team's file may have the same path, on its own machine.
		s.rewrite(file, named("ci"))
		for range 2 {
			p := s.start("reconcile", "--config", file)
			want.Equal(s, "exit of a receiver that is not new", p.Wait(), 1)
			want.Text(s, p.Stderr.String(), "belongs to receiver builds", "hookmend forget --receiver builds")
		}
		s.run("forget", "--receiver", "builds")
		s.run("reconcile", "--config", file)
		want.Equal(s, "receivers", s.status("receivers.#.[name,health]"), `[["ci","ok"]]`)
	})
}

func TestForgetEndsARemovedReceiver(t *testing.T) {
	const kept = "defaults: {alert-webhook-url: %q}\nreceivers:\n  ci: {repo: acme/api}\n"
	// remove leaves a receiver that was down, and has not been in the file for 20 days.
	remove := func(s *stage, url, ownKeys string) (file, guid string) {
		guid = s.goDown(s.github.AddHook("acme/deploy", s.sink.URL))
		file = s.writeConfig(fmt.Sprintf(kept+"  deploy: {repo: acme/deploy%s}", url, ownKeys))
		s.run("reconcile", "--config", file)
		s.rewrite(file, fmt.Sprintf(kept, url))
		testdb.Exec(s, s.location,
			"UPDATE hookmend_receivers SET added_at = added_at - 1728000000, ended_at = ended_at - 1728000000 WHERE name = 'deploy'",
			"UPDATE hookmend_hooks SET claimed_at = claimed_at - 1728000000 WHERE receiver = 'deploy'")
		s.run("reconcile", "--config", file)
		want.Text(s, s.run("status"), "hookmend forget --receiver deploy")
		want.Text(s, s.run("status", "--html", "-"), "A person is needed", "hookmend forget --receiver deploy")
		return file, guid
	}
	told := []string{"deploy down firing", "deploy down resolved"}

	t.Run("with the file", func(t *testing.T) {
		eachStage(t, func(s *stage) {
			channel, url := s.newChannel()
			file, guid := remove(s, url, "")
			forgotten := s.run("forget", "--receiver", "deploy", "--config", file, "--json")
			want.Equal(s, "result", gjson.Get(forgotten, "[receivers,hooks.#.name,pending,gaps,open_incidents].@ugly").Raw, `[["deploy"],["acme/deploy"],1,0,[]]`)
			want.Equal(s, "alerts", channel.alerts(), told)
			want.Text(s, s.run("status", "--html", "-"), "Nothing needs a person.")
			want.Text(s, s.run("deliveries", "--receiver", "deploy", "--json"), guid)
			s.run("forget", "--receiver", "deploy", "--config", file)
			want.Equal(s, "alerts after a second time", channel.alerts(), told)

			// Nothing was given up, so a receiver that comes back gets what it is owed.
			s.sink.Always(fakegithub.Take)
			s.rewrite(file, fmt.Sprintf(kept+"  deploy: {repo: acme/deploy}", url))
			s.run("reconcile", "--config", file, "--retry-now")
			want.Equal(s, "recovered", s.sink.Took(guid), 1)
			want.Equal(s, "receivers", s.status("receivers.#.[name,hooks]"), `[["ci",1],["deploy",1]]`)
		})
	})
	t.Run("a run with the same channel resolves", func(t *testing.T) {
		t.Parallel()
		s := newStage(t, testdb.SQLite(t))
		channel, url := s.newChannel()
		file, guid := remove(s, url, "")
		want.Text(t, s.run("forget", "--receiver", "deploy"), "1 pending", "hookmend-down-")
		s.run("reconcile", "--config", file)
		want.Equal(t, "alerts", channel.alerts(), told)
		want.Text(t, s.run("explain", guid), "acme/deploy")
	})
	t.Run("no other channel hears of it", func(t *testing.T) {
		t.Parallel()
		s := newStage(t, testdb.SQLite(t))
		other, otherURL := s.newChannel()
		own, ownURL := s.newChannel()
		file, _ := remove(s, otherURL, fmt.Sprintf(", alert-webhook-url: %q", ownURL))
		want.Text(t, s.run("forget", "--receiver", "deploy", "--config", file), "hookmend-down-")
		s.run("reconcile", "--config", file)
		s.with("HOOKMEND_ALERT_WEBHOOK_URL="+ownURL).run("forget", "--receiver", "deploy")
		want.Equal(t, "alerts", [][]string{own.alerts(), other.alerts()}, [][]string{told, nil})
	})
}

func TestForgetTakesOnlyWhatIsTypedAndKnown(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.run("reconcile", "acme/api")
	id := fmt.Sprint(s.hooks[0].ID)
	for args, code := range map[string]int{"": 2, "--receiver nobody": 2, "--receiver=": 2, "--hook 0": 1, "--hook " + id + ",999": 1, "--hook " + id + " --receiver ci": 2} {
		exit := s.with("HOOKMEND_HOOK=" + id).start(append([]string{"forget"}, strings.Fields(args)...)...).Wait()
		want.Equal(t, "exit of forget "+args, exit, code)
	}
	want.Equal(t, "hooks", s.status("hooks.#"), "1")
	s.run("forget", "--hook", id)
	want.Text(t, s.run("status"), "No hook is watched")
}

func TestADeletedHookEndsOnceItIsReplacedAndOwesNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	deleted := s.hooks[0]
	guid := s.goDown(deleted)
	s.run("reconcile", "acme/api")
	s.github.Set(func(*fakegithub.Settings) { deleted.Owner.Hooks = nil })
	s.start("reconcile", "acme/api").Wait()
	want.Text(t, s.run("status"), fmt.Sprint("hookmend forget --hook ", deleted.ID))

	s.github.AddHook("acme/api", deleted.URL)
	want.Equal(t, "exit with its gap open", s.start("reconcile", "acme/api").Wait(), 3)
	want.Text(t, s.run("status", "--html", "-"), "A person is needed")
	s.run("dismiss", "--gaps")
	want.Text(t, s.run("status", "--html", "-"), "Nothing needs a person.")
	want.Equal(t, "health", s.status("hooks.#.health"), `["ok"]`)

	s.run("dismiss", "--gaps", "--undo")
	want.Text(t, s.run("forget", "--hook", fmt.Sprint(deleted.ID)), "1 open gap")
	s.run("reconcile", "acme/api")
	s.run("gaps")
	want.Equal(t, "health", s.status("hooks.#.health"), `["ok"]`)
	want.Text(t, s.run("deliveries", "--hook", fmt.Sprint(deleted.ID), "--state", "gap", "--json"), guid)
}

// hangUp sends SIGHUP, and waits until the process has logged one more line with some words.
func (s *stage) hangUp(p *launch.Process, words string) {
	s.Helper()
	before := strings.Count(p.Stderr.String(), words)
	process, err := os.FindProcess(p.PID())
	want.NoError(s, err)
	want.NoError(s, process.Signal(syscall.SIGHUP))
	want.Eventually(s, words, func() bool { return p.Ended() || strings.Count(p.Stderr.String(), words) > before })
	if p.Ended() {
		s.Fatalf("SIGHUP ended the process\n%s", &p.Stderr)
	}
}

func TestSIGHUPDoesNotHarmServeOrEvery(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	serve := s.serve("127.0.0.1:0")
	every := s.start("reconcile", "acme/api", "--every", "1h", "--admin-listen", "127.0.0.1:0")
	want.Eventually(t, "the first pass", func() bool { return every.Stdout.String() != "" })
	for _, p := range []*launch.Process{serve, every} {
		s.hangUp(p, "SIGHUP")
	}
	s.hooks[0].Emit(fakegithub.Event{})
	want.Equal(t, "events", s.count("hookmend_events"), 1)
	want.Equal(t, "exits", []int{serve.Stop(syscall.SIGTERM), every.Stop(syscall.SIGTERM)}, []int{0, 0})
}

func TestSIGHUPKeepsTheOldSettingsIfACredentialCannotBeRead(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t)).with("GITHUB_TOKEN=")
	const settings = "receivers: {ci: {repo: acme/api, every: 1s, %s}}\nserve: {}"
	file := s.writeConfig(fmt.Sprintf(settings, "token: "+fakegithub.Token))
	p, err := s.hookmend.Listening("run", "127.0.0.1:0", "--config", file)
	want.NoError(t, err)
	t.Cleanup(p.Kill)
	for credential, reason := range map[string]string{
		"":                 "no token",
		"token-file: typo": "--token-file",
		"app-id: 7001, private-key-file: typo.pem":      "--private-key-file",
		"app-id: 7001, private-key-file: hookmend.yaml": "private key",
	} {
		s.rewrite(file, fmt.Sprintf(settings, credential))
		s.hangUp(p, reason)
	}
	guid := s.hooks[0].Seed(fakegithub.Event{}, http.StatusBadGateway)
	want.Eventually(t, "a recovery", func() bool { return s.sink.Took(guid) == 1 })
	want.Text(t, p.Stderr.String(), "hookmend.yaml:1: receiver ci")
	want.NoText(t, p.Stderr.String(), "reloaded")
}

func TestSIGHUPReloadsRunAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	first, second := s.newSink(), s.newSink()
	settings := func(receivers, secrets, destination string) string {
		return fmt.Sprintf("defaults: {every: 1h}\nreceivers: {%s}\nserve: {webhook-secret: [%s]}\ndestinations: {app: {url: %q}}\n", receivers, secrets, destination)
	}
	const web = "web: {repo: acme/web}"
	s.goDown(s.github.AddHook("acme/web", s.sink.URL))
	s.goDown(s.github.AddHook("acme/docs", s.sink.URL))
	s.sink.Always(fakegithub.Take)
	// The first pass is still reading when the signals come.
	reading, mayGoOn := make(chan struct{}), make(chan struct{})
	goOn := sync.OnceFunc(func() { close(mayGoOn) })
	defer goOn()
	noteReading := sync.OnceFunc(func() { close(reading) })
	s.github.Set(func(settings *fakegithub.Settings) {
		settings.Fault = func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if strings.HasPrefix(r.URL.Path, "/repos/acme/web/hooks/") {
				noteReading()
				<-mayGoOn
			}
			return false
		}
	})
	file := s.writeConfig(settings(web, fakegithub.Secret, first.URL))
	p, err := s.hookmend.Listening("run", "127.0.0.1:0", "--config", file)
	want.NoError(t, err)
	t.Cleanup(p.Kill)
	<-reading
	s.hooks[0].PointAt(p.URL + inbox.Path)

	const sent = 40
	var sending sync.WaitGroup
	sending.Go(func() {
		for range sent {
			s.hooks[0].Emit(fakegithub.Event{Name: "issues.opened"})
		}
	})
	for range 3 {
		s.hangUp(p, "reloaded")
	}
	for mistake, logged := range map[string]string{
		settings(web, "x", second.URL) + "senders: {}":                                       "hookmend.yaml:5",
		settings(web+", twin: {repo: acme/docs}, other: {repo: acme/docs}", "x", second.URL): "both select",
		"receivers: {" + web + "}":                                                           "restart",
		"":                                                                                   "the file is empty",
	} {
		s.rewrite(file, mistake)
		s.hangUp(p, logged)
	}
	sending.Wait()
	s.hooks[0].Emit(fakegithub.Event{Name: "issues.opened"})
	want.Eventually(t, "every forward", func() bool { return first.Count() >= sent+1 })

	s.rewrite(file, settings(web+", docs: {repo: acme/docs}", "rotated, "+fakegithub.Secret, second.URL))
	s.hangUp(p, "reloaded")
	s.github.Set(func(*fakegithub.Settings) { s.hooks[0].Secret = "rotated" })
	s.hooks[0].Emit(fakegithub.Event{Name: "issues.opened"})
	want.Eventually(t, "the new destination and receiver", func() bool { return second.Count() == 1 && s.took() == 1 })
	goOn()
	want.Eventually(t, "the first pass, and one with the new settings", func() bool {
		return strings.Count(p.Stderr.String(), `"run ended" receiver=web`) == 2
	})
	want.Equal(t, "forwarded and recovered", []int{first.Count(), s.took()}, []int{sent + 1, 2})
	want.NoText(t, p.Stderr.String(), "run failed")
	want.Equal(t, "exit", p.Stop(syscall.SIGTERM), 0)
}

func TestARenameLeavesNoUnsentAlertBehind(t *testing.T) {
	eachStage(t, func(s *stage) {
		const settings = "receivers: {%s: {repo: acme/api, alert-webhook-url: %q}}"
		broken := s.newSink()
		broken.Always(fakegithub.Reject)
		file := s.writeConfig(fmt.Sprintf(settings, "ci", broken.URL))
		s.goDown(s.hooks[0])
		want.Equal(s, "exit with an unsent alert", s.start("reconcile", "--config", file).Wait(), 1)

		channel, url := s.newChannel()
		s.rewrite(file, fmt.Sprintf(settings, "builds", url))
		s.run("reconcile", "--config", file)
		want.Equal(s, "alerts", channel.alerts(), []string{"builds down firing"})
		want.Equal(s, "unsent", s.count("hookmend_outbox WHERE state <> 'sent'"), 0)
	})
}

func TestADestinationsAlertGoesToTheDefaultChannelAndFollowsItsURL(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	first, second, app := startConsumer(t), startConsumer(t), s.newSink()
	app.Always(fakegithub.Reject)
	settings := func(channel string) string {
		return fmt.Sprintf("defaults: {alert-webhook-url: %q}\nreceivers: {ci: {repo: acme/api}}\ndestinations: {app: {url: %q, down-after: 1s}}", channel, app.URL)
	}
	file := s.writeConfig(settings(first.URL))
	p, err := s.hookmend.Listening("run", "127.0.0.1:0", "--config", file)
	want.NoError(t, err)
	t.Cleanup(p.Kill)
	s.hooks[0].PointAt(p.URL + inbox.Path)
	s.hooks[0].Emit(fakegithub.Event{Name: "issues.opened"})
	told := []string{"destination_down firing"}
	want.Equal(t, "at the first URL", kindsAndStatuses(first.await(t, 1)), told)

	s.rewrite(file, settings(second.URL))
	s.hangUp(p, "reloaded")
	want.Equal(t, "at the second URL", kindsAndStatuses(second.await(t, 1)), told)
}
