package state

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// DefaultDownAfter is how long a destination may fail before it counts as down. A deployment can pass in that time.
const DefaultDownAfter = 30 * time.Minute

// SaveDownAfter records a destination's down-after, for every replica and command.
func SaveDownAfter(ctx context.Context, l *ledger.Ledger, name string, downAfter time.Duration) error {
	return sqldb.Of(l).Single(ctx).Exec(`
		INSERT INTO hookmend_destination_settings (name, down_after_ms) VALUES (?, ?)
		ON CONFLICT (name) DO UPDATE SET down_after_ms = excluded.down_after_ms`, name, max(downAfter.Milliseconds(), 1))
}

// ReadDownAfter returns the down-after of every destination that a serve has had, by name.
func ReadDownAfter(ctx context.Context, l *ledger.Ledger) (map[string]time.Duration, error) {
	type setting struct {
		Name         string `db:"name"`
		Milliseconds int64  `db:"down_after_ms"`
	}
	settings, err := sqldb.All[setting](sqldb.Of(l).Read(ctx), `SELECT name, down_after_ms FROM hookmend_destination_settings`)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return nil, err
	}
	downAfter := make(map[string]time.Duration, len(settings))
	for _, s := range settings {
		downAfter[s.Name] = time.Duration(s.Milliseconds) * time.Millisecond
	}
	return downAfter, nil
}
