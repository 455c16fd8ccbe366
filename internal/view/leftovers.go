package view

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// Each of these goes with its last caller.
type (
	// ListedDelivery is Item.
	ListedDelivery = Item
	// DeliveryState is ledger.State.
	DeliveryState = ledger.State
	// DeliveryCursor is ledger.Cursor.
	DeliveryCursor = ledger.Cursor
)

// These are the ledger's states.
const (
	StateDelivered = ledger.StateDelivered
	StateRecovered = ledger.StateRecovered
	StatePending   = ledger.StatePending
	StateSkipped   = ledger.StateSkipped
	StateDismissed = ledger.StateDismissed
	StateGap       = ledger.StateGap
)

// HealthOfDestinations is the Health of each of ReadDestinations, by name.
func HealthOfDestinations(ctx context.Context, l *ledger.Ledger, _ []ledger.Backlog, now ledger.Time) (map[string]DestinationHealth, error) {
	destinations, err := ReadDestinations(ctx, l, now)
	healthOf := map[string]DestinationHealth{}
	for _, d := range destinations {
		healthOf[d.Name] = d.Health
	}
	return healthOf, err
}
