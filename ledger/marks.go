package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// For each hook or destination and each subject, the ledger keeps a mark: the latest event that has arrived there.
// Every way of sending compares an event with its mark. Package subject has the rules.

// Recipient is whose marks they are. Live hooks never share theirs.
type Recipient string

// HookRecipient is the receiver at the URL of the hook with this id in the ledger.
func HookRecipient(hookID int64) Recipient { return Recipient("hook " + strconv.FormatInt(hookID, 10)) }

// DestinationRecipient is a destination of the outbox.
func DestinationRecipient(name string) Recipient { return Recipient("destination " + name) }

// Mark is an event that is a mark, or is to be compared with one.
type Mark struct {
	subject.Occurrence
	// At is when the event was first sent. The mark is kept for as long as anything older could still be sent.
	At Time `db:"at"`
}

// markRow is a row of hookmend_marks.
type markRow struct {
	Recipient Recipient        `db:"recipient"`
	Name      subject.MarkName `db:"name"`
	Mark
}

const markColumns = `recipient, name, guid, at, subject, event, action, before_sha, after_sha, changed_at, attempt, state`

func putMarks(q sqldb.Querier, rows []markRow) error {
	for batch := range slices.Chunk(rows, entriesPerInsert) {
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_marks (`+markColumns+`)
			VALUES (:recipient, :name, :guid, :at, :subject, :event, :action, :before_sha, :after_sha, :changed_at, :attempt, :state)
			ON CONFLICT (recipient, name) DO UPDATE
			SET guid = excluded.guid, at = excluded.at, subject = excluded.subject, action = excluded.action, before_sha = excluded.before_sha,
				after_sha = excluded.after_sha, changed_at = excluded.changed_at, attempt = excluded.attempt, state = excluded.state`, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

// markSet is some of a recipient's marks, in memory. After a call that compares, look at err.
type markSet struct {
	q      sqldb.Querier
	byName map[subject.MarkName]Mark
	links  map[linkStart][]string
	err    error
}

type linkStart struct {
	subjectKeys [2]string // they differ if the repository has been renamed
	commit      string
}

func newMarkSet(q sqldb.Querier) *markSet {
	return &markSet{q: q, byName: map[subject.MarkName]Mark{}, links: map[linkStart][]string{}}
}

// load adds a recipient's marks with these names. Of two with one name, the later stays.
func (s *markSet) load(of Recipient, names []subject.MarkName) error {
	slices.Sort(names)
	for batch := range slices.Chunk(slices.Compact(names), rowsPerInsert) {
		rows, err := sqldb.All[markRow](s.q, `SELECT `+markColumns+` FROM hookmend_marks WHERE recipient = ? AND name IN (?)`, of, batch)
		if err != nil {
			return err
		}
		for _, row := range rows {
			s.moveNamed(row.Name, row.Mark)
		}
	}
	return s.err
}

// move makes an arrival its subject's mark, unless that is later. It returns the mark's name if it did.
func (s *markSet) move(arrival Mark) (name subject.MarkName, moved bool) {
	name, moves := arrival.MovesMark()
	return name, moves && s.moveNamed(name, arrival)
}

func (s *markSet) moveNamed(name subject.MarkName, arrival Mark) bool {
	mark, exists := s.byName[name]
	if exists && !arrival.Replaces(mark.Occurrence, s.linksBetween(arrival, mark)) {
		return false
	}
	arrival.At = max(arrival.At, mark.At)
	s.byName[name] = arrival
	return true
}

// superseding returns the mark that makes an event stale.
func (s *markSet) superseding(e Mark) (Mark, bool) {
	for _, name := range e.JudgedBy() {
		if mark, exists := s.byName[name]; exists && mark.Supersedes(e.Occurrence, s.linksBetween(e, mark)) {
			return mark, true
		}
	}
	return Mark{}, false
}

func (s *markSet) linksBetween(a, b Mark) subject.Links {
	return func(commit string) []string {
		start := linkStart{subjectKeys: [2]string{a.Subject.Key(), b.Subject.Key()}, commit: commit}
		next, known := s.links[start]
		if !known && s.err == nil {
			next, s.err = sqldb.All[string](s.q, `
				SELECT after_sha FROM hookmend_subjects WHERE subject_key IN (?) AND before_sha = ? AND before_sha <> '' LIMIT ?`,
				slices.Compact(slices.Clone(start.subjectKeys[:])), commit, subject.MostLinks)
			s.links[start] = next
		}
		return next
	}
}

// moveMarks takes events in the order in which they have arrived. The caller must keep other writers of the recipient's marks out.
func moveMarks(q sqldb.Querier, of Recipient, arrivals []Mark) error {
	marks := newMarkSet(q)
	if err := marks.load(of, namesMovedBy(arrivals)); err != nil {
		return err
	}
	moved := map[subject.MarkName]markRow{}
	for _, arrival := range arrivals {
		if name, hasMoved := marks.move(arrival); hasMoved {
			moved[name] = markRow{Recipient: of, Name: name, Mark: marks.byName[name]}
		}
	}
	return cmp.Or(marks.err, putMarks(q, slices.Collect(maps.Values(moved))))
}

func namesMovedBy(arrivals []Mark) (names []subject.MarkName) {
	for _, arrival := range arrivals {
		if name, moves := arrival.MovesMark(); moves {
			names = append(names, name)
		}
	}
	return names
}

// marksJudging loads the marks that can make any of these events stale.
func marksJudging(q sqldb.Querier, events []Mark, of ...Recipient) (*markSet, error) {
	var names []subject.MarkName
	for _, e := range events {
		names = append(names, e.JudgedBy()...)
	}
	marks := newMarkSet(q)
	for _, recipient := range of {
		if err := marks.load(recipient, slices.Clone(names)); err != nil {
			return nil, err
		}
	}
	return marks, nil
}

// supersededBy returns the GUID of the mark that makes an event stale, by the GUID of each stale one.
func supersededBy(q sqldb.Querier, of Recipient, events []Mark) (map[string]string, error) {
	marks, err := marksJudging(q, events, of)
	if err != nil {
		return nil, err
	}
	laterOf := map[string]string{}
	for _, e := range events {
		if mark, isStale := marks.superseding(e); isStale {
			laterOf[e.GUID] = mark.GUID
		}
	}
	return laterOf, marks.err
}

// withFacts returns, in order, those of some events whose payloads are known, with what the payloads say. It goes by their GUIDs.
func withFacts(q sqldb.Querier, events []Mark) (known []Mark, err error) {
	guids := make([]string, len(events))
	for i, e := range events {
		guids[i] = e.GUID
	}
	entries, err := indexEntriesIn(q, guids)
	for _, e := range events {
		if entry, isKnown := entries[e.GUID]; isKnown {
			e.Facts = entry.Facts
			known = append(known, e)
		}
	}
	return known, err
}

// forgetArrivals deletes the marks that are one of these events, which the recipient turns out to lack. It returns those events.
func forgetArrivals(q sqldb.Querier, of Recipient, missing []Mark) (wereMarks []Mark, err error) {
	for _, e := range missing {
		name, moves := e.MovesMark()
		if !moves {
			continue
		}
		deleted, err := q.Count(`DELETE FROM hookmend_marks WHERE recipient = ? AND name = ? AND guid = ?`, of, name, e.GUID)
		if err != nil {
			return nil, err
		}
		if deleted > 0 {
			wereMarks = append(wereMarks, e)
		}
	}
	return wereMarks, nil
}

// pruneMarks deletes a recipient's marks from before a time that meet a condition. Nothing that can still be sent to it may need them.
func (l *Ledger) pruneMarks(ctx context.Context, of Recipient, before Time, condition string, args ...any) error {
	for ctx.Err() == nil {
		names, err := sqldb.All[string](l.db.Read(ctx), `SELECT name FROM hookmend_marks WHERE recipient = ? AND at < ? AND `+condition+` LIMIT ?`,
			slices.Concat([]any{of, before}, args, []any{sqldb.BatchSize})...)
		if err != nil || len(names) == 0 {
			return err
		}
		if err := l.db.Exec(ctx, `DELETE FROM hookmend_marks WHERE recipient = ? AND name IN (?) AND at + 0 < ?`, of, names, before); err != nil {
			return err
		}
	}
	return ctx.Err()
}
