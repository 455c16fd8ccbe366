package twins

import (
	"slices"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Whoever has seen a signed body can send it again with any headers. So the header of a rebuilt event counts only
// if the audit has listed that very event under that GUID for that hook. Any other event is stored and forwarded, and leaves no marker.

// factOf returns the audit's fact that an arrival rebuilds.
func factOf(q sqldb.Querier, a Arrival) (fact ledger.Fact, isListed bool, err error) {
	listed, err := ledger.SelectFacts(q, `guid = ? AND repository_id + 0 = ?`, a.GUID, a.repositoryID)
	if err != nil {
		return ledger.Fact{}, false, err
	}
	for _, f := range listed {
		hook, err := sqldb.First[ledger.Hook](q, `SELECT kind, github_id FROM hookmend_hooks WHERE id = ?`, f.HookID)
		if err != nil {
			return ledger.Fact{}, false, err
		}
		if ledger.SourceOf(hook.Kind, hook.GitHubID) == a.Source && source.SameEvent(f.Facts, a.Facts) {
			return f, true, nil
		}
	}
	return ledger.Fact{}, false, nil
}

// findDisplaced returns the places of the rebuilt events that were dropped as repeats of something else.
func findDisplaced(q sqldb.Querier, arrivals []Arrival, events []inserted) (places []int, err error) {
	for place, a := range arrivals {
		if a.matchKey == "" || !IsRebuilt(a.Headers) || slices.ContainsFunc(events, func(e inserted) bool { return e.place == place }) {
			continue
		}
		held, err := sqldb.First[ledger.Event](q, `SELECT source, event, headers, body FROM hookmend_events WHERE guid = ? AND source = ?`, a.GUID, a.Source)
		if err != nil {
			return nil, err
		}
		// A pruned event has no key, so it counts as something else. Nothing shows any more that it was the same.
		other := NewArrival(ledger.Arrival{Event: held}, ledger.UnwrapPayload(held.Headers, held.Body))
		if other.matchKey != a.matchKey || !source.SameEvent(other.Facts, a.Facts) {
			places = append(places, place)
		}
	}
	return places, nil
}
