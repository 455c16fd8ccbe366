package sqldb

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/lib/pq"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/hookmend/hookmend/internal/dburl"
)

// fault is a kind of error that the operator has to cure, because the ledger's storage is at fault.
type fault int

const (
	noFault fault = iota
	diskFull
	diskFailing
	damaged
	readOnly
	forbidden
)

var advice = map[fault]string{
	diskFull:    "the ledger's disk is full: free some space, or enlarge the volume",
	diskFailing: "the ledger's disk refuses to read or write: check its free space, quota and health",
	damaged:     "the ledger is truncated or corrupt: stop hookmend, then restore a backup, or move the ledger aside and let reconcile read GitHub's log again",
	readOnly:    "the ledger is read-only: --ledger must be a file and folder that you can write, or a primary and not a standby",
	forbidden:   "the database's user lacks a privilege: it must be able to create the hookmend_ tables, or be granted all of them, and to migrate it must own them",
}

// faultError is an error with its cure.
type faultError struct {
	fault fault
	cause error
}

func (e faultError) Error() string { return e.cause.Error() + "; " + advice[e.fault] }
func (e faultError) Unwrap() error { return e.cause }

func (db *DB) faultOf(err error) fault {
	code := sqliteCode(err)
	_, standby := errors.AsType[dburl.ReadOnlyError](err)
	switch {
	case code == sqlitelib.SQLITE_FULL, pq.As(err, "53100") != nil, errors.Is(err, syscall.ENOSPC):
		return diskFull
	case code == sqlitelib.SQLITE_CORRUPT, code == sqlitelib.SQLITE_NOTADB, pq.As(err, "XX001", "XX002") != nil:
		return damaged
	case (code == sqlitelib.SQLITE_IOERR || code == sqlitelib.SQLITE_CANTOPEN) && db.CheckSpace() != nil:
		return diskFull // this is how SQLite reports that it has no room for its side files
	case code == sqlitelib.SQLITE_IOERR, pq.As(err, "58030") != nil:
		return diskFailing
	case code == sqlitelib.SQLITE_READONLY, standby:
		return readOnly
	case pq.As(err, "42501") != nil:
		return forbidden
	}
	return noFault
}

// explain adds the cure to an error that has one, and keeps the fault for Ping.
func (db *DB) explain(err error) error {
	if _, explained := errors.AsType[faultError](err); explained {
		return err
	}
	fault := db.faultOf(err)
	if fault == noFault {
		return err
	}
	explained := faultError{fault: fault, cause: err}
	db.health.remember(explained)
	return explained
}

// explainUnreachable is explain for the first use of a ledger, when its location may be wrong.
func (db *DB) explainUnreachable(err error) error {
	switch {
	case err == nil:
		return nil
	case sqliteCode(err) == sqlitelib.SQLITE_NOTADB:
		return errors.New("this file is not a ledger, or its start is corrupt; give --ledger a ledger, a backup or a new path")
	case db.faultOf(err) != noFault:
		return db.explain(err)
	case db.location.Engine == dburl.SQLite:
		return fmt.Errorf("%w; --ledger must be a file that you can write, in a folder that you can write", err)
	}
	return fmt.Errorf("%w; check the --ledger URL, and that the database is up", err)
}

// wrap is the last step of every error that a query returns.
func (db *DB) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ledger: %w", db.explain(err))
}

// MayOnlyRead reports whether an error means that this user, or this copy of the ledger, cannot be used to write.
func MayOnlyRead(err error) bool {
	explained, _ := errors.AsType[faultError](err)
	return explained.fault == readOnly || explained.fault == forbidden
}

// IsStorageFault reports whether an error is one that the operator has to cure.
func IsStorageFault(err error) bool {
	_, explained := errors.AsType[faultError](err)
	return explained
}

func sqliteCode(err error) int {
	if failed, ok := errors.AsType[*sqlite.Error](err); ok {
		return failed.Code() & 0xff
	}
	return 0
}
