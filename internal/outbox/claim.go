package outbox

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// lane says whether an unsent row may go. A value above these is the time at which a waiting row is due.
type lane int64

const (
	parkedLane  lane = -1 // it is not the row's turn in its series
	untriedLane lane = 0
	wokenLane   lane = 1 // it has failed before, and may go again
)

// These are the expressions that the outbox's indexes are built on.
const (
	laneOf   = ledger.LaneOf
	isUnsent = ledger.IsUnsent
)

// stillUnsent matches no index, so that a query by id uses the primary key.
const stillUnsent = `state || '' = 'unsent'`

// oldestUnsentID takes the destination twice. Asking for a range keeps PostgreSQL from walking the primary key past sent rows.
const oldestUnsentID = `(
	SELECT id FROM hookmend_outbox WHERE state = 'unsent' AND destination BETWEEN ? AND ? ORDER BY destination, id LIMIT 1)`

// rowsPerStep bounds the rows that one exchange parks, wakes or sweeps, and so how long it takes.
const rowsPerStep = 1000

// claimOrder says which ready rows come first.
type claimOrder int

const (
	untriedFirst claimOrder = iota
	oldestFirst
	newestFirst
)

// claim says which ready rows a dispatcher wants.
type claim struct {
	order      claimOrder
	limit      int
	retryLimit int   // how many of them may have failed before
	bytes      int64 // no further row is taken once the bodies add up to this; zero means no limit
}

// candidate is an unclaimed row, without its body.
type candidate struct {
	ID        int64  `db:"id"`
	ReceiptID int64  `db:"receipt_id"`
	Series    string `db:"series"`
	BodySize  int64  `db:"body_size"`
	EventSize int64  `db:"event_size"`

	lane    lane
	isProbe bool
}

const selectCandidates = `
	SELECT id, receipt_id, series, octet_length(body) AS body_size,
		CASE WHEN receipt_id = 0 THEN 0 ELSE COALESCE((SELECT size FROM hookmend_events e WHERE e.id = receipt_id), 0) END AS event_size
	FROM hookmend_outbox `

// claimJobs claims the probe and then other rows. On the way it parks the rows whose turn has not come, and withholds superseded ones.
func (s *store) claimJobs(q sqldb.Querier, e exchange, now ledger.Time) (jobs []*job, more bool, err error) {
	candidates, more, err := s.findCandidates(q, e, now)
	if err != nil || len(candidates) == 0 {
		return nil, false, err
	}
	hasTurn, err := s.findTurns(q, candidates)
	if err != nil {
		return nil, false, err
	}
	chosen, outOfTurn, leftOver := s.choose(candidates, hasTurn, e.claim)
	if err := park(q, outOfTurn); err != nil {
		return nil, false, err
	}
	wanted, err := s.withholdSuperseded(q, chosen, now)
	if err != nil {
		return nil, false, err
	}
	s.extraCandidates = min(2*len(outOfTurn), rowsPerStep)
	jobs, err = s.take(q, wanted, e.heldUntil, now)
	return jobs, more || leftOver || len(wanted) < len(chosen), err
}

// findCandidates returns rows in the order in which they should be taken. more is true if there may be others.
func (s *store) findCandidates(q sqldb.Querier, e exchange, now ledger.Time) (candidates []candidate, more bool, err error) {
	for _, lane := range []lane{untriedLane, wokenLane} {
		limit := e.claim.limit
		if lane == wokenLane {
			limit = min(limit, e.claim.retryLimit)
		}
		if limit <= 0 {
			continue
		}
		found, err := s.readLane(q, lane, e.claim.order, limit+s.extraCandidates, now)
		if err != nil {
			return nil, false, err
		}
		candidates = append(candidates, found...)
		more = more || len(found) == limit+s.extraCandidates
	}
	if e.claim.order != untriedFirst {
		slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.ID, b.ID) })
	}
	if e.claim.order == newestFirst {
		slices.Reverse(candidates)
	}
	if !e.probe {
		return candidates, more, nil
	}
	// The ledger holds the time of the last try, so replicas share one series of probes.
	probe, err := sqldb.First[candidate](q, selectCandidates+`WHERE id = `+oldestUnsentID+` AND held_until <= ? AND tried_at <= ?`,
		s.Name, s.Name, now, now.Add(-e.probeInterval))
	if probe.ID == 0 {
		return candidates, more, err
	}
	probe.isProbe = true
	others := slices.DeleteFunc(candidates, func(c candidate) bool { return c.ID == probe.ID })
	return append([]candidate{probe}, others...), more, nil
}

