package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/browser"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAConsoleThatOthersCanReachNeedsASignIn(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.run("reconcile", "acme/api")
	openFile := s.writeConfig("serve: {console-open: true}")
	for flags, isOpen := range map[string]bool{
		"":                                  true,
		"--console-url=https://ops.example": false,
		"--console-url=https://ops.example --console-open":       true,
		"--console-url=https://ops.example --config=" + openFile: true,
	} {
		serve := s.serve("127.0.0.1:0", strings.Fields(flags)...)
		for _, path := range []string{"/", "/hooks"} {
			_, page := get(t, serve.AdminURL+path, "")
			want.Equal(t, flags+": "+path+" names the repository", strings.Contains(page, "acme/api"), isOpen)
		}
		for _, path := range []string{"/status", "/metrics", "/healthz", "/readyz"} {
			code, _ := get(t, serve.AdminURL+path, "")
			want.Equal(t, flags+": "+path, code, http.StatusOK)
		}
		serve.Kill()
	}
}

func TestAViewersTokenReadsNoEvent(t *testing.T) {
	eachStage(t, func(s *stage) {
		token := strings.TrimSpace(s.run("token", "create", "wall", "--viewer"))
		want.Text(s, s.run("token", "list"), "the console's pages, and no event")
		want.Text(s, s.output("token", "grant", "wall", "--repo", "acme/api"), "reads no event")
		want.Text(s, s.output("token", "create", "both", "--viewer", "--owner"), "does not go with")

		serve := s.serve("127.0.0.1:0")
		s.hooks[0].Emit(fakegithub.Event{})
		code, body := get(s, serve.URL+"/api/events", token)
		want.Equal(s, body, code, http.StatusUnauthorized)
	})
}

func TestAViewerSignsInFromASharedLink(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	tab := browser.Start(t)
	s.run("reconcile", "acme/api")
	console := s.serve("127.0.0.1:0", "--console-url=https://ops.example").AdminURL

	tab.Open(console)
	tab.Sees("All well", "Sign in")
	tab.CheckLooks("visitor")
	// The state is kept current, and the form is left alone.
	tab.Type("hm_half")
	s.sink.Always(fakegithub.Down)
	s.hooks[0].PointAt(s.sink.URL)
	s.seedFailures(5)
	s.output("reconcile", "acme/api", "--since", "2h")
	tab.WaitUntil(`!document.getElementById("verdict").textContent.includes("All well")`)
	want.Equal(t, "what was typed", tab.Eval(`document.querySelector("[name=token]").value`), "hm_half")
	want.NoText(t, tab.Eval("document.documentElement.outerHTML"), "acme")

	tab.Open(console + "/deliveries?state=pending")
	tab.Enter(strings.TrimSpace(s.run("token", "create", "wall", "--viewer")))
	tab.Sees("acme/api", "pending", "wall")
}
