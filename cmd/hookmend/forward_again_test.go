package main

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

const receiverBehindTheInbox = `
receivers:
  app:
    repo: acme/api
    receipts: ${APP_DATABASE}
    destination: app
    every: 1s
    grace: 1s
    backoff: 1s
    confirm-timeout: 1s
destinations:
  app:
    url: ${APP_URL}
    event: [push]
`

func TestRunForwardsAgainWhatTheApplicationLostAndNeverAsksGitHub(t *testing.T) {
	eachStage(t, func(s *stage) {
		database := filepath.Join(s.TempDir(), "app.db")
		testdb.Exec(s, database, `PRAGMA journal_mode = WAL`, `CREATE TABLE gh_event (delivery_id TEXT)`)
		app := testdb.Open(s, database)
		app.SetMaxOpenConns(1)
		var losesEvents atomic.Bool
		s.sink.Answer(func(arrival fakegithub.Arrival) fakegithub.Reply {
			if losesEvents.Load() {
				return fakegithub.Swallow
			}
			if _, err := app.Exec(`INSERT INTO gh_event VALUES (?)`, arrival.GUID); err != nil {
				return fakegithub.Reject
			}
			return fakegithub.Take
		})
		s.hookmend = s.hookmend.With("APP_DATABASE="+database, "APP_URL="+s.sink.URL, "HOOKMEND_CONFIG="+s.writeConfig(receiverBehindTheInbox))

		mistyped := s.start("reconcile", "--config", s.writeConfig(strings.Replace(receiverBehindTheInbox, "destination: app", "destination: ap", 1)))
		want.Equal(s, "exit code for a mistyped destination", mistyped.Wait(), 2)
		want.Text(s, mistyped.Stderr.String(), "hookmend.yaml:6", `no destination "ap"; it has: app`)

		run, err := s.hookmend.Listening("run", "127.0.0.1:0")
		want.NoError(s, err)
		s.Cleanup(run.Kill)
		hook := s.hooks[0]
		hook.PointAt(run.URL + inbox.Path)
		hook.Emit(fakegithub.Event{})
		want.Eventually(s, "the first push", func() bool { return s.sink.Count() == 1 })
		losesEvents.Store(true)
		filtered := hook.Emit(fakegithub.Event{Name: "issues.opened"})
		lost := hook.Emit(fakegithub.Event{})
		want.Eventually(s, "the swallowed push", func() bool { return len(s.sink.Arrivals()) >= 2 })
		losesEvents.Store(false)

		want.Eventually(s, "its recovery", func() bool { return strings.Contains(s.run("explain", lost), "it was recovered") })
		want.Equal(s, "requests to GitHub", hook.Requests(lost)+hook.Requests(filtered), 0)
		want.Equal(s, "the filtered event", s.sink.Took(filtered), 0)
		want.Text(s, s.run("explain", filtered), "skipped", "left out by the filters of destination app")
	})
}
