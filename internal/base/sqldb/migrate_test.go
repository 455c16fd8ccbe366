package sqldb

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const (
	addTable = "CREATE TABLE hookmend_added (n BIGINT); INSERT INTO hookmend_added VALUES (1);"
	addIndex = "-- A comment may come first.\nCREATE INDEX CONCURRENTLY hookmend_events_sender ON hookmend_events (sender);"

	validIndexes = "SELECT count(*) FROM pg_index WHERE indexrelid = to_regclass('hookmend_events_sender') AND indisvalid"
	addEvent     = `INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, pull_request, size, received_at, headers, body)
		VALUES ('', ?, 0, '', '', '', '', FALSE, 0, 0, '{}', ?)`
)

// additions makes one additive migration of each statement, for both databases.
func additions(statements ...string) fs.FS {
	files := fstest.MapFS{}
	for i, statement := range statements {
		name := string(rune('a'+i)) + ".sql"
		files["postgres/"+name] = &fstest.MapFile{Data: []byte(statement)}
		files["sqlite/"+name] = &fstest.MapFile{Data: []byte(strings.Replace(statement, " CONCURRENTLY", "", 1))}
	}
	return files
}

func openWith(t *testing.T, location string, statements ...string) *DB {
	t.Helper()
	db, err := open(t.Context(), location, additions(statements...))
	want.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestAnAdditiveMigrationRunsOnceUnderConcurrentOpens(t *testing.T) {
	for name, database := range map[string]func(testing.TB) string{"sqlite": testdb.SQLite, "postgres": testdb.Postgres, "pgbouncer": testdb.PgBouncer} {
		t.Run(name, func(t *testing.T) {
			location := database(t)
			var opening sync.WaitGroup
			for range 8 {
				opening.Go(func() {
					db, err := open(t.Context(), location, additions(addTable, "UPDATE hookmend_added SET n = n + 1", addIndex))
					want.Equal(t, "error", err, nil)
					if err == nil {
						t.Cleanup(func() { _ = db.Close() })
					}
				})
			}
			opening.Wait()
			want.Equal(t, "sum", testdb.Count(t, location, "SELECT sum(n) FROM hookmend_added"), 2)
			want.Equal(t, "format", testdb.Count(t, location, "SELECT max(version_id) FROM hookmend_migrations"), 1)
			want.Eventually(t, "the index", func() bool {
				return testdb.Count(t, location, "SELECT count(*) FROM hookmend_additive_migrations WHERE finished_at > 0") == 3
			})
		})
	}
}

func TestAFailedAdditiveMigrationLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		_, err := open(t.Context(), location, additions(addTable+" SELECT nonsense;"))
		want.Error(t, err, "migration a.sql", "nonsense")
		openWith(t, location, addTable)
		want.Equal(t, "rows", testdb.Count(t, location, "SELECT count(*) FROM hookmend_added"), 1)
	})
}

func TestALaterReleasesAdditiveMigrationsAreIgnored(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		openWith(t, location, addTable, addIndex)
		want.NoError(t, openWith(t, location, addTable).Ping(t.Context()))
	})
}

// stallIndex opens a ledger whose index build cannot finish until the function that it returns is called.
func stallIndex(t *testing.T, location string) (db *DB, release func()) {
	openWith(t, location)
	writer, err := testdb.Open(t, location).Begin()
	want.NoError(t, err)
	_, err = writer.Exec("UPDATE hookmend_events SET size = 0")
	want.NoError(t, err)
	db = openWith(t, location, addIndex)
	want.Eventually(t, "the build", func() bool {
		return testdb.Count(t, location, "SELECT count(*) FROM pg_stat_progress_create_index WHERE datname = current_database()") == 1
	})
	return db, func() { want.NoError(t, writer.Rollback()) }
}

