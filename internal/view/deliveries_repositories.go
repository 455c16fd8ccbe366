package view

import (
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// repositoryOfHook selects the id of the repository that the hook h belongs to. Only its deliveries tell it.
const repositoryOfHook = `COALESCE((
	SELECT repository_id FROM hookmend_deliveries WHERE hook_id = h.id AND repository_id <> 0 ORDER BY settled_at DESC LIMIT 1), 0)`

// repositoryChoice is the repositories whose deliveries are wanted. With no names, all are.
type repositoryChoice struct {
	names []string // in lower case, each once
	// unnamed has the ids of more repositories, whose names are not known.
	unnamed []int64
}

func chooseRepositories(names ...string) repositoryChoice {
	var lower []string
	for _, name := range names {
		lower = append(lower, strings.ToLower(name))
	}
	slices.Sort(lower)
	return repositoryChoice{names: slices.Compact(lower)}
}

// isShared reports whether a hook serves many repositories, as an organization's or an App's does.
func isShared(hook ledger.Hook) bool { return hook.Kind != ledger.RepositoryHook }

// hooksByRepository gives the id of each chosen repository, with those of the hooks that can have its deliveries.
func (list *DeliveryList) hooksByRepository(ctx context.Context, hooks []ledger.Hook, choice repositoryChoice) (map[int64][]ledger.Hook, error) {
	q := sqldb.Of(list.ledger).Read(ctx)
	byRepository := map[int64][]ledger.Hook{}
	var shared []ledger.Hook
	var named []ledger.Repository
	chosen := map[int64]bool{}
	for _, hook := range hooks {
		chosen[hook.ID] = true
		if isShared(hook) {
			shared = append(shared, hook)
		}
	}
	for _, hook := range list.directory.hooks {
		isChosen := chosen[hook.ID]
		hasName := slices.Contains(choice.names, strings.ToLower(hook.Name))
		if isShared(hook) || !hasName && (len(choice.names) > 0 || !isChosen) {
			continue
		}
		id, err := sqldb.First[int64](q, `SELECT `+repositoryOfHook+` FROM hookmend_hooks h WHERE id = ?`, hook.ID)
		if err != nil {
			return nil, err
		}
		if id != 0 {
			named = append(named, ledger.Repository{API: hook.API, ID: id})
		}
		if isChosen {
			// A row of the log may have no repository.
			byRepository[0] = append(byRepository[0], hook)
			byRepository[id] = append(byRepository[id], hook)
		}
	}
	if len(shared) == 0 {
		return byRepository, nil
	}
	stored, err := sqldb.All[ledger.Repository](q, `SELECT api, id FROM hookmend_repositories WHERE lower(name) IN (?)`, choice.names)
	if err != nil {
		return nil, err
	}
	for _, record := range slices.Concat(named, stored) {
		for _, hook := range shared {
			if hook.API == record.API {
				byRepository[record.ID] = append(byRepository[record.ID], hook)
			}
		}
	}
	for _, id := range choice.unnamed {
		byRepository[id] = append(byRepository[id], shared...)
	}
	return byRepository, nil
}

// unnamedRepositories returns the repositories that have deliveries, and whose names the ledger does not know.
func (list *DeliveryList) unnamedRepositories(ctx context.Context) ([]int64, error) {
	if !slices.ContainsFunc(list.chosenHooks, isShared) {
		return nil, nil
	}
	// This steps from each id to the next in hookmend_deliveries_repository, where DISTINCT would read every delivery.
	return sqldb.All[int64](sqldb.Of(list.ledger).Read(ctx), `
		WITH RECURSIVE seen (id) AS (
			SELECT CAST(0 AS BIGINT)
			UNION ALL
			SELECT (SELECT repository_id + 0 FROM hookmend_deliveries WHERE repository_id + 0 > seen.id ORDER BY repository_id + 0 LIMIT 1)
			FROM seen WHERE seen.id IS NOT NULL
		)
		SELECT id FROM seen WHERE id > 0
			AND id NOT IN (SELECT id FROM hookmend_repositories WHERE name <> '')
			AND id NOT IN (SELECT `+repositoryOfHook+` FROM hookmend_hooks h WHERE kind = ?)`, ledger.RepositoryHook)
}
