package ledger

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// Event is a delivery as the inbox stored it. Its row is the delivery's receipt.
type Event struct {
	ID          int64   `db:"id"` // rises in the order of commits
	Source      Source  `db:"source"`
	GUID        string  `db:"guid"`    // lower case
	HookID      int64   `db:"hook_id"` // GitHub's
	Event       string  `db:"event"`
	Action      string  `db:"action"`
	Repository  string  `db:"repository"`
	Sender      string  `db:"sender"`
	PullRequest bool    `db:"on_pull_request"` // an issue_comment whose issue is a pull request
	Size        int64   `db:"size"`
	ReceivedAt  Time    `db:"received_at"`
	Headers     Headers `db:"headers"`
	Body        []byte  `db:"body"`
}

// Arrival is an event to store, with the destinations that it is forwarded to.
type Arrival struct {
	Event
	Destinations []string
}

const eventColumns = `id, source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at`

// Receive stores events and their outbox rows, all or none. An event that is already there adds nothing.
func (l *Ledger) Receive(ctx context.Context, arrivals []Arrival) error {
	anyForwarded := slices.ContainsFunc(arrivals, func(a Arrival) bool { return len(a.Destinations) > 0 })
	if !anyForwarded {
		// One statement needs no transaction, which saves round trips.
		return receive(l.db.Single(ctx), arrivals)
	}
	return l.db.Write(ctx, func(q sqldb.Querier) error { return receive(q, arrivals) })
}

func receive(q sqldb.Querier, arrivals []Arrival) error {
	stored, err := sqldb.InsertReturning[Event](q, `
		INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers, body)
		VALUES (:source, :guid, :hook_id, :event, :action, :repository, :sender, :on_pull_request, :size, :received_at, :headers, :body)
		ON CONFLICT DO NOTHING RETURNING id, source, guid`, arrivals)
	if err != nil {
		return err
	}
	var forwards []OutboxRow
	for _, e := range stored {
		i := slices.IndexFunc(arrivals, func(a Arrival) bool { return a.GUID == e.GUID && a.Source == e.Source })
		arrival := arrivals[i]
		for _, destination := range arrival.Destinations {
			forwards = append(forwards, OutboxRow{
				Destination: destination,
				Event:       arrival.Event.Event,
				ReceiptID:   e.ID,
				CreatedAt:   arrival.ReceivedAt,
			})
		}
	}
	return enqueue(q, forwards)
}

// LastEventID is the id of the newest event, or zero.
func (l *Ledger) LastEventID(ctx context.Context) (int64, error) {
	return sqldb.First[int64](l.db.Read(ctx), `SELECT id FROM hookmend_events ORDER BY id DESC LIMIT 1`)
}

// LastEventIDOf is the id of the newest event of some repositories, or zero.
func (l *Ledger) LastEventIDOf(ctx context.Context, repositories []string) (int64, error) {
	names := []string{"/"} // SQL's IN needs at least one value, and no repository has this name.
	for _, name := range repositories {
		names = append(names, strings.ToLower(name))
	}
	return sqldb.First[int64](l.db.Read(ctx), `SELECT id FROM hookmend_events WHERE lower(repository) IN (?) ORDER BY id DESC LIMIT 1`, names)
}

// EventIDBefore is an id below that of every event received at or after a time, and close to the first of them.
func (l *Ledger) EventIDBefore(ctx context.Context, since Time) (int64, error) {
	return sqldb.First[int64](l.db.Read(ctx), `
		SELECT COALESCE(min(id + 0) - 1, (SELECT max(id) FROM hookmend_events), 0)
		FROM hookmend_events WHERE pruned = FALSE AND received_at >= ?`, since)
}

// Events yields in batches, without headers or bodies, the events whose ids are above after and at most upTo.
func (l *Ledger) Events(ctx context.Context, after, upTo int64) iter.Seq2[[]Event, error] {
	return inBatches(func(last Event) ([]Event, error) {
		return sqldb.All[Event](l.db.Read(ctx), `SELECT `+eventColumns+` FROM hookmend_events WHERE id > ? AND id <= ? AND NOT pruned ORDER BY id LIMIT ?`,
			max(after, last.ID), upTo, sqldb.BatchSize)
	})
}

// WholeEvents returns the events with these ids, with their headers and bodies, oldest first.
func (l *Ledger) WholeEvents(ctx context.Context, ids []int64) ([]Event, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return sqldb.All[Event](l.db.Read(ctx), `SELECT `+eventColumns+`, headers, body FROM hookmend_events WHERE id IN (?) AND NOT pruned ORDER BY id`, ids)
}

// EventsOf returns the receipts of a GUID from every source, without headers or bodies.
func (l *Ledger) EventsOf(ctx context.Context, guid string) ([]Event, error) {
	return sqldb.All[Event](l.db.Read(ctx), `SELECT `+eventColumns+` FROM hookmend_events WHERE guid = ? ORDER BY id`, guid)
}

// PruneEvents drops the headers and bodies of events received before content, unless they are still to be forwarded.
// It deletes a pruned event's row only if that was received before receipts: without the row, a pass would ask for the event again.
// The newest row always stays, to show how far a cursor may go.
func (l *Ledger) PruneEvents(ctx context.Context, content, receipts Time) error {
	err := l.prune(ctx, l.deleting(ctx, `UPDATE hookmend_events SET pruned = TRUE, headers = '{}', body = NULL WHERE id IN (?)`), `
		SELECT id FROM hookmend_events e WHERE pruned = FALSE AND received_at < ?
			AND NOT EXISTS (SELECT 1 FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id = e.id AND state <> 'sent')`, content)
	if err != nil {
		return err
	}
	deleteEvents := func(ids []int64) error {
		return l.db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error {
			if err := q.Exec(`DELETE FROM hookmend_rebuilt_events WHERE event_id IN (?)`, ids); err != nil {
				return err
			}
			return deleteWithSubjects(q, "hookmend_events", ids)
		})
	}
	return l.prune(ctx, deleteEvents,
		`SELECT id FROM hookmend_events WHERE pruned = TRUE AND received_at < ? AND id < (SELECT max(id) FROM hookmend_events)`, receipts)
}
