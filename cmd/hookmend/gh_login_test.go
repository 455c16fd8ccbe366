package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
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

func TestGhsVariableForEnterpriseServerHidesNoLoginAndGoesOnlyToItsHost(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	host := strings.TrimPrefix(s.github.URL, "http://")
	keyring := filepath.Join(t.TempDir(), "gh")
	want.NoError(t, os.WriteFile(keyring, []byte("#!/bin/sh\necho ${GH_ENTERPRISE_TOKEN:-"+fakegithub.Token+"}\n"), 0o700)) //nolint:gosec // it is a program
	withoutToken := s.hookmend.With("GITHUB_TOKEN=")
	s.logIn(host)

	for _, s.hookmend = range []launch.Binary{
		s.hookmend.With("GH_ENTERPRISE_TOKEN=of-another-host"),
		s.hookmend.With("GITHUB_ENTERPRISE_TOKEN=of-another-host"),
		s.hookmend.With("GH_HOST="+host, "GITHUB_TOKEN=of-github.com", "HOOKMEND_API_URL="+s.github.URL, "GH_ENTERPRISE_TOKEN="+fakegithub.Token),
		withoutToken.With("GH_ENTERPRISE_TOKEN=of-another-host", "GH_PATH="+keyring),
		withoutToken.With("GH_HOST="+host, "GITHUB_ENTERPRISE_TOKEN="+fakegithub.Token),
	} {
		s.run("reconcile", "acme/api")
	}
}

func TestAnOrganizationsHooksThatGhsLoginCannotSeeAreExplained(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.github.AddHook("acme", s.sink.URL)
	s.run("reconcile", "--org-hooks", "acme")
	s.logIn(strings.TrimPrefix(s.github.URL, "http://"))

	for _, answer := range []func(http.ResponseWriter){
		func(w http.ResponseWriter) { fmt.Fprint(w, "[]") },
		func(w http.ResponseWriter) { fakegithub.Refuse(w, http.StatusNotFound, "Not Found") }, // it lacks the scope
	} {
		s.github.Set(func(settings *fakegithub.Settings) {
			settings.Fault = func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				if r.URL.Path != "/orgs/acme/hooks" {
					return false
				}
				w.Header().Set("Content-Type", "application/json")
				answer(w)
				return true
			}
		})
		for _, command := range []string{"reconcile", "reconcile acme/api", "doctor", "doctor --verify-api"} {
			p := s.start(strings.Fields(command + " --org-hooks acme")...)
			want.Equal(t, "exit of "+command, p.Wait(), 1)
			output := strings.Join(strings.Fields(p.Stdout.String()+p.Stderr.String()), " ")
			want.Text(t, output, "gh's login sees only the organization hooks that gh made")
			want.NoText(t, output, "check the name", "deleted")
		}
	}
}
