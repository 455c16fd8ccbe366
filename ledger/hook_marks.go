package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// This file has the writes by which a hook's marks follow its deliveries, and by which a delivery is withheld.

// lockHook keeps other writers of a hook's marks out. It comes before any lock on deliveries, as the check of a lease does.
func lockHook(q sqldb.Querier, hookID int64) error {
	if inLockOrder(q) == "" {
		return nil
	}
	return q.Exec(`SELECT 1 FROM hookmend_hooks WHERE id = ?`+inLockOrder(q), hookID)
}

// markArrivals moves a hook's marks, and notes that these arrivals, and any others named, need not be compared again.
func markArrivals(q sqldb.Querier, hookID int64, arrivals []Mark, others ...string) error {
	guids := slices.Clone(others)
	for _, arrival := range arrivals {
		guids = append(guids, arrival.GUID)
	}
	if len(guids) == 0 {
		return nil
	}
	if err := lockHook(q, hookID); err != nil {
		return err
	}
	if err := moveMarks(q, HookRecipient(hookID), arrivals); err != nil {
		return err
	}
	return q.Exec(`UPDATE hookmend_deliveries SET marked = TRUE WHERE `+namedInHook+` AND settled_at + 0 > 0`, guids, hookID)
}

// markSettled moves a hook's marks by those of some settled deliveries whose payloads are known.
func markSettled(q sqldb.Querier, hookID int64, settled []Delivery) error {
	settled = slices.DeleteFunc(slices.Clone(settled), func(d Delivery) bool { return !subject.CanSupersede(d.Event, d.Action) })
	slices.SortFunc(settled, func(a, b Delivery) int {
		return cmp.Or(cmp.Compare(a.LastAt, b.LastAt), cmp.Compare(a.AttemptID, b.AttemptID))
	})
	arrivals, err := deliveriesWithFacts(q, settled)
	if err != nil {
		return err
	}
	return markArrivals(q, hookID, arrivals)
}

// ArrivedFacts returns the newest of what the audit knows to have arrived since a fact, about the same subject, oldest first.
// Without the inbox few payloads are known, so a fact that is paired by time stands for its row.
func (l *Ledger) ArrivedFacts(ctx context.Context, hook Hook, log HookLog, f Fact, subjectKeys []string) (arrived []Mark, err error) {
	later, err := selectFacts(l.db.Read(ctx), isLaterFact+` AND (status || '' = 'rebuilt' OR status || '' IN ('paired', 'matched') AND (
			(SELECT 1 FROM hookmend_deliveries d WHERE d.guid = r.other_guid AND d.hook_id + 0 = r.hook_id AND d.settled_at + 0 > 0 AND d.proof <> ?) = 1 OR
			(SELECT 1 FROM hookmend_events e WHERE e.guid = r.other_guid AND e.source || '' = ?) = 1))
		ORDER BY happened_at DESC, sequence DESC LIMIT ?`,
		subjectKeys, f.At, f.HookID, f.Event, log.tooWeak(), SourceOf(hook.Kind, hook.GitHubID), mostLaterFacts)
	for _, other := range slices.Backward(later) {
		arrived = append(arrived, other.asMark())
	}
	return arrived, err
}

// asMark goes by the GUID under which the fact has arrived.
func (f Fact) asMark() Mark {
	e := f.Delivery().asMark()
	e.Facts = f.Facts
	if f.Status != FactRebuilt {
		e.GUID = f.OtherGUID
	}
	return e
}

