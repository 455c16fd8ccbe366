package ledger

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Unlogged is the kind of gap for something that happened, and of which no delivery can be found.
const Unlogged GapKind = "unlogged"

// RebuiltHeader marks an event that hookmend assembled from GitHub's API. Its value is "true".
const RebuiltHeader = "X-Hookmend-Rebuilt"

// Fact is one thing that happened in a repository, as one hook should have been told of it.
type Fact struct {
	// GUID is derived from what happened, so it is the same on every run and in every ledger.
	GUID           string `db:"guid"`
	HookID         int64  `db:"hook_id"`
	RepositoryID   int64  `db:"repository_id"`
	InstallationID int64  `db:"installation_id"` // for an App's hook

	// Facts is what the event's payload would say about its subject.
	subject.Facts
	// Key is what the fact shares with its delivery, within its repository.
	Key string `db:"match_key"`
	At  Time   `db:"happened_at"`
	// NotBefore is the earliest that it can have happened. It differs from At where GitHub's time may have been moved since.
	NotBefore Time `db:"not_before"`
	// Sequence orders the facts that share a second.
	Sequence int64  `db:"sequence"`
	URL      string `db:"url"`   // of the thing's page on GitHub
	Actor    string `db:"actor"` // a login, where rebuilding cannot find it again
	Forced   bool   `db:"forced"`

	Obstacle Obstacle   `db:"obstacle"`
	Status   FactStatus `db:"status"`
	// OtherGUID is the delivery that the fact is paired or matched with, or the event that superseded it.
	OtherGUID string `db:"other_guid"`
	// OpenedAt is when it was first named, as a gap or as FactUncertain. It is zero again once its delivery has turned up.
	OpenedAt    Time   `db:"opened_at"`
	ClosedAt    Time   `db:"closed_at"` // when it was rebuilt, or found to be superseded or outdated
	DismissedAt Time   `db:"dismissed_at"`
	Note        string `db:"note"`
}

// FactStatus says what is known about a fact's delivery.
type FactStatus string

// The statuses.
const (
	FactWaiting FactStatus = "waiting" // its delivery may still come
	FactPaired  FactStatus = "paired"  // with a row of the log, by time alone
	FactMatched FactStatus = "matched" // with a payload, by key
	FactIgnored FactStatus = "ignored" // no delivery was due, or the evidence is gone

	FactMissing FactStatus = "missing" // an unlogged gap
	FactSkipped FactStatus = "skipped" // it would be FactMissing, but the hook's filters leave it out
	// FactUncertain facts happened in a blind gap, without the inbox. They may have arrived, so they are not gaps.
	FactUncertain FactStatus = "uncertain"

	FactRebuilt    FactStatus = "rebuilt"    // the receiver took a rebuilt event
	FactSuperseded FactStatus = "superseded" // a later event about its subject has arrived
	FactOutdated   FactStatus = "outdated"   // it has no delivery, and what it would announce is no longer so
)

// Obstacle is why a fact cannot be rebuilt.
type Obstacle string

// The obstacles. The first two end a gap, since another event tells the receiver the present state.
const (
	ObstacleStarted   Obstacle = "started"   // the job is no longer queued
	ObstacleReversed  Obstacle = "reversed"  // the issue or pull request has been reopened or closed again
	ObstacleEdited    Obstacle = "edited"    // the comment no longer has its first text
	ObstacleForgotten Obstacle = "forgotten" // GitHub no longer has the thing
	// ObstacleOvertaken is for a push whose branch has moved on, by pushes that may or may not have arrived.
	ObstacleOvertaken Obstacle = "overtaken"
)

// EndsGap reports whether the obstacle means that the receiver has no more use for the event.
func (o Obstacle) EndsGap() bool { return o == ObstacleStarted || o == ObstacleReversed }

// Reason says it in words that follow "because".
func (o Obstacle) Reason() string {
	switch o {
	case ObstacleStarted:
		return "the job is no longer queued"
	case ObstacleReversed:
		return "it has been reopened or closed again since"
	case ObstacleEdited:
		return "the comment has been edited since"
	case ObstacleForgotten:
		return "GitHub no longer has it"
	case ObstacleOvertaken:
		return "the branch has moved on since, and an old push could undo newer work"
	}
	return ""
}

