package ledger

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"strings"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Event is a delivery as the inbox stored it. Its row is the delivery's receipt.
type Event struct {
	ID          int64   `db:"id"` // rises in the order of commits
	Source      Source  `db:"source"`
	GUID        string  `db:"guid"`    // lower case
	HookID      int64   `db:"hook_id"` // GitHub's
	Event       string  `db:"event"`
	Action      string  `db:"action"`
	Repository  string  `db:"repository"`
	Sender      string  `db:"sender"`
	PullRequest bool    `db:"on_pull_request"` // an issue_comment whose issue is a pull request
	Size        int64   `db:"size"`
	ReceivedAt  Time    `db:"received_at"`
	Headers     Headers `db:"headers"`
	Body        []byte  `db:"body"`
}

// Payload returns the JSON in the event's body.
func (e Event) Payload() []byte { return UnwrapPayload(e.Headers, e.Body) }

// IsRebuilt reports whether the event's headers say that it is rebuilt. The signature does not cover them.
func (e Event) IsRebuilt() bool { return http.Header(e.Headers).Get(RebuiltHeader) == "true" }

const eventColumns = `id, source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at`

// LastEventID is the id of the newest event, or zero.
func (l *Ledger) LastEventID(ctx context.Context) (int64, error) {
	return sqldb.First[int64](l.db.Read(ctx), `SELECT id FROM hookmend_events ORDER BY id DESC LIMIT 1`)
}

// EventIDBefore is an id below that of every event received at or after a time, and close to the first of them.
func (l *Ledger) EventIDBefore(ctx context.Context, since Time) (int64, error) {
	// The + 0 keeps both planners on the index of times.
	return sqldb.First[int64](l.db.Read(ctx), `
		SELECT COALESCE(min(id + 0) - 1, (SELECT max(id) FROM hookmend_events), 0)
		FROM hookmend_events WHERE pruned = FALSE AND received_at >= ?`, since)
}

// EventsPerBatch is the most events that one query reads.
const EventsPerBatch = sqldb.BatchSize

// Events yields in batches, without headers or bodies, the events whose ids are above after and at most upTo.
func (l *Ledger) Events(ctx context.Context, after, upTo int64) iter.Seq2[[]Event, error] {
	return inBatches(func(last Event) ([]Event, error) {
		return sqldb.All[Event](l.db.Read(ctx), `SELECT `+eventColumns+` FROM hookmend_events WHERE id > ? AND id <= ? AND NOT pruned ORDER BY id LIMIT ?`,
			max(after, last.ID), upTo, sqldb.BatchSize)
	})
}

// WholeEvents returns the events with these ids, with their headers and bodies, oldest first.
func (l *Ledger) WholeEvents(ctx context.Context, ids []int64) ([]Event, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return wholeEvents(l.db.Read(ctx), `id IN `+numberList(ids...)+` AND NOT pruned ORDER BY id`)
}

func wholeEvents(q sqldb.Querier, condition string, args ...any) ([]Event, error) {
	type row struct {
		Event
		content
	}
	rows, err := sqldb.All[row](q, `SELECT `+eventColumns+`, `+contentColumns+` FROM hookmend_events WHERE `+condition, args...)
	events := make([]Event, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		events[i], err = rows[i].unpack(rows[i].Event)
	}
	if err != nil {
		return nil, err
	}
	return events, nil
}

// wholeEvent returns the zero Event if none meets the condition.
func wholeEvent(q sqldb.Querier, condition string, args ...any) (Event, error) {
	events, err := wholeEvents(q, condition, args...)
	if len(events) == 0 {
		return Event{}, err
	}
	return events[0], nil
}

// EventsOf returns the receipts of a GUID from every source, without headers or bodies.
func (l *Ledger) EventsOf(ctx context.Context, guid string) ([]Event, error) {
	return sqldb.All[Event](l.db.Read(ctx), `SELECT `+eventColumns+` FROM hookmend_events WHERE guid = ? ORDER BY id`, guid)
}

// repositoryKey is the expression that the index hookmend_events_repository_id is built on.
func (l *Ledger) repositoryKey() string { return `lower(repository)` + l.db.OnPostgres(` COLLATE "C"`) }

// GrantedRepositories returns a token's repositories. For a whole account, it returns those that have had an event.
func (l *Ledger) GrantedRepositories(ctx context.Context, grant Token) ([]string, error) {
	key := l.repositoryKey()
	var names []string
	for _, granted := range grant.Repositories {
		account, isWholeAccount := strings.CutSuffix(strings.ToLower(granted), wholeAccount)
		if !isWholeAccount {
			names = append(names, granted)
			continue
		}
		above := account + "/"
		below := account + "0" // 0 is the character after the slash.
		// This steps through the index from one name to the next, so it reads one entry for each repository.
		found, err := sqldb.All[string](l.db.Read(ctx), `
			WITH RECURSIVE names (name) AS (
				SELECT min(`+key+`) FROM hookmend_events WHERE `+key+` >= ? AND `+key+` < ?
				UNION ALL
				SELECT (SELECT min(`+key+`) FROM hookmend_events WHERE `+key+` > name AND `+key+` < ?) FROM names WHERE name IS NOT NULL
			)
			SELECT name FROM names WHERE name IS NOT NULL`, above, below, below)
		if err != nil {
			return nil, err
		}
		names = append(names, found...)
	}
	return names, nil
}

