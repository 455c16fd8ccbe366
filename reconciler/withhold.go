package reconciler

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// prepareWithholding decides whether the pass looks for superseded deliveries.
// Behind the inbox it does not: the inbox takes everything, and only a destination withholds.
func (p *pass) prepareWithholding() error {
	if !p.rules.Filter.SkipSuperseded || p.run.options.Force {
		return nil
	}
	inboxSince, err := p.run.originLedger.FirstReceiptFrom(p.record.ctx, p.record.hook, p.record.hook.URLChangedAt)
	if err != nil {
		return err
	}
	if inboxSince > 0 {
		p.note("it delivers to hookmend's inbox, so --superseded skip withholds nothing here")
		return nil
	}
	if err := p.run.requireNewFormat("--superseded skip"); err != nil {
		return err
	}
	store := &supersededStore{record: p.record, origin: p.run.originLedger}
	p.stale = &staleFinder{store: store, fetch: p.fetchFacts, needsReceipt: p.settler.receipts.source != nil, edge: p.run.clock.now().Add(-p.rules.Window)}
	if p.run.options.DryRun {
		return store.copyForDryRun()
	}
	return nil
}

// requireNewFormat keeps the previous release, which would mishandle a feature, off the ledger. A dry run changes nothing.
func (r *run) requireNewFormat(feature string) error {
	if r.options.DryRun {
		return nil
	}
	return sqldb.Of(r.ledger).RequireNewFormat(r.uncancelledCtx, r.log, feature)
}

// fetchFacts makes a detail call. It keeps the payload of an unsettled delivery, which would otherwise be fetched again to be saved.
func (p *pass) fetchFacts(ctx context.Context, d ledger.Delivery) (facts subject.Facts, found bool, err error) {
	if p.presence != listed || p.state != working {
		return facts, false, nil
	}
	keep := d.SettledAt == 0 && p.run.options.RescueAfter != Never
	facts, err = p.fetchPayload(ctx, d, keep)
	if isFetchFailure(err) && !p.run.stop.explains(err) {
		p.log.Warn("payload not read, so what it would prove stays in doubt", "guid", d.GUID, "error", err)
		return facts, false, nil
	}
	return facts, err == nil, err
}

// withholdStale takes out of the pass whatever has been superseded by what has arrived.
func (p *pass) withholdStale(ctx context.Context) error {
	if p.stale == nil {
		return nil
	}
	stale, err := p.stale.examine(ctx)
	for _, d := range stale {
		p.queue.close(d.ID)
		p.log.Info("superseded", "guid", d.GUID, "event", d.Name())
	}
	return err
}

// mustLookBeforeSending reports whether a newer event, which may have arrived a moment ago, could make a delivery stale.
func (p *pass) mustLookBeforeSending(d ledger.Delivery) bool {
	return p.stale != nil && p.presence == listed && subject.CanBeSuperseded(d.Event, d.Action)
}
