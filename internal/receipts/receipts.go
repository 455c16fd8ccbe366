// Package receipts reads receipts from the user's own database: PostgreSQL,
// MySQL, MariaDB or SQLite. It only ever reads, inside read-only transactions.
package receipts

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/text"
)

// DefaultQuery fits a common receiver.
const DefaultQuery = "SELECT delivery_id FROM gh_event WHERE delivery_id IN (?)"

const queryTimeout = 30 * time.Second

// Only these are replaced, so a ? in a string or PostgreSQL's ? operator is left alone.
var (
	listPlaceholder  = regexp.MustCompile(`(?i)\bIN\s*\(\s*(\?|\$1)\s*\)`)
	arrayPlaceholder = regexp.MustCompile(`(?i)(\bANY\s*\(\s*)(\?|\$1)`)
)

var binaryType = regexp.MustCompile(`BYTEA|BINARY|BLOB`)

// ErrQuery means that the database was reached, but could not run the query.
var ErrQuery = errors.New("the receipts query does not run")

// Table is a reconciler.ReceiptSource.
type Table struct {
	location dburl.Location
	query    string
	db       *sqlx.DB
}

// Open checks a location and a query, without connecting.
func Open(location, query string) (*Table, error) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil, fmt.Errorf("--receipts: %w", err)
	}
	t := &Table{location: where, query: strings.TrimRight(strings.TrimSpace(query), ";")}
	if len(listPlaceholder.FindAllString(query, -1)) != 1 && !t.takesArray() {
		return nil, errors.New("--receipts-query needs one IN (?) for the GUIDs, as in: " + DefaultQuery)
	}
	if t.db, err = where.Open("mode=ro&_busy_timeout=10000"); err != nil {
		return nil, fmt.Errorf("--receipts: %w", err)
	}
	t.db.SetMaxOpenConns(4)
	return t, nil
}

func (t *Table) takesArray() bool {
	return t.location.Engine == dburl.Postgres && arrayPlaceholder.MatchString(t.query)
}

// String names the database and, by a short hash, any query but the default.
func (t *Table) String() string {
	if t.query == DefaultQuery {
		return t.location.String()
	}
	sum := sha256.Sum256([]byte(t.query))
	return fmt.Sprintf("%s (query %x)", t.location, sum[:3])
}

// Close closes the connections.
func (t *Table) Close() error { return t.db.Close() }

// Held returns those of the GUIDs that the query selects, in whichever form the column stores them.
func (t *Table) Held(ctx context.Context, guids []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tx, err := t.db.BeginTxx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, fmt.Errorf("receipts %s: %s; check --receipts, and that the database is up", t.location, text.Clean(err.Error()))
	}
	defer tx.Rollback() //nolint:errcheck // nothing was written
	held, err := t.lookUp(ctx, tx, guids)
	if ctx.Err() != nil {
		return nil, fmt.Errorf("receipts %s: no answer in %s; the GUID column needs an index", t.location, queryTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("%w on %s: %s; --receipts-query must select one column of GUIDs", ErrQuery, t.location, text.Clean(err.Error()))
	}
	return held, nil
}

// lookUp asks for the GUIDs as GitHub writes them, and then for the other forms of those that it did not find.
// It converts the GUIDs and never the column, so the column's index is used.
func (t *Table) lookUp(ctx context.Context, tx *sqlx.Tx, guids []string) ([]string, error) {
	first, err := t.ask(ctx, tx, forms{text: guids})
	if err != nil {
		return nil, err
	}
	held := matching(guids, first.values)
	missing := slices.DeleteFunc(slices.Clone(guids), func(guid string) bool { return slices.Contains(held, guid) })
	// A SQLite column can hold bytes whatever its type. Elsewhere, bytes are an error unless the column is binary.
	others := otherForms(missing, first.binary || t.location.Engine == dburl.SQLite)
	second, err := t.ask(ctx, tx, others)
	return append(held, matching(missing, second.values)...), err
}

// answer is the column that the query selected.
type answer struct {
	values []string
	binary bool
}

func (t *Table) ask(ctx context.Context, tx *sqlx.Tx, wanted forms) (answer, error) {
	if len(wanted.text) == 0 {
		return answer{}, nil
	}
	query, args := t.bind(wanted)
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return answer{}, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return answer{}, err
	}
	if len(columns) != 1 {
		return answer{}, fmt.Errorf("it selects %d columns", len(columns))
	}
	result := answer{binary: binaryType.MatchString(columns[0].DatabaseTypeName())}
	for rows.Next() {
		var value sql.NullString
		if err := rows.Scan(&value); err != nil {
			return answer{}, err
		}
		result.values = append(result.values, value.String)
	}
	return result, rows.Err()
}

func (t *Table) bind(wanted forms) (query string, args []any) {
	if t.takesArray() {
		array := pq.StringArray(slices.Clone(wanted.text))
		for _, form := range wanted.binary {
			array = append(array, `\x`+hex.EncodeToString(form))
		}
		return arrayPlaceholder.ReplaceAllString(t.query, "${1}$$1"), []any{array}
	}
	for _, form := range wanted.text {
		args = append(args, form)
	}
	for _, form := range wanted.binary {
		args = append(args, form)
	}
	list := t.db.Rebind("IN (?" + strings.Repeat(", ?", len(args)-1) + ")")
	return listPlaceholder.ReplaceAllLiteralString(t.query, list), args
}
