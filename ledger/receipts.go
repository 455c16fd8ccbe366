package ledger

import (
	"context"
	"strconv"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// Source is how a receiver tells hooks apart: by the hook's id, or for an App's hook by the App's.
type Source string

// SourceOf returns the source of the hook with this kind and GitHubID.
func SourceOf(kind HookKind, githubID int64) Source {
	if kind == AppHook {
		return Source("app:" + strconv.FormatInt(githubID, 10))
	}
	return Source("hook:" + strconv.FormatInt(githubID, 10))
}

// FirstReceipt is when the oldest receipt from a source was written, or zero.
func (l *Ledger) FirstReceipt(ctx context.Context, source Source) (Time, error) {
	return sqldb.First[Time](l.db.Read(ctx), `SELECT received_at FROM hookmend_events WHERE source = ? ORDER BY received_at LIMIT 1`, source)
}

// Receipts returns those of a batch of GUIDs that were received from a source.
func (l *Ledger) Receipts(ctx context.Context, source Source, guids []string) ([]string, error) {
	// The || '' keeps both planners on the index of GUIDs.
	return sqldb.All[string](l.db.Read(ctx), `SELECT guid FROM hookmend_events WHERE guid IN (?) AND source || '' = ?`, guids, source)
}
