package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// listener stands for every watcher. It keeps each request as "METHOD /path body".
type listener struct {
	mu    sync.Mutex
	heard []string
}

func (l *listener) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = append(l.heard, fmt.Sprint(r.Method, " ", r.URL.Path, " ", string(body)))
}

func (l *listener) take() (heard string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	heard, l.heard = strings.Join(l.heard, "\n"), nil
	return heard
}

func watched(t *testing.T) (*stage, *listener, string) {
	t.Parallel()
	s, l := newStage(t, testdb.SQLite(t)), &listener{}
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	s.hookmend = s.hookmend.With("HOOKMEND_ALERT_WEBHOOK_URL="+server.URL+"/alert", "HOOKMEND_HEARTBEAT_URL="+server.URL+"/beat")
	return s, l, server.URL
}

func TestOnlyARunWithoutErrorsIsASuccess(t *testing.T) {
	s, l, url := watched(t)
	file := filepath.Join(t.TempDir(), "hookmend.prom")
	args := slices.Concat(reconcileArgs, []string{"--metrics-file", file, "--pushgateway", url + "/metrics/job/prod/team/ci"})
	lastSuccess := func() string {
		content, err := os.ReadFile(file)
		want.NoError(t, err)
		want.Text(t, string(content), "hookmend_pending_deliveries 2\n", "hookmend_hooks_down 1\n")
		return regexp.MustCompile(`\nhookmend_last_success_timestamp_seconds \S+`).FindAllString(string(content), 1)[0]
	}
	s.sink.Always(fakegithub.Down)
	s.seedFailures(2)
	s.run(append(args, "--dry-run")...)
	want.Equal(t, "after a dry run", l.take(), "")

	broken := *s
	broken.hookmend = s.hookmend.With(fmt.Sprintf("HOOKMEND_ALERT_WEBHOOK_URL=http://127.0.0.1:%d/HUSH", testdb.FreePort()))
	p := broken.start(args...)
	want.Equal(t, "exit with the channel down", p.Wait(), 1)
	want.Text(t, p.Stderr.String(), "alert:webhook", "the alert is kept")
	want.NoText(t, p.Stderr.String()+l.take(), "HUSH", "/beat")

	s.run(args...)
	heard, succeeded := l.take(), lastSuccess()
	want.Text(t, heard, "POST /alert ", "POST /metrics/job/prod/team/ci ", "GET /beat")
	want.Equal(t, "an alert's fields", gjson.Get(regexp.MustCompile(`{.*`).FindString(heard), "@keys").Raw,
		`["incident","kind","status","time","summary","text","hooks","hook_count","destination","count","blind_gaps","events","guids","deadline","payloads_saved","cause","next"]`)

	s.hookmend = s.hookmend.With("GITHUB_TOKEN=revoked")
	want.Equal(t, "exit with a bad token", s.start(args...).Wait(), 1)
	want.Equal(t, "last success", lastSuccess(), succeeded)
	want.NoText(t, l.take(), "/beat", "/alert")
}

func TestServeAlertsOnDeadLetters(t *testing.T) {
	s, l, _ := watched(t)
	s.sink.Always(fakegithub.Reject)
	s.serve("127.0.0.1:0", "--forward", s.sink.URL, "--forward-schedule", "1ms")
	guid := s.hooks[0].Emit(fakegithub.Event{})
	want.Eventually(t, "the alert", func() bool { return strings.Contains(l.take(), guid) })
}

func TestDoctor(t *testing.T) {
	s, l, url := watched(t)
	s.hookmend = s.hookmend.With("HOOKMEND_ALERT_SLACK_URL="+url+"/slack", "HOOKMEND_ALERT_PAGERDUTY_URL="+url+"/pagerduty", "HOOKMEND_ALERT_PAGERDUTY_KEY=HUSH")
	for i := range 799 {
		s.github.AddHook(fmt.Sprint("acme/r", i), s.sink.URL)
	}
	s.github.Set(func(settings *fakegithub.Settings) { settings.Quota = 5000 })
	want.Text(t, s.run("doctor", "--org-repos", "acme", "--hook-url", s.sink.URL, "--test-alert"),
		"they list 800 hooks", "a pass every 15m", "write permission is unproven", "no skew", "0 failed")
	want.Text(t, l.take(), "POST /alert", "POST /slack", `"event_action":"trigger"`, `"event_action":"resolve"`, "GET /beat")

	s.github.Set(func(settings *fakegithub.Settings) {
		s.hooks[0].Disabled, s.hooks[0].Secret = true, ""
		settings.Fault = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
			return false
		}
	})
	p := s.start("doctor", "--repo", "acme/api", "--ledger", t.TempDir(), "--metrics-file", filepath.Join(t.TempDir(), "absent", "m"))
	want.Equal(t, "exit", p.Wait(), 1)
	want.Text(t, p.Stdout.String(), "fail  ledger", "tick Active", "it has no secret", "turn on NTP", "fail  metrics", "4 failed")
	want.Equal(t, "redeliveries", s.github.Calls().Redeliveries, 0)
}
