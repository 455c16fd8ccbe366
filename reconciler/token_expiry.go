package reconciler

import (
	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// recordTokenExpiry leaves the end of the run's token on the hooks that it looks after.
// GitHub says nothing of a token that it refuses, so an expired one stays on record.
func (r *run) recordTokenExpiry(passes []*pass, expiry ghapi.TokenExpiry) error {
	if !expiry.IsKnown {
		return nil
	}
	var expiresAt ledger.Time
	if !expiry.At.IsZero() {
		expiresAt = ledger.At(expiry.At)
	}
	outdated := where(passes, func(p *pass) bool { return p.role == owner && p.hook.TokenExpiresAt != expiresAt })
	return r.ledger.RecordTokenExpiry(r.uncancelledCtx, hookIDsOf(outdated), expiresAt)
}
