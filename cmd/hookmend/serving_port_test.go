package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// deliverTo posts a signed delivery as GitHub does: on a new connection, and without following a redirect.
func deliverTo(tb testing.TB, url, guid, body string) int {
	tb.Helper()
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	want.NoError(tb, err)
	req.Header = http.Header{"X-Github-Delivery": {guid}, "X-Github-Event": {"push"}, "X-Github-Hook-Id": {"1"}}
	signature.Sign(req.Header, fakegithub.Secret, []byte(body))
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       30 * time.Second, // well under the time for which an idle connection is kept
	}
	resp, err := client.Do(req)
	want.NoError(tb, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestDeliveriesArriveAtTheWebhookPath(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	stored := 0
	for typed, answers := range map[string]map[string]int{
		inbox.Path:             {"/webhooks/github": 202, "/webhooks/github/": 202, "/webhooks/github/x": 404, "/": 404},
		"/team/hooks/\n":       {"/team/hooks": 202, "/team/hooks/?key=1": 202, "/team": 404, "/webhooks/github": 404},
		"/":                    {"": 202, "/": 202, "/other": 404},
		"/api/github/webhooks": {"/api/github/webhooks": 202, "/api/github": 404},
		"/healthz":             {"/healthz": 202},
		"/%7Bid%7D/é":          {"/%7Bid%7D/%C3%A9": 202, "/7/%C3%A9": 404},
	} {
		serve := s.serve("127.0.0.1:0", "--webhook-path", typed)
		for path, code := range answers {
			want.Equal(t, fmt.Sprintf("POST %s with %q", path, typed), deliverTo(t, serve.URL+path, fmt.Sprint("g", stored), "{}"), code)
			if code == http.StatusAccepted {
				stored++
			}
		}
		for path, wanted := range map[string]int{"/healthz": 200, "/readyz": 200, "/api/cursor": 401, "/metrics": 404} {
			code, _ := get(t, serve.URL+path, "")
			want.Equal(t, fmt.Sprintf("GET %s with %q", path, typed), code, wanted)
		}
		serve.Kill()
	}
	want.Equal(t, "events", s.count("hookmend_events"), stored)
}

func TestAnOddWebhookPathIsRefused(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	for typed, cause := range map[string]string{
		"":                              "starting with a slash",
		"https://example.com/HUSH":      "starting with a slash",
		"/hooks?key=HUSH":               "leave out the ?",
		"/hooks/{id}":                   "wildcards",
		"/a b":                          "a space",
		"/100%":                         "% escape",
		"/a\x1b":                        "control character",
		"/a/../b":                       "proxies rewrite",
		"//a":                           "proxies rewrite",
		"/" + strings.Repeat("a", 1000): "longer than",
	} {
		p := s.start("serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--webhook-path", typed)
		want.Equal(t, "exit with "+typed, p.Wait(), 2)
		want.Text(t, p.Stderr.String(), "--webhook-path: ", cause)
		want.NoText(t, p.Stderr.String(), "HUSH")
	}
}

func TestOnlyTheAdminListenerSaysWhyServeIsNotReady(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.hookmend = s.hookmend.With("HOOKMEND_WEBHOOK_SECRET=")
	serve := s.serve("127.0.0.1:0")
	code, body := get(t, serve.URL+"/readyz", "")
	want.Equal(t, "the public answer", fmt.Sprint(code, " ", body), "503 not ready\n")
	_, body = get(t, serve.AdminURL+"/readyz", "")
	want.Text(t, body, "no webhook secret")
	code, _ = get(t, serve.URL+inbox.Path, "")
	want.Equal(t, "GET of the webhook path", code, http.StatusMethodNotAllowed)
}

func TestIdleConnectionsLockOutNoDelivery(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	serve := s.serve("127.0.0.1:0")
	for range daemon.MostConnections {
		conn, err := net.Dial("tcp", addressOf(serve))
		want.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		_, err = conn.Read(make([]byte, 1000))
		want.NoError(t, err)
	}
	want.Equal(t, "the answer", deliverTo(t, serve.URL+inbox.Path, "a", "{}"), http.StatusAccepted)
	want.Equal(t, "events", s.count("hookmend_events"), 1)
}

func TestABodyThatIsNotUTF8IsShownAsValidJSON(t *testing.T) {
	eachStage(t, func(s *stage) {
		serve := s.serve("127.0.0.1:0", "--forward", s.sink.URL)
		const body = "{\"action\":\"caf\xe9\",\"k\xff\":\"cut \xe2\x82\",\"kept\":\"é€\"}"
		want.Equal(s, "the answer", deliverTo(s, serve.URL+inbox.Path, "a", body), http.StatusAccepted)
		token := strings.TrimSpace(s.run("token", "create", "all", "--owner"))
		s.hookmend = s.hookmend.With("HOOKMEND_SERVER_TOKEN=" + token)
		outputs := map[string]string{
			"events":          s.run("events", "--json"),
			"wait":            s.run("wait", "--since", "1h", "--json"),
			"events --server": s.run("events", "--json", "--server", serve.URL),
		}
		for _, route := range []string{"/api/events", "/api/wait?since=1h"} {
			_, outputs[route] = get(s, serve.URL+route, token)
		}
		for name, output := range outputs {
			want.Equal(s, name+" is UTF-8 and JSON", utf8.ValidString(output) && json.Valid([]byte(output)), true)
			want.Equal(s, name, gjson.Get(output, "payload").Raw, "{\"action\":\"caf\uFFFD\",\"k\uFFFD\":\"cut \uFFFD\",\"kept\":\"é€\"}")
		}
		want.Eventually(s, "the forward", func() bool { return s.sink.Count() == 1 })
		want.Equal(s, "the forwarded body", string(s.sink.Arrivals()[0].Body), body)
	})
}
