package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// The rows of one destination that have the same series go one at a time, oldest first.
// An application or an alert names its own series. A forwarded event's series is its subject, and the destination's Order says how strict that is.
//
// A claim that meets a row whose turn has not come parks it, so that no later claim has to read it again.
// Whatever ends a turn unparks the next row.

// Order says how a destination's forwarded events wait for the earlier ones of their subject. Empty acts as OrderNone.
type Order string

// The values of a destination's order.
const (
	OrderAuto    Order = "auto"    // an event overtakes those that have failed, after a while
	OrderSubject Order = "subject" // it never does
	OrderNone    Order = "none"    // it waits for nothing
)

func (o *Order) String() string { return string(*o) }

// Type implements pflag.Value.
func (*Order) Type() string { return "auto|subject|none" }

// Set implements pflag.Value.
func (o *Order) Set(value string) error {
	chosen := Order(strings.ToLower(strings.TrimSpace(value)))
	if chosen != OrderAuto && chosen != OrderSubject && chosen != OrderNone {
		return errors.New("write auto, subject or none")
	}
	*o = chosen
	return nil
}

// KeepsSubjects reports whether the events of one subject go one at a time.
func (o Order) KeepsSubjects() bool { return o == OrderAuto || o == OrderSubject }

const (
	// sweepEvery is how often a Claimer looks for series whose turn was ended by something else, such as outbox drop or the clock.
	sweepEvery = time.Second
	// overtakeAfter leaves time for a sweep, so that an event waits at most 30 seconds behind those that have failed.
	overtakeAfter = 30*time.Second - sweepEvery
)

// seriesOfEvent is the SQL for the series of a received event, given that for its id.
func seriesOfEvent(id string) string {
	return `COALESCE((SELECT subject_key FROM hookmend_subjects WHERE guid = (SELECT guid FROM hookmend_events WHERE id = ` + id + `)), '')`
}

