package reconciler

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// usualHook picks among an owner's hooks for a scope that chooses none. It takes the only one
// or, once somebody has added others, the one that earlier runs took. Failing that it returns a *ChoiceError.
func (f *finder) usualHook(ctx context.Context, client *ghapi.Client, t target, hooks []ghapi.Hook) (ghapi.Hook, error) {
	ctx = context.WithoutCancel(ctx)
	key := listingKey(client, "usual hook of "+t.String())
	remembered, err := f.ledger.Listing(ctx, key)
	if err != nil {
		return ghapi.Hook{}, err
	}
	usual := hooks[0]
	if len(hooks) > 1 {
		usual, err = f.earlierChoice(client, t, hooks, remembered.Result)
		if err != nil {
			return usual, err
		}
		f.passOverOthers(usual, hooks)
	}
	id := strconv.FormatInt(usual.ID, 10)
	if remembered.Result == id && !isStale(remembered) {
		return usual, nil
	}
	return usual, f.ledger.SaveListing(ctx, ledger.Listing{Name: key, Result: id, CheckedAt: ledger.Now()})
}

// earlierChoice returns the only one of hooks that the ledger knows. If it knows several,
// as it does after somebody has reconciled the new one by hand, rememberedID decides.
func (f *finder) earlierChoice(client *ghapi.Client, t target, hooks []ghapi.Hook, rememberedID string) (ghapi.Hook, error) {
	known, err := f.knownHooks()
	if err != nil {
		return ghapi.Hook{}, err
	}
	var candidates []ghapi.Hook
	for _, hook := range hooks {
		row := ledgerHook(t, client, hook)
		if !slices.ContainsFunc(known, func(k ledger.Hook) bool { return sameHook(k, row) }) {
			continue
		}
		if strconv.FormatInt(hook.ID, 10) == rememberedID {
			return hook, nil
		}
		candidates = append(candidates, hook)
	}
	if len(candidates) != 1 {
		return ghapi.Hook{}, &ChoiceError{Owner: hooks[0].Owner, Hooks: hooks}
	}
	return candidates[0], nil
}

// passOverOthers notes each of the other hooks, and keeps any that the ledger knows from being taken for gone.
func (f *finder) passOverOthers(usual ghapi.Hook, hooks []ghapi.Hook) {
	const note = "%s also has hook %d (%s), which is not reconciled: give --hook %d to keep it so, or --all-hooks"
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, other := range hooks {
		if other.ID != usual.ID {
			f.passedOver[other.ID] = true
			f.notes = append(f.notes, fmt.Sprintf(note, usual.Owner, other.ID, text.Mask(other.URL), usual.ID))
		}
	}
}
