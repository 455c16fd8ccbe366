package audit

import (
	"context"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// discover brings what is known of the hook's subscription and repositories up to date.
func (h *hookAudit) discover(ctx context.Context) error {
	found := &discovery{credentials: h.credentials, hook: h.hook, yields: h.yields, kept: h.memory.Answers}
	if err := found.run(ctx); err != nil {
		return err
	}
	subscriptions := map[int64]*subscription{}
	for id, seen := range found.settings {
		subscriptions[id] = h.memory.Subscriptions[id]
		if subscriptions[id] == nil {
			subscriptions[id] = &subscription{}
		}
		subscriptions[id].record(seen, h.now)
	}
	changed, left, err := h.updateRepositories(found.repositories)
	if err != nil {
		return err
	}
	h.memory.CheckedAt = h.now
	h.memory.Subscriptions = subscriptions
	h.memory.HasSecret = found.hasSecret
	h.memory.Answers = found.answers
	h.memory.Refusals = found.refusals
	return h.saveMemory(changed, left)
}

// updateRepositories returns the repositories that are new or renamed, and the ids of those that the hook no longer covers.
func (h *hookAudit) updateRepositories(listed []repositoryJSON) (changed []*repositoryMemory, left []int64, err error) {
	var joinings map[int64]ledger.Time
	if h.memory.CheckedAt == 0 && h.hook.Kind != ledger.RepositoryHook {
		joinings, err = h.origin.LoggedJoinings(h.ledgerCtx, h.hook.ID)
	}
	if err != nil {
		return nil, nil, err
	}
	previous := h.repositories
	h.repositories = map[int64]*repositoryMemory{}
	for _, repository := range listed {
		known := previous[repository.ID]
		// Nothing happens in an archived repository. One that is known stays, for what happened before.
		if known == nil && repository.Archived && h.hook.Kind != ledger.RepositoryHook {
			continue
		}
		isNew := known == nil || known.InstallationID != repository.installationID
		if isNew {
			known = &repositoryMemory{ID: repository.ID, Name: repository.Name, InstallationID: repository.installationID}
			known.JoinedAt = h.joinedAt(repository, joinings)
		}
		wasRenamed := known.Name != repository.Name
		if wasRenamed {
			known.FormerNames = append(known.FormerNames, known.Name)
			known.Name = repository.Name
		}
		known.Page = repository.Page
		if isNew || wasRenamed {
			changed = append(changed, known)
		}
		h.repositories[repository.ID] = known
	}
	maps.DeleteFunc(previous, func(id int64, _ *repositoryMemory) bool { return h.repositories[id] != nil })
	return changed, slices.Collect(maps.Keys(previous)), nil
}

// joinedAt is the time from which the hook surely covered a repository that the audit has not seen before.
// GitHub does not say when one was moved into an organization or added to an installation.
func (h *hookAudit) joinedAt(repository repositoryJSON, joinings map[int64]ledger.Time) ledger.Time {
	switch isFirstLook := h.memory.CheckedAt == 0; {
	case h.hook.Kind == ledger.RepositoryHook:
		return repository.CreatedAt
	case isFirstLook:
		return max(repository.CreatedAt, joinings[repository.ID], joinings[0])
	case h.hook.Kind == ledger.OrganizationHook && repository.CreatedAt >= h.memory.CheckedAt:
		return repository.CreatedAt
	}
	return h.now
}