// labelOldRows gives their series to the forwards that an earlier release queued without one.
func (c *Claimer) labelOldRows(ctx context.Context, state OutboxState) error {
	series := seriesOfEvent(`receipt_id`)
	for ids, err := range inBatches(func(last int64) ([]int64, error) {
		return sqldb.All[int64](c.db.Read(ctx), `
			SELECT id FROM hookmend_outbox WHERE state = '`+string(state)+`' AND destination BETWEEN ? AND ? AND id > ?
				AND series = '' AND receipt_id <> 0 AND `+series+` <> ''
			ORDER BY destination, id LIMIT ?`, c.rules.Name, c.rules.Name, last, sqldb.BatchSize)
	}) {
		if err != nil {
			return err
		}
		err := c.write(ctx, func(q sqldb.Querier) error {
			return q.Exec(`UPDATE hookmend_outbox SET series = ` + series + ` WHERE id IN ` + numberList(ids...))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// These select a row of the series of o. They must stay the same text as in the migrations' indexes.
const (
	inSeries = `SELECT id FROM hookmend_outbox WHERE ` + isUnsent + ` AND series <> '' AND destination = o.destination AND series = o.series`
	// A claimed row stays first even if an older one appears, as a dead letter does when it is retried.
	firstInSeries = `(` + inSeries + ` ORDER BY held_until = 0, id LIMIT 1)`
	readyInSeries = inSeries + ` AND (due_at <= 0 OR woken) AND (CASE WHEN tried_at > 0 THEN 1 ELSE 0 END)`
	oldestUntried = `(` + readyInSeries + ` = 0 ORDER BY id + 0 LIMIT 1)`
	oldestRetry   = `(` + readyInSeries + ` = 1 ORDER BY id + 0 LIMIT 1)`
)

// findTurns returns the rows whose turn it is in the candidates' series.
func (c *Claimer) findTurns(q sqldb.Querier, candidates []readyRow, now Time) (map[int64]bool, error) {
	oneOfEach := map[string]int64{}
	isCandidate := make(map[int64]bool, len(candidates))
	for _, row := range candidates {
		isCandidate[row.ID] = true
		if row.Series != "" {
			oneOfEach[row.Series] = row.ID
		}
	}
	firsts, err := firstsOfSeries(q, slices.Collect(maps.Values(oneOfEach)))
	if err != nil {
		return nil, err
	}
	hasTurn := make(map[int64]bool, len(firsts))
	for _, id := range firsts {
		hasTurn[id] = true
	}
	overtakers, err := c.overtake(q, slices.DeleteFunc(firsts, func(id int64) bool { return isCandidate[id] }), now)
	for _, id := range overtakers {
		hasTurn[id] = true
	}
	return hasTurn, err
}

// firstsOfSeries returns the first unsent row of each series that one of these rows is in.
func firstsOfSeries(q sqldb.Querier, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	firsts, err := sqldb.All[int64](q, `SELECT COALESCE(`+firstInSeries+`, 0) FROM hookmend_outbox o WHERE id IN `+numberList(ids...))
	return slices.DeleteFunc(firsts, func(id int64) bool { return id == 0 }), err
}

// failedFirst is a forward that is first in its series and waits for a retry, with the oldest rows behind it that are ready. Their ids may be zero.
type failedFirst struct {
	ID        int64 `db:"id"`
	TriedAt   Time  `db:"tried_at"`
	UntriedID int64 `db:"untried_id"`
	RetryID   int64 `db:"retry_id"`
}

// overtake takes the first rows of some series, and returns the rows that may go ahead of those that wait for a retry.
//
// The destination may have recovered since a first row failed. So that row is woken for another try before anything overtakes it,
// and a backlog drains oldest first although each row has its own schedule.
func (c *Claimer) overtake(q sqldb.Querier, firsts []int64, now Time) (overtakers []int64, err error) {
	if c.rules.Order == OrderSubject || len(firsts) == 0 {
		return nil, nil
	}
	// The + 0 keeps both planners on the primary key.
	failed, err := sqldb.All[failedFirst](q, `
		SELECT id, tried_at, COALESCE(`+oldestUntried+`, 0) AS untried_id, COALESCE(`+oldestRetry+`, 0) AS retry_id
		FROM hookmend_outbox o WHERE id IN `+numberList(firsts...)+` AND receipt_id + 0 > 0 AND due_at + 0 > 1 AND NOT woken AND held_until <= ?`, now)
	if err != nil || len(failed) == 0 {
		return nil, err
	}
	behind, err := rowsBehind(q, failed)
	if err != nil {
		return nil, err
	}
	var toWake []int64
	for _, first := range failed {
		for _, id := range []int64{first.UntriedID, first.RetryID} {
			row, exists := behind[id]
			if !exists {
				continue
			}
			if first.TriedAt < max(row.readySince(now), c.stoppedAt) {
				toWake = append(toWake, first.ID)
				break
			}
			if now.Sub(row.CreatedAt) >= overtakeAfter {
				overtakers = append(overtakers, id)
				break
			}
		}
	}
	return overtakers, c.markWoken(q, toWake)
}

func rowsBehind(q sqldb.Querier, failed []failedFirst) (map[int64]OutboxRow, error) {
	var ids []int64
	for _, first := range failed {
		ids = append(ids, first.UntriedID, first.RetryID)
	}
	rows, err := sqldb.All[OutboxRow](q, `SELECT id, created_at, tried_at, abs(due_at) AS due_at FROM hookmend_outbox WHERE id IN `+numberList(ids...))
	byID := make(map[int64]OutboxRow, len(rows))
	for _, row := range rows {
		byID[row.ID] = row
	}
	return byID, err
}

// readySince is when a ready row arrived, last failed or became due. A time that has not come is left out: the row was woken, or another clock is ahead.
func (r OutboxRow) readySince(now Time) (since Time) {
	for _, at := range []Time{r.CreatedAt, r.TriedAt, r.DueAt} {
		if at <= now {
			since = max(since, at)
		}
	}
	return since
}

// parkRows takes rows out of the claims' way. A retry keeps its due time, negated, so that an early try still uses up none of its schedule.
func parkRows(q sqldb.Querier, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	return q.Exec(`
		UPDATE hookmend_outbox SET due_at = CASE WHEN due_at = 0 THEN -1 ELSE -abs(due_at) END, woken = FALSE, held_until = 0
		WHERE id IN ` + numberList(ids...))
}

// unparkRows returns those of some rows that were parked.
func (c *Claimer) unparkRows(q sqldb.Querier, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	unparked, err := sqldb.All[int64](q, `
		UPDATE hookmend_outbox SET woken = (due_at < -1), due_at = CASE WHEN due_at < -1 THEN -due_at ELSE 0 END
		WHERE id IN `+numberList(ids...)+` AND due_at < 0 RETURNING id`)
	for _, id := range unparked {
		for _, lane := range []lane{untriedLane, wokenLane} {
			c.afterID[lane] = min(c.afterID[lane], id-1)
		}
	}
	return unparked, err
}

// passTurns unparks the row whose turn it now is in the series of each of these rows.
func (c *Claimer) passTurns(q sqldb.Querier, ids []int64, now Time) error {
	firsts, err := firstsOfSeries(q, ids)
	if err != nil {
		return err
	}
	unparked, err := c.unparkRows(q, firsts)
	if err != nil || len(unparked) == len(firsts) {
		return err
	}
	overtakers, err := c.overtake(q, firsts, now)
	if err != nil {
		return err
	}
	_, err = c.unparkRows(q, overtakers)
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
	return c.passTurns(q, idsOfRows(found), now)
}
