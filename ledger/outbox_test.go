package ledger_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func arrival(guid string, destinations ...string) ledger.Arrival {
	event := ledger.Event{Source: "hook:1", GUID: guid, Event: "push", ReceivedAt: now, Body: []byte("\x00\xff" + guid)}
	return ledger.Arrival{Event: event, Destinations: destinations}
}

// exchange records outcomes and claims rows at a time, as a relay of its own.
func exchange(t *testing.T, l *ledger.Ledger, rows int, at ledger.Time, outcomes ...ledger.Outcome) []ledger.ClaimedRow {
	t.Helper()
	e := ledger.Exchange{Finished: outcomes, Demand: ledger.Demand{Rows: rows}, HeldUntil: at.Add(ledger.ClaimPeriod)}
	result, err := l.NewClaimer(ledger.DestinationRules{Name: "app"}).Exchange(t.Context(), e, func() ledger.Time { return at })
	want.Equal(t, "error", err, nil)
	return result.Rows
}

func outcome(row ledger.ClaimedRow, state ledger.OutboxState) ledger.Outcome {
	o := ledger.Outcome{Row: row.OutboxRow, Try: ledger.Try{At: now, Code: 500}}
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
				for rows := exchange(t, l, 3, now); len(rows) > 0; rows = exchange(t, l, 3, now) {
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
		stale, lapsed := exchange(t, l, 1, now)[0], now.Add(ledger.ClaimPeriod)
		want.Equal(t, "before it lapses", exchange(t, l, 1, lapsed-1), nil)
		want.Equal(t, "once it has", len(exchange(t, l, 1, lapsed)), 1)
		exchange(t, l, 0, lapsed, outcome(stale, ledger.Dead))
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
		first := exchange(t, l, 2, now)
		want.Equal(t, "claimed", len(first), 1)
		want.Equal(t, "next", exchange(t, l, 2, now, outcome(first[0], ledger.Sent))[0].Body, "resolve")
	})
}

func TestPruningKeepsReceiptsAndUnsentWork(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{arrival("sent", "app"), arrival("dead", "app"), arrival("unsent", "app")}))
		rows := exchange(t, l, 2, now)
		exchange(t, l, 0, now, outcome(rows[0], ledger.Sent), outcome(rows[1], ledger.Dead))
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

func TestAnIndexEntryGoesWithTheLastOfItsEventAndItsDelivery(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		ctx := t.Context()
		indexed := func() []string {
			entries, err := l.IndexEntries(ctx, []string{"received", "logged", "event-goes-first", "delivery-goes-first"})
			want.NoError(t, err)
			return slices.Sorted(maps.Keys(entries))
		}
		want.NoError(t, l.Receive(ctx, []ledger.Arrival{arrival("received"), arrival("event-goes-first"), arrival("delivery-goes-first"), arrival("newest")}))
		want.NoError(t, l.Index(ctx, ledger.IndexEntry{GUID: "logged"}))
		for id, guid := range map[int]string{1: "logged", 2: "delivery-goes-first", 3: "event-goes-first"} {
			testdb.Exec(t, location, fmt.Sprintf(`
				INSERT INTO hookmend_deliveries (id, hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
					last_at, ok_at, redeliveries, cause, missing, settled_at, proof)
				VALUES (%d, 1, '%s', 'push', '', 1, 1, 1, 1, TRUE, 1, 1, 0, '', FALSE, 1, 'log')`, id, guid))
		}
		want.NoError(t, l.Forget(ctx, 1, []int64{1, 2}, now))
		want.Equal(t, "after two deliveries went", indexed(), []string{"delivery-goes-first", "event-goes-first", "received"})
		want.NoError(t, l.PruneEvents(ctx, now+1, now+1))
		want.Equal(t, "after the events went", indexed(), []string{"event-goes-first"})
		want.NoError(t, l.Forget(ctx, 1, []int64{3}, now))
		want.Equal(t, "after the last delivery went", indexed(), nil)
	})
}

func TestADeliverysStoredStateFollowsItsForward(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		ctx := t.Context()
		hook, err := l.SaveHook(ctx, ledger.Hook{Kind: ledger.RepositoryHook, GitHubID: 1})
		want.NoError(t, err)
		policy := ledger.DefaultPolicy()
		policy.Destination = "app"
		encoded, err := json.Marshal(policy)
		want.NoError(t, err)
		testdb.Exec(t, location, fmt.Sprintf(`UPDATE hookmend_hooks SET policy = '%s'`, encoded), fmt.Sprintf(`
			INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
				last_at, ok_at, redeliveries, cause, missing, settled_at, proof, state)
			VALUES (%d, 'a', 'push', '', 1, 1, 1, %d, TRUE, %[2]d, %[2]d, 0, '', TRUE, 0, '', 'pending')`, hook.ID, int64(now)))
		wantState := func(when string, state ledger.State) {
			t.Helper()
			want.Equal(t, when, testdb.Count(t, location, fmt.Sprintf(`
				SELECT count(*) FROM hookmend_deliveries WHERE CASE WHEN gap_from BETWEEN 1 AND %d THEN 'gap' ELSE state END = '%s'`,
				int64(now.Add(24*time.Hour)), state)), 1)
		}
		want.NoError(t, l.Receive(ctx, []ledger.Arrival{arrival("a", "app"), arrival("newest")}))

		final := outcome(exchange(t, l, 1, now)[0], ledger.Sent)
		final.IsFinal = true
		exchange(t, l, 0, now, final)
		wantState("skipped after a final answer", ledger.StateSkipped)
		want.NoError(t, l.PruneOutbox(ctx, now+1))
		wantState("pending once that is pruned", ledger.StatePending)
		want.NoError(t, l.PruneEvents(ctx, now+1, 0))
		wantState("a gap once its body is pruned", ledger.StateGap)
		want.NoError(t, l.PruneEvents(ctx, now+1, now+1))
		wantState("pending once GitHub can redeliver it", ledger.StatePending)
	})
}
