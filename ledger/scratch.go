package ledger

import (
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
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
	db, err := sqldb.CreateThrowaway(ctx, filepath.Join(folder, "ledger.db"))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	s := &Scratch{Ledger: &Ledger{db: db}, origin: l, folder: folder}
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
		copyRows(ctx, s, insertReceivers, `SELECT name, config_file FROM hookmend_receivers WHERE name <> ''`),
		copyRows(ctx, s, insertBlindGaps, `SELECT `+blindGapColumns+` FROM hookmend_blind_gaps`),
		copyRows(ctx, s, insertListings, `SELECT `+listingColumns+` FROM hookmend_listings`))
}

// CopyDeliveries copies a hook's unsettled deliveries and those that settled at or after from.
// Of the other settled ones, it copies only the few that a decision can rest on.
func (s *Scratch) CopyDeliveries(ctx context.Context, hookID int64, from Time) error {
	if err := copyRows(ctx, s, putMarks, `SELECT `+markColumns+` FROM hookmend_marks WHERE recipient = ?`, HookRecipient(hookID)); err != nil {
		return err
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
	// The last part finds the last to settle before each redelivery of an unsettled one, which tells a poison delivery from an outage.
	landmarks, err := sqldb.All[Delivery](s.origin.db.Read(ctx), `
		SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE settled_at > 0 AND id IN (
			SELECT (SELECT id `+lastSettledOfHook+`) FROM hookmend_hooks h WHERE h.id = ?
			UNION SELECT (SELECT id `+frontOfHook+`) FROM hookmend_hooks h WHERE h.id = ?
			UNION SELECT (SELECT id `+frontOfJobs+`) FROM hookmend_hooks h WHERE h.id = ?
			UNION SELECT (SELECT id FROM hookmend_deliveries WHERE hook_id = d.hook_id AND settled_at <= a.at ORDER BY settled_at DESC LIMIT 1)
			FROM hookmend_deliveries d JOIN hookmend_attempts a ON a.delivery_id = d.id
			WHERE d.hook_id = ? AND d.settled_at = 0 AND d.redeliveries > 0 AND a.redelivery)`, hookID, hookID, hookID, hookID)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(landmarks, sqldb.BatchSize) {
		if err := s.copyBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// CopyArrivals copies what has arrived by a hook since a delivery, in its thread, as far as a judgement of its staleness can need that.
func (s *Scratch) CopyArrivals(ctx context.Context, hookID int64, d Delivery) error {
	const mostIfSentInDoubt = 2000
	limit := math.MaxInt32
	if !subject.CanUndoWork(d.Event) {
		limit = mostIfSentInDoubt
	}
	const since = `SELECT ` + deliveryColumns + arrivedInThread + ` AND first_at >= ? ORDER BY first_at `
	q, from := s.origin.db.Read(ctx), mayPrecede(d.FirstAt)
	unmarked, err := sqldb.All[Delivery](q, since+`LIMIT ?`, hookID, d.RepositoryID, d.Event, false, from, limit)
	if err != nil {
		return err
	}
	linking, err := sqldb.All[Delivery](q, since+`DESC LIMIT ?`, hookID, d.RepositoryID, d.Event, true, from, subject.MostLinks)
	for batch := range slices.Chunk(append(unmarked, linking...), sqldb.BatchSize) {
		if err := s.copyBatch(ctx, batch); err != nil {
			return err
		}
	}
	return err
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
	entries, err := s.origin.IndexEntries(ctx, GUIDsOf(batch))
	if err != nil {
		return err
	}
	return s.db.Write(ctx, func(q sqldb.Querier) error {
		if err := putIndexEntries(q, slices.Collect(maps.Values(entries))...); err != nil {
			return err
		}
		for some := range slices.Chunk(batch, rowsPerInsert) {
			if err := insertWithHistories(q, some, histories); err != nil {
				return err
			}
		}
		return nil
	})
}

// rowsPerInsert keeps a statement well under SQLite's limit on parameters.
const rowsPerInsert = 100

// insertWithHistories gives the deliveries new ids, since the copy may have used the old ones for another hook.
func insertWithHistories(q sqldb.Querier, deliveries []Delivery, histories map[int64]History) error {
	inserted, err := sqldb.InsertReturning[Delivery](q, `
		INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read, last_at, ok_at,
			redeliveries, cause, missing, settled_at, proof, reopened_at, requests, refusals, requested_at, gap, gap_at, dismissed_at, note, saved,
			superseded_by, withheld_at, catch_up, doubt, unreadable_since, marked, state)
		VALUES (:hook_id, :guid, :event, :action, :repository_id, :attempt_id, :first_id, :first_at, :first_read, :last_at, :ok_at,
			:redeliveries, :cause, :missing, :settled_at, :proof, :reopened_at, :requests, :refusals, :requested_at, :gap, :gap_at, :dismissed_at, :note, :saved,
			:superseded_by, :withheld_at, :catch_up, :doubt, :unreadable_since, :marked, :state)
		ON CONFLICT DO NOTHING RETURNING id, guid`, deliveries)
	if err != nil {
		return err
	}
	var copied History
	for _, d := range inserted {
		i := slices.IndexFunc(deliveries, func(original Delivery) bool { return original.GUID == d.GUID })
		history := histories[deliveries[i].ID]
		for _, attempt := range history.Attempts {
			attempt.DeliveryID = d.ID
			copied.Attempts = append(copied.Attempts, attempt)
		}
		for _, request := range history.Requests {
			request.DeliveryID = d.ID
			copied.Requests = append(copied.Requests, request)
		}
	}
	return errors.Join(insertAll(q, insertAttempts, copied.Attempts), insertAll(q, insertRequests, copied.Requests))
}

func insertRequests(q sqldb.Querier, requests []Request) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message)
		VALUES (:delivery_id, :at, :redeliveries, :answer, :message)`, requests)
}

// receiverFile is the part of a row of hookmend_receivers that a pass reads.
type receiverFile struct {
	Name       string `db:"name"`
	ConfigFile string `db:"config_file"`
}

func insertReceivers(q sqldb.Querier, rows []receiverFile) error {
	return sqldb.Insert(q, `INSERT INTO hookmend_receivers (name, config_file) VALUES (:name, :config_file)`, rows)
}

func insertWholeHooks(q sqldb.Querier, hooks []Hook) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_hooks (`+hookColumns+`)
		VALUES (:id, :api, :kind, :github_id, :name, :url, :content_type, :found_by, :policy, :reading, :read_at, :passed_at,
			:trouble, :trouble_detail, :trouble_since, :gone_at, :proven_receipts, :pruned_before, :recovered,
			:receiver, :claimed_at, :forgotten_at, :receipts_source, :receipts_used_at, :unchecked_success_at, :url_changed_at, :outdated_states, :token_expires_at)`, hooks)
}

func copyRows[T any](ctx context.Context, s *Scratch, store func(sqldb.Querier, []T) error, query string, args ...any) error {
	rows, err := sqldb.All[T](s.origin.db.Read(ctx), query, args...)
	if err != nil {
		return err
	}
	return insertAll(s.db.Single(ctx), store, rows)
}

func insertAll[T any](q sqldb.Querier, insert func(sqldb.Querier, []T) error, rows []T) error {
	for some := range slices.Chunk(rows, rowsPerInsert) {
		if err := insert(q, some); err != nil {
			return err
		}
	}
	return nil
}
