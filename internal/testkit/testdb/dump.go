package testdb

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

// Dump returns every value in a ledger as text, so that a test can look for what must not be there.
func Dump(tb testing.TB, location string) string {
	tb.Helper()
	db := Open(tb, location)
	defer db.Close()
	listTables := `SELECT name FROM sqlite_master WHERE type = 'table'`
	if strings.HasPrefix(location, "postgres") {
		listTables = `SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`
	}
	var dump []string
	for _, table := range values(tb, db, listTables) {
		dump = append(dump, values(tb, db, `SELECT * FROM `+table)...)
	}
	return strings.Join(dump, "\n")
}

func values(tb testing.TB, db *sql.DB, query string) (all []string) {
	rows, err := db.Query(query)
	want.NoError(tb, err)
	defer rows.Close()
	columns, err := rows.Columns()
	want.NoError(tb, err)
	row := make([]sql.NullString, len(columns))
	targets := make([]any, len(columns))
	for i := range row {
		targets[i] = &row[i]
	}
	for rows.Next() {
		want.NoError(tb, rows.Scan(targets...))
		for _, value := range row {
			all = append(all, value.String)
		}
	}
	want.NoError(tb, rows.Err())
	return all
}
