// Package receipts reads receipts from the user's own database: PostgreSQL,
// MySQL, MariaDB or SQLite. It only ever reads, inside read-only transactions.
package receipts

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/reconciler"
)

// DefaultQuery fits a common receiver.
const DefaultQuery = "SELECT delivery_id FROM gh_event WHERE delivery_id IN (?)"

const queryTimeout = 30 * time.Second

// Only these are replaced, so a ? in a string or PostgreSQL's ? operator is left alone.
var (
	listPlaceholder  = regexp.MustCompile(`(?i)\bIN\s*\(\s*(\?|\$1)\s*\)`)
	arrayPlaceholder = regexp.MustCompile(`(?i)(\bANY\s*\(\s*)(\?|\$1)`)
)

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

// Held returns those of the GUIDs that the query selects.
func (t *Table) Held(ctx context.Context, guids []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	tx, err := t.db.BeginTxx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return nil, fmt.Errorf("receipts %s: %s; check --receipts, and that the database is up", t.location, text.Clean(err.Error()))
	}
	defer tx.Rollback() //nolint:errcheck // nothing was written
	var rows []sql.NullString
	query, args := t.bind(guids)
	if err := tx.SelectContext(ctx, &rows, query, args...); ctx.Err() != nil {
		return nil, fmt.Errorf("receipts %s: no answer in %s; the GUID column needs an index", t.location, queryTimeout)
	} else if err != nil {
		return nil, fmt.Errorf("%w on %s: %s; --receipts-query must select one column of GUIDs", reconciler.ErrReceiptsQuery, t.location, text.Clean(err.Error()))
	}
	held := make([]string, len(rows))
	for i, row := range rows {
		held[i] = row.String
	}
	return held, nil
}

func (t *Table) bind(guids []string) (query string, args []any) {
	if t.takesArray() {
		return arrayPlaceholder.ReplaceAllString(t.query, "${1}$$1"), []any{pq.StringArray(guids)}
	}
	for _, guid := range guids {
		args = append(args, guid)
	}
	list := t.db.Rebind("IN (?" + strings.Repeat(", ?", len(guids)-1) + ")")
	return listPlaceholder.ReplaceAllLiteralString(t.query, list), args
}
