package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Each delivery's State is stored, so that it can be counted and searched for. It is the answer of the rule in decide.go,
// and every write that can change that answer calls rejudge in its own transaction, or else sets markOutdated.
// The reason and the time at which a delivery is due are not stored, or the end of an outage would rewrite the whole backlog.

// State is where a delivery stands, in the words that users see.
type State string

// The states.
const (
	StateDelivered State = "delivered" // it arrived without hookmend's help
	StateRecovered State = "recovered"
	StatePending   State = "pending"
	StateSkipped   State = "skipped"
	StateDismissed State = "dismissed"
	StateGap       State = "gap"
)

// StoredState is a state, and what the clock alone will do to it. So it stays true when passes have stopped.
// A pending delivery can lapse into a gap, and either of those can lapse into being skipped.
type StoredState struct {
	Stored      State `db:"state"`
	GapFrom     Time  `db:"gap_from"`     // zero for never
	SkippedFrom Time  `db:"skipped_from"` // zero for never
	// RedeliverableUntil is when GitHub drops an unsettled delivery. It is zero if GitHub cannot help, or need not.
	RedeliverableUntil Time `db:"redeliverable_until"`
}

// StateAt is the state at a time.
func (s StoredState) StateAt(now Time) State {
	switch {
	case s.SkippedFrom > 0 && s.SkippedFrom <= now:
		return StateSkipped
	case s.GapFrom > 0 && s.GapFrom <= now:
		return StateGap
	}
	return s.Stored
}

// stateAt is StateAt in SQL.
func stateAt(now Time) string {
	return fmt.Sprintf(`(CASE WHEN skipped_from BETWEEN 1 AND %[1]d THEN 'skipped' WHEN gap_from BETWEEN 1 AND %[1]d THEN 'gap' ELSE state END)`, now)
}

func (d Delivery) settledState() State {
	if d.Recovered() || d.SettledBy == ByReplay {
		return StateRecovered
	}
	return StateDelivered
}

// stateToStore asks the rule how a delivery stands at a time, and then just after each later limit.
func (r Rules) stateToStore(d Delivery, found evidence, from Time) StoredState {
	if d.SettledAt > 0 {
		return StoredState{Stored: d.settledState()}
	}
	decideAt := func(at Time) Entry { return r.decide(d, found, at) }
	first := decideAt(from)
	stored := StoredState{Stored: first.Summary()}
	if stored.Stored != StatePending && stored.Stored != StateGap {
		return stored
	}
	beganBeforeTheWindow := stored.Stored == StateGap && !d.FirstRead
	if first.State != VerdictExpired && first.Destination == "" && !beganBeforeTheWindow {
		stored.RedeliverableUntil = first.ExpiresAt
	}
	for _, limit := range r.limitsOf(first) {
		at := max(limit+1, from)
		switch later := decideAt(at).Summary(); {
		case later == stored.StateAt(at):
		case later == StateGap:
			stored.GapFrom = at
		case later == StateSkipped:
			stored.SkippedFrom = at
		}
	}
	return stored
}

// beforeEveryLimit has a state stored as it was at first, with all its lapses.
// That needs no clock, so a command on a machine whose clock is wrong stores nothing wrong.
const beforeEveryLimit Time = 0

// rejudge stores the states of the deliveries that meet a condition. There should be no more than a batch of them.
func rejudge(q sqldb.Querier, condition string, args ...any) error {
	return rejudgeFrom(q, beforeEveryLimit, condition, args...)
}

func rejudgeFrom(q sqldb.Querier, from Time, condition string, args ...any) error {
	// The lock comes before all other reading, so that of two transactions the later one sees what the earlier one changed.
	deliveries, err := sqldb.All[Delivery](q, `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE `+condition+inLockOrder(q), args...)
	if err != nil {
		return err
	}
	for _, batch := range group.By(deliveries, func(d Delivery) int64 { return d.HookID }) {
		states, err := statesToStore(q, batch, nil, from)
		if err != nil {
			return err
		}
		if err := storeStates(q, batch, states); err != nil {
			return err
		}
	}
	return nil
}

