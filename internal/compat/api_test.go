package compat

import (
	"crypto/sha256"
	"fmt"
	"go/types"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/hookmend/hookmend/internal/want"
	"github.com/hookmend/hookmend/migrations"
)

// TestExportedAPI compares with a record. A line may be added to it; one that goes or changes breaks importers.
func TestExportedAPI(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: "../.."}, "./ghapi", "./ledger", "./migrations", "./reconciler")
	want.NoError(t, err)
	want.Equal(t, "errors", packages.PrintErrors(loaded), 0)
	var record strings.Builder
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if object := p.Types.Scope().Lookup(name); object.Exported() {
				record.WriteString(strings.Join(describe(object), "\n") + "\n")
			}
		}
	}
	want.File(t, "testdata/api.txt", record.String())
}

func describe(object types.Object) []string {
	line := func(o types.Object) string { return types.ObjectString(o, (*types.Package).Name) }
	if constant, ok := object.(*types.Const); ok {
		return []string{line(object) + " = " + constant.Val().String()}
	}
	named, ok := object.Type().(*types.Named)
	if _, isType := object.(*types.TypeName); !ok || !isType {
		return []string{line(object)}
	}
	lines := []string{line(object)}
	if fields, ok := named.Underlying().(*types.Struct); ok {
		name := "type " + object.Pkg().Name() + "." + object.Name() + " struct"
		lines = []string{name}
		for field := range fields.Fields() {
			if field.Exported() {
				lines = append(lines, name+", "+line(field))
			}
		}
	}
	for method := range named.Methods() {
		if method.Exported() {
			lines = append(lines, line(method))
		}
	}
	return lines
}

// TestMigrationsAreNeverEdited compares with a record, to which lines may only be added.
func TestMigrationsAreNeverEdited(t *testing.T) {
	paths, err := fs.Glob(migrations.FS, "*/*.sql")
	want.NoError(t, err)
	var record strings.Builder
	for _, path := range paths {
		content, err := migrations.FS.ReadFile(path)
		want.NoError(t, err)
		fmt.Fprintf(&record, "%x  %s\n", sha256.Sum256(content), path)
	}
	want.File(t, "testdata/migrations.txt", record.String())
}
