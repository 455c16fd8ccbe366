package compat

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

var quiet = slog.New(slog.DiscardHandler)

// renamed has the present names of columns, as TABLE.COLUMN.
var renamed = map[string]string{
	"hooks.lease_holder":    "leased_by",
	"deliveries.settled_by": "proof",
	"events.pull_request":   "on_pull_request",
	"payloads.repository":   "repository_name",
	"tokens.owner":          "sees_everything",
}

// folded selects the rows of each table that is gone from the table that absorbed it.
var folded = map[string]string{
	"hook_receivers": `SELECT id, receiver, claimed_at FROM hookmend_hooks WHERE receiver <> ''`,
	"hook_receipts": `SELECT id, receipts_source, receipts_used_at, unchecked_success_at, url_changed_at FROM hookmend_hooks
		WHERE receipts_source <> '' OR unchecked_success_at > 0 OR url_changed_at > 0`,
	"runs":       `SELECT ended_at, succeeded_at, quota_left FROM hookmend_receivers WHERE name = ''`,
	"run_errors": `SELECT name, failed_at, error FROM hookmend_receivers WHERE error <> ''`,
	"superseded": `SELECT hook_id, guid, superseded_by FROM hookmend_deliveries WHERE superseded_by <> ''`,
	"replays":    `SELECT hook_id, guid, replay_refusals, replay_timeouts, replayed_at, replay_code FROM hookmend_deliveries WHERE replayed_at > 0`,
	"forward_notes": `SELECT hook_id, guid, forward_destination, forward_repeats, forward_own_repeats, forward_ending, forward_ended_row
		FROM hookmend_deliveries WHERE forward_destination <> ''`,
	"responses":            `SELECT delivery_id, id, response FROM hookmend_attempts WHERE response <> ''`,
	"outbox_skips":         `SELECT id, skip_reason, skipped_for, skip_code, skipped_at FROM hookmend_outbox WHERE skip_reason <> ''`,
	"early_tries":          `SELECT early_try_for, id FROM hookmend_outbox WHERE early_try_for > 0`,
	"holds":                `SELECT name, held_until FROM hookmend_destinations WHERE held_until > 0`,
	"destination_settings": `SELECT name, down_after_ms FROM hookmend_destinations WHERE down_after_ms > 0`,
	"destination_filters":  `SELECT name, event_filter FROM hookmend_destinations WHERE event_filter <> ''`,
	"token_times":          `SELECT hash, expires_at, last_used_at FROM hookmend_tokens WHERE expires_at > 0 OR last_used_at > 0`,
	"admin_tokens":         `SELECT hash FROM hookmend_tokens WHERE admin`,
}

// gainsRows are the tables to which migrations add rows, and bookkeeping those that only tell how far an earlier release had migrated.
var (
	gainsRows   = []string{"receivers", "destinations", "subjects", "migrations"}
	bookkeeping = []string{"additive_migrations", "subject_progress"}
)

// table is the values of one table, a line for each row.
type table struct{ columns, rows []string }

// contents is the tables of a ledger, by their names without the prefix.
type contents map[string]table

