package reconciler

import (
	"context"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// supersededRow is a row of hookmend_superseded.
type supersededRow struct {
	HookID      int64  `db:"hook_id"`
	GUID        string `db:"guid"`
	LaterGUID   string `db:"later_guid"`
	DetailCalls int    `db:"detail_calls"`
}

// loadSuperseded returns what is on record for a hook's unsettled deliveries.
// A later event whose receipt has since been lost has not arrived after all, and supersedes nothing.
func loadSuperseded(ctx context.Context, l *ledger.Ledger, hookID int64) (map[string]supersededRow, error) {
	rows, err := sqldb.All[supersededRow](sqldb.Of(l).Read(ctx), `
		SELECT hook_id, guid, detail_calls, superseded_by AS later_guid FROM hookmend_deliveries
		WHERE hook_id = ? AND settled_at <= 0 AND (detail_calls > 0 OR superseded_by <> '')`, hookID)
	byGUID := make(map[string]supersededRow, len(rows))
	for _, row := range rows {
		byGUID[row.GUID] = row
	}
	return byGUID, err
}

func saveSuperseded(record *hookRecord, rows []supersededRow) error {
	for batch := range slices.Chunk(rows, 100) {
		err := sqldb.Of(record.ledger).Write(record.ctx, func(q sqldb.Querier) error {
			for _, row := range batch {
				if err := q.Exec(`UPDATE hookmend_deliveries SET superseded_by = ?, detail_calls = ? WHERE guid = ? AND hook_id + 0 = ?`, row.LaterGUID, row.DetailCalls, row.GUID, row.HookID); err != nil {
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

// supersededStore is the staleFinder's part of the ledger.
type supersededStore struct {
	record *hookRecord
	// origin differs from the record's ledger in a dry run. It then has the payloads, and what has settled in earlier passes.
	origin *ledger.Ledger

	rows    map[string]supersededRow
	changed map[string]bool
}

func (s *supersededStore) load() (err error) {
	s.rows, err = loadSuperseded(s.record.ctx, s.record.ledger, s.record.hook.ID)
	s.changed = map[string]bool{}
	return err
}

// copyForDryRun copies the hook's rows from the real ledger.
func (s *supersededStore) copyForDryRun() error {
	rows, err := loadSuperseded(s.record.ctx, s.origin, s.record.hook.ID)
	if err != nil {
		return err
	}
	return saveSuperseded(s.record, slices.Collect(maps.Values(rows)))
}

func (s *supersededStore) isSuperseded(guid string) bool { return s.rows[guid].LaterGUID != "" }

func (s *supersededStore) put(guid string, row supersededRow) {
	row.HookID, row.GUID = s.record.hook.ID, guid
	s.rows[guid] = row
	s.changed[guid] = true
}

func (s *supersededStore) markSuperseded(guid, laterGUID string) {
	row := s.rows[guid]
	row.LaterGUID = laterGUID
	s.put(guid, row)
}

// charge counts a detail call against a delivery, and reports false if it has had its share. Saving its payload took one.
func (s *supersededStore) charge(d ledger.Delivery) bool {
	row := s.rows[d.GUID]
	if d.Saved {
		row.DetailCalls = max(row.DetailCalls, 1)
	}
	if row.DetailCalls >= detailCallsEach {
		return false
	}
	row.DetailCalls++
	s.put(d.GUID, row)
	return true
}

func (s *supersededStore) save() error {
	var rows []supersededRow
	for guid := range s.changed {
		rows = append(rows, s.rows[guid])
	}
	clear(s.changed)
	return saveSuperseded(s.record, rows)
}

func (s *supersededStore) ledgers() []*ledger.Ledger {
	return slices.Compact([]*ledger.Ledger{s.origin, s.record.ledger})
}

// arrivedSince returns the hook's deliveries of these events that have settled since a time.
func (s *supersededStore) arrivedSince(from ledger.Time, events []string) (arrived []ledger.Delivery, err error) {
	for _, l := range s.ledgers() {
		rows, err := sqldb.All[ledger.Delivery](sqldb.Of(l).Read(s.record.ctx), `
			SELECT guid, event, action, repository_id, attempt_id, first_id, first_at, last_at, settled_at, proof, saved
			FROM hookmend_deliveries WHERE hook_id = ? AND settled_at >= ? AND first_at >= ? AND event IN (?)
			ORDER BY settled_at LIMIT ?`, s.record.hook.ID, from, from, events, mostInThread)
		if err != nil {
			return nil, err
		}
		arrived = append(arrived, rows...)
	}
	return arrived, nil
}

// readFacts adds to facts what the ledger knows of these deliveries: from the index, or else from a saved payload.
func (s *supersededStore) readFacts(deliveries []ledger.Delivery, facts map[string]subject.Facts) error {
	indexed, err := s.origin.IndexEntries(s.record.ctx, guidsOf(deliveries))
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		if entry, found := indexed[d.GUID]; found {
			facts[d.GUID] = entry.Facts
			continue
		}
		if !d.Saved {
			continue
		}
		payload, err := s.savedPayload(d)
		if err != nil {
			return err
		}
		facts[d.GUID], err = indexPayload(s.record, d, payload)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *supersededStore) savedPayload(d ledger.Delivery) ([]byte, error) {
	return sqldb.First[[]byte](sqldb.Of(s.origin).Read(s.record.ctx), `
		SELECT p.body FROM hookmend_deliveries d JOIN hookmend_payloads p ON p.delivery_id = d.id
		WHERE d.guid = ? AND d.hook_id + 0 = ?`, d.GUID, s.record.hook.ID)
}

// indexPayload remembers what a payload is about.
func indexPayload(record *hookRecord, d ledger.Delivery, payload []byte) (subject.Facts, error) {
	entry := ledger.IndexEntry{GUID: d.GUID, Facts: subject.Of(d.Event, payload), IndexedAt: int64(record.clock.now())}
	return entry.Facts, record.ledger.Index(record.ctx, entry)
}
