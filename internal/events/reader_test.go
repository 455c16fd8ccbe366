package events_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func open(t *testing.T, location string) *ledger.Ledger {
	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// fill stores the events first to last, each received at the time that is its number. repositoryOf gives the same answer as its CASE.
func fill(t *testing.T, location string, first, last int) {
	testdb.Exec(t, location, fmt.Sprintf(`
		INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, pruned, headers)
		WITH RECURSIVE n (i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		SELECT 'hook', 'g' || i, 1, 'push', '',
			CASE WHEN i %% 2500 = 0 THEN 'Acme/Quiet' WHEN i BETWEEN 4100 AND 5900 THEN 'acme/burst' WHEN i %% 2 = 0 THEN 'acme-labs/api' ELSE '' END,
			'', FALSE, 2, i, i BETWEEN 4000 AND 4700, '{}' FROM n`, first, last))
}

func repositoryOf(i int64) string {
	switch {
	case i%2500 == 0:
		return "Acme/Quiet"
	case i >= 4100 && i <= 5900:
		return "acme/burst"
	case i%2 == 0:
		return "acme-labs/api"
	}
	return ""
}

// filled returns the cursors from first to last that are not pruned, and belong to one of the repositories.
func filled(first, last int64, repositories ...string) (cursors []int64) {
	for i := first; i <= last; i++ {
		isPruned := i >= 4000 && i <= 4700
		if !isPruned && slices.Contains(repositories, repositoryOf(i)) {
			cursors = append(cursors, i)
		}
	}
	return cursors
}

func cursorsOf(t *testing.T, r events.Reader, filter events.Filter) (cursors []int64) {
	want.NoError(t, r.Stream(t.Context(), filter, 0, false, func(e events.Event) error {
		cursors = append(cursors, e.Cursor)
		return nil
	}))
	return cursors
}

func TestReadingByRepositorySkipsAndRepeatsNothing(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l := open(t, location)
		fill(t, location, 1, 8000)
		for _, c := range []struct {
			granted []string
			filter  events.Filter
			wanted  []int64
			latest  int64
		}{
			{granted: []string{"acme/quiet"}, wanted: []int64{2500, 5000, 7500}, latest: 7500},
			{granted: []string{"ACME/*"}, wanted: filled(1, 8000, "Acme/Quiet", "acme/burst"), latest: 7500},
			{granted: []string{"acme/*"}, filter: events.Filter{Repositories: []string{"acme-labs/api"}}, latest: 7500},
			{granted: []string{"acm/*", "acme/qui"}},
			{
				granted: []string{"acme/burst", "acme-labs/*"}, filter: events.Filter{Since: 5801},
				wanted: filled(5801, 8000, "acme/burst", "acme-labs/api"), latest: 8000,
			},
		} {
			r := events.Reader{Ledger: l, Grant: ledger.Token{Repositories: c.granted}}
			want.Equal(t, fmt.Sprint("events of ", c.granted), cursorsOf(t, r, c.filter), c.wanted)
			latest, err := r.Latest(t.Context())
			want.NoError(t, err)
			want.Equal(t, fmt.Sprint("latest of ", c.granted), latest, c.latest)
		}
	})
}

// The events are written over another connection, as by another replica. One step is more than a Follower remembers.
func TestStreamsThatShareAFollowerEachGetEveryEvent(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l := open(t, location)
		follower := events.NewFollower(l)
		wanted := filled(1, 10_000, "Acme/Quiet")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		follow := func(seen chan<- int64) {
			defer close(seen)
			r := events.Reader{Ledger: l, Grant: ledger.Token{Repositories: []string{"acme/quiet"}}, Follower: follower}
			_ = r.Stream(ctx, events.Filter{}, 0, true, func(e events.Event) error {
				seen <- e.Cursor
				return nil
			})
		}
		prompt := make(chan int64)
		stalled := make(chan int64)
		go follow(prompt)
		go follow(stalled)

		fill(t, location, 1, 2500)
		got := []int64{<-prompt}
		fill(t, location, 2501, 5000)
		got = append(got, <-prompt)
		fill(t, location, 5001, 10_000)
		got = append(got, <-prompt, <-prompt)
		want.Equal(t, "the prompt stream", got, wanted)
		want.Equal(t, "the stalled stream", []int64{<-stalled, <-stalled, <-stalled, <-stalled}, wanted)
	})
}

func TestSubjectsMatchInAStreamAndInStats(t *testing.T) {
	l := open(t, testdb.SQLite(t))
	for i, e := range []struct{ event, repository, fields string }{
		{event: "pull_request", repository: "acme/api", fields: `"pull_request":{"number":42}`},
		{event: "issue_comment", repository: "Acme/API", fields: `"issue":{"number":42,"pull_request":{}}`},
		{event: "issues", repository: "acme/web", fields: `"issue":{"number":42}`},
		{event: "pull_request", repository: "acme/api", fields: `"pull_request":{"number":420}`},
		{event: "push", repository: "acme/api", fields: `"ref":"refs/heads/42"`},
	} {
		body := fmt.Appendf(nil, `{%s,"repository":{"full_name":%q}}`, e.fields, e.repository)
		event := ledger.Event{GUID: fmt.Sprint(i), Event: e.event, Repository: e.repository, Body: body}
		want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{{Event: event}}))
	}
	r := events.Reader{Ledger: l, Grant: ledger.Token{Owner: true}}
	want.Equal(t, "pull request", cursorsOf(t, r, events.Filter{PullRequest: 42}), []int64{1, 2})
	subjects := events.Filter{Subjects: []subject.Subject{"ACME/web#42", "acme/api@refs/heads/42"}}
	want.Equal(t, "subjects", cursorsOf(t, r, subjects), []int64{3, 5})
	stats, err := r.Stats(t.Context(), subjects, events.ByEvent)
	want.NoError(t, err)
	want.Equal(t, "matched and total", []int{stats.Matched.Count, stats.Total.Count}, []int{2, 5})
}
