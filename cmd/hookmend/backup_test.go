package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestABackupTakenUnderLoadRestoresAndReconcileFillsInTheRest(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	forward := "--forward=app=" + s.sink.URL
	serve := s.serve("127.0.0.1:0", forward)
	var (
		emitted  atomic.Int64
		emitting sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	emitting.Go(func() {
		for ctx.Err() == nil {
			s.hooks[0].Emit(fakegithub.Event{})
			emitted.Add(1)
		}
	})
	want.Eventually(t, "some deliveries", func() bool { return emitted.Load() >= 20 })
	folder := t.TempDir()
	copied := filepath.Join(folder, "copy.db")
	before := int(emitted.Load())
	want.Text(t, s.run("backup", copied), "Copied the ledger")
	after := emitted.Load()
	want.Eventually(t, "later deliveries", func() bool { return emitted.Load() >= after+5 })
	stop()
	emitting.Wait()
	total := int(emitted.Load())
	want.Equal(t, "events that the inbox took", s.count("hookmend_events"), total)
	serve.Kill()

	files, err := os.ReadDir(folder)
	want.NoError(t, err)
	want.Equal(t, "files in the folder", len(files), 1)
	info, err := os.Stat(copied)
	want.NoError(t, err)
	if runtime.GOOS != "windows" {
		want.Equal(t, "permissions", info.Mode().Perm(), 0o600)
	}
	format := testdb.Count(t, s.location, "SELECT max(version_id) FROM hookmend_migrations")
	s.location = copied
	s.hookmend = s.hookmend.With("HOOKMEND_LEDGER=" + copied)
	held := s.count("hookmend_events")
	want.Between(t, "events in the copy", held, before, total-1)
	want.Equal(t, "outbox rows in the copy", s.count("hookmend_outbox"), held)
	want.Equal(t, "the copy's format", testdb.Count(t, copied, "SELECT max(version_id) FROM hookmend_migrations"), format)

	s.serve(strings.TrimPrefix(serve.URL, "http://"), forward)
	s.run("reconcile", "--repo", "acme/api", "--grace", "0s", "--receipts", "ledger")
	want.Equal(t, "events after the restore", s.count("hookmend_events"), total)
}
