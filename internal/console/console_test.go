package console_test

import (
	"context"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/console"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// abilities has at most one sender, for every hook.
type abilities struct{ sender *act.Sender }

func (a *abilities) SenderOf(ledger.Hook) *act.Sender { return a.sender }

func (*abilities) DestinationFilter(context.Context, string) (func(ledger.Event) bool, error) {
	return func(ledger.Event) bool { return true }, nil
}

// reader is a person at a console, with a browser that keeps one cookie and follows redirects.
type reader struct {
	*testworld.World
	console   *console.Console
	abilities *abilities
	site      string
	cookie    *http.Cookie
}

func newReader(w *testworld.World, changes ...func(*console.Config)) *reader {
	r := &reader{World: w, abilities: &abilities{}, site: "http://127.0.0.1:9090/"}
	config := console.Config{Ledger: w.Ledger, Log: slog.New(slog.DiscardHandler), Abilities: r.abilities}
	for _, change := range changes {
		change(&config)
	}
	r.console = console.New(config)
	w.T.Cleanup(r.console.Close)
	return r
}

type answer struct {
	status int
	url    string
	header http.Header
	html   string
}

var tags = regexp.MustCompile(`<[^>]*>`)

func (a answer) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(a.html, " "))), " ")
}

// find returns the first group of a pattern in the HTML.
func (a answer) find(t *testing.T, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(a.html)
	if match == nil {
		t.Fatalf("no %s at %s: %s", pattern, a.url, a.text())
	}
	return html.UnescapeString(match[1])
}

func (r *reader) send(request *http.Request) answer {
	r.Wait(time.Millisecond) // so that the console reads the ledger again
	if r.cookie != nil {
		request.AddCookie(r.cookie)
	}
	recorder := httptest.NewRecorder()
	r.console.ServeHTTP(recorder, request)
	synctest.Wait()
	for _, line := range recorder.Header().Values("Set-Cookie") {
		cookie, err := http.ParseSetCookie(line)
		r.Must(err)
		r.cookie = cookie
	}
	if to := recorder.Header().Get("Location"); to != "" {
		next, err := request.URL.Parse(to)
		r.Must(err)
		return r.send(httptest.NewRequest(http.MethodGet, next.String(), nil))
	}
	return answer{status: recorder.Code, url: request.URL.String(), header: recorder.Header(), html: recorder.Body.String()}
}

func (r *reader) get(path string) answer {
	return r.send(httptest.NewRequest(http.MethodGet, r.site+strings.TrimPrefix(path, "./"), nil))
}

func (r *reader) newPost(path string, form url.Values) *http.Request {
	request := httptest.NewRequest(http.MethodPost, r.site+strings.TrimPrefix(path, "./"), strings.NewReader(form.Encode()))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return request
}

func (r *reader) post(path string, form url.Values) answer { return r.send(r.newPost(path, form)) }

func (r *reader) newToken(request act.TokenRequest) string {
	token, err := request.Create(r.T.Context(), r.Ledger, ledger.Now())
	r.Must(err)
	return token.Secret
}

func (r *reader) signIn() *reader {
	r.post("sign-in", url.Values{"token": {r.newToken(act.TokenRequest{Name: "on-call", Admin: true})}})
	want.Text(r.T, r.get("").text(), "Sign out")
	return r
}

// agree sends the form of a page that asks about an action.
func (r *reader) agree(question answer, note string) answer {
	return r.post(question.find(r.T, `<form action="(\./actions/new[^"]*)"`), url.Values{
		"id":    {question.find(r.T, `name="id" value="(\w+)"`)},
		"count": {question.find(r.T, `name="count" value="(\d+)"`)},
		"note":  {note},
	})
}

func (r *reader) count(from string) int {
	return testdb.Count(r.T, r.Location, "SELECT count(*) FROM "+from)
}
