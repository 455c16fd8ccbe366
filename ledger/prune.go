package ledger

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Forget deletes finished deliveries whose last attempt is older than before, with all that hangs on them.
// The hook remembers the time, so that rows which GitHub still lists are not taken for new ones.
func (l *Ledger) Forget(ctx context.Context, hookID int64, ids []int64, before Time) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err := l.db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error {
			if err := q.Exec(`UPDATE hookmend_hooks SET pruned_before = ? WHERE id = ? AND pruned_before < ?`, before, hookID, before); err != nil {
				return err
			}
			if err := lockDeliveries(q, `id IN (?)`, batch); err != nil {
				return err
			}
			err := q.ExecEach(batch,
				`DELETE FROM hookmend_attempts WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_requests WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_payloads WHERE delivery_id IN (?)`)
			if err != nil {
				return err
			}
			return deleteWithSubjects(q, "hookmend_deliveries", batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// PruneSettled forgets the deliveries of a hook that settled before a time.
func (l *Ledger) PruneSettled(ctx context.Context, hookID int64, before Time) error {
	return l.prune(ctx, func(ids []int64) error { return l.Forget(ctx, hookID, ids, before) }, `
		SELECT id FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > 0 AND settled_at < ? AND last_at < ? ORDER BY settled_at`,
		hookID, before, before)
}

// PruneHooks deletes these hooks' payloads of deliveries that settled before a time.
// It also deletes those of the hooks that went before then and have nothing left to tell: no delivery, and no open blind or unlogged gap.
func (l *Ledger) PruneHooks(ctx context.Context, hookIDs []int64, before Time) error {
	deleteHooks := l.deleting(ctx,
		`DELETE FROM hookmend_blind_gaps WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_facts WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_marks WHERE recipient IN (SELECT 'hook ' || id FROM hookmend_hooks WHERE id IN (?))`,
		`DELETE FROM hookmend_audit_progress WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_hooks WHERE id IN (?)`)
	for batch := range slices.Chunk(hookIDs, sqldb.BatchSize) {
		err := l.prune(ctx, l.deletingPayloads(ctx), `
			SELECT delivery_id FROM hookmend_payloads
			WHERE (SELECT hook_id FROM hookmend_deliveries WHERE id = delivery_id AND settled_at BETWEEN 1 AND ?) IN (?)`, before, batch)
		if err != nil {
			return err
		}
		err = l.prune(ctx, deleteHooks, `
			SELECT id FROM hookmend_hooks h WHERE id IN (?) AND trouble = 'gone' AND trouble_since < ?
				AND NOT EXISTS (SELECT 1 FROM hookmend_deliveries WHERE hook_id = h.id)
				AND NOT EXISTS (SELECT 1 FROM hookmend_blind_gaps WHERE hook_id = h.id AND dismissed_at = 0
					AND NOT EXISTS (SELECT 1 FROM hookmend_dismissals WHERE before_at >= to_at))
				AND NOT EXISTS (SELECT 1 FROM hookmend_facts WHERE hook_id = h.id AND status = 'missing' AND dismissed_at = 0
					AND NOT EXISTS (SELECT 1 FROM hookmend_dismissals WHERE before_at > happened_at))`, batch, before)
		if err != nil {
			return err
		}
	}
	return nil
}

// PruneListings deletes the listings that no run has checked since a time.
func (l *Ledger) PruneListings(ctx context.Context, before Time) error {
	return l.db.Single(context.WithoutCancel(ctx)).Exec(`DELETE FROM hookmend_listings WHERE checked_at < ?`, before)
}

// PruneReceivers deletes the named receivers that were forgotten before a time.
// Their alerts and messages go too, since nobody has their channels any more. Their hooks stay, and belong to no receiver.
func (l *Ledger) PruneReceivers(ctx context.Context, before Time) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	names, err := sqldb.All[string](l.db.Read(uncancelledCtx), `SELECT name FROM hookmend_receivers WHERE forgotten_at BETWEEN 1 AND ?`, before)
	if err != nil {
		return err
	}
	for _, name := range names {
		err := l.prune(ctx, l.deletingOutboxRows(ctx), `SELECT id FROM hookmend_outbox WHERE destination IN (?)`, AlertChannels(name))
		if err != nil {
			return err
		}
		err = l.db.Write(uncancelledCtx, func(q sqldb.Querier) error { return deleteReceiver(q, name) })
		if err != nil {
			return err
		}
	}
	return nil
}

func deleteReceiver(q sqldb.Querier, name string) error {
	// An alert about a hook that somebody else has taken is left for them to adopt.
	err := q.Exec(`
		DELETE FROM hookmend_alerts WHERE seen_with = ? AND subject NOT IN (
			SELECT 'hook ' || id FROM hookmend_hooks WHERE receiver <> ?)`,
		AlertOwner(name), name)
	if err != nil {
		return err
	}
	if err := q.Exec(`UPDATE hookmend_hooks SET receiver = '', claimed_at = 0 WHERE receiver = ?`, name); err != nil {
		return err
	}
	return q.Exec(`DELETE FROM hookmend_receivers WHERE name = ?`, name)
}

// prune removes the ids that a query selects, a batch at a time, until it selects none.
func (l *Ledger) prune(ctx context.Context, remove func(ids []int64) error, query string, args ...any) error {
	for ctx.Err() == nil {
		ids, err := sqldb.All[int64](l.db.Read(context.WithoutCancel(ctx)), query+` LIMIT ?`, append(args, sqldb.BatchSize)...)
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := remove(ids); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// deleting returns a function that runs each statement on a batch of ids, all in one transaction.
func (l *Ledger) deleting(ctx context.Context, statements ...string) func(ids []int64) error {
	return func(ids []int64) error {
		return l.db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error { return q.ExecEach(ids, statements...) })
	}
}
