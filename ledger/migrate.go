package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/migrations"
)

// migrate needs no lock. Each migration is one transaction that can commit only
// once, so a process that loses the race tries again and finds the work done.
func (l *Ledger) migrate(ctx context.Context) error {
	for try := 1; ; try++ {
		err := l.writer.PingContext(ctx)
		if err != nil && sqliteCode(err) != sqlitelib.SQLITE_BUSY {
			return l.explainUnreachable(err)
		}
		if err == nil {
			err = l.migrateOnce(ctx)
		}
		if _, newer := errors.AsType[newerError](err); err == nil || newer || try == 6 {
			return err
		}
		time.Sleep(time.Duration(try) * 50 * time.Millisecond)
	}
}

func (l *Ledger) migrateOnce(ctx context.Context) error {
	dialect := goose.DialectSQLite3
	if l.location.Engine == dburl.Postgres {
		dialect = goose.DialectPostgres
	}
	files, err := fs.Sub(migrations.FS, string(l.location.Engine))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, l.writer.DB, files,
		goose.WithTableName("hookmend_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	has, knows, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("read its format: %w", err)
	case has > knows:
		return newerError{has, knows}
	case has < knows:
		_, err = provider.Up(ctx)
	}
	return err
}

type newerError struct{ has, knows int64 }

func (e newerError) Error() string {
	return fmt.Sprintf("a newer hookmend wrote it (format %d; this one knows %d): upgrade hookmend", e.has, e.knows)
}

func (l *Ledger) explainUnreachable(err error) error {
	switch {
	case sqliteCode(err) == sqlitelib.SQLITE_NOTADB:
		return errors.New("this file is not a ledger; give --ledger a ledger, or a new path")
	case l.location.Engine == dburl.SQLite:
		return fmt.Errorf("%w; --ledger must be a file that you can write, in a folder that you can write", err)
	}
	return fmt.Errorf("%w; check the --ledger URL, and that the database is up", err)
}

func sqliteCode(err error) int {
	if failed, ok := errors.AsType[*sqlite.Error](err); ok {
		return failed.Code() & 0xff
	}
	return 0
}
