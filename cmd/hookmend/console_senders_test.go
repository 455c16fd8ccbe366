package main

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// consoleClient uses a console without a browser. Its methods return the page's HTML.
type consoleClient struct {
	*stage
	client *http.Client
	url    string
}

func (s *stage) newConsoleClient(url string) consoleClient {
	jar, err := cookiejar.New(nil)
	want.NoError(s, err)
	return consoleClient{stage: s, client: &http.Client{Jar: jar}, url: url}
}

// request posts the form, if there is one.
func (c consoleClient) request(path string, form url.Values) string {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(form.Encode()))
	want.NoError(c, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.client.Do(request)
	want.NoError(c, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	want.NoError(c, err)
	return html.UnescapeString(string(page))
}

// act agrees to an action, and waits for its end.
func (c consoleClient) act(query string) (page string) {
	page = c.request("actions/new?"+query, nil)
	form := regexp.MustCompile(`(?s)action="\./(actions/new[^"]*)".*name="id" value="(\w+)".*name="count" value="(\d+)"`).FindStringSubmatch(page)
	if form == nil {
		c.Fatalf("no form: %s", page)
	}
	c.request(form[1], url.Values{"id": {form[2]}, "count": {form[3]}})
	want.Eventually(c, "the end of the action", func() bool {
		page = c.request("actions/"+form[2], nil)
		return !strings.Contains(page, "is-running")
	})
	return page
}

func TestAConsoleWithoutAFileRedeliversByHandWhatItsCredentialCanReach(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	key := filepath.Join(t.TempDir(), "key.pem")
	want.NoError(t, os.WriteFile(key, fakegithub.AppKeyPEM(), 0o600))
	s.sink.Always(fakegithub.Down)
	s.seedFailures(1)
	ofApp := s.github.AddHook("", s.sink.URL).Seed(fakegithub.Event{At: time.Now().Add(-time.Hour)}, http.StatusBadGateway)
	s.run("reconcile", "--repo", "acme/api", "--skip-event", "star")
	s.run("reconcile", "--app-hook", "--app-id", fmt.Sprint(fakegithub.AppID), "--private-key-file", key)
	s.sink.Always(fakegithub.Take)
	schedule := func() (stored string) {
		const query = `SELECT group_concat(policy || read_at || json_extract(reading, '$.coverage')) FROM hookmend_hooks`
		want.NoError(t, testdb.Open(t, s.location).QueryRow(query).Scan(&stored))
		return stored
	}
	before := schedule()

	root, link := s.startConsole()
	c := s.newConsoleClient(root)
	c.request(strings.TrimPrefix(link, root), nil)
	want.Text(t, c.request("actions/new?do=redeliver&guid="+ofApp, nil), "from the command line", "reconcile --app-hook --app-id 7001")
	want.Text(t, c.act("do=redeliver"), "is-finished", "1 of 1")
	want.Equal(t, "the policies and the coverage", schedule(), before)
}

func TestAConsoleDoesNotReplayAnotherTeamsHookToItsOwnReceiver(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.sink.Always(fakegithub.Down)
	s.github.Set(func(settings *fakegithub.Settings) { settings.Window = 96 * time.Hour })
	s.seedFailures(1)
	s.run("reconcile", "--repo", "acme/api")
	theirs := s.github.AddHook("acme/api", s.sink.URL+"/theirs")
	theirs.Seed(fakegithub.Event{At: time.Now().Add(-80 * time.Hour)}, http.StatusBadGateway)
	for _, window := range []string{"96h", "72h"} {
		s.start("reconcile", "--repo", "acme/api", "--hook", fmt.Sprint(theirs.ID), "--window", window).Wait()
	}

	process := s.start("reconcile", "--repo", "acme/api", "--replay-to", s.sink.URL+"/ours", "--every", "1h", "--admin-listen", "127.0.0.1:0")
	listening := regexp.MustCompile(`admin-listen=(\S+)\n`)
	want.Eventually(t, "the listener", func() bool { return listening.MatchString(process.Stderr.String()) })
	c := s.newConsoleClient("http://" + listening.FindStringSubmatch(process.Stderr.String())[1] + "/")
	c.request("sign-in", url.Values{"token": {s.run("token", "create", "on-call", "--admin")}})
	want.Eventually(t, "a button for its own hook", func() bool {
		return strings.Contains(c.request("actions/new?do=redeliver", nil), "Redeliver 1 delivery?")
	})
	want.Text(t, c.request("actions/new?do=replay", nil), "Replay 1 delivery from the command line")
}
