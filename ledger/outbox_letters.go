package ledger

import (
	"context"
	"iter"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Backlog counts a destination's unsent rows and dead letters.
type Backlog struct {
	Destination string `db:"destination"`
	Depth       int    `db:"depth"`  // unsent rows
	Oldest      Time   `db:"oldest"` // when the oldest unsent row was created
	Dead        int    `db:"dead"`
}

// Backlogs returns the destinations that have unsent rows or dead letters, by name.
func (l *Ledger) Backlogs(ctx context.Context) ([]Backlog, error) {
	return sqldb.All[Backlog](l.db.Read(ctx), `
		SELECT destination, sum(depth) AS depth, max(oldest) AS oldest, sum(dead) AS dead FROM (
			SELECT destination, count(*) AS depth, min(created_at) AS oldest, 0 AS dead FROM hookmend_outbox WHERE state = 'unsent' GROUP BY destination
			UNION ALL
			SELECT destination, 0, 0, count(*) FROM hookmend_outbox WHERE state = 'dead' GROUP BY destination
		) parts GROUP BY destination ORDER BY destination`)
}

// Traffic sums up a destination's tries. Total and Longest are durations in milliseconds.
type Traffic struct {
	Destination string `db:"destination"`
	Tries       int    `db:"tries"`
	Failures    int    `db:"failures"`
	Total       int64  `db:"total_ms"`
	Longest     int64  `db:"longest_ms"`
}

// Traffic returns the tries since a time, by destination.
func (l *Ledger) Traffic(ctx context.Context, since Time) ([]Traffic, error) {
	return sqldb.All[Traffic](l.db.Read(ctx), `
		SELECT destination, count(*) AS tries, count(*) FILTER (WHERE code NOT BETWEEN 200 AND 299) AS failures,
			sum(duration_ms) AS total_ms, max(duration_ms) AS longest_ms
		FROM hookmend_tries WHERE at >= ? GROUP BY destination`, since)
}

// Letter is an outbox row as people see it, without its body.
type Letter struct {
	ID          int64       `db:"id" json:"id,string"`
	Destination string      `db:"destination" json:"destination"`
	Event       string      `db:"event" json:"event"`
	EventID     string      `db:"event_id" json:"event_id"`
	GUID        string      `db:"guid" json:"guid"` // empty unless it forwards a received event
	State       OutboxState `db:"state" json:"state"`
	CreatedAt   Time        `db:"created_at" json:"created_at"`
	DueAt       Time        `db:"due_at" json:"due_at"`
	LastError   string      `db:"last_error" json:"last_error"`
}

const selectLetters = `
	SELECT id, destination, event, event_id, state, created_at, CASE WHEN state = 'unsent' AND due_at > 0 THEN due_at ELSE 0 END AS due_at,
		COALESCE((SELECT guid FROM hookmend_events WHERE id = o.receipt_id), '') AS guid,
		COALESCE((SELECT error FROM hookmend_tries WHERE outbox_id = o.id ORDER BY at DESC LIMIT 1), '') AS last_error
	FROM hookmend_outbox o `

// DeadLetters yields a destination's dead letters in batches, oldest first.
func (l *Ledger) DeadLetters(ctx context.Context, destination string) iter.Seq2[[]Letter, error] {
	return inBatches(func(last Letter) ([]Letter, error) {
		return sqldb.All[Letter](l.db.Read(ctx), selectLetters+`WHERE state = 'dead' AND destination = ? AND id > ? ORDER BY id LIMIT ?`,
			destination, last.ID, sqldb.BatchSize)
	})
}

// Letter returns one outbox row, or the zero Letter.
func (l *Ledger) Letter(ctx context.Context, id int64) (Letter, error) {
	return sqldb.First[Letter](l.db.Read(ctx), selectLetters+`WHERE id = ?`, id)
}

// Forwards returns the outbox rows of a received event.
func (l *Ledger) Forwards(ctx context.Context, receiptID int64) ([]Letter, error) {
	return sqldb.All[Letter](l.db.Read(ctx), selectLetters+`WHERE receipt_id > 0 AND receipt_id = ? ORDER BY id`, receiptID)
}

// Tries returns the tries of an outbox row, oldest first.
func (l *Ledger) Tries(ctx context.Context, outboxID int64) ([]Try, error) {
	return sqldb.All[Try](l.db.Read(ctx), `
		SELECT outbox_id, destination, at, code, duration_ms, error FROM hookmend_tries WHERE outbox_id = ? ORDER BY at`, outboxID)
}

// SkipOf returns why an outbox row was skipped, or the zero Skip if it was not.
func (l *Ledger) SkipOf(ctx context.Context, outboxID int64) (Skip, error) {
	return sqldb.First[Skip](l.db.Read(ctx), `
		SELECT id AS outbox_id, skip_reason AS reason, skipped_for AS later_guid, skip_code AS code, skipped_at AS at
		FROM hookmend_outbox WHERE id = ? AND skip_reason <> ''`, outboxID)
}
