// Package testdb starts throwaway database servers on loopback for tests and
// benchmarks. A test that needs a program which is not installed is skipped and
// says so, or fails where HOOKMEND_TEST_NO_SKIP is set.
package testdb

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookmend/hookmend/internal/dburl"
)

var (
	databases atomic.Int64
	skipped   sync.Map
	running   struct {
		sync.Mutex
		servers []*Server
	}
)

// Main runs a package's tests, and then stops the servers that they started.
func Main(m *testing.M) int {
	defer StopAll()
	debug.SetGCPercent(400) // with so small a heap, the default spends much of the time collecting
	return m.Run()
}

// StopAll stops every server, and deletes its files.
func StopAll() {
	running.Lock()
	defer running.Unlock()
	for _, server := range slices.Backward(running.servers) {
		server.Kill()
		_ = os.RemoveAll(server.folder)
	}
	running.servers = nil
}

// Need returns the path of a program, or skips the test.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path := find(program)
	if path == "" {
		Skip(tb, program+", which is not installed")
	}
	return path
}

// Skip skips a test that needs something which is missing, or fails it where HOOKMEND_TEST_NO_SKIP is set.
func Skip(tb testing.TB, missing string) {
	tb.Helper()
	if os.Getenv("HOOKMEND_TEST_NO_SKIP") != "" {
		tb.Fatalf("HOOKMEND_TEST_NO_SKIP is set, and this test needs %s", missing)
	}
	_, said := skipped.LoadOrStore(missing, true)
	if !said {
		announce("skipping the tests that need " + missing)
	}
	tb.Skip("it needs " + missing)
}

// announce writes to the terminal where there is one, because go test hides the output of a package that passes.
func announce(message string) {
	terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil {
		fmt.Fprintln(os.Stderr, message)
		return
	}
	defer terminal.Close()
	fmt.Fprintln(terminal, message)
}

func find(program string) string {
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	for _, folder := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin", "/opt/homebrew/opt/postgresql*/bin"} {
		if paths, _ := filepath.Glob(filepath.Join(folder, program)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	return ""
}

// SQLite returns the path of a database that does not exist yet.
func SQLite(tb testing.TB) string { return filepath.Join(quickFolder(tb), "ledger.db") }

// quickFolder is tb.TempDir, but in memory if it can be, where a commit waits for no disk. A benchmark always gets the disk.
func quickFolder(tb testing.TB) string {
	parent := folderInMemory()
	if _, isTest := tb.(*testing.T); !isTest || parent == "" {
		return tb.TempDir()
	}
	folder, err := os.MkdirTemp(parent, "hookmend-test-")
	if err != nil {
		return tb.TempDir()
	}
	tb.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

// Each runs a test on a new, empty database of each kind that a ledger can live in.
func Each(t *testing.T, test func(t *testing.T, location string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}

// Open connects to a database for the length of a test.
func Open(tb testing.TB, location string) *sql.DB {
	tb.Helper()
	db, err := open(location)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec runs statements, and fails the test at the first that does not run.
func Exec(tb testing.TB, location string, statements ...string) {
	tb.Helper()
	if err := execute(location, statements...); err != nil {
		tb.Fatal(err)
	}
}

// Count runs a query that selects one number.
func Count(tb testing.TB, location, query string) (n int) {
	tb.Helper()
	db, err := open(location)
	if err == nil {
		defer db.Close()
		err = db.QueryRow(query).Scan(&n)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return n
}

func open(location string) (*sql.DB, error) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil, err
	}
	db, err := where.Open("_busy_timeout=30000")
	if err != nil {
		return nil, err
	}
	return db.DB, nil
}

func execute(location string, statements ...string) error {
	db, err := open(location)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			return fmt.Errorf("%.200s: %w", statement, err)
		}
	}
	return nil
}
