package ledger

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// These are the audit's questions: which facts are still open, which deliveries may be theirs, and how far it has come.
// A hook's facts can be most of the table, and PostgreSQL's statistics lag behind a first audit.
// So "+ 0" and "|| ''" keep both planners off the index by hook and status, wherever another one is narrower.

// OpenFactStatuses are those of the facts whose deliveries are still looked for.
var OpenFactStatuses = []FactStatus{FactWaiting, FactMissing, FactSkipped}

// FactKind is one action of one event, in one of a hook's repositories.
type FactKind struct {
	HookID, RepositoryID int64
	Event, Action        string
}

// Kind returns the fact's kind.
func (f Fact) Kind() FactKind {
	return FactKind{HookID: f.HookID, RepositoryID: f.RepositoryID, Event: f.Event, Action: f.Action}
}

// FactsOfKind yields in batches the facts of one kind that have any of some statuses, oldest first.
func (l *Ledger) FactsOfKind(ctx context.Context, k FactKind, statuses ...FactStatus) iter.Seq2[[]Fact, error] {
	return inBatches(func(last Fact) ([]Fact, error) {
		return selectFacts(l.db.Read(ctx), `
			hook_id = ? AND status IN (?) AND repository_id = ? AND happened_at >= ? AND (happened_at, guid) > (?, ?)
				AND event = ? AND action = ? ORDER BY happened_at + 0, guid LIMIT ?`,
			k.HookID, statuses, k.RepositoryID, last.At, last.At, last.GUID, k.Event, k.Action, sqldb.BatchSize)
	})
}

// RepositoriesWithOpenFacts returns the ids of a hook's repositories with open facts up to a time. Each is true if one of them is waiting.
func (l *Ledger) RepositoriesWithOpenFacts(ctx context.Context, hookID int64, until Time) (map[int64]bool, error) {
	open, err := sqldb.All[Fact](l.db.Read(ctx), `
		SELECT DISTINCT repository_id, status FROM hookmend_facts WHERE hook_id = ? AND status IN (?) AND happened_at <= ?`,
		hookID, OpenFactStatuses, until)
	hasWaiting := map[int64]bool{}
	for _, f := range open {
		hasWaiting[f.RepositoryID] = hasWaiting[f.RepositoryID] || f.Status == FactWaiting
	}
	return hasWaiting, err
}

// CountWaitingFacts counts a hook's facts from before a time that have not been judged.
func (l *Ledger) CountWaitingFacts(ctx context.Context, hookID int64, before Time) (int, error) {
	return sqldb.First[int](l.db.Read(ctx), `SELECT count(*) FROM hookmend_facts WHERE hook_id = ? AND status = ? AND happened_at < ?`,
		hookID, FactWaiting, before)
}

// NamedFactsOfHook returns those of a hook's facts that have been named.
func (l *Ledger) NamedFactsOfHook(ctx context.Context, hookID int64) ([]Fact, error) {
	return selectFacts(l.db.Read(ctx), `opened_at > 0 AND hook_id + 0 = ?`, hookID)
}

// RebuildableGaps returns a hook's oldest unlogged gaps that have no obstacle, and cannot have happened before a time.
func (l *Ledger) RebuildableGaps(ctx context.Context, hookID int64, dismissedBefore, notBefore Time, limit int) ([]Fact, error) {
	return selectFacts(l.db.Read(ctx), `
		hook_id = ? AND status = ? AND obstacle = '' AND dismissed_at = 0 AND happened_at >= ? AND not_before >= ?
		ORDER BY happened_at + 0, sequence LIMIT ?`, hookID, FactMissing, dismissedBefore, notBefore, limit)
}

// mostLaterFacts bounds ArrivedFacts and LaterOwedFacts.
const mostLaterFacts = 100

const isLaterFact = `subject_key IN (?) AND happened_at >= ? AND hook_id + 0 = ? AND event = ?`

// LaterOwedFacts returns the newest facts of f's hook and event that are about one of some subjects, are not older than f, and may still be sent.
func (l *Ledger) LaterOwedFacts(ctx context.Context, f Fact, subjectKeys []string) ([]Fact, error) {
	return selectFacts(l.db.Read(ctx), isLaterFact+` AND status || '' IN ('waiting', 'missing') AND dismissed_at = 0 ORDER BY happened_at DESC LIMIT ?`,
		subjectKeys, f.At, f.HookID, f.Event, mostLaterFacts)
}

// PossibleDelivery is a row of the log, or an event in the inbox, that may announce a fact.
type PossibleDelivery struct {
	GUID      string `db:"guid"`
	At        Time   `db:"at"`
	AttemptID int64  `db:"attempt_id"` // of a row of the log
	// RepositoryID is zero where the log does not say.
	RepositoryID int64 `db:"repository_id"`
	// IsPaired is set if a fact has it already, though only by time.
	IsPaired bool `db:"is_paired"`

	// IsRead is set if its payload is known, and Facts is then what that says.
	IsRead bool `db:"is_read"`
	subject.Facts
}