// Name is the event with its action, as filters write it.
func (f Fact) Name() string { return f.Delivery().Name() }

// Delivery describes the fact as the delivery that GitHub should have made. Its ID is zero.
func (f Fact) Delivery() Delivery {
	return Delivery{
		HookID: f.HookID, GUID: f.GUID, Event: f.Event, Action: f.Action, RepositoryID: f.RepositoryID, FirstAt: f.At, FirstRead: true,
	}
}

// IsDismissed reports whether someone has given the fact up, by its GUID or with everything before a time.
func (f Fact) IsDismissed(dismissedBefore Time) bool {
	return f.DismissedAt > 0 || f.At < dismissedBefore
}

// factColumns is what a query of hookmend_facts selects to fill a Fact.
const factColumns = `guid, hook_id, repository_id, installation_id, repository, subject, event, action, before_sha, after_sha, changed_at,
	attempt, pull_request, match_key, happened_at, not_before, sequence, url, actor, forced, obstacle, status,
	other_guid, opened_at, closed_at, dismissed_at, note`

// selectFacts returns the facts that meet a condition, which may end in ORDER BY and LIMIT.
func selectFacts(q sqldb.Querier, condition string, args ...any) ([]Fact, error) {
	return sqldb.All[Fact](q, `SELECT `+factColumns+` FROM hookmend_facts r WHERE `+condition, args...)
}

// Facts returns the facts with these GUIDs, of every hook.
func (l *Ledger) Facts(ctx context.Context, guids []string) ([]Fact, error) {
	return sqldb.AllIn[Fact](l.db.Read(ctx), `SELECT `+factColumns+` FROM hookmend_facts WHERE guid IN (?)`, guids)
}

// NamedFacts yields the facts of every hook that have been named, and that happened from since to until, oldest first.
// An until of zero is no limit. It reads none of the audit's other facts, and holds no connection meanwhile.
func (l *Ledger) NamedFacts(ctx context.Context, since, until Time) iter.Seq2[Fact, error] {
	if until == 0 {
		until = math.MaxInt64
	}
	batches := inBatches(func(last Fact) ([]Fact, error) {
		last.At = max(last.At, since)
		return selectFacts(l.db.Read(ctx), `
			opened_at > 0 AND happened_at BETWEEN ? AND ? AND (happened_at, hook_id, guid) > (?, ?, ?)
			ORDER BY happened_at, hook_id, guid LIMIT ?`, last.At, until, last.At, last.HookID, last.GUID, sqldb.BatchSize)
	})
	return func(yield func(Fact, error) bool) {
		for batch, err := range batches {
			if err != nil {
				yield(Fact{}, err)
				return
			}
			for _, f := range batch {
				if !yield(f, nil) {
					return
				}
			}
		}
	}
}

