package ledger

import (
	"context"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// Claim is the argument of Ledger.Exchange. It goes with that.
type Claim struct {
	Destination string
	Limit       int
}

// Exchange records outcomes, or else claims rows, through a Claimer. It goes with its last caller.
func (l *Ledger) Exchange(ctx context.Context, outcomes []Outcome, claim Claim, now Time) (rows []OutboxRow, err error) {
	if len(outcomes) > 0 {
		c := l.NewClaimer(DestinationRules{Name: outcomes[0].Row.Destination})
		return nil, c.write(ctx, func(q sqldb.Querier) error { return c.recordTries(q, outcomes, now) })
	}
	e := Exchange{Demand: Demand{Rows: claim.Limit}, HeldUntil: now.Add(ClaimPeriod)}
	result, err := l.NewClaimer(DestinationRules{Name: claim.Destination}).Exchange(ctx, e, func() Time { return now })
	for _, row := range result.Rows {
		rows = append(rows, row.OutboxRow)
	}
	return rows, err
}
