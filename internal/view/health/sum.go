package health

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Sum is the figures of some hooks together.
type Sum struct {
	Hooks, Down, Troubled    int
	Pending, Gaps, Recovered int
	EarliestExpiry           ledger.Time // of the pending deliveries
}

// Add adds other to s.
func (s *Sum) Add(other Sum) {
	s.Hooks += other.Hooks
	s.Down += other.Down
	s.Troubled += other.Troubled
	s.Pending += other.Pending
	s.Gaps += other.Gaps
	s.Recovered += other.Recovered
	s.EarliestExpiry = ledger.Earliest(s.EarliestExpiry, other.EarliestExpiry)
}

// Sums holds a Sum for each receiver's name. Hooks without a named receiver are under the empty name.
type Sums map[string]Sum

// Total is the figures of all hooks together.
func (sums Sums) Total() Sum {
	var total Sum
	for _, sum := range sums {
		total.Add(sum)
	}
	return total
}

// SumUp agrees with Of for every hook, but does not read each delivery.
func SumUp(ctx context.Context, l *ledger.Ledger, now ledger.Time) (Sums, error) {
	hooks, err := l.Hooks(ctx)
	if err != nil {
		return nil, err
	}
	totals, err := reconciler.SurveyTotals(ctx, l, hooks, now)
	if err != nil {
		return nil, err
	}
	sums := Sums{}
	for i, hook := range hooks {
		policy, err := reconciler.PolicyOf(hook)
		if err != nil {
			return nil, err
		}
		sum := sums[hook.Receiver]
		sum.Add(Sum{
			Hooks:          1,
			Pending:        totals[i].Pending,
			Gaps:           totals[i].Gaps,
			Recovered:      int(hook.Recovered),
			EarliestExpiry: totals[i].EarliestExpiry,
		})
		if (Hook{Hook: hook, Policy: policy, Now: now}).Troubled() {
			sum.Troubled++
		}
		if totals[i].DownSince > 0 {
			sum.Down++
		}
		sums[hook.Receiver] = sum
	}
	return sums, nil
}

// ReceiverRuns returns each named receiver's last run. A ledger that lacks their table has none.
func ReceiverRuns(ctx context.Context, l *ledger.Ledger) ([]ledger.ReceiverRun, error) {
	all, err := l.ReceiverRuns(ctx)
	if errors.Is(err, sqldb.ErrNewTable) {
		return nil, nil
	}
	return all, err
}
