package ledger

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Totals is a hook's figures, counted from the stored states.
type Totals struct {
	Pending   int
	Gaps      int // deliveries, blind gaps and unlogged ones
	Skipped   int
	Dismissed int

	EarliestExpiry Time // of the pending deliveries
	GapExpiry      Time // the earliest of the gaps that GitHub still has
	DownSince      Time
	SomeGetThrough bool // although the hook is down
}

// Totals returns the figures of each of the hooks, in their order. They share its queries, except those that are up with a backlog.
func (l *Ledger) Totals(ctx context.Context, hooks []Hook, now Time) ([]Totals, error) {
	q := l.db.Read(ctx)
	byHook, err := countUnsettled(q, now)
	if err != nil {
		return nil, err
	}
	times, err := timesOfOwed(q, byHook, now)
	if err != nil {
		return nil, err
	}
	dismissal, err := dismissedBefore(q)
	if err != nil {
		return nil, err
	}
	hookIDs := make([]int64, len(hooks))
	for i, hook := range hooks {
		hookIDs[i] = hook.ID
	}
	blindGapsOf, err := blindGapsOfHooks(q, hookIDs)
	if err != nil {
		return nil, err
	}
	unlogged, err := l.CountUnloggedGaps(ctx, dismissal.Before)
	if err != nil {
		return nil, err
	}
	totals := make([]Totals, len(hooks))
	for i, hook := range hooks {
		r, err := RulesOf(hook)
		if err != nil {
			return nil, err
		}
		r.dismissal = dismissal
		t, first := byHook[hook.ID], times[hook.ID]
		t.Gaps += len(r.openBlindGaps(blindGapsOf[hook.ID], now)) + unlogged[hook.ID]
		t.EarliestExpiry = first.PendingExpiry
		t.GapExpiry = first.GapExpiry
		t.DownSince = r.downSince(Earliest(first.StalledPending, first.StalledGap), now)
		if t.DownSince == 0 {
			if t.DownSince, err = r.mostlyFailingSince(q, hook.ID, t.Pending+t.Gaps, now); err != nil {
				return nil, err
			}
			t.SomeGetThrough = t.DownSince > 0
		}
		totals[i] = t
	}
	return totals, nil
}

// isUnsettled is the condition of the index hookmend_deliveries_owed. No other query writes it so, since PostgreSQL
// takes that index to be empty when an outage begins, and would then prefer it for everything.
const isUnsettled = `proof = ''`

// countUnsettled counts each hook's unsettled deliveries by state.
func countUnsettled(q sqldb.Querier, now Time) (map[int64]Totals, error) {
	type group struct {
		HookID    int64 `db:"hook_id"`
		State     State `db:"state"`
		Count     int   `db:"n"`
		ToGap     int   `db:"to_gap"`
		ToSkipped int   `db:"to_skipped"`
	}
	groups, err := sqldb.All[group](q, `
		SELECT hook_id, state, count(*) AS n,
			count(*) FILTER (WHERE gap_from BETWEEN 1 AND ? AND skipped_from NOT BETWEEN 1 AND ?) AS to_gap,
			count(*) FILTER (WHERE skipped_from BETWEEN 1 AND ?) AS to_skipped
		FROM hookmend_deliveries WHERE `+isUnsettled+` GROUP BY hook_id, state`, now, now, now)
	byHook := map[int64]Totals{}
	for _, g := range groups {
		t := byHook[g.HookID]
		t.add(g.State, g.Count-g.ToGap-g.ToSkipped)
		t.add(StateGap, g.ToGap)
		t.add(StateSkipped, g.ToSkipped)
		byHook[g.HookID] = t
	}
	return byHook, err
}

func (t *Totals) add(state State, count int) {
	switch state {
	case StatePending:
		t.Pending += count
	case StateGap:
		t.Gaps += count
	case StateSkipped:
		t.Skipped += count
	case StateDismissed:
		t.Dismissed += count
	}
}

// firstOwed has the times of a hook's oldest deliveries of some kinds. A stalled one failed after the hook's last success.
type firstOwed struct {
	HookID         int64 `db:"hook_id"`
	PendingExpiry  Time  `db:"pending_expiry"`
	GapExpiry      Time  `db:"gap_expiry"`
	StalledPending Time  `db:"stalled_pending"`
	StalledGap     Time  `db:"stalled_gap"`
}

// timesOfOwed looks at the hooks that have pending deliveries or gaps.
func timesOfOwed(q sqldb.Querier, counts map[int64]Totals, now Time) (map[int64]firstOwed, error) {
	var hookIDs []int64
	for id, t := range counts {
		if t.Pending+t.Gaps > 0 {
			hookIDs = append(hookIDs, id)
		}
	}
	oldest := func(column string, stored State, condition string) string {
		return fmt.Sprintf(`COALESCE((SELECT %s FROM hookmend_deliveries WHERE %s AND hook_id = h.id AND state = '%s' AND %s ORDER BY first_at LIMIT 1), 0)`,
			column, isUnsettled, stored, condition)
	}
	hasNotLapsed := `state = ` + stateAt(now)
	isStalled := `first_at > h.last_success AND ` + stateAt(now) + ` <> 'skipped' AND cause <> ''`
	rows, err := sqldb.AllIn[firstOwed](q, `
		WITH h AS MATERIALIZED (
			SELECT id, CASE WHEN last_settled > unchecked_success_at THEN last_settled ELSE unchecked_success_at END AS last_success
			FROM (SELECT id, unchecked_success_at, (SELECT settled_at `+lastSettledOfHook+`) AS last_settled FROM hookmend_hooks h WHERE id IN (?)) hooks)
		SELECT id AS hook_id,
			`+oldest("redeliverable_until", StatePending, hasNotLapsed+` AND redeliverable_until > 0`)+` AS pending_expiry,
			`+oldest("redeliverable_until", StateGap, fmt.Sprintf(`redeliverable_until >= %d AND %s`, now, hasNotLapsed))+` AS gap_expiry,
			`+oldest("first_at", StatePending, isStalled)+` AS stalled_pending,
			`+oldest("first_at", StateGap, isStalled)+` AS stalled_gap
		FROM h`, hookIDs)
	byHook := make(map[int64]firstOwed, len(rows))
	for _, row := range rows {
		byHook[row.HookID] = row
	}
	return byHook, err
}

// Add adds the figures of other hooks.
func (t *Totals) Add(other Totals) {
	t.Pending += other.Pending
	t.Gaps += other.Gaps
	t.Skipped += other.Skipped
	t.Dismissed += other.Dismissed
	t.EarliestExpiry = Earliest(t.EarliestExpiry, other.EarliestExpiry)
	t.GapExpiry = Earliest(t.GapExpiry, other.GapExpiry)
	t.DownSince = Earliest(t.DownSince, other.DownSince)
}

// IsExpiring reports whether GitHub drops a pending delivery within a day.
func (t Totals) IsExpiring(now Time) bool {
	return t.EarliestExpiry > 0 && t.EarliestExpiry.Sub(now) < expiringWithin
}
