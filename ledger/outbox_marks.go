package ledger

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// A destination's marks move with each 2xx, and every claim compares its rows with them. A final answer moves none.

// atDestination returns an event whose facts are known, as a destination's marks name it.
func (e Mark) atDestination() Mark {
	e.RepositoryID = e.PayloadRepositoryID
	return e
}

// eventsAsMarks returns a Mark for each of some received events. It is zero for one that has no subject.
func eventsAsMarks(q sqldb.Querier, eventIDs []int64) ([]Mark, error) {
	if len(eventIDs) == 0 {
		return nil, nil
	}
	type row struct {
		ID int64 `db:"id"`
		Mark
	}
	// A join could be planned as a walk through all subjects. A subquery with a limit cannot.
	rows, err := sqldb.All[row](q, `
		SELECT e.id, e.guid, e.received_at AS at, s.subject, s.event, s.action, s.before_sha, s.after_sha, s.changed_at, s.attempt, s.state,
			s.payload_repository_id AS repository_id
		FROM hookmend_events e CROSS JOIN `+
		q.OnPostgres(`LATERAL (SELECT * FROM hookmend_subjects WHERE guid = e.guid LIMIT 1)`)+q.OnSQLite(`hookmend_subjects`)+` s
		WHERE e.id IN `+numberList(eventIDs...)+` AND s.guid = e.guid AND s.subject <> ''`)
	byID := make(map[int64]Mark, len(rows))
	for _, r := range rows {
		byID[r.ID] = r.Mark
	}
	marks := make([]Mark, len(eventIDs))
	for i, id := range eventIDs {
		marks[i] = byID[id]
	}
	return marks, err
}

// withholdStale finishes the claimed rows whose event is older than one that the destination has taken. It gives each row its About.
func (c *Claimer) withholdStale(q sqldb.Querier, rows []ClaimedRow, now Time) (wanted, withheld []ClaimedRow, err error) {
	if !slices.ContainsFunc(rows, func(row ClaimedRow) bool { return row.ReceiptID > 0 }) {
		return rows, nil, nil
	}
	eventIDs := make([]int64, len(rows))
	for i, row := range rows {
		eventIDs[i] = row.ReceiptID
	}
	events, err := eventsAsMarks(q, eventIDs)
	if err != nil {
		return nil, nil, err
	}
	var judged []Mark
	for i := range rows {
		row := &rows[i]
		row.About = events[i]
		_, isCatchUp := row.catchUpGUID()
		row.mayBeWithheld = isCatchUp || c.rules.Superseded.Withholds(row.About.Event, row.About.Action)
		if row.mayBeWithheld {
			judged = append(judged, row.About)
		}
	}
	marks, err := c.marksJudging(q, judged)
	if err != nil {
		return nil, nil, err
	}
	var withheldIDs, withheldEvents []int64
	for _, row := range rows {
		later, err := reasonToWithhold(q, marks, row)
		if err != nil {
			return nil, nil, err
		}
		if later == "" {
			wanted = append(wanted, row)
			continue
		}
		if guid, isCatchUp := row.catchUpGUID(); isCatchUp {
			if err := c.withdrawCatchUp(q, row.ID, guid, now); err != nil {
				return nil, nil, err
			}
			continue
		}
		if err := skipRows(q, Skip{OutboxID: row.ID, Reason: SkipSuperseded, LaterGUID: later, At: now}); err != nil {
			return nil, nil, err
		}
		withheld = append(withheld, row)
		withheldIDs = append(withheldIDs, row.ID)
		withheldEvents = append(withheldEvents, row.ReceiptID)
	}
	if err := rejudgeForwards(q, withheldEvents); err != nil {
		return nil, nil, err
	}
	return wanted, withheld, c.passTurns(q, withheldIDs, now)
}

