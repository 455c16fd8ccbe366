package facts

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// rowsPerInsert is small, because the SQLite driver's time to bind a statement grows with the square of its values.
const rowsPerInsert = 15

// Add stores new facts. Of one that is there already, only a new obstacle is taken.
func Add(q sqldb.Querier, found ...Fact) error {
	type row struct {
		Fact
		SubjectKey string `db:"subject_key"`
	}
	// One statement may not name a row twice, and two that insert in different orders would deadlock on PostgreSQL.
	found = slices.SortedFunc(slices.Values(found), func(a, b Fact) int { return cmp.Or(cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.HookID, b.HookID)) })
	found = slices.CompactFunc(found, func(a, b Fact) bool { return a.GUID == b.GUID && a.HookID == b.HookID })
	for batch := range slices.Chunk(found, rowsPerInsert) {
		rows := make([]row, len(batch))
		for i, f := range batch {
			rows[i] = row{Fact: f, SubjectKey: f.Subject.Key()}
		}
		err := sqldb.Insert(q, `
			INSERT INTO hookmend_facts AS f (subject_key, `+Columns+`)
			VALUES (:subject_key, :guid, :hook_id, :repository_id, :installation_id, :repository, :subject, :event, :action, :before_sha,
				:after_sha, :changed_at, :attempt, :pull_request, :match_key, :happened_at, :not_before, :sequence, :url, :actor,
				:forced, :obstacle, :status, :other_guid, :opened_at, :closed_at, :dismissed_at, :note)
			ON CONFLICT (guid, hook_id) DO UPDATE SET obstacle = excluded.obstacle WHERE f.obstacle = '' AND excluded.obstacle <> ''`, rows)
		if err != nil {
			return err
		}
	}
	return nil
}

// Update stores what has become of a fact, unless someone else has moved it on from the status that it had.
func Update(q sqldb.Querier, f Fact, had Status) error {
	return q.Exec(`
		UPDATE hookmend_facts SET status = ?, obstacle = ?, other_guid = ?, opened_at = ?, closed_at = ?
		WHERE guid = ? AND hook_id + 0 = ? AND status = ?`, f.Status, f.Obstacle, f.OtherGUID, f.OpenedAt, f.ClosedAt, f.GUID, f.HookID, had)
}
