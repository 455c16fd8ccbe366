package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hookmend/hookmend/internal/base/landmark"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// hookFacts is what the planner needs to know of a hook's other deliveries.
type hookFacts struct {
	// LastSuccess is the log's time of the last delivery that got through.
	LastSuccess ledger.Time `db:"last_settled"`
	// UncheckedSuccess is the newest 2xx whose receipt the last pass could not look for.
	UncheckedSuccess ledger.Time `db:"unchecked_success_at"`
	recoveryFront

	// lastSettled is LastSuccess without the answers whose receipts have not been seen.
	lastSettled ledger.Time
}

// recoveryFront is how far recovery has come: the youngest delivery that settled after a redelivery.
type recoveryFront struct {
	FirstAt   ledger.Time `db:"first_at"`
	FirstID   int64       `db:"first_id"`
	SettledAt ledger.Time `db:"settled_at"`
}

// hasPassed reports whether a delivery that is younger than d has been recovered.
func (f recoveryFront) hasPassed(d ledger.Delivery) bool {
	return compareAge(d, ledger.Delivery{FirstAt: f.FirstAt, FirstID: f.FirstID}) < 0
}

// compareAge puts the older delivery first. Many share a second, and the log's ids tell those apart.
func compareAge(a, b ledger.Delivery) int {
	return cmp.Or(cmp.Compare(a.FirstAt, b.FirstAt), cmp.Compare(a.FirstID, b.FirstID))
}

func loadHookFacts(ctx context.Context, l *ledger.Ledger, hookID int64) (hookFacts, error) {
	byHook, err := loadFactsOfHooks(ctx, l, []int64{hookID})
	return byHook[hookID], err
}

func loadFactsOfHooks(ctx context.Context, l *ledger.Ledger, hookIDs []int64) (map[int64]hookFacts, error) {
	const uncheckedSuccess = `h.unchecked_success_at`
	type row struct {
		HookID int64 `db:"hook_id"`
		hookFacts
	}
	byHook := map[int64]hookFacts{}
	for batch := range slices.Chunk(hookIDs, sqldb.BatchSize) {
		rows, err := sqldb.All[row](sqldb.Of(l).Read(ctx), hookFactsQuery(uncheckedSuccess), batch)
		if errors.Is(err, sqldb.ErrNewTable) {
			rows, err = sqldb.All[row](sqldb.Of(l).Read(ctx), hookFactsQuery("0"), batch)
		}
		if err != nil {
			return nil, err
		}
		for _, facts := range rows {
			facts.lastSettled = facts.LastSuccess
			facts.LastSuccess = max(facts.LastSuccess, facts.UncheckedSuccess)
			byHook[facts.HookID] = facts.hookFacts
		}
	}
	return byHook, nil
}

// hookFactsQuery selects some hooks' facts, given the SQL for the one that a new table holds.
func hookFactsQuery(uncheckedSuccess string) string {
	return `
		SELECT h.id AS hook_id,
			COALESCE((SELECT settled_at FROM hookmend_deliveries WHERE id = ` + landmark.LastSettled + `), 0) AS last_settled,
			` + uncheckedSuccess + ` AS unchecked_success_at,
			COALESCE(front.first_at, 0) AS first_at, COALESCE(front.first_id, 0) AS first_id, COALESCE(front.settled_at, 0) AS settled_at
		FROM hookmend_hooks h LEFT JOIN hookmend_deliveries front ON front.id = ` + landmark.YoungestRecovered + `
		WHERE h.id IN (?)`
}
