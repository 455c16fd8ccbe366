package ledger

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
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
