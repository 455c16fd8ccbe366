// Package health goes with its last caller. Package view says how each hook is doing.
package health

import (
	"context"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Down is view.HealthDown.
const Down = view.HealthDown

// Hook is a hook's standing.
type Hook struct{ ledger.Standing }

// Of is Ledger.Survey.
func Of(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, now ledger.Time, visit func(ledger.Entry)) (Hook, error) {
	standing, err := l.Survey(ctx, hook, now, visit)
	return Hook{Standing: standing}, err
}

// Health is Down, or else empty.
func (h Hook) Health() view.Health {
	if h.DownSince > 0 {
		return Down
	}
	return ""
}
