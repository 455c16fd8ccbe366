package dburl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// ask connects to a location, and returns the one value that a query selects.
func ask(location, query string) (value string, err error) {
	where, err := dburl.Parse(location)
	if err != nil {
		return "", err
	}
	db, err := where.Open("")
	if err != nil {
		return "", err
	}
	defer db.Close()
	err = db.Get(&value, query)
	return value, err
}

func wantAnswer(t *testing.T, location, query, wanted string) {
	t.Helper()
	got, err := ask(location, query)
	if err != nil {
		got = err.Error()
	}
	want.Equal(t, location, got, wanted)
}

func TestSQLiteURLsNameTheApplicationsFile(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	path := filepath.Join(folder, "my app.db")
	want.NoError(t, os.WriteFile(path, nil, 0o600))
	for _, location := range []string{
		"my app.db", "file:./my app.db", `"file:./my app.db"`, "file:my%20app.db?connection_limit=1", "file:" + path, "file://" + path,
		"file://localhost" + path, "sqlite:my app.db", "sqlite3:my app.db?pool=5", "sqlite://my app.db", "sqlite://" + path,
		"sqlite:///my app.db", "sqlite+aiosqlite:///./my app.db", "sqlite:///" + path, "jdbc:sqlite:my app.db",
	} {
		where, err := dburl.Parse(location)
		want.NoError(t, err)
		want.Equal(t, location, where.Path, path)
	}
}

func TestALedgerWhoseNameWasTakenLiterallyIsStillFound(t *testing.T) {
	t.Chdir(t.TempDir())
	for location, name := range map[string]string{"file:ledger.db": "file:ledger.db", "sqlite://ledger.db?mode=rwc": "ledger.db?mode=rwc"} {
		want.NoError(t, os.WriteFile(name, nil, 0o600))
		where, err := dburl.Parse(location)
		want.NoError(t, err)
		want.Equal(t, location, filepath.Base(where.Path), name)
	}
}

func TestAConnectionStringIsNotTakenForAPath(t *testing.T) {
	for _, location := range []string{
		"Host=127.0.0.1;Database=app;Password=HUSH;SSL Mode=Require", "Server=127.0.0.1;Uid=me;Pwd=HUSH",
		"pgsql:host=127.0.0.1;password=HUSH", "host=127.0.0.1 password=HUSH", "Data Source=app.db",
	} {
		_, err := dburl.Parse(location)
		want.Error(t, err, "write the database as a URL")
		want.NoText(t, err.Error(), "HUSH")
	}
}

func TestOtherClientsPostgresURLsConnect(t *testing.T) {
	location := testdb.Postgres(t)
	place := strings.TrimPrefix(location, "postgres://hookmend@")
	address, database, _ := strings.Cut(place, "/")
	for _, url := range []string{
		location + "?schema=public&connection_limit=5&pool_timeout=2&pgbouncer=true&socket_timeout=5&statement_cache_size=0",
		location + "?channel_binding=prefer&gssencmode=disable&keepalives=1&keepalives_idle=30&tcp_user_timeout=5",
		location + "?pool=5&encoding=unicode&prepared_statements=false&reaping_frequency=10&checkout_timeout=5",
		location + "?conn_max_age=600&conn_health_checks=true&pool_max_conns=4&default_query_exec_mode=exec",
		location + "?serverVersion=16&charset=utf8&ssl=false",
		"postgresql+asyncpg://hookmend@" + place + "?prepared_statement_cache_size=0",
		"postgis://hookmend@" + place,
		"'" + location + "'",
		"jdbc:postgresql://" + place + "?user=hookmend&ApplicationName=app&reWriteBatchedInserts=true&connectTimeout=10",
		"postgres://hookmend@127.0.0.1:1," + address + "/" + database,
		"postgres://hookmend@127.0.0.1:1/" + database + "?port=" + strings.TrimPrefix(address, "127.0.0.1:"),
	} {
		wantAnswer(t, url, "SELECT current_database()", database)
	}
	wantAnswer(t, testdb.PgBouncer(t)+"?schema=public&pgbouncer=true", "SELECT current_schema()", "public")
}

func TestPostgresSchemasAndSettingsAreHonoured(t *testing.T) {
	location := testdb.Postgres(t)
	testdb.Exec(t, location, `CREATE SCHEMA "MyApp"`, `CREATE SCHEMA app`)
	wantAnswer(t, location+"?schema=MyApp", "SELECT current_schema()", "MyApp")
	for _, name := range []string{"currentSchema", "search_path", "schema_search_path"} {
		wantAnswer(t, location+"?"+name+"=app,public", "SELECT current_schema()", "app")
	}
	wantAnswer(t, location+"?options=-c%20search_path%3Dapp", "SELECT current_schema()", "app")
	wantAnswer(t, location+"?statement_timeout=7s", "SHOW statement_timeout", "7s")
	wantAnswer(t, location+"?TimeZone=Asia/Tokyo", "SHOW timezone", "Asia/Tokyo")
	_, err := ask(location+"?no_such_setting=1", "SELECT 1")
	want.Error(t, err, "no_such_setting")
}

func TestOtherClientsMySQLURLsConnect(t *testing.T) {
	place := strings.TrimPrefix(testdb.MariaDB(t), "mysql://root@")
	for _, url := range []string{
		"jdbc:mysql://" + place + "?user=root&useSSL=false&allowPublicKeyRetrieval=true&serverTimezone=UTC",
		"trilogy://root@" + place + "?pool=5&encoding=utf8mb4",
		"mysql://root@" + place + "?connection_limit=5&ssl-mode=PREFERRED&requireSSL=false",
	} {
		wantAnswer(t, url, "SELECT 1", "1")
	}
}
