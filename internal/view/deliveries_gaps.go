package view

import (
	"math"
	"time"

	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// gapBounds is what a directory's policies say of the deliveries that can be gaps.
type gapBounds struct {
	shortestWindow time.Duration
	// anyOfHooks has the hooks in which any unsettled delivery can be a gap: those that are gone, or are behind the inbox.
	anyOfHooks []int64
}

func findGapBounds(hooks []ledger.Hook) gapBounds {
	bounds := gapBounds{shortestWindow: math.MaxInt64, anyOfHooks: []int64{0}} // IN needs at least one
	for _, hook := range hooks {
		policy, err := reconciler.PolicyOf(hook)
		bounds.shortestWindow = min(bounds.shortestWindow, policy.Window)
		if err != nil || hook.Trouble == ledger.Gone || policy.Destination != "" {
			bounds.anyOfHooks = append(bounds.anyOfHooks, hook.ID)
		}
	}
	return bounds
}

// withoutPlainlyPending spares a search for gaps or dismissals from asking the planner about each of an outage's pending deliveries.
// It leaves out only what is inside the window, and has been neither redelivered, marked nor dismissed. The planner judges the rest.
func (list *DeliveryList) withoutPlainlyPending(unsettled deliverySource) deliverySource {
	if list.wantsState(StatePending, StateSkipped) {
		return unsettled
	}
	bounds := list.directory.gapBounds()
	return unsettled.and(`(gap <> '' OR dismissed_at > 0 OR redeliveries + requests > 0 OR NOT first_read OR hook_id + 0 IN (?)
		OR first_at + 0 < ? OR first_at + 0 < (SELECT max(before_at) FROM hookmend_dismissals))`,
		bounds.anyOfHooks, list.now.Add(-bounds.shortestWindow))
}
