package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/browser"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// gateway puts a console under /ops/hookmend/, and can be cut off from it.
type gateway struct {
	url   string
	isCut atomic.Bool
}

func startGateway(t *testing.T, admin string) *gateway {
	target, err := url.Parse(admin)
	want.NoError(t, err)
	g := &gateway{}
	proxy := http.StripPrefix("/ops/hookmend", httputil.NewSingleHostReverseProxy(target))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.isCut.Load() {
			http.Error(w, "no upstream", http.StatusBadGateway)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	g.url = server.URL + "/ops/hookmend/"
	return g
}

// runWithDeadLetters starts run with the destination app, which refuses three pushes for good.
func (s *stage) runWithDeadLetters() (g *gateway, guids []string) {
	s.sink.Always(fakegithub.Reply{Code: http.StatusInternalServerError, Body: "PRIVATE ANSWER"})
	file := s.writeConfig(fmt.Sprintf("receivers: {ci: {repo: acme/api, every: 300ms}}\ndestinations: {app: {url: %q, schedule: [10ms]}}", s.sink.URL))
	process, err := s.hookmend.Listening("run", "127.0.0.1:0", "--config", file)
	want.NoError(s, err)
	s.Cleanup(process.Kill)
	s.hooks[0].PointAt(process.URL + inbox.Path)
	for range 3 {
		payload := `{"ref":"refs/heads/private-branch","note":"PRIVATE </pre><b>PAYLOAD","repository":{"full_name":"acme/api"}}`
		guids = append(guids, s.hooks[0].Emit(fakegithub.Event{Name: "push", Payload: payload}))
	}
	want.Eventually(s, "dead letters", func() bool { return s.count("hookmend_outbox WHERE state = 'dead'") == 3 })
	want.Eventually(s, "a pass", func() bool { return s.count("hookmend_deliveries") == 3 })
	return startGateway(s.T, process.AdminURL), guids
}

func TestOnlyAnAdminReadsPayloadsAndMendsADestinationBehindAPrefix(t *testing.T) {
	eachStage(t, func(s *stage) {
		tab := browser.Start(s.T)
		g, guids := s.runWithDeadLetters()

		tab.Open(g.url)
		tab.Sees("A person is needed: destination app has 3 dead letters.", "answered 500")
		for _, path := range []string{"deliveries", "deliveries/" + guids[0], "destination?name=app", ""} {
			tab.Open(g.url + path)
			want.NoText(s, tab.Eval("document.documentElement.outerHTML"), "PRIVATE", "private-branch")
		}
		tab.Follow(".button", "Retry")
		tab.CheckLooks("sign in")
		tab.Enter(strings.TrimSpace(s.run("token", "create", "reader", "--owner")))
		tab.Sees("That token may only read events.")
		tab.Enter(strings.TrimSpace(s.run("token", "create", "night-shift", "--admin")))
		tab.Sees("Retry 3 dead letters to app?")
		want.Equal(s, "what a script can read of the cookie", tab.Eval("document.cookie"), "")

		tab.Open(g.url + "deliveries/" + guids[0])
		tab.Sees("PRIVATE </pre><b>PAYLOAD", "acme/api@refs/heads/private-branch")
		tab.CheckLooks("delivery with forwards")
		tab.Follow("a", "app")
		tab.Sees("PRIVATE ANSWER")
		tab.CheckLooks("destination")
		tab.Follow(".button", "Pause")
		tab.Follow("button", "Pause")
		tab.Sees("finished")
		want.Text(s, s.run("outbox"), "paused")

		s.sink.Always(fakegithub.Take)
		tab.Follow("nav a", "Destinations")
		tab.Follow(".button", "Retry")
		tab.Follow("button", "Retry")
		tab.Sees("finished", "3 queued")
		want.Equal(s, "dead letters", s.count("hookmend_outbox WHERE state = 'dead'"), 0)
		tab.Follow(".button", "Open destination")
		tab.Follow(".button", "Resume")
		tab.Follow("button", "Resume")
		want.Eventually(s, "the retried events", func() bool { return s.count("hookmend_outbox WHERE state = 'sent'") == 3 })

		tab.Type("/")
		tab.Enter("private-branch")
		tab.Follow(".button", "Resend")
		tab.Sees("Resend 3 events to app?")
		tab.Follow("button", "Resend")
		tab.Sees("3 of 3 got through")
		want.Equal(s, "events taken", s.took(), 6)
		want.Equal(s, "actions on record", s.count("hookmend_actions WHERE actor = 'night-shift' AND error = ''"), 4)

		checkAnotherSite(s, tab, g.url)
		s.run("token", "revoke", "night-shift")
		tab.Open(g.url + "deliveries/" + guids[0])
		want.NoText(s, tab.Text("body"), "PRIVATE")
	})
}

// checkAnotherSite has a stranger's page post a form to the console, and link to it.
func checkAnotherSite(s *stage, tab *browser.Tab, console string) {
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href=%q>link</a><form method=post action="%[1]sactions/new?do=pause&destination=app">
			<input name=id value=%s><input name=count value=0><button>win</button></form>`, console, strings.Repeat("a", 26))
	}))
	defer stranger.Close()
	// Another port of the same host gets the cookie, and another host does not.
	for _, site := range []string{stranger.URL, strings.Replace(stranger.URL, "127.0.0.1", "localhost", 1)} {
		tab.Open(site)
		tab.Follow("button", "win")
		tab.Sees("cross-origin request")
		want.Equal(s, "actions on record", s.count("hookmend_actions"), 4)
		tab.Open(site)
		tab.Follow("a", "link")
		tab.Sees("night-shift")
	}
}

func TestARefreshMovesNothingAndSaysWhenItIsStale(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	s := newStage(t, testdb.SQLite(t))
	g, _ := s.runWithDeadLetters()
	refreshNow := func() { tab.Eval(`document.dispatchEvent(new Event("visibilitychange"))`) }
	const layout = `[...document.querySelectorAll("main > *, .problem, tr")].map(e => e.getBoundingClientRect().top)`

	tab.Open(g.url + "#receivers")
	tab.Eval(`getSelection().selectAllChildren(document.querySelector(".problem .cause"))`)
	before, selected := tab.Eval(layout), tab.Eval("getSelection()")
	want.Text(t, selected, "answered 500")

	s.github.Set(func(*fakegithub.Settings) { s.hooks[0].Owner.Forbidden = true })
	tab.Sees("This page has changed.") // by its own timer, though the URL has a fragment
	tab.WaitUntil(`/^[23] problems/.test(document.title)`)
	want.Text(t, tab.Text("h1"), "cannot be read")
	want.Equal(t, "where things are", tab.Eval(layout), before)
	want.Equal(t, "the selection", tab.Eval("getSelection()"), selected)
	tab.Follow("#notice button", "Show")
	want.Text(t, tab.Text(".problem"), "cannot be read", "404 Not Found")

	g.isCut.Store(true)
	refreshNow()
	tab.Sees("This page is stale")
	want.Text(t, tab.Eval("document.title"), "Stale")
	tab.CheckLooks("stale")
	g.isCut.Store(false)
	tab.WaitUntil(`/^\d problems/.test(document.title) && !document.body.classList.contains("stale")`)
}
