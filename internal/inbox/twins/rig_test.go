package twins_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/base/signature"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/inbox/twins"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const (
	secret       = "secret"
	repositoryID = 42
)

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

// rig is one replica, whose ledger knows hook 7.
type rig struct {
	*testing.T
	location     string
	ledger       *ledger.Ledger
	inbox        *inbox.Inbox
	hook         ledger.Hook
	destinations []string
}

func start(t *testing.T, location string) *rig {
	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	r := &rig{T: t, location: location, ledger: l, destinations: []string{"app"}}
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

func each(t *testing.T, test func(*rig)) {
	testdb.Each(t, func(t *testing.T, location string) { test(start(t, location)) })
}

// gap records that the audit has found no delivery of an event, and returns the event as the audit would send it.
func (r *rig) gap(w webhook) webhook {
	at := ledger.Now().Add(-2 * time.Hour)
	fact := ledger.Fact{
		GUID: w.guid, HookID: r.hook.ID, RepositoryID: repositoryID, Facts: subject.Of(w.event, []byte(w.body)),
		At: at, NotBefore: at, Status: ledger.FactMissing, OpenedAt: ledger.Now(),
	}
	want.NoError(r, ledger.AddFacts(sqldb.Of(r.ledger).Single(r.Context()), fact))
	return w.rebuilt()
}

func (r *rig) status(w webhook) int {
	answer := httptest.NewRecorder()
	r.inbox.ServeHTTP(answer, w.request())
	return answer.Code
}

func (r *rig) post(webhooks ...webhook) {
	r.Helper()
	for _, w := range webhooks {
		want.Equal(r, "the answer to "+w.guid, r.status(w), http.StatusAccepted)
	}
}

// storeBatch stores webhooks as one batch of the inbox, and calls beforeCommit while its transaction is open.
func (r *rig) storeBatch(beforeCommit func(), webhooks ...webhook) {
	db := sqldb.Of(r.ledger)
	want.NoError(r, db.Write(r.Context(), func(q sqldb.Querier) error {
		var arrivals []twins.Arrival
		for _, w := range webhooks {
			event := ledger.Event{
				Source: ledger.SourceOf(ledger.RepositoryHook, w.hook), GUID: w.guid, Event: w.event,
				Headers: ledger.WebhookHeaders(w.request().Header), Body: []byte(w.body), ReceivedAt: ledger.Now(),
			}
			a := twins.NewArrival(ledger.Arrival{Event: event, Destinations: r.destinations}, event.Body)
			want.NoError(r, ledger.PutIndexEntries(q, ledger.IndexEntry{GUID: w.guid, Facts: a.Facts}))
			arrivals = append(arrivals, a)
		}
		_, err := twins.Receive(db, q, arrivals)
		beforeCommit()
		return err
	}))
}

func (r *rig) exec(statements ...string) { testdb.Exec(r, r.location, statements...) }

func (r *rig) markers() int {
	return testdb.Count(r, r.location, `SELECT count(*) FROM hookmend_rebuilt_events`)
}

// wantRows compares a destination's outbox rows, each as the event's GUID and the row's state, with the reason for any skip.
func (r *rig) wantRows(destination string, wanted ...string) {
	r.Helper()
	rows, err := sqldb.All[string](sqldb.Of(r.ledger).Read(r.Context()), `
		SELECT e.guid || ' ' || o.state || COALESCE(' as ' || s.reason || ' of ' || s.later_guid, '')
		FROM hookmend_outbox o JOIN hookmend_events e ON e.id = o.receipt_id LEFT JOIN hookmend_outbox_skips s ON s.outbox_id = o.id
		WHERE destination = ? ORDER BY o.id`, destination)
	want.NoError(r, err)
	want.Equal(r, "the rows of "+destination, rows, wanted)
}
