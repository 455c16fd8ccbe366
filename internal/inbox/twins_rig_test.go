package inbox_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

const repositoryID = 42

// webhook is one request to the inbox.
type webhook struct {
	guid, event, body string
	hook              int64
	isRebuilt         bool
}

func queued(guid string) webhook {
	body := `{"action":"queued","workflow_job":{"id":5},"repository":{"id":42,"full_name":"acme/api"}}`
	return webhook{guid: guid, event: "workflow_job", body: body, hook: 7}
}

func closed(guid string, second int) webhook {
	body := fmt.Sprintf(`{"action":"closed","issue":{"number":3,"updated_at":%d},"repository":{"id":42,"full_name":"acme/api"}}`, second)
	return webhook{guid: guid, event: "issues", body: body, hook: 7}
}

func (w webhook) rebuilt() webhook {
	w.isRebuilt = true
	return w
}

func (w webhook) replacing(old, with string) webhook {
	w.body = strings.Replace(w.body, old, with, 1)
	return w
}

func (w webhook) request() *http.Request {
	req := httptest.NewRequest(http.MethodPost, inbox.Path, strings.NewReader(w.body))
	req.Header = http.Header{"X-Github-Delivery": {w.guid}, "X-Github-Event": {w.event}, "X-Github-Hook-Id": {fmt.Sprint(w.hook)}}
	if w.isRebuilt {
		req.Header.Set(ledger.RebuiltHeader, "true")
	}
	signature.Sign(req.Header, secret, []byte(w.body))
	return req
}

// replica is one inbox, whose ledger knows hook 7.
type replica struct {
	*testing.T
	location     string
	ledger       *ledger.Ledger
	inbox        *inbox.Inbox
	hook         ledger.Hook
	destinations []string
}

func startReplica(t *testing.T, location string) *replica {
	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	r := &replica{T: t, location: location, ledger: l, destinations: []string{"app"}}
	route := func(ledger.Event) []string { return r.destinations }
	r.inbox = inbox.New(l, inbox.Config{Secrets: []string{secret}, Log: slog.New(slog.DiscardHandler), Route: route})
	t.Cleanup(func() {
		r.inbox.Close()
		_ = l.Close()
	})
	r.hook, err = l.SaveHook(t.Context(), ledger.Hook{Kind: ledger.RepositoryHook, GitHubID: 7, Name: "acme/api"})
	want.NoError(t, err)
	return r
}

func eachReplica(t *testing.T, test func(*replica)) {
	testdb.Each(t, func(t *testing.T, location string) { test(startReplica(t, location)) })
}

// gap records that the audit has found no delivery of an event, and returns the event as the audit would send it.
func (r *replica) gap(w webhook) webhook {
	at := ledger.Now().Add(-2 * time.Hour)
	fact := ledger.Fact{
		GUID: w.guid, HookID: r.hook.ID, RepositoryID: repositoryID, Facts: subject.Of(w.event, []byte(w.body)),
		At: at, NotBefore: at, Status: ledger.FactMissing, OpenedAt: ledger.Now(),
	}
	want.NoError(r, r.ledger.AddFacts(r.Context(), fact))
	return w.rebuilt()
}

func (r *replica) status(w webhook) int {
	answer := httptest.NewRecorder()
	r.inbox.ServeHTTP(answer, w.request())
	return answer.Code
}

func (r *replica) post(webhooks ...webhook) {
	r.Helper()
	for _, w := range webhooks {
		want.Equal(r, "the answer to "+w.guid, r.status(w), http.StatusAccepted)
	}
}

// storeBatch stores webhooks as one batch of the inbox.
func (r *replica) storeBatch(webhooks ...webhook) {
	var arrivals []ledger.Arrival
	for _, w := range webhooks {
		arrival := ledger.NewArrival(ledger.Event{
			Source: ledger.SourceOf(ledger.RepositoryHook, w.hook), GUID: w.guid, Event: w.event,
			Headers: ledger.WebhookHeaders(w.request().Header), Body: []byte(w.body),
		}, ledger.Now())
		arrival.Destinations = r.destinations
		arrivals = append(arrivals, arrival)
	}
	want.NoError(r, r.ledger.Receive(r.Context(), arrivals))
}

func (r *replica) exec(statements ...string) { testdb.Exec(r, r.location, statements...) }

func (r *replica) markers() int {
	return testdb.Count(r, r.location, `SELECT count(*) FROM hookmend_rebuilt_events`)
}

// wantRows compares a destination's outbox rows, each as the event's GUID and the row's state, with the reason for any skip.
func (r *replica) wantRows(destination string, wanted ...string) {
	r.Helper()
	found, err := testdb.Open(r, r.location).QueryContext(r.Context(), `
		SELECT e.guid || ' ' || o.state || CASE WHEN skip_reason = '' THEN '' ELSE ' as ' || skip_reason || ' of ' || skipped_for END
		FROM hookmend_outbox o JOIN hookmend_events e ON e.id = o.receipt_id WHERE destination = $1 ORDER BY o.id`, destination)
	want.NoError(r, err)
	defer found.Close()
	var rows []string
	for found.Next() {
		var row string
		want.NoError(r, found.Scan(&row))
		rows = append(rows, row)
	}
	want.NoError(r, found.Err())
	want.Equal(r, "the rows of "+destination, rows, wanted)
}
