// Package runs keeps track of when each named receiver last ran.
package runs

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Run is the last run of a named receiver. Its times are zero until a run has ended, or succeeded.
type Run struct {
	Name        string      `db:"name"`
	ConfigFile  string      `db:"config_file"`
	EndedAt     ledger.Time `db:"ended_at"`
	SucceededAt ledger.Time `db:"succeeded_at"`
}

// Record records the end of a run of a named receiver.
// With no SucceededAt, the time of the last success is kept.
func Record(ctx context.Context, l *ledger.Ledger, receiverName string, run ledger.LastRun) error {
	return sqldb.Of(l).Exec(ctx, `
		INSERT INTO hookmend_receivers AS r (name, ended_at, succeeded_at) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE
		SET ended_at = excluded.ended_at, succeeded_at = COALESCE(NULLIF(excluded.succeeded_at, 0), r.succeeded_at)`,
		receiverName, run.EndedAt, run.SucceededAt)
}

// ByReceiver returns the last run of each named receiver, by name.
func ByReceiver(ctx context.Context, l *ledger.Ledger) ([]Run, error) {
	return sqldb.All[Run](sqldb.Of(l).Read(ctx), `
		SELECT name, config_file, ended_at, succeeded_at FROM hookmend_receivers ORDER BY name`)
}
