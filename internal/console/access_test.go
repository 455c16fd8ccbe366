package console_test

import (
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/console"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

var linkShape = regexp.MustCompile(`href="([^"#]*)"`)

// crawl follows every link of the console, and returns all that it is shown. Of links that differ only in digits, it follows the first two.
func (r *reader) crawl(start ...string) string {
	var all strings.Builder
	seen, alike := map[string]bool{}, map[string]int{}
	digits := regexp.MustCompile(`[0-9a-f]*\d[0-9a-f]*`)
	for queue := start; len(queue) > 0; queue = queue[1:] {
		page := r.get(queue[0])
		if page.status != http.StatusOK && !strings.Contains(page.html, "A viewer can only look") {
			r.T.Errorf("%s: %d: %s", queue[0], page.status, page.text())
		}
		want.Between(r.T, "bytes of "+queue[0], len(page.html), 1, 300_000)
		all.WriteString(page.html)
		for _, match := range linkShape.FindAllStringSubmatch(page.html, -1) {
			link := html.UnescapeString(match[1])
			shape := digits.ReplaceAllString(link, "0")
			if seen[link] || alike[shape] >= 2 || strings.Contains(link, "../") || strings.HasPrefix(link, "http") || strings.HasPrefix(link, "sign-in") {
				continue
			}
			seen[link] = true
			alike[shape]++
			queue = append(queue, link)
		}
	}
	return all.String()
}

func TestOnlyAnAdminFindsAnythingPrivateOnAnyPage(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Incident(12 * time.Hour)
		w.Sink.Always(fakegithub.Down)
		guid := w.Hook.Seed(fakegithub.Event{
			Payload:  `{"ref":"refs/heads/SUBJECT","repository":{"full_name":"acme/api"}}`,
			Response: "RESPONSE",
			At:       time.Now().Add(-20 * time.Hour),
		}, http.StatusInternalServerError)
		hook := w.Pass().Hook
		w.AddFacts(testworld.UnloggedIssue(hook.ID, 4242, time.Hour), testworld.UnloggedIssue(hook.ID, 4243, time.Hour))
		testdb.Exec(w.T, w.Location, `UPDATE hookmend_tries SET error = 'answered 500 Internal Server Error: QUOTED' WHERE error <> ''`)

		admin := newReader(w).signIn()
		admin.agree(admin.get("actions/new?do=dismiss&subject=acme/api%234243"), "NOTE")
		start := []string{"", "deliveries/" + guid, "deliveries/dead", "deliveries/fact-4242", "deliveries/fact-4243"}
		private := []string{"PAYLOAD", "SUBJECT", "RESPONSE", "QUOTED", "NOTE", "api#4242", "api#4243", "issues/4242"}
		shownToAdmin := admin.crawl(start...)
		want.Text(w.T, shownToAdmin, private...)
		want.NoText(w.T, shownToAdmin, "<script>document", "\x1b", "ZgotmplZ")

		visitor := newReader(w)
		shownToVisitor := visitor.crawl(start...)
		want.NoText(w.T, shownToVisitor, private...)
		want.Text(w.T, shownToVisitor, "acme/web", "failed to connect to host", "answered 500 Internal Server Error")
		for _, search := range []string{"q=SUBJECT", "q=acme/api@SUBJECT", "subject=acme/api@SUBJECT"} {
			want.NoText(w.T, visitor.get("deliveries?"+search).html, guid)
		}
		want.Text(w.T, visitor.get("deliveries/dead/payload").url, "/sign-in?")

		viewer := newReader(w, needsSignIn)
		viewer.post("sign-in", url.Values{"token": {viewer.newToken(act.TokenRequest{Name: "wall", Viewer: true})}})
		shownToViewer := viewer.crawl(start...)
		want.NoText(w.T, shownToViewer, private...)
		want.Text(w.T, shownToViewer, "acme/web", "failed to connect to host", "Sign in with an admin token")
	})
}

