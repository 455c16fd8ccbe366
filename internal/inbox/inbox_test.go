package inbox_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const secret = "It's a Secret to Everybody"

type rig struct {
	testing.TB
	ledger   *ledger.Ledger
	receiver *inbox.Inbox
}

func start(tb testing.TB, location string, secrets ...string) rig {
	l, err := ledger.Open(tb.Context(), location)
	want.NoError(tb, err)
	r := inbox.New(l, inbox.Config{Secrets: secrets, Log: slog.New(slog.DiscardHandler)})
	tb.Cleanup(func() { r.Close(); _ = l.Close() })
	return rig{tb, l, r}
}

// delivery is signed. Each header is "Name: value", and an empty value takes the header out.
func delivery(guid, body string, headers ...string) *http.Request {
	req := httptest.NewRequest(http.MethodPost, inbox.Path, strings.NewReader(body))
	req.Header = http.Header{"X-Github-Delivery": {guid}, "X-Github-Event": {"push"}, "X-Github-Hook-Id": {"7"}}
	signature.Sign(req.Header, secret, []byte(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); value == "" {
			req.Header.Del(name)
		}
	}
	return req
}

func (r rig) post(req *http.Request) int {
	answer := httptest.NewRecorder()
	r.receiver.ServeHTTP(answer, req)
	return answer.Code
}

func (r rig) stored(guid string) []ledger.Event {
	events, err := r.ledger.EventsOf(r.Context(), guid)
	want.NoError(r, err)
	var ids []int64
	for _, e := range events {
		ids = append(ids, e.ID)
	}
	events, err = r.ledger.WholeEvents(r.Context(), ids)
	want.NoError(r, err)
	return events
}

func TestWhatIsTaken(t *testing.T) {
	const payload = `{"action": "a\u0000b", "text": "\u0000", "repository": {"full_name": "acme/api"}, "sender": {"login": "x"}}` + "\r\n"
	testdb.Each(t, func(t *testing.T, location string) {
		r := start(t, location, "the next secret", secret)
		for guid, c := range map[string]struct{ body, header, repository string }{
			"json":      {payload, "X-GitHub-Event: never_heard_of", "acme/api"},
			"form":      {"payload=" + url.QueryEscape(payload), "Content-Type: application/x-www-form-urlencoded", "acme/api"},
			"large":     {payload + strings.Repeat(" ", 25<<20-len(payload)), "Content-Type: application/json", "acme/api"},
			"not-json":  {"\x00\xff", "Content-Type: text/plain", ""},
			"empty":     {"", "Content-Type: application/json", ""},
			"published": {"Hello, World!", signature.Header + ": sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17", ""},
		} {
			want.Equal(t, guid, []int{r.post(delivery(guid, c.body, c.header)), r.post(delivery(strings.ToUpper(guid), c.body, c.header))}, []int{202, 202})
			stored := r.stored(guid)
			want.Equal(t, guid+": rows", len(stored), 1)
			want.Equal(t, guid+": the same bytes", string(stored[0].Body) == c.body, true)
			want.Equal(t, guid+": repository", stored[0].Repository, c.repository)
		}
	})
}

