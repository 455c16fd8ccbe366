package actions

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// abandonedAfter is how long a running action may go without a sign of life.
	abandonedAfter = 30 * time.Second
	// targetRetention is how long the list of an action's targets is kept. The action itself is kept for good.
	targetRetention = 90 * 24 * time.Hour
	longestError    = 2000
)

// Record is an action as the ledger keeps it.
type Record struct {
	ID          string      `db:"id"`
	Kind        Kind        `db:"kind"`
	Actor       string      `db:"actor"`
	Filter      string      `db:"filter"`
	Destination string      `db:"destination"`
	Note        string      `db:"note"`
	Targets     int         `db:"targets"`
	StartedAt   ledger.Time `db:"started_at"`
	AliveAt     ledger.Time `db:"alive_at"`
	StoppedBy   string      `db:"stopped_by"`
	EndedAt     ledger.Time `db:"ended_at"`
	Changed     int         `db:"changed"`
	Missed      int         `db:"missed"` // the targets that had not got through when it ended; zero for the outbox's, which go later
	Error       string      `db:"error"`  // redacted; it can have several lines
}

// State is how far an action has come.
type State string

// The states of an action.
const (
	Running     State = "running"
	Finished    State = "finished"
	Incomplete  State = "incomplete" // it had no error, but some targets did not get through
	Failed      State = "failed"
	Stopped     State = "stopped"     // by a person
	Interrupted State = "interrupted" // its process died
)

// State says how far the action has come.
func (r Record) State() State {
	switch {
	case r.EndedAt == 0 && ledger.Now().Sub(r.AliveAt) > abandonedAfter:
		return Interrupted
	case r.EndedAt == 0:
		return Running
	case r.Error == "" && r.Missed > 0:
		return Incomplete
	case r.Error == "":
		return Finished
	case r.StoppedBy != "":
		return Stopped
	}
	return Failed
}

const selectRecords = `
	SELECT id, kind, actor, a.filter, destination, note, targets, started_at, alive_at, stopped_by, ended_at, changed, missed, error
	FROM hookmend_actions a `

func selectAll(ctx context.Context, l *ledger.Ledger, clause string, args ...any) ([]Record, error) {
	records, err := sqldb.All[Record](sqldb.Of(l).Read(ctx), selectRecords+clause, args...)
	if errors.Is(err, sqldb.ErrNewTable) {
		return nil, nil
	}
	return records, err
}

// Find returns an action, or the zero Record.
func Find(ctx context.Context, l *ledger.Ledger, id string) (Record, error) {
	return sqldb.First[Record](sqldb.Of(l).Read(ctx), selectRecords+`WHERE id = ?`, id)
}

// Newest lists actions, newest first.
func Newest(ctx context.Context, l *ledger.Ledger, skip, limit int) ([]Record, error) {
	return selectAll(ctx, l, `ORDER BY started_at DESC, id LIMIT ? OFFSET ?`, limit, skip)
}

// OfGUID lists the actions that touched an event, newest first.
func OfGUID(ctx context.Context, l *ledger.Ledger, guid string, limit int) ([]Record, error) {
	return selectAll(ctx, l, `WHERE id IN (SELECT action_id FROM hookmend_action_targets WHERE guid = ?) ORDER BY started_at DESC LIMIT ?`, guid, limit)
}

// RequestStop asks the process that runs an action to stop it.
func RequestStop(ctx context.Context, l *ledger.Ledger, id, actor string) error {
	return sqldb.Of(l).Single(ctx).Exec(`UPDATE hookmend_actions SET stopped_by = ? WHERE id = ? AND ended_at = 0`, actor, id)
}

// Arrived counts the targets that have got through by now, which can be after the action has ended.
// isKnown is false for an action that sends nothing, and once its rows may have been pruned.
func Arrived(ctx context.Context, l *ledger.Ledger, r Record) (count int, isKnown bool, err error) {
	const ofTargets = `SELECT count(*) FROM hookmend_action_targets t WHERE action_id = ? AND EXISTS `
	q := sqldb.Of(l).Read(ctx)
	if ledger.Now().Sub(r.AliveAt) > 24*time.Hour {
		return 0, false, nil
	}
	switch r.Kind {
	case Redeliver, Replay:
		count, err = sqldb.First[int](q, ofTargets+`(
			SELECT 1 FROM hookmend_deliveries WHERE guid = t.guid AND hook_id + 0 = t.hook_id AND settled_at + 0 > 0)`, r.ID)
	case Rebuild:
		count, err = sqldb.First[int](q, ofTargets+`(
			SELECT 1 FROM hookmend_facts WHERE guid = t.guid AND hook_id = t.hook_id AND status || '' = ?)`, r.ID, ledger.FactRebuilt)
	case Retry:
		count, err = sqldb.First[int](q, ofTargets+`(SELECT 1 FROM hookmend_outbox WHERE id = t.outbox_id AND state = 'sent')`, r.ID)
	case Resend:
		count, err = sqldb.First[int](q, ofTargets+`(
			SELECT 1 FROM hookmend_events e CROSS JOIN hookmend_outbox o
			WHERE e.guid = t.guid AND o.receipt_id = e.id AND o.receipt_id > 0
				AND o.destination || '' = ? AND o.state = 'sent' AND o.created_at >= ?)`, r.ID, r.Destination, r.StartedAt)
	default:
		return 0, false, nil
	}
	return count, true, err
}

