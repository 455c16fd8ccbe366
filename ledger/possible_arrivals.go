package ledger

import (
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Marks know only what has arrived. This file has the parts of a judgement that are about what may have, or is still to.

// spareTheReopened lets go what a close has made stale, if a reopening that is still owed will undo that close.
func (j *threadJudge) spareTheReopened() error {
	var from Time
	for _, e := range j.events {
		if later := j.answers[e.GUID].Later; later.MayBeReopened() {
			from = Earliest(from, later.laterFrom())
		}
	}
	if from == 0 {
		return nil
	}
	owed, err := sqldb.All[Delivery](j.q, `
		SELECT `+deliveryColumns+` FROM hookmend_deliveries WHERE hook_id = ? AND settled_at = 0 AND first_at >= ?
			AND repository_id + 0 = ? AND event = 'pull_request' AND action = 'reopened'
		ORDER BY first_at LIMIT ?`, j.Logs[0].HookID, from, j.thread.RepositoryID, BatchSize)
	if err != nil {
		return err
	}
	reopenings, err := j.learn(owed)
	stillClosed := newMarkSet(j.q)
	stillClosed.byName = maps.Clone(j.marks.byName)
	for _, reopening := range reopenings {
		name, _ := reopening.MovesMark()
		if mark := stillClosed.byName[name]; mark.MayBeReopened() && reopening.ChangedAt > mark.ChangedAt {
			delete(stillClosed.byName, name)
		}
	}
	for _, e := range j.events {
		answer := j.answers[e.GUID]
		answer.Later, _ = stillClosed.superseding(e)
		j.answers[e.GUID] = answer
	}
	return err
}

// learn returns the facts of some of the hook's unsettled deliveries. It reads those that could change an answer, or else doubts that answer.
func (j *threadJudge) learn(deliveries []Delivery) ([]Mark, error) {
	known, err := deliveriesWithFacts(j.q, deliveries)
	if err != nil {
		return nil, err
	}
	unknown := slices.DeleteFunc(without(deliveries, known), func(d Delivery) bool { return !j.isNeeded(d) })
	learnt, unread, err := j.read(j.Read, j.Logs[0], unknown)
	j.doubtFor(unread)
	return append(known, learnt...), err
}

// doubtForBlindGaps holds back an event after which some of a log was never read.
func (j *threadJudge) doubtForBlindGaps() {
	for _, e := range j.events {
		isBeforeABlindGap := slices.ContainsFunc(j.Logs, func(log HookLog) bool { return e.At < log.BlindUntil })
		if isBeforeABlindGap && j.answers[e.GUID].Later.GUID == "" {
			j.doubt(e.GUID, DoubtBlind)
		}
	}
}

// doubtForPossible holds back an event that would be stale if one of some deliveries turned out to have arrived.
func (j *threadJudge) doubtForPossible(deliveries []Delivery, why Doubt) error {
	if !subject.CanUndoWork(j.thread.Event) {
		return nil
	}
	possible, err := j.learn(slices.DeleteFunc(slices.Clone(deliveries), func(d Delivery) bool { return d.Thread() != j.thread }))
	if err != nil {
		return err
	}
	supposed := newMarkSet(j.q)
	for _, arrival := range possible {
		supposed.move(arrival)
	}
	for _, e := range j.events {
		if _, wouldBeStale := supposed.superseding(e); wouldBeStale && j.answers[e.GUID].Later.GUID == "" {
			j.doubt(e.GUID, why)
		}
	}
	return supposed.err
}
