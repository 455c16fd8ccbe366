package sqldb

import (
	"context"
	"time"
)

const (
	// indexWait is how long Open waits for the indexes. A small ledger has them by then, and a large one goes on without them.
	indexWait = 3 * time.Second
	// indexClaim is how long the process that claimed an index has to start building it.
	indexClaim = 30 * time.Second
	// indexStatement finds a build that is still waiting for a lock, and so shows no progress yet.
	indexStatement = `(?n)^(CREATE|DROP) INDEX CONCURRENTLY`
)

// startIndexes builds PostgreSQL indexes in the background, without blocking writes to their tables.
// The server finishes a build even if this process ends first, and a later Open records it.
func (db *DB) startIndexes(ctx context.Context, indexes []migration) {
	if len(indexes) == 0 {
		return
	}
	triedOnce := make(chan struct{})
	go func() {
		uncancelledCtx := context.WithoutCancel(ctx)
		indexes = db.buildIndexes(uncancelledCtx, indexes)
		close(triedOnce)
		for len(indexes) > 0 {
			select {
			case <-db.closed:
				return
			case <-time.After(indexClaim):
				indexes = db.buildIndexes(uncancelledCtx, indexes)
			}
		}
	}()
	select {
	case <-triedOnce:
	case <-ctx.Done():
	case <-time.After(indexWait):
	}
}

// MissingIndexes names the indexes that have yet to be built. Queries are slower without them.
func (db *DB) MissingIndexes(ctx context.Context) ([]string, error) {
	pending, err := db.pendingMigrations(ctx)
	var names []string
	for _, m := range pending {
		if m.index != "" {
			names = append(names, m.index)
		}
	}
	return names, db.wrap(err)
}

// buildIndexes returns the indexes that are still missing. It stops at the
// first that it cannot finish, because two builds on one table can deadlock.
func (db *DB) buildIndexes(ctx context.Context, indexes []migration) []migration {
	for i, m := range indexes {
		built, err := db.buildIndex(ctx, m)
		if err != nil || !built {
			return indexes[i:]
		}
	}
	return nil
}

// buildIndex reports false if another process is building the index.
func (db *DB) buildIndex(ctx context.Context, m migration) (bool, error) {
	q := db.Single(ctx)
	valid, err := First[bool](q, `SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(?)`, m.index)
	if err != nil {
		return false, err
	}
	if !valid {
		claimed, err := db.claimIndex(ctx, m)
		if !claimed {
			return false, err
		}
		// An interrupted build leaves an invalid index behind.
		if err := q.Exec(`DROP INDEX CONCURRENTLY IF EXISTS ` + m.index); err != nil {
			return false, err
		}
		if _, err := db.writer.ExecContext(ctx, m.sql); err != nil {
			return false, err
		}
	}
	now := time.Now().UnixMilli()
	err = q.Exec(`
		INSERT INTO hookmend_additive_migrations (name, started_at, finished_at) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET finished_at = excluded.finished_at`, m.name, now, now)
	return err == nil, err
}

// claimIndex makes this process the index's builder, unless another claimed it a moment ago or a build is running.
func (db *DB) claimIndex(ctx context.Context, m migration) (bool, error) {
	now := time.Now()
	claimed, err := db.Single(ctx).Count(`
		INSERT INTO hookmend_additive_migrations AS m (name, started_at, finished_at) VALUES (?, ?, 0)
		ON CONFLICT (name) DO UPDATE SET started_at = excluded.started_at
		WHERE m.finished_at = 0 AND m.started_at < ?
			AND NOT EXISTS (SELECT 1 FROM pg_stat_progress_create_index WHERE datname = current_database())
			AND NOT EXISTS (SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query ~ ?)`,
		m.name, now.UnixMilli(), now.Add(-indexClaim).UnixMilli(), indexStatement)
	return claimed > 0, err
}
