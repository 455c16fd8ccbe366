package ledger

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// This file finds what was withheld, for the people who must be told of it.

// StaleEvent is an event that was withheld from a hook or a destination, or a pull request event that was sent after a newer one.
type StaleEvent struct {
	Mark
	HookID      int64  `db:"hook_id"` // zero for a destination's
	Destination string `db:"destination"`
	// RowID is of its delivery or its outbox row. It is zero for an event that GitHub never sent.
	RowID     int64  `db:"id"`
	LaterGUID string `db:"later_guid"`
	WasSent   bool   `db:"was_sent"`
	CatchUp   string `db:"catch_up"` // as in Delivery
}

// AsStale describes a delivery that a later event has made stale.
func (d Delivery) AsStale(laterGUID string, wasSent bool) StaleEvent {
	e := StaleEvent{Mark: d.asMark(), HookID: d.HookID, RowID: d.ID, LaterGUID: laterGUID, WasSent: wasSent, CatchUp: d.CatchUp}
	e.Event, e.Action = d.Event, d.Action
	return e
}

// Recipient is who lacks the event, or got it late.
func (e StaleEvent) Recipient() Recipient {
	if e.HookID == 0 {
		return DestinationRecipient(e.Destination)
	}
	return HookRecipient(e.HookID)
}

// StaleQuery chooses the stale events of some hooks and destinations.
type StaleQuery struct {
	HookIDs      []int64
	Destinations []string
	// Since and Until go by when an event was first sent. Either may be zero.
	Since, Until Time
	// Unannounced chooses only the withheld pushes and pull request events of which no notice has told.
	Unannounced bool
}

// The + 0 and the || ” keep both planners on the small indexes of what is stale.
const (
	staleDeliveries = `SELECT id, guid, hook_id, repository_id, event, action, catch_up, first_at AS at, `
	withheldOfHooks = staleDeliveries + `superseded_by AS later_guid FROM hookmend_deliveries
		WHERE superseded_by <> '' AND state || '' = 'skipped' AND hook_id + 0 IN (?)`
	sentLateToHooks = staleDeliveries + `sent_after AS later_guid, TRUE AS was_sent FROM hookmend_deliveries
		WHERE sent_after <> '' AND settled_at + 0 > 0 AND hook_id + 0 IN (?)`
	withheldFacts = `
		SELECT guid, hook_id, repository_id, subject, repository, event, action, before_sha, after_sha, changed_at, happened_at AS at, other_guid AS later_guid
		FROM hookmend_facts WHERE hook_id IN (?) AND status = 'superseded'`

	staleForwards = `SELECT id, destination, event, catch_up, created_at AS at, COALESCE((SELECT guid FROM hookmend_events e WHERE e.id = o.receipt_id), '') AS guid, `
	// An event that has been queued again since is not withheld any more, or its new row says that it is.
	withheldOfDestinations = staleForwards + `skipped_for AS later_guid FROM hookmend_outbox o
		WHERE skip_reason = 'superseded' AND destination || '' IN (?) AND (
			SELECT 1 FROM hookmend_outbox again
			WHERE again.receipt_id > 0 AND again.receipt_id = o.receipt_id AND again.destination || '' = o.destination AND again.id + 0 > o.id LIMIT 1) IS NULL`
	sentLateToDestinations = staleForwards + `sent_after AS later_guid, TRUE AS was_sent FROM hookmend_outbox o
		WHERE sent_after <> '' AND destination || '' IN (?)`

	isUnannounced = ` AND announced = FALSE AND event IN ('push', 'pull_request')`
)

// StaleEvents returns the events that a query chooses, with what their payloads say.
func (l *Ledger) StaleEvents(ctx context.Context, query StaleQuery) ([]StaleEvent, error) {
	q := l.db.Read(ctx)
	ofHooks, ofDestinations := []string{withheldOfHooks, withheldFacts, sentLateToHooks}, []string{withheldOfDestinations, sentLateToDestinations}
	if query.Unannounced {
		ofHooks, ofDestinations = []string{withheldOfHooks + isUnannounced, withheldFacts + isUnannounced}, []string{withheldOfDestinations + isUnannounced}
	}
	logged, err := allStale(q, ofHooks, query.HookIDs)
	if err != nil {
		return nil, err
	}
	forwarded, err := allStale(q, ofDestinations, query.Destinations)
	if err != nil {
		return nil, err
	}
	until := cmp.Or(query.Until, math.MaxInt64)
	events := slices.DeleteFunc(append(logged, forwarded...), func(e StaleEvent) bool { return e.At < query.Since || e.At > until })
	return events, l.AddStaleFacts(ctx, events)
}

func allStale[T any](q sqldb.Querier, queries []string, recipients []T) (events []StaleEvent, err error) {
	for _, query := range queries {
		found, err := sqldb.AllIn[StaleEvent](q, query, recipients)
		if err != nil {
			return nil, err
		}
		events = append(events, found...)
	}
	return events, nil
}

