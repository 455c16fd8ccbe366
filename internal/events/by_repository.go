package events

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// repositoryKey is the expression that the index hookmend_events_repository_id is built on.
func repositoryKey(db *sqldb.DB) string { return `lower(repository)` + db.OnPostgres(` COLLATE "C"`) }

// grantedNames returns a token's repositories in lower case. For a whole account, it returns those that have had an event.
func grantedNames(ctx context.Context, db *sqldb.DB, grant ledger.Token) ([]string, error) {
	var names []string
	for _, granted := range lowerCase(grant.Repositories) {
		account, isWholeAccount := AccountOf(granted)
		if !isWholeAccount {
			names = append(names, granted)
			continue
		}
		found, err := repositoriesOf(ctx, db, account)
		if err != nil {
			return nil, err
		}
		names = append(names, found...)
	}
	return names, nil
}

func lowerCase(names []string) []string {
	lower := make([]string, len(names))
	for i, name := range names {
		lower[i] = strings.ToLower(name)
	}
	return lower
}

// repositoriesOf steps through the index from one name to the next, so it reads one entry for each repository.
func repositoriesOf(ctx context.Context, db *sqldb.DB, account string) ([]string, error) {
	key := repositoryKey(db)
	above := account + "/"
	below := account + "0" // 0 is the character after the slash.
	return sqldb.All[string](db.Read(ctx), `
		WITH RECURSIVE names (name) AS (
			SELECT min(`+key+`) FROM hookmend_events WHERE `+key+` >= ? AND `+key+` < ?
			UNION ALL
			SELECT (SELECT min(`+key+`) FROM hookmend_events WHERE `+key+` > name AND `+key+` < ?) FROM names WHERE name IS NOT NULL
		)
		SELECT name FROM names WHERE name IS NOT NULL`, above, below, below)
}

// lastEventIDOf returns the id of the newest event of some repositories, whose names are in lower case, or zero.
func lastEventIDOf(ctx context.Context, db *sqldb.DB, names []string) (int64, error) {
	key := repositoryKey(db)
	var last int64
	for _, name := range names {
		// Given = and not BETWEEN, PostgreSQL may walk back through the events of all repositories.
		id, err := sqldb.First[int64](db.Read(ctx), `
			SELECT id FROM hookmend_events WHERE `+key+` BETWEEN ? AND ? ORDER BY `+key+` DESC, id DESC LIMIT 1`, name, name)
		if err != nil {
			return 0, err
		}
		last = max(last, id)
	}
	return last, nil
}

// eventsOf is ledger.Events for some repositories, whose names are in lower case.
// It asks about a range of ids at a time. The range grows where the repositories were quiet, and shrinks where they were busy.
func eventsOf(ctx context.Context, db *sqldb.DB, names []string, after, upTo int64) iter.Seq2[[]ledger.Event, error] {
	const growth = 8
	return func(yield func([]ledger.Event, error) bool) {
		span := int64(growth * sqldb.BatchSize)
		for after < upTo && len(names) > 0 {
			end := min(after+span, upTo)
			rows, err := firstEventsOf(ctx, db, names, after, end)
			if err != nil {
				yield(nil, err)
				return
			}
			if len(rows) == sqldb.BatchSize {
				end = rows[len(rows)-1].ID
				span = 2 * (end - after)
			} else {
				span *= growth
			}
			after = end
			if !yield(unpruned(rows), nil) {
				return
			}
		}
	}
}

type eventRow struct {
	ledger.Event
	Pruned bool `db:"pruned"`
}

// firstEventsOf returns one batch, without walking the primary key. Ordering by id + 0 is enough for PostgreSQL.
// SQLite must be told: after an ANALYZE, it takes every repository to be as busy as the average one.
func firstEventsOf(ctx context.Context, db *sqldb.DB, names []string, after, upTo int64) ([]eventRow, error) {
	read := func(indexHint string) ([]eventRow, error) {
		return sqldb.All[eventRow](db.Read(ctx), `
			SELECT id, source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, pruned
			FROM hookmend_events WHERE id IN (
				SELECT id FROM hookmend_events `+indexHint+`
				WHERE `+repositoryKey(db)+` IN (?) AND id > ? AND id <= ? ORDER BY id + 0 LIMIT ?
			) ORDER BY id`, names, after, upTo, sqldb.BatchSize)
	}
	rows, err := read(db.OnSQLite(`INDEXED BY hookmend_events_repository_id`))
	if errors.Is(err, sqldb.ErrNewTable) {
		return read("") // The ledger can only be read, and lacks the index.
	}
	return rows, err
}

func unpruned(rows []eventRow) []ledger.Event {
	var events []ledger.Event
	for _, row := range rows {
		if !row.Pruned {
			events = append(events, row.Event)
		}
	}
	return events
}