// setFactsDismissed marks facts as given up at a time. A time of zero takes the mark away.
func setFactsDismissed(q sqldb.Querier, chosen []Fact, at Time, note string) error {
	guidsByHook := map[int64][]string{}
	for _, f := range chosen {
		guidsByHook[f.HookID] = append(guidsByHook[f.HookID], f.GUID)
	}
	for hookID, guids := range guidsByHook {
		for batch := range slices.Chunk(guids, sqldb.BatchSize) {
			// The + 0 keeps both planners on the primary key.
			err := q.Exec(`UPDATE hookmend_facts SET dismissed_at = ?, note = ? WHERE guid IN (?) AND hook_id + 0 = ?`, at, note, batch, hookID)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// CountUnloggedGaps returns the number of unlogged gaps of each hook that has any, by the hook's id in the ledger.
func (l *Ledger) CountUnloggedGaps(ctx context.Context, dismissedBefore Time) (map[int64]int, error) {
	type row struct {
		HookID int64 `db:"hook_id"`
		Gaps   int   `db:"gaps"`
	}
	// Naming the hooks lets the index on (hook_id, status) pass over all other facts.
	rows, err := sqldb.All[row](l.db.Read(ctx), `
		SELECT h.id AS hook_id, (
			SELECT COUNT(*) FROM hookmend_facts f
			WHERE f.hook_id = h.id AND f.status = ? AND f.dismissed_at = 0 AND f.happened_at >= ?) AS gaps
		FROM hookmend_hooks h`, FactMissing, dismissedBefore)
	counts := map[int64]int{}
	for _, r := range rows {
		if r.Gaps > 0 {
			counts[r.HookID] = r.Gaps
		}
	}
	return counts, err
}

// factsPerInsert is small, because the SQLite driver's time to bind a statement grows with the square of its values.
const factsPerInsert = 15

// AddFacts stores new facts. Of one that is there already, only a new obstacle is taken.
func (l *Ledger) AddFacts(ctx context.Context, found ...Fact) error {
	type row struct {
		Fact
		SubjectKey string `db:"subject_key"`
	}
	// One statement may not name a row twice, and two that insert in different orders would deadlock on PostgreSQL.
	found = slices.SortedFunc(slices.Values(found), func(a, b Fact) int { return cmp.Or(cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.HookID, b.HookID)) })
	found = slices.CompactFunc(found, func(a, b Fact) bool { return a.GUID == b.GUID && a.HookID == b.HookID })
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		for batch := range slices.Chunk(found, factsPerInsert) {
			rows := make([]row, len(batch))
			for i, f := range batch {
				rows[i] = row{Fact: f, SubjectKey: f.Subject.Key()}
			}
			err := sqldb.Insert(q, `
				INSERT INTO hookmend_facts AS f (subject_key, `+factColumns+`)
				VALUES (:subject_key, :guid, :hook_id, :repository_id, :installation_id, :repository, :subject, :event, :action, :before_sha,
					:after_sha, :changed_at, :attempt, :pull_request, :match_key, :happened_at, :not_before, :sequence, :url, :actor,
					:forced, :obstacle, :status, :other_guid, :opened_at, :closed_at, :dismissed_at, :note)
				ON CONFLICT (guid, hook_id) DO UPDATE SET obstacle = excluded.obstacle WHERE f.obstacle = '' AND excluded.obstacle <> ''`, rows)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// FactChange is what has become of a fact.
type FactChange struct {
	Fact
	// Had is the status that the fact had.
	Had FactStatus
	// Unpair, if set, is the GUID of a row of the log that is first taken back from the fact that is paired with it.
	Unpair string
}

// UpdateFacts stores changes in one transaction. It passes over a fact that someone else has moved on from the status that it had.
func (l *Ledger) UpdateFacts(ctx context.Context, changes ...FactChange) error {
	if len(changes) == 0 {
		return nil
	}
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		for _, change := range changes {
			if change.Unpair != "" {
				if err := unpairRow(q, change.HookID, change.Unpair); err != nil {
					return err
				}
			}
			err := q.Exec(`
				UPDATE hookmend_facts SET status = ?, obstacle = ?, other_guid = ?, opened_at = ?, closed_at = ?
				WHERE guid = ? AND hook_id + 0 = ? AND status = ?`,
				change.Status, change.Obstacle, change.OtherGUID, change.OpenedAt, change.ClosedAt, change.GUID, change.HookID, change.Had)
			if err == nil && change.Status == FactRebuilt {
				err = markArrivals(q, change.HookID, []Mark{change.asMark()})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// PruneFacts deletes a hook's facts that finished before a time, and all that happened before dismissedBefore too.
func (l *Ledger) PruneFacts(ctx context.Context, hookID int64, before, dismissedBefore Time) error {
	for {
		// An uncertain fact is older than the audit's range only once its blind gap has been dismissed.
		guids, err := sqldb.All[string](l.db.Read(ctx), `
			SELECT guid FROM hookmend_facts WHERE hook_id = ? AND happened_at < ? AND closed_at < ? AND dismissed_at < ?
				AND (status NOT IN ('waiting', 'missing') OR dismissed_at > 0 OR happened_at < ?) LIMIT ?`,
			hookID, before, before, before, dismissedBefore, sqldb.BatchSize)
		if err != nil || len(guids) == 0 {
			return err
		}
		if err := l.db.Exec(ctx, `DELETE FROM hookmend_facts WHERE guid IN (?) AND hook_id + 0 = ?`, guids, hookID); err != nil {
			return err
		}
	}
}