// AddStaleFacts fills in what the payloads of some events say, where that is known.
func (l *Ledger) AddStaleFacts(ctx context.Context, events []StaleEvent) error {
	guids := make([]string, len(events))
	for i, e := range events {
		guids[i] = e.GUID
	}
	entries, err := l.IndexEntries(ctx, guids)
	for i, e := range events {
		if entry, isKnown := entries[e.GUID]; isKnown {
			events[i].Facts = entry.Facts
			if e.HookID == 0 {
				events[i].Mark = events[i].atDestination()
			}
		}
	}
	return err
}

// StaleSubject is one recipient's stale events of one kind about one subject. Either all were withheld, or all were sent.
type StaleSubject struct {
	Events []StaleEvent // oldest first
	// Newest is the newest push that is known to have arrived, and Untouched the paths that only the withheld ones are known to have changed.
	Newest    Mark
	Untouched []string
	// Unread counts the pushes to the repository that arrived after the withheld ones, and whose payloads nobody has read.
	Unread int
}

// GroupStale puts events together by recipient and subject. What can undo work comes first, and then the most recent.
func GroupStale(events []StaleEvent) (subjects []StaleSubject) {
	type key struct {
		recipient      Recipient
		subject, event string
		wasSent        bool
	}
	events = slices.SortedFunc(slices.Values(events), func(a, b StaleEvent) int {
		return cmp.Or(cmp.Compare(a.ChangedAt, b.ChangedAt), cmp.Compare(a.At, b.At), cmp.Compare(a.RowID, b.RowID))
	})
	for _, alike := range group.By(events, func(e StaleEvent) key {
		return key{recipient: e.Recipient(), subject: e.Subject.Key(), event: e.Event, wasSent: e.WasSent}
	}) {
		subjects = append(subjects, StaleSubject{Events: alike})
	}
	rank := func(s StaleSubject) int { return slices.Index([]string{"pull_request", "push"}, s.Last().Event) }
	slices.SortStableFunc(subjects, func(a, b StaleSubject) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(b.Last().At, a.Last().At)) })
	return subjects
}

// Last is the newest of the events.
func (s StaleSubject) Last() StaleEvent { return s.Events[len(s.Events)-1] }

// mostLaterPushes bounds the work of describing one repository's withheld pushes.
const mostLaterPushes = 1000

