package sqldb

import (
	"context"
	"errors"
	"fmt"
	"time"

	sqlitelib "modernc.org/sqlite/lib"

	"github.com/hookmend/hookmend/internal/base/dburl"
)

const (
	migrationTries  = 6
	migrationAdvice = "this release's tables have yet to be added, so run hookmend status once as the ledger's owner"
)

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

func (db *DB) migrateOnce(ctx context.Context) error {
	if err := db.ensureFormat(ctx); err != nil {
		return err
	}
	indexes, err := db.applyAdditive(ctx)
	if fault := db.faultOf(err); fault == readOnly || fault == forbidden {
		// Someone who may only read can still see what an earlier release wrote.
		db.unmigrated.Store(true)
		return nil
	}
	if err != nil {
		return err
	}
	db.unmigrated.Store(false)
	db.startIndexes(ctx, indexes)
	return nil
}

// finishMigrating tries again for a ledger that could only be read when it was opened, as during a failover.
func (db *DB) finishMigrating(ctx context.Context) error {
	if !db.unmigrated.Load() {
		return nil
	}
	indexes, err := db.applyAdditive(ctx)
	if err != nil {
		return db.wrap(err)
	}
	if db.unmigrated.CompareAndSwap(true, false) {
		db.startIndexes(ctx, indexes)
	}
	return nil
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
