package view

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Repositories returns the name of every repository that the ledger knows, in lower case.
func (d *Directory) Repositories(ctx context.Context, l *ledger.Ledger) ([]string, error) {
	// This steps from each name to the next in hookmend_events_repository, where DISTINCT would read every event.
	stored, err := sqldb.All[string](sqldb.Of(l).Read(ctx), `
		WITH RECURSIVE received (name) AS (
			SELECT CAST('' AS TEXT)
			UNION ALL
			SELECT (SELECT upper(repository) FROM hookmend_events WHERE upper(repository) > received.name ORDER BY upper(repository) LIMIT 1)
			FROM received WHERE received.name IS NOT NULL
		)
		SELECT name FROM received WHERE name <> '' UNION SELECT name FROM hookmend_repositories WHERE name <> ''`)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return nil, err
	}
	names := map[string]bool{}
	for _, name := range stored {
		names[strings.ToLower(name)] = true
	}
	for _, hook := range d.hooks {
		if hook.Kind == ledger.RepositoryHook {
			names[strings.ToLower(hook.Name)] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// ScopeOfGUID returns the scope of every hook that may have a GUID, and whether the ledger has the GUID at all.
// Questions about one event are much quicker with it than with the scope of a whole fleet.
func (d *Directory) ScopeOfGUID(ctx context.Context, l *ledger.Ledger, guid string) (scope Scope, isKnown bool, err error) {
	hookIDs, err := sqldb.All[int64](sqldb.Of(l).Read(ctx), `
		SELECT hook_id FROM hookmend_deliveries WHERE guid = ?
		UNION SELECT hook_id FROM hookmend_facts WHERE guid = ?
		UNION SELECT 0 FROM hookmend_events WHERE guid = ?`, guid, guid, guid)
	if err != nil {
		return Scope{}, false, err
	}
	var hooks []ledger.Hook
	for _, id := range hookIDs {
		hook, isListed := d.Hook(id)
		if isListed {
			hooks = append(hooks, hook)
		}
	}
	return newDirectory(hooks, d.receivers).Scope(), len(hookIDs) > 0, nil
}

// KnownSubjects returns those of the candidates that some delivery or unlogged event is about.
func KnownSubjects(ctx context.Context, l *ledger.Ledger, candidates []subject.Subject) (known []subject.Subject, err error) {
	for batch := range slices.Chunk(candidates, sqldb.BatchSize) {
		keys := make([]string, len(batch))
		for i, candidate := range batch {
			keys[i] = candidate.Key()
		}
		found, err := sqldb.All[subject.Subject](sqldb.Of(l).Read(ctx), `
			SELECT subject_key FROM hookmend_subjects WHERE subject_key IN (?) AND subject_key <> ''
			UNION SELECT subject_key FROM hookmend_facts WHERE subject_key IN (?) AND opened_at + 0 > 0`, keys, keys)
		if err != nil {
			return nil, err
		}
		known = append(known, found...)
	}
	slices.Sort(known)
	return known, nil
}
