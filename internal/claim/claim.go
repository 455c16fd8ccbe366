// Package claim says how long a hook belongs to the named receiver that last read it.
package claim

import (
	"context"
	"fmt"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Lifetime is how long a hook stays with a receiver that has stopped reading it.
const Lifetime = 24 * time.Hour

// FreeAt returns the time from which another receiver may take a hook.
func FreeAt(ctx context.Context, l *ledger.Ledger, hook ledger.Hook) (ledger.Time, error) {
	readAt, err := sqldb.First[ledger.Time](sqldb.Of(l).Read(ctx), `SELECT read_at FROM hookmend_hook_receivers WHERE hook_id = ?`, hook.ID)
	return readAt.Add(Lifetime), err
}

// Advice says what to do about a hook that a second receiver has selected.
func Advice(hook ledger.Hook, freeAt ledger.Time) string {
	return fmt.Sprintf("select it in only one of them, or go back to the name %s if you renamed that; it is free at %s, unless %[1]s reads it again",
		hook.Receiver, freeAt)
}
