package ledger

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/base/retention"
	"github.com/hookmend/hookmend/internal/base/sqldb"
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
			return q.ExecEach(batch,
				`DELETE FROM hookmend_attempts WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_requests WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_payloads WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_responses WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_deliveries WHERE id IN (?)`)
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

// Prune deletes what finished before a time and belongs to no pass, whoever's it is: payloads of settled deliveries,
// sent outbox rows, listings that nobody asks for, and hooks that are gone and have nothing left to tell.
// A run of the reconciler prunes only what is its own, and does not call this.
func (l *Ledger) Prune(ctx context.Context, before Time) error {
	hookIDs, err := sqldb.All[int64](l.db.Read(context.WithoutCancel(ctx)), `SELECT id FROM hookmend_hooks`)
	if err != nil {
		return err
	}
	if err := retention.PruneHooks(ctx, l.db, hookIDs, int64(before)); err != nil {
		return err
	}
	if err := l.PruneOutbox(ctx, before); err != nil {
		return err
	}
	return retention.PruneListings(ctx, l.db, int64(before))
}

// PruneOutbox deletes the rows that were sent before a time, with their tries.
func (l *Ledger) PruneOutbox(ctx context.Context, before Time) error {
	return retention.PruneOutbox(ctx, l.db, int64(before))
}

func (l *Ledger) prune(ctx context.Context, remove func(ids []int64) error, query string, args ...any) error {
	return retention.InBatches(ctx, l.db, remove, query, args...)
}

func (l *Ledger) deleting(ctx context.Context, statements ...string) func(ids []int64) error {
	return retention.Deleting(ctx, l.db, statements...)
}
