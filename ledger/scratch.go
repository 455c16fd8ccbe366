package ledger

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
)

// Scratch is a throwaway copy of a ledger. A dry run works on one, and so cannot change a later decision.
type Scratch struct {
	*Ledger
	origin *Ledger
	folder string
}

// Scratch copies the ledger's hooks, listings and dismissals. Deliveries follow with CopyDeliveries.
func (l *Ledger) Scratch(ctx context.Context) (*Scratch, error) {
	folder, err := os.MkdirTemp("", "hookmend-dry-run-")
	if err != nil {
		return nil, err
	}
	copied, err := Open(ctx, filepath.Join(folder, "ledger.db"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	s := &Scratch{Ledger: copied, origin: l, folder: folder}
	if err := s.copyHooks(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close deletes the copy.
func (s *Scratch) Close() error { return errors.Join(s.Ledger.Close(), os.RemoveAll(s.folder)) }

func (s *Scratch) copyHooks(ctx context.Context) error {
	dismissal, err := s.origin.DismissedBefore(ctx)
	if err != nil {
		return err
	}
	return errors.Join(
		s.Dismiss(ctx, dismissal, dismissal.Before),
		copyRows(ctx, s, insertWholeHooks, `SELECT `+hookColumns+` FROM hookmend_hooks`),
		copyRows(ctx, s, insertBlindGaps, `SELECT * FROM hookmend_blind_gaps`),
		copyRows(ctx, s, insertListings, `SELECT * FROM hookmend_listings`))
}

// CopyDeliveries copies a hook's unsettled deliveries, and those that settled after from or after the oldest unsettled one.
func (s *Scratch) CopyDeliveries(ctx context.Context, hookID int64, from Time) error {
	oldest, err := first[Time](s.origin.read(ctx),
		`SELECT first_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at = 0 ORDER BY first_at LIMIT 1`, hookID)
	if err != nil {
		return err
	} else if oldest > 0 {
		from = min(from, oldest)
	}
	for _, batches := range []iter.Seq2[[]Delivery, error]{s.origin.Unsettled(ctx, hookID), s.origin.Settled(ctx, hookID, from)} {
		for batch, err := range batches {
			if err != nil {
				return err
			}
			if err := s.copyBatch(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// CopyNamed copies those of a page's worth of a hook's deliveries that the copy lacks.
func (s *Scratch) CopyNamed(ctx context.Context, hookID int64, guids []string) error {
	named, err := s.origin.HookDeliveries(ctx, hookID, guids)
	if len(named) == 0 {
		return err
	}
	return s.copyBatch(ctx, named)
}

func (s *Scratch) copyBatch(ctx context.Context, batch []Delivery) error {
	histories, err := s.origin.Histories(ctx, batch)
	if err != nil {
		return err
	}
	return s.write(ctx, func(q querier) error {
		for _, d := range batch {
			if err := insertWithHistory(q, d, histories[d.ID]); err != nil {
				return err
			}
		}
		return nil
	})
}

// insertWithHistory gives the delivery a new id, since the copy may have used the old one for another hook.
func insertWithHistory(q querier, d Delivery, h History) error {
	ids, err := insertReturning[int64](q, `
		INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read, last_at, ok_at,
			redeliveries, cause, missing, settled_at, settled_by, reopened_at, requests, refusals, requested_at, gap, gap_at, dismissed_at, note, saved)
		VALUES (:hook_id, :guid, :event, :action, :repository_id, :attempt_id, :first_id, :first_at, :first_read, :last_at, :ok_at,
			:redeliveries, :cause, :missing, :settled_at, :settled_by, :reopened_at, :requests, :refusals, :requested_at, :gap, :gap_at, :dismissed_at, :note, :saved)
		ON CONFLICT DO NOTHING RETURNING id`, []Delivery{d})
	if len(ids) == 0 {
		return err
	}
	for i := range h.Attempts {
		h.Attempts[i].DeliveryID = ids[0]
	}
	for i := range h.Requests {
		h.Requests[i].DeliveryID = ids[0]
	}
	return errors.Join(insertAttempts(q, h.Attempts), insert(q, `
		INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message)
		VALUES (:delivery_id, :at, :redeliveries, :answer, :message)`, h.Requests))
}

func insertWholeHooks(q querier, hooks []Hook) error {
	return insert(q, `
		INSERT INTO hookmend_hooks (`+hookColumns+`)
		VALUES (:id, :api, :kind, :github_id, :name, :url, :content_type, :found_by, :policy, :reading, :read_at, :passed_at,
			:trouble, :trouble_detail, :trouble_since, :gone_at, :proven_receipts, :pruned_before, :recovered)`, hooks)
}

func copyRows[T any](ctx context.Context, s *Scratch, store func(querier, []T) error, query string) error {
	rows, err := all[T](s.origin.read(ctx), query)
	for batch := range slices.Chunk(rows, 100) {
		err = errors.Join(err, store(s.single(ctx), batch))
	}
	return err
}
