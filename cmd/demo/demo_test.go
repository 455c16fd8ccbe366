package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// builtBinary is the hookmend that the tests share.
var builtBinary string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "hookmend-demo-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	binary, err := launch.Build(folder)
	if err != nil {
		panic(err)
	}
	builtBinary = binary.Path
	m.Run()
}

func TestTheStoryPassesItsOwnChecks(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "status.html")
	var output launch.Output
	if err := run(t.Context(), options{binary: builtBinary, page: page}, strings.NewReader(""), &output); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	want.Equal(t, "checks", strings.Count(output.String(), "\n# Checked: "), 5)
	want.Text(t, output.String(), "0 recovered, 21 pending;", "20 recovered, 0 pending;", "superseded by", "touched: api/server.go\n", "is on the newest commit",
		"which GitHub never sent",
		"issues.opened acme/api#7  rebuilt and sent", "success: acme/web/runs/4711", "1 hook: 1 ok.")
	html, err := os.ReadFile(page)
	want.NoError(t, err)
	want.Text(t, string(html), "failed to connect to host")
}

func TestTheStoryFailsIfHookmendOnlyClaimsToRecover(t *testing.T) {
	t.Parallel()
	doesNothing := testdb.Need(t, "true")
	err := run(t.Context(), options{binary: doesNothing}, strings.NewReader(""), &launch.Output{})
	want.Error(t, err, "the application should have got")
}

func TestThePageNeverReplacesADatabase(t *testing.T) {
	database := testdb.SQLite(t)
	testdb.Exec(t, database, "CREATE TABLE kept (n INTEGER)")
	err := run(t.Context(), options{binary: "no-such-binary", page: database}, strings.NewReader(""), &launch.Output{})
	want.Error(t, err, "--html: that would overwrite a SQLite database")
}
