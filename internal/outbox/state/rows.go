package state

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// These must stay the same text as in the outbox's indexes in the migrations, or the indexes are not used.
const (
	// LaneOf is below zero for a row that waits for its turn in a series, zero for an untried row, and above zero for a retry.
	LaneOf = `(CASE WHEN woken THEN 1 ELSE due_at END)`
	// IsUnsent holds for a row that is neither sent nor a dead letter.
	IsUnsent = `state <> 'sent' AND state <> 'dead'`
)

// Rows is what a destination's outbox rows show of how it is doing.
type Rows struct {
	// FirstDue is when the first unsent row may go. It leaves out those that wait for their turn in a series.
	FirstDue ledger.Time `db:"first_due"`
	// HasRetries is true if an unsent row has failed.
	HasRetries bool `db:"has_retries"`
	// LastFinalAt is the time of the latest final answer.
	LastFinalAt ledger.Time `db:"-"`
}

// ReadRows looks at a destination's unsent rows, and at the final answers that it gave after a time.
func ReadRows(ctx context.Context, l *ledger.Ledger, name string, after ledger.Time) (Rows, error) {
	const lanes = `SELECT ` + LaneOf + ` FROM hookmend_outbox WHERE ` + IsUnsent + ` AND destination = ?`
	q := sqldb.Of(l).Read(ctx)
	rows, err := sqldb.First[Rows](q, `
		SELECT COALESCE((`+lanes+` AND `+LaneOf+` >= 0 ORDER BY `+LaneOf+` LIMIT 1), 0) AS first_due,
			(`+lanes+` AND `+LaneOf+` > 0 ORDER BY `+LaneOf+` LIMIT 1) IS NOT NULL AS has_retries`, name, name)
	if err != nil {
		return Rows{}, err
	}
	rows.LastFinalAt, err = sqldb.First[ledger.Time](q, `
		SELECT at FROM hookmend_outbox_skips
		WHERE at > ? AND reason = ? AND (SELECT destination FROM hookmend_outbox WHERE id = outbox_id) = ?
		ORDER BY at DESC LIMIT 1`, after, Final, name)
	if errors.Is(err, sqldb.ErrNewTable) {
		return rows, nil
	}
	return rows, err
}
