package ledger_test

import (
	"strconv"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// On a large ledger, autovacuum keeps its statistics until a tenth of the rows have changed.
func TestABacklogIsReadOnceOnStatisticsFromBeforeTheOutage(t *testing.T) {
	const settled, backlog = 60_000, 4000 // with far fewer settled, both plans cost the same
	location := testdb.Postgres(t)
	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	insert := func(count int, settlement string) string {
		return `
			INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
				last_at, ok_at, redeliveries, cause, missing, settled_at, proof, state)
			SELECT 1, gen_random_uuid(), 'push', '', 1, i, i, i, TRUE, i, 0, 0, '', FALSE, ` + settlement + ` FROM generate_series(1, ` + strconv.Itoa(count) + `) i`
	}
	testdb.Exec(t, location, `ALTER TABLE hookmend_deliveries SET (autovacuum_enabled = FALSE)`, insert(settled, "i, 'log', 'delivered'"), `ANALYZE`, insert(backlog, "0, '', 'pending'"))

	seen := 0
	for batch, err := range l.Unsettled(t.Context(), 1) {
		want.NoError(t, err)
		seen += len(batch)
	}
	want.Equal(t, "deliveries", seen, backlog)
	want.NoError(t, l.Close()) // a connection reports what it has read when it ends
	rowsRead := 0
	want.Eventually(t, "the server's counts", func() bool {
		rowsRead = testdb.Count(t, location, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'hookmend_deliveries'`)
		return rowsRead >= backlog
	})
	want.Between(t, "rows that the server read", rowsRead, backlog, 2*backlog)
}
