package ledger

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"

	"github.com/jmoiron/sqlx"
)

// batchSize bounds the rows of one statement, and so the memory and the locks that it takes.
const batchSize = 500

// querier runs SQL written with ? on either database. A slice argument fills an IN (?).
type querier struct {
	ctx context.Context
	db  sqlx.ExtContext
}

func (l *Ledger) read(ctx context.Context) querier { return querier{ctx, l.reader} }

// single is for a write of one statement, which needs no transaction.
func (l *Ledger) single(ctx context.Context) querier { return querier{ctx, l.writer} }

func (l *Ledger) write(ctx context.Context, change func(querier) error) error {
	tx, err := l.writer.BeginTxx(ctx, nil)
	if err != nil {
		return wrap(err)
	}
	defer tx.Rollback() //nolint:errcheck // a no-op after Commit
	if err := change(querier{ctx, tx}); err != nil {
		return err
	}
	return wrap(tx.Commit())
}

func (q querier) exec(query string, args ...any) error {
	_, err := q.count(query, args...)
	return err
}

// count runs a statement and returns how many rows it changed.
func (q querier) count(query string, args ...any) (int, error) {
	query, args, err := sqlx.In(query, args...)
	if err != nil {
		return 0, wrap(err)
	}
	result, err := q.db.ExecContext(q.ctx, q.db.Rebind(query), args...)
	if err != nil {
		return 0, wrap(err)
	}
	n, err := result.RowsAffected()
	return int(n), wrap(err)
}

func all[T any](q querier, query string, args ...any) ([]T, error) {
	query, args, err := sqlx.In(query, args...)
	if err != nil {
		return nil, wrap(err)
	}
	var rows []T
	err = sqlx.SelectContext(q.ctx, q.db, &rows, q.db.Rebind(query), args...)
	return rows, wrap(err)
}

// first returns the first row, or the zero value when there is none.
func first[T any](q querier, query string, args ...any) (row T, err error) {
	rows, err := all[T](q, query, args...)
	if len(rows) > 0 {
		row = rows[0]
	}
	return row, err
}

// insertReturning writes all rows in one statement, whose VALUES name the fields of T.
func insertReturning[R, T any](q querier, query string, rows []T) ([]R, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	query, args, err := sqlx.Named(query, rows)
	if err != nil {
		return nil, wrap(err)
	}
	return all[R](q, query, args...)
}

func insert[T any](q querier, query string, rows []T) error {
	_, err := insertReturning[int64](q, query, rows)
	return err
}

func wrap(err error) error {
	if err != nil {
		return fmt.Errorf("ledger: %w", err)
	}
	return nil
}

func jsonValue[T any](v T) (driver.Value, error) {
	encoded, err := json.Marshal(v)
	return string(encoded), err
}

func scanJSON[T any](column any, into *T) error {
	encoded, ok := column.(string)
	if !ok {
		return fmt.Errorf("want JSON text, got %T", column)
	}
	return json.Unmarshal([]byte(encoded), into)
}
