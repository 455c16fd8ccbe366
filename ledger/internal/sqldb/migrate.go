package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"
	"github.com/pressly/goose/v3"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/migrations"
)

const (
	// lockTimeout is how long a migration waits for one table on PostgreSQL, since an application's INSERT queues behind it.
	// It is over the second after which the server interrupts an autovacuum that is in the way.
	lockTimeout = 2 * time.Second
	// lockPatience is how long a migration goes on trying while others hold what it needs.
	lockPatience = 5 * time.Minute
	// writersTurn is over the longest sleep of a writer that waits for SQLite's lock.
	writersTurn = 150 * time.Millisecond
)

// Migration brings a ledger to a format from the one before it.
type Migration struct {
	Format int64
	Name   string
	// Run is for work that SQL cannot do. It commits in batches, so it must be safe to repeat, and to run twice at once.
	Run func(context.Context) error

	statements string // of a migration without Run, which is one transaction
}

// Format returns the number of the last migration that the ledger has had, or zero for a database without a ledger.
func (db *DB) Format(ctx context.Context) (int64, error) {
	var format int64
	err := whileBusy(ctx, func() (err error) {
		format, err = db.readFormat(ctx)
		return err
	})
	return format, db.explainUnreachable(err)
}

const selectFormat = `SELECT COALESCE(max(version_id), 0) FROM hookmend_migrations`

func (db *DB) readFormat(ctx context.Context) (format int64, err error) {
	if db.location.Engine == dburl.SQLite {
		var exists bool
		err := db.reader.GetContext(ctx, &exists, `SELECT count(*) FROM sqlite_schema WHERE name = 'hookmend_migrations'`)
		if !exists {
			return 0, err
		}
	}
	err = db.reader.GetContext(ctx, &format, selectFormat)
	if pq.As(err, "42P01") != nil { // undefined_table
		return 0, nil
	}
	return format, err
}

// Migrate runs the SQL migrations that the ledger lacks, and then those of inGo.
// Any number of processes may do so at once: each migration is committed by one, and the others then find it done.
func (db *DB) Migrate(ctx context.Context, log *slog.Logger, inGo ...Migration) error {
	inSQL, err := sqlMigrations(db.location.Engine)
	if err != nil {
		return err
	}
	if last := inSQL[len(inSQL)-1]; len(inGo) > 0 && inGo[0].Format <= last.Format {
		return fmt.Errorf("migration %q must be numbered after %q, which is %d", inGo[0].Name, last.Name, last.Format)
	}
	all := slices.Concat(inSQL, inGo)
	for {
		format, err := db.Format(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(m Migration) bool { return m.Format > format })
		if i < 0 {
			return nil
		}
		next := all[i]
		if format == 0 {
			// A new ledger has no rows for inGo to work on. It is one transaction, so that nobody finds it half made.
			next = Migration{Format: all[len(all)-1].Format, Name: "create the tables", statements: joinStatements(inSQL)}
		} else {
			log.InfoContext(ctx, "migrating the ledger", "step", next.Name, "format", next.Format, "of", all[len(all)-1].Format)
		}
		if err := db.applyPatiently(ctx, log, format, next); err != nil {
			return fmt.Errorf("%s (migration %d): %w", next.Name, next.Format, db.explain(err))
		}
	}
}

// sqlMigrations reads the files of one database, in order.
func sqlMigrations(engine dburl.Engine) ([]Migration, error) {
	files, err := fs.Glob(migrations.FS, string(engine)+"/*.sql")
	if err != nil {
		return nil, err
	}
	var all []Migration
	for _, file := range files {
		format, err := goose.NumericComponent(file)
		if err != nil {
			return nil, err
		}
		statements, err := migrations.FS.ReadFile(file)
		if err != nil {
			return nil, err
		}
		_, name, _ := strings.Cut(strings.TrimSuffix(path.Base(file), ".sql"), "_")
		all = append(all, Migration{Format: format, Name: strings.ReplaceAll(name, "_", " "), statements: string(statements)})
	}
	return all, nil
}

func joinStatements(inSQL []Migration) string {
	var all strings.Builder
	for _, m := range inSQL {
		all.WriteString(m.statements + "\n")
	}
	return all.String()
}

// applyPatiently returns nil once the ledger has left the format from, whichever process did that.
func (db *DB) applyPatiently(ctx context.Context, log *slog.Logger, from int64, m Migration) error {
	for began := time.Now(); ; {
		err := db.apply(ctx, from, m)
		if err == nil {
			if from > 0 && db.location.Engine == dburl.SQLite && time.Since(began) > writersTurn {
				return pause.For(ctx, writersTurn) // SQLite keeps no queue, so an application could otherwise wait for every migration
			}
			return nil
		}
		if format, _ := db.readFormat(ctx); format > from {
			return nil
		}
		if !isLockedOut(err) {
			return err
		}
		if time.Since(began) > lockPatience {
			return fmt.Errorf("%w; another transaction, such as a dump, has held the ledger's tables for %s: try again when it has ended", err, lockPatience)
		}
		log.WarnContext(ctx, "waiting for another transaction to let go of the ledger's tables", "step", m.Name)
		if err := pause.For(ctx, lockTimeout); err != nil {
			return err
		}
	}
}

func isLockedOut(err error) bool {
	return sqliteCode(err) == sqlitelib.SQLITE_BUSY || pq.As(err, "55P03", "40P01") != nil // lock_not_available, deadlock_detected
}

// apply has goose run and record one migration.
func (db *DB) apply(ctx context.Context, from int64, m Migration) error {
	up := &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error { return db.runStatements(ctx, tx, from, m.statements) }}
	if m.Run != nil {
		up = &goose.GoFunc{RunDB: func(ctx context.Context, _ *sql.DB) error { return m.Run(ctx) }}
	}
	// goose holds one connection throughout and records with a second, so it cannot share SQLite's one writer with Run.
	// On a large ledger a migration also takes longer than the ledger's own connections wait for an answer.
	pool, err := db.location.Patient().Open(sqliteWriter)
	if err != nil {
		return err
	}
	defer pool.Close()
	dialect := goose.DialectSQLite3
	if db.location.Engine == dburl.Postgres {
		dialect = goose.DialectPostgres
	}
	provider, err := goose.NewProvider(dialect, pool.DB, nil, goose.WithTableName("hookmend_migrations"),
		goose.WithDisableGlobalRegistry(true), goose.WithGoMigrations(goose.NewGoMigration(m.Format, up, nil)))
	if err != nil {
		return err
	}
	_, err = provider.ApplyVersion(ctx, m.Format, true)
	if partial, ok := errors.AsType[*goose.PartialError](err); ok {
		return partial.Err
	}
	return err
}

// runStatements first waits for any other process's migration, as SQLite's BEGIN has already.
// The lock and the timeout end with the transaction, so they work through PgBouncer.
func (db *DB) runStatements(ctx context.Context, tx *sql.Tx, from int64, statements string) error {
	if db.location.Engine == dburl.Postgres {
		_, err := tx.ExecContext(ctx, fmt.Sprintf(
			`SET LOCAL lock_timeout = %d; LOCK TABLE hookmend_migrations IN EXCLUSIVE MODE`, lockTimeout.Milliseconds()))
		if err != nil {
			return err
		}
	}
	var format int64
	if err := tx.QueryRowContext(ctx, selectFormat).Scan(&format); err != nil {
		return err
	}
	if format != from {
		return errors.New("another process has run it")
	}
	_, err := tx.ExecContext(ctx, statements)
	return err
}
