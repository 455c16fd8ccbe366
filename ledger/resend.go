package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// StoredEvent is a received event without its headers and body, which may have been pruned.
type StoredEvent struct {
	Event
	Pruned bool `db:"pruned"`
}

const selectStoredEvents = `SELECT ` + eventColumns + `, pruned FROM hookmend_events `

// StoredEvents returns the events with these GUIDs, from every source, oldest first.
func (l *Ledger) StoredEvents(ctx context.Context, guids []string) ([]StoredEvent, error) {
	found, err := sqldb.AllIn[StoredEvent](l.db.Read(ctx), selectStoredEvents+`WHERE guid IN (?)`, slices.Compact(slices.Sorted(slices.Values(guids))))
	slices.SortFunc(found, func(a, b StoredEvent) int { return cmp.Compare(a.ID, b.ID) })
	return found, err
}

// StoredEventsSince yields in batches, oldest first, the events from the first that was received at or after a time, up to an id.
func (l *Ledger) StoredEventsSince(ctx context.Context, since Time, upTo int64) iter.Seq2[[]StoredEvent, error] {
	q := l.db.Read(ctx)
	// The list of both values, and the + 0, keep the planners on the index of times.
	after, err := sqldb.First[int64](q, `
		SELECT COALESCE(min(id + 0) - 1, ?) FROM hookmend_events WHERE pruned IN (FALSE, TRUE) AND received_at >= ?`, upTo, since)
	return inBatches(func(last StoredEvent) ([]StoredEvent, error) {
		if err != nil {
			return nil, err
		}
		return sqldb.All[StoredEvent](q, selectStoredEvents+`WHERE id > ? AND id <= ? ORDER BY id LIMIT ?`, max(after, last.ID), upTo, sqldb.BatchSize)
	})
}

// ForwardedLate returns the GUIDs of a hook's events that were received before a time, and forwarded to a destination after it.
func (l *Ledger) ForwardedLate(ctx context.Context, hook Hook, destination string, at Time) ([]string, error) {
	return sqldb.All[string](l.db.Read(ctx), `
		SELECT DISTINCT e.guid FROM hookmend_outbox o JOIN hookmend_events e ON e.id = o.receipt_id
		WHERE o.destination = ? AND o.state = 'sent' AND o.tried_at >= ? AND e.received_at < ? AND e.source = ?`,
		destination, at, at, SourceOf(hook.Kind, hook.GitHubID))
}

// QueuedEvents returns those of some events that have an unsent row for a destination, by their ids.
func (l *Ledger) QueuedEvents(ctx context.Context, destination string, eventIDs []int64) ([]int64, error) {
	return queuedEvents(l.db.Read(ctx), destination, eventIDs)
}

func queuedEvents(q sqldb.Querier, destination string, eventIDs []int64) ([]int64, error) {
	if len(eventIDs) == 0 {
		return nil, nil
	}
	// The || '' keeps the planners off the indexes that would read a destination's whole backlog.
	return sqldb.All[int64](q, `
		SELECT receipt_id FROM hookmend_outbox
		WHERE receipt_id > 0 AND receipt_id IN (?) AND destination || '' = ? AND state || '' = 'unsent'`, eventIDs, destination)
}

// Resend gives each of a batch of events a new outbox row, oldest first, and returns those that got one.
// It leaves out the events that have an unsent row, and counts those that it leaves out because they are pruned.
func (l *Ledger) Resend(ctx context.Context, destination string, eventIDs []int64) (queued []Event, pruned int, err error) {
	type eventInSeries struct {
		Event
		Series string `db:"series"`
	}
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		// With the lock, a second resend waits, and then sees this one's rows.
		whole, err := sqldb.All[eventInSeries](q, `
			SELECT id, event, received_at, `+seriesOfEvent(`e.id`)+` AS series FROM hookmend_events e
			WHERE id IN (?) AND NOT pruned ORDER BY id`+q.OnPostgres(` FOR UPDATE`), eventIDs)
		if err != nil {
			return err
		}
		unsent, err := queuedEvents(q, destination, eventIDs)
		if err != nil {
			return err
		}
		pruned = len(eventIDs) - len(whole)
		whole = slices.DeleteFunc(whole, func(e eventInSeries) bool { return slices.Contains(unsent, e.ID) })
		rows := make([]OutboxRow, len(whole))
		for i, e := range whole {
			queued = append(queued, e.Event)
			rows[i] = OutboxRow{Destination: destination, Event: e.Event.Event, EventID: NewResendID(), ReceiptID: e.ID, Series: e.Series, CreatedAt: Now()}
		}
		if err := enqueue(q, rows); err != nil {
			return err
		}
		return rejudgeForwards(q, eventIDs)
	})
	return queued, pruned, err
}

// orderedResendPrefix starts the event_id of a row of ResendInOrder.
const orderedResendPrefix = resendPrefix + "in-order-"

// ResendInOrder gives each of some events about one subject a new outbox row. They go one at a time, in this order.
func (l *Ledger) ResendInOrder(ctx context.Context, destination string, about subject.Subject, events []Event) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error { return enqueueInOrder(q, destination, about.Key(), events) })
}

func enqueueInOrder(q sqldb.Querier, destination, series string, events []Event) error {
	rows, ids := make([]OutboxRow, len(events)), make([]int64, len(events))
	for i, e := range events {
		rows[i] = OutboxRow{Destination: destination, Event: e.Event, ReceiptID: e.ID, Series: series, CreatedAt: Now()}
		rows[i].EventID = orderedResendPrefix + strings.ToLower(rand.Text())
		ids[i] = e.ID
	}
	if err := enqueue(q, rows); err != nil {
		return err
	}
	return rejudgeForwards(q, ids)
}
