package sqldb

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const addEvent = `
	INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers, body)
	VALUES ('', ?, 0, '', '', '', '', FALSE, 0, 0, '{}', ?)`

func connect(t *testing.T, location string) *DB {
	t.Helper()
	where, err := dburl.Parse(location)
	want.NoError(t, err)
	db, err := Open(where)
	want.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func openLedger(t *testing.T, location string) *DB {
	t.Helper()
	db := connect(t, location)
	want.NoError(t, db.PrepareToWrite(t.Context()))
	want.NoError(t, db.Migrate(t.Context(), slog.New(slog.DiscardHandler)))
	return db
}

// filledLedger returns an open SQLite ledger whose events are all in its main file.
func filledLedger(t *testing.T) (db *DB, path string) {
	path = testdb.SQLite(t)
	db = openLedger(t, path)
	for i := range 10 {
		want.NoError(t, db.Single(t.Context()).Exec(addEvent, fmt.Sprint(i), make([]byte, 100_000)))
	}
	want.NoError(t, db.Single(t.Context()).Exec("PRAGMA wal_checkpoint(TRUNCATE)"))
	want.NoError(t, db.Ping(t.Context()))
	return db, path
}

func TestAFullDiskFailsPingUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, _ := filledLedger(t)
		q := db.Single(t.Context())
		want.NoError(t, q.Exec("PRAGMA max_page_count = 1")) // SQLite then fails as it does on a full disk
		want.Error(t, q.Exec(addEvent, "big", make([]byte, 100_000)), "disk is full: free some space")
		want.Error(t, db.Ping(t.Context()), "disk is full: free some space")

		want.NoError(t, q.Exec("PRAGMA max_page_count = 100000"))
		time.Sleep(faultMemory)
		want.NoError(t, db.Ping(t.Context()))
	})
}

func TestPostgresFaultsAreExplained(t *testing.T) {
	for condition, cure := range map[string]string{"disk_full": "disk is full", "data_corrupted": "restore a backup"} {
		db := openLedger(t, testdb.Postgres(t))
		want.Error(t, db.Single(t.Context()).Exec("DO $$ BEGIN RAISE "+condition+"; END $$"), cure)
		want.Error(t, db.Ping(t.Context()), cure)
	}
}

func TestPingWritesToTheDiskAndChangesNothing(t *testing.T) {
	path := testdb.SQLite(t)
	db := openLedger(t, path)
	testdb.Exec(t, path, "PRAGMA wal_checkpoint(TRUNCATE)")
	want.NoError(t, db.Ping(t.Context()))
	log, err := os.Stat(path + "-wal")
	want.NoError(t, err)
	want.Between(t, "bytes written", log.Size(), 1, 10_000)
	want.Equal(t, "quota left", testdb.Count(t, path, "SELECT quota_left FROM hookmend_receivers WHERE name = ''"), -1)
}

func TestPingNoticesHarmToTheOpenFile(t *testing.T) {
	for name, c := range map[string]struct {
		harm func(path string) error
		says string
	}{
		"cut short": {harm: func(path string) error { return os.Truncate(path, 500_000) }, says: "truncated or corrupt"},
		"emptied":   {harm: func(path string) error { return os.Truncate(path, 0) }, says: "truncated or corrupt"},
		"deleted":   {harm: os.Remove, says: "deleted or replaced"},
	} {
		t.Run(name, func(t *testing.T) {
			db, path := filledLedger(t)
			want.NoError(t, c.harm(path))
			want.Error(t, db.Ping(t.Context()), c.says)
			want.Error(t, db.Ping(t.Context()), c.says)
		})
	}
}

func TestAVacuumIsNoHarm(t *testing.T) {
	db, path := filledLedger(t)
	testdb.Exec(t, path, "DELETE FROM hookmend_events", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)")
	want.NoError(t, db.Ping(t.Context()))
	want.NoError(t, db.Verify(t.Context()))
}

func TestATruncatedLedgerIsNotBlamedOnPermissions(t *testing.T) {
	db, path := filledLedger(t)
	want.NoError(t, db.Close())
	for _, size := range []int64{500_000, 4096, 200} {
		want.NoError(t, os.Truncate(path, size))
		_, err := connect(t, path).Format(t.Context())
		want.Error(t, err, "truncated or corrupt")
		want.NoText(t, err.Error(), "that you can write")
	}
}

func TestVerifyFindsDamageThatNoQueryHasMet(t *testing.T) {
	db, path := filledLedger(t)
	want.NoError(t, db.Close())
	content, err := os.ReadFile(path)
	want.NoError(t, err)
	copy(content[len(content)/2:], bytes.Repeat([]byte{0xff}, 20_000))
	want.NoError(t, os.WriteFile(path, content, 0o600))

	db = openLedger(t, path)
	want.Error(t, db.Verify(t.Context()), "truncated or corrupt")
	want.Error(t, db.Ping(t.Context()), "truncated or corrupt")
}
