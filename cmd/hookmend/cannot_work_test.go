package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestARunThatCannotWorkAlertsAndShowsInStatus(t *testing.T) {
	for name, c := range map[string]struct {
		spoil  func(*stage)
		flags  []string
		exit   int
		cause  string
		health string
	}{
		"no token": {
			spoil: func(s *stage) { s.hookmend = s.hookmend.With("GITHUB_TOKEN=") },
			exit:  1, cause: "no token", health: "unreadable",
		},
		"a listing that fails": {
			spoil: func(s *stage) { s.github.Set(func(*fakegithub.Settings) { s.hooks[0].Owner.Forbidden = true }) },
			exit:  1, cause: "404", health: "unreadable",
		},
		"two new hooks in place of the known one": {
			spoil: func(s *stage) {
				s.github.Set(func(*fakegithub.Settings) { s.hooks[0].Owner.Hooks = nil })
				s.github.AddHook("acme/api", s.sink.URL)
				s.github.AddHook("acme/api", s.sink.URL)
			},
			exit: 2, cause: "has 2 hooks", health: "unreadable",
		},
		"receipts that cannot be opened": {
			spoil: func(*stage) {},
			flags: []string{"--receipts", fmt.Sprintf("postgres://127.0.0.1:%d/app", testdb.FreePort())},
			exit:  1, cause: "connection refused", health: "stale",
		},
		"wrong flags": {
			spoil: func(*stage) {},
			flags: []string{"--org-repos", "acme"},
			exit:  2, cause: "need --hook-url", health: "stale",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, l, _ := watched(t)
			args := []string{"reconcile", "--repo", "acme/api", "--down-after", "0s", "--grace", "0s"}
			s.run(args...)
			l.take()
			c.spoil(s)
			want.Equal(t, "exit", s.start(slices.Concat(args, c.flags)...).Wait(), c.exit)
			heard := l.take()
			want.Text(t, heard, "POST /alert", `"firing"`, c.cause)
			want.NoText(t, heard, "/beat")
			want.Equal(t, "health", gjson.Get(s.run("status", "--json"), "hooks.0.health").Str, c.health)
			want.Text(t, strings.Join(strings.Fields(s.run("status")), " "), "The last run failed")
		})
	}
}

func TestAScopeThatNeverWorkedAlerts(t *testing.T) {
	s, l, _ := watched(t)
	s.github.AddHook("acme/api", s.sink.URL)
	p := s.start("reconcile", "--repo", "acme/api", "--down-after", "0s", "--every", "1m", "--admin-listen", "127.0.0.1:0")
	want.Equal(t, "exit", p.Wait(), 2)
	want.Text(t, l.take(), "POST /alert", "has 2 hooks")
}

func TestAMissingTokenShowsInStatusWithNoChannelSet(t *testing.T) {
	s := newStage(t, testdb.SQLite(t))
	s.run("reconcile", "--repo", "acme/api")
	s.hookmend = s.hookmend.With("GITHUB_TOKEN=")
	want.Equal(t, "exit", s.start("reconcile", "--repo", "acme/api").Wait(), 1)
	want.Text(t, s.run("status"), "is unreadable", "no token")
}

func TestEveryKeepsItsTokenAndAlertsWhenTheKeyGoes(t *testing.T) {
	s, l, _ := watched(t)
	key := filepath.Join(t.TempDir(), "app.pem")
	want.NoError(t, os.WriteFile(key, fakegithub.AppKeyPEM(), 0o600))
	s.start("reconcile", "--repo", "acme/api", "--app-id", fmt.Sprint(fakegithub.AppID), "--private-key-file", key,
		"--down-after", "0s", "--every", "50ms", "--admin-listen", "127.0.0.1:0")
	want.Eventually(t, "three passes", func() bool { return s.github.Calls().Logs >= 3 })
	want.Equal(t, "tokens", s.github.Calls().Tokens, 1)
	want.NoError(t, os.Remove(key))
	want.Eventually(t, "the alert", func() bool { return strings.Contains(l.take(), "--private-key-file") })
}
