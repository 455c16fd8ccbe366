package ledger

import "github.com/hookmend/hookmend/ledger/internal/sqldb"

// fewestForAShare is how many failures it takes to say that most deliveries fail.
const fewestForAShare = 10

// mostlyFailingSince returns when a hook's backlog began, if that has grown for DownAfter although some deliveries get through.
// It has grown if more were added to it than settled, which also means that most deliveries failed.
func (p Policy) mostlyFailingSince(q sqldb.Querier, hookID int64, owed int, now Time) (Time, error) {
	if owed < fewestForAShare {
		return 0, nil
	}
	failures := `FROM hookmend_deliveries WHERE hook_id = ? AND settled_at = 0 AND cause <> '' AND ` + stateAt(now) + ` IN ('pending', 'gap')`
	type landmarks struct {
		Newest        Time `db:"newest"`
		TenthNewest   Time `db:"tenth_newest"`
		BeforePeriod  Time `db:"before_period"`
		OldestPending Time `db:"oldest_pending"`
	}
	newest := `(SELECT first_at ` + failures + ` ORDER BY first_at DESC LIMIT 1)`
	failed, err := sqldb.First[landmarks](q, `
		SELECT COALESCE(`+newest+`, 0) AS newest,
			COALESCE((SELECT first_at `+failures+` ORDER BY first_at DESC LIMIT 1 OFFSET ?), 0) AS tenth_newest,
			COALESCE((SELECT first_at `+failures+` AND first_at <= `+newest+` - ? ORDER BY first_at DESC LIMIT 1), 0) AS before_period,
			COALESCE((SELECT first_at `+failures+` AND state = 'pending' ORDER BY first_at LIMIT 1), 0) AS oldest_pending`,
		hookID, hookID, fewestForAShare-1, hookID, hookID, p.DownAfter.Milliseconds(), hookID)
	from := min(failed.BeforePeriod, failed.TenthNewest)
	// A quiet hook's failures are far apart, so a pause counts only once it is as long as the latest growth took.
	hasStopped := now.Sub(failed.Newest) >= failed.Newest.Sub(from)
	if err != nil || from == 0 || hasStopped {
		return 0, err
	}
	since := Earliest(failed.OldestPending, from)
	// With no success among the failures, this was a plain outage, and the successes after it are its end.
	// The offset looks for as many settled deliveries as there are failures after the one at from, and counts from zero.
	const settled = `FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > ?`
	isGrowing, err := sqldb.First[bool](q, `
		SELECT TRUE WHERE EXISTS (SELECT 1 `+settled+` AND settled_at < ?)
			AND NOT EXISTS (SELECT 1 `+settled+` LIMIT 1 OFFSET (SELECT count(*) - 2 `+failures+` AND first_at >= ?))`,
		hookID, since, failed.Newest, hookID, from, hookID, from)
	if !isGrowing {
		return 0, err
	}
	return since, err
}
