package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// The rows of one destination that have the same series go one at a time, oldest first.
// An application or an alert names its own series. With OrderBySubject, a forwarded event's series is its subject.
//
// A claim that meets a row whose turn has not come parks it, so that no later claim has to read it again.
// Whatever ends a turn unparks the next row.

// sweepEvery is how often a Claimer looks for series whose turn was ended by something else, such as outbox drop.
const sweepEvery = time.Second

// turnInSeries selects the row whose turn it is in the series of o.
// A claimed row keeps its turn even if an older one appears, as a dead letter does when it is retried.
const turnInSeries = `(
	SELECT id FROM hookmend_outbox WHERE ` + isUnsent + ` AND series <> '' AND destination = o.destination AND series = o.series
	ORDER BY held_until = 0, id LIMIT 1)`

// findTurns returns the rows whose turn it is in the candidates' series. It first gives a series to those that lack theirs.
func (c *Claimer) findTurns(q sqldb.Querier, candidates []readyRow) (map[int64]bool, error) {
	if c.rules.OrderBySubject {
		if err := labelWithSubjects(q, candidates); err != nil {
			return nil, err
		}
	}
	oneOfEach := map[string]int64{}
	for _, row := range candidates {
		if row.Series != "" {
			oneOfEach[row.Series] = row.ID
		}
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
	return sqldb.All[int64](q, `SELECT COALESCE(`+turnInSeries+`, 0) FROM hookmend_outbox o WHERE id IN `+numberList(ids...))
}

// parkRows takes rows out of the claims' way.
func parkRows(q sqldb.Querier, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	return q.Exec(`UPDATE hookmend_outbox SET due_at = ?, woken = FALSE, held_until = 0 WHERE id IN `+numberList(ids...), parkedLane)
}

// passTurns unparks the row whose turn it now is in the series of each of these rows.
func (c *Claimer) passTurns(q sqldb.Querier, ids []int64) error {
	turns, err := turnsOf(q, ids)
	if len(turns) == 0 {
		return err
	}
	unparked, err := sqldb.All[int64](q, `
		UPDATE hookmend_outbox SET due_at = 0 WHERE id IN `+numberList(turns...)+` AND due_at = ? RETURNING id`, parkedLane)
	for _, id := range unparked {
		c.afterID[untriedLane] = min(c.afterID[untriedLane], id-1)
	}
	return err
}

func (c *Claimer) sweepIsDue(status queueStatus, now Time) bool {
	return status.HasParked && now.Sub(c.sweptAt) >= sweepEvery
}

// sweepSeries, when it is due, passes the turn in the next part of the destination's series, and starts over at their end.
func (c *Claimer) sweepSeries(q sqldb.Querier, status queueStatus, now Time) error {
	if !c.sweepIsDue(status, now) {
		return nil
	}
	const firstRowOfNextSeries = `SELECT id FROM hookmend_outbox WHERE ` + isUnsent + ` AND series <> '' AND destination = ? AND series > `
	found, err := sqldb.All[readyRow](q, `
		WITH RECURSIVE walk (row_id, steps) AS (
			SELECT (`+firstRowOfNextSeries+`? ORDER BY series LIMIT 1), 1
			UNION ALL
			SELECT (`+firstRowOfNextSeries+`(SELECT series FROM hookmend_outbox WHERE id = row_id) ORDER BY series LIMIT 1), steps + 1
			FROM walk WHERE row_id IS NOT NULL AND steps < ?)
		SELECT row_id AS id, COALESCE((SELECT series FROM hookmend_outbox WHERE id = row_id), '') AS series FROM walk WHERE row_id IS NOT NULL`,
		c.rules.Name, c.sweptSeries, c.rules.Name, rowsPerStep)
	if err != nil {
		return err
	}
	c.sweptAt = now
	c.sweptSeries = ""
	if len(found) == rowsPerStep {
		c.sweptSeries = found[len(found)-1].Series
	}
	return c.passTurns(q, idsOfRows(found))
}

// labelWithSubjects makes each forwarded event's subject its series, in the ledger and in candidates.
// Untried rows become candidates oldest first, so every earlier row has its series by then.
func labelWithSubjects(q sqldb.Querier, candidates []readyRow) error {
	unlabelled := slices.DeleteFunc(slices.Clone(candidates), func(row readyRow) bool { return row.ReceiptID == 0 || row.Series != "" })
	if len(unlabelled) == 0 {
		return nil
	}
	const subjectKey = `(SELECT subject_key FROM hookmend_subjects WHERE guid = (SELECT guid FROM hookmend_events WHERE id = receipt_id))`
	labelled, err := sqldb.All[readyRow](q, `
		UPDATE hookmend_outbox SET series = `+subjectKey+` WHERE id IN `+numberList(idsOfRows(unlabelled)...)+` AND `+subjectKey+` <> ''
		RETURNING id, series`)
	seriesOf := make(map[int64]string, len(labelled))
	for _, row := range labelled {
		seriesOf[row.ID] = row.Series
	}
	for i, row := range candidates {
		if row.Series == "" {
			candidates[i].Series = seriesOf[row.ID]
		}
	}
	return err
}

// labelTriedRows labels the rows that were tried before the destination was ordered. Later rows must wait for them too.
func (c *Claimer) labelTriedRows(ctx context.Context) error {
	var afterID int64
	for {
		var rows []readyRow
		err := c.write(ctx, func(q sqldb.Querier) (err error) {
			rows, err = sqldb.All[readyRow](q, `
				SELECT id, receipt_id FROM hookmend_outbox
				WHERE state = 'unsent' AND destination BETWEEN ? AND ? AND id > ?
					AND series = '' AND receipt_id <> 0 AND (due_at > 0 OR held_until > 0)
				ORDER BY destination, id LIMIT ?`, c.rules.Name, c.rules.Name, afterID, rowsPerStep)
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

// withholdSuperseded skips the rows whose event is provably older than one that the destination has taken. It returns the others.
func (c *Claimer) withholdSuperseded(q sqldb.Querier, chosen []readyRow, now Time) ([]readyRow, error) {
	if !c.rules.SkipSuperseded || len(chosen) == 0 {
		return chosen, nil
	}
	type forward struct {
		ID        int64  `db:"id"`
		ReceiptID int64  `db:"receipt_id"`
		GUID      string `db:"guid"`
	}
	forwards, err := sqldb.All[forward](q, `
		SELECT id, receipt_id, COALESCE((SELECT guid FROM hookmend_events WHERE id = receipt_id), '') AS guid
		FROM hookmend_outbox WHERE id IN `+numberList(idsOfRows(chosen)...)+` AND event_id NOT LIKE ?`, resendPrefix+"%")
	if err != nil {
		return nil, err
	}
	guids := make([]string, len(forwards))
	for i, f := range forwards {
		guids[i] = f.GUID
	}
	laterOf, err := supersededAt(q, c.rules.Name, guids)
	if err != nil {
		return nil, err
	}
	var withheld, eventIDs []int64
	var skips []Skip
	for _, f := range forwards {
		if later := laterOf[f.GUID]; later != "" {
			withheld = append(withheld, f.ID)
			eventIDs = append(eventIDs, f.ReceiptID)
			skips = append(skips, Skip{OutboxID: f.ID, Reason: SkipSuperseded, LaterGUID: later, At: now})
		}
	}
	if err := skipRows(q, skips...); err != nil {
		return nil, err
	}
	if err := rejudgeForwards(q, eventIDs); err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(slices.Clone(chosen), func(row readyRow) bool { return slices.Contains(withheld, row.ID) })
	return wanted, c.passTurns(q, withheld)
}

// supersededAt returns the GUID of the later event that a destination has taken, by the GUID of each superseded one.
// Only a real 2xx counts as taken. A withheld event or a final answer has none.
func supersededAt(q sqldb.Querier, destination string, guids []string) (map[string]string, error) {
	entries, err := indexEntriesIn(q, guids)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(entries, func(_ string, entry IndexEntry) bool { return !subject.CanBeSuperseded(entry.Event, entry.Action) })
	events, err := eventsAround(q, EarliestOfEachKind(entries))
	if err != nil {
		return nil, err
	}
	// The SQLite driver's time to bind a statement grows with the square of its values.
	const guidsPerQuery = 100
	for batch := range slices.Chunk(events, guidsPerQuery) {
		related := make([]string, len(batch))
		for i, event := range batch {
			related[i] = event.GUID
		}
		// The subqueries keep both planners from starting with all of the destination's rows.
		taken, err := sqldb.All[string](q, `
			SELECT guid FROM hookmend_events e WHERE guid IN (?) AND (
				SELECT 1 FROM hookmend_outbox o WHERE receipt_id > 0 AND receipt_id = e.id AND destination = ? AND (
					SELECT 1 FROM hookmend_tries WHERE outbox_id = o.id AND code BETWEEN 200 AND 299 LIMIT 1) = 1
				LIMIT 1) = 1`, related, destination)
		if err != nil {
			return nil, err
		}
		for i := range batch {
			batch[i].Arrived = slices.Contains(taken, batch[i].GUID)
		}
	}
	return subject.Superseded(events), nil
}