// inLockOrder ends a query that locks rows. Every transaction takes deliveries, and hooks, in this order, so none deadlock on PostgreSQL.
func inLockOrder(q sqldb.Querier) string { return q.OnPostgres(` ORDER BY id FOR UPDATE`) }

// lockDeliveries comes before a write to several deliveries, which would lock them in any order.
func lockDeliveries(q sqldb.Querier, condition string, args ...any) error {
	if inLockOrder(q) == "" {
		return nil
	}
	return q.Exec(`SELECT 1 FROM hookmend_deliveries WHERE `+condition+inLockOrder(q), args...)
}

// statesToStore judges a batch of one hook's deliveries. unstored has the histories of any that the ledger lacks.
func statesToStore(q sqldb.Querier, batch []Delivery, unstored map[int64]History, from Time) (states []StoredState, err error) {
	var (
		r     Rules
		found evidence
	)
	if unsettled := slices.DeleteFunc(slices.Clone(batch), func(d Delivery) bool { return d.SettledAt > 0 }); len(unsettled) > 0 {
		hook, err := sqldb.First[Hook](q, `SELECT `+hookColumns+` FROM hookmend_hooks WHERE id = ?`, batch[0].HookID)
		if err != nil {
			return nil, err
		}
		rules, err := loadReadersRules(q, hook)
		if err != nil {
			return nil, err
		}
		r = *rules[hook.ID]
		if found, err = r.loadEvidence(sources{own: q, origin: q}, unsettled, beforeEveryLimit); err != nil {
			return nil, err
		}
	}
	if unstored != nil {
		found.histories = unstored
	}
	for _, d := range batch {
		states = append(states, r.stateToStore(d, found, from))
	}
	return states, nil
}

// storeStates writes the states that have changed.
func storeStates(q sqldb.Querier, deliveries []Delivery, states []StoredState) error {
	var rows []string
	for i, s := range states {
		if s != deliveries[i].StoredState {
			// These are numbers and our own constants. Binding as many values would take the SQLite driver far longer.
			rows = append(rows, fmt.Sprintf("(%d, '%s', %d, %d, %d)", deliveries[i].ID, s.Stored, s.GapFrom, s.SkippedFrom, s.RedeliverableUntil))
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return q.Exec(`
		UPDATE hookmend_deliveries SET state = column2, gap_from = column3, skipped_from = column4, redeliverable_until = column5
		FROM (VALUES ` + strings.Join(rows, ",") + `) AS judged WHERE id = column1`)
}

// changeDeliveries runs an UPDATE of a batch of deliveries, given from after SET, and rejudges them. Its last argument is the ids.
func changeDeliveries(q sqldb.Querier, ids []int64, change string, args ...any) error {
	if err := lockDeliveries(q, `id IN (?)`, ids); err != nil {
		return err
	}
	if err := q.Exec(`UPDATE hookmend_deliveries SET `+change, append(args, ids)...); err != nil {
		return err
	}
	return rejudge(q, `id IN (?)`, ids)
}

// changeDeliveries gives each batch its own transaction.
func (l *Ledger) changeDeliveries(ctx context.Context, ids []int64, change string, args ...any) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		if err := l.db.Write(ctx, func(q sqldb.Querier) error { return changeDeliveries(q, batch, change, args...) }); err != nil {
			return err
		}
	}
	return nil
}

// idsInLockOrder returns the deliveries that meet a condition. An ORDER BY would draw the planners to the primary key.
func idsInLockOrder(q sqldb.Querier, condition string, args ...any) ([]int64, error) {
	ids, err := sqldb.All[int64](q, `SELECT id FROM hookmend_deliveries WHERE `+condition, args...)
	slices.Sort(ids)
	return ids, err
}

