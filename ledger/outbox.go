package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// ClaimPeriod is how long a claim keeps other workers off an outbox row.
const ClaimPeriod = 25 * time.Second

// OutboxState is where an outbox row stands.
type OutboxState string

// The states of an outbox row.
const (
	Unsent OutboxState = "unsent"
	Sent   OutboxState = "sent"
	Dead   OutboxState = "dead"
)

// OutboxRow is one thing to send to one destination: a received event, an alert, or an application's own event.
type OutboxRow struct {
	ID          int64       `db:"id"`
	Destination string      `db:"destination"`
	Event       string      `db:"event"`
	Body        string      `db:"body"` // empty where ReceiptID names the event to send
	EventID     string      `db:"event_id"`
	ReceiptID   int64       `db:"receipt_id"`
	Series      string      `db:"series"` // rows that share one go in order
	CreatedAt   Time        `db:"created_at"`
	State       OutboxState `db:"state"`
	Step        int         `db:"step"` // how many of the schedule's waits it has used
	DueAt       Time        `db:"due_at"`
	Woken       bool        `db:"woken"`      // it may go once before it is due
	HeldUntil   Time        `db:"held_until"` // by a claim
	TriedAt     Time        `db:"tried_at"`

	Size int64 `db:"size"` // of the received event; set by Exchange
}

// Try is one sending of an outbox row. Code is zero if no answer came.
type Try struct {
	OutboxID    int64  `db:"outbox_id" json:"-"`
	Destination string `db:"destination" json:"-"`
	At          Time   `db:"at" json:"at"`
	Code        int    `db:"code" json:"status_code"`
	Duration    int64  `db:"duration_ms" json:"duration_ms"`
	Error       string `db:"error" json:"error"`
}

// Outcome is a try, with the row as it should stand after it.
type Outcome struct {
	Try  Try
	Row  OutboxRow
	Hold Time // until when the destination asked to be left alone, if it did
}

// Claim says which of a destination's rows a worker wants.
type Claim struct {
	Destination string
	Limit       int
	After       int64 // only rows with a higher id
	Newest      bool  // in place of oldest first
	Early       bool  // rows that are not due yet, too
}

