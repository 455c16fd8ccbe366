package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// A rebuilt event and GitHub's own delivery of it are twins, and are forwarded only once.
//
// A rebuilt event leaves a marker in hookmend_rebuilt_events, and at most one original is paired with each marker.
// Both events are stored. The one that arrives second is withheld from the destinations that get the first.
// In any doubt an event is forwarded, because a repeat costs less than a loss.

// Twin names the earlier of two events that announce the same thing.
type Twin struct {
	ID   int64  `db:"id"`
	GUID string `db:"guid"`
}

// EarlierTwins returns the earlier twin of each event in a batch that has one, by the id of the later event.
func (l *Ledger) EarlierTwins(ctx context.Context, events []Event) (map[int64]Twin, error) {
	var ids []int64
	for _, e := range events {
		if subject.IsAudited(e.Event, e.Action) {
			ids = append(ids, e.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	type pair struct {
		Twin
		LaterID int64 `db:"later_id"`
	}
	pairs, err := sqldb.All[pair](l.db.Read(ctx), `
		SELECT later_id, earlier_id AS id, COALESCE((SELECT guid FROM hookmend_events WHERE id = earlier_id), '') AS guid FROM (
			SELECT event_id AS later_id, original_id AS earlier_id FROM hookmend_rebuilt_events WHERE event_id IN (?)
			UNION ALL
			SELECT original_id, event_id FROM hookmend_rebuilt_events WHERE original_id > 0 AND original_id IN (?)
		) AS pairs WHERE earlier_id BETWEEN 1 AND later_id`, ids, ids)
	earlier := make(map[int64]Twin, len(pairs))
	for _, p := range pairs {
		earlier[p.LaterID] = p.Twin
	}
	return earlier, err
}

// pairTwins takes no statement for a batch in which nothing is rebuilt or has a marker.
func pairTwins(q sqldb.Querier, stored []storedArrival) (err error) {
	var markedKeys []string
	for _, a := range stored {
		switch {
		case a.about.twinKey == "":
		case a.IsRebuilt():
			markedKeys = append(markedKeys, a.about.twinKey)
			err = pairRebuilt(q, a.Arrival)
		case a.markerWaits, slices.Contains(markedKeys, a.about.twinKey):
			err = pairOriginal(q, a.Arrival)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// possibleTwin is a stored event that may be an arrival's twin.
type possibleTwin struct {
	Twin
	subject.Facts
}

// pairOriginal pairs a delivery from GitHub with a rebuilt event that came before it, if there is one.
func pairOriginal(q sqldb.Querier, a Arrival) error {
	markers, err := sqldb.All[possibleTwin](q, `
		SELECT event_id AS id, changed_at, COALESCE((SELECT guid FROM hookmend_events WHERE id = event_id), '') AS guid
		FROM hookmend_rebuilt_events WHERE match_key = ? AND original_id = 0`, a.about.twinKey)
	if err != nil {
		return err
	}
	for i, marker := range markers {
		// The keys are equal, so only the time can tell the two apart.
		markers[i].Facts = a.about.Facts
		markers[i].ChangedAt = marker.ChangedAt
	}
	rebuilt := nearestTwin(a.about.Facts, markers)
	if rebuilt.ID == 0 {
		return nil
	}
	if err := q.Exec(`UPDATE hookmend_rebuilt_events SET original_id = ? WHERE event_id = ?`, a.ID, rebuilt.ID); err != nil {
		return err
	}
	return withholdTwin(q, a, rebuilt)
}

// pairRebuilt leaves the marker of a rebuilt event, which is paired at once if the original came before it.
func pairRebuilt(q sqldb.Querier, a Arrival) error {
	fact, err := factRebuiltBy(q, a)
	if err != nil || fact.GUID == "" {
		return err
	}
	originals, err := unpairedOriginals(q, a, fact)
	if err != nil {
		return err
	}
	original := nearestTwin(a.about.Facts, originals)
	awaitsDelivery := fact.OpenedAt > 0 && fact.Status != FactRebuilt
	if original.ID == 0 && !awaitsDelivery {
		return nil // This is a replay of something old. Its marker could only hold back a new event.
	}
	err = q.Exec(`INSERT INTO hookmend_rebuilt_events (event_id, match_key, changed_at, original_id) VALUES (?, ?, ?, ?)`,
		a.ID, a.about.twinKey, a.about.ChangedAt, original.ID)
	if err != nil || original.ID == 0 {
		return err
	}
	return withholdTwin(q, a, original)
}

// factRebuiltBy returns the audit's fact that an arrival rebuilds, or the zero Fact.
//
// Whoever has seen a signed body can send it again with any headers. So the header of a rebuilt event counts only
// if the audit has listed that very event under that GUID for that hook. Any other event is stored and forwarded, and leaves no marker.
func factRebuiltBy(q sqldb.Querier, a Arrival) (Fact, error) {
	type row struct {
		Fact
		HookKind HookKind `db:"kind"`
		GitHubID int64    `db:"github_id"`
	}
	listed, err := sqldb.All[row](q, `
		SELECT f.guid, f.hook_id, f.repository_id, f.subject, f.event, f.action, f.before_sha, f.after_sha, f.changed_at, f.attempt,
			f.not_before, f.status, f.opened_at, h.kind, h.github_id
		FROM hookmend_facts f JOIN hookmend_hooks h ON h.id = f.hook_id WHERE f.guid = ?`, a.GUID)
	for _, r := range listed {
		if SourceOf(r.HookKind, r.GitHubID) == a.Source && r.RepositoryID == a.about.PayloadRepositoryID && subject.SameEvent(r.Facts, a.about.Facts) {
			return r.Fact, nil
		}
	}
	return Fact{}, err
}

// unpairedOriginals returns the hook's earlier events of a fact's kind and subject, except those that belong to another fact.
func unpairedOriginals(q sqldb.Querier, a Arrival, fact Fact) ([]possibleTwin, error) {
	// The || '' and + 0 keep both planners on the indexes of subjects and GUIDs.
	return sqldb.All[possibleTwin](q, `
		SELECT e.id, e.guid, s.subject, s.event, s.action, s.before_sha, s.after_sha, s.changed_at, s.attempt
		FROM hookmend_subjects s JOIN hookmend_events e ON e.guid = s.guid AND e.source || '' = ?
		WHERE s.subject_key IN (?, ?) AND s.subject_key <> '' AND s.event || '' = ? AND s.action = ? AND e.id + 0 < ? AND e.received_at + 0 >= ?
			AND NOT EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE event_id = e.id)
			AND NOT EXISTS (SELECT 1 FROM hookmend_rebuilt_events WHERE original_id > 0 AND original_id = e.id)
			AND NOT EXISTS (SELECT 1 FROM hookmend_facts f
				WHERE f.other_guid = e.guid AND f.other_guid <> '' AND f.hook_id + 0 = ? AND f.status || '' = ? AND f.guid <> ?)`,
		a.Source, a.about.Subject.Key(), fact.Subject.Key(), fact.Event, fact.Action, a.ID, fact.NotBefore.Add(-subject.ClockSlack),
		fact.HookID, FactMatched, fact.GUID)
}

// nearestTwin returns the event that surely announces the same thing, is closest in time, and came first. It is zero if there is none.
func nearestTwin(about subject.Facts, events []possibleTwin) Twin {
	events = slices.DeleteFunc(events, func(e possibleTwin) bool { return !subject.SameEvent(about, e.Facts) })
	if len(events) == 0 {
		return Twin{}
	}
	return slices.MinFunc(events, func(a, b possibleTwin) int {
		return cmp.Or(cmp.Compare(subject.SecondsApart(about, a.Facts), subject.SecondsApart(about, b.Facts)), cmp.Compare(a.ID, b.ID))
	}).Twin
}

// withholdTwin skips an event's new outbox rows at the destinations that have taken its earlier twin, or have that queued.
// Where the twin was never queued, is a dead letter, or was dropped or skipped, the event is still sent.
func withholdTwin(q sqldb.Querier, a Arrival, earlier Twin) error {
	// The || '' keeps both planners on the index of receipts.
	ids, err := sqldb.All[int64](q, `
		SELECT id FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id = ? AND destination || '' IN (
			SELECT destination FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id = ? AND state || '' <> 'dead' AND skip_reason = '')`,
		a.ID, earlier.ID)
	if len(ids) == 0 {
		return err
	}
	skips := make([]Skip, len(ids))
	for i, id := range ids {
		skips[i] = Skip{OutboxID: id, Reason: SkipTwin, LaterGUID: earlier.GUID, At: a.ReceivedAt}
	}
	if err := skipRows(q, skips...); err != nil {
		return err
	}
	return rejudgeForwards(q, []int64{a.ID})
}

// findTakenGUIDs returns the places of the rebuilt events that were dropped as repeats of something else.
func findTakenGUIDs(q sqldb.Querier, arrivals []Arrival, stored []storedArrival) (places []int, err error) {
	for place, a := range arrivals {
		if a.about.twinKey == "" || !a.IsRebuilt() || slices.ContainsFunc(stored, func(s storedArrival) bool { return s.place == place }) {
			continue
		}
		held, err := wholeEvent(q, `guid = ? AND source = ?`, a.GUID, a.Source)
		if err != nil {
			return nil, err
		}
		// A pruned event has no key, so it counts as something else. Nothing shows any more that it was the same.
		other := identify(held, subject.Read(held.Payload()))
		if other.twinKey != a.about.twinKey || !subject.SameEvent(other.Facts, a.about.Facts) {
			places = append(places, place)
		}
	}
	return places, nil
}
