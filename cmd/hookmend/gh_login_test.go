package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// logIn writes a login as gh keeps it, in a folder of the test's own.
func (s *stage) logIn(host string) {
	folder := s.TempDir()
	hosts := fmt.Sprintf("%q:\n    oauth_token: %s\n", host, fakegithub.Token)
	want.NoError(s, os.WriteFile(filepath.Join(folder, "hosts.yml"), []byte(hosts), 0o600))
	s.hookmend = s.hookmend.With("GITHUB_TOKEN=", "GH_CONFIG_DIR="+folder)
}

func TestOnlyAOneOffCommandUsesTheLoginOfGh(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	host := strings.TrimPrefix(s.github.URL, "http://")
	file := s.writeConfig("receivers:\n  api: {repo: acme/api}")
	s.seedFailures(1)
	findsNoToken := func(args ...string) {
		p := s.start(args...)
		want.Eventually(t, "the error", func() bool { return strings.Contains(p.Stderr.String(), "no token: set") })
		p.Kill()
		want.Equal(t, fmt.Sprint("calls by ", args), s.github.Calls().All, 0)
	}

	s.logIn("github.com")
	s.hookmend = s.hookmend.With("GH_ENTERPRISE_TOKEN=" + fakegithub.Token)
	findsNoToken("reconcile", "acme/api")

	s.logIn(host)
	s.hookmend = s.hookmend.With("GH_ENTERPRISE_TOKEN=")
	findsNoToken("reconcile", "acme/api", "--every", "1m", "--admin-listen", "127.0.0.1:0")
	findsNoToken("reconcile", "--config", file, "--ledger", testdb.SQLite(t))
	findsNoToken("run", "--config", file, "--ledger", testdb.SQLite(t), "--admin-listen", "127.0.0.1:0")

	p := s.start("reconcile", "acme/api")
	want.Equal(t, "exit", p.Wait(), 0)
	want.Text(t, p.Stderr.String(), "uses gh's login to "+host)
	want.NoText(t, p.Stderr.String()+p.Stdout.String(), fakegithub.Token)
	want.Equal(t, "recovered", s.took(), 1)
}
