package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

const (
	// actionAbandonedAfter is how long a running action may go without a sign of life.
	actionAbandonedAfter = 30 * time.Second
	// targetRetention is how long the list of an action's targets is kept. The action itself is kept for good.
	targetRetention = 90 * 24 * time.Hour
)

// ActionKind is what an action does.
type ActionKind string

// The kinds of action.
const (
	ActionRedeliver ActionKind = "redeliver" // reconcile --guid --retry-now
	ActionRepeat    ActionKind = "repeat"    // reconcile --guid --force, for one delivery that has arrived or is skipped
	ActionReplay    ActionKind = "replay"
	ActionRebuild   ActionKind = "rebuild" // replay --rebuilt
	ActionResend    ActionKind = "resend"
	ActionRetry     ActionKind = "retry" // outbox retry, for dead letters
	ActionDismiss   ActionKind = "dismiss"
	ActionUndo      ActionKind = "undo" // dismiss --undo
	ActionForget    ActionKind = "forget"
	ActionPause     ActionKind = "pause"
	ActionResume    ActionKind = "resume"
)

// NeedsDestination reports whether the action is about one destination of the outbox.
func (k ActionKind) NeedsDestination() bool {
	return k == ActionResend || k == ActionRetry || k == ActionPause || k == ActionResume
}

// IsReplay reports whether the action sends payloads straight to a receiver.
func (k ActionKind) IsReplay() bool { return k == ActionReplay || k == ActionRebuild }

// Action is something that a person has done in the console.
type Action struct {
	ID          string     `db:"id"`
	Kind        ActionKind `db:"kind"`
	Actor       string     `db:"actor"`
	Filter      string     `db:"filter"`
	Destination string     `db:"destination"`
	Note        string     `db:"note"`
	Targets     int        `db:"targets"`
	StartedAt   Time       `db:"started_at"`
	AliveAt     Time       `db:"alive_at"`
	StoppedBy   string     `db:"stopped_by"`
	EndedAt     Time       `db:"ended_at"`
	Changed     int        `db:"changed"`
	Missed      int        `db:"missed"` // the targets that had not got through when it ended; zero for the outbox's, which go later
	Error       string     `db:"error"`  // redacted; it can have several lines
}

// ActionState is how far an action has come.
type ActionState string

// The states of an action.
const (
	ActionRunning     ActionState = "running"
	ActionFinished    ActionState = "finished"
	ActionIncomplete  ActionState = "incomplete" // it had no error, but some targets did not get through
	ActionFailed      ActionState = "failed"
	ActionStopped     ActionState = "stopped"     // by a person
	ActionInterrupted ActionState = "interrupted" // its process died
)

// State says how far the action has come.
func (a Action) State() ActionState {
	switch {
	case a.EndedAt == 0 && Now().Sub(a.AliveAt) > actionAbandonedAfter:
		return ActionInterrupted
	case a.EndedAt == 0:
		return ActionRunning
	case a.Error == "" && a.Missed > 0:
		return ActionIncomplete
	case a.Error == "":
		return ActionFinished
	case a.StoppedBy != "":
		return ActionStopped
	}
	return ActionFailed
}

// ActionTarget is a delivery, a blind gap or an outbox row that an action touches.
type ActionTarget struct {
	ActionID string `db:"action_id"`
	GUID     string `db:"guid"`    // or the id of a blind gap
	HookID   int64  `db:"hook_id"` // the ledger's, or zero
	OutboxID int64  `db:"outbox_id"`

	// These describe it, and are not stored.
	Time       Time   `db:"-"`
	Event      string `db:"-"`
	Repository string `db:"-"`
}

const selectActions = `
	SELECT id, kind, actor, a.filter, destination, note, targets, started_at, alive_at, stopped_by, ended_at, changed, missed, error
	FROM hookmend_actions a `

// Action returns an action, or the zero Action.
func (l *Ledger) Action(ctx context.Context, id string) (Action, error) {
	return sqldb.First[Action](l.db.Read(ctx), selectActions+`WHERE id = ?`, id)
}

// Actions lists actions, newest first.
func (l *Ledger) Actions(ctx context.Context, skip, limit int) ([]Action, error) {
	return sqldb.All[Action](l.db.Read(ctx), selectActions+`ORDER BY started_at DESC, id LIMIT ? OFFSET ?`, limit, skip)
}

// ActionsOn lists the actions that touched an event, newest first.
func (l *Ledger) ActionsOn(ctx context.Context, guid string, limit int) ([]Action, error) {
	return sqldb.All[Action](l.db.Read(ctx), selectActions+`
		WHERE id IN (SELECT action_id FROM hookmend_action_targets WHERE guid = ?) ORDER BY started_at DESC LIMIT ?`, guid, limit)
}

// TargetsOfDismissal returns what an action dismissed. An action of another kind has none.
func (l *Ledger) TargetsOfDismissal(ctx context.Context, id string) ([]ActionTarget, error) {
	return sqldb.All[ActionTarget](l.db.Read(ctx), `
		SELECT guid, hook_id, outbox_id FROM hookmend_action_targets
		WHERE action_id = (SELECT id FROM hookmend_actions WHERE id = ? AND kind = ?) ORDER BY hook_id, guid`, id, ActionDismiss)
}

