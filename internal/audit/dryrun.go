package audit

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// A dry run is a first audit on a throwaway ledger. From the real one it takes the hook's past subscriptions,
// the facts that have been named, and the payloads that are known. It reads the log for itself.

func (a *auditor) startDryRun(ctx context.Context) (closeLedger func() error, err error) {
	scratch, err := a.origin.Scratch(ctx)
	if err != nil {
		return nil, err
	}
	a.ledger = scratch.Ledger
	a.Replayer = nil
	a.indexed = true // a row whose payload is not indexed is read from GitHub
	return scratch.Close, nil
}

func (h *hookAudit) copyForDryRun() error {
	// A hook that no real pass has seen is not in the copy yet.
	copied, err := h.ledger.SaveHook(h.ledgerCtx, h.hook)
	if err != nil {
		return err
	}
	h.hook.ID = copied.ID
	memory, repositories, err := loadProgress(h.ledgerCtx, h.origin, h.hook.ID)
	if err != nil {
		return err
	}
	named, err := ledger.SelectFacts(sqldb.Of(h.origin).Read(h.ledgerCtx), `opened_at > 0 AND hook_id + 0 = ?`, h.hook.ID)
	if err != nil {
		return err
	}
	return h.write(func(q sqldb.Querier) error {
		for id, repository := range repositories {
			repository.Sources = nil
			repository.ListedAt = 0
			if err := saveProgress(q, h.hook.ID, id, repository); err != nil {
				return err
			}
		}
		return errors.Join(saveProgress(q, h.hook.ID, ownRow, &memory), ledger.AddFacts(q, named...))
	})
}
