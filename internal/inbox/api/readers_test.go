package api_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// withToken returns the rig with a new token for acme/api.
func (r rig) withToken(name string, expiresAt ledger.Time) rig {
	secret, hash := ledger.NewSecret()
	token := ledger.Token{Name: name, Hash: hash, Repositories: []string{"acme/api"}, ExpiresAt: expiresAt}
	_, err := r.ledger.CreateToken(r.Context(), token)
	want.NoError(r, err)
	r.client.Token = secret
	return r
}

// open returns once the headers have come, and reads nothing more.
func (r rig) open(route string) (status int, header http.Header, body io.Reader) {
	req, err := http.NewRequestWithContext(r.Context(), http.MethodGet, r.client.Server.String()+api.Prefix+route, nil)
	want.NoError(r, err)
	req.Header.Set("Authorization", "Bearer "+r.client.Token)
	resp, err := http.DefaultClient.Do(req)
	want.NoError(r, err)
	r.Cleanup(func() { _ = resp.Body.Close() })
	return resp.StatusCode, resp.Header, resp.Body
}

func TestA204MovesTheCursorPastOtherEvents(t *testing.T) {
	r := start(t, "acme/api")
	r.receive("a", "acme/busy")
	r.receive("b", "acme/busy")
	for _, route := range []string{"wait?cursor=0&timeout=0s", "wait?since=1h&timeout=0s", "wait?timeout=250ms"} {
		status, header, _ := r.open(route)
		want.Equal(t, route, status, http.StatusNoContent)
		want.Equal(t, route, header.Get("X-Cursor"), "2")
	}
}

func TestReadersStalledInALargeEventHoldUpNobody(t *testing.T) {
	r := start(t, "acme/api")
	body := []byte(`"` + strings.Repeat("x", 20<<20) + `"`)
	large := ledger.Event{GUID: "large", Event: "push", Repository: "acme/api", Body: body, Size: int64(len(body))}
	want.NoError(t, r.ledger.Receive(t.Context(), []ledger.Arrival{{Event: large}}))
	// Each returns once part of the event has been sent.
	r.open("wait?cursor=0")
	r.open("wait?cursor=0")

	// The server drops a stalled reader only after a minute.
	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
	defer cancel()
	size := 0
	want.NoError(t, r.withToken("other", 0).client.Stream(ctx, events.Filter{}, 0, false, func(e events.Event) error {
		size = len(e.Payload)
		return nil
	}))
	want.Equal(t, "size", size, len(body))
}

func TestTokensThatTakeEveryPlaceKeepNoOtherOut(t *testing.T) {
	r := start(t, "acme/api")
	for _, greedy := range []rig{r, r.withToken("second", 0)} {
		for range 256 {
			status, _, _ := greedy.open("events?follow=true")
			want.Equal(t, "status", status, http.StatusOK)
		}
		want.Text(t, greedy.get("cursor"), "503", "with this token")
	}
	want.Text(t, r.withToken("third", 0).get("cursor"), "200 OK")
}

func TestExpiryEndsOpenRequestsAndSaysSo(t *testing.T) {
	r := start(t).withToken("brief", ledger.At(time.Now().Add(time.Second)))
	_, _, stream := r.open("events?follow=true")
	want.Text(t, r.get("wait"), "401", "the token expired at")
	lines, _ := io.ReadAll(stream)
	want.Text(t, string(lines), `"the token expired at`)
}

func TestAnOpenStreamGetsTheEventsOfAnAddedGrant(t *testing.T) {
	r := start(t, "acme/api")
	r.receive("first", "acme/api")
	var seen []string
	want.NoError(t, events.StreamAtMost(t.Context(), r.client, 2, events.Filter{}, 0, true, func(e events.Event) error {
		seen = append(seen, e.GUID)
		if e.GUID == "first" {
			_, err := r.ledger.GrantRepositories(t.Context(), "bot", []string{"acme/web"})
			want.NoError(t, err)
			time.Sleep(150 * time.Millisecond) // a stream trusts its grant for a tenth of a second
			r.receive("added", "acme/web")
			r.receive("last", "acme/api")
		}
		return nil
	}))
	want.Equal(t, "events", seen, []string{"first", "added"})
}
