package testdb

import (
	"bytes"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

// BackUpMariaDB returns what mariadb-dump makes of a database.
func BackUpMariaDB(tb testing.TB, location string) []byte {
	tb.Helper()
	return runMariaDBClient(tb, "mariadb-dump", location, nil)
}

// RestoreMariaDB loads a backup, which drops each of its tables and makes it anew.
func RestoreMariaDB(tb testing.TB, location string, backup []byte) {
	tb.Helper()
	runMariaDBClient(tb, "mariadb", location, backup)
}

func runMariaDBClient(tb testing.TB, program, location string, input []byte) []byte {
	tb.Helper()
	where, err := url.Parse(location)
	want.NoError(tb, err)
	cmd := exec.CommandContext(tb.Context(), Need(tb, program), "--no-defaults", "--protocol=tcp",
		"--host="+where.Hostname(), "--port="+where.Port(), "--user="+where.User.Username(), strings.TrimPrefix(where.Path, "/"))
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return output
}
