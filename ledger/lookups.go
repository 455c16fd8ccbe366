package ledger

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// This file has the small queries with which screens and alerts fill in what they show.

// LatestCause returns what went wrong with the newest of a hook's unsettled deliveries.
func (l *Ledger) LatestCause(ctx context.Context, hookID int64) (string, error) {
	// The || keeps both planners off the index of every delivery that ever failed.
	return sqldb.First[string](l.db.Read(ctx), `
		SELECT cause FROM hookmend_deliveries WHERE hook_id = ? AND settled_at = 0 AND cause || '' <> ''
		ORDER BY first_at DESC LIMIT 1`, hookID)
}

// Response is the start of the body that the receiver answered an attempt with, redacted.
type Response struct {
	AttemptID int64  `db:"id" json:"attempt_id,string"`
	Body      string `db:"response" json:"body"`
}

// Responses returns those that are known for a delivery, oldest first.
func (l *Ledger) Responses(ctx context.Context, deliveryID int64) ([]Response, error) {
	return sqldb.All[Response](l.db.Read(ctx), `SELECT id, response FROM hookmend_attempts WHERE delivery_id = ? AND response <> '' ORDER BY id`, deliveryID)
}

// Unforwarded is a forward that is still unsent, or is a dead letter.
type Unforwarded struct {
	GUID        string `db:"guid" json:"-"`
	Source      Source `db:"source" json:"-"`
	Destination string `db:"destination" json:"destination"`
	Dead        bool   `db:"dead" json:"dead"`
}

// Unforwarded returns what destinations have not taken of the received events with these GUIDs.
func (l *Ledger) Unforwarded(ctx context.Context, guids []string) ([]Unforwarded, error) {
	return sqldb.AllIn[Unforwarded](l.db.Read(ctx), `
		SELECT e.guid, e.source, o.destination, o.state = 'dead' AS dead
		FROM hookmend_events e CROSS JOIN hookmend_outbox o
		WHERE e.guid IN (?) AND o.receipt_id = e.id AND o.receipt_id > 0 AND o.state <> 'sent' ORDER BY o.destination`, guids)
}

// WaitingLetter is an unsent row of the outbox.
type WaitingLetter struct {
	Letter
	// AwaitsTurn is true if an earlier row of its subject or series is unsent.
	AwaitsTurn bool `db:"awaits_turn"`
}

// OldestUnsent returns up to limit of a destination's unsent rows.
func (l *Ledger) OldestUnsent(ctx context.Context, destination string, limit int) ([]WaitingLetter, error) {
	return sqldb.All[WaitingLetter](l.db.Read(ctx), `
		SELECT letter.*, (SELECT due_at < 0 FROM hookmend_outbox WHERE id = letter.id) AS awaits_turn
		FROM (`+selectLetters+`WHERE state = 'unsent' AND destination = ? ORDER BY id LIMIT ?) AS letter ORDER BY id`, destination, limit)
}

// NewestDeadLetterAt is when the last of a destination's dead letters became one.
func (l *Ledger) NewestDeadLetterAt(ctx context.Context, destination string) (Time, error) {
	return sqldb.First[Time](l.db.Read(ctx), `SELECT COALESCE(max(tried_at), 0) FROM hookmend_outbox WHERE state = 'dead' AND destination = ?`, destination)
}

// HasGUID reports whether the ledger has a delivery, a fact or a received event with a GUID.
func (l *Ledger) HasGUID(ctx context.Context, guid string) (bool, error) {
	return sqldb.First[bool](l.db.Read(ctx), `
		SELECT TRUE FROM hookmend_deliveries WHERE guid = ?
		UNION SELECT TRUE FROM hookmend_facts WHERE guid = ?
		UNION SELECT TRUE FROM hookmend_events WHERE guid = ?`, guid, guid, guid)
}

