package ledger

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// lane says whether an unsent row may go. A value above these is the time at which a waiting row is due, and one below them is parked.
type lane int64

const (
	untriedLane lane = 0
	wokenLane   lane = 1 // it has failed before, and may go again
)

// These must stay the same text as in the outbox's indexes in the migrations, or the indexes are not used.
const (
	laneOf   = `(CASE WHEN woken THEN 1 ELSE due_at END)`
	isUnsent = `state <> 'sent' AND state <> 'dead'`
)

// selectLanes takes the destination, and is followed by a comparison for the lane.
const selectLanes = `SELECT ` + laneOf + ` FROM hookmend_outbox WHERE ` + isUnsent + ` AND destination = ? AND ` + laneOf

// oldestUnsentID takes the destination twice. Asking for a range keeps PostgreSQL from walking the primary key past sent rows.
const oldestUnsentID = `(
	SELECT id FROM hookmend_outbox WHERE state = 'unsent' AND destination BETWEEN ? AND ? ORDER BY destination, id LIMIT 1)`

// rowsPerStep bounds the rows that one exchange parks, wakes or sweeps, and so how long it takes.
const rowsPerStep = 1000

// ClaimOrder says which ready rows come first.
type ClaimOrder int

// The orders.
const (
	UntriedFirst ClaimOrder = iota
	OldestFirst
	NewestFirst
)

// Demand says which ready rows a relay wants.
type Demand struct {
	Order   ClaimOrder
	Rows    int
	Retries int   // how many of them may have failed before
	Bytes   int64 // no further row is taken once their Bytes add up to this; zero means no limit
}

// SmallEvent is the size up to which a relay loads an event as soon as it has claimed its row.
const SmallEvent = 256 << 10

// ClaimedRow is a row that a relay may send, as it stood before the claim.
type ClaimedRow struct {
	OutboxRow
	IsProbe   bool
	EventSize int64 // of the received event that it forwards
	// Bytes is the memory that its content takes while it waits for a worker.
	Bytes int64
	// About is its event as marks see it. It is zero for a row without a subject.
	About Mark

	mayBeWithheld bool
}

// readyRow is an unclaimed row, without its body.
type readyRow struct {
	ID        int64  `db:"id"`
	ReceiptID int64  `db:"receipt_id"`
	Series    string `db:"series"`
	BodySize  int64  `db:"body_size"`
	EventSize int64  `db:"event_size"`
	// MustKeepOrder holds whatever the destination's Order.
	MustKeepOrder bool `db:"must_keep_order"`

	lane    lane
	isProbe bool
}

func (r readyRow) bytes() int64 {
	if r.EventSize > SmallEvent {
		return r.BodySize
	}
	return r.BodySize + r.EventSize
}

const selectReadyRows = `
	SELECT id, receipt_id, series, octet_length(body) AS body_size, event_id LIKE '` + orderedResendPrefix + `%' AS must_keep_order,
		CASE WHEN receipt_id = 0 THEN 0 ELSE COALESCE((SELECT size FROM hookmend_events e WHERE e.id = receipt_id), 0) END AS event_size
	FROM hookmend_outbox `

// claimRows claims the probe and then other rows. On the way it parks the rows whose turn has not come.
func (c *Claimer) claimRows(q sqldb.Querier, e Exchange, now Time) (rows []ClaimedRow, more bool, err error) {
	candidates, more, err := c.findCandidates(q, e, now)
	if err != nil || len(candidates) == 0 {
		return nil, false, err
	}
	for i, row := range candidates {
		if row.ReceiptID > 0 && !c.rules.Order.KeepsSubjects() && !row.MustKeepOrder {
			candidates[i].Series = ""
		}
	}
	hasTurn, err := c.findTurns(q, candidates, now)
	if err != nil {
		return nil, false, err
	}
	chosen, outOfTurn, leftOver := c.choose(candidates, hasTurn, e.Demand)
	if err := parkRows(q, outOfTurn); err != nil {
		return nil, false, err
	}
	c.extraCandidates = min(2*len(outOfTurn), rowsPerStep)
	rows, err = holdRows(q, chosen, e.HeldUntil)
	return rows, more || leftOver || len(rows) < len(chosen), err
}

