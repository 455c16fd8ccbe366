package main

import (
	"bytes"
	"net/http"
	"os"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// growLedger adds a megabyte at the end of a SQLite ledger's main file, which no command reads.
func growLedger(s *stage) {
	testdb.Exec(s, s.location, "CREATE TABLE filler AS SELECT zeroblob(1000000) AS content", "PRAGMA wal_checkpoint(TRUNCATE)")
}

func TestReadinessFailsWhenTheLedgerIsTruncated(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	serve := s.serve("127.0.0.1:0")
	growLedger(s)
	code, _ := get(t, serve.AdminURL+"/readyz", "")
	want.Equal(t, "before", code, http.StatusOK)

	want.NoError(t, os.Truncate(s.location, 600_000))
	code, body := get(t, serve.AdminURL+"/readyz", "")
	want.Equal(t, "after", code, http.StatusServiceUnavailable)
	want.Text(t, body, "truncated or corrupt")
}

func TestDoctorFailsOnACorruptLedgerAndChecksTheRest(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.run(reconcileArgs...)
	growLedger(s)
	content, err := os.ReadFile(s.location)
	want.NoError(t, err)
	copy(content[len(content)-500_000:], bytes.Repeat([]byte{0xff}, 20_000))
	want.NoError(t, os.WriteFile(s.location, content, 0o600))

	doctor := s.start("doctor", "--repo", "acme/api")
	want.Equal(t, "exit", doctor.Wait(), 1)
	want.Text(t, doctor.Stdout.String(), "truncated or corrupt", "log readable")
}

func TestAnEmptiedLedgerIsNotReportedAsHavingNoGaps(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	want.NoError(t, os.WriteFile(s.location, nil, 0o600))
	gaps := s.start("gaps")
	want.Equal(t, "exit", gaps.Wait(), 1)
	want.Text(t, gaps.Stderr.String(), "the file is empty")
	want.Text(t, s.run("doctor", "--repo", "acme/api"), "was an empty file")
}
