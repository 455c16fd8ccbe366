package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestWhatTheInboxTookComesBackAfterARestoreOrALostLedger(t *testing.T) {
	for name, c := range map[string]struct {
		isLost, movesURL bool
		before, after    int // events before the backup, and after the restore
	}{
		"restored":                             {after: 1},
		"restored, and quiet":                  {},
		"restored at a new URL, having sent":   {before: 2, movesURL: true},
		"restored at a new URL, and busy":      {before: 2, movesURL: true, after: 1},
		"lost":                                 {isLost: true, after: 1},
		"lost, and quiet":                      {isLost: true},
		"lost, and started again at a new URL": {isLost: true, movesURL: true, after: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStage(t, testdb.SQLite(t))
			branches := fakegithub.NewBranches("acme/api")
			emit := func(n int) {
				for range n {
					s.hooks[0].Emit(branches.Push("main", time.Now()))
				}
			}
			serve := s.serve("127.0.0.1:0")
			emit(c.before)
			s.run(reconcileArgs...)
			s.location = filepath.Join(t.TempDir(), "ledger.db")
			if !c.isLost {
				s.run("backup", s.location)
			}
			emit(30)
			serve.Kill()

			s.hookmend = s.hookmend.With("HOOKMEND_LEDGER=" + s.location)
			address := strings.TrimPrefix(serve.URL, "http://")
			if c.movesURL {
				address = "127.0.0.1:0"
			}
			s.serve(address)
			emit(c.after)
			want.Text(t, s.run(reconcileArgs...), "30 recovered, 0 pending")
			want.Equal(t, "events", s.count("hookmend_events"), c.before+30+c.after)
			s.run(reconcileArgs...)
			want.Equal(t, "redeliveries", s.github.Calls().Redeliveries, 30)
		})
	}
}

func TestANewLedgerLeavesAQuietHookToTheInboxThatStillServesIt(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.serve("127.0.0.1:0")
	for range 5 {
		s.hooks[0].Emit(fakegithub.Event{Name: "issues.opened"})
	}
	s = s.with("HOOKMEND_LEDGER=" + filepath.Join(t.TempDir(), "ledger.db"))
	s.hooks = nil // so that the hook stays with the first inbox
	s.serve("127.0.0.1:0")
	for range 2 {
		want.NoText(t, s.run(reconcileArgs...), "restore")
	}
	want.Equal(t, "redeliveries", s.github.Calls().Redeliveries, 0)
}
