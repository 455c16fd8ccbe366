package sqldb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/migrations"
)

// A throwaway ledger never waits for the disk, and one connection does all its work.
const sqliteThrowaway = "_busy_timeout=30000&_journal_mode=MEMORY&_synchronous=OFF" +
	"&_pragma=locking_mode(EXCLUSIVE)&_pragma=cache_size(-8000)"

// CreateThrowaway makes a new SQLite ledger that will be deleted after use.
// It survives no crash and keeps no record of its migrations, which makes it much quicker to create than Open's.
func CreateThrowaway(ctx context.Context, path string) (*DB, error) {
	db := &DB{location: dburl.Location{Engine: dburl.SQLite, Path: path}}
	pool, err := db.pool(sqliteThrowaway, 1)
	if err != nil {
		return nil, fmt.Errorf("ledger %s: %w", path, err)
	}
	db.writer, db.reader = pool, pool
	if err := db.createAllTables(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("ledger %s: %w", path, err), db.Close())
	}
	return db, nil
}

func (db *DB) createAllTables(ctx context.Context) error {
	// The first migration puts an index on this table, which goose would have made.
	schema := "BEGIN; CREATE TABLE hookmend_migrations (version_id INTEGER);\n"
	for _, files := range []fs.FS{migrations.FS} {
		paths, err := fs.Glob(files, "sqlite/*.sql")
		if err != nil {
			return err
		}
		for _, path := range paths {
			content, err := fs.ReadFile(files, path)
			if err != nil {
				return err
			}
			schema += string(content) + "\n"
		}
	}
	_, err := db.writer.ExecContext(ctx, schema+"COMMIT;")
	return err
}
