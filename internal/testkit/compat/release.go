// Package compat gives tests the previous release's source and binary.
// Its own tests hold hookmend to the promises in docs/compatibility.md.
package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// previousRelease is the commit that this build must stay compatible with.
const previousRelease = "9297117cc3e45a2cdbe61395f440c41f9224f62a"

// ExtractRelease writes the previous release's files to a temporary folder, and returns that folder.
// It skips the test in a checkout that lacks the commit.
func ExtractRelease(t testing.TB) string {
	git, tar := testdb.Need(t, "git"), testdb.Need(t, "tar")
	root, err := exec.Command(git, "rev-parse", "--show-toplevel").Output()
	if err != nil {
		testdb.Skip(t, "git's history, which this copy of the source lacks")
	}
	folder := t.TempDir()
	archive := filepath.Join(folder, "release.tar")
	err = exec.Command(git, "-C", strings.TrimSpace(string(root)), "archive", "--output", archive, previousRelease).Run()
	if err != nil {
		testdb.Skip(t, "the previous release's commit, which this checkout lacks")
	}
	want.NoError(t, exec.Command(tar, "-xf", archive, "-C", folder).Run())
	return folder
}

// BuildRelease compiles the previous release.
func BuildRelease(t testing.TB) launch.Binary {
	build := exec.Command("go", "build", "-buildvcs=false", "-o", "previous.exe", "./cmd/hookmend")
	build.Dir = ExtractRelease(t)
	output, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("build the previous release: %v\n%s", err, output)
	}
	return launch.Binary{Path: filepath.Join(build.Dir, "previous.exe")}
}
