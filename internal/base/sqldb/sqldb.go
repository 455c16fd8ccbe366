// Package sqldb is the connection to a ledger: its pools, its transactions and its migrations.
// A package that keeps its own SQL gets the connection with Of.
package sqldb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/base/dburl"
)

// Every SQLite connection gets these. A commit is on disk before it returns,
// and readers run beside the one writer.
const (
	sqliteWriter = "_busy_timeout=30000&_journal_mode=WAL&_synchronous=FULL&_txlock=immediate" +
		"&_pragma=cache_size(-8000)&_pragma=wal_autocheckpoint(8000)"
	sqliteReader = "_busy_timeout=30000&_query_only=true"
)

// DB is an open ledger database. It is safe for concurrent use.
type DB struct {
	location       dburl.Location
	reader, writer *sqlx.DB
	health         health
}

// Handle lets a type carry a DB without exporting it. The type embeds a Handle, and Of finds the DB again.
type Handle struct{ db *DB }

func (h Handle) database() *DB { return h.db }

// Handle returns a handle to embed.
func (db *DB) Handle() Handle { return Handle{db: db} }

// Holder is a type that embeds a Handle, such as *ledger.Ledger.
type Holder interface{ database() *DB }

// Of returns the database of a ledger.
func Of(ledger Holder) *DB { return ledger.database() }

// Open opens the ledger at a SQLite path or a postgres:// URL, and creates or migrates it as needed.
func Open(ctx context.Context, location string) (*DB, error) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	db := &DB{location: where.AsLedger()}
	if err := db.connect(); err != nil {
		return nil, fmt.Errorf("ledger %s: %w", db, err)
	}
	if err := db.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("ledger %s: %w", db, err), db.Close())
	}
	if where.Engine == dburl.SQLite {
		db.health.file, _ = os.Stat(where.Path) // if it has gone already, Ping says so
	}
	return db, nil
}

func (db *DB) connect() (err error) {
	switch db.location.Engine {
	case dburl.Postgres:
		db.writer, err = db.pool("", 10)
		db.reader = db.writer
	case dburl.SQLite:
		err = db.connectSQLite()
	default:
		err = errors.New("a ledger is SQLite or PostgreSQL; MySQL can only hold --receipts")
	}
	return err
}

func (db *DB) connectSQLite() error {
	err := createPrivately(db.location.Path)
	if db.faultOf(err) != noFault {
		return db.explain(err)
	}
	if err != nil {
		return fmt.Errorf("%w; choose a file that you can write with --ledger", err)
	}
	db.writer, err = db.pool(sqliteWriter, 1)
	if err != nil {
		return err
	}
	db.reader, err = db.pool(sqliteReader, 4)
	return err
}

func (db *DB) pool(sqliteOptions string, size int) (*sqlx.DB, error) {
	pool, err := db.location.Open(sqliteOptions)
	if err == nil {
		pool.SetMaxOpenConns(size)
		pool.SetMaxIdleConns(size)
	}
	return pool, err
}

// createPrivately makes a new ledger readable by its owner alone, since payloads are private.
// It never opens a file that exists: closing one would drop the locks that SQLite holds on it.
func createPrivately(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return file.Close()
}

// String names the ledger without its credentials.
func (db *DB) String() string { return db.location.String() }

// Close closes the ledger's connections.
func (db *DB) Close() error {
	return errors.Join(db.reader.Close(), db.writer.Close())
}

// OnPostgres returns SQL that only PostgreSQL needs, or nothing.
func (db *DB) OnPostgres(sql string) string {
	if db.location.Engine == dburl.Postgres {
		return sql
	}
	return ""
}

// OnSQLite returns SQL that only SQLite needs, or nothing.
func (db *DB) OnSQLite(sql string) string {
	if db.location.Engine == dburl.SQLite {
		return sql
	}
	return ""
}