func TestAnIndexBuildBlocksNoWriteAndIsNotStartedTwice(t *testing.T) {
	t.Parallel()
	location := testdb.Postgres(t)
	db, release := stallIndex(t, location)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	want.NoError(t, db.Single(ctx).Exec(addEvent, "a", []byte("{}")))
	missing, err := db.MissingIndexes(t.Context())
	want.NoError(t, err)
	want.Equal(t, "missing", missing, []string{"hookmend_events_sender"})

	testdb.Exec(t, location, "UPDATE hookmend_additive_migrations SET started_at = 1")
	openWith(t, location, addIndex)
	want.Equal(t, "the claim's time", testdb.Count(t, location, "SELECT started_at FROM hookmend_additive_migrations"), 1)

	release()
	want.Eventually(t, "the index", func() bool { return testdb.Count(t, location, validIndexes) == 1 })
}

func TestAnInterruptedIndexBuildIsRedone(t *testing.T) {
	t.Parallel()
	const builds = " FROM pg_stat_progress_create_index WHERE datname = current_database()"
	location := testdb.Postgres(t)
	db, release := stallIndex(t, location)
	want.NoError(t, db.Close())
	testdb.Exec(t, location, "SELECT pg_cancel_backend(pid)"+builds)
	want.Eventually(t, "the build's end", func() bool { return testdb.Count(t, location, "SELECT count(*)"+builds) == 0 })
	release()
	want.Equal(t, "invalid indexes", testdb.Count(t, location, "SELECT count(*) FROM pg_index WHERE NOT indisvalid"), 1)

	testdb.Exec(t, location, "UPDATE hookmend_additive_migrations SET started_at = 1")
	openWith(t, location, addIndex)
	want.Eventually(t, "the index", func() bool { return testdb.Count(t, location, validIndexes) == 1 })
}

func TestSomeoneWhoMayOnlyReadOpensAnEarlierReleasesLedger(t *testing.T) {
	location := testdb.Postgres(t)
	openWith(t, location)
	reader := "reader_" + location[strings.LastIndex(location, "/")+1:]
	testdb.Exec(t, location, "DROP TABLE hookmend_additive_migrations", "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
		"CREATE ROLE "+reader+" LOGIN", "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+reader)
	for _, url := range []string{strings.Replace(location, "hookmend@", reader+"@", 1), location + "?default_transaction_read_only=on"} {
		db := openWith(t, url, addTable)
		want.NoError(t, db.Read(t.Context()).Exec("SELECT count(*) FROM hookmend_hooks"))
		want.Error(t, db.Read(t.Context()).Exec("SELECT n FROM hookmend_added"), "as the ledger's owner")
		want.Error(t, db.Ping(t.Context()), "as the ledger's owner")
	}

	db := openWith(t, strings.Replace(location, "hookmend@", reader+"@", 1), addTable)
	testdb.Exec(t, location, "ALTER ROLE "+reader+" SUPERUSER")
	want.NoError(t, db.Write(t.Context(), func(q Querier) error { return q.Exec("DELETE FROM hookmend_added") }))
}

func TestTheFormatIsRaisedAndLoggedOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		var logged bytes.Buffer
		log := slog.New(slog.NewTextHandler(&logged, nil))
		openWith(t, location) // another process has made the ledger
		var raising sync.WaitGroup
		for _, db := range []*DB{openWith(t, location), openWith(t, location), openWith(t, location)} {
			raising.Go(func() { want.Equal(t, "error", db.RequireNewFormat(t.Context(), log, "pause"), nil) })
		}
		raising.Wait()
		want.Equal(t, "lines logged", strings.Count(logged.String(), "feature=pause"), 1)
		want.NoError(t, openWith(t, location, addTable).Ping(t.Context()))
		want.Equal(t, "format", testdb.Count(t, location, "SELECT max(version_id) FROM hookmend_migrations"), 2)
	})
}

func TestTheProcessThatMadeTheLedgerRaisesItsFormatWithoutAWarning(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		var logged bytes.Buffer
		log := slog.New(slog.NewTextHandler(&logged, nil))
		want.NoError(t, openWith(t, location).RequireNewFormat(t.Context(), log, "pause"))
		want.Equal(t, "logged", logged.String(), "")
		want.Equal(t, "format", testdb.Count(t, location, "SELECT max(version_id) FROM hookmend_migrations"), 2)
	})
}
