package index

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// batchesPerPrune makes a call check 5,000 entries. At one call a minute that is seven million a day.
const batchesPerPrune = 10

// isOrphan holds for an entry whose delivery and event are both gone.
const isOrphan = `
	(SELECT 1 FROM hookmend_events e WHERE e.guid = s.guid LIMIT 1) IS NULL AND
	(SELECT 1 FROM hookmend_deliveries d WHERE d.guid = s.guid LIMIT 1) IS NULL`

// Prune deletes entries whose delivery and event are both gone. Each call checks the next part of the index, and starts over at its end.
func Prune(ctx context.Context, l *ledger.Ledger) error {
	for range batchesPerPrune {
		reachedEnd, err := pruneBatch(ctx, sqldb.Of(l))
		if reachedEnd || err != nil {
			return err
		}
	}
	return nil
}

func pruneBatch(ctx context.Context, db *sqldb.DB) (reachedEnd bool, err error) {
	type checked struct {
		GUID   string `db:"guid"`
		Orphan bool   `db:"orphan"`
	}
	after, err := sqldb.First[string](db.Read(ctx), `SELECT swept_guid FROM hookmend_subject_progress`)
	if err != nil {
		return false, err
	}
	batch, err := sqldb.All[checked](db.Read(ctx), `
		SELECT guid, `+isOrphan+` AS orphan FROM hookmend_subjects s WHERE guid > ? ORDER BY guid LIMIT ?`, after, sqldb.BatchSize)
	if err != nil {
		return false, err
	}
	var orphans []string
	for _, entry := range batch {
		if entry.Orphan {
			orphans = append(orphans, entry.GUID)
		}
	}
	reachedEnd = len(batch) < sqldb.BatchSize
	next := ""
	if !reachedEnd {
		next = batch[len(batch)-1].GUID
	}
	if next == after && len(orphans) == 0 {
		return reachedEnd, nil
	}
	return reachedEnd, db.Write(ctx, func(q sqldb.Querier) error {
		if len(orphans) > 0 {
			// The test is repeated, since an event may have been redelivered meanwhile.
			if err := q.Exec(`DELETE FROM hookmend_subjects AS s WHERE guid IN (?) AND `+isOrphan, orphans); err != nil {
				return err
			}
		}
		return q.Exec(`UPDATE hookmend_subject_progress SET swept_guid = ?`, next)
	})
}
