package twins

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Earlier returns the earlier twin of each event in a batch that has one, by the id of the later event.
func Earlier(ctx context.Context, l *ledger.Ledger, events []ledger.Event) (map[int64]Stored, error) {
	var ids []int64
	for _, e := range events {
		if source.Of(e.Event, e.Action) != nil {
			ids = append(ids, e.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	type pair struct {
		Stored
		LaterID int64 `db:"later_id"`
	}
	pairs, err := sqldb.All[pair](sqldb.Of(l).Read(ctx), `
		SELECT later_id, earlier_id AS id, COALESCE((SELECT guid FROM hookmend_events WHERE id = earlier_id), '') AS guid FROM (
			SELECT event_id AS later_id, original_id AS earlier_id FROM hookmend_rebuilt_events WHERE event_id IN (?)
			UNION ALL
			SELECT original_id, event_id FROM hookmend_rebuilt_events WHERE original_id > 0 AND original_id IN (?)
		) AS pairs WHERE earlier_id BETWEEN 1 AND later_id`, ids, ids)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return nil, err
	}
	earlier := make(map[int64]Stored, len(pairs))
	for _, p := range pairs {
		earlier[p.LaterID] = p.Stored
	}
	return earlier, nil
}
