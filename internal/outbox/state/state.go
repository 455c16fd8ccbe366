// Package state is what all replicas know about each destination: whether it is paused or held, and how its latest tries went.
package state

import (
	"context"
	"errors"
	"log/slog"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Destination is how one destination is doing. A zero time means never, or not now.
type Destination struct {
	Name        string      `db:"name"`
	PausedSince ledger.Time `db:"paused_at"`
	// HeldUntil is the end of a wait that the destination asked for with Retry-After. It is zero once that has passed.
	HeldUntil ledger.Time `db:"held_until"`
	// LastSuccess is the time of the latest 2xx.
	LastSuccess ledger.Time `db:"succeeded_at"`
	// FailingSince is the first failure since anything got through. A final answer counts as getting through.
	FailingSince ledger.Time `db:"failing_since"`
	// The latest failure stays after a success.
	LastErrorAt ledger.Time `db:"failed_at"`
	LastError   string      `db:"error"`
	// LastAnswer is the start of that failure's body, as one redacted line.
	LastAnswer string `db:"answer"`
}

// Read returns, by name, every destination that has been relayed to, paused or held. It only reads.
func Read(ctx context.Context, l *ledger.Ledger, now ledger.Time) ([]Destination, error) {
	q := sqldb.Of(l).Read(ctx)
	destinations, err := sqldb.All[Destination](q, `
		SELECT n.name, COALESCE(h.held_until, 0) AS held_until, COALESCE(paused_at, 0) AS paused_at,
			COALESCE(succeeded_at, 0) AS succeeded_at, COALESCE(failing_since, 0) AS failing_since,
			COALESCE(failed_at, 0) AS failed_at, COALESCE(error, '') AS error, COALESCE(answer, '') AS answer
		FROM (SELECT name FROM hookmend_destinations UNION SELECT destination FROM hookmend_holds WHERE held_until > ?) n
		LEFT JOIN hookmend_destinations d ON d.name = n.name
		LEFT JOIN hookmend_holds h ON h.destination = n.name AND h.held_until > ?
		ORDER BY n.name`, now, now)
	if errors.Is(err, sqldb.ErrNewTable) {
		// Only the previous release has written to this ledger, and it keeps nothing but holds.
		return sqldb.All[Destination](q, `SELECT destination AS name, held_until FROM hookmend_holds WHERE held_until > ? ORDER BY destination`, now)
	}
	return destinations, err
}

// Pause stops every replica from sending to a destination, within a second. It reports false if that was paused already.
// It raises the ledger's format, because the previous release would go on sending.
func Pause(ctx context.Context, l *ledger.Ledger, log *slog.Logger, name string, now ledger.Time) (changed bool, err error) {
	db := sqldb.Of(l)
	if err := db.RequireNewFormat(ctx, log, "pausing a destination"); err != nil {
		return false, err
	}
	paused, err := db.Single(ctx).Count(`
		INSERT INTO hookmend_destinations AS d (name, paused_at) VALUES (?, ?)
		ON CONFLICT (name) DO UPDATE SET paused_at = excluded.paused_at WHERE d.paused_at = 0`, name, now)
	return paused > 0, err
}

// Resumed says what Resume found to lift.
type Resumed struct{ WasPaused, WasHeld bool }

// Resume lifts a destination's pause and its Retry-After hold. Every replica sends again within a second.
func Resume(ctx context.Context, l *ledger.Ledger, name string, now ledger.Time) (resumed Resumed, err error) {
	err = sqldb.Of(l).Write(ctx, func(q sqldb.Querier) error {
		pauses, err := q.Count(`UPDATE hookmend_destinations SET paused_at = 0 WHERE name = ? AND paused_at > 0`, name)
		if err != nil {
			return err
		}
		holds, err := q.Count(`DELETE FROM hookmend_holds WHERE destination = ? AND held_until > ?`, name, now)
		resumed = Resumed{WasPaused: pauses > 0, WasHeld: holds > 0}
		return err
	})
	return resumed, err
}
