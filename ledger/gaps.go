package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// GapKind says why something cannot be recovered by redelivery.
type GapKind string

// The kinds of gap.
const (
	Expired   GapKind = "expired"
	Exhausted GapKind = "exhausted"
	Blind     GapKind = "blind"
)

// BlindGap is a range that left GitHub's log unread.
type BlindGap struct {
	Range
	HookID      int64  `db:"hook_id"`
	OpenedAt    Time   `db:"opened_at"`
	DismissedAt Time   `db:"dismissed_at"`
	Note        string `db:"note"`
}

// ID is how people name the gap to dismiss it.
func (g BlindGap) ID() string { return fmt.Sprintf("blind-%d-%d", g.HookID, g.From) }

const blindGapColumns = `hook_id, from_at, to_at, opened_at, dismissed_at, note`

// OpenGaps marks unsettled deliveries as gaps, unless they are gaps already.
func (l *Ledger) OpenGaps(ctx context.Context, kind GapKind, ids []int64, now Time) error {
	for batch := range slices.Chunk(ids, sqldb.BatchSize) {
		err := l.db.Exec(ctx, `UPDATE hookmend_deliveries SET gap = ?, gap_at = ? WHERE id IN (?) AND gap = '' AND proof = ''`,
			kind, now, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

// BlindGaps returns a hook's blind gaps, dismissed ones too, oldest first.
func (l *Ledger) BlindGaps(ctx context.Context, hookID int64) ([]BlindGap, error) {
	return sqldb.All[BlindGap](l.db.Read(ctx), `SELECT `+blindGapColumns+` FROM hookmend_blind_gaps WHERE hook_id = ? ORDER BY from_at`, hookID)
}

// SaveBlindGap opens a blind gap, or lengthens the open one with the same start.
func (l *Ledger) SaveBlindGap(ctx context.Context, g BlindGap) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error { return insertBlindGaps(q, []BlindGap{g}) })
}

func insertBlindGaps(q sqldb.Querier, gaps []BlindGap) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_blind_gaps AS g (hook_id, from_at, to_at, opened_at, dismissed_at, note)
		VALUES (:hook_id, :from_at, :to_at, :opened_at, :dismissed_at, :note)
		ON CONFLICT (hook_id, from_at) DO UPDATE SET to_at = excluded.to_at, dismissed_at = excluded.dismissed_at, note = excluded.note
		WHERE g.dismissed_at = 0 AND (g.to_at < excluded.to_at OR excluded.dismissed_at > 0)`, gaps)
}

// Dismissal names what should get no more requests or alerts.
type Dismissal struct {
	Deliveries []int64
	BlindGaps  []BlindGap
	Before     Time // everything older, of every hook, read yet or not
	Note       string
}

// Dismiss carries out a dismissal, whole or not at all.
func (l *Ledger) Dismiss(ctx context.Context, d Dismissal, now Time) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		for batch := range slices.Chunk(d.Deliveries, sqldb.BatchSize) {
			if err := q.Exec(`UPDATE hookmend_deliveries SET dismissed_at = ?, note = ? WHERE id IN (?)`, now, d.Note, batch); err != nil {
				return err
			}
		}
		for _, g := range d.BlindGaps {
			g.OpenedAt, g.DismissedAt, g.Note = cmp.Or(g.OpenedAt, now), now, d.Note
			if err := insertBlindGaps(q, []BlindGap{g}); err != nil {
				return err
			}
		}
		if d.Before == 0 {
			return nil
		}
		return q.Exec(`INSERT INTO hookmend_dismissals (before_at, dismissed_at, note) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, d.Before, now, d.Note)
	})
}

// DismissedBefore returns the dismissal with the latest Before, which holds for every hook.
func (l *Ledger) DismissedBefore(ctx context.Context) (Dismissal, error) {
	return sqldb.First[Dismissal](l.db.Read(ctx), `SELECT before_at AS before, note FROM hookmend_dismissals ORDER BY before_at DESC LIMIT 1`)
}
