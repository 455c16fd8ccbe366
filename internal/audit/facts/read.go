package facts

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Columns is what a query of hookmend_facts selects to fill a Fact.
const Columns = `guid, hook_id, repository_id, installation_id, repository, subject, event, action, before_sha, after_sha, changed_at,
	attempt, pull_request, match_key, happened_at, not_before, sequence, url, actor, forced, obstacle, status,
	other_guid, opened_at, closed_at, dismissed_at, note`

// Select returns the facts that meet a condition, which may end in ORDER BY and LIMIT. A ledger that lacks the table has none.
func Select(q sqldb.Querier, condition string, args ...any) ([]Fact, error) {
	found, err := sqldb.All[Fact](q, `SELECT `+Columns+` FROM hookmend_facts r WHERE `+condition, args...)
	if errors.Is(err, sqldb.ErrNewTable) {
		return nil, nil
	}
	return found, err
}

// ByGUID returns the facts with these GUIDs, of every hook.
func ByGUID(ctx context.Context, l *ledger.Ledger, guids []string) ([]Fact, error) {
	var found []Fact
	for batch := range slices.Chunk(guids, sqldb.BatchSize) {
		some, err := Select(sqldb.Of(l).Read(ctx), `guid IN (?)`, batch)
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	return found, nil
}

// WithStatus yields a hook's facts that have a status, by repository and then oldest first. It holds no connection meanwhile.
func WithStatus(ctx context.Context, l *ledger.Ledger, hookID int64, status Status) iter.Seq2[Fact, error] {
	return oneByOne(Fact{}, func(last Fact) ([]Fact, error) {
		return Select(sqldb.Of(l).Read(ctx), `
			hook_id = ? AND status = ? AND (repository_id, happened_at) >= (?, ?) AND (repository_id, happened_at, guid) > (?, ?, ?)
			ORDER BY repository_id, happened_at, guid LIMIT ?`,
			hookID, status, last.RepositoryID, last.At, last.RepositoryID, last.At, last.GUID, sqldb.BatchSize)
	})
}
