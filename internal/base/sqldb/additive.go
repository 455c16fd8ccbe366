package sqldb

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/hookmend/hookmend/migrations"
)

// AdditiveMigrations holds the folders sqlite and postgres of migrations/additive, whose README gives their rules.
var AdditiveMigrations, _ = fs.Sub(migrations.FS, "additive") // Sub fails only for a malformed name

// The first release does not know this table. A row without finished_at is an index that is being built, or was.
const createAdditiveTable = `
	CREATE TABLE IF NOT EXISTS hookmend_additive_migrations (
		name        TEXT PRIMARY KEY,
		started_at  BIGINT NOT NULL,
		finished_at BIGINT NOT NULL
	)`

var concurrentIndex = regexp.MustCompile(`(?m)^CREATE INDEX CONCURRENTLY (?:IF NOT EXISTS )?(\w+)`)

// migration is one file of AdditiveMigrations.
type migration struct {
	name  string
	sql   string
	index string // the index that it builds concurrently, if it does
}

// applyAdditive runs the additive migrations that the ledger lacks, except for the concurrent indexes, which it returns.
func (db *DB) applyAdditive(ctx context.Context) (indexes []migration, err error) {
	pending, err := db.pendingMigrations(ctx)
	if err != nil {
		// The table may not exist yet. Any other cause fails again, and is reported.
		if _, err := db.writer.ExecContext(ctx, createAdditiveTable); err != nil {
			return nil, fmt.Errorf("add this release's tables: %w", err)
		}
		pending, err = db.pendingMigrations(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, m := range pending {
		if m.index != "" {
			indexes = append(indexes, m)
		} else if err := db.applyOnce(ctx, m); err != nil {
			return nil, fmt.Errorf("migration %s: %w", m.name, err)
		}
	}
	return indexes, nil
}

// pendingMigrations compares names, so the migrations of a later release are simply not noticed.
func (db *DB) pendingMigrations(ctx context.Context) ([]migration, error) {
	var finished []string
	err := db.writer.SelectContext(ctx, &finished, `SELECT name FROM hookmend_additive_migrations WHERE finished_at > 0`)
	if err != nil {
		return nil, err
	}
	paths, err := fs.Glob(db.additions, string(db.location.Engine)+"/*.sql")
	if err != nil {
		return nil, err
	}
	var pending []migration
	for _, file := range paths {
		if slices.Contains(finished, path.Base(file)) {
			continue
		}
		content, err := fs.ReadFile(db.additions, file)
		if err != nil {
			return nil, err
		}
		m := migration{name: path.Base(file), sql: string(content)}
		if match := concurrentIndex.FindStringSubmatch(m.sql); match != nil {
			m.index = match[1]
		}
		pending = append(pending, m)
	}
	return pending, nil
}

// applyOnce records a migration and runs it in one transaction. Of several processes,
// the first inserts the row. The others wait for its commit, and then have nothing to do.
func (db *DB) applyOnce(ctx context.Context, m migration) error {
	tx, err := db.writer.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // a no-op after Commit
	now := time.Now().UnixMilli()
	result, err := tx.ExecContext(ctx, tx.Rebind(`
		INSERT INTO hookmend_additive_migrations (name, started_at, finished_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`),
		m.name, now, now)
	if err != nil {
		return err
	}
	inserted, err := result.RowsAffected()
	if inserted == 0 {
		return err
	}
	if _, err := tx.ExecContext(ctx, m.sql); err != nil {
		return err
	}
	return tx.Commit()
}
