package receipts_test

import (
	"testing"

	"github.com/hookmend/hookmend/internal/receipts"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAGUIDMatchesInEachStoredForm(t *testing.T) {
	const (
		guid   = "6ccd780c-baba-1026-9564-5b8c656024db"
		digits = "6ccd780cbaba102695645b8c656024db"
		array  = "SELECT delivery_id FROM gh_event WHERE delivery_id = ANY($1)"
	)
	for _, c := range []struct {
		name                 string
		database             func(testing.TB) string
		column, value, query string
	}{
		{name: "sqlite hex", database: testdb.SQLite, column: "char(32)", value: "'" + digits + "'"},
		{name: "sqlite upper case", database: testdb.SQLite, column: "TEXT", value: "upper('" + guid + "')"},
		{name: "sqlite braces", database: testdb.SQLite, column: "TEXT", value: "'{" + guid + "}'"},
		{name: "sqlite bytes", database: testdb.SQLite, column: "uuid", value: "x'" + digits + "'"},
		{name: "sqlite .NET bytes", database: testdb.SQLite, column: "BLOB", value: "x'0c78cd6cbaba261095645b8c656024db'"},
		{name: "postgres hex", database: testdb.Postgres, column: "char(32)", value: "'" + digits + "'"},
		{name: "postgres upper hex", database: testdb.Postgres, column: "TEXT", value: "upper('" + digits + "')", query: array},
		{name: "postgres bytes", database: testdb.Postgres, column: "BYTEA", value: `'\x` + digits + "'"},
		{name: "postgres bytes in an array", database: testdb.Postgres, column: "BYTEA", value: `'\x` + digits + "'", query: array},
		{name: "mariadb hex", database: testdb.MariaDB, column: "char(32)", value: "'" + digits + "'"},
		{name: "mariadb uuid", database: testdb.MariaDB, column: "UUID", value: "'" + guid + "'"},
		{name: "mariadb bytes", database: testdb.MariaDB, column: "BINARY(16)", value: "x'" + digits + "'"},
		{name: "mariadb bytes, time first", database: testdb.MariaDB, column: "BINARY(16)", value: "x'1026baba6ccd780c95645b8c656024db'"},
	} {
		t.Run(c.name, func(t *testing.T) {
			location := c.database(t)
			testdb.Exec(t, location, "CREATE TABLE gh_event (delivery_id "+c.column+" UNIQUE)", "INSERT INTO gh_event VALUES ("+c.value+")")
			if c.query == "" {
				c.query = receipts.DefaultQuery
			}
			source, err := receipts.Open(location, c.query)
			want.NoError(t, err)
			defer source.Close()
			found, err := source.Held(t.Context(), []string{absent, guid})
			want.NoError(t, err)
			want.Equal(t, "held", found, []string{guid})
		})
	}
}

func TestHexGUIDsAreFoundThroughTheIndex(t *testing.T) {
	// abs() fails on the second row, so the query fails if it visits rows that it did not ask for.
	const query = "SELECT delivery_id FROM gh_event WHERE abs(n) = 1 AND delivery_id IN (?)"
	location := testdb.SQLite(t)
	testdb.Exec(t, location, "CREATE TABLE gh_event (delivery_id char(32), n INTEGER)",
		"INSERT INTO gh_event VALUES (replace('"+done+"', '-', ''), 1), ('other', -9223372036854775808)")
	_, err := held(t, location, query)
	want.Error(t, err, "integer overflow")

	testdb.Exec(t, location, "CREATE INDEX by_guid ON gh_event (delivery_id)")
	found, err := held(t, location, query)
	want.NoError(t, err)
	want.Equal(t, "held", found, []string{done})
}
