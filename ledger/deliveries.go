package ledger

import (
	"context"
	"iter"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// Proof is what settled a delivery.
type Proof string

// The things that settle a delivery.
const (
	ByLog     Proof = "log"     // a 2xx attempt, with receipts not checked
	ByReceipt Proof = "receipt" // the receiver holds it
	ByReplay  Proof = "replay"  // a 2xx answer to a replay
)

// Delivery is one event for one hook, with a digest of its attempts and requests.
type Delivery struct {
	ID           int64  `db:"id"`
	HookID       int64  `db:"hook_id"`
	GUID         string `db:"guid"` // lower case
	Event        string `db:"event"`
	Action       string `db:"action"`
	RepositoryID int64  `db:"repository_id"`

	AttemptID    int64  `db:"attempt_id"` // of the newest attempt
	FirstID      int64  `db:"first_id"`   // of the first attempt; it orders deliveries that share a second
	FirstAt      Time   `db:"first_at"`
	FirstRead    bool   `db:"first_read"` // false while only redeliveries have been read
	LastAt       Time   `db:"last_at"`
	OKAt         Time   `db:"ok_at"` // of the newest 2xx attempt
	Redeliveries int    `db:"redeliveries"`
	Cause        string `db:"cause"`   // what first went wrong, if anything did
	Missing      bool   `db:"missing"` // the newest 2xx attempt left no receipt
	SettledAt    Time   `db:"settled_at"`
	SettledBy    Proof  `db:"proof"`
	ReopenedAt   Time   `db:"reopened_at"` // attempts up to here belong to a settlement that a lost receipt undid

	Requests    int  `db:"requests"`
	Refusals    int  `db:"refusals"`
	RequestedAt Time `db:"requested_at"`

	Gap         GapKind `db:"gap"`
	GapAt       Time    `db:"gap_at"`
	DismissedAt Time    `db:"dismissed_at"`
	Note        string  `db:"note"`

	Saved       bool `db:"saved"` // its payload is in the ledger
	RescueTries int  `db:"rescue_tries"`
	RescueAt    Time `db:"rescue_at"`
}

// Name is the event with its action, as filters write it.
func (d Delivery) Name() string {
	if d.Action == "" {
		return d.Event
	}
	return d.Event + "." + d.Action
}

// Recovered reports whether the delivery settled after a request of ours.
func (d Delivery) Recovered() bool { return d.SettledAt > 0 && d.Requests > d.Refusals }

const deliveryColumns = `id, hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
	last_at, ok_at, redeliveries, cause, missing, settled_at, proof, reopened_at, requests, refusals, requested_at,
	gap, gap_at, dismissed_at, note, saved, rescue_tries, rescue_at`

// Deliveries returns the deliveries with these GUIDs, of every hook.
func (l *Ledger) Deliveries(ctx context.Context, guids []string) ([]Delivery, error) {
	return sqldb.AllIn[Delivery](l.db.Read(ctx), `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE guid IN (?)`, guids)
}

// HookDeliveries returns one hook's deliveries among a page's worth of GUIDs.
func (l *Ledger) HookDeliveries(ctx context.Context, hookID int64, guids []string) ([]Delivery, error) {
	if len(guids) == 0 {
		return nil, nil
	}
	// The + 0 keeps both planners off the indexes that start with the hook, whatever their statistics say.
	return sqldb.All[Delivery](l.db.Read(ctx), `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE guid IN (?) AND hook_id + 0 = ?`, guids, hookID)
}

// Unsettled yields a hook's unsettled deliveries in batches, oldest first.
func (l *Ledger) Unsettled(ctx context.Context, hookID int64) iter.Seq2[[]Delivery, error] {
	return inBatches(func(last Delivery) ([]Delivery, error) {
		// With settled_at = 0, PostgreSQL could use hookmend_deliveries_shape, and on statistics from before
		// an outage it would take that index to be empty. Each batch would then read and sort the whole backlog.
		return sqldb.All[Delivery](l.db.Read(ctx), `
			SELECT `+deliveryColumns+` FROM hookmend_deliveries
			WHERE hook_id = ? AND (settled_at, first_at, first_id) > (0, ?, ?) AND settled_at <= 0
			ORDER BY settled_at, first_at, first_id LIMIT ?`, hookID, last.FirstAt, last.FirstID, sqldb.BatchSize)
	})
}

// Settled yields in batches the deliveries of a hook that settled at or after a time.
func (l *Ledger) Settled(ctx context.Context, hookID int64, from Time) iter.Seq2[[]Delivery, error] {
	return inBatches(func(last Delivery) ([]Delivery, error) {
		return sqldb.All[Delivery](l.db.Read(ctx), `
			SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE hook_id = ? AND (settled_at, first_at, first_id) > (?, ?, ?)
			ORDER BY settled_at, first_at, first_id LIMIT ?`, hookID, max(last.SettledAt, from, 1), last.FirstAt, last.FirstID, sqldb.BatchSize)
	})
}

// inBatches holds no connection between batches, so the caller may use the ledger meanwhile.
func inBatches[T any](after func(last T) ([]T, error)) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		var last T
		for {
			batch, err := after(last)
			if err != nil {
				yield(nil, err)
			}
			if err != nil || len(batch) == 0 {
				return
			}
			last = batch[len(batch)-1]
			if !yield(batch, nil) || len(batch) < sqldb.BatchSize {
				return
			}
		}
	}
}

// LastSettled is when a hook last settled a delivery, by log time.
func (l *Ledger) LastSettled(ctx context.Context, hookID int64) (Time, error) {
	return sqldb.First[Time](l.db.Read(ctx), `SELECT settled_at FROM hookmend_deliveries WHERE hook_id = ? ORDER BY settled_at DESC LIMIT 1`, hookID)
}

// Succeeded returns up to limit of a hook's deliveries that have a 2xx attempt, the last to settle first.
func (l *Ledger) Succeeded(ctx context.Context, hookID int64, limit int) ([]Delivery, error) {
	return sqldb.All[Delivery](l.db.Read(ctx), `
		SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE hook_id = ? AND ok_at > 0
		ORDER BY settled_at DESC, first_at DESC LIMIT ?`, hookID, limit)
}

// Reopen unsettles deliveries whose receipts have been lost. Their requests start again from none.
func (l *Ledger) Reopen(ctx context.Context, lease Lease, ids []int64, cause string) error {
	if len(ids) == 0 {
		return nil
	}
	return l.writeUnder(ctx, lease, func(q sqldb.Querier) error {
		err := q.Exec(`
			UPDATE hookmend_deliveries
			SET reopened_at = last_at, settled_at = 0, proof = '', missing = (ok_at > 0), cause = ?,
				requests = 0, refusals = 0, requested_at = 0, gap = '', gap_at = 0, superseded_by = '', detail_calls = 0,
				replay_refusals = 0, replay_timeouts = 0, replayed_at = 0, replay_code = 0, forward_repeats = 0, forward_own_repeats = 0
			WHERE id IN (?)`, cause, ids)
		if err != nil {
			return err
		}
		// They have not arrived after all, so they supersede nothing.
		return q.Exec(`
			UPDATE hookmend_deliveries SET superseded_by = ''
			WHERE hook_id = ? AND settled_at <= 0 AND superseded_by IN (SELECT guid FROM hookmend_deliveries WHERE id IN (?))`, lease.HookID, ids)
	})
}