func TestNobodyActsWithoutAGoodSession(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Down)
		w.Seed(w.Hook, 2, http.StatusBadGateway, time.Hour)
		w.Pass()
		form := url.Values{"id": {strings.Repeat("a", 26)}, "count": {"2"}, "note": {"x"}}
		isRefused := func(who string, r *reader) {
			for _, path := range []string{"actions/new?do=dismiss", "actions/x/stop"} {
				want.Equal(w.T, who+" at "+path, r.post(path, form).status, http.StatusForbidden)
			}
			want.Equal(w.T, "dismissed by "+who, r.count("hookmend_deliveries WHERE dismissed_at > 0"), 0)
		}
		r := newReader(w)
		isRefused("a visitor", r)

		owner := r.newToken(act.TokenRequest{Name: "owner", Owner: true})
		r.post("sign-in", url.Values{"token": {owner}})
		isRefused("an owner's token", r)
		r.cookie = &http.Cookie{Name: "hookmend_session9090", Value: owner} //nolint:gosec // it is a request's
		isRefused("a token in place of a session", r)

		brief := r.newToken(act.TokenRequest{Name: "brief", Admin: true, ExpiresAt: ledger.Now().Add(time.Hour)})
		r.post("sign-in", url.Values{"token": {" " + brief + "\n"}})
		want.Text(w.T, r.get("").text(), "brief Sign out")
		want.Equal(w.T, "the cookie", []bool{r.cookie.HttpOnly, r.cookie.SameSite == http.SameSiteStrictMode}, []bool{true, true})
		w.Wait(time.Hour)
		isRefused("a token that has expired", r)

		kept := r.signIn().cookie
		r.post("sign-out", nil)
		r.cookie = kept
		isRefused("a session that has ended", r)

		link := strings.TrimPrefix(r.console.NewSignInLink("me"), "/")
		want.Text(w.T, r.get(link).text(), "me Sign out")
		kept = r.cookie
		r.cookie = nil
		want.Text(w.T, r.get(link).text(), "That link has been used")
		isRefused("a link's second user", r)

		r.cookie = kept
		for name, value := range map[string]string{"Origin": "http://127.0.0.1:8000", "Sec-Fetch-Site": "same-site"} {
			request := r.newPost("actions/new?do=dismiss", form)
			request.Header.Set(name, value)
			want.Equal(w.T, "from another site, by "+name, r.send(request).status, http.StatusForbidden)
		}
		want.Text(w.T, r.post("actions/new?do=dismiss", form).text(), "2 dismissed")
	})
}

func TestOnlyKnownHostNamesGetPages(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Pass()
		r := newReader(w, func(c *console.Config) { c.URL = &url.URL{Scheme: "https", Host: "ops.example", Path: "/hookmend/"} })
		for _, r.site = range []string{"http://localhost:1/", "http://[::1]:1/", "http://10.1.2.3/", "https://OPS.example/", "https://ops.example/hookmend/"} {
			page := r.get("hooks")
			want.Text(w.T, page.text(), "acme/api")
			want.Text(w.T, page.header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
		}
		r.site = "https://ops.example/hookmend"
		want.Equal(w.T, "the prefix alone", r.get("").url, "https://ops.example/hookmend/")

		for _, r.site = range []string{"http://rebound.example:9090/", "http://localhost.rebound.example/", "http://127.0.0.1.rebound.example/"} {
			want.Equal(w.T, "a page", r.get("hooks").status, http.StatusMisdirectedRequest)
			want.Equal(w.T, "signing in", r.post("sign-in", nil).status, http.StatusMisdirectedRequest)
			probe := r.get("status")
			want.Equal(w.T, "a probe", probe.status, http.StatusOK)
			want.Text(w.T, probe.html, "hookmend status: All well", "--console-url")
			want.NoText(w.T, probe.html, "acme")
		}
	})
}

