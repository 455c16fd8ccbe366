package view

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// UnsentShown is the most waiting rows that are listed for one destination.
const UnsentShown = 50

// Unsent is the result of ReadUnsent.
type Unsent struct {
	Rows  []UnsentRow `json:"unsent"`
	Total int         `json:"total"` // with those that are not listed
}

// UnsentRow is a waiting row, with what keeps it from going besides its own schedule.
type UnsentRow struct {
	ledger.Letter
	Paused    bool        `db:"-" json:"paused,omitempty"`
	HeldUntil ledger.Time `db:"-" json:"held_until,omitzero"`
	// AwaitsTurn is true if an earlier row of its subject or series is unsent.
	AwaitsTurn bool `db:"awaits_turn" json:"awaits_turn,omitempty"`
}

// ReadUnsent lists the oldest waiting rows of each destination.
func ReadUnsent(ctx context.Context, l *ledger.Ledger) (Unsent, error) {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return Unsent{}, err
	}
	healthOf, err := HealthOfDestinations(ctx, l, backlogs, ledger.Now())
	if err != nil {
		return Unsent{}, err
	}
	unsent := Unsent{Rows: []UnsentRow{}}
	for _, backlog := range backlogs {
		unsent.Total += backlog.Depth
		rows, err := OldestUnsent(ctx, l, backlog.Destination)
		if err != nil {
			return Unsent{}, err
		}
		h := healthOf[backlog.Destination]
		for _, row := range rows {
			row.Paused = h.PausedSince > 0
			row.HeldUntil = h.HeldUntil
			unsent.Rows = append(unsent.Rows, row)
		}
	}
	return unsent, nil
}

// OldestUnsent lists the oldest waiting rows of one destination.
func OldestUnsent(ctx context.Context, l *ledger.Ledger, destination string) ([]UnsentRow, error) {
	return sqldb.All[UnsentRow](sqldb.Of(l).Read(ctx), `
		SELECT id, destination, event, event_id, state, created_at, CASE WHEN due_at > 0 THEN due_at ELSE 0 END AS due_at,
			due_at < 0 AS awaits_turn,
			COALESCE((SELECT guid FROM hookmend_events WHERE id = o.receipt_id), '') AS guid,
			COALESCE((SELECT error FROM hookmend_tries WHERE outbox_id = o.id ORDER BY at DESC LIMIT 1), '') AS last_error
		FROM hookmend_outbox o WHERE state = 'unsent' AND destination = ? ORDER BY id LIMIT ?`, destination, UnsentShown)
}
