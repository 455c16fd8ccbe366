package receipts_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/receipts"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const (
	done   = "aaaaaaaa-0000-4000-8000-000000000001"
	stuck  = "aaaaaaaa-0000-4000-8000-000000000002"
	absent = "aaaaaaaa-0000-4000-8000-000000000003"
)

func table(t *testing.T, location, column string) string {
	testdb.Exec(t, location, "CREATE TABLE gh_event (delivery_id "+column+" UNIQUE, state VARCHAR(9))",
		"INSERT INTO gh_event VALUES ('"+done+"', 'done?'), ('"+stuck+"', 'stuck')")
	return location
}

func held(t *testing.T, location, query string) ([]string, error) {
	source, err := receipts.Open(location, query)
	want.NoError(t, err)
	defer source.Close()
	found, err := source.Held(t.Context(), []string{done, stuck, absent})
	slices.Sort(found)
	return found, err
}

func TestQueries(t *testing.T) {
	const processed = "SELECT delivery_id FROM gh_event WHERE state = 'done?' AND delivery_id in ( ? );"
	both, one := []string{done, stuck}, []string{done}
	for name, c := range map[string]struct {
		database      func(testing.TB) string
		column, query string
		held          []string
	}{
		"sqlite":                       {testdb.SQLite, "TEXT", receipts.DefaultQuery, both},
		"sqlite, processed rows only":  {testdb.SQLite, "TEXT", processed, one},
		"mariadb":                      {testdb.MariaDB, "VARCHAR(64)", receipts.DefaultQuery, both},
		"mariadb, processed rows only": {testdb.MariaDB, "VARCHAR(64)", processed, one},
		"postgres text":                {testdb.Postgres, "TEXT", processed, one},
		"postgres uuid":                {testdb.Postgres, "UUID", receipts.DefaultQuery, both},
		"postgres casts":               {testdb.Postgres, "UUID", "SELECT delivery_id::text FROM gh_event WHERE delivery_id::text IN (?)", both},
		"postgres array":               {testdb.Postgres, "UUID", "SELECT delivery_id FROM gh_event WHERE delivery_id = ANY($1::uuid[])", both},
		"pgbouncer":                    {testdb.PgBouncer, "UUID", receipts.DefaultQuery, both},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := held(t, table(t, c.database(t), c.column), c.query)
			want.NoError(t, err)
			want.Equal(t, "held", found, c.held)
		})
	}
}

func TestMySQLURLsAsPeopleWriteThem(t *testing.T) {
	root := table(t, testdb.MariaDB(t), "VARCHAR(64)")
	testdb.Exec(t, root, "CREATE USER reader@localhost IDENTIFIED BY 'p@ss/w#rd'", "GRANT SELECT ON *.* TO reader@localhost")
	_, place, _ := strings.Cut(root, "@")
	host, database, _ := strings.Cut(place, "/")
	for _, url := range []string{
		"mysql://reader:p%40ss%2Fw%23rd@" + place,
		"mysql://reader:p@ss/w#rd@" + place,
		"mysql+pymysql://reader:p%40ss%2Fw%23rd@" + place + "?charset=utf8mb4",
		"mariadb://reader:p%40ss%2Fw%23rd@tcp(" + host + ")/" + database + "?parseTime=true",
	} {
		found, err := held(t, url, receipts.DefaultQuery)
		want.NoError(t, err)
		want.Equal(t, url, len(found), 2)
	}
	_, err := held(t, "mysql://reader:WRONG@"+place, receipts.DefaultQuery)
	want.Error(t, err, "Access denied")
	want.NoText(t, err.Error(), "WRONG")
}

func TestTheDatabaseIsOnlyRead(t *testing.T) {
	for name, database := range map[string]func(testing.TB) string{"sqlite": testdb.SQLite, "postgres": testdb.Postgres, "mariadb": testdb.MariaDB} {
		t.Run(name, func(t *testing.T) {
			location := table(t, database(t), "VARCHAR(64)")
			_, err := held(t, location, "DELETE FROM gh_event WHERE delivery_id IN (?) RETURNING delivery_id")
			want.Equal(t, "refused as a bad query", errors.Is(err, receipts.ErrQuery), true)
			want.Equal(t, "rows", testdb.Count(t, location, "SELECT count(*) FROM gh_event"), 2)
		})
	}
}
