package reconciler

import (
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	// Once an hour a pass looks for rows that appeared in the log up to lateness late.
	lateness = time.Hour
	// Every deepSearchEvery it looks for those up to worstLateness late. GitHub's log has no filter by time,
	// so that means reading the sum of the two again. A longer period would make each search too large.
	deepSearchEvery = 8 * time.Hour
	worstLateness   = 6 * time.Hour
)

// readingPlan says how far back a pass must read.
type readingPlan struct {
	floor         ledger.Time
	findsLateRows bool
	// cutShort is set if a short window or --max-age keeps the pass from reading all that is due to be read.
	cutShort bool
}

func (r rules) planReading(hook ledger.Hook, now ledger.Time) readingPlan {
	wanted := now.Add(-r.lookBack())
	covered, sweptAt := hook.Reading.Coverage, hook.Reading.SweptAt
	switch {
	case r.since > 0 && r.lookBack() < r.Window:
		return readingPlan{floor: max(r.since, wanted)}
	case r.since > 0:
		return readingPlan{floor: r.since}
	case covered.To < wanted || covered.From > wanted:
		return readingPlan{floor: wanted, findsLateRows: true, cutShort: true}
	}
	floor := covered.To.Add(-r.Grace - time.Second) // old rows are stamped in whole seconds
	findsLateRows := now.Sub(sweptAt) >= lateness
	if findsLateRows {
		floor = min(floor, sweptAt.Add(-lateness))
	}
	lastDeepSearch := deepSearchDue(hook.ID, sweptAt)
	if findsLateRows && deepSearchDue(hook.ID, now) > lastDeepSearch {
		floor = min(floor, lastDeepSearch.Add(-worstLateness))
	}
	return readingPlan{floor: max(floor, wanted), findsLateRows: findsLateRows, cutShort: floor < wanted}
}

// deepSearchDue is the last time, up to t, at which a hook's deep search fell due.
// The times are fixed, so they need no record, and they differ by hook, so a fleet's searches are spread out.
func deepSearchDue(hookID int64, t ledger.Time) ledger.Time {
	period := ledger.Time(deepSearchEvery.Milliseconds())
	shifted := t.Add(time.Duration(hookID%24) * time.Hour)
	return t - shifted%period
}
