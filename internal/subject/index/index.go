// Package index keeps the facts of each payload that hookmend has seen, so that none need be read or fetched twice.
// Hooks share an event's GUID, so one row serves them all.
package index

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
)

// Entry is one event's facts. An entry with no subject records that its payload has none.
type Entry struct {
	GUID string `db:"guid"` // lower case
	subject.Facts
	// IndexedAt is in milliseconds since 1970.
	IndexedAt int64 `db:"indexed_at"`
}

const columns = `guid, subject, repository, event, action, before_sha, after_sha, changed_at, attempt, state, pull_request, indexed_at`

// rowsPerInsert is small, because the SQLite driver's time to bind a statement grows with the square of its values.
const rowsPerInsert = 25

// Put stores entries. One that is there already stays as it is.
func Put(q sqldb.Querier, entries ...Entry) error {
	type row struct {
		Entry
		Key string `db:"subject_key"`
	}
	// Two transactions that insert the same GUIDs in different orders would deadlock on PostgreSQL.
	entries = slices.SortedFunc(slices.Values(entries), func(a, b Entry) int { return strings.Compare(a.GUID, b.GUID) })
	for batch := range slices.Chunk(entries, rowsPerInsert) {
		rows := make([]row, len(batch))
		for i, entry := range batch {
			rows[i] = row{Entry: entry, Key: entry.Subject.Key()}
		}
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_subjects (subject_key, `+columns+`)
			VALUES (:subject_key, :guid, :subject, :repository, :event, :action, :before_sha, :after_sha, :changed_at, :attempt, :state, :pull_request, :indexed_at)
			ON CONFLICT DO NOTHING`, rows)
		if err != nil {
			return err
		}
	}
	return nil
}

// ByGUID returns the entries that exist for these GUIDs.
func ByGUID(q sqldb.Querier, guids []string) (map[string]Entry, error) {
	entries, err := sqldb.AllIn[Entry](q, `SELECT `+columns+` FROM hookmend_subjects WHERE guid IN (?)`, guids)
	if err != nil {
		return nil, err
	}
	found := make(map[string]Entry, len(entries))
	for _, entry := range entries {
		found[entry.GUID] = entry
	}
	return found, nil
}

// ByGUIDIfReadable is ByGUID for a caller that can do without the index.
// It finds nothing if the database user has only the previous release's tables.
func ByGUIDIfReadable(q sqldb.Querier, guids []string) (map[string]Entry, error) {
	found, err := ByGUID(q, guids)
	if errors.Is(err, sqldb.ErrNewTable) {
		return nil, nil
	}
	return found, err
}

// Around returns the entries that can bear on whether an event is superseded: those of its subject and kind that are not older than it.
func Around(q sqldb.Querier, event subject.Facts) ([]Entry, error) {
	if event.Subject == "" {
		return nil, nil
	}
	return sqldb.All[Entry](q, `
		SELECT `+columns+` FROM hookmend_subjects
		WHERE subject_key = ? AND subject_key <> '' AND event = ? AND (changed_at >= ? OR changed_at = 0)`,
		event.Subject.Key(), event.Event, event.ChangedAt)
}

// EarliestOfEachKind returns, of the entries that share a subject and a kind of event, the one that changed first.
// Whatever Around finds for the others, it also finds for that one.
func EarliestOfEachKind(entries map[string]Entry) []subject.Facts {
	type key struct{ subject, event string }
	earliest := map[key]subject.Facts{}
	for _, entry := range entries {
		k := key{subject: entry.Subject.Key(), event: entry.Event}
		known, found := earliest[k]
		if !found || entry.ChangedAt < known.ChangedAt {
			earliest[k] = entry.Facts
		}
	}
	return slices.Collect(maps.Values(earliest))
}

// EventsAround returns what Around finds for each of some events. The caller marks those that have arrived.
func EventsAround(q sqldb.Querier, events []subject.Facts) ([]subject.Event, error) {
	var related []subject.Event
	for _, facts := range events {
		entries, err := Around(q, facts)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			related = append(related, subject.Event{Facts: entry.Facts, GUID: entry.GUID})
		}
	}
	return related, nil
}
