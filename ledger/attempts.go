package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Attempt is one row of GitHub's log, or the receiver's answer to a direct request.
type Attempt struct {
	DeliveryID int64  `db:"delivery_id" json:"-"`
	ID         int64  `db:"id" json:"id,string"`
	At         Time   `db:"at" json:"at"`
	Redelivery bool   `db:"redelivery" json:"redelivery"`
	Direct     bool   `db:"direct" json:"direct,omitempty"`
	Code       int    `db:"code" json:"status_code"`
	Status     string `db:"status" json:"status"`
	// SettledBefore is when the hook had last settled a delivery as this attempt was made. It is worked out, not stored.
	SettledBefore Time `db:"settled_before" json:"-"`
}

// Finding is a delivery as a pass now sees it, with the attempts that are new to the ledger.
type Finding struct {
	Delivery
	Attempts []Attempt
}

// AttemptIDs returns the ids of the stored attempts of deliveries.
func (l *Ledger) AttemptIDs(ctx context.Context, deliveries []Delivery) ([]int64, error) {
	if len(deliveries) == 0 {
		return nil, nil
	}
	return sqldb.All[int64](l.db.Read(ctx), `SELECT id FROM hookmend_attempts WHERE delivery_id IN (?)`, deliveryIDs(deliveries))
}

// Record stores findings together with the hook's reading, so the reading never claims what was not stored.
// A delivery that is already settled stays so.
func (l *Ledger) Record(ctx context.Context, lease Lease, hook Hook, findings []Finding) error {
	var isOutdated bool
	err := l.writeUnder(ctx, lease, func(q sqldb.Querier) (err error) {
		isOutdated, err = sqldb.First[bool](q, `
			UPDATE hookmend_hooks SET reading = ?, read_at = ?, proven_receipts = ?, recovered = ?, policy = ?,
				outdated_states = CASE WHEN policy = ? THEN outdated_states ELSE outdated_states + 1 END
			WHERE id = ? RETURNING outdated_states > 0`,
			hook.Reading, hook.ReadAt, hook.ProvenReceipts, hook.Recovered, hook.Policy, hook.Policy, hook.ID)
		if err != nil {
			return err
		}
		if err := storeFindings(q, findings); err != nil {
			return err
		}
		return markSettled(q, hook.ID, recoveredAmong(findings, hook))
	})
	if err != nil || !isOutdated {
		return err
	}
	return l.rejudgeOutdated(lease.Guard(ctx), `id = ?`, hook.ID)
}

// recoveredAmong returns the deliveries that were in the ledger before they arrived. Their payloads are most likely known, so they move the marks at once.
// Any other arrival waits until an older event has to be judged.
func recoveredAmong(findings []Finding, hook Hook) (recovered []Delivery) {
	for _, f := range findings {
		lacksReceipt := f.SettledBy == ByLog && hook.HasUsualReceipts(f.LastAt, DefaultPolicy().Window)
		if f.ID != 0 && f.SettledAt > 0 && !lacksReceipt {
			recovered = append(recovered, f.Delivery)
		}
	}
	return recovered
}

// judgeNew gives their states to the findings that are new to the ledger, so that each is written once. It returns the ids of the others.
func judgeNew(q sqldb.Querier, findings []Finding) (known []int64, err error) {
	var batch []Delivery
	attemptsOf := map[int64]History{}
	for i, f := range findings {
		if f.ID != 0 {
			known = append(known, f.ID)
			continue
		}
		f.ID = -int64(i) // no stored delivery has such an id
		batch = append(batch, f.Delivery)
		attemptsOf[f.ID] = History{Attempts: slices.SortedFunc(slices.Values(f.Attempts), compareAttempts)}
	}
	states, err := statesToStore(q, batch, attemptsOf, beforeEveryLimit)
	for i, state := range states {
		findings[-batch[i].ID].StoredState = state
	}
	return known, err
}

// compareAttempts puts the earlier attempt first. Within one instant, a first attempt comes before a redelivery.
func compareAttempts(a, b Attempt) int {
	switch {
	case a.At != b.At:
		return cmp.Compare(a.At, b.At)
	case a.Redelivery == b.Redelivery:
		return cmp.Compare(a.ID, b.ID)
	case a.Redelivery:
		return 1
	}
	return -1
}

func storeFindings(q sqldb.Querier, findings []Finding) error {
	known, err := judgeNew(q, findings)
	if err == nil && len(known) > 0 {
		err = lockDeliveries(q, `id IN (?)`, known)
	}
	if err != nil {
		return err
	}
	stored, err := sqldb.InsertReturning[Delivery](q, `
		INSERT INTO hookmend_deliveries AS d (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
			last_at, ok_at, redeliveries, cause, missing, settled_at, proof, state, gap_from, skipped_from, redeliverable_until)
		VALUES (:hook_id, :guid, :event, :action, :repository_id, :attempt_id, :first_id, :first_at, :first_read,
			:last_at, :ok_at, :redeliveries, :cause, :missing, :settled_at, :proof, :state, :gap_from, :skipped_from, :redeliverable_until)
		ON CONFLICT (guid, hook_id) DO UPDATE
		SET attempt_id = excluded.attempt_id, first_id = excluded.first_id, first_at = excluded.first_at, first_read = excluded.first_read,
			last_at = excluded.last_at, ok_at = excluded.ok_at, redeliveries = excluded.redeliveries,
			cause = excluded.cause, missing = excluded.missing,
			proof = CASE WHEN d.settled_at > 0 THEN d.proof ELSE excluded.proof END,
			settled_at = CASE WHEN d.settled_at > 0 THEN d.settled_at ELSE excluded.settled_at END
		RETURNING id, guid`, findings)
	if err != nil {
		return err
	}
	ids := make(map[string]int64, len(stored))
	for _, d := range stored {
		ids[d.GUID] = d.ID
	}
	var attempts []Attempt
	for _, finding := range findings {
		for _, attempt := range finding.Attempts {
			attempt.DeliveryID = ids[finding.GUID]
			attempts = append(attempts, attempt)
		}
	}
	if err := insertAttempts(q, attempts); err != nil || len(known) == 0 {
		return err
	}
	return rejudge(q, `id IN (?)`, known)
}

func insertAttempts(q sqldb.Querier, attempts []Attempt) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_attempts (delivery_id, id, at, redelivery, code, status)
		VALUES (:delivery_id, :id, :at, :redelivery, :code, :status)`, attempts)
}

func deliveryIDs(deliveries []Delivery) []int64 {
	ids := make([]int64, len(deliveries))
	for i, d := range deliveries {
		ids[i] = d.ID
	}
	return ids
}

// AttemptsSince is about how many attempts a hook's log has had since a time.
func (l *Ledger) AttemptsSince(ctx context.Context, hookID int64, from Time) (int, error) {
	return sqldb.First[int](l.db.Read(ctx), `
		SELECT (SELECT count(*) FROM hookmend_deliveries WHERE hook_id = ? AND settled_at >= ?)
			+ (SELECT count(*) FROM hookmend_deliveries WHERE hook_id = ? AND settled_at = 0 AND first_at >= ?)
			+ (SELECT COALESCE(sum(redeliveries), 0) FROM hookmend_deliveries WHERE hook_id = ? AND cause <> '' AND first_at >= ?)`,
		hookID, max(from, 1), hookID, from, hookID, from)
}
