package compat

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/migrations"
)

func TestReleasedMigrationsAreNeverEdited(t *testing.T) {
	released := os.DirFS(filepath.Join(Previous.Extract(t), "migrations"))
	paths, err := fs.Glob(released, "*/0*.sql")
	want.NoError(t, err)
	want.Between(t, "released files", len(paths), 2, 1000)
	for _, path := range paths {
		then, err := fs.ReadFile(released, path)
		want.NoError(t, err)
		now, err := migrations.FS.ReadFile(path)
		want.NoError(t, err)
		want.Equal(t, path+" is as it was released", bytes.Equal(now, then), true)
	}
}

func TestEachMigrationIsWrittenForBothDatabases(t *testing.T) {
	paths, err := fs.Glob(migrations.FS, "*/*.sql")
	want.NoError(t, err)
	names := map[string][]string{}
	for _, path := range paths {
		engine, name, _ := strings.Cut(path, "/")
		names[engine] = append(names[engine], name)
	}
	want.Equal(t, "the files of the two databases", names["postgres"], names["sqlite"])
}
