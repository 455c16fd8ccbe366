// Package unsettled counts a ledger's unsettled deliveries in SQL, in groups that differ only in age.
// A caller can then judge one delivery for a whole group.
package unsettled

import (
	"context"
	"iter"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// shape is what the deliveries of a group share, as one string that is never taken apart.
// It and hook_id + 0 must stay the expressions of the index hookmend_deliveries_shape, or the index is not used.
const shape = `substr(
	CASE WHEN dismissed_at > 0 THEN 'd' ELSE '-' END ||
	CASE WHEN ok_at > 0 THEN 'o' ELSE '-' END ||
	CASE WHEN missing THEN 'm' ELSE '-' END ||
	CASE WHEN first_read THEN 'f' ELSE '-' END ||
	CASE WHEN reopened_at > 0 THEN 'r' ELSE '-' END ||
	CASE WHEN attempt_id = first_id THEN '1' ELSE '-' END ||
	CAST(redeliveries AS TEXT) || '/' || gap || '/' || event || '/' || action || '/' || cause, 1, 500)`

// Group is the unsettled deliveries of one hook that have the same shape.
type Group struct {
	// Delivery is one of them. Only its id and the columns that make up the shape are filled in.
	ledger.Delivery
	Span
	Shape string `db:"shape"`
}

// Span is a number of deliveries, with the earliest and the latest of their first attempts.
type Span struct {
	Count  int         `db:"count"`
	Oldest ledger.Time `db:"oldest"`
	Newest ledger.Time `db:"newest"`
}

const selectGroups = `
	SELECT g.shape, g.count, g.oldest, g.newest, d.id, d.hook_id, d.dismissed_at, d.ok_at, d.missing, d.first_read,
		d.reopened_at, d.attempt_id, d.first_id, d.redeliveries, d.gap, d.event, d.action, d.cause
	FROM (
		SELECT ` + shape + ` AS shape, count(*) AS count, min(first_at) AS oldest, max(first_at) AS newest, min(id) AS sample_id
		FROM hookmend_deliveries WHERE settled_at = 0 GROUP BY hook_id + 0, ` + shape + `
	) g JOIN hookmend_deliveries d ON d.id = g.sample_id`

// Groups returns the groups of every hook, by the hook's id.
func Groups(ctx context.Context, l *ledger.Ledger) (map[int64][]Group, error) {
	groups, err := sqldb.All[Group](sqldb.Of(l).Read(ctx), selectGroups)
	if err != nil {
		return nil, err
	}
	byHook := map[int64][]Group{}
	for _, g := range groups {
		byHook[g.HookID] = append(byHook[g.HookID], g)
	}
	return byHook, nil
}

const inGroup = ` FROM hookmend_deliveries WHERE settled_at = 0 AND hook_id + 0 = ? AND ` + shape + ` = ?`

const selectBetween = `SELECT count(*) AS count, COALESCE(min(first_at), 0) AS oldest` + inGroup + ` AND first_at BETWEEN ? AND ?`

// Between counts the deliveries of a group that were first attempted from one time to another, both included.
// It also returns the earliest of their first attempts.
func (g Group) Between(ctx context.Context, l *ledger.Ledger, from, to ledger.Time) (count int, oldest ledger.Time, err error) {
	if from <= g.Oldest && g.Newest <= to {
		return g.Count, g.Oldest, nil
	}
	span, err := sqldb.First[Span](sqldb.Of(l).Read(ctx), selectBetween, g.HookID, g.Shape, from, to)
	return span.Count, span.Oldest, err
}

// Members yields the deliveries of a group in batches, with all their columns.
func (g Group) Members(ctx context.Context, l *ledger.Ledger) iter.Seq2[[]ledger.Delivery, error] {
	return func(yield func([]ledger.Delivery, error) bool) {
		guids, err := sqldb.All[string](sqldb.Of(l).Read(ctx), `SELECT guid`+inGroup, g.HookID, g.Shape)
		if err != nil {
			yield(nil, err)
			return
		}
		for batch := range slices.Chunk(guids, sqldb.BatchSize) {
			members, err := l.HookDeliveries(ctx, g.HookID, batch)
			if !yield(members, err) || err != nil {
				return
			}
		}
	}
}