func targetsOfDismissal(ctx context.Context, l *ledger.Ledger, id string) ([]Target, error) {
	return sqldb.All[Target](sqldb.Of(l).Read(ctx), `
		SELECT guid, hook_id, outbox_id FROM hookmend_action_targets
		WHERE action_id = (SELECT id FROM hookmend_actions WHERE id = ? AND kind = ?) ORDER BY hook_id, guid`, id, Dismiss)
}

// recordStart returns false if the order's ID has been used.
func recordStart(ctx context.Context, l *ledger.Ledger, plan Plan, order Order) (isNew bool, err error) {
	now := ledger.Now()
	err = sqldb.Of(l).Write(ctx, func(q sqldb.Querier) error {
		added, err := q.Count(`
			INSERT INTO hookmend_actions (id, kind, actor, filter, destination, note, targets, started_at, alive_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`,
			order.ID, plan.Kind, order.Actor, order.Filter, plan.Destination, order.Note, len(plan.Targets), now, now)
		isNew = added > 0
		if err != nil || !isNew {
			return err
		}
		if plan.Kind == Replay || plan.Kind == Rebuild {
			if err := refuseOverlap(q, order.ID, now); err != nil {
				return err
			}
		}
		return recordTargets(q, order.ID, plan.Targets, now)
	})
	return isNew, err
}

// refuseOverlap keeps two people from replaying the same payloads at once. A redelivery has the hook's lease for that.
func refuseOverlap(q sqldb.Querier, id string, now ledger.Time) error {
	actor, err := sqldb.First[string](q, `
		SELECT actor FROM hookmend_actions WHERE id <> ? AND kind IN (?, ?) AND ended_at = 0 AND alive_at > ? LIMIT 1`,
		id, Replay, Rebuild, now.Add(-abandonedAfter))
	if err == nil && actor != "" {
		return usage.Errorf("a replay by %s is still running, so nothing was done: wait for it or stop it under Actions", actor)
	}
	return err
}

func recordTargets(q sqldb.Querier, id string, targets []Target, now ledger.Time) error {
	type row struct {
		ActionID string `db:"action_id"`
		Target
	}
	for batch := range slices.Chunk(targets, sqldb.BatchSize) {
		rows := make([]row, len(batch))
		for i, target := range batch {
			rows[i] = row{ActionID: id, Target: target}
		}
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_action_targets (action_id, guid, hook_id, outbox_id) VALUES (:action_id, :guid, :hook_id, :outbox_id)`, rows)
		if err != nil {
			return err
		}
	}
	return q.Exec(`DELETE FROM hookmend_action_targets WHERE action_id IN (SELECT id FROM hookmend_actions WHERE started_at < ?)`,
		now.Add(-targetRetention))
}

func renew(ctx context.Context, l *ledger.Ledger, id string) (isToStop bool, err error) {
	return sqldb.First[bool](sqldb.Of(l).Single(ctx), `
		UPDATE hookmend_actions SET alive_at = ? WHERE id = ? RETURNING stopped_by <> ''`, ledger.Now(), id)
}

// countMissed counts the targets that an action which has done its work did not get through to their receiver.
func countMissed(ctx context.Context, l *ledger.Ledger, id string, plan Plan) (int, error) {
	if plan.Kind.NeedsDestination() {
		return 0, nil
	}
	arrived, isKnown, err := Arrived(ctx, l, Record{ID: id, Kind: plan.Kind, AliveAt: ledger.Now()})
	if err != nil || !isKnown {
		return 0, err
	}
	return len(plan.Targets) - arrived, nil
}

func recordEnd(ctx context.Context, l *ledger.Ledger, id string, plan Plan, changed int, failure error) error {
	missed, countErr := countMissed(ctx, l, id, plan)
	lines := view.ErrorLines(errors.Join(failure, countErr))
	for i, line := range lines {
		lines[i] = text.Redact(line)
	}
	message := text.Clip(strings.Join(slices.Compact(lines), "\n"), longestError)
	return sqldb.Of(l).Single(ctx).Exec(`UPDATE hookmend_actions SET ended_at = ?, changed = ?, missed = ?, error = ? WHERE id = ?`,
		ledger.Now(), changed, missed, message, id)
}