func read(t *testing.T, db *sql.DB, query string) (result table) {
	t.Helper()
	rows, err := db.Query(query)
	want.NoError(t, err)
	defer rows.Close()
	result.columns, err = rows.Columns()
	want.NoError(t, err)
	values, targets := make([]sql.NullString, len(result.columns)), make([]any, len(result.columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		want.NoError(t, rows.Scan(targets...))
		var line []string
		for _, value := range values {
			line = append(line, value.String)
		}
		result.rows = append(result.rows, strings.Join(line, " | "))
	}
	want.NoError(t, rows.Err())
	slices.Sort(result.rows)
	return result
}

func readContents(t *testing.T, location string) contents {
	db := testdb.Open(t, location)
	defer db.Close()
	list := `SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'hookmend%'`
	if Engine(location) == "postgres" {
		list = `SELECT tablename FROM pg_tables WHERE schemaname = current_schema()`
	}
	all := contents{}
	for _, name := range read(t, db, list).rows {
		all[strings.TrimPrefix(name, "hookmend_")] = read(t, db, `SELECT * FROM `+name)
	}
	return all
}

// asItIsNow makes the changes that migrations mean to make to a table's values.
func (old table) asItIsNow(name string) table {
	now := table{columns: old.columns}
	for _, row := range old.rows {
		switch values := strings.Split(row, " | "); {
		case name == "hooks":
			now.rows = append(now.rows, strings.Replace(row, `"skip_superseded":true`, `"superseded":"skip"`, 1))
		case name != "superseded":
			now.rows = append(now.rows, row)
		case values[2] != "": // the last value counted calls, for a limit that is gone
			now.rows = append(now.rows, strings.Join(values[:3], " | "))
		}
	}
	return now
}

// wantKept wants every value of every row in its place, and every stored payload in the index of subjects.
func (before contents) wantKept(t *testing.T, location string) {
	t.Helper()
	db := testdb.Open(t, location)
	defer db.Close()
	for name, old := range before {
		if slices.Contains(bookkeeping, name) {
			continue
		}
		old = old.asItIsNow(name)
		var columns []string
		for _, column := range old.columns {
			columns = append(columns, cmp.Or(renamed[name+"."+column], column))
		}
		rows := read(t, db, cmp.Or(folded[name], `SELECT `+strings.Join(columns, ", ")+` FROM hookmend_`+name)).rows
		if slices.Contains(gainsRows, name) {
			rows = slices.DeleteFunc(rows, func(row string) bool { return !slices.Contains(old.rows, row) })
		}
		want.Equal(t, name, rows, old.rows)
	}
	want.Equal(t, "payloads without an entry", read(t, db, `
		SELECT guid FROM hookmend_events WHERE NOT pruned
		UNION SELECT guid FROM hookmend_deliveries JOIN hookmend_payloads ON delivery_id = id
		EXCEPT SELECT guid FROM hookmend_subjects`).rows, nil)
}

func migrate(t *testing.T, location string) {
	t.Helper()
	_, err := ledger.Migrate(t.Context(), location, quiet)
	want.NoError(t, err)
}

// everywhere restores a fixture into each database, and into one behind PgBouncer.
func everywhere(t *testing.T, fixture Fixture, test func(t *testing.T, location string)) {
	for name, database := range map[string]func(testing.TB) string{"sqlite": testdb.SQLite, "postgres": testdb.Postgres, "pgbouncer": testdb.PgBouncer} {
		t.Run(name, func(t *testing.T) {
			location := database(t)
			fixture.Restore(t, location)
			test(t, location)
		})
	}
}

var layout = regexp.MustCompile(`(?m)--.*|^\\.*|\s`)

// schemaOf returns the statements that would create a ledger's tables, without comments and spaces.
func schemaOf(t *testing.T, location string) []string {
	var statements string
	if Engine(location) == "postgres" {
		dump, err := exec.Command(testdb.Need(t, "pg_dump"), "--schema-only", location).Output()
		want.NoError(t, err)
		statements = string(dump)
	} else {
		statements = strings.Join(read(t, testdb.Open(t, location), `SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL`).rows, "\n;")
	}
	return strings.Split(layout.ReplaceAllString(statements, ""), ";")
}

func wantSchemaOfANewLedger(t *testing.T, location string) {
	t.Helper()
	fresh := testdb.SQLite(t)
	if Engine(location) == "postgres" {
		fresh = testdb.Postgres(t)
	}
	migrate(t, fresh)
	want.Equal(t, "the schema", schemaOf(t, location), schemaOf(t, fresh))
}

const applicationsInsert = `INSERT INTO hookmend_outbox (destination, event, body) VALUES ('orders', 'order.paid', '{"order": 42}')`

func TestReleasedLedgersKeepEveryValueAndGetTheSchemaOfANewOne(t *testing.T) {
	EachFixture(t, func(t *testing.T, fixture Fixture, location string) {
		before := readContents(t, location)
		for name, table := range before {
			if fixture == Format2 && len(table.rows) == 0 {
				t.Errorf("the fixture has no rows in %s", name)
			}
		}
		migrate(t, location)
		before.wantKept(t, location)
		wantSchemaOfANewLedger(t, location)

		testdb.Exec(t, location, applicationsInsert)
		want.Equal(t, "new rows after the old ones", testdb.Count(t, location,
			`SELECT count(*) FROM hookmend_outbox WHERE destination = 'orders' AND id = (SELECT max(id) FROM hookmend_outbox)`), 1)
	})
}

func TestAReceiptsTableThatTheFirstReleaseUsedStaysTheHooksUsualOne(t *testing.T) {
	everywhere(t, Format1, func(t *testing.T, location string) {
		testdb.Exec(t, location, `UPDATE hookmend_hooks SET proven_receipts = 'jobs.guid' WHERE id = 1`,
			`UPDATE hookmend_deliveries SET settled_by = 'receipt' WHERE hook_id = 1 AND settled_at > 0`)
		migrate(t, location)
		want.Equal(t, "hooks that use it", testdb.Count(t, location,
			`SELECT count(*) FROM hookmend_hooks WHERE receipts_source = 'jobs.guid' AND receipts_used_at = read_at`), 1)
	})
}

func TestOldPayloadsAreIndexedAndOrphanedEntriesDeleted(t *testing.T) {
	const push = `{"ref":"refs/heads/b1","repository":{"full_name":"acme/api"}}`
	everywhere(t, Format2, func(t *testing.T, location string) {
		AddUnindexedEvents(t, location, 1001, 0)
		db := testdb.Open(t, location)
		for guid, body := range map[string]string{"unindexed-2": "payload=" + url.QueryEscape(push), "unindexed-3": "\x00not JSON"} {
			_, err := db.Exec(`UPDATE hookmend_events SET body = $1, headers = '{"Content-Type":["application/x-www-form-urlencoded"]}' WHERE guid = $2`,
				[]byte(body), guid)
			want.NoError(t, err)
		}
		testdb.Exec(t, location,
			`UPDATE hookmend_events SET pruned = TRUE, body = NULL WHERE guid = 'unindexed-4'`,
			`DELETE FROM hookmend_subjects WHERE subject = 'acme/deploy@refs/heads/topic'`, // its payload is saved
			`INSERT INTO hookmend_subjects SELECT 'orphan-' || id, '', '', '', '', '', '', '', 0, 0, '', FALSE, 0 FROM hookmend_events`)
		migrate(t, location)

		want.Equal(t, "subjects", read(t, db, `
			SELECT guid, subject FROM hookmend_subjects WHERE guid LIKE 'orphan-%' OR subject LIKE '%/topic'
				OR guid IN ('unindexed-1', 'unindexed-2', 'unindexed-3', 'unindexed-4', 'unindexed-1001')`).rows, []string{
			"7902699b-e42c-8a8e-46fb-bb4501726517 | acme/deploy@refs/heads/topic",
			"unindexed-1 | acme/api@refs/heads/b1",
			"unindexed-1001 | acme/api@refs/heads/b1001",
			"unindexed-2 | acme/api@refs/heads/b1",
			"unindexed-3 | ",
		})
		want.Equal(t, "entries", testdb.Count(t, location, `SELECT count(*) FROM hookmend_subjects`), 8+1000)
	})
}

// onWrite is a log that calls a function for each line.
type onWrite func(line string)

func (call onWrite) Write(line []byte) (int, error) {
	call(string(line))
	return len(line), nil
}

func (call onWrite) logger() *slog.Logger { return slog.New(slog.NewTextHandler(call, nil)) }

func TestAMigrationThatIsInterruptedAfterEachStepGoesOn(t *testing.T) {
	everywhere(t, Format2, func(t *testing.T, location string) {
		before, interruptions := readContents(t, location), 0
		for {
			ctx, cancel := context.WithCancel(t.Context())
			steps := 0
			_, err := ledger.Migrate(ctx, location, onWrite(func(string) {
				if steps++; steps == 2 {
					cancel()
				}
			}).logger())
			cancel()
			if err == nil {
				break
			}
			want.Error(t, err, "canceled")
			interruptions++

			l, err := ledger.OpenFor(t.Context(), ledger.ForReading, location, quiet)
			if Engine(location) == "postgres" {
				want.Error(t, err, "half migrated", "hookmend migrate")
			} else {
				want.NoError(t, err)
				want.NoError(t, l.Close())
			}
		}
		want.Between(t, "interruptions", interruptions, 7, 100)
		before.wantKept(t, location)
	})
}

func TestManyMigrateAtOnceWhileAnApplicationInserts(t *testing.T) {
	everywhere(t, Format1, func(t *testing.T, location string) {
		AddUnindexedEvents(t, location, 1200, 0)
		before, application := readContents(t, location), testdb.Open(t, location)
		var migrating, inserting sync.WaitGroup
		untilMigrated, stop := context.WithCancel(t.Context())
		inserted := 0
		inserting.Go(func() {
			for ; inserted == 0 || untilMigrated.Err() == nil; inserted++ {
				_, err := application.Exec(applicationsInsert)
				want.Equal(t, "the application's error", err, nil)
				time.Sleep(2 * time.Millisecond)
			}
		})
		for range 6 {
			migrating.Go(func() {
				_, err := ledger.Migrate(t.Context(), location, quiet)
				want.Equal(t, "error", fmt.Sprint(err), "<nil>")
			})
		}
		migrating.Wait()
		stop()
		inserting.Wait()

		want.Equal(t, "the application's rows", testdb.Count(t, location, `SELECT count(*) FROM hookmend_outbox WHERE destination = 'orders'`), inserted)
		testdb.Exec(t, location, `DELETE FROM hookmend_outbox WHERE destination = 'orders'`)
		before.wantKept(t, location)
	})
}

func TestAnApplicationDoesNotQueueBehindAMigrationThatWaitsForADump(t *testing.T) {
	t.Parallel()
	location := testdb.Postgres(t)
	Format2.Restore(t, location)
	dump, err := testdb.Open(t, location).Begin()
	want.NoError(t, err)
	_, err = dump.Exec(`LOCK TABLE hookmend_outbox IN ACCESS SHARE MODE`)
	want.NoError(t, err)

	var log strings.Builder
	migrated := make(chan error, 1)
	go func() {
		_, err := ledger.Migrate(t.Context(), location, slog.New(slog.NewTextHandler(&log, nil)))
		migrated <- err
	}()
	want.Eventually(t, "the migration to wait", func() bool {
		return testdb.Count(t, location, `SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = CAST('hookmend_outbox' AS REGCLASS)`) > 0
	})
	testdb.Exec(t, location, `SET statement_timeout = '10s'`, applicationsInsert)
	want.NoError(t, dump.Rollback())
	want.NoError(t, <-migrated)
	want.Text(t, log.String(), "waiting for another transaction")
}

func TestAMigrationThatFillsPostgresDiskLeavesNothingBehind(t *testing.T) {
	location := testdb.Postgres(t)
	Format2.Restore(t, location)
	before := readContents(t, location)
	testdb.Exec(t, location,
		`CREATE FUNCTION fill_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$`,
		`CREATE TRIGGER fill_disk BEFORE UPDATE ON hookmend_attempts EXECUTE FUNCTION fill_disk()`)
	_, err := ledger.Migrate(t.Context(), location, quiet)
	want.Error(t, err, "(migration 8)", "disk is full: free some space")

	testdb.Exec(t, location, `DROP FUNCTION fill_disk CASCADE`)
	migrate(t, location)
	before.wantKept(t, location)
	wantSchemaOfANewLedger(t, location)
}

func TestAnIndexThatAnInterruptedBuildLeftInvalidIsRebuilt(t *testing.T) {
	location := testdb.Postgres(t)
	Format1Additive.Restore(t, location)
	testdb.Exec(t, location, `DROP INDEX hookmend_events_repository`)
	// A build that fails leaves the same as one that is interrupted.
	_, err := testdb.Open(t, location).Exec(`CREATE UNIQUE INDEX CONCURRENTLY hookmend_events_repository ON hookmend_events (repository)`)
	want.Error(t, err, "could not create unique index")
	const invalid = `SELECT count(*) FROM pg_index WHERE NOT indisvalid`
	want.Equal(t, "invalid indexes before", testdb.Count(t, location, invalid), 1)

	migrate(t, location)
	want.Equal(t, "invalid indexes after", testdb.Count(t, location, invalid), 0)
	wantSchemaOfANewLedger(t, location)
}

func TestSomeoneWhoMayOnlyReadOpensACurrentLedgerAndMigratesNone(t *testing.T) {
	location := testdb.Postgres(t)
	Format2.Restore(t, location)
	role := "reader_" + path.Base(location)
	testdb.Exec(t, location, "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
		"CREATE ROLE "+role+" LOGIN", "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+role)
	asReader := strings.Replace(location, "hookmend@", role+"@", 1)
	_, err := ledger.Open(t.Context(), asReader)
	want.Error(t, err, "to migrate it must own them")

	migrate(t, location)
	for _, readOnly := range []string{asReader, location + "?default_transaction_read_only=on"} {
		l, err := ledger.Open(t.Context(), readOnly)
		want.NoError(t, err)
		hooks, err := l.Hooks(t.Context())
		want.NoError(t, err)
		want.Equal(t, "hooks", len(hooks), 4)
		want.NoError(t, l.Close())
	}
}