// LastEventIDOf is the id of the newest event of some repositories, or zero.
func (l *Ledger) LastEventIDOf(ctx context.Context, repositories []string) (last int64, err error) {
	key := l.repositoryKey()
	for _, name := range repositories {
		name = strings.ToLower(name)
		// Given = and not BETWEEN, PostgreSQL may walk back through the events of all repositories.
		id, err := sqldb.First[int64](l.db.Read(ctx), `
			SELECT id FROM hookmend_events WHERE `+key+` BETWEEN ? AND ? ORDER BY `+key+` DESC, id DESC LIMIT 1`, name, name)
		if err != nil {
			return 0, err
		}
		last = max(last, id)
	}
	return last, nil
}

// EventsOfRepositories is Events for some repositories, so that a quiet one costs little in a large ledger.
// Given more names than a query takes, it yields the events of all repositories.
func (l *Ledger) EventsOfRepositories(ctx context.Context, repositories []string, after, upTo int64) iter.Seq2[[]Event, error] {
	if len(repositories) > sqldb.BatchSize {
		return l.Events(ctx, after, upTo)
	}
	names := make([]string, len(repositories))
	for i, name := range repositories {
		names[i] = strings.ToLower(name)
	}
	// It asks about a range of ids at a time. The range grows where the repositories were quiet, and shrinks where they were busy.
	const growth = 8
	return func(yield func([]Event, error) bool) {
		span := int64(growth * sqldb.BatchSize)
		for after < upTo && len(names) > 0 {
			end := min(after+span, upTo)
			events, cutAt, err := l.firstEventsOf(ctx, names, after, end)
			if !yield(events, err) || err != nil {
				return
			}
			if cutAt > 0 {
				span = 2 * (cutAt - after)
			} else {
				span *= growth
			}
			after = cmp.Or(cutAt, end)
		}
	}
}

// firstEventsOf returns the unpruned events of one batch. If the batch was full, cutAt is its last id.
func (l *Ledger) firstEventsOf(ctx context.Context, names []string, after, upTo int64) (events []Event, cutAt int64, err error) {
	type row struct {
		Event
		Pruned bool `db:"pruned"`
	}
	// Ordering by id + 0 keeps PostgreSQL from walking the primary key.
	// SQLite must be told: after an ANALYZE, it takes every repository to be as busy as the average one.
	rows, err := sqldb.All[row](l.db.Read(ctx), `
		SELECT `+eventColumns+`, pruned FROM hookmend_events WHERE id IN (
			SELECT id FROM hookmend_events `+l.db.OnSQLite(`INDEXED BY hookmend_events_repository_id`)+`
			WHERE `+l.repositoryKey()+` IN (?) AND id > ? AND id <= ? ORDER BY id + 0 LIMIT ?
		) ORDER BY id`, names, after, upTo, sqldb.BatchSize)
	for _, r := range rows {
		if !r.Pruned {
			events = append(events, r.Event)
		}
	}
	if len(rows) == sqldb.BatchSize {
		cutAt = rows[len(rows)-1].ID
	}
	return events, cutAt, err
}

// dropContent marks events as pruned. SQLite merges pages only when rows leave them, so a row that was shrunk in place would keep
// most of its page. There the rows move to negative ids and back, in their order, which fills pages best.
func dropContent(q sqldb.Querier, ids []int64) error {
	err := q.Exec(`UPDATE hookmend_events SET pruned = TRUE, headers = '', body = NULL`+q.OnSQLite(`, id = id - (1 << 62)`)+` WHERE id IN (?)`, ids)
	if moveBack := q.OnSQLite(`UPDATE hookmend_events SET id = id + (1 << 62) WHERE id < 0`); moveBack != "" && err == nil {
		return q.Exec(moveBack)
	}
	return err
}

// PruneEvents drops the headers and bodies of events received before content, unless they are still to be forwarded.
// It deletes a pruned event's row only if that was received before receipts: without the row, a pass would ask for the event again.
// Of each source, the newest of those rows stays, to show that it delivers to the inbox, and how far a cursor may go.
func (l *Ledger) PruneEvents(ctx context.Context, content, receipts Time) error {
	dropBodies := func(ids []int64) error {
		return l.db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error {
			if err := dropContent(q, ids); err != nil {
				return err
			}
			return rejudgeForwards(q, ids)
		})
	}
	err := l.prune(ctx, dropBodies, `
		SELECT id FROM hookmend_events e WHERE pruned = FALSE AND received_at < ?
			AND NOT EXISTS (SELECT 1 FROM hookmend_outbox WHERE receipt_id > 0 AND receipt_id = e.id AND state <> 'sent')`, content)
	if err != nil {
		return err
	}
	deleteEvents := func(ids []int64) error {
		return l.db.Write(context.WithoutCancel(ctx), func(q sqldb.Querier) error {
			if err := q.Exec(`DELETE FROM hookmend_rebuilt_events WHERE event_id IN (?)`, ids); err != nil {
				return err
			}
			guids, err := sqldb.All[string](q, `SELECT guid FROM hookmend_events WHERE id IN (?)`, ids)
			if err != nil {
				return err
			}
			if err := deleteWithSubjects(q, "hookmend_events", ids); err != nil {
				return err
			}
			return rejudgeGUIDs(q, guids)
		})
	}
	return l.prune(ctx, deleteEvents, `
		SELECT id FROM hookmend_events e WHERE pruned = TRUE AND received_at < ? AND id < (
			SELECT id FROM hookmend_events WHERE source = e.source AND received_at < ? ORDER BY received_at DESC, id DESC LIMIT 1)`, receipts, receipts)
}
