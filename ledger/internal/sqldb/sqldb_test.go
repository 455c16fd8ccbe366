package sqldb

import (
	"regexp"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var sqlComment = regexp.MustCompile(`--.*`)

// indexesOfStates serve counts and lists. A dry run makes neither, and copies a backlog more quickly without them.
const indexesOfStates = `'hookmend_deliveries_state', 'hookmend_deliveries_repository', 'hookmend_deliveries_owed',
	'hookmend_deliveries_gap_from', 'hookmend_deliveries_skipped_from'`

func TestThrowawaySchemaIsThatOfTheMigrations(t *testing.T) {
	statements, err := All[string](openLedger(t, testdb.SQLite(t)).Read(t.Context()), `
		SELECT sql FROM sqlite_schema WHERE tbl_name NOT IN ('hookmend_migrations', 'sqlite_sequence') AND sql IS NOT NULL
			AND name NOT IN (`+indexesOfStates+`)
		ORDER BY tbl_name, type DESC, name`)
	want.NoError(t, err)
	var schema strings.Builder
	schema.WriteString("-- Do not edit. After a change to migrations/sqlite, run this package's tests with -update.\nBEGIN;\n")
	for _, statement := range statements {
		schema.WriteString(strings.Join(strings.Fields(sqlComment.ReplaceAllString(statement, "")), " ") + ";\n")
	}
	schema.WriteString("INSERT INTO hookmend_receivers (name) VALUES ('');\nCOMMIT;\n")
	want.File(t, "throwaway.sql", schema.String())
}