func (c *Claimer) marksJudging(q sqldb.Querier, events []Mark) (*markSet, error) {
	recipients := []Recipient{c.recipient()}
	if c.rules.IsRetired {
		names, err := sqldb.All[string](q, `SELECT name FROM hookmend_destinations WHERE url_hash = ? AND name <> ?`, c.urlHash, c.rules.Name)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			recipients = append(recipients, DestinationRecipient(name))
		}
	}
	return marksJudging(q, events, recipients...)
}

// reasonToWithhold returns the GUID of the later event for which a row is withheld, if there is one.
func reasonToWithhold(q sqldb.Querier, marks *markSet, row ClaimedRow) (laterGUID string, err error) {
	if !row.mayBeWithheld {
		return "", nil
	}
	mark, isStale := marks.superseding(row.About)
	if !isStale || marks.err != nil {
		return "", marks.err
	}
	if mayGo, err := row.mayGoStale(q, mark); mayGo || err != nil {
		return "", err
	}
	return mark.GUID, nil
}

// MayBeStaleAfter reports whether the row should be judged again before it is sent, now that the destination has taken another.
func (r *ClaimedRow) MayBeStaleAfter(taken *ClaimedRow) bool {
	if !r.mayBeWithheld || r.About.Subject != taken.About.Subject {
		return false
	}
	name, moves := taken.About.MovesMark()
	noLinks := func(string) []string { return nil }
	return moves && slices.Contains(r.About.JudgedBy(), name) && taken.About.Supersedes(r.About.Occurrence, noLinks)
}

func (c *Claimer) recipient() Recipient { return DestinationRecipient(c.rules.Name) }

// ForgetLostForwards takes back a destination's marks whose events got a 2xx and left no receipt, as after a restore.
// The latest event that has a receipt becomes the mark. Those of the withheld forwards that are then no longer stale
// lose their rows, so that a pass forwards them again. It reports whether there were any.
func (l *Ledger) ForgetLostForwards(ctx context.Context, hookID int64, destination string, lost, withheld []Forward) (released bool, err error) {
	claimer := l.NewClaimer(DestinationRules{Name: destination})
	lostEvents, err := forwardsAsMarks(l.db.Read(ctx), lost)
	if err != nil {
		return false, err
	}
	// Most of them are not marks, and looking first spares the inbox a wait for the lock.
	marks := newMarkSet(l.db.Read(ctx))
	if err := marks.load(claimer.recipient(), namesMovedBy(lostEvents)); err != nil {
		return false, err
	}
	inDoubt := map[subject.MarkName]bool{}
	for _, e := range lostEvents {
		name, _ := e.MovesMark()
		inDoubt[name] = true
		if marks.byName[name].GUID != e.GUID {
			continue
		}
		if err := claimer.write(ctx, func(q sqldb.Querier) error { return claimer.fallBackToReceipts(q, hookID, e) }); err != nil {
			return false, err
		}
	}
	wanted, err := claimer.noLongerStale(l.db.Read(ctx), withheld, inDoubt)
	if err != nil {
		return false, err
	}
	for batch := range slices.Chunk(wanted, sqldb.BatchSize) {
		if err := l.db.Write(ctx, func(q sqldb.Querier) error { return releaseWithheld(q, hookID, batch) }); err != nil {
			return false, err
		}
	}
	return len(wanted) > 0, nil
}

// forwardsAsMarks leaves out the forwards whose payloads are unknown.
func forwardsAsMarks(q sqldb.Querier, forwards []Forward) ([]Mark, error) {
	marks := make([]Mark, len(forwards))
	for i, f := range forwards {
		marks[i] = Mark{Occurrence: subject.Occurrence{GUID: f.Event.GUID}, At: f.Event.ReceivedAt}
	}
	known, err := withFacts(q, marks)
	for i, e := range known {
		known[i] = e.atDestination()
	}
	return known, err
}

