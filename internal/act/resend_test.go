package act_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestTwoResendsAtOnceQueueEachWantedEventOnceAndOldestFirst(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l, err := ledger.Open(t.Context(), location)
		want.NoError(t, err)
		defer l.Close()
		start := ledger.Now() - 10_000
		var arrivals []ledger.Arrival
		for i := range 700 {
			arrivals = append(arrivals, ledger.Arrival{Event: ledger.Event{
				Source: "hook:1", GUID: fmt.Sprint("guid-", i), Event: []string{"push", "issues"}[i%2],
				ReceivedAt: start + ledger.Time(i), Headers: ledger.Headers{}, Body: fmt.Appendf(nil, `{"draft":%t}`, i >= 600),
			}})
		}
		for batch := range slices.Chunk(arrivals, 50) {
			want.NoError(t, l.Receive(t.Context(), batch))
		}
		want.NoError(t, l.PruneEvents(t.Context(), start+20, 0))
		notDraft, err := events.ParseCondition("draft=false")
		want.NoError(t, err)
		request := act.ResendRequest{
			Destination: "app",
			Wants:       func(e ledger.Event) bool { return e.Event == "push" },
			Filter:      events.Filter{Since: start + 10, Where: []events.Condition{notDraft}},
			DryRun:      true,
		}

		planned, err := act.Resend(t.Context(), l, request)
		want.NoError(t, err)
		want.Equal(t, "the dry run", planned, act.Resent{
			Destination: "app", DryRun: true, Queued: 290, Filtered: 290, Pruned: 10, Oldest: start + 20, Newest: start + 598,
		})
		want.Equal(t, "rows after it", testdb.Count(t, location, "SELECT count(*) FROM hookmend_outbox"), 0)

		request.DryRun = false
		var (
			results [2]act.Resent
			errs    [2]error
			running sync.WaitGroup
		)
		for i := range results {
			running.Go(func() { results[i], errs[i] = act.Resend(t.Context(), l, request) })
		}
		running.Wait()
		want.Equal(t, "errors", errs, [2]error{})
		want.Equal(t, "queued", results[0].Queued+results[1].Queued, 290)
		want.Equal(t, "already queued", results[0].AlreadyQueued+results[1].AlreadyQueued, 290)
		const outOfOrder = `SELECT count(*) FROM hookmend_outbox a JOIN hookmend_outbox b ON a.id < b.id AND a.receipt_id > b.receipt_id`
		want.Equal(t, "rows that are ahead of an older event", testdb.Count(t, location, outOfOrder), 0)
		const marked = `SELECT count(DISTINCT event_id) FROM hookmend_outbox WHERE event_id LIKE 'resend-%'`
		want.Equal(t, "new ids that mark a resend", testdb.Count(t, location, marked), 290)
	})
}
