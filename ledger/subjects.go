package ledger

import (
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// IndexEntry is what one payload is about, kept so that none need be read or fetched twice. Hooks share an event's GUID, so one serves them all.
// An entry with no subject records that its payload has none. The inbox writes no entry for a kind of event that never has any facts.
type IndexEntry struct {
	GUID string `db:"guid"` // lower case
	subject.Facts
	// IndexedAt is in milliseconds since 1970.
	IndexedAt int64 `db:"indexed_at"`
}

const subjectColumns = `guid, subject, repository, event, action, before_sha, after_sha, changed_at, attempt, state, pull_request, paths, payload_repository_id, indexed_at`

// entriesPerInsert is small, because the SQLite driver's time to bind a statement grows with the square of its values.
const entriesPerInsert = 25

// putIndexEntries stores entries. One that is there already stays as it is.
func putIndexEntries(q sqldb.Querier, entries ...IndexEntry) error {
	type row struct {
		IndexEntry
		Key string `db:"subject_key"`
	}
	// Two transactions that insert the same GUIDs in different orders would deadlock on PostgreSQL.
	entries = slices.SortedFunc(slices.Values(entries), func(a, b IndexEntry) int { return strings.Compare(a.GUID, b.GUID) })
	for batch := range slices.Chunk(entries, entriesPerInsert) {
		rows := make([]row, len(batch))
		for i, entry := range batch {
			rows[i] = row{IndexEntry: entry, Key: entry.Subject.Key()}
		}
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_subjects (subject_key, `+subjectColumns+`)
			VALUES (:subject_key, :guid, :subject, :repository, :event, :action, :before_sha, :after_sha, :changed_at, :attempt, :state, :pull_request, :paths,
				:payload_repository_id, :indexed_at)
			ON CONFLICT DO NOTHING`, rows)
		if err != nil {
			return err
		}
	}
	return nil
}

// indexEntriesIn returns the entries that exist for these GUIDs.
func indexEntriesIn(q sqldb.Querier, guids []string) (map[string]IndexEntry, error) {
	entries, err := sqldb.AllIn[IndexEntry](q, `SELECT `+subjectColumns+` FROM hookmend_subjects WHERE guid IN (?)`, guids)
	if err != nil {
		return nil, err
	}
	found := make(map[string]IndexEntry, len(entries))
	for _, entry := range entries {
		found[entry.GUID] = entry
	}
	return found, nil
}

// IndexEntries returns the entries that exist for these GUIDs.
func (l *Ledger) IndexEntries(ctx context.Context, guids []string) (map[string]IndexEntry, error) {
	return indexEntriesIn(l.db.Read(ctx), guids)
}

// Index stores entries. One that is there already stays as it is.
func (l *Ledger) Index(ctx context.Context, entries ...IndexEntry) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error { return putIndexEntries(q, entries...) })
}

// deleteWithSubjects deletes rows of the deliveries or the events, and the index entries that nothing else then needs.
func deleteWithSubjects(q sqldb.Querier, table string, ids []int64) error {
	guids, err := sqldb.All[string](q, `DELETE FROM `+table+` WHERE id IN (?) RETURNING guid`, ids)
	if len(guids) == 0 {
		return err
	}
	return q.Exec(`DELETE FROM hookmend_subjects AS s WHERE guid IN (?) AND `+isOrphanedEntry, guids)
}

// isOrphanedEntry holds for an index entry whose delivery and event are both gone.
const isOrphanedEntry = `
	(SELECT 1 FROM hookmend_events e WHERE e.guid = s.guid LIMIT 1) IS NULL AND
	(SELECT 1 FROM hookmend_deliveries d WHERE d.guid = s.guid LIMIT 1) IS NULL`

// EventSearch finds received events through the index, without reading a payload. Their ids are above After and at most UpTo.
type EventSearch struct {
	Kinds       []string // such as push
	After, UpTo int64
}

// FoundEvent is what a search knows of an event. All but its id and size are from its index entry.
type FoundEvent struct {
	ID        int64  `db:"id"`
	Size      int64  `db:"size"`
	ChangedAt int64  `db:"changed_at"`
	Attempt   int64  `db:"attempt"`
	Action    string `db:"action"`
}

// The CROSS JOIN and the + 0 keep both databases from starting with the events.
const searchEvents = `
	SELECT e.id, e.size, s.changed_at, s.attempt, s.action FROM hookmend_subjects s CROSS JOIN hookmend_events e
	WHERE e.guid = s.guid AND e.id + 0 > ? AND e.id + 0 <= ? AND s.event IN (?) `

const searchEventsAbout = searchEvents + `AND s.subject_key = ? AND s.subject_key <> '' `

// EventsAbout finds the events of a subject.
func (l *Ledger) EventsAbout(ctx context.Context, about subject.Subject, s EventSearch) ([]FoundEvent, error) {
	return sqldb.All[FoundEvent](l.db.Read(ctx), searchEventsAbout, s.After, s.UpTo, s.Kinds, about.Key())
}

// NewestEventsAbout finds the events of a subject whose payloads give the latest second.
func (l *Ledger) NewestEventsAbout(ctx context.Context, about subject.Subject, s EventSearch) ([]FoundEvent, error) {
	// The limit is far more than one second has.
	found, err := sqldb.All[FoundEvent](l.db.Read(ctx), searchEventsAbout+`ORDER BY s.changed_at DESC LIMIT 100`, s.After, s.UpTo, s.Kinds, about.Key())
	if len(found) == 0 {
		return nil, err
	}
	newest := found[0].ChangedAt
	return slices.DeleteFunc(found, func(e FoundEvent) bool { return e.ChangedAt < newest }), err
}

// EventsOfCommit finds the events of a repository that tell of a commit.
func (l *Ledger) EventsOfCommit(ctx context.Context, repository, commit string, s EventSearch) ([]FoundEvent, error) {
	return sqldb.All[FoundEvent](l.db.Read(ctx), searchEvents+`AND lower(s.repository) = ? AND s.after_sha = ?`,
		s.After, s.UpTo, s.Kinds, strings.ToLower(repository), commit)
}

// HasReceived reports whether the inbox has had a kind of event from a repository.
func (l *Ledger) HasReceived(ctx context.Context, repository, kind string) (bool, error) {
	// The index also has the payloads that passes saved, which the inbox never had.
	// Asked for a minimum, both databases go by the index and stop at its first match.
	return sqldb.First[bool](l.db.Read(ctx), `
		SELECT min(after_sha) IS NOT NULL FROM hookmend_subjects s WHERE lower(repository) = ? AND event = ?
			AND (SELECT 1 FROM hookmend_events e WHERE e.guid = s.guid LIMIT 1) IS NOT NULL`, strings.ToLower(repository), kind)
}

// RunsOfUntoldCommits finds the events of a repository's runs whose commit no received push has told of.
// It looks only at those that came at or after a time, among the repository's latest few thousand events.
func (l *Ledger) RunsOfUntoldCommits(ctx context.Context, repository string, since Time, s EventSearch) ([]FoundEvent, error) {
	key, name := l.repositoryKey(), strings.ToLower(repository)
	return sqldb.All[FoundEvent](l.db.Read(ctx), `
		SELECT id, size FROM (
			SELECT id, size, guid, event, received_at FROM hookmend_events WHERE `+key+` BETWEEN ? AND ? AND id + 0 <= ?
			ORDER BY `+key+` DESC, id DESC LIMIT ?
		) AS e WHERE event = 'workflow_run' AND id > ? AND received_at >= ? AND (
			SELECT 1 FROM hookmend_subjects push
			WHERE lower(push.repository) = ? AND push.event = 'push' AND push.after_sha = (SELECT after_sha FROM hookmend_subjects WHERE guid = e.guid)
				AND (SELECT 1 FROM hookmend_events WHERE guid = push.guid LIMIT 1) IS NOT NULL LIMIT 1) IS NULL`,
		name, name, s.UpTo, min(s.UpTo-s.After, 5000), s.After, since, name)
}

// LastReceivedAt is when the inbox last had an event from a repository, or zero.
func (l *Ledger) LastReceivedAt(ctx context.Context, repository string) (Time, error) {
	id, err := l.LastEventIDOf(ctx, []string{repository})
	if err != nil {
		return 0, err
	}
	return sqldb.First[Time](l.db.Read(ctx), `SELECT received_at FROM hookmend_events WHERE id = ?`, id)
}

// LastOwed looks for the newest delivery of some kinds of event that is pending or a gap, that the inbox lacks, and that may be of a repository.
// It returns the time of a gap, now for one that is pending, and zero if there is none.
func (l *Ledger) LastOwed(ctx context.Context, repository string, kinds []string, now Time) (Time, error) {
	name := strings.ToLower(repository)
	account, _, _ := strings.Cut(name, "/")
	return sqldb.First[Time](l.db.Read(ctx), `
		SELECT COALESCE(max((
			SELECT CASE WHEN `+stateAt(now)+` = 'gap' THEN first_at ELSE ? END FROM hookmend_deliveries d
			WHERE hook_id = h.id AND settled_at = 0 AND event IN (?) AND `+stateAt(now)+` IN ('pending', 'gap')
				AND (SELECT 1 FROM hookmend_events e WHERE e.guid = d.guid LIMIT 1) IS NULL
				AND (h.kind = ? OR COALESCE((SELECT lower(r.name) FROM hookmend_repositories r WHERE r.api = h.api AND r.id = d.repository_id), '') IN ('', ?))
			ORDER BY first_at DESC LIMIT 1)), 0)
		FROM hookmend_hooks h WHERE forgotten_at = 0 AND (kind = ? OR lower(name) IN (?, ?))`, now, kinds, RepositoryHook, name, AppHook, name, account)
}
