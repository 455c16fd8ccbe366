package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Dismissal names what should get no more requests or alerts.
type Dismissal struct {
	Deliveries []int64
	BlindGaps  []BlindGap
	Facts      []Fact
	Before     Time // everything older, of every hook, read yet or not
	Note       string
}

// Dismiss carries out a dismissal, whole or not at all.
func (l *Ledger) Dismiss(ctx context.Context, d Dismissal, now Time) error {
	return l.changeDismissals(ctx, d, func(q sqldb.Querier) error {
		if d.Before != 0 {
			err := changeDismissedBefore(q, d.Before,
				`INSERT INTO hookmend_dismissals (before_at, dismissed_at, note) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, d.Before, now, d.Note)
			if err != nil {
				return err
			}
		}
		for _, g := range d.BlindGaps {
			g.OpenedAt, g.DismissedAt, g.Note = cmp.Or(g.OpenedAt, now), now, d.Note
			if err := insertBlindGaps(q, []BlindGap{g}); err != nil {
				return err
			}
		}
		return markDismissed(q, d, now)
	})
}

// Undismiss takes a dismissal back, whole or not at all. A Before takes back the one dismissal with exactly that time.
func (l *Ledger) Undismiss(ctx context.Context, d Dismissal) error {
	d.Note = ""
	return l.changeDismissals(ctx, d, func(q sqldb.Querier) error {
		if d.Before != 0 {
			if err := changeDismissedBefore(q, d.Before, `DELETE FROM hookmend_dismissals WHERE before_at = ?`, d.Before); err != nil {
				return err
			}
		}
		for _, g := range d.BlindGaps {
			err := q.Exec(`UPDATE hookmend_blind_gaps SET dismissed_at = 0, note = '' WHERE hook_id = ? AND from_at = ?`, g.HookID, g.From)
			if err != nil {
				return err
			}
		}
		return markDismissed(q, d, 0)
	})
}

// markDismissed marks a dismissal's deliveries and facts with a time. Zero takes the mark away.
func markDismissed(q sqldb.Querier, d Dismissal, at Time) error {
	for batch := range slices.Chunk(slices.Sorted(slices.Values(d.Deliveries)), sqldb.BatchSize) {
		if err := changeDeliveries(q, batch, `dismissed_at = ?, note = ? WHERE id IN (?)`, at, d.Note); err != nil {
			return err
		}
	}
	return setFactsDismissed(q, d.Facts, at, d.Note)
}

func (l *Ledger) changeDismissals(ctx context.Context, d Dismissal, change func(sqldb.Querier) error) error {
	if err := l.db.Write(ctx, change); err != nil || d.Before == 0 {
		return err
	}
	return l.rejudgeOutdated(ctx, `TRUE`)
}

// changeDismissedBefore runs a statement that adds or removes a dismissal of everything before a time.
// It waits for the passes that are writing, so that none stores a new delivery's state by the rule that held before.
func changeDismissedBefore(q sqldb.Querier, before Time, statement string, args ...any) error {
	if err := q.Exec(`SELECT 1 FROM hookmend_hooks` + inLockOrder(q)); err != nil {
		return err
	}
	if err := q.Exec(statement, args...); err != nil {
		return err
	}
	return q.Exec(`UPDATE hookmend_hooks AS h SET `+markOutdated+`
		WHERE EXISTS (SELECT 1 FROM hookmend_deliveries WHERE hook_id = h.id AND settled_at = 0 AND first_at < ?)`, before)
}

// DismissedBefore returns the dismissal with the latest Before, which holds for every hook.
func (l *Ledger) DismissedBefore(ctx context.Context) (Dismissal, error) {
	return dismissedBefore(l.db.Read(ctx))
}

func dismissedBefore(q sqldb.Querier) (Dismissal, error) {
	return sqldb.First[Dismissal](q, `SELECT before_at AS before, note FROM hookmend_dismissals ORDER BY before_at DESC LIMIT 1`)
}
