package ledger

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
)

// Twin names the earlier of two events that announce the same thing.
type Twin struct {
	ID   int64  `db:"id"`
	GUID string `db:"guid"`
}

// EarlierTwins returns the earlier twin of each event in a batch that has one, by the id of the later event.
func (l *Ledger) EarlierTwins(ctx context.Context, events []Event) (map[int64]Twin, error) {
	var ids []int64
	for _, e := range events {
		if subject.IsAudited(e.Event, e.Action) {
			ids = append(ids, e.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	type pair struct {
		Twin
		LaterID int64 `db:"later_id"`
	}
	pairs, err := sqldb.All[pair](l.db.Read(ctx), `
		SELECT later_id, earlier_id AS id, COALESCE((SELECT guid FROM hookmend_events WHERE id = earlier_id), '') AS guid FROM (
			SELECT event_id AS later_id, original_id AS earlier_id FROM hookmend_rebuilt_events WHERE event_id IN (?)
			UNION ALL
			SELECT original_id, event_id FROM hookmend_rebuilt_events WHERE original_id > 0 AND original_id IN (?)
		) AS pairs WHERE earlier_id BETWEEN 1 AND later_id`, ids, ids)
	earlier := make(map[int64]Twin, len(pairs))
	for _, p := range pairs {
		earlier[p.LaterID] = p.Twin
	}
	return earlier, err
}
