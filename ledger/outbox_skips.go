package ledger

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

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

// RecordSkips stores why rows were skipped. A row that already has a reason keeps it.
func RecordSkips(q sqldb.Querier, skips ...Skip) error {
	for _, skip := range skips {
		err := q.Exec(`UPDATE hookmend_outbox SET skip_reason = ?, skipped_for = ?, skip_code = ?, skipped_at = ? WHERE id = ? AND skip_reason = ''`,
			skip.Reason, skip.LaterGUID, skip.Code, skip.At, skip.OutboxID)
		if err != nil {
			return err
		}
	}
	return nil
}

// SkipOf returns why an outbox row was skipped, or the zero Skip if it was not.
func (l *Ledger) SkipOf(ctx context.Context, outboxID int64) (Skip, error) {
	skip, err := sqldb.First[Skip](l.db.Read(ctx), `
		SELECT id AS outbox_id, skip_reason AS reason, skipped_for AS later_guid, skip_code AS code, skipped_at AS at
		FROM hookmend_outbox WHERE id = ? AND skip_reason <> ''`, outboxID)
	return skip, err
}

// ResendPrefix starts the event_id of a row that an operator asked to have sent again. Such a row is never withheld.
const ResendPrefix = "resend-"

// NewResendID returns the event_id for a row that an operator asked to have sent again.
func NewResendID() string { return ResendPrefix + strings.ToLower(rand.Text()) }
