package ledger

import (
	"context"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// fillRepositoryIDs completes the index entries that an earlier release wrote. It reads one payload for each name of a repository.
func (l *Ledger) fillRepositoryIDs(ctx context.Context) error {
	type entry struct {
		GUID       string `db:"guid"`
		Repository string `db:"repository"`
	}
	idByName := map[string]int64{}
	for batch, err := range inBatches(func(last entry) ([]entry, error) {
		return sqldb.All[entry](l.db.Read(ctx), `
			SELECT guid, lower(repository) AS repository FROM hookmend_subjects
			WHERE guid > ? AND subject <> '' AND payload_repository_id = 0 ORDER BY guid LIMIT ?`, last.GUID, sqldb.BatchSize)
	}) {
		if err != nil {
			return err
		}
		guidsByID := map[int64][]string{}
		for _, e := range batch {
			id, isRead := idByName[e.Repository]
			if !isRead {
				if id, err = readRepositoryID(l.db.Read(ctx), e.Repository); err != nil {
					return err
				}
				idByName[e.Repository] = id
			}
			if id != 0 {
				guidsByID[id] = append(guidsByID[id], e.GUID)
			}
		}
		err := l.db.Write(ctx, func(q sqldb.Querier) error {
			for id, guids := range guidsByID {
				if err := q.Exec(`UPDATE hookmend_subjects SET payload_repository_id = ? WHERE guid IN (?)`, id, guids); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readRepositoryID takes a name in lower case. It returns zero if the inbox has no payload from that repository.
func readRepositoryID(q sqldb.Querier, name string) (int64, error) {
	stored, err := wholeEvent(q, `id = (SELECT id FROM hookmend_events WHERE lower(repository) = ? AND NOT pruned ORDER BY id DESC LIMIT 1)`, name)
	return subject.Of("", stored.Payload()).PayloadRepositoryID, err
}

// seedDestinationMarks gives each destination the marks of what it has taken.
func (l *Ledger) seedDestinationMarks(ctx context.Context) error {
	if err := l.fillRepositoryIDs(ctx); err != nil {
		return err
	}
	for batch, err := range inBatches(func(last OutboxRow) ([]OutboxRow, error) {
		return sqldb.All[OutboxRow](l.db.Read(ctx), `
			SELECT id, destination, receipt_id FROM hookmend_outbox
			WHERE id > ? AND receipt_id + 0 > 0 AND state = 'sent' AND skip_reason = '' ORDER BY id LIMIT ?`, last.ID, sqldb.BatchSize)
	}) {
		if err != nil {
			return err
		}
		for _, rows := range group.By(batch, func(row OutboxRow) string { return row.Destination }) {
			var eventIDs []int64
			for _, row := range rows {
				eventIDs = append(eventIDs, row.ReceiptID)
			}
			arrivals, err := eventsAsMarks(l.db.Read(ctx), eventIDs)
			if err != nil {
				return err
			}
			claimer := l.NewClaimer(DestinationRules{Name: rows[0].Destination})
			if err := claimer.write(ctx, func(q sqldb.Querier) error { return moveMarks(q, claimer.recipient(), arrivals) }); err != nil {
				return err
			}
		}
	}
	return nil
}
