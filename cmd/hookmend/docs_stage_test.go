package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// docStage is where a page of the manual is played. Each example address on the page stands for a server on loopback.
type docStage struct {
	*stage
	folder    string // the working directory, which holds the ledger
	hook      *fakegithub.Hook
	api       *fakegithub.Repository
	addresses []docAddress
	proxyURL  string // of the proxy in front of the inbox
	inboxHost atomic.Pointer[string]
	alert     atomic.Pointer[string]
	// heardByListen is announced once listen has begun.
	heardByListen []fakegithub.Event
}

type docAddress struct{ example, loopback string }

func newDocStage(t *testing.T) *docStage {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	want.NoError(t, err)
	s := &docStage{stage: newStage(t, filepath.Join(folder, "hookmend", "ledger.db")), folder: folder}
	s.hook, s.api = s.hooks[0], s.github.Repository("acme/api")
	s.backdate(30 * 24 * time.Hour)
	s.hook.PointAt(s.sink.URL + "/github")
	s.backdate(0)
	s.github.Set(func(settings *fakegithub.Settings) { settings.Quota = 5000 })

	proxy := httptest.NewServer(http.HandlerFunc(s.passToInbox))
	t.Cleanup(proxy.Close)
	channel := httptest.NewServer(http.HandlerFunc(s.takeAlert))
	t.Cleanup(channel.Close)
	s.proxyURL = proxy.URL
	s.addresses = []docAddress{
		{example: "https://api.github.com", loopback: s.github.URL},
		{example: "https://ci.example.com", loopback: s.sink.URL},
		{example: "https://hooks.example.com", loopback: proxy.URL},
		{example: "https://chat.example.com", loopback: channel.URL},
	}
	s.hookmend = s.hookmend.With("HOOKMEND_LEDGER=", "XDG_STATE_HOME="+folder, "TZ=UTC",
		"HOOKMEND_LISTEN=127.0.0.1:0", "HOOKMEND_ADMIN_LISTEN=127.0.0.1:0",
		"WEBHOOK_SECRET="+fakegithub.Secret, "APP_SECRET="+fakegithub.Secret, "SLACK_URL="+channel.URL+"/slack", "HEARTBEAT_URL="+channel.URL+"/heartbeat")
	return s
}

func (s *docStage) passToInbox(w http.ResponseWriter, r *http.Request) {
	host := s.inboxHost.Load()
	if host == nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *host}).ServeHTTP(w, r)
}

func (s *docStage) takeAlert(_ http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil && r.Method == http.MethodPost {
		s.alert.Store(new(gjson.GetBytes(body, "text").Str))
	}
}

func (s *docStage) lastAlert() string {
	want.Eventually(s, "an alert", func() bool { return s.alert.Load() != nil })
	return *s.alert.Load()
}

// pointHookAtInbox makes the hook deliver to https://hooks.example.com.
func (s *docStage) pointHookAtInbox() {
	s.github.Set(func(*fakegithub.Settings) { s.hook.URL = s.proxyURL + inbox.Path })
}

var inboxListener = regexp.MustCompile(` listen=(\S+)`)

func (s *docStage) noteListeners(output string) {
	if match := inboxListener.FindStringSubmatch(output); match != nil {
		s.inboxHost.Store(&match[1])
	}
}

var anyURL = regexp.MustCompile(`\w+://[^/\s]+`)

// toLoopback replaces each example address, and ends the test at an address that it has no server for.
func (s *docStage) toLoopback(text string) string {
	return anyURL.ReplaceAllStringFunc(text, func(example string) string {
		for _, address := range s.addresses {
			if address.example == example {
				return address.loopback
			}
		}
		s.Fatalf("no server on loopback stands for %s", example)
		return ""
	})
}

var portsAndSecrets = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{pattern: regexp.MustCompile(` --api-url https://api\.github\.com`), with: ""}, // a suggested command names only another API
	{pattern: regexp.MustCompile(` listen=127\.0\.0\.1:\d+`), with: " listen=[::]:8080"},
	{pattern: regexp.MustCompile(`127\.0\.0\.1:\d+`), with: "127.0.0.1:9090"},
	{pattern: regexp.MustCompile(`hm_[\w-]+`), with: "hm_SECRET"},
	{pattern: regexp.MustCompile(`hookmend/listen/\w+\.db`), with: ".local/state/hookmend/listen/5f2c9a417be03d68.db"},
	{pattern: regexp.MustCompile(`cursor: \d{10}(\d{9})`), with: "cursor: 1798597921$1"},
}

// toExample replaces the ports, paths and secrets in real output with those of the manual.
func (s *docStage) toExample(output string) string {
	output = anyURL.ReplaceAllStringFunc(output, func(loopback string) string {
		for _, address := range s.addresses {
			if rest, found := strings.CutPrefix(loopback, address.loopback); found && strings.Trim(rest, ".,:;)\"") == "" {
				return address.example + rest
			}
		}
		return loopback
	})
	for _, address := range s.addresses {
		output = strings.ReplaceAll(output, " "+strings.TrimPrefix(address.loopback, "http://")+" ", " "+strings.TrimPrefix(address.example, "https://")+" ")
	}
	output = strings.ReplaceAll(output, filepath.Join(s.folder, "hookmend", "ledger.db"), "/home/you/.local/state/hookmend/ledger.db")
	output = strings.ReplaceAll(output, s.folder+string(filepath.Separator), "/home/you/")
	for _, rule := range portsAndSecrets {
		output = rule.pattern.ReplaceAllString(output, rule.with)
	}
	return output
}

// offstage runs a command that the page does not show, such as a scheduled run.
func (s *docStage) offstage(line string, wantedCode int) {
	s.Helper()
	if output, code := s.execute(line); code != wantedCode {
		s.Fatalf("hookmend %s: exit %d\n%s", line, code, output)
	}
}

// waitFor runs a command until its output matches a pattern.
func (s *docStage) waitFor(line, pattern string) {
	s.Helper()
	want.Eventually(s, pattern+" from hookmend "+line, func() bool {
		output, _ := s.execute(line)
		return regexp.MustCompile(pattern).MatchString(output)
	})
}

// logged makes a change on GitHub some time ago, and logs its delivery with the receiver's answer.
func (s *docStage) logged(ago time.Duration, code int, change func() fakegithub.Event) string {
	s.backdate(ago)
	defer s.backdate(0)
	return s.hook.Seed(change(), code)
}
