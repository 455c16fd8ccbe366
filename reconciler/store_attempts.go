package reconciler

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// StoreAttempts records attempts that the caller has read in a hook's log, so that the next pass acts on any that it would have missed.
// It sends nothing, and changes neither the hook's policy nor its coverage. While a pass has the hook, it returns ledger.ErrLeaseLost.
func StoreAttempts(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, hook ledger.Hook, attempts []ghapi.Attempt) error {
	policy, err := PolicyOf(hook)
	if err != nil {
		return err
	}
	options := Defaults()
	options.Policy = policy
	options.Receiver = Receiver{Name: hook.Receiver, ByHand: true}
	r := newRun(context.WithoutCancel(ctx), l, credentials, options, windowOf(hook.API))
	p := r.newPass(Found{Hook: hook}, listed)
	if !p.acquire() {
		return errors.Join(p.result.err, ledger.ErrLeaseLost)
	}
	if p.result.err == nil {
		_, err = p.settler.storePage(p.rules, attempts)
	}
	return errors.Join(p.result.err, err, p.record.release(r.uncancelledCtx))
}