func (s *store) readLane(q sqldb.Querier, from lane, order claimOrder, limit int, now ledger.Time) ([]candidate, error) {
	direction := "ASC"
	if order == newestFirst {
		direction = "DESC"
	}
	found, err := sqldb.All[candidate](q, selectCandidates+`
		WHERE `+isUnsent+` AND destination = ? AND `+laneOf+` = ? AND id + 0 > ? AND held_until <= ?
		ORDER BY id + 0 `+direction+` LIMIT ?`, s.Name, from, s.afterID[from], now, limit)
	for i := range found {
		found[i].lane = from
	}
	return found, err
}

// choose goes through the candidates until the claim is full. leftOver is true if it did not reach the end.
func (s *store) choose(candidates []candidate, hasTurn map[int64]bool, c claim) (chosen []candidate, outOfTurn []int64, leftOver bool) {
	var retries int
	var bytes int64
	for _, next := range candidates {
		isFull := len(chosen) >= c.limit || (c.bytes > 0 && bytes >= c.bytes) || (next.lane == wokenLane && retries >= c.retryLimit)
		if isFull && !next.isProbe {
			return chosen, outOfTurn, true
		}
		if !next.isProbe && c.order != newestFirst {
			s.afterID[next.lane] = next.ID
		}
		if next.Series != "" && !hasTurn[next.ID] {
			outOfTurn = append(outOfTurn, next.ID)
			continue
		}
		chosen = append(chosen, next)
		bytes += queuedSize(next.BodySize, next.EventSize)
		if next.lane == wokenLane {
			retries++
		}
	}
	return chosen, outOfTurn, false
}

// take claims rows. It checks them again, because the previous release claims without waiting for its turn.
func (s *store) take(q sqldb.Querier, chosen []candidate, until, now ledger.Time) ([]*job, error) {
	if len(chosen) == 0 {
		return nil, nil
	}
	rows, err := sqldb.All[ledger.OutboxRow](q, s.updateMany()+`
		SET held_until = ? WHERE id IN `+sqlList(idsOf(chosen)...)+` AND `+stillUnsent+` AND held_until <= ?
		RETURNING id, destination, event, body, event_id, receipt_id, series, created_at, step, due_at, tried_at`, until, now)
	if err != nil {
		return nil, err
	}
	byID := make(map[int64]*ledger.OutboxRow, len(rows))
	for i := range rows {
		byID[rows[i].ID] = &rows[i]
	}
	jobs := make([]*job, 0, len(rows))
	for _, c := range chosen {
		if row := byID[c.ID]; row != nil {
			row.State = ledger.Unsent
			row.Size = c.EventSize
			jobs = append(jobs, &job{row: *row, isProbe: c.isProbe})
		}
	}
	return jobs, nil
}

// moveClaims changes when claims end. A time of zero gives the rows back.
func moveClaims(q sqldb.Querier, rows []claimedRow, until ledger.Time) error {
	idsByClaim := map[ledger.Time][]int64{}
	for _, row := range rows {
		idsByClaim[row.until] = append(idsByClaim[row.until], row.id)
	}
	for previous, ids := range idsByClaim {
		err := q.Exec(`UPDATE hookmend_outbox SET held_until = ? WHERE id IN `+sqlList(ids...)+` AND held_until = ?`, until, previous)
		if err != nil {
			return err
		}
	}
	return nil
}

func idsOf(candidates []candidate) []int64 {
	ids := make([]int64, len(candidates))
	for i, c := range candidates {
		ids[i] = c.ID
	}
	return ids
}
