package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// onSmallDisk runs a test with an empty file system of 64 MB. To mount that, it starts the test again in a namespace of its own.
func onSmallDisk(t *testing.T, test func(folder string)) {
	const variable = "HOOKMEND_TEST_SMALL_DISK"
	if folder := os.Getenv(variable); folder != "" {
		test(folder)
		return
	}
	t.Parallel()
	folder := t.TempDir()
	withDisk := func(command ...string) ([]byte, error) {
		const mount = `mount -t tmpfs -o size=64m none "$` + variable + `" && exec "$@"`
		cmd := exec.CommandContext(t.Context(), "unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", mount, "sh"}, command...)...) //nolint:gosec // the command is this test
		cmd.Env = append(os.Environ(), variable+"="+folder)
		return cmd.CombinedOutput()
	}
	if output, err := withDisk("true"); err != nil {
		t.Skipf("this system lets no user mount a file system: %v: %s", err, output)
	}
	if output, err := withDisk(os.Args[0], "-test.run=^"+t.Name()+"$"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestASQLiteLedgersDiskIsToldOfAsItFills(t *testing.T) {
	onSmallDisk(t, func(folder string) {
		pager := startConsumer(t)
		s := newStage(t, filepath.Join(folder, "ledger.db")).with("HOOKMEND_ALERT_WEBHOOK_URL=" + pager.URL)
		filler := filepath.Join(folder, "filler")
		leaveFree := func(bytes int64) {
			want.NoError(t, os.WriteFile(filler, nil, 0o600))
			var disk syscall.Statfs_t
			want.NoError(t, syscall.Statfs(folder, &disk))
			want.NoError(t, os.WriteFile(filler, make([]byte, int64(disk.Bfree)*disk.Bsize-bytes), 0o600))
		}
		s.run(reconcileArgs...)
		testdb.Exec(t, s.location, "CREATE TABLE growth AS SELECT zeroblob(1000000) AS content")
		s.run(reconcileArgs...)
		want.Equal(t, "messages while there is room", len(pager.all()), 0)

		leaveFree(4_000_000)
		s.run(reconcileArgs...)
		want.Text(t, string(pager.await(t, 1)[0].Body), "will fill its disk within a week")
		want.Text(t, s.run("status"), "will fill its disk within a week")

		leaveFree(100_000) // enough to open the ledger, and too little to work in
		status := s.start("status")
		want.Equal(t, "the exit of status", status.Wait(), 1)
		want.Text(t, status.Stderr.String(), "disk is full")
		leaveFree(0)
		want.Equal(t, "the exit of a run", s.start(reconcileArgs...).Wait(), 1)
		want.Text(t, string(pager.await(t, 2)[1].Body), "cannot be written", "disk is full")

		want.NoError(t, os.Remove(filler))
		s.run(reconcileArgs...)
		want.Equal(t, "messages", kindsAndStatuses(pager.all()), []string{"ledger firing", "ledger firing", "ledger resolved", "ledger resolved"})
		want.NoText(t, s.run("status"), "A person is needed")
	})
}
