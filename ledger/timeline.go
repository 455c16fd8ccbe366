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
const recovered = ` FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at >= ?
	AND settled_at + 0 > 0 AND (requests > refusals OR settled_by = 'replay')`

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
		timeline[min(m.Index, steps-1)].Recovered += m.Count
		if m.Settled >= 0 && m.Settled < steps {
			timeline[m.Settled].Delivered = max(timeline[m.Settled].Delivered-m.Count, 0)
		}
	}
	return timeline, err
}

// Outage is a run of deliveries that went wrong with none settling between them.
type Outage struct {
	Start   Time   `db:"start" json:"start"`
	End     Time   `db:"ended" json:"end"` // when one next settled; zero while it lasts
	Cause   string `db:"cause" json:"cause"`
	Failed  int    `db:"failed" json:"failed"`
	Settled int    `db:"settled" json:"settled"` // of those, since
}

// Outages returns up to limit of a hook's outages, the largest first. Each has its commonest cause.
func (l *Ledger) Outages(ctx context.Context, hookID int64, limit int) ([]Outage, error) {
	return all[Outage](l.read(ctx), `
		WITH runs AS MATERIALIZED (
			SELECT min(first_at) AS start, max(first_at) AS last, count(*) AS failed, count(*) FILTER (WHERE settled_at > 0) AS settled
			FROM hookmend_deliveries d WHERE hook_id = ? AND cause <> '' AND first_at > 0
			GROUP BY (SELECT settled_at FROM hookmend_deliveries
				WHERE hook_id = d.hook_id AND settled_at BETWEEN 1 AND d.first_at ORDER BY settled_at DESC LIMIT 1)
			ORDER BY failed DESC, start DESC LIMIT ?)
		SELECT start, failed, settled,
			COALESCE((SELECT settled_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > last ORDER BY settled_at LIMIT 1), 0) AS ended,
			(SELECT cause FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at BETWEEN start AND last
				GROUP BY cause ORDER BY count(*) DESC, cause LIMIT 1) AS cause
		FROM runs ORDER BY failed DESC, start DESC`, hookID, limit, hookID, hookID)
}