func enqueue(q querier, rows []OutboxRow) error {
	for batch := range slices.Chunk(rows, batchSize) {
		err := insert(q, `
			INSERT INTO hookmend_outbox (destination, event, body, receipt_id, series, created_at)
			VALUES (:destination, :event, :body, :receipt_id, :series, :created_at)`, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

// Exchange records outcomes and claims more rows, in one transaction. The rows come oldest first.
func (l *Ledger) Exchange(ctx context.Context, outcomes []Outcome, claim Claim, now Time) (rows []OutboxRow, err error) {
	order := "id"
	if claim.Newest {
		order = "id DESC"
	}
	err = l.write(ctx, func(q querier) error {
		if err := recordOutcomes(q, outcomes, now); err != nil || claim.Limit == 0 {
			return err
		}
		rows, err = all[OutboxRow](q, `
			WITH claimed AS MATERIALIZED (
				SELECT id FROM hookmend_outbox o
				WHERE state = 'unsent' AND destination = ? AND id > ? AND held_until <= ? AND (due_at <= ? OR woken OR ?)
					AND NOT EXISTS (SELECT 1 FROM hookmend_holds h WHERE h.destination = ? AND h.held_until > ?)
					AND (series = '' OR NOT EXISTS (SELECT 1 FROM hookmend_outbox
						WHERE state = 'unsent' AND series <> '' AND series = o.series AND id < o.id))
				ORDER BY `+order+` LIMIT ?`+l.onPostgres(` FOR UPDATE SKIP LOCKED`)+`)
			UPDATE hookmend_outbox SET held_until = ? WHERE id IN (SELECT id FROM claimed)
			RETURNING *, COALESCE((SELECT size FROM hookmend_events e WHERE e.id = receipt_id), 0) AS size`,
			claim.Destination, claim.After, now, now, claim.Early, claim.Destination, now, claim.Limit, now.Add(ClaimPeriod))
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b OutboxRow) int { return cmp.Compare(a.ID, b.ID) })
	return rows, nil
}

// recordOutcomes lets a success stand whoever holds the row now, and a failure only under its own claim.
func recordOutcomes(q querier, outcomes []Outcome, now Time) error {
	var (
		tries []Try
		sent  []int64
	)
	for _, o := range outcomes {
		var err error
		if tries = append(tries, o.Try); o.Row.State != Sent {
			err = recordFailure(q, o)
		} else if sent = append(sent, o.Row.ID); o.Row.Series != "" {
			err = dropSuperseded(q, o.Row)
		}
		if err != nil {
			return err
		}
	}
	if len(sent) > 0 {
		if err := q.exec(`UPDATE hookmend_outbox SET state = 'sent', tried_at = ? WHERE id IN (?)`, now, sent); err != nil {
			return err
		}
	}
	return insert(q, `
		INSERT INTO hookmend_tries (outbox_id, destination, at, code, duration_ms, error)
		VALUES (:outbox_id, :destination, :at, :code, :duration_ms, :error)`, tries)
}

func recordFailure(q querier, o Outcome) error {
	err := q.exec(`
		UPDATE hookmend_outbox SET state = ?, step = ?, due_at = ?, held_until = 0, tried_at = ?, woken = FALSE
		WHERE id = ? AND state = 'unsent' AND held_until = ?`, o.Row.State, o.Row.Step, o.Row.DueAt, o.Try.At, o.Row.ID, o.Row.HeldUntil)
	if err != nil || o.Hold == 0 {
		return err
	}
	return q.exec(`
		INSERT INTO hookmend_holds AS h (destination, held_until) VALUES (?, ?)
		ON CONFLICT (destination) DO UPDATE SET held_until = excluded.held_until WHERE h.held_until < excluded.held_until`, o.Row.Destination, o.Hold)
}

// dropSuperseded drops the dead letters before a sent row of a series. Retried, they would arrive out of order.
func dropSuperseded(q querier, row OutboxRow) error {
	ids, err := all[int64](q, `SELECT id FROM hookmend_outbox WHERE state = 'dead' AND destination = ? AND id < ? AND series = ?`,
		row.Destination, row.ID, row.Series)
	if len(ids) == 0 {
		return err
	}
	return execEach(q, ids, deleteOutboxRows...)
}

var deleteOutboxRows = []string{`DELETE FROM hookmend_tries WHERE outbox_id IN (?)`, `DELETE FROM hookmend_outbox WHERE id IN (?)`}

// Drop deletes outbox rows with their tries.
func (l *Ledger) Drop(ctx context.Context, ids []int64) error {
	for batch := range slices.Chunk(ids, batchSize) {
		if err := l.deleting(ctx, deleteOutboxRows...)(batch); err != nil {
			return err
		}
	}
	return nil
}

// Wake lets each of a destination's waiting rows go once before it is due.
func (l *Ledger) Wake(ctx context.Context, destination string, now Time) error {
	return l.single(ctx).exec(`
		UPDATE hookmend_outbox SET woken = TRUE WHERE id IN (
			SELECT id FROM hookmend_outbox WHERE state = 'unsent' AND destination = ? AND due_at > ? AND NOT woken`+
		l.onPostgres(` FOR UPDATE SKIP LOCKED`)+`)`, destination, now)
}

// Requeue starts the schedule again for those of these rows that have not been sent, and returns how many that was.
func (l *Ledger) Requeue(ctx context.Context, ids []int64) (requeued int, err error) {
	for batch := range slices.Chunk(ids, batchSize) {
		n, err := l.single(ctx).count(`
			UPDATE hookmend_outbox SET state = 'unsent', step = 0, due_at = 0, tried_at = 0 WHERE id IN (?) AND state <> 'sent'`, batch)
		if requeued += n; err != nil {
			return requeued, err
		}
	}
	return requeued, nil
}
