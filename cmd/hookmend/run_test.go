package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// writeConfig writes a configuration file, with the App's key beside it.
func (s *stage) writeConfig(content string) string {
	folder := s.TempDir()
	want.NoError(s, os.WriteFile(filepath.Join(folder, "app.pem"), fakegithub.AppKeyPEM(), 0o600))
	want.NoError(s, os.WriteFile(filepath.Join(folder, "hookmend.yaml"), []byte(content), 0o600))
	return filepath.Join(folder, "hookmend.yaml")
}

func (s *stage) newSink() *fakegithub.Sink {
	sink := fakegithub.StartSink()
	s.Cleanup(sink.Close)
	return sink
}

func (s *stage) newChannel() (*listener, string) {
	channel := &listener{}
	server := httptest.NewServer(channel)
	s.Cleanup(server.Close)
	return channel, server.URL
}

// alerts returns each alert that a channel has heard so far, as "receiver kind status", sorted.
func (l *listener) alerts() (alerts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, request := range l.heard {
		_, fields, _ := strings.Cut(request, "{")
		message := gjson.Parse("{" + fields)
		alerts = append(alerts, fmt.Sprint(message.Get("receiver"), " ", message.Get("kind"), " ", message.Get("status")))
	}
	slices.Sort(alerts)
	return alerts
}

const threeReceivers = `
defaults:
  app-id: 7001
  private-key-file: app.pem
  every: 200ms
  down-after: 0s
  backoff: 100ms
  alert-webhook-url: ${PLATFORM_CHANNEL}/HUSH
receivers:
  ci:
    repo: acme/ci
    skip-event: issues
  deploy:
    repo: acme/deploy
    event: push
  bot:
    repo: other/bot
    token: ${BOT_TOKEN}
    alert-webhook-url: ${BOT_CHANNEL}/HUSH
serve:
  webhook-secret: ${SECRET}
destinations:
  audit:
    url: ${AUDIT_URL}/?key=HUSH
    event: release
`

func TestRunKeepsThreeReceiversApartThroughAnOutage(t *testing.T) {
	eachStage(t, func(s *stage) {
		platform, platformURL := s.newChannel()
		botTeam, botURL := s.newChannel()
		s.hookmend = s.hookmend.With("GITHUB_TOKEN=", "HOOKMEND_WEBHOOK_SECRET=", "BOT_TOKEN="+fakegithub.Token, "SECRET="+fakegithub.Secret,
			"PLATFORM_CHANNEL="+platformURL, "BOT_CHANNEL="+botURL, "AUDIT_URL="+s.sink.URL, "HOOKMEND_CONFIG="+s.writeConfig(threeReceivers))
		var withToken sync.Map // the accounts whose routes were called with the token, and not as the App
		s.github.Set(func(settings *fakegithub.Settings) {
			settings.Fault = func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				if strings.HasSuffix(r.Header.Get("Authorization"), fakegithub.Token) {
					withToken.Store(strings.Split(r.URL.Path, "/")[2], true)
				}
				return false
			}
		})
		type application struct {
			sink *fakegithub.Sink
			lost []string // a push, an issue and a comment
		}
		var applications []application
		for _, repository := range []string{"acme/ci", "acme/deploy", "other/bot"} {
			app := application{sink: s.newSink()}
			app.sink.Always(fakegithub.Down)
			hook := s.github.AddHook(repository, app.sink.URL)
			for _, event := range []string{"push", "issues.opened", "issue_comment.created"} {
				app.lost = append(app.lost, hook.Emit(fakegithub.Event{Name: event, At: time.Now().Add(-time.Minute)}))
			}
			applications = append(applications, app)
		}
		ci, deploy, bot := applications[0], applications[1], applications[2]

		process, err := s.hookmend.Listening("run", "127.0.0.1:0")
		want.NoError(s, err)
		s.Cleanup(process.Kill)
		want.Eventually(s, "the alerts", func() bool { return len(platform.alerts()) >= 2 && len(botTeam.alerts()) >= 1 })

		// Runs by hand, with and without the file, leave the receiver as it is.
		s.run("reconcile", "--receiver", "bot", "--event", "release")
		withoutFile := *s
		withoutFile.hookmend = s.hookmend.With("HOOKMEND_CONFIG=", "GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_ALERT_WEBHOOK_URL="+platformURL)
		withoutFile.run("reconcile", "other/bot", "--event", "release")
		want.Equal(s, "health", gjson.Get(s.run("status", "--json"), "hooks.#.health").Raw, `["down","down","down"]`)

		bot.sink.Always(fakegithub.Take)
		want.Eventually(s, "the end of the bot's alert", func() bool { return len(botTeam.alerts()) >= 2 })
		want.Equal(s, "the platform's alerts meanwhile", platform.alerts(), []string{"ci down firing", "deploy down firing"})
		// Order is promised only to a receiver that does not come back between two probes of one pass.
		// Each run looks up its installation before it sends anything, so ci comes back then.
		s.github.Set(func(settings *fakegithub.Settings) {
			noteToken := settings.Fault
			settings.Fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
				if r.URL.Path == "/repos/acme/ci/installation" {
					ci.sink.Always(fakegithub.Take)
				}
				return noteToken(w, r, next)
			}
		})
		deploy.sink.Always(fakegithub.Take)
		want.Eventually(s, "the end of the others", func() bool { return len(platform.alerts()) >= 4 })

		s.hooks[0].PointAt(process.URL + inbox.Path)
		s.hooks[0].Emit(fakegithub.Event{})
		release := s.hooks[0].Emit(fakegithub.Event{Name: "release.published"})
		want.Eventually(s, "the forward", func() bool { return s.sink.Count() == 1 })
		_, metrics := get(s, process.AdminURL+"/metrics", "")
		want.Text(s, metrics, `receiver="ci"`, `receiver="bot"`)
		want.Equal(s, "exit", process.Stop(syscall.SIGTERM), 0)

		want.Equal(s, "ci", ci.sink.Stored(), []string{ci.lost[0], ci.lost[2]})
		want.Equal(s, "deploy", deploy.sink.Stored(), deploy.lost[:1])
		want.Equal(s, "bot, in any order since it came back in mid-pass", slices.Sorted(slices.Values(bot.sink.Stored())), slices.Sorted(slices.Values(bot.lost)))
		want.Equal(s, "the destination", s.sink.Stored(), []string{release})
		want.Equal(s, "the platform's alerts", platform.alerts(), []string{"ci down firing", "ci down resolved", "deploy down firing", "deploy down resolved"})
		want.Equal(s, "the bot team's alerts", botTeam.alerts(), []string{"bot down firing", "bot down resolved"})
		_, acmeGotToken := withToken.Load("acme")
		_, otherGotToken := withToken.Load("other")
		want.Equal(s, "the token went to acme, and to other", []bool{acmeGotToken, otherGotToken}, []bool{false, true})
		want.NoText(s, process.Stderr.String()+process.Stdout.String()+testdb.Dump(s, s.location), "HUSH", fakegithub.Token, fakegithub.Secret)
	})
}

