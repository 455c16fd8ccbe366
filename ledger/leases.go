package ledger

import (
	"context"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// LeasePeriod is how long a lease outlives its last renewal.
const LeasePeriod = 15 * time.Second

// ErrLeaseLost means that another pass has taken the hook.
var ErrLeaseLost = sqldb.ErrLeaseLost

// Lease is the right to work on a hook. Every write under it checks the holder in
// its own transaction, so clocks decide only who may take it, never who may act.
type Lease struct {
	HookID int64
	Holder string
}

// Acquire takes a lease that is free or has lapsed, and returns the hook as it then stands.
// A lease that runs for over an hour came from a wrong clock, and counts as lapsed.
func (l *Ledger) Acquire(ctx context.Context, lease Lease, now Time) (hook Hook, acquired bool, err error) {
	hook, err = sqldb.First[Hook](l.db.Single(ctx), `
		UPDATE hookmend_hooks SET leased_by = ?, lease_until = ? WHERE id = ? AND (lease_until <= ? OR lease_until > ?)
		RETURNING `+hookWithFile, lease.Holder, now.Add(LeasePeriod), lease.HookID, now, now.Add(time.Hour))
	return hook, hook.ID != 0, err
}

// Renew extends every lease of a holder.
func (l *Ledger) Renew(ctx context.Context, holder string, now Time) error {
	return l.db.Single(ctx).Exec(`UPDATE hookmend_hooks SET lease_until = ? WHERE leased_by = ?`, now.Add(LeasePeriod), holder)
}

// Release gives a lease up, if it is still held.
func (l *Ledger) Release(ctx context.Context, lease Lease, now Time) error {
	return l.db.Single(ctx).Exec(`UPDATE hookmend_hooks SET leased_by = '', lease_until = 0, passed_at = ? WHERE id = ? AND leased_by = ?`,
		now, lease.HookID, lease.Holder)
}

// writeUnder makes a change only while the lease is held, and keeps others from taking it meanwhile.
func (l *Ledger) writeUnder(ctx context.Context, lease Lease, change func(sqldb.Querier) error) error {
	return l.db.Write(sqldb.WithLease(ctx, lease.HookID, lease.Holder), change)
}
