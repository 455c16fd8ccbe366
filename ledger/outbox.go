package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/base/sqldb"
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
	Series      string      `db:"series"` // rows of one series are sent in order
	CreatedAt   Time        `db:"created_at"`
	State       OutboxState `db:"state"`
	Step        int         `db:"step"` // how many of the schedule's waits it has used
	DueAt       Time        `db:"due_at"`
	Woken       bool        `db:"woken"`      // it may go once before it is due
	HeldUntil   Time        `db:"held_until"` // when its claim ends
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
	Hold Time // the end of the pause that the destination asked for, or zero
}

// Claim says which of a destination's rows a worker wants.
type Claim struct {
	Destination string
	Limit       int
	After       int64 // only rows with a higher id
	Newest      bool  // take the newest rows, not the oldest
	Early       bool  // also take rows that are not due yet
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

const outboxColumns = `id, destination, event, body, event_id, receipt_id, series, created_at, state, step, due_at, woken, held_until, tried_at`

// Exchange records outcomes and claims more rows, in one transaction. The rows come oldest first.
// It serves programs that relay the outbox themselves. It knows nothing of pauses, subjects or superseded events.
func (l *Ledger) Exchange(ctx context.Context, outcomes []Outcome, claim Claim, now Time) (rows []OutboxRow, err error) {
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := recordOutcomes(q, outcomes, now); err != nil {
			return err
		}
		rows, err = l.claimRows(q, claim, now)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b OutboxRow) int { return cmp.Compare(a.ID, b.ID) })
	return rows, nil
}

// claimRows takes rows that are due and unclaimed. It takes none while the destination has asked for a pause,
// and of a series only the oldest unsent row.
func (l *Ledger) claimRows(q sqldb.Querier, claim Claim, now Time) ([]OutboxRow, error) {
	if claim.Limit == 0 {
		return nil, nil
	}
	order := "id"
	if claim.Newest {
		order = "id DESC"
	}
	return sqldb.All[OutboxRow](q, `
		WITH claimed AS MATERIALIZED (
			SELECT id FROM hookmend_outbox o
			WHERE state = 'unsent' AND destination = ? AND id > ? AND held_until <= ? AND (due_at <= ? OR woken OR ?)
				AND NOT EXISTS (SELECT 1 FROM hookmend_destinations h WHERE h.name = ? AND h.held_until > ?)
				AND (series = '' OR NOT EXISTS (SELECT 1 FROM hookmend_outbox
					WHERE state = 'unsent' AND series <> '' AND series = o.series AND id < o.id))
			ORDER BY `+order+` LIMIT ?`+l.db.OnPostgres(` FOR UPDATE SKIP LOCKED`)+`)
		UPDATE hookmend_outbox SET held_until = ? WHERE id IN (SELECT id FROM claimed)
		RETURNING `+outboxColumns+`, COALESCE((SELECT size FROM hookmend_events e WHERE e.id = receipt_id), 0) AS size`,
		claim.Destination, claim.After, now, now, claim.Early, claim.Destination, now, claim.Limit, now.Add(ClaimPeriod))
}

// recordOutcomes stores every try. A success marks its row as sent, even if another worker has claimed it since.
// A failure changes its row only while the claim under which it was tried still stands.
func recordOutcomes(q sqldb.Querier, outcomes []Outcome, now Time) error {
	var (
		tries []Try
		sent  []int64
	)
	for _, o := range outcomes {
		tries = append(tries, o.Try)
		if o.Row.State != Sent {
			if err := recordFailure(q, o); err != nil {
				return err
			}
			continue
		}
		sent = append(sent, o.Row.ID)
		if o.Row.Series != "" {
			if err := dropEarlierDeadLetters(q, o.Row); err != nil {
				return err
			}
		}
	}
	if len(sent) > 0 {
		if err := q.Exec(`UPDATE hookmend_outbox SET state = 'sent', tried_at = ? WHERE id IN (?)`, now, sent); err != nil {
			return err
		}
	}
	return sqldb.Insert(q, `
		INSERT INTO hookmend_tries (outbox_id, destination, at, code, duration_ms, error)
		VALUES (:outbox_id, :destination, :at, :code, :duration_ms, :error)`, tries)
}