// UnmatchedRows returns the log's rows of one kind that no fact has, and those up to pairedUntil that a fact is only paired with.
// They come oldest first, without their payloads. GitHub may leave a row's repository or action out, so such rows are included.
func (l *Ledger) UnmatchedRows(ctx context.Context, k FactKind, during Range, pairedUntil Time) ([]PossibleDelivery, error) {
	// Naming every state lets the index by repository narrow the time.
	return sqldb.All[PossibleDelivery](l.db.Read(ctx), `
		SELECT guid, at, attempt_id, repository_id, taken IS NOT NULL AS is_paired FROM (
			SELECT guid, first_at AS at, attempt_id, repository_id, (
				SELECT min(status) FROM hookmend_facts f
				WHERE f.other_guid = d.guid AND f.other_guid <> '' AND f.hook_id + 0 = d.hook_id AND f.status || '' IN ('matched', 'paired')
			) AS taken
			FROM hookmend_deliveries d
			WHERE repository_id IN (?, 0) AND state IN ('delivered', 'recovered', 'pending', 'gap', 'skipped', 'dismissed')
				AND first_at BETWEEN ? AND ? AND hook_id + 0 = ? AND event = ? AND action IN (?, '')
		) AS listed WHERE taken IS NULL OR taken = 'paired' AND at <= ? ORDER BY at + 0, attempt_id`,
		k.RepositoryID, during.From, during.To, k.HookID, k.Event, k.Action, pairedUntil)
}

// DeliveriesAbout returns a hook's deliveries of one kind whose payloads are about some subjects, and were indexed from a time on.
// The inbox has them even where the log does not.
func (l *Ledger) DeliveriesAbout(ctx context.Context, hook Hook, k FactKind, subjectKeys []string, from Time) ([]PossibleDelivery, error) {
	found, err := sqldb.All[PossibleDelivery](l.db.Read(ctx), `
		SELECT guid, TRUE AS is_read, subject, repository, event, action, before_sha, after_sha, changed_at, attempt, COALESCE(
			(SELECT first_at FROM hookmend_deliveries d WHERE d.guid = s.guid AND d.hook_id + 0 = ?),
			(SELECT received_at FROM hookmend_events e WHERE e.guid = s.guid AND e.source || '' = ?), 0) AS at
		FROM hookmend_subjects s WHERE subject_key IN (?) AND subject_key <> '' AND event || '' = ? AND action = ? AND indexed_at >= ?`,
		hook.ID, SourceOf(hook.Kind, hook.GitHubID), subjectKeys, k.Event, k.Action, from)
	return slices.DeleteFunc(found, func(d PossibleDelivery) bool { return d.At == 0 }), err
}

// WithoutMatched leaves out the deliveries that one of a hook's facts has matched, and marks those that one is paired with.
func (l *Ledger) WithoutMatched(ctx context.Context, hookID int64, deliveries []PossibleDelivery) (unmatched []PossibleDelivery, err error) {
	for batch := range slices.Chunk(deliveries, sqldb.BatchSize) {
		takers, err := sqldb.All[Fact](l.db.Read(ctx), `
			SELECT other_guid, status FROM hookmend_facts
			WHERE other_guid IN (?) AND other_guid <> '' AND hook_id + 0 = ? AND status || '' IN ('matched', 'paired')`, PossibleGUIDs(batch), hookID)
		if err != nil {
			return nil, err
		}
		taken := map[string]FactStatus{}
		for _, f := range takers {
			taken[f.OtherGUID] = f.Status
		}
		for _, d := range batch {
			d.IsPaired = taken[d.GUID] == FactPaired
			if taken[d.GUID] != FactMatched {
				unmatched = append(unmatched, d)
			}
		}
	}
	return unmatched, nil
}

// PossibleGUIDs returns the GUID of each delivery.
func PossibleGUIDs(deliveries []PossibleDelivery) []string {
	guids := make([]string, len(deliveries))
	for i, d := range deliveries {
		guids[i] = d.GUID
	}
	return guids
}

// HasUnindexedEvent reports whether the inbox took an event of a kind from a hook, and pruned it before its subject was recorded.
func (l *Ledger) HasUnindexedEvent(ctx context.Context, hook Hook, k FactKind, during Range) (bool, error) {
	return sqldb.First[bool](l.db.Read(ctx), `
		SELECT TRUE FROM hookmend_events e WHERE source = ? AND received_at BETWEEN ? AND ? AND event = ? AND action = ?
			AND (SELECT 1 FROM hookmend_subjects s WHERE s.guid = e.guid) IS NULL LIMIT 1`,
		SourceOf(hook.Kind, hook.GitHubID), during.From, during.To, k.Event, k.Action)
}

// IndexAndUnpair stores what a row's payload is about, and undoes each pairing by time that it bears on:
// that of the row, and those of the facts with its key that happened during a time.
func (l *Ledger) IndexAndUnpair(ctx context.Context, k FactKind, entry IndexEntry, during Range) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := putIndexEntries(q, entry); err != nil {
			return err
		}
		if err := unpairRow(q, k.HookID, entry.GUID); err != nil {
			return err
		}
		return q.Exec(unpairFacts+`hook_id = ? AND status = 'paired' AND repository_id = ? AND happened_at BETWEEN ? AND ? AND match_key = ?`,
			k.HookID, k.RepositoryID, during.From, during.To, subject.MatchKey(entry.Facts))
	})
}