// unmarkMissing takes deliveries that have lost their receipts. They stop being marks, and what they withheld is judged again.
func unmarkMissing(q sqldb.Querier, hookID int64, missing []Delivery) error {
	events, err := deliveriesWithFacts(q, missing)
	if err != nil {
		return err
	}
	wereMarks, err := forgetArrivals(q, HookRecipient(hookID), events)
	if err != nil {
		return err
	}
	for _, e := range wereMarks { // the newest of what else has arrived takes its place
		err := q.Exec(`
			UPDATE hookmend_deliveries SET marked = FALSE WHERE hook_id + 0 = ? AND guid IN (
				SELECT guid FROM hookmend_subjects WHERE subject_key = ? AND subject_key <> '' ORDER BY changed_at DESC LIMIT ?)`,
			hookID, e.Subject.Key(), BatchSize)
		if err != nil {
			return err
		}
	}
	err = q.Exec(`
		UPDATE hookmend_facts SET status = 'missing', other_guid = '', closed_at = 0
		WHERE other_guid IN (?) AND other_guid <> '' AND hook_id + 0 = ? AND status || '' = 'superseded'`, GUIDsOf(missing), hookID)
	if err != nil {
		return err
	}
	withheld, err := idsInLockOrder(q, `superseded_by <> '' AND superseded_by IN (?)
		AND hook_id + 0 IN (SELECT id FROM hookmend_hooks WHERE id = ? OR trouble = 'gone')`, GUIDsOf(missing), hookID)
	for batch := range slices.Chunk(withheld, BatchSize) {
		if err := changeDeliveries(q, batch, `superseded_by = '', withheld_at = 0 WHERE id IN (?)`); err != nil {
			return err
		}
	}
	return err
}

// Withhold records that deliveries are superseded by an event that has arrived. They then stay withheld.
func (l *Ledger) Withhold(ctx context.Context, ids []int64, laterGUID string, now Time) error {
	return l.changeDeliveries(ctx, ids, `superseded_by = ?, withheld_at = ?, announced = FALSE, catch_up = '', doubt = '' WHERE settled_at + 0 = 0 AND id IN (?)`, laterGUID, now)
}

// NoteDoubt records why deliveries were not sent, or with an empty doubt, that it has ended.
func (l *Ledger) NoteDoubt(ctx context.Context, ids []int64, doubt Doubt) error {
	return l.changeDeliveries(ctx, ids, `doubt = ? WHERE id IN (?)`, doubt)
}

// PruneMarks deletes a hook's marks from before a time, except those that a delivery or an unlogged gap may yet be compared with.
// A deleted hook's gaps are compared with the marks of the hook that replaced it.
func (l *Ledger) PruneMarks(ctx context.Context, hook Hook, before Time) error {
	q := l.db.Read(ctx)
	oldest, err := sqldb.First[Time](q, `SELECT at FROM hookmend_marks WHERE recipient = ? AND at < ? LIMIT 1`, HookRecipient(hook.ID), before)
	if err != nil || oldest == 0 {
		return err
	}
	gone, err := sqldb.All[Hook](q, `SELECT `+hookColumns+` FROM hookmend_hooks WHERE trouble = 'gone'`)
	if err != nil {
		return err
	}
	var judged []int64
	for _, h := range append(slices.DeleteFunc(gone, func(other Hook) bool { return !hook.Replaces(other) }), hook) {
		judged = append(judged, h.ID)
	}
	if before, err = beforeAllOwed(q, before, `id IN (?)`, judged); err != nil {
		return err
	}
	return l.pruneMarks(ctx, HookRecipient(hook.ID), before, `TRUE`)
}

// beforeAllOwed moves a time back before every delivery and unlogged gap that is still owed by the hooks that meet a condition.
func beforeAllOwed(q sqldb.Querier, before Time, condition string, args ...any) (Time, error) {
	oldest, err := sqldb.First[Time](q, `
		WITH judged AS (SELECT id FROM hookmend_hooks WHERE `+condition+`)
		SELECT COALESCE(min(at), 0) FROM (
			SELECT (SELECT min(first_at) FROM hookmend_deliveries WHERE hook_id = h.id AND settled_at = 0) AS at FROM judged h
			UNION ALL
			SELECT (SELECT min(happened_at) FROM hookmend_facts WHERE hook_id = h.id AND status IN ('missing', 'uncertain')) FROM judged h
		) AS owed`, args...)
	if oldest > 0 {
		before = min(before, mayPrecede(oldest))
	}
	return before, err
}
