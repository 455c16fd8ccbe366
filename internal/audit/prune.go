package audit

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// finished are the statuses of facts that need no more attention.
var finished = []ledger.FactStatus{ledger.FactPaired, ledger.FactMatched, ledger.FactIgnored, ledger.FactSkipped, ledger.FactRebuilt, ledger.FactSuperseded, ledger.FactOutdated}

// prune forgets what finished longer ago than --keep. Nothing inside the audit's range goes, since it would be listed and judged again.
func (h *hookAudit) prune(ctx context.Context) error {
	isUsualRun := !h.pass.Narrow() && !h.pass.DryRun && !h.pass.Receiver.ByHand && h.hook.Receiver == h.pass.Receiver.Name
	if !isUsualRun || h.pass.Keep == reconciler.Never {
		return nil
	}
	before := min(h.now.Add(-h.pass.Keep), h.records.wantedFrom)
	dismissal, err := h.ledger.DismissedBefore(h.ledgerCtx)
	if err != nil {
		return err
	}
	h.memory.PrunedBefore = max(h.memory.PrunedBefore, before)
	if err := h.write(func(q sqldb.Querier) error { return saveProgress(q, h.hook.ID, ownRow, &h.memory) }); err != nil {
		return err
	}
	for ctx.Err() == nil {
		// An uncertain fact is older than the range only once its blind gap has been dismissed.
		guids, err := sqldb.All[string](h.read(), `
			SELECT guid FROM hookmend_facts WHERE hook_id = ? AND happened_at < ? AND closed_at < ? AND dismissed_at < ?
				AND (status IN (?) OR status = ? OR dismissed_at > 0 OR happened_at < ?) LIMIT ?`,
			h.hook.ID, before, before, before, finished, ledger.FactUncertain, dismissal.Before, sqldb.BatchSize)
		if err != nil || len(guids) == 0 {
			return err
		}
		err = h.write(func(q sqldb.Querier) error {
			return q.Exec(`DELETE FROM hookmend_facts WHERE guid IN (?) AND hook_id + 0 = ?`, guids, h.hook.ID)
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
