package reconciler

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// hookRecord is a hook's part of the ledger, while a pass holds the hook's lease.
type hookRecord struct {
	// ctx carries the lease, so every write with it fails once the lease is lost.
	// It does not end with the run, so that what was begun is recorded even after an interrupt.
	ctx    context.Context
	ledger *ledger.Ledger
	lease  ledger.Lease
	clock  *clock
	// hook is the hook as the pass now sees it. It reaches the ledger with each save.
	hook ledger.Hook
	// atStart is the hook as it was before this pass read anything.
	atStart ledger.Hook
	// byHand is set if the hook is not the run's own. Its policy, coverage, trouble and gaps then stay as they are.
	byHand bool
}

// save stores findings and the hook in one transaction. With a wrong clock, coverage stays where it was.
func (r *hookRecord) save(findings []ledger.Finding) error {
	hook := r.hook
	if r.byHand {
		hook = withChangesByHand(r.atStart, hook)
	}
	if r.clock.isWrong() {
		hook.Reading = r.atStart.Reading
		hook.ReadAt = r.atStart.ReadAt
	}
	return r.ledger.Record(r.ctx, r.lease, hook, findings)
}

// setTrouble records the hook's trouble, or with "" its end. What a pass by hand finds goes only into its own report.
func (r *hookRecord) setTrouble(trouble ledger.Trouble, detail string) error {
	now := r.clock.now()
	if !r.byHand {
		return r.ledger.SetTrouble(r.ctx, &r.hook, trouble, detail, now)
	}
	if trouble != r.hook.Trouble {
		r.hook.TroubleSince = now
	}
	r.hook.Trouble = trouble
	r.hook.TroubleDetail = detail
	return nil
}

// release gives the lease up. A pass by hand is no sign that the hook's own passes still come.
func (r *hookRecord) release(ctx context.Context) error {
	passedAt := r.clock.now()
	if r.byHand {
		passedAt = r.atStart.PassedAt
	}
	return r.ledger.Release(ctx, r.lease, passedAt)
}
