package testdb

import (
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"
)

// Template is a database that is filled once for each kind, and then copied. That is much quicker than migrating a new one for every test.
type Template struct {
	// Fill must leave no connection open.
	Fill func(tb testing.TB, location string)

	mu           sync.Mutex
	sqliteFile   []byte
	postgresName string
}

// SQLite returns the path of a new copy.
func (t *Template) SQLite(tb testing.TB) string {
	tb.Helper()
	location := filepath.Join(quickFolder(tb), "ledger.db")
	t.mu.Lock()
	defer t.mu.Unlock()
	var err error
	if t.sqliteFile == nil {
		t.Fill(tb, location)
		t.sqliteFile, err = os.ReadFile(location)
	} else {
		err = os.WriteFile(location, t.sqliteFile, 0o600)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return location
}

// Postgres returns the URL of a new copy, on the server that the package's tests share.
func (t *Template) Postgres(tb testing.TB) string {
	tb.Helper()
	server := started(tb, postgres, "postgres")
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.postgresName == "" {
		location := server.Database(tb)
		t.Fill(tb, location)
		t.postgresName = path.Base(location)
	}
	return server.copyOf(tb, t.postgresName)
}