// KnownRepositories returns the name of every repository that the ledger knows, sorted and in lower case.
func (l *Ledger) KnownRepositories(ctx context.Context) ([]string, error) {
	// This steps from each name to the next in hookmend_events_repository, where DISTINCT would read every event.
	names, err := sqldb.All[string](l.db.Read(ctx), `
		WITH RECURSIVE received (name) AS (
			SELECT CAST('' AS TEXT)
			UNION ALL
			SELECT (SELECT upper(repository) FROM hookmend_events WHERE upper(repository) > received.name ORDER BY upper(repository) LIMIT 1)
			FROM received WHERE received.name IS NOT NULL
		)
		SELECT name FROM received WHERE name <> ''
		UNION ALL SELECT name FROM hookmend_repositories WHERE name <> ''
		UNION ALL SELECT name FROM hookmend_hooks WHERE kind = ?`, RepositoryHook)
	return lowerCase(names), err
}

// UnnamedRepositories returns the ids of the repositories that have deliveries, and whose names the ledger does not know.
func (l *Ledger) UnnamedRepositories(ctx context.Context) ([]int64, error) {
	// This steps from each id to the next in hookmend_deliveries_repository, where DISTINCT would read every delivery.
	return sqldb.All[int64](l.db.Read(ctx), `
		WITH RECURSIVE seen (id) AS (
			SELECT CAST(0 AS BIGINT)
			UNION ALL
			SELECT (SELECT repository_id FROM hookmend_deliveries WHERE repository_id > seen.id ORDER BY repository_id LIMIT 1)
			FROM seen WHERE seen.id IS NOT NULL
		)
		SELECT id FROM seen WHERE id > 0
			AND id NOT IN (SELECT id FROM hookmend_repositories WHERE name <> '')
			AND id NOT IN (SELECT `+repositoryOfHook+` FROM hookmend_hooks h WHERE kind = ?)`, RepositoryHook)
}

// KnownSubjects returns, sorted, those of the candidates that some payload or named fact is about.
func (l *Ledger) KnownSubjects(ctx context.Context, candidates []subject.Subject) (known []subject.Subject, err error) {
	for batch := range slices.Chunk(candidates, sqldb.BatchSize) {
		keys := make([]string, len(batch))
		for i, candidate := range batch {
			keys[i] = candidate.Key()
		}
		// The + 0 keeps both planners off the index of named facts, which is in order of time.
		found, err := sqldb.All[subject.Subject](l.db.Read(ctx), `
			SELECT subject_key FROM hookmend_subjects WHERE subject_key IN (?) AND subject_key <> ''
			UNION SELECT subject_key FROM hookmend_facts WHERE subject_key IN (?) AND opened_at + 0 > 0`, keys, keys)
		if err != nil {
			return nil, err
		}
		known = append(known, found...)
	}
	slices.Sort(known)
	return known, nil
}

// NewestGaps returns, by the id of each hook that has open gaps, when a pass or the audit last opened one of them.
func (l *Ledger) NewestGaps(ctx context.Context, now Time) (map[int64]Time, error) {
	type newest struct {
		HookID   int64 `db:"hook_id"`
		OpenedAt Time  `db:"opened_at"`
	}
	const dismissedBefore = `(SELECT COALESCE(max(before_at), 0) FROM hookmend_dismissals)`
	rows, err := sqldb.All[newest](l.db.Read(ctx), `
		SELECT hook_id, max(opened_at) AS opened_at FROM (
			SELECT hook_id, gap_at AS opened_at FROM hookmend_deliveries WHERE state = 'gap' AND `+stateAt(now)+` = 'gap'
			UNION ALL
			SELECT hook_id, opened_at FROM hookmend_blind_gaps WHERE dismissed_at = 0 AND to_at > `+dismissedBefore+`
			UNION ALL
			SELECT hook_id, opened_at FROM hookmend_facts
			WHERE opened_at > 0 AND status = 'missing' AND dismissed_at = 0 AND happened_at >= `+dismissedBefore+`
		) AS gaps GROUP BY hook_id`)
	byHook := make(map[int64]Time, len(rows))
	for _, row := range rows {
		byHook[row.HookID] = row.OpenedAt
	}
	return byHook, err
}