const unpairFacts = `UPDATE hookmend_facts SET status = 'waiting', other_guid = '' WHERE `

func unpairRow(q sqldb.Querier, hookID int64, guid string) error {
	return q.Exec(unpairFacts+`other_guid = ? AND other_guid <> '' AND hook_id + 0 = ? AND status || '' = 'paired'`, guid, hookID)
}

// LoggedJoinings returns when a hook's log last showed each repository's transfer, by the repository's id.
// Entry zero is the last time that any repositories were added to an installation, since those rows name none.
func (l *Ledger) LoggedJoinings(ctx context.Context, hookID int64) (map[int64]Time, error) {
	rows, err := sqldb.All[PossibleDelivery](l.db.Read(ctx), `
		SELECT repository_id, max(first_at) AS at FROM hookmend_deliveries
		WHERE hook_id = ? AND (event = 'repository' AND action = 'transferred' OR event = 'installation_repositories' AND action = 'added')
		GROUP BY repository_id`, hookID)
	joinings := map[int64]Time{}
	for _, row := range rows {
		joinings[row.RepositoryID] = row.At
	}
	return joinings, err
}

// AuditProgress is the JSON of what the audit remembers of one of a hook's repositories or, with no RepositoryID, of the hook itself.
type AuditProgress struct {
	RepositoryID int64  `db:"repository_id"`
	Memory       string `db:"memory"`
}

// AuditProgress returns all that the audit remembers of a hook.
func (l *Ledger) AuditProgress(ctx context.Context, hookID int64) ([]AuditProgress, error) {
	return sqldb.All[AuditProgress](l.db.Read(ctx), `SELECT repository_id, memory FROM hookmend_audit_progress WHERE hook_id = ?`, hookID)
}

// SaveAuditProgress stores some of a hook's progress, and forgets the repositories that have left it.
// Their open gaps stay. What was still waiting may have happened after they left, so it is ignored.
func (l *Ledger) SaveAuditProgress(ctx context.Context, hookID int64, changed []AuditProgress, left []int64) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		for _, progress := range changed {
			err := q.Exec(`
				INSERT INTO hookmend_audit_progress (hook_id, repository_id, memory) VALUES (?, ?, ?)
				ON CONFLICT (hook_id, repository_id) DO UPDATE SET memory = excluded.memory`, hookID, progress.RepositoryID, progress.Memory)
			if err != nil {
				return err
			}
		}
		for batch := range slices.Chunk(left, sqldb.BatchSize) {
			if err := q.Exec(`DELETE FROM hookmend_audit_progress WHERE hook_id = ? AND repository_id IN (?)`, hookID, batch); err != nil {
				return err
			}
			err := q.Exec(`UPDATE hookmend_facts SET status = 'ignored' WHERE hook_id = ? AND status = 'waiting' AND repository_id IN (?)`, hookID, batch)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// auditLeasePeriod keeps a killed process, or a wrong clock, from stopping a hook's audit for long.
const auditLeasePeriod = 5 * time.Minute

// BeginAudit keeps other processes from spending quota on the same hook's audit, or returns ErrLeaseLost if one has begun it.
// Nothing else depends on this lease, so it is never renewed.
func (l *Ledger) BeginAudit(ctx context.Context, hookID int64, now Time) error {
	until := now.Add(auditLeasePeriod)
	changed, err := l.db.Single(ctx).Count(`
		INSERT INTO hookmend_audit_progress AS p (hook_id, repository_id, memory, claimed_until) VALUES (?, 0, '{}', ?)
		ON CONFLICT (hook_id, repository_id) DO UPDATE SET claimed_until = excluded.claimed_until
		WHERE p.claimed_until <= ? OR p.claimed_until > ?`, hookID, until, now, until.Add(auditLeasePeriod))
	if err == nil && changed == 0 {
		return ErrLeaseLost
	}
	return err
}

// EndAudit ends what BeginAudit began.
func (l *Ledger) EndAudit(ctx context.Context, hookID int64, now Time) error {
	return l.db.Single(ctx).Exec(`UPDATE hookmend_audit_progress SET claimed_until = ? WHERE hook_id = ? AND repository_id = 0`, now, hookID)
}

// AuditEnds returns when each hook's last audit ended, by the hook's id.
func (l *Ledger) AuditEnds(ctx context.Context) (map[int64]Time, error) {
	type row struct {
		HookID  int64 `db:"hook_id"`
		EndedAt Time  `db:"claimed_until"`
	}
	rows, err := sqldb.All[row](l.db.Read(ctx), `SELECT hook_id, claimed_until FROM hookmend_audit_progress WHERE repository_id = 0`)
	ends := map[int64]Time{}
	for _, r := range rows {
		ends[r.HookID] = r.EndedAt
	}
	return ends, err
}
