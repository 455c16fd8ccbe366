package outbox

import (
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// withholdSuperseded finishes the rows whose event is provably older than one that the destination has taken. It returns the others.
func (s *store) withholdSuperseded(q sqldb.Querier, chosen []candidate, now ledger.Time) ([]candidate, error) {
	if !s.SkipSuperseded || len(chosen) == 0 {
		return chosen, nil
	}
	if err := indexEventsOf(q, chosen); err != nil {
		return nil, err
	}
	type forward struct {
		ID   int64  `db:"id"`
		GUID string `db:"guid"`
	}
	forwards, err := sqldb.All[forward](q, `
		SELECT id, COALESCE((SELECT guid FROM hookmend_events WHERE id = receipt_id), '') AS guid
		FROM hookmend_outbox WHERE id IN `+sqlList(idsOf(chosen)...)+` AND event_id NOT LIKE ?`, ledger.ResendPrefix+"%")
	if err != nil {
		return nil, err
	}
	guids := make([]string, len(forwards))
	for i, f := range forwards {
		guids[i] = f.GUID
	}
	laterOf, err := s.findSuperseded(q, guids)
	if err != nil {
		return nil, err
	}
	var withheld []int64
	for _, f := range forwards {
		if laterOf[f.GUID] == "" {
			continue
		}
		withheld = append(withheld, f.ID)
		if err := ledger.RecordSkips(q, ledger.Skip{OutboxID: f.ID, Reason: ledger.SkipSuperseded, LaterGUID: laterOf[f.GUID], At: now}); err != nil {
			return nil, err
		}
	}
	if err := s.markSent(q, withheld, now); err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(slices.Clone(chosen), func(c candidate) bool { return slices.Contains(withheld, c.ID) })
	return wanted, s.passTurns(q, withheld)
}

// findSuperseded returns the GUID of the later event, by the GUID of each superseded one.
func (s *store) findSuperseded(q sqldb.Querier, guids []string) (map[string]string, error) {
	entries, err := ledger.IndexEntriesIn(q, guids)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(entries, func(_ string, entry ledger.IndexEntry) bool {
		return !subject.CanBeSuperseded(entry.Event, entry.Action)
	})
	events, err := ledger.EventsAround(q, ledger.EarliestOfEachKind(entries))
	if err != nil {
		return nil, err
	}
	if err := s.markArrived(q, events); err != nil {
		return nil, err
	}
	return subject.Superseded(events), nil
}

// markArrived marks the events that got a real 2xx from this destination. A withheld event or a final answer has none.
func (s *store) markArrived(q sqldb.Querier, events []subject.Event) error {
	for batch := range slices.Chunk(events, valuesPerStatement) {
		guids := make([]string, len(batch))
		for i, event := range batch {
			guids[i] = event.GUID
		}
		// The subqueries keep both planners from starting with all of the destination's rows.
		arrived, err := sqldb.All[string](q, `
			SELECT guid FROM hookmend_events e WHERE guid IN (?) AND (
				SELECT 1 FROM hookmend_outbox o WHERE receipt_id > 0 AND receipt_id = e.id AND destination = ? AND (
					SELECT 1 FROM hookmend_tries WHERE outbox_id = o.id AND code BETWEEN 200 AND 299 LIMIT 1) = 1
				LIMIT 1) = 1`, guids, s.Name)
		if err != nil {
			return err
		}
		for i := range batch {
			batch[i].Arrived = slices.Contains(arrived, batch[i].GUID)
		}
	}
	return nil
}

// indexEventsOf finds the subjects of events that the previous release received. The inbox has indexed all others.
func indexEventsOf(q sqldb.Querier, rows []candidate) error {
	receiptIDs := make([]int64, len(rows))
	for i, row := range rows {
		receiptIDs[i] = row.ReceiptID
	}
	unindexed, err := sqldb.All[int64](q, `
		SELECT id FROM hookmend_events e WHERE id IN `+sqlList(receiptIDs...)+`
			AND (SELECT 1 FROM hookmend_subjects s WHERE s.guid = e.guid) IS NULL AND body IS NOT NULL`)
	if err != nil {
		return err
	}
	entries := make([]ledger.IndexEntry, len(unindexed))
	for i, id := range unindexed {
		event, err := sqldb.First[ledger.Event](q, `SELECT guid, event, headers, body FROM hookmend_events WHERE id = ?`, id)
		if err != nil {
			return err
		}
		facts := subject.Of(event.Event, ledger.UnwrapPayload(event.Headers, event.Body))
		entries[i] = ledger.IndexEntry{GUID: event.GUID, Facts: facts, IndexedAt: int64(ledger.Now())}
	}
	return ledger.PutIndexEntries(q, entries...)
}
