package facts

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// CountOpenGaps returns the number of unlogged gaps of each hook that has any, by the hook's id in the ledger.
func CountOpenGaps(ctx context.Context, l *ledger.Ledger, dismissedBefore ledger.Time) (map[int64]int, error) {
	type row struct {
		HookID int64 `db:"hook_id"`
		Gaps   int   `db:"gaps"`
	}
	// Naming the hooks lets the index on (hook_id, status) pass over all other facts.
	rows, err := sqldb.All[row](sqldb.Of(l).Read(ctx), `
		SELECT h.id AS hook_id, (
			SELECT COUNT(*) FROM hookmend_facts f
			WHERE f.hook_id = h.id AND f.status = ? AND f.dismissed_at = 0 AND f.happened_at >= ?) AS gaps
		FROM hookmend_hooks h`, Missing, dismissedBefore)
	if errors.Is(err, sqldb.ErrNewTable) {
		return nil, nil
	}
	counts := map[int64]int{}
	for _, r := range rows {
		if r.Gaps > 0 {
			counts[r.HookID] = r.Gaps
		}
	}
	return counts, err
}
