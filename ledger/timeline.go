package ledger

import (
	"context"
	"iter"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Slice counts a hook's settled deliveries in one step of a timeline.
type Slice struct {
	Delivered int // without hookmend's help
	Recovered int
}

// stepCount is a number of deliveries in one step of a timeline.
type stepCount struct {
	Step  int `db:"step"`
	Count int `db:"n"`
}

// recoveredCount is a number of recovered deliveries that were first attempted in one step, and settled in another.
// Either step may lie outside the timeline.
type recoveredCount struct {
	FirstStep   int `db:"first_step"`
	SettledStep int `db:"settled_step"`
	Count       int `db:"n"`
}

// Timeline counts a hook's settled deliveries in steps from a time. A recovered one counts when it was first attempted.
// One that was replayed is most often older than every step, and counts in the first.
func (l *Ledger) Timeline(ctx context.Context, hookID int64, from Time, step time.Duration, steps int) ([]Slice, error) {
	width := step.Milliseconds()
	// Counting ranges of an index is several times quicker than grouping its rows.
	settled, err := sqldb.All[stepCount](l.db.Read(ctx), `
		WITH RECURSIVE steps (i, start) AS (
			SELECT 0, CAST(? AS BIGINT) UNION ALL SELECT i + 1, start + ? FROM steps WHERE i + 1 < ?)
		SELECT i AS step, (SELECT count(*) FROM hookmend_deliveries WHERE hook_id = ? AND settled_at >= start AND settled_at < start + ?) AS n
		FROM steps`, from, width, steps, hookID, width)
	if err != nil {
		return nil, err
	}
	// The + 0 keeps the database off the index of settled deliveries, and on the much smaller one of failed deliveries.
	recovered, err := sqldb.All[recoveredCount](l.db.Read(ctx), `
		SELECT CASE WHEN proof = 'replay' AND first_at < ? THEN 0 ELSE (first_at - ?) / ? END AS first_step,
			(settled_at - ?) / ? AS settled_step, count(*) AS n
		FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at > 0
			AND settled_at + 0 >= ? AND (requests > refusals OR proof = 'replay')
		GROUP BY 1, 2`, from, from, width, from, width, hookID, from)

	timeline := make([]Slice, steps)
	for _, s := range settled {
		timeline[s.Step].Delivered = s.Count
	}
	// So far a recovered delivery counts as delivered when it settled. Move it to when it was first attempted.
	for _, r := range recovered {
		if r.FirstStep >= 0 {
			timeline[min(r.FirstStep, steps-1)].Recovered += r.Count
		}
		if r.SettledStep < steps {
			timeline[r.SettledStep].Delivered = max(timeline[r.SettledStep].Delivered-r.Count, 0)
		}
	}
	return timeline, err
}

// Outage is a run of deliveries that went wrong with none settling between them.
type Outage struct {
	Start   Time   `db:"start" json:"start"`
	Last    Time   `db:"last" json:"last_failure"`
	End     Time   `db:"ended" json:"end"` // when one next settled; zero if none has
	Cause   string `db:"cause" json:"cause"`
	Failed  int    `db:"failed" json:"failed"`
	Settled int    `db:"settled" json:"settled"` // how many of the failed ones have settled since
}

// Outages returns a hook's newest outage and up to limit others, chosen by size. Each has its most common cause.
func (l *Ledger) Outages(ctx context.Context, hookID int64, limit int) ([]Outage, error) {
	return sqldb.All[Outage](l.db.Read(ctx), `
		WITH runs AS MATERIALIZED (
			SELECT min(first_at) AS start, max(first_at) AS last, count(*) AS failed, count(*) FILTER (WHERE settled_at > 0) AS settled
			FROM hookmend_deliveries d WHERE hook_id = ? AND cause <> '' AND first_at > 0 AND event <> 'ping'
			GROUP BY (SELECT settled_at FROM hookmend_deliveries
				WHERE hook_id = d.hook_id AND settled_at BETWEEN 1 AND d.first_at ORDER BY settled_at DESC LIMIT 1)),
		chosen AS MATERIALIZED (
			SELECT start, last, failed, settled FROM runs ORDER BY start = (SELECT max(start) FROM runs) DESC, failed DESC, start DESC LIMIT ?)
		SELECT start, last, failed, settled,
			COALESCE((SELECT settled_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > last ORDER BY settled_at LIMIT 1), 0) AS ended,
			(SELECT cause FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at BETWEEN start AND last
				GROUP BY cause ORDER BY count(*) DESC, cause LIMIT 1) AS cause
		FROM chosen`, hookID, limit+1, hookID, hookID)
}

// failedDeliveries selects from one hook by way of the small index of troubled deliveries.
const failedDeliveries = ` FROM hookmend_deliveries d WHERE hook_id = ? AND cause <> '' AND event <> 'ping' `

// Failure is the time of a failed delivery, with the time at which its hook next settled one.
type Failure struct {
	At          Time `db:"first_at"`
	NextSuccess Time `db:"next_success"`
}

// Failures yields in batches, oldest first, a hook's failures in a range and the nearest one on each side of it.
func (l *Ledger) Failures(ctx context.Context, hookID int64, r Range) iter.Seq2[[]Failure, error] {
	return inBatches(func(last Failure) ([]Failure, error) {
		return sqldb.All[Failure](l.db.Read(ctx), `
			SELECT first_at, COALESCE((
				SELECT settled_at FROM hookmend_deliveries WHERE hook_id = d.hook_id AND settled_at > d.first_at ORDER BY settled_at LIMIT 1
			), 0) AS next_success`+failedDeliveries+`
			AND first_at >= COALESCE(NULLIF(CAST(? AS BIGINT), 0) + 1, (SELECT first_at`+failedDeliveries+`AND first_at < ? ORDER BY first_at DESC LIMIT 1), ?)
			AND first_at <= COALESCE((SELECT first_at`+failedDeliveries+`AND first_at > ? ORDER BY first_at LIMIT 1), ?)
			ORDER BY first_at LIMIT ?`, hookID, last.At, hookID, r.From, r.From, hookID, r.To, r.To, sqldb.BatchSize)
	})
}

// FailedDeliveries yields in batches, oldest first, those of a hook that first failed in a range and have settled, or have not.
func (l *Ledger) FailedDeliveries(ctx context.Context, hookID int64, r Range, settled bool) iter.Seq2[[]Delivery, error] {
	return inBatches(func(last Delivery) ([]Delivery, error) {
		from := max(last.FirstAt, r.From)
		return sqldb.All[Delivery](l.db.Read(ctx), `SELECT `+deliveryColumns+failedDeliveries+`
			AND (settled_at > 0) = ? AND first_at BETWEEN ? AND ? AND (first_at > ? OR id > ?) ORDER BY first_at, id LIMIT ?`,
			hookID, settled, from, r.To, from, last.ID, sqldb.BatchSize)
	})
}

// FirstSettled returns the time of the first attempt of a hook's first delivery to settle, of those that the ledger still has.
func (l *Ledger) FirstSettled(ctx context.Context, hookID int64) (Time, error) {
	return sqldb.First[Time](l.db.Read(ctx), `SELECT first_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > 0 ORDER BY settled_at LIMIT 1`, hookID)
}

// Without returns the parts of a range that none of the others covers, oldest first. It sorts them.
func (r Range) Without(others []Range) []Range { return subtract(r, others) }
