package twins

import (
	"cmp"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// inserted is an event that the inbox did not have before.
type inserted struct {
	ID     int64         `db:"id"`
	Source ledger.Source `db:"source"`
	GUID   string        `db:"guid"`
	// MarkerWaits is set if an unpaired marker has the key of any event in the batch.
	MarkerWaits bool `db:"marker_waits"`

	place int // in the batch
}

// Receive is ledger.Receive within the transaction q of db, and also pairs twins. The events' subjects must be indexed already.
// A batch in which nothing is rebuilt or has a marker takes no more statements than ledger.Receive does.
// It returns the places in the batch of the rebuilt events that were not stored because other events have their GUIDs.
func Receive(db *sqldb.DB, q sqldb.Querier, arrivals []Arrival) (displaced []int, err error) {
	// From this statement until the commit, no other replica can store an event. So no two of them pair at once.
	events, err := insertEvents(db, q, arrivals)
	if err != nil {
		return nil, err
	}
	if err := enqueue(q, arrivals, events); err != nil {
		return nil, err
	}
	var markedKeys []string
	for _, e := range events {
		a := arrivals[e.place]
		switch {
		case a.matchKey == "":
		case IsRebuilt(a.Headers):
			markedKeys = append(markedKeys, a.matchKey)
			err = pairRebuilt(q, a, e.ID)
		case e.MarkerWaits, slices.Contains(markedKeys, a.matchKey):
			err = pairOriginal(q, a, e.ID)
		}
		if err != nil {
			return nil, err
		}
	}
	return findDisplaced(q, arrivals, events)
}

// insertEvents returns the new events, oldest first. It asks about markers in the same statement, to save a round trip.
func insertEvents(db *sqldb.DB, q sqldb.Querier, arrivals []Arrival) ([]inserted, error) {
	query, args, err := sqlx.Named(`
		INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers, body)
		VALUES (:source, :guid, :hook_id, :event, :action, :repository, :sender, :on_pull_request, :size, :received_at, :headers, :body)
		ON CONFLICT DO NOTHING RETURNING id, source, guid`, plainEvents(arrivals))
	if err != nil {
		return nil, err
	}
	if keys := matchKeys(arrivals); len(keys) > 0 {
		query += db.OnPostgres(`, (SELECT hookmend_awaits_original(CAST(ARRAY[?] AS TEXT[]))) AS marker_waits`) +
			db.OnSQLite(`, EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE match_key IN (?) AND original_id = 0) AS marker_waits`)
		args = append(args, keys)
	}
	events, err := sqldb.All[inserted](q, query, args...)
	for i, e := range events {
		events[i].place = slices.IndexFunc(arrivals, func(a Arrival) bool { return a.GUID == e.GUID && a.Source == e.Source })
	}
	slices.SortFunc(events, func(a, b inserted) int { return cmp.Compare(a.ID, b.ID) })
	return events, err
}

func plainEvents(arrivals []Arrival) []ledger.Event {
	events := make([]ledger.Event, len(arrivals))
	for i, a := range arrivals {
		events[i] = a.Event
	}
	return events
}

func matchKeys(arrivals []Arrival) []string {
	var keys []string
	for _, a := range arrivals {
		if a.matchKey != "" {
			keys = append(keys, a.matchKey)
		}
	}
	return keys
}

func enqueue(q sqldb.Querier, arrivals []Arrival, events []inserted) error {
	var rows []ledger.OutboxRow
	for _, e := range events {
		a := arrivals[e.place]
		for _, destination := range a.Destinations {
			rows = append(rows, ledger.OutboxRow{Destination: destination, Event: a.Event.Event, ReceiptID: e.ID, CreatedAt: a.ReceivedAt})
		}
	}
	for batch := range slices.Chunk(rows, sqldb.BatchSize) {
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_outbox (destination, event, receipt_id, created_at) VALUES (:destination, :event, :receipt_id, :created_at)`, batch)
		if err != nil {
			return err
		}
	}
	return nil
}
