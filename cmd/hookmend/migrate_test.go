package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// releasedStage has a ledger of the first release. Its hooks and their API are those of the stage's own GitHub.
func releasedStage(t *testing.T, location string) *stage {
	s := newStage(t, location)
	compat.Format1.Restore(t, location)
	testdb.Exec(t, location, fmt.Sprintf(`UPDATE hookmend_hooks SET api = '%s', url = '%s'`, s.github.URL, s.sink.URL))
	return s
}

func (s *stage) ledgerFormat() int {
	return testdb.Count(s, s.location, "SELECT max(version_id) FROM hookmend_migrations")
}

func (s *stage) receiverFile() string {
	file := filepath.Join(s.TempDir(), "hookmend.yaml")
	want.NoError(s, os.WriteFile(file, []byte("receivers:\n  ci: {repo: acme/api}\n"), 0o600))
	return file
}

// Commands that a person runs. SINK, METRICS and FILE stand for the stage's own.
var (
	readingCommands = []string{
		"status", "gaps", "deliveries", "explain dead", "report --since 3d", "events", "stats", "outbox", "token list",
		"wait --timeout 10ms", "wait run 1 --repo acme/api --timeout 10ms",
		"reconcile acme/api --dry-run --metrics-file METRICS", "replay --gaps --to SINK --dry-run", "outbox resend --destination app dead --dry-run",
	}
	writingCommands = []string{
		"reconcile acme/api", "reconcile --config FILE --since 1h", "dismiss --gaps", "dismiss --before 1h", "replay --gaps --to SINK", "token create new --owner",
		"token revoke bot", "outbox pause app", "outbox retry --dead", "outbox resend --destination app dead",
	}
)

func (s *stage) words(command string) []string {
	return strings.Fields(strings.NewReplacer("SINK", s.sink.URL, "METRICS", filepath.Join(s.TempDir(), "metrics"), "FILE", s.receiverFile()).Replace(command))
}

func TestMigrateCreatesUpgradesAndThenDoesNothing(t *testing.T) {
	eachStage(t, func(s *stage) {
		compat.Format2.Restore(s, s.location)
		migrate := s.start("migrate")
		want.Equal(s, "exit", migrate.Wait(), 0)
		want.Text(s, migrate.Stdout.String(), fmt.Sprintf("from format 2 to %d.", s.ledgerFormat()))
		want.Text(s, migrate.Stderr.String(), `step="one shape" format=3`, `step="index old payloads"`)
		want.Text(s, s.run("migrate"), "already has format")

		path := testdb.SQLite(s)
		created := gjson.Parse(s.run("migrate", "--json", "--ledger", path))
		want.Equal(s, "the JSON", created.Value(), any(map[string]any{"ledger": path, "from_format": 0.0, "format": float64(s.ledgerFormat())}))
	})
}

func TestLookingAtAnEarlierSQLiteLedgerLeavesItUnchanged(t *testing.T) {
	t.Parallel()
	s := releasedStage(t, testdb.SQLite(t))
	temporary := t.TempDir()
	s.hookmend = s.hookmend.With("TMPDIR=" + temporary)
	before, err := os.ReadFile(s.location)
	want.NoError(t, err)
	for _, command := range readingCommands {
		process := s.start(s.words(command)...)
		process.Wait()
		want.NoText(t, process.Stderr.String(), "hookmend: ledger")
		want.Text(t, process.Stderr.String(), "reads a temporary copy")
		want.NoText(t, process.Stdout.String(), temporary)
	}
	unread, pipe, err := os.Pipe()
	want.NoError(t, errors.Join(err, unread.Close()))
	defer pipe.Close()
	piped := s.hookmend.Command("deliveries", "--since", "2020-01-01")
	piped.Stdout = pipe
	want.Error(t, piped.Run(), "exit status 1")
	for _, command := range []string{"events --follow", "wait --event star"} {
		endless := s.start(strings.Fields(command)...)
		want.Eventually(t, "the end of "+command, endless.Ended)
		want.Equal(t, "exit of "+command, endless.Wait(), 1)
		want.Text(t, endless.Stderr.String(), "run hookmend migrate")
	}
	want.Text(t, s.run("explain", "dead"), "timed out")
	want.Text(t, s.run("doctor", "acme/api"), s.location)
	copied := filepath.Join(t.TempDir(), "copy.db")
	s.run("backup", copied)
	want.Equal(t, "the backup's format", testdb.Count(t, copied, "SELECT max(version_id) FROM hookmend_migrations"), 1)

	after, err := os.ReadFile(s.location)
	want.NoError(t, err)
	want.Equal(t, "unchanged", bytes.Equal(after, before), true)
	left, err := os.ReadDir(temporary)
	want.NoError(t, err)
	want.Equal(t, "temporary files", len(left), 0)
}