func TestAReceiptBelongsToItsHook(t *testing.T) {
	r := start(t, testdb.SQLite(t), secret)
	r.post(delivery("a", "{}", "Authorization: Basic SECRET"))
	r.post(delivery("a", "{}", "X-GitHub-Hook-ID: 8"))
	r.post(delivery("a", "{}", "X-GitHub-Hook-Installation-Target-Type: integration", "X-GitHub-Hook-Installation-Target-ID: 7"))
	var sources []ledger.Source
	for _, e := range r.stored("a") {
		sources = append(sources, e.Source)
		want.Equal(t, "kept credentials", e.Headers["Authorization"], nil)
	}
	want.Equal(t, "sources", sources, []ledger.Source{"hook:7", "hook:8", "app:7"})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestWhatIsRefused(t *testing.T) {
	spool := t.TempDir()
	r := start(t, testdb.SQLite(t), secret)
	t.Setenv("TMPDIR", spool)
	declared, chunked, short := delivery("a", ""), delivery("a", ""), delivery("a", "{}")
	declared.ContentLength, short.ContentLength = 25<<20+1, 3
	chunked.ContentLength, chunked.Body = -1, io.NopCloser(endless{})
	for name, c := range map[string]struct {
		req  *http.Request
		code int
	}{
		"no GUID":            {delivery("", "{}"), 400},
		"a GUID with spaces": {delivery("a b", "{}"), 400},
		"no event":           {delivery("a", "{}", "X-GitHub-Event: "), 400},
		"no hook":            {delivery("a", "{}", "X-GitHub-Hook-ID: "), 400},
		"only SHA-1":         {delivery("a", "{}", signature.Header+": "), 400},
		"a body cut short":   {short, 400},
		"another secret":     {delivery("a", "{}", signature.Header+": "+signature.Of("other", []byte("{}"))), 401},
		"an empty signature": {delivery("a", "{}", signature.Header+": sha256="), 401},
		"declared too large": {declared, 413},
		"an endless body":    {chunked, 413},
	} {
		want.Equal(t, name, r.post(c.req), c.code)
	}
	want.Equal(t, "stored", r.stored("a"), nil)
	left, err := os.ReadDir(spool)
	want.NoError(t, err)
	want.Equal(t, "temporary files", len(left), 0)
}

func TestUnavailable(t *testing.T) {
	want.Equal(t, "with no secret", start(t, testdb.SQLite(t)).post(delivery("a", "{}", signature.Header+": "+signature.Of("", []byte("{}")))), 503)
	r := start(t, testdb.SQLite(t), secret)
	want.NoError(t, r.ledger.Close())
	want.Equal(t, "with no ledger", r.post(delivery("a", "{}")), 503)
}

func TestAnOffendersAddressStillDelivers(t *testing.T) {
	r := start(t, testdb.SQLite(t), secret)
	bad := func() *http.Request { return delivery("a", "{}", signature.Header+": sha256=00") }
	for range 60 {
		want.Equal(t, "within the limit", r.post(bad()), 401)
	}
	other := bad()
	other.RemoteAddr = "192.0.2.2:1"
	want.Equal(t, "bad, signed, another address", []int{r.post(bad()), r.post(delivery("a", "{}")), r.post(other)}, []int{429, 202, 401})
}

// FuzzRequest holds that a 202 means the same bytes are stored, and that only the right signature gets one.
func FuzzRequest(f *testing.F) {
	f.Add("a", "push", "7", "application/json", []byte(`{"action":"x","repository":{"full_name":"a/b"}}`), true)
	f.Add("b", "issue_comment", "7", "application/x-www-form-urlencoded", []byte("payload=%7B%zz;"), true)
	f.Add("c", "push", "-1", "\x00", bytes.Repeat([]byte("["), 1000), false)
	r := start(f, testdb.SQLite(f), secret)
	f.Fuzz(func(t *testing.T, guid, event, hook, contentType string, body []byte, signed bool) {
		r.TB = t
		before := r.stored(strings.ToValidUTF8(strings.ToLower(guid), ""))
		req := delivery(guid, string(body), "X-GitHub-Event: "+event, "X-GitHub-Hook-ID: "+hook, "Content-Type: "+contentType)
		if !signed {
			signature.Sign(req.Header, "other", body)
		}
		switch code := r.post(req); {
		case code == 202 && signed && len(before) == 0:
			want.Equal(t, "body", r.stored(strings.ToLower(guid))[0].Body, body)
		case code == 202 && signed:
		case !slices.Contains([]int{400, 401, 429}, code):
			t.Errorf("answered %d", code)
		}
	})
}

func TestASubjectIsIndexedBeforeThe202(t *testing.T) {
	const payload = `{"ref":"refs/heads/main","repository":{"full_name":"acme/api"}}`
	testdb.Each(t, func(t *testing.T, location string) {
		r := start(t, location, secret)
		requests := []*http.Request{
			delivery("json", payload),
			delivery("json", payload, "X-GitHub-Hook-ID: 8"),
			delivery("form", "payload="+url.QueryEscape(payload), "Content-Type: application/x-www-form-urlencoded"),
		}
		for _, req := range requests {
			want.Equal(t, "status", r.post(req), http.StatusAccepted)
		}
		indexed := testdb.Count(t, location, `SELECT count(*) FROM hookmend_subjects WHERE subject = 'acme/api@refs/heads/main'`)
		want.Equal(t, "entries", indexed, 2)
	})
}
