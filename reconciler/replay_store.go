package reconciler

import (
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// replayTries is a row of hookmend_replays: how passes have fared with replaying one gap.
type replayTries struct {
	GUID string `db:"guid"`
	// Refusals counts failures while the receiver was up, and Timeouts the timeouts while it was not.
	Refusals int         `db:"refusals"`
	Timeouts int         `db:"timeouts"`
	LastAt   ledger.Time `db:"last_at"`
	LastCode int         `db:"last_code"`
}

// loadReplayTries reads the real ledger, even in a dry run.
func (p *pass) loadReplayTries() (map[string]replayTries, error) {
	rows, err := sqldb.All[replayTries](sqldb.Of(p.run.originLedger).Read(p.record.ctx),
		`SELECT guid, replay_refusals AS refusals, replay_timeouts AS timeouts, replayed_at AS last_at, replay_code AS last_code FROM hookmend_deliveries WHERE hook_id = ? AND settled_at <= 0 AND replayed_at > 0`, p.record.hook.ID)
	byGUID := make(map[string]replayTries, len(rows))
	for _, row := range rows {
		byGUID[row.GUID] = row
	}
	return byGUID, err
}

func saveReplayTries(record *hookRecord, guid string, tries replayTries) error {
	return sqldb.Of(record.ledger).Exec(record.ctx, `
		UPDATE hookmend_deliveries SET replay_refusals = ?, replay_timeouts = ?, replayed_at = ?, replay_code = ? WHERE guid = ? AND hook_id + 0 = ?`, tries.Refusals, tries.Timeouts, tries.LastAt, tries.LastCode, guid, record.hook.ID)
}
