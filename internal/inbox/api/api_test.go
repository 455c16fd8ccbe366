package api_test

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

type rig struct {
	*testing.T
	ledger *ledger.Ledger
	client api.Client
}

func start(t *testing.T, repositories ...string) rig {
	l, err := ledger.Open(t.Context(), testdb.SQLite(t))
	want.NoError(t, err)
	server := httptest.NewServer(api.Handler(t.Context(), l, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { server.Close(); _ = l.Close() })
	secret, hash := ledger.NewSecret()
	_, err = l.CreateToken(t.Context(), ledger.Token{Name: "bot", Hash: hash, Repositories: repositories})
	want.NoError(t, err)
	address, err := url.Parse(server.URL)
	want.NoError(t, err)
	return rig{t, l, api.Client{Server: address, Token: secret, Failed: func(error) {}}}
}

func (r rig) receive(guid, repository string) {
	event := ledger.Event{GUID: guid, Event: "push", Repository: repository, ReceivedAt: ledger.Now(), Body: []byte("{}")}
	want.NoError(r, r.ledger.Receive(r.Context(), []ledger.Arrival{{Event: event}}))
}

func (r rig) get(route string) string {
	req, err := http.NewRequest(http.MethodGet, r.client.Server.String()+api.Prefix+route, nil)
	want.NoError(r, err)
	req.Header.Set("Authorization", "Bearer "+r.client.Token)
	resp, err := http.DefaultClient.Do(req)
	want.NoError(r, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	want.NoError(r, err)
	return resp.Status + " " + string(body)
}

func TestRoutes(t *testing.T) {
	r := start(t, "Acme/API")
	r.receive("hidden-1", "acme/secret")
	r.receive("shown", "acme/api")
	r.receive("hidden-2", "")
	for route, wanted := range map[string]string{
		"events": `"guid":"shown"`, "events?repo=acme/secret": "200 OK", "wait?since=1h": `"guid":"shown"`,
		"wait?timeout=50ms": "204", "stats?by=repository": `"total":{"count":1,`, "events?evnet=push": "400 Bad Request",
		"events?where=x": "write PATH=VALUE", "wait?since=1h&where=a=100%": "400 Bad", "wait?since=1h&event=a;b": "400 Bad", "events?event=": "400 Bad",
		"events?event=issues,%20push": `"guid":"shown"`, "wait?since=1h&timeout=0s": `"guid":"shown"`, "wait?timeout=0s": "204",
		"events?cursor=4": "past the newest event", "cursor": `"cursor":"2"`,
	} {
		answer := r.get(route)
		want.Text(t, answer, wanted)
		want.NoText(t, answer, "hidden", "secret")
	}
}

func TestNoGrantSeesNothing(t *testing.T) {
	r := start(t)
	r.receive("a", "acme/api")
	r.receive("b", "")
	want.Equal(t, "events", r.get("events"), "200 OK ")
	want.Text(t, r.get("stats"), `"total":{"count":0,`)
	want.Text(t, r.get("cursor"), `"cursor":"0"`)
}

func TestRevokingEndsAnOpenStream(t *testing.T) {
	r := start(t, "acme/api")
	r.receive("before", "acme/api")
	err := r.client.Stream(t.Context(), events.Filter{}, 0, true, func(e events.Event) error {
		if e.GUID != "before" {
			return errors.New("saw " + e.GUID)
		}
		err := r.ledger.RevokeToken(t.Context(), "bot")
		time.Sleep(150 * time.Millisecond) // a stream trusts its grant for a tenth of a second
		r.receive("after", "acme/api")
		return err
	})
	want.Error(t, err, "401")
}
