package ledger

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// LastRun is what is kept of the runs of reconcile.
type LastRun struct {
	EndedAt     Time `db:"ended_at"`
	SucceededAt Time `db:"succeeded_at"`
	QuotaLeft   int  `db:"quota_left"` // -1 where GitHub states none
}

// LastRun returns what the runs so far have recorded.
func (l *Ledger) LastRun(ctx context.Context) (LastRun, error) {
	return sqldb.First[LastRun](l.db.Read(ctx), `SELECT ended_at, succeeded_at, quota_left FROM hookmend_runs`)
}

// RecordRun records the end of a run. With no SucceededAt, the time of the last success is kept.
func (l *Ledger) RecordRun(ctx context.Context, run LastRun) error {
	return l.db.Single(ctx).Exec(`
		UPDATE hookmend_runs SET ended_at = ?, quota_left = ?, succeeded_at = COALESCE(NULLIF(CAST(? AS BIGINT), 0), succeeded_at)`,
		run.EndedAt, run.QuotaLeft, run.SucceededAt)
}