func TestSigningInLeadsBackOnlyIntoTheConsole(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		r := newReader(w)
		token := r.newToken(act.TokenRequest{Name: "on-call", Admin: true})
		for next, wanted := range map[string]string{"./gaps?page=2": "gaps?page=2", "//x.example": "", "https://x.example": "", "./../../x": "", `.//\gaps`: "gaps"} {
			want.Equal(w.T, next, r.post("sign-in", url.Values{"token": {token}, "next": {next}}).url, r.site+wanted)
		}
	})
}

func needsSignIn(c *console.Config) { c.NeedsSignIn = true }

// everyRoute has a page for each route of the console, and some that are no page.
var everyRoute = []string{
	"", "status", "hooks", "hooks?name=a", "hooks/103", "hooks/1", "receivers/ci", "deliveries", "deliveries?q=api", "deliveries?state=wrong",
	"deliveries/dead", "deliveries/dead/payload", "gaps", "destinations", "destination?name=app", "actions", "actions/new?do=dismiss", "actions/x",
	"sign-in", "sign-in?key=wrong", "sign-out", "sign-in/../hooks", "assets/../hooks", "nowhere",
}

func TestAConsoleThatOthersCanReachTellsAVisitorOnlyTheState(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Incident(12 * time.Hour)
		visitor := newReader(w, needsSignIn)
		names := []string{"acme", "127.0.0.1", "hook 1", "answered", "failed to", "expir", "dead letter"}
		for _, path := range everyRoute {
			refresh := httptest.NewRequest(http.MethodGet, visitor.site+path, nil)
			refresh.Header.Set("Hookmend-Refresh", "1")
			for _, page := range []answer{visitor.get(path), visitor.send(refresh)} {
				want.Equal(w.T, path, page.status, http.StatusOK)
				want.Text(w.T, page.text(), " problems", "Sign in")
				want.NoText(w.T, page.html, names...)
			}
			want.NoText(w.T, visitor.post(path, nil).html, names...)
		}
		want.Equal(w.T, "a probe is not redirected", visitor.get("status").url, visitor.site+"status")

		w.Must(w.Ledger.Close())
		broken := visitor.get("")
		want.Equal(w.T, "without a ledger", broken.status, http.StatusServiceUnavailable)
		want.Text(w.T, broken.text(), "The ledger cannot be read")
		want.NoText(w.T, broken.html, "closed", "ledger.db", "postgres")
	})
}

func TestAViewerSeesTheOpenPagesAndCannotAct(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Incident(12 * time.Hour)
		viewer := newReader(w, needsSignIn)
		token := viewer.newToken(act.TokenRequest{Name: "wall", Viewer: true})
		next := viewer.get("deliveries?state=pending").find(w.T, `name="next" value="([^"]*)"`)
		list := viewer.post("sign-in", url.Values{"token": {token}, "next": {next}})
		want.Equal(w.T, "after signing in", list.url, viewer.site+"deliveries?state=pending")
		want.Text(w.T, list.text(), "wall Sign out", "acme/")

		for _, path := range []string{"deliveries/dead/payload", "actions/new?do=dismiss"} {
			want.Equal(w.T, path, viewer.get(path).status, http.StatusForbidden)
		}
		for _, path := range []string{"actions/new?do=dismiss", "actions/x/stop"} {
			want.Text(w.T, viewer.post(path, nil).text(), "A viewer can only look")
		}

		kept := viewer.cookie
		viewer.post("sign-out", nil)
		viewer.cookie = kept
		want.NoText(w.T, viewer.get("hooks").html, "acme")
		viewer.post("sign-in", url.Values{"token": {token}})
		want.Text(w.T, viewer.get("hooks").html, "acme")
		w.Must(w.Ledger.RevokeToken(w.T.Context(), "wall"))
		want.NoText(w.T, viewer.get("hooks").html, "acme")
	})
}