// findCandidates returns rows in the order in which they should be taken. more is true if there may be others.
func (c *Claimer) findCandidates(q sqldb.Querier, e Exchange, now Time) (candidates []readyRow, more bool, err error) {
	for _, lane := range []lane{untriedLane, wokenLane} {
		limit := e.Demand.Rows
		if lane == wokenLane {
			limit = min(limit, e.Demand.Retries)
		}
		if limit <= 0 {
			continue
		}
		found, err := c.readLane(q, lane, e.Demand.Order, limit+c.extraCandidates, now)
		if err != nil {
			return nil, false, err
		}
		candidates = append(candidates, found...)
		more = more || len(found) == limit+c.extraCandidates
	}
	if e.Demand.Order != UntriedFirst {
		slices.SortFunc(candidates, func(a, b readyRow) int { return cmp.Compare(a.ID, b.ID) })
	}
	if e.Demand.Order == NewestFirst {
		slices.Reverse(candidates)
	}
	if !e.Probe {
		return candidates, more, nil
	}
	// The ledger holds the time of the last try, so replicas share one series of probes.
	probe, err := sqldb.First[readyRow](q, selectReadyRows+`WHERE id = `+oldestUnsentID+` AND held_until <= ? AND tried_at <= ?`,
		c.rules.Name, c.rules.Name, now, now.Add(-e.ProbeInterval))
	if probe.ID == 0 {
		return candidates, more, err
	}
	probe.isProbe = true
	others := slices.DeleteFunc(candidates, func(row readyRow) bool { return row.ID == probe.ID })
	return append([]readyRow{probe}, others...), more, nil
}

func (c *Claimer) readLane(q sqldb.Querier, from lane, order ClaimOrder, limit int, now Time) ([]readyRow, error) {
	direction := "ASC"
	if order == NewestFirst {
		direction = "DESC"
	}
	// The index of lanes is on id + 0, so that neither planner can answer this from the primary key.
	found, err := sqldb.All[readyRow](q, selectReadyRows+`
		WHERE `+isUnsent+` AND destination = ? AND `+laneOf+` = ? AND id + 0 > ? AND held_until <= ?
		ORDER BY id + 0 `+direction+` LIMIT ?`, c.rules.Name, from, c.afterID[from], now, limit)
	for i := range found {
		found[i].lane = from
	}
	return found, err
}

// choose goes through the candidates until the claim is full. leftOver is true if it did not reach the end.
func (c *Claimer) choose(candidates []readyRow, hasTurn map[int64]bool, demand Demand) (chosen []readyRow, outOfTurn []int64, leftOver bool) {
	var retries int
	var bytes int64
	for _, next := range candidates {
		isFull := len(chosen) >= demand.Rows || (demand.Bytes > 0 && bytes >= demand.Bytes) || (next.lane == wokenLane && retries >= demand.Retries)
		if isFull && !next.isProbe {
			return chosen, outOfTurn, true
		}
		if !next.isProbe && demand.Order != NewestFirst {
			c.afterID[next.lane] = next.ID
		}
		if next.Series != "" && !hasTurn[next.ID] {
			outOfTurn = append(outOfTurn, next.ID)
			continue
		}
		chosen = append(chosen, next)
		bytes += next.bytes()
		if next.lane == wokenLane {
			retries++
		}
	}
	return chosen, outOfTurn, false
}

// holdRows claims the chosen rows, and returns them in that order. One that has just been dropped is left out.
func holdRows(q sqldb.Querier, chosen []readyRow, until Time) ([]ClaimedRow, error) {
	if len(chosen) == 0 {
		return nil, nil
	}
	held, err := sqldb.All[OutboxRow](q, updateManyRows(q)+` SET held_until = ? WHERE id IN `+numberList(idsOfRows(chosen)...)+`
		RETURNING id, destination, event, body, event_id, receipt_id, series, created_at, step, due_at, tried_at`, until)
	byID := make(map[int64]*OutboxRow, len(held))
	for i := range held {
		held[i].State = Unsent
		held[i].HeldUntil = until
		byID[held[i].ID] = &held[i]
	}
	claimed := make([]ClaimedRow, 0, len(held))
	for _, r := range chosen {
		if row := byID[r.ID]; row != nil {
			claimed = append(claimed, ClaimedRow{OutboxRow: *row, IsProbe: r.isProbe, EventSize: r.EventSize, Bytes: r.bytes()})
		}
	}
	return claimed, err
}

