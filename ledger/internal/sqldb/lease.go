package sqldb

import (
	"context"
	"errors"
)

// ErrLeaseLost means that another pass has taken the hook.
var ErrLeaseLost = errors.New("another pass took over this hook's lease")

type lease struct {
	hookID int64
	holder string
}

type leaseKey struct{}

// WithLease returns a context in which every Write first checks that the holder still has a hook's lease.
// A pass gives it to all of its calls, so no write can be forgotten.
func WithLease(ctx context.Context, hookID int64, holder string) context.Context {
	return context.WithValue(ctx, leaseKey{}, lease{hookID: hookID, holder: holder})
}

// checkLease also keeps others from taking the lease until the transaction ends.
func (q Querier) checkLease() error {
	wanted, required := q.ctx.Value(leaseKey{}).(lease)
	if !required {
		return nil
	}
	held, err := First[int64](q, `SELECT id FROM hookmend_hooks WHERE id = ? AND leased_by = ?`+q.db.OnPostgres(` FOR UPDATE`),
		wanted.hookID, wanted.holder)
	if err == nil && held == 0 {
		return ErrLeaseLost
	}
	return err
}

// Exec runs one statement as Write would, so with a check of any lease.
func (db *DB) Exec(ctx context.Context, query string, args ...any) error {
	return db.Write(ctx, func(q Querier) error { return q.Exec(query, args...) })
}
