package reconciler

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Decide is Explain for many of one hook's deliveries at once, without their histories. It keeps their order.
func Decide(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, deliveries []ledger.Delivery, now ledger.Time) ([]Entry, error) {
	r, err := storedRules(hook)
	if err != nil {
		return nil, err
	}
	// Nothing but its own row bears on a settled delivery.
	isUnsettled := func(d ledger.Delivery) bool { return d.SettledAt == 0 }
	if slices.ContainsFunc(deliveries, isUnsettled) {
		if err := r.refresh(ctx, l, hook); err != nil {
			return nil, err
		}
	}
	entries := make([]Entry, 0, len(deliveries))
	for batch := range slices.Chunk(deliveries, sqldb.BatchSize) {
		withHistory := slices.DeleteFunc(slices.Clone(batch), func(d ledger.Delivery) bool { return !isUnsettled(d) || !r.needsHistory(d, now) })
		histories, err := l.Histories(ctx, withHistory)
		if err != nil {
			return nil, err
		}
		if err := r.loadForwards(ctx, l, hook, batch); err != nil {
			return nil, err
		}
		for _, d := range batch {
			entries = append(entries, r.decide(d, histories[d.ID], now).Entry)
		}
	}
	return entries, nil
}