// recordFailure reschedules a row, and extends its destination's pause if the answer asked for one.
func recordFailure(q sqldb.Querier, o Outcome) error {
	err := q.Exec(`
		UPDATE hookmend_outbox SET state = ?, step = ?, due_at = ?, held_until = 0, tried_at = ?, woken = FALSE
		WHERE id = ? AND state = 'unsent' AND held_until = ?`,
		o.Row.State, o.Row.Step, o.Row.DueAt, o.Try.At, o.Row.ID, o.Row.HeldUntil)
	if err != nil || o.Hold == 0 {
		return err
	}
	return q.Exec(`
		INSERT INTO hookmend_destinations AS h (name, held_until) VALUES (?, ?)
		ON CONFLICT (name) DO UPDATE SET held_until = excluded.held_until WHERE h.held_until < excluded.held_until`,
		o.Row.Destination, o.Hold)
}

// dropEarlierDeadLetters deletes the dead letters that come before a sent row in its series.
// If someone retried them, they would arrive out of order. A received event's dead letter always stays.
func dropEarlierDeadLetters(q sqldb.Querier, row OutboxRow) error {
	ids, err := sqldb.All[int64](q, `SELECT id FROM hookmend_outbox WHERE state = 'dead' AND destination = ? AND id < ? AND series = ? AND receipt_id = 0`,
		row.Destination, row.ID, row.Series)
	if len(ids) == 0 {
		return err
	}
	return q.ExecEach(ids, outboxDeletions()...)
}

// Drop deletes outbox rows with their tries.
func (l *Ledger) Drop(ctx context.Context, ids []int64) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		if err := l.deleting(ctx, outboxDeletions()...)(batch); err != nil {
			return err
		}
	}
	return nil
}

// Wake lets each of a destination's waiting rows go once before it is due.
func (l *Ledger) Wake(ctx context.Context, destination string, now Time) error {
	return l.db.Single(ctx).Exec(`
		UPDATE hookmend_outbox SET woken = TRUE WHERE id IN (
			SELECT id FROM hookmend_outbox WHERE state = 'unsent' AND destination = ? AND due_at > ? AND NOT woken`+
		l.db.OnPostgres(` FOR UPDATE SKIP LOCKED`)+`)`, destination, now)
}

// Requeue starts the schedule again for those of these rows that have not been sent, and returns how many that was.
func (l *Ledger) Requeue(ctx context.Context, ids []int64) (requeued int, err error) {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		n, err := l.db.Single(ctx).Count(`
			UPDATE hookmend_outbox SET state = 'unsent', step = 0, due_at = 0, tried_at = 0 WHERE id IN (?) AND state <> 'sent'`, batch)
		requeued += n
		if err != nil {
			return requeued, err
		}
	}
	return requeued, nil
}

const sentBefore = `
	SELECT o.id FROM hookmend_tries t JOIN hookmend_outbox o ON o.id = t.outbox_id
	WHERE t.at < ? AND t.code BETWEEN 200 AND 299 AND o.state = 'sent'`

// outboxDeletions returns the statements that delete outbox rows with their tries. Each takes the rows' ids.
func outboxDeletions() []string {
	return []string{`DELETE FROM hookmend_tries WHERE outbox_id IN (?)`, `DELETE FROM hookmend_outbox WHERE id IN (?)`}
}

func (l *Ledger) deletingOutboxRows(ctx context.Context) func(ids []int64) error {
	return l.deleting(ctx, outboxDeletions()...)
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
	return l.prune(ctx, l.deletingOutboxRows(ctx), query, before, channel.Names(receiver))
}
