package reconciler

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// standing is a survey of the hook's deliveries, together with the gaps that the audit has found.
func (r rules) standing(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(Entry)) (Standing, error) {
	found, err := r.survey(ctx, l, hook, now, visitEntries(visit))
	if err != nil {
		return found.Standing, err
	}
	// A dry run's copy of the ledger has no facts.
	for fact, err := range r.inboxLedger(l).FactsWithStatus(ctx, hook.ID, ledger.FactMissing) {
		if err != nil {
			return found.Standing, err
		}
		if !fact.IsDismissed(found.dismissedBefore) && r.reportsUnlogged(fact, now) {
			found.addUnlogged(hook, fact)
		}
	}
	return found.Standing, nil
}

// reportsUnlogged applies a pass's range, GUIDs and filters. A command that only reads shows every gap.
func (r rules) reportsUnlogged(fact ledger.Fact, now ledger.Time) bool {
	d := fact.Delivery()
	return r.onlyReads || r.isInRange(d) && r.skips(d, now) == ""
}

func (s *Standing) addUnlogged(hook ledger.Hook, fact ledger.Fact) {
	entry := Entry{Delivery: fact.Delivery()}
	if hook.Kind != ledger.RepositoryHook {
		entry.Repository = fact.Repository
	}
	s.Unlogged.add(entry)
	s.NewestGap = max(s.NewestGap, fact.OpenedAt)
}
