package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// A pass with a fast clock or a short --window records gaps for deliveries that GitHub still has. A later pass closes those gaps.

// forgetFutureReading drops coverage that lies in the future, so that the whole window is read again.
func forgetFutureReading(hook *ledger.Hook, now ledger.Time) {
	if isInTheFuture(max(hook.Reading.Coverage.To, hook.Reading.Accounted), now) {
		hook.Reading = ledger.Reading{}
	}
}

// forgetReadingOfFalseGaps drops the coverage of any blind gap that GitHub can still list, so that it is read and closed.
func forgetReadingOfFalseGaps(hook *ledger.Hook, gaps []ledger.BlindGap, edge ledger.Time) {
	covered := &hook.Reading.Coverage
	for _, gap := range gaps {
		if gap.DismissedAt == 0 && gap.To > edge {
			covered.From = max(covered.From, min(gap.To, covered.To))
		}
	}
}

// isFalselyExpired reports whether a delivery is marked as expired although GitHub can still redeliver it.
func (r rules) isFalselyExpired(d ledger.Delivery, now ledger.Time) bool {
	return d.Gap == ledger.Expired && d.FirstRead && d.FirstAt >= r.logCompleteFrom(now)
}

func closeGaps(record *hookRecord, ids []int64) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		err := sqldb.Of(record.ledger).Exec(record.ctx, `UPDATE hookmend_deliveries SET gap = '', gap_at = 0 WHERE id IN (?)`, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

// trimBlindGaps takes out of a hook's open blind gaps everything from a time on, because that has now been read.
func trimBlindGaps(record *hookRecord, gaps []ledger.BlindGap, readFrom ledger.Time) error {
	if !slices.ContainsFunc(gaps, func(g ledger.BlindGap) bool { return g.To > readFrom }) {
		return nil
	}
	return sqldb.Of(record.ledger).Write(record.ctx, func(q sqldb.Querier) error {
		err := q.Exec(`DELETE FROM hookmend_blind_gaps WHERE hook_id = ? AND dismissed_at = 0 AND from_at >= ?`, record.hook.ID, readFrom)
		if err != nil {
			return err
		}
		return q.Exec(`UPDATE hookmend_blind_gaps SET to_at = ? WHERE hook_id = ? AND dismissed_at = 0 AND to_at > ?`, readFrom, record.hook.ID, readFrom)
	})
}
