package outbox

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// The rows of one destination that have the same series go one at a time, oldest first.
// An application or an alert names its own series. With OrderBySubject, a forwarded event's series is its subject.
//
// A claim that meets a row whose turn has not come parks it, so that no later claim has to read it again.
// Whatever ends a turn unparks the next row.

// sweepEvery is how often a store looks for series whose turn was ended by something else, such as outbox drop.
const sweepEvery = time.Second

// turnInSeries selects the row whose turn it is in the series of o.
// A claimed row keeps its turn even if an older one appears, as a dead letter does when it is retried.
const turnInSeries = `(
	SELECT id FROM hookmend_outbox WHERE ` + isUnsent + ` AND series <> '' AND destination = o.destination AND series = o.series
	ORDER BY held_until = 0, id LIMIT 1)`

// findTurns returns the rows whose turn it is in the candidates' series. It first gives a series to those that lack theirs.
func (s *store) findTurns(q sqldb.Querier, candidates []candidate) (map[int64]bool, error) {
	if s.OrderBySubject {
		if err := labelWithSubjects(q, candidates); err != nil {
			return nil, err
		}
	}
	oneOfEach := map[string]int64{}
	for _, c := range candidates {
		if c.Series != "" {
			oneOfEach[c.Series] = c.ID
		}
	}
	if len(oneOfEach) > 0 && !s.CarriesAlerts {
		// The previous release would delete the dead letters of an application's series.
		s.needsNewFormat = true
	}
	ids, err := turnsOf(q, slices.Collect(maps.Values(oneOfEach)))
	hasTurn := make(map[int64]bool, len(ids))
	for _, id := range ids {
		hasTurn[id] = true
	}
	return hasTurn, err
}

// turnsOf returns the row whose turn it is in the series of each of these rows, or zero where a series is finished.
func turnsOf(q sqldb.Querier, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return sqldb.All[int64](q, `SELECT COALESCE(`+turnInSeries+`, 0) FROM hookmend_outbox o WHERE id IN `+sqlList(ids...))
}

// park takes rows out of the claims' way. To the previous release they look due, and it checks their series itself.
func park(q sqldb.Querier, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	return q.Exec(`UPDATE hookmend_outbox SET due_at = ?, woken = FALSE, held_until = 0 WHERE id IN `+sqlList(ids...), parkedLane)
}

// passTurns unparks the row whose turn it now is in the series of each of these rows.
func (s *store) passTurns(q sqldb.Querier, ids []int64) error {
	turns, err := turnsOf(q, ids)
	if len(turns) == 0 {
		return err
	}
	unparked, err := sqldb.All[int64](q, `
		UPDATE hookmend_outbox SET due_at = 0 WHERE id IN `+sqlList(turns...)+` AND due_at = ? RETURNING id`, parkedLane)
	for _, id := range unparked {
		s.afterID[untriedLane] = min(s.afterID[untriedLane], id-1)
	}
	return err
}

func (s *store) sweepIsDue(st destinationStatus, now ledger.Time) bool {
	return st.HasParked && now.Sub(s.sweptAt) >= sweepEvery
}

// sweepSeries passes the turn in the next part of the destination's series, and starts over at their end.
func (s *store) sweepSeries(q sqldb.Querier, now ledger.Time) error {
	const firstRowOfNextSeries = `SELECT id FROM hookmend_outbox WHERE ` + isUnsent + ` AND series <> '' AND destination = ? AND series > `
	found, err := sqldb.All[candidate](q, `
		WITH RECURSIVE walk (row_id, steps) AS (
			SELECT (`+firstRowOfNextSeries+`? ORDER BY series LIMIT 1), 1
			UNION ALL
			SELECT (`+firstRowOfNextSeries+`(SELECT series FROM hookmend_outbox WHERE id = row_id) ORDER BY series LIMIT 1), steps + 1
			FROM walk WHERE row_id IS NOT NULL AND steps < ?)
		SELECT row_id AS id, COALESCE((SELECT series FROM hookmend_outbox WHERE id = row_id), '') AS series FROM walk WHERE row_id IS NOT NULL`,
		s.Name, s.sweptSeries, s.Name, rowsPerStep)
	if err != nil {
		return err
	}
	s.sweptAt = now
	s.sweptSeries = ""
	if len(found) == rowsPerStep {
		s.sweptSeries = found[len(found)-1].Series
	}
	return s.passTurns(q, idsOf(found))
}

// labelWithSubjects makes each forwarded event's subject its series, in the ledger and in candidates.
// Untried rows become candidates oldest first, so every earlier row has its series by then.
func labelWithSubjects(q sqldb.Querier, candidates []candidate) error {
	unlabelled := slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return c.ReceiptID == 0 || c.Series != "" })
	if len(unlabelled) == 0 {
		return nil
	}
	if err := indexEventsOf(q, unlabelled); err != nil {
		return err
	}
	const subjectKey = `(SELECT subject_key FROM hookmend_subjects WHERE guid = (SELECT guid FROM hookmend_events WHERE id = receipt_id))`
	labelled, err := sqldb.All[candidate](q, `
		UPDATE hookmend_outbox SET series = `+subjectKey+` WHERE id IN `+sqlList(idsOf(unlabelled)...)+` AND `+subjectKey+` <> ''
		RETURNING id, series`)
	seriesOf := make(map[int64]string, len(labelled))
	for _, c := range labelled {
		seriesOf[c.ID] = c.Series
	}
	for i, c := range candidates {
		if c.Series == "" {
			candidates[i].Series = seriesOf[c.ID]
		}
	}
	return err
}

// labelTriedRows labels the rows that were tried before the destination was ordered. Later rows must wait for them too.
func (s *store) labelTriedRows(ctx context.Context) error {
	var afterID int64
	for {
		var rows []candidate
		err := s.write(ctx, func(q sqldb.Querier) (err error) {
			rows, err = sqldb.All[candidate](q, `
				SELECT id, receipt_id FROM hookmend_outbox
				WHERE state = 'unsent' AND destination BETWEEN ? AND ? AND id > ?
					AND series = '' AND receipt_id <> 0 AND (due_at > 0 OR held_until > 0)
				ORDER BY destination, id LIMIT ?`, s.Name, s.Name, afterID, rowsPerStep)
			if err != nil {
				return err
			}
			return labelWithSubjects(q, rows)
		})
		if err != nil || len(rows) < rowsPerStep {
			return err
		}
		afterID = rows[len(rows)-1].ID
	}
}