// CompareWithLaterPushes completes the subjects that are about pushes.
func (l *Ledger) CompareWithLaterPushes(ctx context.Context, subjects []StaleSubject) error {
	var refs []*StaleSubject
	for i, s := range subjects {
		if s.Last().Event == "push" && s.Last().Subject != "" {
			refs = append(refs, &subjects[i])
		}
	}
	type key struct {
		recipient    Recipient
		repositoryID int64
	}
	for _, ofRepository := range group.By(refs, func(s *StaleSubject) key {
		return key{recipient: s.Last().Recipient(), repositoryID: s.Last().RepositoryID}
	}) {
		if err := l.compareInRepository(ctx, ofRepository); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) compareInRepository(ctx context.Context, refs []*StaleSubject) error {
	var (
		known  []Mark
		unread []Delivery
		err    error
	)
	if first := slices.MinFunc(refs, func(a, b *StaleSubject) int { return cmp.Compare(a.Events[0].At, b.Events[0].At) }).Events[0]; first.HookID != 0 {
		if known, unread, err = l.PushesArrivedSince(ctx, first.HookID, first.Mark, mostLaterPushes); err != nil {
			return err
		}
	}
	for _, s := range refs {
		first := s.Events[0]
		if first.HookID == 0 {
			if known, err = l.pushesQueuedSince(ctx, first.Destination, first.Mark); err != nil {
				return err
			}
		}
		s.Unread = 0
		for _, d := range unread {
			if d.FirstAt >= first.At {
				s.Unread++
			}
		}
		if err := l.compareWith(ctx, s, known); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) compareWith(ctx context.Context, s *StaleSubject, arrivals []Mark) error {
	last := s.Last()
	// What superseded them may have come by another hook.
	later, err := withFacts(l.db.Read(ctx), []Mark{{Occurrence: subject.Occurrence{GUID: last.LaterGUID, RepositoryID: last.RepositoryID}}})
	if err != nil {
		return err
	}
	arrivals = append(later, arrivals...)
	if s.Newest, err = l.NewestPush(ctx, last.Recipient(), last.Mark, arrivals); err != nil {
		return err
	}
	var withheld, arrived []subject.Occurrence
	for _, e := range s.Events {
		withheld = append(withheld, e.Occurrence)
	}
	for _, arrival := range arrivals {
		if arrival.SharesMarkWith(last.Occurrence) {
			arrived = append(arrived, arrival.Occurrence)
		}
	}
	s.Untouched = subject.UntouchedPaths(withheld, arrived, s.Newest.GUID)
	return nil
}

// NewestPush returns the latest of a ref's mark and of some arrivals, which are oldest first. like is any push to that ref.
// Its GUID is empty if there is none.
func (l *Ledger) NewestPush(ctx context.Context, of Recipient, like Mark, arrivals []Mark) (Mark, error) {
	name, _ := like.MovesMark()
	marks := newMarkSet(l.db.Read(ctx))
	if err := marks.load(of, []subject.MarkName{name}); err != nil {
		return Mark{}, err
	}
	for _, arrival := range arrivals {
		if arrival.SharesMarkWith(like.Occurrence) {
			marks.move(arrival)
		}
	}
	return marks.byName[name], marks.err
}

// PushesArrivedSince returns the last pushes, up to a limit, that have arrived by a hook from one push's repository since that push.
// Those whose payloads are known come oldest first, and the others newest first.
func (l *Ledger) PushesArrivedSince(ctx context.Context, hookID int64, push Mark, limit int) (known []Mark, unread []Delivery, err error) {
	arrived, err := l.ArrivedAfter(ctx, hookID, Delivery{Event: "push", RepositoryID: push.RepositoryID, FirstAt: push.At}, limit)
	if err != nil {
		return nil, nil, err
	}
	known, err = deliveriesWithFacts(l.db.Read(ctx), arrived)
	slices.Reverse(known)
	return known, without(arrived, known), err
}

// ArrivedAfter returns, newest first, up to limit of the deliveries in another's thread that are not older than it, and have arrived by a hook.
func (l *Ledger) ArrivedAfter(ctx context.Context, hookID int64, d Delivery, limit int) (arrived []Delivery, err error) {
	for _, marked := range []bool{false, true} {
		found, err := sqldb.All[Delivery](l.db.Read(ctx), `
			SELECT `+deliveryColumns+arrivedInThread+` AND first_at >= ? ORDER BY first_at DESC, first_id DESC LIMIT ?`,
			hookID, d.RepositoryID, d.Event, marked, mayPrecede(d.FirstAt), limit)
		if err != nil {
			return nil, err
		}
		arrived = append(arrived, found...)
	}
	slices.SortFunc(arrived, func(a, b Delivery) int { return CompareAge(b, a) })
	return arrived[:min(len(arrived), limit)], nil
}

// pushesQueuedSince returns, oldest first, the last pushes to one push's ref that are not older than it, and that a destination has taken or is about to be sent.
func (l *Ledger) pushesQueuedSince(ctx context.Context, destination string, push Mark) ([]Mark, error) {
	pushes, err := sqldb.All[Mark](l.db.Read(ctx), `
		SELECT guid, subject, event, before_sha, after_sha, changed_at, paths, payload_repository_id AS repository_id FROM hookmend_subjects s
		WHERE subject_key = ? AND subject_key <> '' AND changed_at >= ? AND event = 'push' AND (
			SELECT 1 FROM hookmend_events e WHERE e.guid = s.guid AND (
				SELECT 1 FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id = e.id
					AND destination || '' = ? AND skip_reason || '' = '' AND state || '' <> 'dead' LIMIT 1) = 1
			LIMIT 1) = 1
		ORDER BY changed_at DESC, indexed_at DESC LIMIT ?`, push.Subject.Key(), push.ChangedAt, destination, mostLaterPushes)
	slices.Reverse(pushes)
	return pushes, err
}

// LastPushesTo returns a hook's deliveries of the last few pushes to a ref whose payloads are known.
func (l *Ledger) LastPushesTo(ctx context.Context, hookID int64, ref subject.Subject) ([]Delivery, error) {
	guids, err := sqldb.All[string](l.db.Read(ctx), `
		SELECT guid FROM hookmend_subjects WHERE subject_key = ? AND subject_key <> '' AND event = 'push' ORDER BY changed_at DESC LIMIT ?`,
		ref.Key(), subject.MostLinks)
	if err != nil {
		return nil, err
	}
	return l.HookDeliveries(ctx, hookID, guids)
}

// NoteSentLate records that a delivery was sent after a newer event about the same pull request.
func (l *Ledger) NoteSentLate(ctx context.Context, e StaleEvent) error {
	return l.db.Exec(ctx, `UPDATE hookmend_deliveries SET sent_after = ? WHERE id = ?`, e.LaterGUID, e.RowID)
}

// noteLateForwards is NoteSentLate for the outbox rows of pull request events that have just had a 2xx. It looks at the nearest few newer events.
func noteLateForwards(q sqldb.Querier, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	const newerThatWasTaken = `(
		SELECT guid FROM (
			SELECT guid FROM hookmend_subjects WHERE subject_key = o.series AND subject_key <> '' AND event || '' = 'pull_request' AND changed_at > (
				SELECT changed_at FROM hookmend_subjects WHERE guid = (SELECT guid FROM hookmend_events WHERE id = o.receipt_id))
			ORDER BY changed_at LIMIT 20) AS newer
		WHERE (
			SELECT 1 FROM hookmend_events e WHERE e.guid = newer.guid AND (
				SELECT 1 FROM hookmend_outbox taken WHERE taken.receipt_id > 0 AND taken.receipt_id = e.id
					AND taken.destination || '' = o.destination AND taken.state || '' = 'sent' AND taken.skip_reason || '' = '' LIMIT 1) = 1
			LIMIT 1) = 1
		LIMIT 1)`
	return q.Exec(`UPDATE hookmend_outbox AS o SET sent_after = ` + newerThatWasTaken + ` WHERE id IN ` + numberList(ids...) + ` AND ` + newerThatWasTaken + ` IS NOT NULL`)
}
