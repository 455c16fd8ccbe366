package twins

import (
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// candidate is a stored event that may be an arrival's twin.
type candidate struct {
	Stored
	subject.Facts
}

// pairOriginal pairs a delivery from GitHub with a rebuilt event that came before it, if there is one.
func pairOriginal(q sqldb.Querier, a Arrival, id int64) error {
	markers, err := sqldb.All[candidate](q, `
		SELECT event_id AS id, changed_at, COALESCE((SELECT guid FROM hookmend_events WHERE id = event_id), '') AS guid
		FROM hookmend_rebuilt_events WHERE match_key = ? AND original_id = 0 ORDER BY event_id + 0`, a.matchKey)
	if err != nil {
		return err
	}
	for i, marker := range markers {
		// The keys are equal, so only the time can tell the two apart.
		markers[i].Facts = a.Facts
		markers[i].ChangedAt = marker.ChangedAt
	}
	rebuilt := nearest(a, markers)
	if rebuilt.ID == 0 {
		return nil
	}
	if err := q.Exec(`UPDATE hookmend_rebuilt_events SET original_id = ? WHERE event_id = ?`, id, rebuilt.ID); err != nil {
		return err
	}
	return withhold(q, a, id, rebuilt)
}

// pairRebuilt leaves the marker of a rebuilt event, which is paired at once if the original came before it.
func pairRebuilt(q sqldb.Querier, a Arrival, id int64) error {
	fact, isListed, err := factOf(q, a)
	if err != nil || !isListed {
		return err
	}
	originals, err := unpairedOriginals(q, a, id, fact)
	if err != nil {
		return err
	}
	original := nearest(a, originals)
	awaitsDelivery := fact.OpenedAt > 0 && fact.Status != ledger.FactRebuilt
	if original.ID == 0 && !awaitsDelivery {
		return nil // This is a replay of something old. Its marker could only hold back a new event.
	}
	err = q.Exec(`INSERT INTO hookmend_rebuilt_events (event_id, match_key, changed_at, original_id) VALUES (?, ?, ?, ?)`,
		id, a.matchKey, a.Facts.ChangedAt, original.ID)
	if err != nil || original.ID == 0 {
		return err
	}
	return withhold(q, a, id, original)
}

// unpairedOriginals returns the hook's earlier events of a fact's kind and subject, except those that belong to another fact.
func unpairedOriginals(q sqldb.Querier, a Arrival, id int64, fact ledger.Fact) ([]candidate, error) {
	// The || '' and + 0 keep both planners on the indexes of subjects and GUIDs.
	return sqldb.All[candidate](q, `
		SELECT e.id, e.guid, s.subject, s.event, s.action, s.before_sha, s.after_sha, s.changed_at, s.attempt
		FROM hookmend_subjects s JOIN hookmend_events e ON e.guid = s.guid AND e.source || '' = ?
		WHERE s.subject_key IN (?, ?) AND s.subject_key <> '' AND s.event || '' = ? AND s.action = ? AND e.id + 0 < ? AND e.received_at + 0 >= ?
			AND NOT EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE event_id = e.id)
			AND NOT EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE original_id > 0 AND original_id = e.id)
			AND NOT EXISTS (SELECT 1 FROM hookmend_facts f
				WHERE f.other_guid = e.guid AND f.other_guid <> '' AND f.hook_id + 0 = ? AND f.status || '' = ? AND f.guid <> ?)
		ORDER BY e.id + 0`,
		a.Source, a.Facts.Subject.Key(), fact.Subject.Key(), fact.Event, fact.Action, id, fact.NotBefore.Add(-source.ClockSlack),
		fact.HookID, ledger.FactMatched, fact.GUID)
}

// nearest returns the candidate that surely announces the same thing as an arrival, and is closest to it in time. It is zero if none does.
func nearest(a Arrival, candidates []candidate) Stored {
	var best candidate
	for _, c := range candidates {
		isCloser := best.ID == 0 || source.SecondsApart(a.Facts, c.Facts) < source.SecondsApart(a.Facts, best.Facts)
		if isCloser && source.SameEvent(a.Facts, c.Facts) {
			best = c
		}
	}
	return best.Stored
}

// withhold finishes an event's new outbox rows at the destinations that have taken its earlier twin, or have that queued.
// Where the twin was never queued, is a dead letter, or was dropped or skipped, the event is still sent.
func withhold(q sqldb.Querier, a Arrival, id int64, earlier Stored) error {
	rowIDs, err := sqldb.All[int64](q, `
		UPDATE hookmend_outbox SET state = 'sent', tried_at = ? WHERE receipt_id > 0 AND receipt_id = ? AND destination || '' IN (
			SELECT destination FROM hookmend_outbox o WHERE receipt_id > 0 AND receipt_id = ? AND state || '' <> 'dead'
				AND skip_reason = '')
		RETURNING id`, a.ReceivedAt, id, earlier.ID)
	if err != nil {
		return err
	}
	skips := make([]ledger.Skip, len(rowIDs))
	for i, rowID := range rowIDs {
		skips[i] = ledger.Skip{OutboxID: rowID, Reason: ledger.SkipTwin, LaterGUID: earlier.GUID, At: a.ReceivedAt}
	}
	return ledger.RecordSkips(q, skips...)
}
