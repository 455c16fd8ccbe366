package ledger

import (
	"cmp"
	"context"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// A push that has arrived is owed again once older pushes are forced after it, since those put the receiver on an old commit.

// CauseUndone is the Cause of a push that is owed again.
const CauseUndone = "older pushes were sent after it"

// IsOwedAgain reports whether the delivery has to arrive once more. Its earlier 2xx and its receipt no longer count.
func (d Delivery) IsOwedAgain() bool { return d.SettledAt == 0 && d.Cause == CauseUndone }

// OweAgain makes pending a push that has arrived. Unlike Reopen, it leaves the marks alone, so what the push has withheld stays withheld.
func (l *Ledger) OweAgain(ctx context.Context, d Delivery) error {
	return l.changeDeliveries(ctx, []int64{d.ID}, `
		reopened_at = last_at, settled_at = 0, proof = '', ok_at = 0, cause = ?, requests = 0, refusals = 0, requested_at = 0,
		gap = '', gap_at = 0, superseded_by = '', withheld_at = 0, doubt = '', marked = FALSE WHERE id IN (?)`, CauseUndone)
}

// UndoOweAgain puts a push back as it was before OweAgain, so that it does not come to look failed and recovered.
func (l *Ledger) UndoOweAgain(ctx context.Context, before Delivery) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		now, err := sqldb.First[Delivery](q, `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE id = ?`+inLockOrder(q), before.ID)
		if err != nil {
			return err
		}
		return changeDeliveries(q, []int64{before.ID}, `
			reopened_at = ?, settled_at = ?, proof = ?, ok_at = ?, cause = ?, requests = ?, refusals = ?, requested_at = ? WHERE id IN (?)`,
			before.ReopenedAt, cmp.Or(before.SettledAt, now.SettledAt), cmp.Or(before.SettledBy, now.SettledBy), max(before.OKAt, now.OKAt),
			before.Cause, before.Requests, before.Refusals, before.RequestedAt)
	})
}
