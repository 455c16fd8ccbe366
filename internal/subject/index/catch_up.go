package index

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/inbox/webhook"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// bytesPerStep ends a step early, so that large payloads cannot make it long.
const bytesPerStep = 16 << 20

// CatchUp indexes the received events and saved payloads that have no entry, such as those that the previous release wrote.
// It works in small steps, and starts none after limit has passed. complete is false if some may be left for the next call.
// A ledger that can only be read is no error.
func CatchUp(ctx context.Context, l *ledger.Ledger, limit time.Duration) (complete bool, err error) {
	deadline := time.Now().Add(limit)
	c := &catchUp{ledger: l, db: sqldb.Of(l)}
	for _, step := range []func(context.Context) (bool, error){c.indexPayloads, c.indexEvents} {
		complete, err = step(ctx)
		for !complete && err == nil && time.Now().Before(deadline) {
			complete, err = step(ctx)
		}
		if sqldb.MayOnlyRead(err) {
			return false, nil
		}
		if !complete || err != nil {
			return false, err
		}
	}
	return true, nil
}

type catchUp struct {
	ledger *ledger.Ledger
	db     *sqldb.DB
	// lastDeliveryID is not kept between calls, because a payload can be saved for a delivery of any age.
	lastDeliveryID int64
}

// candidate is an event or a saved payload, without its body.
type candidate struct {
	ID           int64  `db:"id"`
	GUID         string `db:"guid"`
	Event        string `db:"event"`
	NeedsReading bool   `db:"needs_reading"`
}

// indexPayloads takes one step, and reports whether it was the last.
func (c *catchUp) indexPayloads(ctx context.Context) (complete bool, err error) {
	// The subqueries keep PostgreSQL from reading the whole of either large table.
	candidates, err := sqldb.All[candidate](c.db.Read(ctx), `
		SELECT delivery_id AS id, TRUE AS needs_reading,
			(SELECT guid FROM hookmend_deliveries WHERE id = delivery_id) AS guid,
			(SELECT event FROM hookmend_deliveries WHERE id = delivery_id) AS event
		FROM hookmend_payloads WHERE delivery_id > ?
			AND (SELECT (SELECT 1 FROM hookmend_subjects s WHERE s.guid = d.guid) IS NULL FROM hookmend_deliveries d WHERE d.id = delivery_id)
		ORDER BY delivery_id LIMIT ?`, c.lastDeliveryID, sqldb.BatchSize)
	if err != nil || len(candidates) == 0 {
		return true, err
	}
	entries, lastID, err := readEntries(candidates, func(id int64) ([]byte, error) {
		payload, err := c.ledger.Payload(ctx, id)
		return payload.Body, err
	})
	if err != nil {
		return false, err
	}
	c.lastDeliveryID = lastID
	return isLastStep(candidates, lastID), c.db.Write(ctx, func(q sqldb.Querier) error { return Put(q, entries...) })
}

// indexEvents takes one step, and reports whether it was the last.
// Events are numbered in the order of their commits, so none can appear below the id that it has reached.
func (c *catchUp) indexEvents(ctx context.Context) (complete bool, err error) {
	candidates, err := sqldb.All[candidate](c.db.Read(ctx), `
		SELECT id, guid, event, NOT pruned AND (SELECT 1 FROM hookmend_subjects s WHERE s.guid = e.guid) IS NULL AS needs_reading
		FROM hookmend_events e WHERE id > (SELECT max(indexed_event_id) FROM hookmend_subject_progress)
		ORDER BY id LIMIT ?`, sqldb.BatchSize)
	if err != nil || len(candidates) == 0 {
		return true, err
	}
	entries, lastID, err := readEntries(candidates, func(id int64) ([]byte, error) {
		events, err := c.ledger.WholeEvents(ctx, []int64{id})
		if len(events) == 0 {
			return nil, err
		}
		return webhook.Payload(events[0].Headers, events[0].Body), nil
	})
	if err != nil {
		return false, err
	}
	complete = isLastStep(candidates, lastID)
	err = c.db.Write(ctx, func(q sqldb.Querier) error {
		if err := Put(q, entries...); err != nil {
			return err
		}
		return q.Exec(`UPDATE hookmend_subject_progress SET indexed_event_id = ? WHERE indexed_event_id < ?`, lastID, lastID)
	})
	if complete && len(entries) == 0 && sqldb.MayOnlyRead(err) {
		return true, nil // nothing is missing, though the progress cannot be recorded
	}
	return complete, err
}

// readEntries holds one payload at a time, outside any transaction. It returns the id of the last candidate that it dealt with.
func readEntries(candidates []candidate, payloadOf func(id int64) ([]byte, error)) (entries []Entry, lastID int64, err error) {
	bytesRead := 0
	for _, next := range candidates {
		if bytesRead >= bytesPerStep {
			break
		}
		lastID = next.ID
		if !next.NeedsReading {
			continue
		}
		payload, err := payloadOf(next.ID)
		if err != nil {
			return nil, 0, err
		}
		// A payload that has just been pruned comes back as nil, which says nothing about its subject.
		if payload != nil {
			entries = append(entries, Entry{GUID: next.GUID, Facts: subject.Of(next.Event, payload), IndexedAt: int64(ledger.Now())})
		}
		bytesRead += len(payload)
	}
	return entries, lastID, nil
}

func isLastStep(candidates []candidate, lastID int64) bool {
	return len(candidates) < sqldb.BatchSize && lastID == candidates[len(candidates)-1].ID
}