// moveClaims changes when claims end. A time of zero gives the rows back.
func moveClaims(q sqldb.Querier, rows []HeldRow, until Time) error {
	idsByClaim := map[Time][]int64{}
	for _, row := range rows {
		idsByClaim[row.Until] = append(idsByClaim[row.Until], row.ID)
	}
	for previous, ids := range idsByClaim {
		err := q.Exec(`UPDATE hookmend_outbox SET held_until = ? WHERE id IN `+numberList(ids...)+` AND held_until = ?`, until, previous)
		if err != nil {
			return err
		}
	}
	return nil
}

func idsOfRows(candidates []readyRow) []int64 {
	ids := make([]int64, len(candidates))
	for i, row := range candidates {
		ids[i] = row.ID
	}
	return ids
}

// WakeUp says which waiting rows to wake, by when their last try began.
type WakeUp struct {
	AllUntil            Time
	OnceAfter, OnceUpTo Time // these only if they have had no early try in this wait
}

// IsZero reports whether nothing is to be woken.
func (u WakeUp) IsZero() bool { return u == WakeUp{} }

// failedBetween selects the waiting rows whose last try began in a range of time.
const failedBetween = `
	SELECT id FROM hookmend_outbox o
	WHERE ` + isUnsent + ` AND due_at > 1 AND NOT woken AND destination = ? AND tried_at > ? AND tried_at <= ? `

// wake reports false if there were too many rows for one exchange.
func (c *Claimer) wake(q sqldb.Querier, u WakeUp, now Time) (complete bool, err error) {
	if u.AllUntil > 0 {
		ids, err := sqldb.All[int64](q, failedBetween+`ORDER BY tried_at LIMIT ?`, c.rules.Name, 0, u.AllUntil, rowsPerStep)
		if err != nil {
			return false, err
		}
		if err := c.markWoken(q, ids); err != nil || len(ids) == rowsPerStep {
			return false, err
		}
	}
	if u.OnceUpTo == 0 {
		return true, nil
	}
	// The early try is noted in the ledger, so the limit holds across restarts and replicas. A claimed row's latest try is not yet recorded.
	ids, err := sqldb.All[int64](q, failedBetween+`AND due_at > ? AND held_until <= ? AND early_try_for <> due_at ORDER BY tried_at LIMIT ?`,
		c.rules.Name, u.OnceAfter, u.OnceUpTo, now, now, rowsPerStep)
	if len(ids) == 0 {
		return true, err
	}
	if err := q.Exec(`UPDATE hookmend_outbox SET early_try_for = due_at WHERE id IN ` + numberList(ids...)); err != nil {
		return false, err
	}
	return len(ids) < rowsPerStep, c.markWoken(q, ids)
}

// wakeDueRows moves the rows whose wait is over to where claims look.
func (c *Claimer) wakeDueRows(q sqldb.Querier, now Time) error {
	ids, err := sqldb.All[int64](q, `
		SELECT id FROM hookmend_outbox WHERE `+isUnsent+` AND destination = ? AND `+laneOf+` > ? AND `+laneOf+` <= ?
		ORDER BY `+laneOf+` LIMIT ?`, c.rules.Name, wokenLane, now, rowsPerStep)
	if err != nil {
		return err
	}
	return c.markWoken(q, ids)
}

func (c *Claimer) markWoken(q sqldb.Querier, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	c.afterID[wokenLane] = 0
	return q.Exec(`UPDATE hookmend_outbox SET woken = TRUE WHERE id IN ` + numberList(ids...))
}
