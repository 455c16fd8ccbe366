package sqldb

import (
	"context"
	"slices"

	"github.com/jmoiron/sqlx"
)

// BatchSize bounds the rows of one statement, and so the memory and the locks that it takes.
const BatchSize = 500

// Querier runs SQL written with ? on either database. A slice argument fills an IN (?).
type Querier struct {
	db   *DB
	ctx  context.Context
	conn sqlx.ExtContext
}

// Read is for queries that change nothing.
func (db *DB) Read(ctx context.Context) Querier { return Querier{db: db, ctx: ctx, conn: db.reader} }

// Single is for a write of one statement, which needs no transaction and no lease.
func (db *DB) Single(ctx context.Context) Querier {
	return Querier{db: db, ctx: ctx, conn: db.writer}
}

// Write runs change in one transaction, and commits it unless change returns an error.
// Others may be waiting for its locks, so change must not wait for anything but the database.
// PostgreSQL ends the transaction if change keeps it waiting for dburl.IdleTransactionLimit.
func (db *DB) Write(ctx context.Context, change func(Querier) error) error {
	tx, err := db.writer.BeginTxx(ctx, nil)
	if err != nil {
		return db.wrap(err)
	}
	defer tx.Rollback() //nolint:errcheck // a no-op after Commit
	q := Querier{db: db, ctx: ctx, conn: tx}
	if err := q.checkLease(); err != nil {
		return err
	}
	if err := change(q); err != nil {
		return err
	}
	return db.wrap(tx.Commit())
}

// Exec runs a statement.
func (q Querier) Exec(query string, args ...any) error {
	_, err := q.Count(query, args...)
	return err
}

// ExecEach runs several statements in order, each with the same ids as its one argument.
func (q Querier) ExecEach(ids []int64, statements ...string) error {
	for _, statement := range statements {
		if err := q.Exec(statement, ids); err != nil {
			return err
		}
	}
	return nil
}

// Count runs a statement and returns how many rows it changed.
func (q Querier) Count(query string, args ...any) (int, error) {
	query, args, err := sqlx.In(query, args...)
	if err != nil {
		return 0, q.db.wrap(err)
	}
	result, err := q.conn.ExecContext(q.ctx, q.conn.Rebind(query), args...)
	if err != nil {
		return 0, q.db.wrap(err)
	}
	n, err := result.RowsAffected()
	return int(n), q.db.wrap(err)
}

// All returns every row of a query.
func All[T any](q Querier, query string, args ...any) ([]T, error) {
	query, args, err := sqlx.In(query, args...)
	if err != nil {
		return nil, q.db.wrap(err)
	}
	var rows []T
	err = sqlx.SelectContext(q.ctx, q.conn, &rows, q.conn.Rebind(query), args...)
	return rows, q.db.wrap(err)
}

// AllIn returns every row of a query whose one argument fills an IN (?). It asks about a batch of the values at a time.
func AllIn[T, V any](q Querier, query string, values []V) ([]T, error) {
	var all []T
	for batch := range slices.Chunk(values, BatchSize) {
		rows, err := All[T](q, query, batch)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// First returns the first row, or the zero value when there is none.
func First[T any](q Querier, query string, args ...any) (row T, err error) {
	rows, err := All[T](q, query, args...)
	if len(rows) > 0 {
		row = rows[0]
	}
	return row, err
}

// InsertReturning writes all rows in one statement, whose VALUES name the fields of T, and returns what the statement returns.
func InsertReturning[R, T any](q Querier, query string, rows []T) ([]R, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	query, args, err := sqlx.Named(query, rows)
	if err != nil {
		return nil, q.db.wrap(err)
	}
	return All[R](q, query, args...)
}

// Insert writes all rows in one statement, whose VALUES name the fields of T.
func Insert[T any](q Querier, query string, rows []T) error {
	_, err := InsertReturning[int64](q, query, rows)
	return err
}

// OnPostgres returns SQL that only PostgreSQL needs, or nothing.
func (q Querier) OnPostgres(sql string) string { return q.db.OnPostgres(sql) }

// OnSQLite returns SQL that only SQLite needs, or nothing.
func (q Querier) OnSQLite(sql string) string { return q.db.OnSQLite(sql) }