// fallBackToReceipts replaces a mark with the latest event of its subject that has left a receipt, or with none.
func (c *Claimer) fallBackToReceipts(q sqldb.Querier, hookID int64, lost Mark) error {
	wereMarks, err := forgetArrivals(q, c.recipient(), []Mark{lost})
	if len(wereMarks) == 0 {
		return err
	}
	held, err := sqldb.All[Mark](q, `
		SELECT guid, indexed_at AS at, subject, event, action, before_sha, after_sha, changed_at, attempt, state, payload_repository_id AS repository_id
		FROM hookmend_subjects s
		WHERE subject_key = ? AND subject_key <> '' AND event || '' = ?
			AND (SELECT proof FROM hookmend_deliveries d WHERE d.guid = s.guid AND d.hook_id + 0 = ?) = ?
		ORDER BY changed_at DESC LIMIT ?`, lost.Subject.Key(), lost.Event, hookID, ByReceipt, subject.MostLinks)
	if err != nil {
		return err
	}
	slices.Reverse(held)
	return moveMarks(q, c.recipient(), held)
}

// noLongerStale judges again those withheld forwards that one of some marks may have withheld.
func (c *Claimer) noLongerStale(q sqldb.Querier, withheld []Forward, inDoubt map[subject.MarkName]bool) ([]Forward, error) {
	events, err := forwardsAsMarks(q, withheld)
	if err != nil {
		return nil, err
	}
	laterOf, err := supersededBy(q, c.recipient(), events)
	isWanted := map[string]bool{}
	for _, e := range events {
		isWanted[e.GUID] = laterOf[e.GUID] == "" && slices.ContainsFunc(e.JudgedBy(), func(name subject.MarkName) bool { return inDoubt[name] })
	}
	return slices.DeleteFunc(slices.Clone(withheld), func(f Forward) bool { return !isWanted[f.Event.GUID] }), err
}

func releaseWithheld(q sqldb.Querier, hookID int64, batch []Forward) error {
	var notes []ForwardNote
	var rowIDs []int64
	for _, f := range batch {
		notes = append(notes, f.EndedWith(""))
		rowIDs = append(rowIDs, f.Row.ID)
	}
	if err := deleteOutboxRows(q, rowIDs); err != nil {
		return err
	}
	return saveForwardNotes(q, hookID, notes...)
}

// PruneDestinationMarks deletes the marks from before a time, unless something older could still be sent:
// an unsent row or a dead letter about the mark's subject, or a delivery or an audited event that has yet to reach the inbox.
func (l *Ledger) PruneDestinationMarks(ctx context.Context, before Time) error {
	q := l.db.Read(ctx)
	before, err := beforeAllOwed(q, before, `TRUE`)
	if err != nil {
		return err
	}
	destinations, err := sqldb.All[string](q, `SELECT name FROM hookmend_destinations`)
	for _, destination := range destinations {
		unneeded, err := unneededMarks(q, destination, before)
		if err != nil {
			return err
		}
		for names := range slices.Chunk(unneeded, sqldb.BatchSize) {
			if err := l.pruneMarks(ctx, DestinationRecipient(destination), before, `name IN (?)`, names); err != nil {
				return err
			}
		}
	}
	return err
}

// unneededMarks names a destination's marks from before a time that judge none of its unsent rows and dead letters.
func unneededMarks(q sqldb.Querier, destination string, before Time) ([]subject.MarkName, error) {
	old, err := sqldb.All[subject.MarkName](q, `SELECT name FROM hookmend_marks WHERE recipient = ? AND at < ?`, DestinationRecipient(destination), before)
	if err != nil || len(old) == 0 {
		return nil, err
	}
	const eventsOfRows = `SELECT receipt_id FROM hookmend_outbox WHERE destination = ?`
	eventIDs, err := sqldb.All[int64](q, eventsOfRows+` AND state = 'unsent' UNION `+eventsOfRows+` AND state = 'dead'`, destination, destination)
	if err != nil {
		return nil, err
	}
	isNeeded := map[subject.MarkName]bool{}
	for batch := range slices.Chunk(eventIDs, sqldb.BatchSize) {
		events, err := eventsAsMarks(q, batch)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			for _, name := range e.JudgedBy() {
				isNeeded[name] = true
			}
		}
	}
	return slices.DeleteFunc(old, func(name subject.MarkName) bool { return isNeeded[name] }), nil
}
