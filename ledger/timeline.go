package ledger

import (
	"context"
	"time"
)

// Slice counts a hook's settled deliveries in one step of a timeline.
type Slice struct {
	Delivered int // without hookmend's help
	Recovered int
}

type bucket struct {
	Index int `db:"i"`
	Count int `db:"n"`
}

// recovered selects one hook's deliveries that hookmend brought back, by way of the small index of troubled ones.
const recovered = ` FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at > 0
	AND settled_at + 0 >= ? AND (requests > refusals OR settled_by = 'replay')`

// Timeline counts a hook's settled deliveries in steps from a time. A recovered one counts when it was first attempted.
func (l *Ledger) Timeline(ctx context.Context, hookID int64, from Time, step time.Duration, steps int) ([]Slice, error) {
	width := step.Milliseconds()
	// Counting ranges of an index is several times quicker than grouping its rows.
	settled, err := all[bucket](l.read(ctx), `
		WITH RECURSIVE steps (i, start) AS (
			SELECT 0, CAST(? AS BIGINT) UNION ALL SELECT i + 1, start + ? FROM steps WHERE i + 1 < ?)
		SELECT i, (SELECT count(*) FROM hookmend_deliveries WHERE hook_id = ? AND settled_at >= start AND settled_at < start + ?) AS n
		FROM steps`, from, width, steps, hookID, width)
	if err != nil {
		return nil, err
	}
	type move struct {
		bucket
		Settled int `db:"settled"`
	}
	moves, err := all[move](l.read(ctx), `SELECT (first_at - ?) / ? AS i, (settled_at - ?) / ? AS settled, count(*) AS n`+recovered+`
		GROUP BY 1, 2`, from, width, from, width, hookID, from)
	timeline := make([]Slice, steps)
	for _, b := range settled {
		timeline[b.Index].Delivered = b.Count
	}
	for _, m := range moves {
		if m.Index >= 0 {
			timeline[min(m.Index, steps-1)].Recovered += m.Count
		}
		if m.Settled < steps {
			timeline[m.Settled].Delivered = max(timeline[m.Settled].Delivered-m.Count, 0)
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
	Settled int    `db:"settled" json:"settled"` // of those, since
}

// Outages returns a hook's newest outage, and the largest limit of the others. Each has its commonest cause.
func (l *Ledger) Outages(ctx context.Context, hookID int64, limit int) ([]Outage, error) {
	return all[Outage](l.read(ctx), `
		WITH runs AS MATERIALIZED (
			SELECT min(first_at) AS start, max(first_at) AS last, count(*) AS failed, count(*) FILTER (WHERE settled_at > 0) AS settled
			FROM hookmend_deliveries d WHERE hook_id = ? AND cause <> '' AND first_at > 0 AND event <> 'ping'
			GROUP BY (SELECT settled_at FROM hookmend_deliveries
				WHERE hook_id = d.hook_id AND settled_at BETWEEN 1 AND d.first_at ORDER BY settled_at DESC LIMIT 1)),
		chosen AS MATERIALIZED (
			SELECT * FROM runs ORDER BY start = (SELECT max(start) FROM runs) DESC, failed DESC, start DESC LIMIT ?)
		SELECT start, last, failed, settled,
			COALESCE((SELECT settled_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > last ORDER BY settled_at LIMIT 1), 0) AS ended,
			(SELECT cause FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at BETWEEN start AND last
				GROUP BY cause ORDER BY count(*) DESC, cause LIMIT 1) AS cause
		FROM chosen`, hookID, limit+1, hookID, hookID)
}
