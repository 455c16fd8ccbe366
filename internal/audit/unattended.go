package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// rebuildUnattended sends the hook's unlogged gaps, oldest first.
func (h *hookAudit) rebuildUnattended(ctx context.Context, pass reconciler.HookReport) error {
	if h.Replayer == nil {
		return nil
	}
	dismissal, err := h.ledger.DismissedBefore(h.ledgerCtx)
	if err != nil {
		return err
	}
	open, err := ledger.SelectFacts(h.read(), canBeRebuilt+` AND not_before >= ? ORDER BY happened_at + 0, sequence LIMIT ?`,
		h.hook.ID, ledger.FactMissing, dismissal.Before, h.records.inboxFrom, mostRebuiltAtOnce)
	if err != nil {
		return err
	}
	if len(open) == 0 {
		return h.noteGapsFromBeforeInbox(dismissal.Before)
	}
	h.report.RebuildsWait = h.reasonToWait(pass)
	if h.report.RebuildsWait != "" {
		return nil
	}
	if h.Replayer.Secret == "" {
		return errors.New("rebuild: the inbox takes only signed events, and no webhook secret is set")
	}
	shared := newRebuilder(h)
	items := make([]replay.Item, len(open))
	for i, f := range open {
		items[i] = shared.itemOf(f)
	}
	replayer := *h.Replayer
	replayer.Ledger = h.ledger
	replayer.StopsAtRefusal = true
	if err := replayer.Send(ctx, items); err != nil {
		return fmt.Errorf("send rebuilt events to --replay-to: %w", err)
	}
	return failureOf(items)
}

const mostRebuiltAtOnce = 10 * sqldb.BatchSize

// canBeRebuilt takes the hook's id, the status of a gap, and the time before which everything is dismissed.
const canBeRebuilt = `hook_id = ? AND status = ? AND obstacle = '' AND dismissed_at = 0 AND happened_at >= ?`

// noteGapsFromBeforeInbox says why gaps stay open for which the inbox has no record.
func (h *hookAudit) noteGapsFromBeforeInbox(dismissedBefore ledger.Time) error {
	older, err := ledger.SelectFacts(h.read(), canBeRebuilt+` LIMIT 1`, h.hook.ID, ledger.FactMissing, dismissedBefore)
	if len(older) > 0 {
		h.report.RebuildsWait = "the gaps are from before the inbox's first delivery, so it cannot tell whether they arrived; check them, and use replay --rebuilt"
	}
	return err
}

// reasonToWait is empty if the hook's gaps may be rebuilt with nobody watching.
func (h *hookAudit) reasonToWait(pass reconciler.HookReport) string {
	switch {
	case h.records.inboxFrom == 0:
		return "the hook does not deliver to the inbox, and only the inbox can tell what has arrived; check the gaps, and use replay --rebuilt"
	case h.hook.Trouble == ledger.Disabled:
		return "the hook is disabled; they go once it is active again"
	case pass.Stalled.Count > 0, pass.Pending.Count > 0 && pass.Requested > 0:
		return "failed deliveries are still being recovered, and may be older"
	}
	return ""
}

func failureOf(items []replay.Item) error {
	var failed []replay.Item
	for _, item := range items {
		if item.Outcome == replay.Failed {
			failed = append(failed, item)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%s not rebuilt, such as %s: %w", text.Count(len(failed), "event"), failed[0].Delivery.GUID, failed[0].Result.Err)
}
