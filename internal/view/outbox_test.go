package view_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func TestASuccessDoesNotMakeADestinationOKWhileEventsFailOrAreDeclined(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l, err := ledger.Open(t.Context(), location)
		want.NoError(t, err)
		defer l.Close()
		now := ledger.Now()
		earlier, success, later := now.Add(-2*time.Hour), now.Add(-time.Hour), now.Add(-time.Minute)
		testdb.Exec(t, location,
			fmt.Sprintf(`INSERT INTO hookmend_destinations (name, succeeded_at)
				VALUES ('poisoned', %[1]d), ('abandoned', %[1]d), ('declining', %[1]d), ('well', %[1]d)`, success),
			fmt.Sprintf(`INSERT INTO hookmend_outbox (id, destination, event, created_at, state, due_at) VALUES
				(1, 'poisoned', 'push', %[1]d, 'unsent', %[2]d), (2, 'poisoned', 'push', %[1]d, 'unsent', -1),
				(3, 'abandoned', 'push', %[1]d, 'unsent', %[1]d), (6, 'late', 'push', %[1]d, 'unsent', %[3]d),
				(4, 'declining', 'push', %[1]d, 'sent', 0), (5, 'well', 'push', %[1]d, 'sent', 0)`, earlier, now.Add(time.Hour), now.Add(-5*time.Minute)),
			fmt.Sprintf(`UPDATE hookmend_outbox SET skip_reason = 'final', skip_code = 403, skipped_at = CASE id WHEN 4 THEN %d ELSE %d END
				WHERE id IN (4, 5)`, later, earlier))

		destinations, err := view.ReadDestinations(t.Context(), l, now)
		want.NoError(t, err)
		healthOf := map[string]view.DestinationHealth{}
		for _, d := range destinations {
			healthOf[d.Name] = d.Health
		}
		want.Equal(t, "a retry that is not due", healthOf["poisoned"].State, view.DestinationRetrying)
		want.Equal(t, "a retry that is long overdue", healthOf["abandoned"].State, view.DestinationDown)
		want.Equal(t, "a retry that is a little overdue", healthOf["late"].State, view.DestinationStalled)
		want.Equal(t, "a final answer after the success", healthOf["declining"].State, view.DestinationUnknown)
		want.Equal(t, "its time", healthOf["declining"].LastFinalAt, later)
		want.Equal(t, "a final answer before the success", healthOf["well"].State, view.DestinationOK)
	})
}