func TestOneReceiversFailureIsNotHiddenByAnothersSuccess(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	beats, url := s.newChannel()
	s.github.AddHook("acme/web", s.sink.URL)
	s.github.AddHook("acme/docs", s.sink.URL)
	s.seedFailures(2)
	file := s.writeConfig(fmt.Sprintf(`
defaults: {heartbeat-url: "%s/shared"}
receivers:
  web: {repo: acme/web, token: revoked}
  api: {repo: acme/api}
  docs: {repo: acme/docs, heartbeat-url: "%[1]s/own"}`, url))
	p := s.start("reconcile", "--config", file)
	want.Equal(t, "exit", p.Wait(), 1)
	want.Text(t, p.Stderr.String(), "hookmend: receiver web: ", "401")
	want.Equal(t, "recovered by the other", s.took(), 2)
	want.Equal(t, "heartbeats", beats.take(), "GET /own ")
	want.Equal(t, "the ledger's last success", gjson.Get(s.run("status", "--json"), "last_success").Raw, "null")
}

func TestReceiversThatShareACredentialShareItsRate(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	web := s.github.AddHook("acme/web", s.sink.URL)
	s.seedFailures(1)
	web.Seed(fakegithub.Event{At: time.Now().Add(-time.Hour)}, http.StatusBadGateway)
	file := s.writeConfig("receivers:\n  api: {repo: acme/api}\n  web: {repo: acme/web}")
	s.run("reconcile", "--config", file, "--rate", "0.001", "--timeout", "8s")
	want.Equal(t, "requests", s.took(), 1)
}

func TestASuccessBetweenPassesStartsTheRecoveryAndPingsNoHeartbeat(t *testing.T) {
	s, beats, _ := watched(t)
	p := s.start("reconcile", "acme/api", "--every", "1h", "--admin-listen", "127.0.0.1:0")
	want.Eventually(t, "the first pass", func() bool { return beats.take() != "" })
	s.sink.Always(fakegithub.Down)
	s.hooks[0].Emit(fakegithub.Event{})
	s.hooks[0].Emit(fakegithub.Event{})
	s.sink.Always(fakegithub.Take)
	s.hooks[0].Emit(fakegithub.Event{})

	want.Eventually(t, "the recovery", func() bool { return gjson.Get(s.run("status", "--json"), "totals.recovered").Int() == 2 })
	want.Equal(t, "exit", p.Stop(syscall.SIGTERM), 0)
	want.Equal(t, "events taken", s.took(), 3)
	want.Equal(t, "heartbeats since the first pass", beats.take(), "")
}