// rejudgeForwards rejudges the unsettled deliveries of some received events, after a change to the events or their outbox rows.
func rejudgeForwards(q sqldb.Querier, eventIDs []int64) error {
	for batch := range slices.Chunk(eventIDs, sqldb.BatchSize) {
		if err := rejudge(q, `guid IN (SELECT guid FROM hookmend_events WHERE id IN (?)) AND settled_at + 0 = 0`, batch); err != nil {
			return err
		}
	}
	return nil
}

// rejudgeGUIDs is rejudgeForwards for a batch of events whose rows have been deleted.
func rejudgeGUIDs(q sqldb.Querier, guids []string) error {
	if len(guids) == 0 {
		return nil
	}
	return rejudge(q, `guid IN (?) AND settled_at + 0 = 0`, guids)
}

// RejudgeAfterPass rejudges the deliveries whose state can follow from more than their own writes: from what else has settled,
// or from the coverage. Given a time that can be trusted, it also stores as their states the lapses up to then,
// so that a search by state has few rows to look for under another.
func (l *Ledger) RejudgeAfterPass(ctx context.Context, hook Hook, lapsedBy Time) error {
	policy, err := PolicyOf(hook)
	if err == nil && hook.OutdatedStates > 0 {
		err = l.rejudgeOutdated(ctx, `id = ?`, hook.ID)
	}
	if err != nil {
		return err
	}
	return l.rejudgeInBatches(ctx, lapsedBy, `
		hook_id = ? AND settled_at = 0 AND state <> 'dismissed' AND (requests >= ? OR NOT first_read OR state <> `+stateAt(lapsedBy)+`)`,
		hook.ID, policy.MaxRedeliveries)
}

// markOutdated is part of an UPDATE of hooks, for a change that bears on all of a hook's unsettled deliveries.
// Rejudging a backlog in that transaction would hold up the inbox, so rejudgeOutdated follows the commit.
// If a crash gets in between, the hook's next pass finds the mark.
const markOutdated = `outdated_states = outdated_states + 1`

// rejudgeOutdated rejudges the unsettled deliveries of those hooks that are marked, and that meet a condition.
func (l *Ledger) rejudgeOutdated(ctx context.Context, condition string, args ...any) error {
	ctx = context.WithoutCancel(ctx)
	marked, err := sqldb.All[Hook](l.db.Read(ctx), `SELECT id, outdated_states FROM hookmend_hooks WHERE outdated_states > 0 AND `+condition, args...)
	if err != nil {
		return err
	}
	for _, hook := range marked {
		if err := l.rejudgeInBatches(ctx, beforeEveryLimit, `hook_id = ? AND settled_at = 0`, hook.ID); err != nil {
			return err
		}
		// A change that has come meanwhile keeps its mark.
		err := l.db.Exec(ctx, `UPDATE hookmend_hooks SET outdated_states = 0 WHERE id = ? AND outdated_states = ?`, hook.ID, hook.OutdatedStates)
		if err != nil {
			return err
		}
	}
	return nil
}

// rejudgeEveryHook rejudges every unsettled delivery. It can be interrupted and repeated.
func (l *Ledger) rejudgeEveryHook(ctx context.Context) error {
	return l.rejudgeInBatches(ctx, beforeEveryLimit, `hook_id IN (SELECT id FROM hookmend_hooks) AND settled_at = 0`)
}

// rejudgeInBatches gives each batch its own transaction, so that other writers never wait long.
func (l *Ledger) rejudgeInBatches(ctx context.Context, from Time, condition string, args ...any) error {
	ids, err := idsInLockOrder(l.db.Read(ctx), condition, args...)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		if err := l.db.Write(ctx, func(q sqldb.Querier) error { return rejudgeFrom(q, from, `id IN (?)`, batch) }); err != nil {
			return err
		}
	}
	return nil
}
