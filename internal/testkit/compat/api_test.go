package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

const module = "github.com/hookmend/hookmend"

// loadAPI returns the packages of a checkout that another module can import.
func loadAPI(t *testing.T, root string) *apidiff.Module {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles, Dir: root}, "./...")
	want.NoError(t, err)
	var paths []string
	for _, p := range all {
		isInternal := slices.Contains(strings.Split(p.PkgPath, "/"), "internal")
		if p.Name != "main" && !isInternal && len(p.GoFiles) > 0 {
			paths = append(paths, p.PkgPath)
		}
	}

	importable, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: root}, paths...)
	want.NoError(t, err)
	want.Equal(t, "errors in "+root, packages.PrintErrors(importable), 0)
	api := &apidiff.Module{Path: module}
	for _, p := range importable {
		api.Packages = append(api.Packages, p.Types)
	}
	return api
}

func packageNames(api *apidiff.Module) []string {
	var names []string
	for _, p := range api.Packages {
		names = append(names, strings.TrimPrefix(p.Path(), module+"/"))
	}
	slices.Sort(names)
	return names
}

// With -v, this test also lists the names that the next release will freeze.
func TestTheReleasedGoAPIIsUnbroken(t *testing.T) {
	released := loadAPI(t, ExtractRelease(t))
	current := loadAPI(t, "../../..")
	for _, change := range apidiff.ModuleChanges(released, current).Changes {
		if change.Compatible {
			t.Log(change.Message)
		} else {
			t.Errorf("this breaks importers: %s", change.Message)
		}
	}
	want.Equal(t, "the packages outside internal/, each of which is frozen for ever",
		packageNames(current), []string{"deploy", "ghapi", "ledger", "migrations", "reconciler"})
}

// apidiff knows only the previous release's commit. This record guards what was exported since,
// and empties when previousRelease moves on.
func TestTheGoNamesAddedSinceTheReleaseAreOnRecord(t *testing.T) {
	released := declarations(loadAPI(t, ExtractRelease(t)))
	added := slices.DeleteFunc(declarations(loadAPI(t, "../../..")), func(line string) bool { return slices.Contains(released, line) })
	want.File(t, "testdata/added_api.txt", strings.Join(added, ""))
}

// declarations returns a sorted line for each exported name, field and method, with its type.
func declarations(api *apidiff.Module) (lines []string) {
	add := func(name string, object types.Object) {
		if object.Exported() {
			lines = append(lines, name+" "+describe(object)+"\n")
		}
	}
	for _, p := range api.Packages {
		for _, name := range p.Scope().Names() {
			object, qualified := p.Scope().Lookup(name), p.Name()+"."+name
			add(qualified, object)
			if _, isType := object.(*types.TypeName); isType && object.Exported() {
				for _, member := range members(object.Type()) {
					add(qualified+"."+member.Name(), member)
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func members(typ types.Type) (all []types.Object) {
	if structure, isStruct := typ.Underlying().(*types.Struct); isStruct {
		for field := range structure.Fields() {
			all = append(all, field)
		}
	}
	if !types.IsInterface(typ) {
		typ = types.NewPointer(typ)
	}
	for method := range types.NewMethodSet(typ).Methods() {
		all = append(all, method.Obj())
	}
	return all
}

func describe(object types.Object) string {
	name := func(typ types.Type) string { return types.TypeString(typ, (*types.Package).Name) }
	switch object := object.(type) {
	case *types.Const:
		return fmt.Sprintf("const %s = %s", name(object.Type()), object.Val().ExactString())
	case *types.Func:
		signature := object.Signature()
		return name(types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic()))
	case *types.TypeName:
		if _, isStruct := object.Type().Underlying().(*types.Struct); isStruct {
			return "type struct" // its fields have lines of their own
		}
		return "type " + name(object.Type().Underlying())
	}
	return name(object.Type())
}

// unnamed drops the names of parameters, which are no part of the promise.
func unnamed(tuple *types.Tuple) *types.Tuple {
	var parameters []*types.Var
	for parameter := range tuple.Variables() {
		parameters = append(parameters, types.NewParam(0, nil, "", parameter.Type()))
	}
	return types.NewTuple(parameters...)
}
