package main

import (
	"os"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func kindsAndStatuses(messages []fakegithub.Arrival) (told []string) {
	for _, message := range messages {
		told = append(told, gjson.GetBytes(message.Body, "kind").Str+" "+gjson.GetBytes(message.Body, "status").Str)
	}
	return told
}

func TestAFullDiskIsToldOfAndFailsStatusUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.Postgres(t))
	pager := startConsumer(t)
	s.hookmend = s.hookmend.With("HOOKMEND_ALERT_WEBHOOK_URL="+pager.URL, "TMPDIR="+t.TempDir())
	s.serve("127.0.0.1:0")
	testdb.Exec(t, s.location,
		`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$`,
		`CREATE TRIGGER no_room BEFORE INSERT ON hookmend_events EXECUTE FUNCTION no_room()`)
	want.Eventually(t, "the alert", func() bool {
		s.hooks[0].Emit(fakegithub.Event{})
		return len(pager.all()) > 0
	})
	want.Text(t, string(pager.all()[0].Body), "disk is full")
	status := s.start("status")
	want.Equal(t, "the exit of status", status.Wait(), 1)
	want.Text(t, status.Stderr.String(), "could not write the ledger")

	testdb.Exec(t, s.location, `DROP TRIGGER no_room ON hookmend_events`)
	want.Equal(t, "messages", kindsAndStatuses(pager.await(t, 2)), []string{"ledger firing", "ledger resolved"})
	s.run("status")
}

func TestScheduledRunsTellOnceOfALedgerThatDoesNotOpen(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	pager := startConsumer(t)
	s.hookmend = s.hookmend.With("HOOKMEND_ALERT_WEBHOOK_URL=" + pager.URL)
	want.NoError(t, os.WriteFile(s.location, []byte("this was a ledger until its disk failed"), 0o600))
	want.Equal(t, "the exit of a dry run", s.start("reconcile", "acme/api", "--dry-run").Wait(), 1)
	want.Equal(t, "messages of a dry run", len(pager.all()), 0)
	for range 3 {
		want.Equal(t, "exit", s.start(reconcileArgs...).Wait(), 1)
	}
	want.NoError(t, os.Remove(s.location))
	s.run(reconcileArgs...)
	s.run(reconcileArgs...)
	want.Equal(t, "messages", kindsAndStatuses(pager.all()), []string{"ledger firing", "ledger resolved"})
}
