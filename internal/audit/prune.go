package audit

import (
	"context"

	"github.com/hookmend/hookmend/reconciler"
)

// prune forgets what finished longer ago than --keep. Nothing inside the audit's range goes, since it would be listed and judged again.
func (h *hookAudit) prune(ctx context.Context) error {
	isUsualRun := !h.pass.Narrow() && !h.pass.DryRun && !h.pass.Receiver.ByHand && h.hook.Receiver == h.pass.Receiver.Name
	if !isUsualRun || h.pass.Keep == reconciler.Never {
		return nil
	}
	before := min(h.now.Add(-h.pass.Keep), h.records.wantedFrom)
	h.memory.PrunedBefore = max(h.memory.PrunedBefore, before)
	if err := h.saveMemory(nil, nil); err != nil {
		return err
	}
	return h.ledger.PruneFacts(ctx, h.hook.ID, before, h.records.dismissedBefore)
}
