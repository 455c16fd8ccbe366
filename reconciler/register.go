package reconciler

import (
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// register writes a hook to the ledger if something about it is new, and returns all that is known of it.
func (r *run) register(found Found, known []ledger.Hook) (ledger.Hook, error) {
	hook := found.Hook
	i := slices.IndexFunc(known, func(k ledger.Hook) bool { return sameHook(k, hook) })
	if i < 0 {
		return r.registerNew(found)
	}
	stored := known[i]
	access, err := r.accessTo(stored, listed)
	if err != nil || access.role != owner {
		return stored, err
	}
	if stored.URL != hook.URL {
		if err := r.ledger.NoteURLChange(r.uncancelledCtx, stored.ID, r.clock.now()); err != nil {
			return stored, err
		}
	} else if stored.Name == hook.Name && stored.ContentType == hook.ContentType && stored.FoundBy == hook.FoundBy {
		return stored, nil
	}
	return r.ledger.SaveHook(r.uncancelledCtx, hook)
}

// registerNew has no earlier URL to compare with. If the inbox has had nothing since the hook was last edited,
// that edit is taken to have changed the URL.
func (r *run) registerNew(found Found) (ledger.Hook, error) {
	hook, err := r.ledger.SaveHook(r.uncancelledCtx, found.Hook)
	if err != nil {
		return hook, err
	}
	editedAt := ledger.At(found.GitHub.UpdatedAt)
	first, err := r.originLedger.FirstReceiptFrom(r.uncancelledCtx, hook, 0)
	if err != nil || first == 0 {
		return hook, err
	}
	sinceEdit, err := r.originLedger.FirstReceiptFrom(r.uncancelledCtx, hook, editedAt)
	if err != nil || sinceEdit > 0 {
		return hook, err
	}
	return hook, r.ledger.NoteURLChange(r.uncancelledCtx, hook.ID, editedAt)
}
