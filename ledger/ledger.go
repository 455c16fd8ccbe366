// Package ledger is hookmend's database: what GitHub's log showed, what was
// requested, what was received, and what is still to be sent. It holds all of
// the SQL, which is the same for SQLite and PostgreSQL wherever they agree. It
// keeps no session state, so it works through PgBouncer in transaction mode.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/dburl"
)

// Every SQLite connection gets these. A commit is on disk before it returns,
// and readers run beside the one writer.
const (
	sqliteWriter = "_busy_timeout=30000&_journal_mode=WAL&_synchronous=FULL&_txlock=immediate" +
		"&_pragma=cache_size(-8000)&_pragma=wal_autocheckpoint(8000)"
	sqliteReader = "_busy_timeout=30000&_query_only=true"
)

// Ledger is an open ledger. It is safe for concurrent use.
type Ledger struct {
	location       dburl.Location
	reader, writer *sqlx.DB
}

// Open opens the ledger at a SQLite path or a postgres:// URL, and creates or migrates it as needed.
func Open(ctx context.Context, location string) (*Ledger, error) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	l := &Ledger{location: where}
	if err := l.connect(); err != nil {
		return nil, fmt.Errorf("ledger %s: %w", l, err)
	}
	if err := l.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("ledger %s: %w", l, err), l.Close())
	}
	return l, nil
}

func (l *Ledger) connect() (err error) {
	switch l.location.Engine {
	case dburl.Postgres:
		l.writer, err = l.pool("", 10)
		l.reader = l.writer
	case dburl.SQLite:
		if err := createPrivately(l.location.Path); err != nil {
			return fmt.Errorf("%w; choose a file that you can write with --ledger", err)
		}
		if l.writer, err = l.pool(sqliteWriter, 1); err == nil {
			l.reader, err = l.pool(sqliteReader, 4)
		}
	default:
		err = errors.New("a ledger is SQLite or PostgreSQL; MySQL can only hold --receipts")
	}
	return err
}

func (l *Ledger) pool(sqliteOptions string, size int) (*sqlx.DB, error) {
	db, err := l.location.Open(sqliteOptions)
	if err == nil {
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
	}
	return db, err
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
func (l *Ledger) String() string { return l.location.String() }

// Ping checks that the ledger can be written.
func (l *Ledger) Ping(ctx context.Context) error {
	return l.write(ctx, func(q querier) error {
		return q.exec(`UPDATE hookmend_runs SET ended_at = 0 WHERE FALSE`)
	})
}

// Close closes the ledger's connections.
func (l *Ledger) Close() error { return errors.Join(l.reader.Close(), l.writer.Close()) }

// onPostgres returns SQL that only PostgreSQL needs, or nothing.
func (l *Ledger) onPostgres(sql string) string {
	if l.location.Engine == dburl.Postgres {
		return sql
	}
	return ""
}
