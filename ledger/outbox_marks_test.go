package ledger_test

import (
	"fmt"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestTheMigrationSeedsADestinationsMarksFromWhatItHasTaken(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		for n := range 5 {
			push := arrival(fmt.Sprint("push-", n), "app")
			push.Body = fmt.Appendf(nil, `{"ref": "refs/heads/main", "repository": {"full_name": "acme/api", "pushed_at": %d}}`, 1000+n)
			want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{push}))
		}
		testdb.Exec(t, location,
			`UPDATE hookmend_outbox SET state = CASE WHEN id IN (1, 5) THEN 'dead' ELSE 'sent' END`,
			`UPDATE hookmend_outbox SET skip_reason = 'final' WHERE id = 4`)
		for range 2 {
			want.NoError(t, l.SeedDestinationMarks(t.Context()))
			stale, err := l.StaleAt(t.Context(), "app", []int64{1, 2, 3, 4, 5})
			want.NoError(t, err)
			want.Equal(t, "stale", stale, []string{"push-0", "push-1"})
		}
	})
}

func TestTheMigrationSeedsMarksThatOutlastARename(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		for n, name := range []string{"acme/API", "acme/core"} {
			body := fmt.Appendf(nil, `{"ref": "refs/heads/main", "repository": {"id": 7, "full_name": %q, "pushed_at": %d}}`, name, 1000+n)
			push := ledger.NewArrival(ledger.Event{GUID: name, Event: "push", Headers: ledger.Headers{}, Body: body}, ledger.Now())
			push.Destinations = []string{"app"}
			want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{push}))
		}
		testdb.Exec(t, location,
			`UPDATE hookmend_outbox SET state = CASE WHEN id = 1 THEN 'dead' ELSE 'sent' END`,
			`UPDATE hookmend_subjects SET payload_repository_id = 0`)
		want.NoError(t, l.SeedDestinationMarks(t.Context()))
		stale, err := l.StaleAt(t.Context(), "app", []int64{1})
		want.NoError(t, err)
		want.Equal(t, "stale", stale, []string{"acme/API"})
	})
}
