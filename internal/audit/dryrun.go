package audit

import (
	"errors"
	"maps"
	"slices"
)

// copyForDryRun prepares a first audit on a throwaway ledger. From the real one it takes the hook's past subscriptions
// and the facts that have been named. It reads the known payloads there too, and the log for itself.
func (h *hookAudit) copyForDryRun() error {
	// A hook that no real pass has seen is not in the copy yet.
	copied, err := h.ledger.SaveHook(h.ledgerCtx, h.hook)
	if err != nil {
		return err
	}
	h.hook.ID = copied.ID
	if err := h.load(h.origin); err != nil {
		return err
	}
	named, err := h.origin.NamedFactsOfHook(h.ledgerCtx, h.hook.ID)
	if err != nil {
		return err
	}
	for _, repository := range h.repositories {
		repository.Sources = nil
		repository.ListedAt = 0
	}
	return errors.Join(h.saveMemory(slices.Collect(maps.Values(h.repositories)), nil), h.ledger.AddFacts(h.ledgerCtx, named...))
}
