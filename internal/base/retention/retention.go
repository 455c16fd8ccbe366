// Package retention deletes what a ledger no longer needs. Times are the ledger's: milliseconds since 1970.
//
// It deletes in small transactions, so that other writers never wait long. It stops between them
// and not inside one, because a driver's error for an interrupted statement looks like any other.
package retention

import (
	"context"
	"errors"
	"slices"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// PruneHooks deletes these hooks' payloads of deliveries that settled before a time.
// It also deletes those of the hooks that went before then and have nothing left to tell: no delivery, and no open blind or unlogged gap.
func PruneHooks(ctx context.Context, db *sqldb.DB, hookIDs []int64, before int64) error {
	deletePayloads := Deleting(ctx, db,
		`DELETE FROM hookmend_payloads WHERE delivery_id IN (?)`,
		`UPDATE hookmend_deliveries SET saved = FALSE WHERE id IN (?)`)
	deleteHooks := Deleting(ctx, db,
		`DELETE FROM hookmend_blind_gaps WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_hook_receipts WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_hook_receivers WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_facts WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_audit_progress WHERE hook_id IN (?)`,
		`DELETE FROM hookmend_hooks WHERE id IN (?)`)
	for batch := range slices.Chunk(hookIDs, sqldb.BatchSize) {
		err := InBatches(ctx, db, deletePayloads, `
			SELECT delivery_id FROM hookmend_payloads
			WHERE (SELECT hook_id FROM hookmend_deliveries WHERE id = delivery_id AND settled_at BETWEEN 1 AND ?) IN (?)`, before, batch)
		if err != nil {
			return err
		}
		err = InBatches(ctx, db, deleteHooks, `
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

// DeletingEvents returns a function that deletes a batch of received events, with the markers of those that were rebuilt.
func DeletingEvents(ctx context.Context, db *sqldb.DB) func(ids []int64) error {
	const deleteEvents = `DELETE FROM hookmend_events WHERE id IN (?)`
	return func(ids []int64) error {
		err := Deleting(ctx, db, `DELETE FROM hookmend_rebuilt_events WHERE event_id IN (?)`, deleteEvents)(ids)
		if errors.Is(err, sqldb.ErrNewTable) {
			return Deleting(ctx, db, deleteEvents)(ids)
		}
		return err
	}
}

const sentBefore = `
	SELECT o.id FROM hookmend_tries t JOIN hookmend_outbox o ON o.id = t.outbox_id
	WHERE t.at < ? AND t.code BETWEEN 200 AND 299 AND o.state = 'sent'`

// OutboxDeletions returns the statements that delete outbox rows with their tries. Each takes the rows' ids.
func OutboxDeletions() []string {
	return []string{`DELETE FROM hookmend_tries WHERE outbox_id IN (?)`, `DELETE FROM hookmend_outbox WHERE id IN (?)`}
}

func deletingOutboxRows(ctx context.Context, db *sqldb.DB) func(ids []int64) error {
	return Deleting(ctx, db, OutboxDeletions()...)
}

// PruneOutbox deletes every row that was sent or skipped before a time, with its tries.
func PruneOutbox(ctx context.Context, db *sqldb.DB, before int64) error {
	deleteSkipped := Deleting(ctx, db, append(OutboxDeletions(), `DELETE FROM hookmend_outbox_skips WHERE outbox_id IN (?)`)...)
	err := InBatches(ctx, db, deleteSkipped, `SELECT outbox_id FROM hookmend_outbox_skips WHERE at < ?`, before)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return err
	}
	return InBatches(ctx, db, deletingOutboxRows(ctx, db), sentBefore, before)
}

// PruneAlertMessages deletes the alert messages that a receiver's runs sent before a time.
// Runs without a named receiver share their channels with serve, whose messages about dead letters they leave.
func PruneAlertMessages(ctx context.Context, db *sqldb.DB, receiver string, before int64) error {
	query := sentBefore + ` AND o.destination IN (?)`
	if receiver == "" {
		query += ` AND o.event <> 'alert.dead_letters'`
	}
	return InBatches(ctx, db, deletingOutboxRows(ctx, db), query, before, channel.Names(receiver))
}

// PruneListings deletes the listings that no run has checked since a time.
func PruneListings(ctx context.Context, db *sqldb.DB, before int64) error {
	return db.Single(context.WithoutCancel(ctx)).Exec(`DELETE FROM hookmend_listings WHERE checked_at < ?`, before)
}

// PruneReceivers forgets the named receivers, other than running, that have neither run nor read a hook since a time.
// Their alerts and messages go too, since nobody has their channels any more. Their hooks stay, and belong to no receiver.
func PruneReceivers(ctx context.Context, db *sqldb.DB, running string, before int64) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	names, err := sqldb.All[string](db.Read(uncancelledCtx), `
		SELECT name FROM hookmend_receivers r WHERE name <> ? AND added_at < ? AND ended_at < ?
			AND NOT EXISTS (SELECT 1 FROM hookmend_hook_receivers WHERE receiver = r.name AND read_at >= ?)`, running, before, before, before)
	if err != nil {
		return err
	}
	for _, name := range names {
		err := InBatches(ctx, db, deletingOutboxRows(ctx, db), `SELECT id FROM hookmend_outbox WHERE destination IN (?)`, channel.Names(name))
		if err != nil {
			return err
		}
		err = db.Write(uncancelledCtx, func(q sqldb.Querier) error { return deleteReceiver(q, name) })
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
			SELECT 'hook ' || id FROM hookmend_hooks WHERE id NOT IN (SELECT hook_id FROM hookmend_hook_receivers WHERE receiver = ?))`,
		channel.AlertOwner(name), name)
	if err != nil {
		return err
	}
	if err := q.Exec(`DELETE FROM hookmend_hook_receivers WHERE receiver = ?`, name); err != nil {
		return err
	}
	if err := q.Exec(`DELETE FROM hookmend_run_errors WHERE receiver = ?`, name); err != nil {
		return err
	}
	return q.Exec(`DELETE FROM hookmend_receivers WHERE name = ?`, name)
}

// InBatches removes the ids that a query selects, a batch at a time, until it selects none.
func InBatches(ctx context.Context, db *sqldb.DB, remove func(ids []int64) error, query string, args ...any) error {
	for ctx.Err() == nil {
		ids, err := sqldb.All[int64](db.Read(context.WithoutCancel(ctx)), query+` LIMIT ?`, append(args, sqldb.BatchSize)...)
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := remove(ids); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Deleting returns a function that runs each statement on a batch of ids, all in one transaction.
func Deleting(ctx context.Context, db *sqldb.DB, statements ...string) func(ids []int64) error {
	return func(ids []int64) error {
		return db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error { return q.ExecEach(ids, statements...) })
	}
}