func TestACommandThatWritesMigratesSQLite(t *testing.T) {
	t.Parallel()
	for _, command := range writingCommands {
		s := releasedStage(t, testdb.SQLite(t))
		s.start(s.words(command)...).Wait()
		want.Between(t, "the format after "+command, s.ledgerFormat(), 10, 1000)
	}
}

func TestACommandByHandDoesNotMigratePostgres(t *testing.T) {
	t.Parallel()
	s := releasedStage(t, testdb.Postgres(t))
	for _, command := range slices.Concat(readingCommands, writingCommands, []string{"console"}) {
		process := s.start(s.words(command)...)
		want.Equal(t, "the exit of "+command, process.Wait(), 1)
		want.Text(t, process.Stderr.String(), "run hookmend migrate")
	}
	doctor := s.start("doctor", "acme/api")
	want.Equal(t, "the exit of doctor", doctor.Wait(), 1)
	want.Text(t, doctor.Stdout.String(), "hookmend migrate", "log readable")
	want.Equal(t, "the format", s.ledgerFormat(), 1)
}

func TestWhatIsScheduledMigratesPostgres(t *testing.T) {
	t.Parallel()
	for command, variable := range map[string]string{
		"serve --listen 127.0.0.1:0":                "",
		"run --config FILE":                         "",
		"reconcile --config FILE":                   "",
		"reconcile acme/api --every 1h":             "",
		"reconcile acme/api --metrics-file METRICS": "",
		"reconcile acme/api":                        "HOOKMEND_HEARTBEAT_URL",
		"reconcile acme/api --confirm-timeout 1s":   "HOOKMEND_ALERT_WEBHOOK_URL",
	} {
		s := releasedStage(t, testdb.Postgres(t))
		s.hookmend = s.hookmend.With("HOOKMEND_ADMIN_LISTEN=127.0.0.1:0")
		if variable != "" {
			s.hookmend = s.hookmend.With(variable + "=" + s.sink.URL)
		}
		process := s.start(s.words(command)...)
		want.Eventually(t, command, func() bool { return process.Ended() || s.ledgerFormat() > 2 })
		process.Kill()
		want.Between(t, "the format after "+command+": "+process.Stderr.String(), s.ledgerFormat(), 3, 1000)
	}
}

func TestAnyCommandCreatesAPostgresLedger(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"status", "reconcile acme/api", "token create new --owner"} {
		s := newStage(t, testdb.Postgres(t))
		// Neither may take the other's work for a migration that it must keep out of.
		other := s.start("gaps")
		s.run(s.words(command)...)
		want.Equal(t, "the other's exit and errors", fmt.Sprint(other.Wait(), &other.Stderr), "0 ")
	}
}

func TestAMigrationThatIsKilledGoesOnWhereItStopped(t *testing.T) {
	const events = 10_000
	eachStage(t, func(s *stage) {
		compat.Format1.Restore(s, s.location)
		compat.AddUnindexedEvents(s, s.location, events, 100)
		killWhen := func(what string, holds func(log string) bool) {
			migrate := s.start("migrate")
			want.Eventually(s, what, func() bool { return migrate.Ended() || holds(migrate.Stderr.String()) })
			migrate.Kill()
		}
		killWhen("the first step", func(log string) bool { return strings.Contains(log, "format=3") })
		killWhen("some entries", func(log string) bool { return strings.Contains(log, "index old") && s.count("hookmend_subjects") > 100 })
		testdb.Exec(s, s.location, "UPDATE hookmend_subjects SET indexed_at = 1")
		indexed := s.count("hookmend_subjects")

		s.run("migrate")
		want.Equal(s, "entries that were kept", s.count("hookmend_subjects WHERE indexed_at = 1"), indexed)
		want.Equal(s, "indexed events", s.count("hookmend_subjects WHERE subject LIKE 'acme/api@refs/heads/b%'"), events)
	})
}

func TestAMigrationThatRunsOutOfSpaceCanBeRunAgain(t *testing.T) {
	t.Parallel()
	s := releasedStage(t, testdb.SQLite(t))
	compat.AddUnindexedEvents(t, s.location, 5000, 0)
	// The limit, in blocks of 512 bytes or more, lets the migration begin and then refuses its writes.
	limited := s.hookmend
	limited.Path = testdb.Need(t, "sh")
	output, err := limited.Command("-c", "ulimit -f 400 && exec hookmend migrate").CombinedOutput()
	want.Error(t, err, "exit status 1")
	want.Text(t, string(output), "(migration ", "free space")

	want.Text(t, s.run("migrate"), "Migrated the ledger")
	want.Equal(t, "indexed events", s.count("hookmend_subjects WHERE subject LIKE 'acme/api@refs/heads/b%'"), 5000)
	want.Equal(t, "damage", s.count("pragma_integrity_check WHERE integrity_check <> 'ok'"), 0)
}
