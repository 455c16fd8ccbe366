package index_test

import (
	"fmt"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/subject/index"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const pushToMain = `{"ref":"refs/heads/main","repository":{"full_name":"acme/api"}}`

const insertDelivery = `
	INSERT INTO hookmend_deliveries (id, hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
		last_at, ok_at, redeliveries, cause, missing, settled_at, settled_by)
	VALUES (%d, 1, '%s', 'push', '', 1, 1, 1, 1, TRUE, 1, 0, 0, '502', FALSE, 0, '')`

func open(t *testing.T, location string) *ledger.Ledger {
	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// receive stores an event without its subject, as the previous release does.
func receive(t *testing.T, l *ledger.Ledger, contentType, body string, guids ...string) {
	var arrivals []ledger.Arrival
	for _, guid := range guids {
		event := ledger.Event{GUID: guid, Event: "push", Headers: ledger.Headers{"Content-Type": {contentType}}, Body: []byte(body)}
		arrivals = append(arrivals, ledger.Arrival{Event: event})
	}
	want.NoError(t, l.Receive(t.Context(), arrivals))
}

func savePayload(t *testing.T, l *ledger.Ledger, location string, id int64, guid string) {
	testdb.Exec(t, location, fmt.Sprintf(insertDelivery, id, guid))
	want.NoError(t, l.SavePayload(t.Context(), ledger.Payload{DeliveryID: id, Body: []byte(pushToMain)}))
}

func catchUp(t *testing.T, l *ledger.Ledger, limit time.Duration) bool {
	complete, err := index.CatchUp(t.Context(), l, limit)
	want.NoError(t, err)
	return complete
}

func TestCatchUpIndexesWhatThePreviousReleaseWrites(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l := open(t, location)
		receive(t, l, "application/json", pushToMain, "json")
		receive(t, l, "application/json", "\x00not JSON", "odd")
		savePayload(t, l, location, 9, "saved")
		want.Equal(t, "complete", catchUp(t, l, time.Minute), true)

		receive(t, l, "application/x-www-form-urlencoded", "payload="+url.QueryEscape(pushToMain), "form")
		savePayload(t, l, location, 2, "saved-later")
		want.Equal(t, "complete", catchUp(t, l, time.Minute), true)

		guids := []string{"json", "saved", "form", "saved-later"}
		entries, err := index.ByGUID(sqldb.Of(l).Read(t.Context()), append(guids, "odd"))
		want.NoError(t, err)
		want.Equal(t, "entries", len(entries), 5)
		for _, guid := range guids {
			want.Equal(t, guid, entries[guid].Subject, subject.Subject("acme/api@refs/heads/main"))
		}
	})
}

func TestCatchUpStopsAtItsLimitAndResumes(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l := open(t, location)
		var guids []string
		for i := range sqldb.BatchSize + 1 {
			guids = append(guids, fmt.Sprint(i))
		}
		receive(t, l, "application/json", pushToMain, guids...)
		want.Equal(t, "complete after one step", catchUp(t, l, 0), false)
		want.Equal(t, "complete after two", catchUp(t, l, 0), true)
		want.Equal(t, "entries", testdb.Count(t, location, `SELECT count(*) FROM hookmend_subjects`), len(guids))
	})
}

func TestPruneKeepsOnlyEntriesWithADeliveryOrAnEvent(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l := open(t, location)
		receive(t, l, "application/json", pushToMain, "received")
		testdb.Exec(t, location, fmt.Sprintf(insertDelivery, 1, "logged"))
		entries := []index.Entry{{GUID: "received"}, {GUID: "logged"}}
		for i := range 2 * sqldb.BatchSize {
			entries = append(entries, index.Entry{GUID: fmt.Sprint("orphan-", i)})
		}
		want.NoError(t, sqldb.Of(l).Write(t.Context(), func(q sqldb.Querier) error { return index.Put(q, entries...) }))
		want.NoError(t, index.Prune(t.Context(), l))
		want.Equal(t, "entries", testdb.Count(t, location, `SELECT count(*) FROM hookmend_subjects`), 2)

		testdb.Exec(t, location, `DELETE FROM hookmend_deliveries`)
		want.NoError(t, index.Prune(t.Context(), l))
		want.Equal(t, "entries after the next round", testdb.Count(t, location, `SELECT count(*) FROM hookmend_subjects`), 1)
	})
}
