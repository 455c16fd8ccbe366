package unsettled

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestSQLiteCountsFromTheIndexWithoutSorting(t *testing.T) {
	db, err := sqldb.Open(t.Context(), filepath.Join(t.TempDir(), "ledger.db"))
	want.NoError(t, err)
	defer db.Close()
	type step struct {
		ID, Parent, NotUsed int
		Detail              string
	}
	for query, args := range map[string][]any{selectGroups: nil, selectBetween: {1, "", 1, 2}} {
		steps, err := sqldb.All[step](db.Read(t.Context()), "EXPLAIN QUERY PLAN "+query, args...)
		want.NoError(t, err)
		var plan strings.Builder
		for _, s := range steps {
			plan.WriteString(s.Detail + "\n")
		}
		want.Text(t, plan.String(), "INDEX hookmend_deliveries_shape")
		want.NoText(t, plan.String(), "TEMP B-TREE")
	}
}

func TestThePostgresIndexHasTheExpressionOfTheQueries(t *testing.T) {
	migration, err := fs.ReadFile(sqldb.AdditiveMigrations, "postgres/00003_deliveries_shape.sql")
	want.NoError(t, err)
	oneLine := func(sql string) string { return strings.Join(strings.Fields(sql), " ") }
	want.Text(t, oneLine(string(migration)), "(hook_id + 0), "+oneLine(shape))
}
