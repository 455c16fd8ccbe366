package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/migrations"
)

var (
	comment      = regexp.MustCompile(`--.*`)
	createdTable = regexp.MustCompile(`CREATE TABLE (\w+)`)
	changedTable = regexp.MustCompile(`(?i)(?:ALTER TABLE|DROP TABLE|REFERENCES)\s+(?:IF EXISTS\s+)?(\w+)`)
	indexedTable = regexp.MustCompile(`(?is)CREATE\s+(?:UNIQUE\s+)?INDEX\s.*?\bON\s+(\w+)`)
)

func tablesIn(pattern *regexp.Regexp, sql string) (tables []string) {
	for _, match := range pattern.FindAllStringSubmatch(sql, -1) {
		tables = append(tables, match[1])
	}
	return tables
}

func TestAdditiveMigrationsLeaveReleasedTablesAlone(t *testing.T) {
	first, err := migrations.FS.ReadFile("postgres/00001_ledger.sql")
	want.NoError(t, err)
	released := tablesIn(createdTable, string(first))
	isReleased := func(table string) bool { return slices.Contains(released, table) }

	names := map[string][]string{}
	paths, err := fs.Glob(sqldb.AdditiveMigrations, "*/*.sql")
	want.NoError(t, err)
	for _, path := range paths {
		engine, name, _ := strings.Cut(path, "/")
		names[engine] = append(names[engine], name)
		content, err := fs.ReadFile(sqldb.AdditiveMigrations, path)
		want.NoError(t, err)
		sql := strings.Trim(comment.ReplaceAllString(string(content), ""), "; \n")
		if slices.ContainsFunc(tablesIn(changedTable, sql), isReleased) {
			t.Errorf("%s changes a released table, or points at one", path)
		}
		concurrent := strings.HasPrefix(sql, "CREATE INDEX CONCURRENTLY ") && !strings.Contains(sql, ";")
		if engine == "postgres" && !concurrent && slices.ContainsFunc(tablesIn(indexedTable, sql), isReleased) {
			t.Errorf("%s would block writes to a released table: make it one CREATE INDEX CONCURRENTLY", path)
		}
	}
	want.Equal(t, "the files of the two databases", names["postgres"], names["sqlite"])
}

// TestMigrationsAreNeverEdited compares with a record, to which lines may only be added.
func TestMigrationsAreNeverEdited(t *testing.T) {
	want.File(t, "testdata/migrations.txt", checksums(t, migrations.FS, "")+checksums(t, sqldb.AdditiveMigrations, "additive/"))
}

func checksums(t *testing.T, files fs.FS, folder string) string {
	paths, err := fs.Glob(files, "*/*.sql")
	want.NoError(t, err)
	var record strings.Builder
	for _, path := range paths {
		content, err := fs.ReadFile(files, path)
		want.NoError(t, err)
		fmt.Fprintf(&record, "%x  %s%s\n", sha256.Sum256(content), folder, path)
	}
	return record.String()
}