// CountArrived counts an action's targets that have got through by now, which can be after it has ended.
// isKnown is false for an action that sends nothing, and once its rows may have been pruned.
func (l *Ledger) CountArrived(ctx context.Context, a Action) (count int, isKnown bool, err error) {
	// Each + 0 and || '' keeps the planners from reading a whole backlog for every target.
	const ofTargets = `SELECT count(*) FROM hookmend_action_targets t WHERE action_id = ? AND EXISTS `
	q := l.db.Read(ctx)
	if Now().Sub(a.AliveAt) > 24*time.Hour {
		return 0, false, nil
	}
	switch a.Kind {
	case ActionRedeliver, ActionReplay:
		count, err = sqldb.First[int](q, ofTargets+`(
			SELECT 1 FROM hookmend_deliveries WHERE guid = t.guid AND hook_id + 0 = t.hook_id AND settled_at + 0 > 0)`, a.ID)
	case ActionRebuild:
		count, err = sqldb.First[int](q, ofTargets+`(
			SELECT 1 FROM hookmend_facts WHERE guid = t.guid AND hook_id = t.hook_id AND status || '' = ?)`, a.ID, FactRebuilt)
	case ActionRetry:
		count, err = sqldb.First[int](q, ofTargets+`(SELECT 1 FROM hookmend_outbox WHERE id = t.outbox_id AND state = 'sent')`, a.ID)
	case ActionResend:
		count, err = sqldb.First[int](q, ofTargets+`(
			SELECT 1 FROM hookmend_events e CROSS JOIN hookmend_outbox o
			WHERE e.guid = t.guid AND o.receipt_id = e.id AND o.receipt_id > 0
				AND o.destination || '' = ? AND o.state = 'sent' AND o.created_at >= ?)`, a.ID, a.Destination, a.StartedAt)
	default:
		return 0, false, nil
	}
	return count, true, err
}

// StartAction records an action with its targets. It returns false, and records nothing, if the action's ID has been used.
func (l *Ledger) StartAction(ctx context.Context, a Action, targets []ActionTarget) (isNew bool, err error) {
	targets = slices.Clone(targets)
	for i := range targets {
		targets[i].ActionID = a.ID
	}
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		added, err := q.Count(`
			INSERT INTO hookmend_actions (id, kind, actor, filter, destination, note, targets, started_at, alive_at)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`,
			a.ID, a.Kind, a.Actor, a.Filter, a.Destination, a.Note, len(targets), a.StartedAt, a.StartedAt)
		isNew = added > 0
		if err != nil || !isNew {
			return err
		}
		if err := refuseSecondReplay(q, a); err != nil {
			return err
		}
		for batch := range slices.Chunk(targets, sqldb.BatchSize) {
			err := sqldb.Insert(q, `
				INSERT INTO hookmend_action_targets (action_id, guid, hook_id, outbox_id) VALUES (:action_id, :guid, :hook_id, :outbox_id)`, batch)
			if err != nil {
				return err
			}
		}
		return q.Exec(`DELETE FROM hookmend_action_targets WHERE action_id IN (SELECT id FROM hookmend_actions WHERE started_at < ?)`,
			a.StartedAt.Add(-targetRetention))
	})
	return isNew, err
}

// refuseSecondReplay keeps two people from replaying the same payloads at once. A redelivery has the hook's lease for that.
func refuseSecondReplay(q sqldb.Querier, a Action) error {
	if !a.Kind.IsReplay() {
		return nil
	}
	actor, err := sqldb.First[string](q, `
		SELECT actor FROM hookmend_actions WHERE id <> ? AND kind IN (?, ?) AND ended_at = 0 AND alive_at > ? LIMIT 1`,
		a.ID, ActionReplay, ActionRebuild, a.StartedAt.Add(-actionAbandonedAfter))
	if err == nil && actor != "" {
		return usage.Errorf("a replay by %s is still running, so nothing was done: wait for it or stop it under Actions", actor)
	}
	return err
}

// RenewAction shows that an action is alive, and reports whether someone has asked it to stop.
func (l *Ledger) RenewAction(ctx context.Context, id string, now Time) (isToStop bool, err error) {
	return sqldb.First[bool](l.db.Single(ctx), `UPDATE hookmend_actions SET alive_at = ? WHERE id = ? RETURNING stopped_by <> ''`, now, id)
}

// StopAction asks the process that runs an action to stop it.
func (l *Ledger) StopAction(ctx context.Context, id, actor string) error {
	return l.db.Single(ctx).Exec(`UPDATE hookmend_actions SET stopped_by = ? WHERE id = ? AND ended_at = 0`, actor, id)
}

// EndAction records how an action ended.
func (l *Ledger) EndAction(ctx context.Context, a Action) error {
	return l.db.Single(ctx).Exec(`UPDATE hookmend_actions SET ended_at = ?, changed = ?, missed = ?, error = ? WHERE id = ?`,
		a.EndedAt, a.Changed, a.Missed, a.Error, a.ID)
}
