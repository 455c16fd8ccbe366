package audit

import (
	"context"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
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
	return h.write(func(q sqldb.Querier) error {
		for _, repository := range changed {
			if err := saveProgress(q, h.hook.ID, repository.ID, repository); err != nil {
				return err
			}
		}
		if err := h.forgetRepositories(q, left); err != nil {
			return err
		}
		return saveProgress(q, h.hook.ID, ownRow, &h.memory)
	})
}

// updateRepositories returns the repositories that are new or renamed, and the ids of those that the hook no longer covers.
func (h *hookAudit) updateRepositories(listed []repositoryJSON) (changed []*repositoryMemory, left []int64, err error) {
	joinings, err := h.loggedJoinings()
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

// loggedJoinings returns, for a hook's first audit, when its log last showed a repository's transfer.
// Entry zero is the last time that any repositories were added to an installation, since those rows name none.
func (h *hookAudit) loggedJoinings() (map[int64]ledger.Time, error) {
	if h.memory.CheckedAt > 0 || h.hook.Kind == ledger.RepositoryHook {
		return nil, nil
	}
	type joining struct {
		RepositoryID int64       `db:"repository_id"`
		At           ledger.Time `db:"at"`
	}
	rows, err := sqldb.All[joining](sqldb.Of(h.origin).Read(h.ledgerCtx), `
		SELECT repository_id, max(first_at) AS at FROM hookmend_deliveries
		WHERE hook_id = ? AND (event = 'repository' AND action = 'transferred' OR event = 'installation_repositories' AND action = 'added')
		GROUP BY repository_id`, h.hook.ID)
	joinings := map[int64]ledger.Time{}
	for _, row := range rows {
		joinings[row.RepositoryID] = row.At
	}
	return joinings, err
}

// forgetRepositories keeps their open gaps. What was still waiting may have happened after they left.
func (h *hookAudit) forgetRepositories(q sqldb.Querier, ids []int64) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		if err := q.Exec(`DELETE FROM hookmend_audit_progress WHERE hook_id = ? AND repository_id IN (?)`, h.hook.ID, batch); err != nil {
			return err
		}
		err := q.Exec(`UPDATE hookmend_facts SET status = ? WHERE hook_id = ? AND status = ? AND repository_id IN (?)`,
			ledger.FactIgnored, h.hook.ID, ledger.FactWaiting, batch)
		if err != nil {
			return err
		}
	}
	return nil
}
