package ledger

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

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
	Body        string      `db:"body"` // empty where ReceiptID names the event to send, except for a catch-up
	EventID     string      `db:"event_id"`
	ReceiptID   int64       `db:"receipt_id"`
	Series      string      `db:"series"` // rows of one series are sent in order
	CreatedAt   Time        `db:"created_at"`
	State       OutboxState `db:"state"`
	Step        int         `db:"step"` // how many of the schedule's waits it has used
	DueAt       Time        `db:"due_at"`
	HeldUntil   Time        `db:"held_until"` // when its claim ends
	TriedAt     Time        `db:"tried_at"`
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

// enqueue adds rows to the outbox. If the first has an EventID, all must. Otherwise the database gives each a random one.
func enqueue(q sqldb.Querier, rows []OutboxRow) error {
	columns := []string{"destination", "event", "body", "receipt_id", "series", "created_at"}
	if len(rows) > 0 && rows[0].EventID != "" {
		columns = append(columns, "event_id")
	}
	insert := `INSERT INTO hookmend_outbox (` + strings.Join(columns, ", ") + `) VALUES (:` + strings.Join(columns, ", :") + `)`
	for batch := range slices.Chunk(rows, sqldb.BatchSize) {
		if err := sqldb.Insert(q, insert, batch); err != nil {
			return err
		}
	}
	return nil
}

// SkipReason is why an outbox row is finished without a 2xx.
type SkipReason string

// The reasons to skip a row.
const (
	// SkipSuperseded rows were withheld, because the destination had taken a later event.
	SkipSuperseded SkipReason = "superseded"
	// SkipFinal rows got an answer that the operator has named as meaning "seen, do not repeat".
	SkipFinal SkipReason = "final"
	// SkipTwin rows were withheld, because the destination gets the same event under another GUID. One of the two is rebuilt.
	SkipTwin SkipReason = "twin"
)

// Skip is an outbox row that is finished without a 2xx. The row's own state is Sent.
type Skip struct {
	OutboxID  int64      `db:"outbox_id"`
	Reason    SkipReason `db:"reason"`
	LaterGUID string     `db:"later_guid"` // the event that superseded it, or its twin
	Code      int        `db:"code"`       // the final answer, or zero for a timeout
	At        Time       `db:"at"`
}

// skipRows finishes rows without a 2xx. A row that already has a reason keeps it. The caller rejudges their events' deliveries.
func skipRows(q sqldb.Querier, skips ...Skip) error {
	for _, skip := range skips {
		err := q.Exec(`
			UPDATE hookmend_outbox SET state = 'sent', tried_at = ?, skip_reason = ?, skipped_for = ?, skip_code = ?, skipped_at = ?
			WHERE id = ? AND skip_reason = ''`, skip.At, skip.Reason, skip.LaterGUID, skip.Code, skip.At, skip.OutboxID)
		if err != nil {
			return err
		}
	}
	return nil
}

// resendPrefix starts the event_id of a row that an operator asked to have sent again. Such a row goes even if it is stale.
const resendPrefix = "resend-"

// NewResendID returns the event_id for a row that an operator asked to have sent again.
func NewResendID() string { return resendPrefix + strings.ToLower(rand.Text()) }

// Drop deletes outbox rows with their tries.
func (l *Ledger) Drop(ctx context.Context, ids []int64) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		if err := l.deletingOutboxRows(ctx)(batch); err != nil {
			return err
		}
	}
	return nil
}

// Requeue starts the schedule again for those of these rows that have not been sent, and returns how many that was.
func (l *Ledger) Requeue(ctx context.Context, ids []int64) (requeued int, err error) {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		var changed int
		err := l.db.Write(ctx, func(q sqldb.Querier) (err error) {
			changed, err = changeOutboxRows(q, `
				UPDATE hookmend_outbox SET state = 'unsent', step = 0, due_at = 0, tried_at = 0 WHERE id IN (?) AND state <> 'sent'`, batch)
			return err
		})
		if err != nil {
			return requeued, err
		}
		requeued += changed
	}
	return requeued, nil
}

// changeOutboxRows runs an UPDATE or a DELETE on a batch of ids, and rejudges the deliveries whose events those rows forward.
func changeOutboxRows(q sqldb.Querier, statement string, ids []int64) (changed int, err error) {
	eventIDs, err := sqldb.All[int64](q, statement+` RETURNING receipt_id`, ids)
	if err != nil {
		return 0, err
	}
	changed = len(eventIDs)
	return changed, rejudgeForwards(q, slices.DeleteFunc(eventIDs, func(id int64) bool { return id == 0 }))
}

const sentBefore = `
	SELECT o.id FROM hookmend_tries t JOIN hookmend_outbox o ON o.id = t.outbox_id
	WHERE t.at < ? AND t.code BETWEEN 200 AND 299 AND o.state = 'sent'`

// deletingOutboxRows returns a function that deletes a batch of rows with their tries.
func (l *Ledger) deletingOutboxRows(ctx context.Context) func(ids []int64) error {
	return func(ids []int64) error {
		return l.db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error { return deleteOutboxRows(q, ids) })
	}
}

func deleteOutboxRows(q sqldb.Querier, ids []int64) error {
	if err := q.Exec(`DELETE FROM hookmend_tries WHERE outbox_id IN (?)`, ids); err != nil {
		return err
	}
	_, err := changeOutboxRows(q, `DELETE FROM hookmend_outbox WHERE id IN (?)`, ids)
	return err
}

// PruneOutbox deletes every row that was sent or skipped before a time, with its tries.
func (l *Ledger) PruneOutbox(ctx context.Context, before Time) error {
	err := l.prune(ctx, l.deletingOutboxRows(ctx), `SELECT id FROM hookmend_outbox WHERE skipped_at > 0 AND skipped_at < ?`, before)
	if err != nil {
		return err
	}
	return l.prune(ctx, l.deletingOutboxRows(ctx), sentBefore, before)
}

// PruneAlertMessages deletes the alert messages that a receiver's runs sent before a time.
// Runs without a named receiver share their channels with serve, whose messages about dead letters they leave.
func (l *Ledger) PruneAlertMessages(ctx context.Context, receiver string, before Time) error {
	query := sentBefore + ` AND o.destination IN (?)`
	if receiver == "" {
		query += ` AND o.event <> 'alert.dead_letters'`
	}
	return l.prune(ctx, l.deletingOutboxRows(ctx), query, before, AlertChannels(receiver))
}
