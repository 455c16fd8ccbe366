// Package twins forwards to the ledger. It goes with its last caller.
package twins

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// Earlier is ledger.EarlierTwins. It goes with its last caller.
func Earlier(ctx context.Context, l *ledger.Ledger, events []ledger.Event) (map[int64]ledger.Twin, error) {
	return l.EarlierTwins(ctx, events)
}
