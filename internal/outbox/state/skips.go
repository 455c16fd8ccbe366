package state

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Reason is why an outbox row is finished without a 2xx.
type Reason string

// The reasons to skip a row.
const (
	// Superseded rows were withheld, because the destination had taken a later event.
	Superseded Reason = "superseded"
	// Final rows got an answer that the operator has named as meaning "seen, do not repeat".
	Final Reason = "final"
	// Twin rows were withheld, because the destination gets the same event under another GUID. One of the two is rebuilt.
	Twin Reason = "twin"
)

// Skip is an outbox row that is finished without a 2xx. The row's own state is ledger.Sent.
type Skip struct {
	OutboxID  int64       `db:"outbox_id"`
	Reason    Reason      `db:"reason"`
	LaterGUID string      `db:"later_guid"` // the event that superseded it, or its twin
	Code      int         `db:"code"`       // the final answer, or zero for a timeout
	At        ledger.Time `db:"at"`
}

// RecordSkips stores why rows were skipped. A row that already has a reason keeps it.
func RecordSkips(q sqldb.Querier, skips ...Skip) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_outbox_skips (outbox_id, reason, later_guid, code, at) VALUES (:outbox_id, :reason, :later_guid, :code, :at)
		ON CONFLICT DO NOTHING`, skips)
}

// SkipOf returns why an outbox row was skipped, or the zero Skip if it was not.
func SkipOf(ctx context.Context, l *ledger.Ledger, outboxID int64) (Skip, error) {
	skip, err := sqldb.First[Skip](sqldb.Of(l).Read(ctx), `
		SELECT outbox_id, reason, later_guid, code, at FROM hookmend_outbox_skips WHERE outbox_id = ?`, outboxID)
	if errors.Is(err, sqldb.ErrNewTable) {
		return Skip{}, nil
	}
	return skip, err
}

// ResendPrefix starts the event_id of a row that an operator asked to have sent again. Such a row is never withheld.
const ResendPrefix = "resend-"

// NewResendID returns the event_id for a row that an operator asked to have sent again.
func NewResendID() string { return ResendPrefix + strings.ToLower(rand.Text()) }
