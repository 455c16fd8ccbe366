// Package compat gives tests the source, the binaries and the ledgers of earlier releases.
// Its own tests hold hookmend to the promises in docs/compatibility.md.
package compat

import (
	"embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// Release is the commit of an earlier release.
type Release string

// The releases, oldest first.
const (
	First    Release = "9297117cc3e45a2cdbe61395f440c41f9224f62a"
	Previous Release = "ce1d4bf1d82d673e36808cd4bb45854fe2fecf11"
)

// Extract writes the release's files to a temporary folder, and returns that folder.
// It skips the test in a checkout that lacks the commit.
func (r Release) Extract(t testing.TB) string {
	git, tar := testdb.Need(t, "git"), testdb.Need(t, "tar")
	root, err := exec.Command(git, "rev-parse", "--show-toplevel").Output()
	if err != nil {
		testdb.Skip(t, "git's history, which this copy of the source lacks")
	}
	folder := t.TempDir()
	archive := filepath.Join(folder, "release.tar")
	err = exec.Command(git, "-C", strings.TrimSpace(string(root)), "archive", "--output", archive, string(r)).Run()
	if err != nil {
		testdb.Skip(t, "an earlier release's commit, which this checkout lacks")
	}
	want.NoError(t, exec.Command(tar, "-xf", archive, "-C", folder).Run())
	return folder
}

// Build compiles the release.
func (r Release) Build(t testing.TB) launch.Binary {
	// Without the temporary folder's name in them, compiled packages can be cached.
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", "released.exe", "./cmd/hookmend")
	build.Dir = r.Extract(t)
	output, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("build %s: %v\n%s", r, err, output)
	}
	return launch.Binary{Path: filepath.Join(build.Dir, "released.exe")}
}

// Fixture is a ledger that a release wrote, as a dump for each database.
type Fixture string

// Every shape that a released ledger has.
const (
	Format1 Fixture = "format1" // of the first release
	// Format1Additive has the second release's tables, but none of the features that raised the format.
	Format1Additive Fixture = "format1_additive"
	Format2         Fixture = "format2"
)

//go:embed testdata/*.sql
var dumps embed.FS

// Restore loads the ledger into an empty database.
func (f Fixture) Restore(t testing.TB, location string) {
	t.Helper()
	dump, err := dumps.ReadFile(fmt.Sprintf("testdata/%s.%s.sql", f, Engine(location)))
	want.NoError(t, err)
	testdb.Exec(t, location, string(dump))
}

// EachFixture runs a test on each released ledger, restored into each database.
func EachFixture(t *testing.T, test func(t *testing.T, fixture Fixture, location string)) {
	for _, fixture := range []Fixture{Format1, Format1Additive, Format2} {
		t.Run(string(fixture), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, location string) {
				fixture.Restore(t, location)
				test(t, fixture, location)
			})
		})
	}
}

// AddUnindexedEvents adds pushes to a ledger of an earlier format, as the first release stored them.
// Each is to its own branch, and its body is padded by some bytes.
func AddUnindexedEvents(t testing.TB, location string, count, padding int) {
	t.Helper()
	body := fmt.Sprintf(`'{"ref":"refs/heads/b' || i || '","repository":{"full_name":"acme/api"},"padding":"%s"}'`, strings.Repeat("x", padding))
	if Engine(location) == "postgres" {
		body = `convert_to(` + body + `, 'UTF8')`
	} else {
		body = `CAST(` + body + ` AS BLOB)`
	}
	testdb.Exec(t, location, fmt.Sprintf(`
		INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, pull_request, size, received_at, headers, body)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		SELECT 'hook:1', 'unindexed-' || i, 1, 'push', '', 'acme/api', '', FALSE, %d, i, '{}', %s FROM n`, count, padding, body))
}

// Engine returns the word for a database in the names of files: sqlite or postgres.
func Engine(location string) string {
	if strings.HasPrefix(location, "postgres") {
		return "postgres"
	}
	return "sqlite"
}
