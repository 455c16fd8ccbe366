package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// LastRun is what is kept of the runs of reconcile.
type LastRun struct {
	EndedAt     Time `db:"ended_at"`
	SucceededAt Time `db:"succeeded_at"`
	QuotaLeft   int  `db:"quota_left"` // -1 where GitHub states none
}

// LastRun returns what the runs so far have recorded.
func (l *Ledger) LastRun(ctx context.Context) (LastRun, error) {
	return sqldb.First[LastRun](l.db.Read(ctx), `SELECT ended_at, succeeded_at, quota_left FROM hookmend_receivers WHERE name = ''`)
}

// RecordRun records the end of a run. With no SucceededAt, the time of the last success is kept.
func (l *Ledger) RecordRun(ctx context.Context, run LastRun) error {
	return l.db.Single(ctx).Exec(`
		UPDATE hookmend_receivers SET ended_at = ?, quota_left = ?, succeeded_at = COALESCE(NULLIF(CAST(? AS BIGINT), 0), succeeded_at) WHERE name = ''`,
		run.EndedAt, run.QuotaLeft, run.SucceededAt)
}

// ReceiverRun is the last run of a named receiver. Its times are zero until a run has ended, or succeeded.
type ReceiverRun struct {
	Name        string `db:"name"`
	ConfigFile  string `db:"config_file"`
	InFile      string `db:"in_file"` // see SharedFileWith
	EndedAt     Time   `db:"ended_at"`
	SucceededAt Time   `db:"succeeded_at"`
	AddedAt     Time   `db:"added_at"`
	ForgottenAt Time   `db:"forgotten_at"` // zero while it is wanted
}

// RecordReceiverRun records the end of a run of a named receiver.
// With no SucceededAt, the time of the last success is kept.
func (l *Ledger) RecordReceiverRun(ctx context.Context, receiverName string, run LastRun) error {
	return l.db.Exec(ctx, `
		INSERT INTO hookmend_receivers AS r (name, ended_at, succeeded_at) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE
		SET ended_at = excluded.ended_at, succeeded_at = COALESCE(NULLIF(excluded.succeeded_at, 0), r.succeeded_at)`,
		receiverName, run.EndedAt, run.SucceededAt)
}

// ReceiverRuns returns the last run of each named receiver, by name.
func (l *Ledger) ReceiverRuns(ctx context.Context) ([]ReceiverRun, error) {
	return sqldb.All[ReceiverRun](l.db.Read(ctx), `
		SELECT name, config_file, in_file, ended_at, succeeded_at, added_at, forgotten_at FROM hookmend_receivers WHERE name <> '' ORDER BY name`)
}

// InheritHooks moves hooks from a receiver to the one that has taken its place. If that leaves it none, it is forgotten.
func (l *Ledger) InheritHooks(ctx context.Context, from, to string, hookIDs []int64, now Time) error {
	err := l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := changeHooks(q, hookIDs, `receiver = ?, claimed_at = ?`, `receiver = ?`, to, now, from); err != nil {
			return err
		}
		return q.Exec(`
			UPDATE hookmend_receivers SET forgotten_at = ? WHERE name = ? AND forgotten_at = 0
				AND NOT EXISTS (SELECT 1 FROM hookmend_hooks WHERE receiver = ? AND forgotten_at = 0)`, now, from, from)
	})
	if err != nil {
		return err
	}
	return l.dropUnsentAlerts(ctx, from)
}

// Retire marks receivers and hooks as forgotten, and frees the hooks for any receiver. It deletes nothing of their history.
func (l *Ledger) Retire(ctx context.Context, receivers []string, hookIDs []int64, now Time) error {
	err := l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := changeHooks(q, hookIDs, `forgotten_at = ?, claimed_at = 0`, `forgotten_at = 0`, now); err != nil || len(receivers) == 0 {
			return err
		}
		return q.Exec(`UPDATE hookmend_receivers SET forgotten_at = ? WHERE forgotten_at = 0 AND name IN (?)`, now, receivers)
	})
	for _, name := range receivers {
		if err == nil {
			err = l.dropUnsentAlerts(ctx, name)
		}
	}
	return err
}

// dropUnsentAlerts deletes the messages that a receiver had left unsent when it was forgotten, since nobody will send them.
func (l *Ledger) dropUnsentAlerts(ctx context.Context, receiver string) error {
	return l.prune(ctx, l.deletingOutboxRows(ctx), `
		SELECT id FROM hookmend_outbox WHERE destination IN (?) AND state IN ('unsent', 'dead')
			AND created_at < (SELECT forgotten_at FROM hookmend_receivers WHERE name = ?)`, AlertChannels(receiver), receiver)
}

// RecordTokenExpiry keeps the end of the token that the passes over some hooks use.
func (l *Ledger) RecordTokenExpiry(ctx context.Context, hookIDs []int64, expiresAt Time) error {
	return changeHooks(l.db.Single(ctx), hookIDs, `token_expires_at = ?`, `token_expires_at <> ?`, expiresAt, expiresAt)
}

// changeHooks sets columns of those of the hooks that meet a condition. args are those of set, and then those of the condition.
func changeHooks(q sqldb.Querier, hookIDs []int64, set, condition string, args ...any) error {
	for batch := range slices.Chunk(slices.Sorted(slices.Values(hookIDs)), sqldb.BatchSize) {
		chosen := `SELECT id FROM hookmend_hooks WHERE ` + condition + ` AND id IN (?)` + inLockOrder(q)
		if err := q.Exec(`UPDATE hookmend_hooks SET `+set+` WHERE id IN (`+chosen+`)`, append(args, batch)...); err != nil {
			return err
		}
	}
	return nil
}

// How much of a run's error is kept.
const (
	mostErrorLines   = 5
	longestErrorLine = 400
)

// RunFailure is why a receiver's last run failed.
type RunFailure struct {
	Receiver string `db:"receiver"` // empty for the one that flags alone describe
	EndedAt  Time   `db:"ended_at"`
	Message  string `db:"message"` // redacted; it can have several lines
}

// RecordRunError keeps why a receiver's run failed. A nil cause removes the last one.
func (l *Ledger) RecordRunError(ctx context.Context, receiverName string, endedAt Time, cause error) error {
	db := l.db
	if cause == nil {
		return db.Exec(ctx, `UPDATE hookmend_receivers SET error = '', failed_at = 0 WHERE name = ? AND error <> ''`, receiverName)
	}
	lines := strings.Split(cause.Error(), "\n")
	lines = lines[:min(len(lines), mostErrorLines)]
	for i, line := range lines {
		lines[i] = text.Clip(text.Redact(line), longestErrorLine)
	}
	return db.Exec(ctx, `
		INSERT INTO hookmend_receivers (name, failed_at, error) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET failed_at = excluded.failed_at, error = excluded.error`,
		receiverName, endedAt, strings.Join(lines, "\n"))
}

// RunFailures returns what RecordRunError has kept, by receiver.
func (l *Ledger) RunFailures(ctx context.Context) (map[string]RunFailure, error) {
	rows, err := sqldb.All[RunFailure](l.db.Read(ctx), `SELECT name AS receiver, failed_at AS ended_at, error AS message FROM hookmend_receivers WHERE error <> ''`)
	if err != nil {
		return nil, err
	}
	byReceiver := map[string]RunFailure{}
	for _, row := range rows {
		byReceiver[row.Receiver] = row
	}
	return byReceiver, nil
}
