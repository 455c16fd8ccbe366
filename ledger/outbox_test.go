package ledger_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func arrival(guid string, destinations ...string) ledger.Arrival {
	event := ledger.Event{Source: "hook:1", GUID: guid, Event: "push", ReceivedAt: now, Body: []byte("\x00\xff" + guid)}
	return ledger.Arrival{Event: event, Destinations: destinations}
}

func claim(t *testing.T, l *ledger.Ledger, limit int, at ledger.Time, outcomes ...ledger.Outcome) []ledger.OutboxRow {
	t.Helper()
	rows, err := l.Exchange(t.Context(), outcomes, ledger.Claim{Destination: "app", Limit: limit}, at)
	want.Equal(t, "error", err, nil)
	return rows
}

func outcome(row ledger.OutboxRow, state ledger.OutboxState) ledger.Outcome {
	o := ledger.Outcome{Row: row, Try: ledger.Try{OutboxID: row.ID, At: now, Code: 500}}
	if o.Row.State = state; state == ledger.Sent {
		o.Try.Code = 200
	}
	return o
}

func TestADuplicateAddsNoEventAndNoOutboxRow(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		otherHook := arrival("a", "app")
		otherHook.Source = "hook:2"
		for range 2 {
			want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{arrival("a", "app", "other"), arrival("a", "app", "other"), otherHook}))
		}
		want.Equal(t, "events", testdb.Count(t, location, "SELECT count(*) FROM hookmend_events"), 2)
		want.Equal(t, "outbox rows", testdb.Count(t, location, "SELECT count(DISTINCT event_id) FROM hookmend_outbox"), 3)
		whole, err := l.WholeEvents(t.Context(), []int64{1})
		want.NoError(t, err)
		want.Equal(t, "body", string(whole[0].Body), "\x00\xffa")
	})
}

func TestAReceiptAndItsOutboxRowCommitTogether(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		testdb.Exec(t, location, "ALTER TABLE hookmend_outbox RENAME TO elsewhere")
		want.Error(t, l.Receive(t.Context(), []ledger.Arrival{arrival("a", "app")}), "hookmend_outbox")
		want.Equal(t, "events", testdb.Count(t, location, "SELECT count(*) FROM hookmend_events"), 0)
	})
}

func TestAReaderSkipsNoEventWhileReceiversRace(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		const receivers, each = 6, 40
		var receiving sync.WaitGroup
		for r := range receivers {
			own := open(t, location)
			receiving.Go(func() {
				for i := range each {
					want.Equal(t, "error", own.Receive(t.Context(), []ledger.Arrival{arrival(fmt.Sprint(r, "-", i), "app")}), nil)
				}
			})
		}
		seen := 0
		for cursor := int64(0); cursor < receivers*each && !t.Failed(); {
			for batch, err := range l.Events(t.Context(), cursor, 1<<62) {
				want.NoError(t, err)
				seen, cursor = seen+len(batch), batch[len(batch)-1].ID
			}
		}
		receiving.Wait()
		want.Equal(t, "seen", seen, receivers*each)
	})
}

func TestWorkersNeverClaimOneRow(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		for i := range 100 {
			want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{arrival(fmt.Sprint(i), "app", "unknown")}))
		}
		var (
			claiming sync.WaitGroup
			mu       sync.Mutex
			claims   = map[int64]int{}
		)
		for range 5 {
			claiming.Go(func() {
				for rows := claim(t, l, 3, now); len(rows) > 0; rows = claim(t, l, 3, now) {
					mu.Lock()
					for _, row := range rows {
						claims[row.ID]++
						want.Equal(t, "claims of a row", claims[row.ID], 1)
					}
					mu.Unlock()
				}
			})
		}
		claiming.Wait()
		want.Equal(t, "rows", len(claims), 100)
	})
}

func TestALapsedClaimIsTakenOverAndItsFailureIgnored(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{arrival("a", "app")}))
		stale, lapsed := claim(t, l, 1, now)[0], now.Add(ledger.ClaimPeriod)
		want.Equal(t, "before it lapses", claim(t, l, 1, lapsed-1), nil)
		want.Equal(t, "once it has", len(claim(t, l, 1, lapsed)), 1)
		claim(t, l, 0, lapsed, outcome(stale, ledger.Dead))
		letter, err := l.Letter(t.Context(), stale.ID)
		want.NoError(t, err)
		want.Equal(t, "state", letter.State, ledger.Unsent)
	})
}

func TestASeriesGoesInOrder(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		want.NoError(t, l.ChangeAlerts(t.Context(), func([]ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
			return nil, []ledger.OutboxRow{{Destination: "app", Series: "s", Body: "fire"}, {Destination: "app", Series: "s", Body: "resolve"}}
		}))
		first := claim(t, l, 2, now)
		want.Equal(t, "claimed", len(first), 1)
		want.Equal(t, "next", claim(t, l, 2, now, outcome(first[0], ledger.Sent))[0].Body, "resolve")
	})
}

func TestPruningKeepsReceiptsAndUnsentWork(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{arrival("sent", "app"), arrival("dead", "app"), arrival("unsent", "app")}))
		rows := claim(t, l, 2, now)
		claim(t, l, 0, now, outcome(rows[0], ledger.Sent), outcome(rows[1], ledger.Dead))
		receipts := func() int {
			held, err := l.Receipts(t.Context(), "hook:1", []string{"sent", "dead", "unsent"})
			want.NoError(t, err)
			return len(held)
		}
		want.NoError(t, l.PruneOutbox(t.Context(), now+1))
		want.NoError(t, l.PruneEvents(t.Context(), now+1, now))
		want.Equal(t, "outbox rows", testdb.Count(t, location, "SELECT count(*) FROM hookmend_outbox"), 2)
		want.Equal(t, "bodies", testdb.Count(t, location, "SELECT count(body) FROM hookmend_events"), 2)
		want.Equal(t, "receipts", receipts(), 3)
		want.NoError(t, l.PruneEvents(t.Context(), now+1, now+1))
		want.Equal(t, "receipts, later", receipts(), 2)
	})
}
