package ledger

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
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

	AttemptID    int64  `db:"attempt_id"` // of the newest attempt in GitHub's log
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

	SupersededBy string `db:"superseded_by"` // the GUID of a later event that has arrived
	WithheldAt   Time   `db:"withheld_at"`
	CatchUp      string `db:"catch_up"` // the GUID of the push that has made up for it, or NoCatchUp
	Doubt        Doubt  `db:"doubt"`    // why the last pass could not tell whether it is superseded
	// UnreadableSince is when GitHub first failed to say what a judgement of staleness needed to know about it.
	UnreadableSince Time `db:"unreadable_since"`
	// Marked is set once it has arrived and been compared with its subject's mark.
	Marked bool `db:"marked"`

	StoredState
}

// Name is the event with its action, as filters write it.
func (d Delivery) Name() string {
	if d.Action == "" {
		return d.Event
	}
	return d.Event + "." + d.Action
}

// IsQueuedJob reports whether the delivery tells of a job that waits for a runner.
func (d Delivery) IsQueuedJob() bool { return d.Event == "workflow_job" && d.Action == "queued" }

// Recovered reports whether the delivery settled after a request of ours.
func (d Delivery) Recovered() bool { return d.SettledAt > 0 && d.Requests > d.Refusals }

const deliveryColumns = `id, hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
	last_at, ok_at, redeliveries, cause, missing, settled_at, proof, reopened_at, requests, refusals, requested_at,
	gap, gap_at, dismissed_at, note, saved, rescue_tries, rescue_at, superseded_by, withheld_at, catch_up, doubt, unreadable_since, marked,
	state, gap_from, skipped_from, redeliverable_until`

// namedInHook takes GUIDs and a hook's id. The + 0 keeps both planners off the indexes that start with the hook, whatever their statistics say.
const namedInHook = `guid IN (?) AND hook_id + 0 = ?`

// CompareAge puts the older delivery first. Many share a second, and the log's ids tell those apart.
func CompareAge(a, b Delivery) int {
	return cmp.Or(cmp.Compare(a.FirstAt, b.FirstAt), cmp.Compare(a.FirstID, b.FirstID))
}

// GUIDsOf returns the GUIDs of deliveries.
func GUIDsOf(deliveries []Delivery) []string {
	guids := make([]string, len(deliveries))
	for i, d := range deliveries {
		guids[i] = d.GUID
	}
	return guids
}

// Deliveries returns the deliveries with these GUIDs, of every hook.
func (l *Ledger) Deliveries(ctx context.Context, guids []string) ([]Delivery, error) {
	return sqldb.AllIn[Delivery](l.db.Read(ctx), `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE guid IN (?)`, guids)
}

// HookDeliveries returns one hook's deliveries among a page's worth of GUIDs.
func (l *Ledger) HookDeliveries(ctx context.Context, hookID int64, guids []string) ([]Delivery, error) {
	if len(guids) == 0 {
		return nil, nil
	}
	return sqldb.All[Delivery](l.db.Read(ctx), `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE `+namedInHook, guids, hookID)
}

// Unsettled yields the unsettled deliveries of some hooks in batches, by the hook's id and then oldest first.
// Hooks with few of them share a query. It holds no connection between batches.
func (l *Ledger) Unsettled(ctx context.Context, hookIDs ...int64) iter.Seq2[[]Delivery, error] {
	return l.unsettled(ctx, `TRUE`, hookIDs)
}

// UnsettledSuccesses is Unsettled for those of a hook's deliveries that have a 2xx attempt.
func (l *Ledger) UnsettledSuccesses(ctx context.Context, hookID int64) iter.Seq2[[]Delivery, error] {
	return l.unsettled(ctx, `ok_at > 0`, []int64{hookID})
}

func (l *Ledger) unsettled(ctx context.Context, condition string, hookIDs []int64) iter.Seq2[[]Delivery, error] {
	return func(yield func([]Delivery, error) bool) {
		var last Delivery // set while the first of the hooks that are left has been read in part
		for left := slices.Sorted(slices.Values(hookIDs)); len(left) > 0; {
			asked := left[:min(len(left), sqldb.BatchSize)]
			if last.ID != 0 {
				asked = left[:1]
			}
			batch, err := sqldb.All[Delivery](l.db.Read(ctx), `
				SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE hook_id IN (?) AND settled_at = 0 AND (first_at, first_id) > (?, ?)
					AND `+condition+` ORDER BY hook_id, settled_at, first_at, first_id LIMIT ?`, asked, last.FirstAt, last.FirstID, sqldb.BatchSize)
			if len(batch) < sqldb.BatchSize {
				last, left = Delivery{}, left[len(asked):]
			} else {
				last = batch[len(batch)-1]
				left = left[slices.Index(left, last.HookID):]
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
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

// Reopen unsettles a batch of deliveries whose receipts have been lost. Their requests start again from none.
func (l *Ledger) Reopen(ctx context.Context, lease Lease, ids []int64, cause string) error {
	if len(ids) == 0 {
		return nil
	}
	return l.writeUnder(ctx, lease, func(q sqldb.Querier) error {
		missing, err := sqldb.All[Delivery](q, `SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE id IN (?)`, ids)
		if err == nil && len(missing) > 0 {
			err = unmarkMissing(q, lease.HookID, missing)
		}
		if err != nil {
			return err
		}
		return changeDeliveries(q, ids, `
			reopened_at = last_at, settled_at = 0, proof = '', missing = (ok_at > 0), cause = ?,
			requests = 0, refusals = 0, requested_at = 0, gap = '', gap_at = 0, superseded_by = '', withheld_at = 0, doubt = '', marked = FALSE,
			replay_refusals = 0, replay_timeouts = 0, replayed_at = 0, replay_code = 0, forward_destination = ''
			WHERE id IN (?)`, cause)
	})
}

// BatchSize is the most GUIDs or ids to give a method that takes a batch.
const BatchSize = sqldb.BatchSize
