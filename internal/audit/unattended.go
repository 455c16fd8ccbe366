package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	open, err := h.ledger.RebuildableGaps(h.ledgerCtx, h.hook.ID, dismissal.Before, h.records.inboxFrom, mostRebuiltAtOnce)
	if err != nil {
		return err
	}
	if len(open) == 0 {
		older, err := h.ledger.RebuildableGaps(h.ledgerCtx, h.hook.ID, dismissal.Before, 0, 1)
		if len(older) > 0 {
			h.report.RebuildsWait = "the gaps are from before the inbox's first delivery, so it cannot tell whether they arrived; check them, and use replay --rebuilt"
		}
		return err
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

const mostRebuiltAtOnce = 5000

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
	failed := slices.DeleteFunc(items, func(item replay.Item) bool { return item.Outcome != replay.Failed })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%s not rebuilt, such as %s: %w", text.Count(len(failed), "event"), failed[0].Delivery.GUID, failed[0].Result.Err)
}
