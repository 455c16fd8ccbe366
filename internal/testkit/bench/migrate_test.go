package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// BenchmarkMigrate upgrades a ledger of the first release, which is the most work: no index is there yet, and no event has its subject.
func BenchmarkMigrate(b *testing.B) {
	const deliveries, events = 1_000_000, 100_000
	each(b, func(r rig) {
		location := r.database()
		compat.Format1.Restore(r, location)
		addReleasedDeliveries(r, location, deliveries)
		compat.AddUnindexedEvents(r, location, events, 8000)
		testdb.Exec(r, location, `
			INSERT INTO hookmend_outbox (destination, event, receipt_id, state) SELECT 'app', event, id, 'sent' FROM hookmend_events`)

		longestWait := insertMeanwhile(r, location)
		took, megabytes := r.run("migrate", "--ledger", location)
		wait := longestWait()
		want.Equal(r, "indexed events", testdb.Count(r, location, `SELECT count(*) FROM hookmend_subjects WHERE guid LIKE 'unindexed-%'`), events)
		figure(r, "migrating 1,000,000 deliveries and 100,000 events of 8 KB", "s", took.Seconds(), atMost(120))
		figure(r, "resident, migrating", "MB", megabytes, atMost(128))
		figure(r, "the longest wait of an application's INSERT", "s", wait.Seconds(), atMost(30))
	})
}

// addReleasedDeliveries gives a hook of the fixture ten days of deliveries, each with an attempt. One in 100 has failed, and one in 100 was recovered.
func addReleasedDeliveries(r rig, location string, n int) {
	const tenDays = 10 * 24 * time.Hour
	at := fmt.Sprintf(`(%d + i * %d)`, time.Now().Add(-tenDays).UnixMilli(), tenDays.Milliseconds()/int64(n))
	testdb.Exec(r, location, fmt.Sprintf(`
		INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
			last_at, ok_at, redeliveries, cause, missing, settled_at, settled_by, requests)
		WITH RECURSIVE n (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < %[1]d)
		SELECT 1, '00000000-0000-4000-8000-' || (100000000000 + i), 'push', '', 1 + i %% 20, i, i, %[2]s, TRUE, %[2]s,
			CASE i %% 100 WHEN 1 THEN 0 ELSE %[2]s END, CASE i %% 100 WHEN 2 THEN 1 ELSE 0 END, CASE WHEN i %% 100 IN (1, 2) THEN '502' ELSE '' END, FALSE,
			CASE i %% 100 WHEN 1 THEN 0 ELSE %[2]s END, CASE i %% 100 WHEN 1 THEN '' ELSE 'log' END, CASE i %% 100 WHEN 2 THEN 1 ELSE 0 END
		FROM n`, n, at), `
		INSERT INTO hookmend_attempts
		SELECT id, attempt_id, first_at, FALSE, CASE cause WHEN '' THEN 200 ELSE 502 END, '' FROM hookmend_deliveries WHERE guid LIKE '00000000-0000-4000-%'`)
}

// insertMeanwhile plays an application until the function that it returns is called.
func insertMeanwhile(r rig, location string) (stop func() (longestWait time.Duration)) {
	application, longest := testdb.Open(r, location), make(chan time.Duration)
	go func() {
		var wait time.Duration
		for {
			select {
			case longest <- wait:
				return
			case <-time.After(50 * time.Millisecond):
				wait = max(wait, timed(func() {
					_, err := application.Exec(`INSERT INTO hookmend_outbox (destination, event, body) VALUES ('billing', 'order.paid', '{}')`)
					want.Equal(r, "the application's error", err, nil)
				}))
			}
		}
	}()
	return func() time.Duration { return <-longest }
}
