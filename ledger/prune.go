package ledger

import (
	"context"
	"slices"
)

// Pruning deletes in small transactions, so that other writers never wait long.

// Forget deletes finished deliveries whose last attempt is older than before, with all that hangs on them.
// The hook remembers the time, so that rows which GitHub still lists are not taken for new ones.
func (l *Ledger) Forget(ctx context.Context, hookID int64, ids []int64, before Time) error {
	for batch := range slices.Chunk(ids, batchSize) {
		err := l.write(ctx, func(q querier) error {
			if err := q.exec(`UPDATE hookmend_hooks SET pruned_before = ? WHERE id = ? AND pruned_before < ?`, before, hookID, before); err != nil {
				return err
			}
			return execEach(q, batch,
				`DELETE FROM hookmend_attempts WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_requests WHERE delivery_id IN (?)`,
				`DELETE FROM hookmend_payloads WHERE delivery_id IN (?)`,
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

// Prune deletes what finished before a time and belongs to no pass: payloads of settled deliveries,
// sent outbox rows, listings that nobody asks for, and hooks that are gone and have nothing left to tell.
func (l *Ledger) Prune(ctx context.Context, before Time) error {
	err := l.prune(ctx, l.deleting(ctx,
		`DELETE FROM hookmend_payloads WHERE delivery_id IN (?)`,
		`UPDATE hookmend_deliveries SET saved = FALSE WHERE id IN (?)`), `
		SELECT delivery_id FROM hookmend_payloads
		WHERE (SELECT settled_at FROM hookmend_deliveries WHERE id = delivery_id) BETWEEN 1 AND ?`, before)
	if err != nil {
		return err
	}
	if err := l.PruneOutbox(ctx, before); err != nil {
		return err
	}
	err = l.prune(ctx, l.deleting(ctx,
		`DELETE FROM hookmend_blind_gaps WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_hooks WHERE id IN (?)`), `
		SELECT id FROM hookmend_hooks h WHERE trouble = ? AND trouble_since < ?
			AND NOT EXISTS (SELECT 1 FROM hookmend_deliveries WHERE hook_id = h.id)
			AND NOT EXISTS (SELECT 1 FROM hookmend_blind_gaps WHERE hook_id = h.id AND dismissed_at = 0
				AND NOT EXISTS (SELECT 1 FROM hookmend_dismissals WHERE before_at >= to_at))`, Gone, before)
	if err != nil {
		return err
	}
	return l.single(ctx).exec(`DELETE FROM hookmend_listings WHERE checked_at < ?`, before)
}

// PruneOutbox deletes the rows that were sent before a time, with their tries.
func (l *Ledger) PruneOutbox(ctx context.Context, before Time) error {
	return l.prune(ctx, l.deleting(ctx, deleteOutboxRows...), `
		SELECT o.id FROM hookmend_tries t JOIN hookmend_outbox o ON o.id = t.outbox_id
		WHERE t.at < ? AND t.code BETWEEN 200 AND 299 AND o.state = 'sent'`, before)
}

// prune removes what a query selects, a batch at a time, until it selects nothing.
func (l *Ledger) prune(ctx context.Context, remove func(ids []int64) error, query string, args ...any) error {
	for {
		ids, err := all[int64](l.read(ctx), query+` LIMIT ?`, append(args, batchSize)...)
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := remove(ids); err != nil {
			return err
		}
	}
}

func (l *Ledger) deleting(ctx context.Context, statements ...string) func(ids []int64) error {
	return func(ids []int64) error {
		return l.write(ctx, func(q querier) error { return execEach(q, ids, statements...) })
	}
}

func execEach(q querier, ids []int64, statements ...string) error {
	for _, statement := range statements {
		if err := q.exec(statement, ids); err != nil {
			return err
		}
	}
	return nil
}
