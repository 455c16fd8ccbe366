package reconciler

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// cleanup sorts a hook's unsettled deliveries by what the end of a pass must do about them.
type cleanup struct {
	// keepFrom is the time before which finished deliveries may be forgotten.
	keepFrom ledger.Time
	// hasUsualFilter is false in a run whose filter differs from the last one's. What that skips may yet be owed.
	hasUsualFilter bool

	expired, exhausted, forgettable []int64
}

func (s *cleanup) add(e Entry) {
	isFinished := e.State == Dismissed || e.State == Skipped && e.Gap == "" && s.hasUsualFilter
	switch {
	case e.Gap == "" && e.State == Expired:
		s.expired = append(s.expired, e.ID)
	case e.Gap == "" && e.State == Exhausted:
		s.exhausted = append(s.exhausted, e.ID)
	case isFinished && max(e.LastAt, e.DismissedAt) < s.keepFrom:
		s.forgettable = append(s.forgettable, e.ID)
	}
}

// openGapsAndPrune works out the hook's standing, opens its new gaps and prunes.
func (p *pass) openGapsAndPrune(ctx context.Context) error {
	now := p.run.clock.now()
	record := p.record
	if !p.result.read.whole {
		if err := openBlindGaps(record, p.rules, p.presence, now); err != nil {
			return err
		}
	}
	// Nothing that a later pass may read again is forgotten, even if this pass was given a short window.
	readAgainFor := max(p.rules.Window, p.rules.githubWindow) + 2*lateness
	found := cleanup{keepFrom: now.Add(-max(p.run.options.Keep, readAgainFor)), hasUsualFilter: record.hook.Policy == record.atStart.Policy}
	standing, err := p.survey(now, func(e Entry) {
		found.add(e)
		if p.run.options.DryRun && p.stale != nil && p.stale.store.isSuperseded(e.GUID) {
			p.result.withheld = append(p.result.withheld, e)
		}
	})
	p.result.standing = standing
	if p.run.clock.isWrong() || record.byHand {
		return err
	}
	err = errors.Join(err,
		record.ledger.OpenGaps(record.ctx, ledger.Expired, found.expired, now),
		record.ledger.OpenGaps(record.ctx, ledger.Exhausted, found.exhausted, now))
	if err != nil || !p.run.prunes() {
		return err
	}
	return p.prune(ctx, found)
}

// prune can wait, so it stops when the run does.
func (p *pass) prune(ctx context.Context, found cleanup) error {
	record := p.record
	ctx = sqldb.WithLease(ctx, record.lease.HookID, record.lease.Holder)
	return errors.Join(
		record.ledger.Forget(ctx, record.hook.ID, found.forgettable, found.keepFrom),
		record.ledger.PruneSettled(ctx, record.hook.ID, found.keepFrom))
}
