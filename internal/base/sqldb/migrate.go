package sqldb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/pressly/goose/v3"

	sqlitelib "modernc.org/sqlite/lib"

	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/migrations"
)

const migrationTries = 6

// migrate needs no lock. Each migration is one transaction that can commit only
// once, so a process that loses the race tries again and finds the work done.
func (db *DB) migrate(ctx context.Context) error {
	for try := 1; ; try++ {
		err := db.writer.PingContext(ctx)
		if err != nil && sqliteCode(err) != sqlitelib.SQLITE_BUSY {
			return db.explainUnreachable(err)
		}
		if err == nil {
			err = db.migrateOnce(ctx)
		}
		_, newer := errors.AsType[newerError](err)
		if err == nil || newer || db.faultOf(err) != noFault || try == migrationTries {
			return db.explain(err)
		}
		time.Sleep(time.Duration(try) * 50 * time.Millisecond)
	}
}

func (db *DB) explainUnreachable(err error) error {
	switch {
	case sqliteCode(err) == sqlitelib.SQLITE_NOTADB:
		return errors.New("this file is not a ledger, or its start is corrupt; give --ledger a ledger, a backup or a new path")
	case db.faultOf(err) != noFault:
		return db.explain(err)
	case db.location.Engine == dburl.SQLite:
		return fmt.Errorf("%w; --ledger must be a file that you can write, in a folder that you can write", err)
	}
	return fmt.Errorf("%w; check the --ledger URL, and that the database is up", err)
}

func (db *DB) migrateOnce(ctx context.Context) error {
	dialect := goose.DialectSQLite3
	if db.location.Engine == dburl.Postgres {
		dialect = goose.DialectPostgres
	}
	files, err := fs.Sub(migrations.FS, string(db.location.Engine))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db.writer.DB, files,
		goose.WithTableName("hookmend_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	format, newest, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("read its format: %w", err)
	case format > newest:
		return newerError{format: format, known: newest}
	case format < newest:
		_, err = provider.Up(ctx)
	}
	return err
}

type newerError struct{ format, known int64 }

func (e newerError) Error() string {
	return fmt.Sprintf("a newer hookmend wrote it (format %d; this one knows %d): upgrade hookmend", e.format, e.known)
}
