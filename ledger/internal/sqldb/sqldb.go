// Package sqldb is the connection to a ledger: its pools, its transactions and its migrations.
package sqldb

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jmoiron/sqlx"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/pause"
)

// The options of each kind of SQLite connection.
const (
	// sqliteWriter has a commit on disk before it returns.
	sqliteWriter = "_busy_timeout=30000&_synchronous=FULL&_txlock=immediate&_pragma=cache_size(-8000)&_pragma=wal_autocheckpoint(8000)"
	sqliteReader = "_busy_timeout=30000&_query_only=true"
	// sqliteCopier cannot change the ledger either, but may write a copy of it.
	sqliteCopier = "_busy_timeout=30000&mode=ro"
	// sqliteThrowaway never waits for the disk, and is the only connection to its file.
	sqliteThrowaway = "_journal_mode=MEMORY&_synchronous=OFF&_pragma=locking_mode(EXCLUSIVE)&_pragma=cache_size(-8000)"
)

// DB is an open ledger database. It is safe for concurrent use.
type DB struct {
	location       dburl.Location
	reader, writer *sqlx.DB
	health         health
}

// Open prepares the connections to a database. If that is a SQLite file which does not exist, it makes an empty one.
func Open(where dburl.Location) (*DB, error) {
	db := &DB{location: where.AsLedger()}
	if err := db.connect(); err != nil {
		return nil, err
	}
	return db, nil
}

// throwawaySchema is what the migrations make of an empty SQLite file. Running them would add half to the time of a short dry run.
//
//go:embed throwaway.sql
var throwawaySchema string

// CreateThrowaway makes a new SQLite ledger that will be deleted after use. It survives no crash, and has no record of its format.
func CreateThrowaway(ctx context.Context, path string) (*DB, error) {
	db := &DB{location: dburl.Location{Engine: dburl.SQLite, Path: path}}
	pool, err := db.pool(sqliteThrowaway, 1)
	if err != nil {
		return nil, fmt.Errorf("ledger %s: %w", path, err)
	}
	db.writer, db.reader = pool, pool
	if _, err := pool.ExecContext(ctx, throwawaySchema); err != nil {
		return nil, errors.Join(fmt.Errorf("ledger %s: %w", path, err), db.Close())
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
	db.health.file, _ = os.Stat(db.location.Path) // if it has gone already, Ping says so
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

// PrepareToWrite lets the readers of a SQLite ledger run beside its one writer. The file keeps that setting.
func (db *DB) PrepareToWrite(ctx context.Context) error {
	if db.location.Engine != dburl.SQLite {
		return nil
	}
	return db.explainUnreachable(whileBusy(ctx, func() error {
		_, err := db.writer.ExecContext(ctx, `PRAGMA journal_mode = WAL`)
		return err
	}))
}

// ExpectSmallWrites lets SQLite keep in memory what it needs to undo one statement, which otherwise goes to a temporary file.
// It is for after the migrations, whose sorts may be too large for memory.
func (db *DB) ExpectSmallWrites(ctx context.Context) error {
	if db.location.Engine != dburl.SQLite {
		return nil
	}
	return db.Single(ctx).Exec(`PRAGMA temp_store = MEMORY`)
}

// whileBusy tries again a few times, since SQLite does not wait for a process that is changing the file's journal mode.
func whileBusy(ctx context.Context, work func() error) error {
	for try := time.Duration(1); ; try++ {
		err := work()
		if sqliteCode(err) != sqlitelib.SQLITE_BUSY || try == 6 || pause.For(ctx, try*50*time.Millisecond) != nil {
			return err
		}
	}
}

// CopyTo writes a SQLite ledger, as it stands at one moment, to an absolute path that is new or an empty file. It holds up no writer.
func (db *DB) CopyTo(ctx context.Context, path string) error {
	copier, err := db.location.Open(sqliteCopier)
	if err != nil {
		return err
	}
	defer copier.Close()
	_, err = copier.ExecContext(ctx, `VACUUM INTO ?`, path)
	if db.faultOf(err) == damaged { // any other fault may be that of the copy's disk
		return db.explain(err)
	}
	return err
}

// largestToRewrite keeps EraseFreeSpace to some seconds, for which an application's INSERT has to wait.
const largestToRewrite = 500 << 20

// EraseFreeSpace rewrites a SQLite file and empties its log, so that no changed or deleted value is left in them. PostgreSQL is left to its autovacuum.
func (db *DB) EraseFreeSpace(ctx context.Context) error {
	if db.location.Engine != dburl.SQLite {
		return nil
	}
	size, err := First[int64](db.Read(ctx), `SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`)
	if err != nil {
		return err
	}
	if size > largestToRewrite {
		return errors.New("it is too large to rewrite now")
	}
	_, vacuumErr := db.writer.ExecContext(ctx, `VACUUM`)
	// After a VACUUM that filled the disk, this gives the space back.
	var isBusy, pages, copied int
	err = db.writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&isBusy, &pages, &copied)
	if isBusy != 0 {
		err = errors.New("another process is reading it")
	}
	return errors.Join(vacuumErr, err)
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
