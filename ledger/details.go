package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Detail is what the ledger keeps of GitHub's detail of one attempt, apart from the payload.
type Detail struct {
	HookID, AttemptID int64
	About             IndexEntry
	// Response is the start of what the receiver answered.
	Response string
}

// SaveDetail stores a detail, so that no pass needs to read it again.
func (l *Ledger) SaveDetail(ctx context.Context, d Detail) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := putIndexEntries(q, d.About); err != nil {
			return err
		}
		id, err := sqldb.First[int64](q, `UPDATE hookmend_deliveries SET detail_read = TRUE WHERE guid = ? AND hook_id + 0 = ? RETURNING id`, d.About.GUID, d.HookID)
		if err != nil || d.Response == "" {
			return err
		}
		return q.Exec(`UPDATE hookmend_attempts SET response = ? WHERE delivery_id = ? AND id = ?`, d.Response, id, d.AttemptID)
	})
}

// NoteFailedDetail records that GitHub did not give a delivery's detail.
func (l *Ledger) NoteFailedDetail(ctx context.Context, deliveryID int64, now Time) error {
	return l.db.Exec(ctx, `UPDATE hookmend_deliveries SET rescue_tries = rescue_tries + 1, rescue_at = ? WHERE id = ?`, now, deliveryID)
}

const (
	// A detail that GitHub does not give is asked for by the next pass, then after each detailRetryWait, and mostDetailTries times in all.
	detailRetryWait = time.Hour
	mostDetailTries = 4
)

// UnreadQuery selects those of a hook's failed deliveries whose detail is to be asked for.
type UnreadQuery struct {
	HookID int64
	// Range holds their first attempts.
	Range
	// GUIDs, if there are any, are the only ones selected.
	GUIDs       []string
	Now         Time
	NewestFirst bool
	Limit       int
}

// UnreadFailures returns the deliveries that a query selects, pending ones first.
// It leaves out those that only lack a receipt if their subject is known, since a 2xx has nothing more to tell.
func (l *Ledger) UnreadFailures(ctx context.Context, query UnreadQuery) (unread []Delivery, err error) {
	order := `first_at, first_id`
	if query.NewestFirst {
		order = `first_at DESC, first_id DESC`
	}
	named, args := `TRUE`, []any{}
	if len(query.GUIDs) > 0 {
		named, args = `guid IN (?)`, []any{query.GUIDs}
	}
	args = append(args, query.HookID, query.From, query.To, mostDetailTries, query.Now.Add(-detailRetryWait), CauseMissing)
	for _, isPending := range []bool{true, false} {
		found, err := sqldb.All[Delivery](l.db.Read(ctx), `
			SELECT `+deliveryColumns+` FROM hookmend_deliveries d`+l.db.OnSQLite(` INDEXED BY hookmend_deliveries_unread`)+`
			WHERE `+named+` AND hook_id = ? AND cause <> '' AND NOT detail_read AND first_at BETWEEN ? AND ?
				AND rescue_tries < ? AND (rescue_tries < 2 OR rescue_at <= ?)
				AND (cause <> ? OR (SELECT 1 FROM hookmend_subjects s WHERE s.guid = d.guid) IS NULL) AND (state = 'pending') = ?
			ORDER BY `+order+` LIMIT ?`, append(args, isPending, query.Limit-len(unread))...)
		if err != nil {
			return nil, err
		}
		unread = append(unread, found...)
	}
	return unread, nil
}

// DropSettledPayloads deletes the saved payloads of those of some deliveries that have settled, and returns how many that is.
func (l *Ledger) DropSettledPayloads(ctx context.Context, deliveryIDs []int64) (dropped int, err error) {
	for batch := range slices.Chunk(deliveryIDs, sqldb.BatchSize) {
		settled, err := sqldb.All[int64](l.db.Read(ctx), `SELECT id FROM hookmend_deliveries WHERE id IN (?) AND settled_at + 0 > 0`, batch)
		if err == nil && len(settled) > 0 {
			err = l.deletingPayloads(ctx)(settled)
		}
		if err != nil {
			return dropped, err
		}
		dropped += len(settled)
	}
	return dropped, nil
}

func (l *Ledger) deletingPayloads(ctx context.Context) func(deliveryIDs []int64) error {
	return l.deleting(ctx,
		`DELETE FROM hookmend_payloads WHERE delivery_id IN (?)`,
		`UPDATE hookmend_deliveries SET saved = FALSE WHERE id IN (?)`)
}
