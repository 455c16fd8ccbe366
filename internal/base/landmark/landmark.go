// Package landmark finds the few settled deliveries that decisions on unsettled ones rest on.
// The planner reads them, and a dry run copies them, so both must mean the same rows.
//
// Each constant is a subquery for one id in hookmend_deliveries. The outer query must call the hook h.
package landmark

const (
	// LastSettled is the hook's last delivery to settle.
	LastSettled = `(SELECT id FROM hookmend_deliveries WHERE hook_id = h.id ORDER BY settled_at DESC LIMIT 1)`

	// YoungestRecovered is the hook's youngest delivery that settled after a redelivery.
	// With settled_at > 0, SQLite would choose the index of settled deliveries, and sort them all.
	YoungestRecovered = `(
		SELECT id FROM hookmend_deliveries WHERE hook_id = h.id AND settled_at <> 0 AND redeliveries > 0
		ORDER BY first_at DESC, first_id DESC LIMIT 1)`
)
