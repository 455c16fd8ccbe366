package reconciler

import (
	"context"
	"fmt"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/receiptuse"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// prepareWithholding decides whether the pass looks for superseded deliveries.
// Behind the inbox it does not: the inbox takes everything, and only a destination withholds.
func (p *pass) prepareWithholding() error {
	if !p.rules.Filter.SkipSuperseded || p.run.options.Force {
		return nil
	}
	inboxSince, err := receiptuse.FirstReceiptFrom(p.record.ctx, p.run.originLedger, p.record.hook, p.settler.receipts.use.URLChangedAt)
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

// latePushes counts the pushes that a pass sends after a newer push to the same repository has arrived.
// It uses the log's rows alone, so it costs no call, and cannot tell whether they were to the same branch.
type latePushes struct {
	newestArrived map[int64]ledger.Time // by repository; nil until the first push is sent
	sent          map[int64]bool
}

func (l *latePushes) noteArrival(d ledger.Delivery) {
	if l.newestArrived != nil && d.Event == "push" {
		l.newestArrived[d.RepositoryID] = max(l.newestArrived[d.RepositoryID], d.FirstAt)
	}
}

// noteSending must be called before the delivery is sent. since is the oldest time that the pass may send.
func (l *latePushes) noteSending(record *hookRecord, d ledger.Delivery, since ledger.Time) error {
	if d.Event != "push" {
		return nil
	}
	if l.newestArrived == nil {
		newest, err := sqldb.All[ledger.Delivery](sqldb.Of(record.ledger).Read(record.ctx), `
			SELECT repository_id, event, max(first_at) AS first_at FROM (
				SELECT repository_id, event, first_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at >= ?
				ORDER BY settled_at DESC LIMIT ?
			) AS latest WHERE event = 'push' GROUP BY repository_id, event`, record.hook.ID, since, mostInThread)
		if err != nil {
			return err
		}
		l.newestArrived = map[int64]ledger.Time{}
		l.sent = map[int64]bool{}
		for _, arrived := range newest {
			l.noteArrival(arrived)
		}
	}
	if l.newestArrived[d.RepositoryID] > d.FirstAt {
		l.sent[d.ID] = true
	}
	return nil
}

func (l *latePushes) note() string {
	if len(l.sent) == 0 {
		return ""
	}
	return fmt.Sprintf("%s went after a newer push to the same repository had arrived; --superseded skip withholds those that are stale",
		text.Count(len(l.sent), "push"))
}
