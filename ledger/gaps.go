package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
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
	return l.changeDeliveries(ctx, ids, `gap = ?, gap_at = ? WHERE gap = '' AND settled_at = 0 AND id IN (?)`, kind, now)
}

// CloseGaps takes the mark off deliveries that were wrongly taken for gaps.
func (l *Ledger) CloseGaps(ctx context.Context, ids []int64) error {
	return l.changeDeliveries(ctx, ids, `gap = '', gap_at = 0 WHERE id IN (?)`)
}

// BlindGaps returns a hook's blind gaps, dismissed ones too, oldest first.
func (l *Ledger) BlindGaps(ctx context.Context, hookID int64) ([]BlindGap, error) {
	byHook, err := blindGapsOfHooks(l.db.Read(ctx), []int64{hookID})
	return byHook[hookID], err
}

func blindGapsOfHooks(q sqldb.Querier, hookIDs []int64) (map[int64][]BlindGap, error) {
	gaps, err := sqldb.AllIn[BlindGap](q, `SELECT `+blindGapColumns+` FROM hookmend_blind_gaps WHERE hook_id IN (?) ORDER BY from_at`, hookIDs)
	byHook := map[int64][]BlindGap{}
	for _, gap := range gaps {
		byHook[gap.HookID] = append(byHook[gap.HookID], gap)
	}
	return byHook, err
}

func insertBlindGaps(q sqldb.Querier, gaps []BlindGap) error {
	return sqldb.Insert(q, `
		INSERT INTO hookmend_blind_gaps AS g (hook_id, from_at, to_at, opened_at, dismissed_at, note)
		VALUES (:hook_id, :from_at, :to_at, :opened_at, :dismissed_at, :note)
		ON CONFLICT (hook_id, from_at) DO UPDATE SET to_at = excluded.to_at, dismissed_at = excluded.dismissed_at, note = excluded.note
		WHERE g.dismissed_at = 0 AND (g.to_at < excluded.to_at OR excluded.dismissed_at > 0)`, gaps)
}

// OpenBlindGaps records the parts of a hook's log that left the window before anyone read them.
func (l *Ledger) OpenBlindGaps(ctx context.Context, r Rules, hook Hook, now Time) error {
	if unread := r.unread(hook, now); unread.From >= unread.To {
		return nil
	}
	known, err := l.BlindGaps(ctx, hook.ID)
	if err != nil {
		return err
	}
	if r.dismissal, err = l.DismissedBefore(ctx); err != nil {
		return err
	}
	for _, gap := range r.blindGaps(hook, known, now) {
		if err := l.SaveBlindGap(ctx, gap); err != nil {
			return err
		}
	}
	return nil
}

// SaveBlindGap opens a blind gap, or lengthens the open one with the same start.
func (l *Ledger) SaveBlindGap(ctx context.Context, g BlindGap) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error { return insertBlindGaps(q, []BlindGap{g}) })
}

// TrimBlindGaps takes out of a hook's open blind gaps everything from a time on, because that has now been read.
func (l *Ledger) TrimBlindGaps(ctx context.Context, hookID int64, readFrom Time) error {
	return l.db.Write(ctx, func(q sqldb.Querier) error {
		err := q.Exec(`DELETE FROM hookmend_blind_gaps WHERE hook_id = ? AND dismissed_at = 0 AND from_at >= ?`, hookID, readFrom)
		if err != nil {
			return err
		}
		return q.Exec(`UPDATE hookmend_blind_gaps SET to_at = ? WHERE hook_id = ? AND dismissed_at = 0 AND to_at > ?`, readFrom, hookID, readFrom)
	})
}

// openBlindGaps returns the blind gaps that count against the hook, given those that are stored.
func (r Rules) openBlindGaps(stored []BlindGap, now Time) []BlindGap {
	if !r.InPass {
		stored = r.withUnopened(r.hook, stored, now)
	}
	return slices.DeleteFunc(stored, func(g BlindGap) bool { return !r.Reports(g) })
}

// unread returns the range that has left the window, or gone with the hook, and that this pass must account for.
// The caller subtracts the parts of it that were read.
func (r Rules) unread(hook Hook, now Time) Range {
	edge := now.Add(-r.Window)
	switch {
	case r.LookBack() < r.Window:
		// With --max-age this pass wants nothing so old. It leaves the question to a pass that does.
		return Range{}
	case r.Since > 0:
		return Range{From: r.Since, To: min(edge, cmp.Or(r.Until, edge))}
	case hook.Reading.Accounted == 0:
		return Range{}
	case hook.Trouble != Gone:
		return Range{From: hook.Reading.Accounted, To: edge}
	case hook.GoneAt.Sub(hook.Reading.Accounted) <= max(r.StaleAfter(), 2*hook.Reading.usualInterval()):
		// Every deleted hook takes with it the time since its last pass. That is a gap only if passes were missed.
		return Range{}
	}
	return Range{From: hook.Reading.Accounted, To: hook.GoneAt}
}

// StaleAfter is how long passes may stay away before that counts against a hook or a receiver.
func (p Policy) StaleAfter() time.Duration { return max(p.DownAfter, p.Grace) }

// IntervalsUpTo returns the latest few Intervals, once a further pass has read up to a time.
func (r Reading) IntervalsUpTo(readTo Time) []time.Duration {
	const kept = 5
	if r.Coverage.To == 0 || readTo <= r.Coverage.To {
		return r.Intervals
	}
	intervals := append(slices.Clone(r.Intervals), readTo.Sub(r.Coverage.To))
	return intervals[max(len(intervals)-kept, 0):]
}

// usualInterval is the period of the hook's schedule. It is a median, so that neither a lapse nor a restart passes for that.
func (r Reading) usualInterval() time.Duration {
	const assumed = time.Hour
	if len(r.Intervals) == 0 {
		return assumed
	}
	return slices.Sorted(slices.Values(r.Intervals))[len(r.Intervals)/2]
}

// HasRegularPasses reports whether a hook seems to have a schedule, even one that no run has declared.
func (r Reading) HasRegularPasses(now Time) bool {
	usual := r.usualInterval()
	return len(r.Intervals) >= 3 && usual >= 30*time.Second && now.Sub(r.Coverage.To) < 2*usual+usual/2
}

// blindGaps returns the blind gaps to open or lengthen, given those that the hook has.
// What a dismissal of everything before a time covers becomes a gap of its own, which shows if the dismissal is undone.
func (r Rules) blindGaps(hook Hook, known []BlindGap, now Time) (changed []BlindGap) {
	accounted := hook.Reading.Ranges()
	for _, gap := range known {
		accounted = append(accounted, gap.Range)
	}
	unread, cut := r.unread(hook, now), r.dismissal.Before
	holes := slices.Concat(
		subtract(Range{From: unread.From, To: min(unread.To, cut)}, accounted),
		subtract(Range{From: max(unread.From, cut), To: unread.To}, accounted))
	for _, hole := range holes {
		adjoining := slices.IndexFunc(known, func(g BlindGap) bool {
			return g.To == hole.From && g.DismissedAt == 0 && g.IsOpen(r.dismissal.Before) == (hole.To > cut)
		})
		if adjoining >= 0 {
			longer := known[adjoining]
			longer.To = hole.To
			changed = append(changed, longer)
		} else if hole.To.Sub(hole.From) > r.Grace {
			changed = append(changed, BlindGap{Range: hole, HookID: hook.ID, OpenedAt: now})
		}
	}
	return changed
}

// withUnopened adds the blind gap that the hook's next pass would open, in case no pass comes.
// Once someone has dismissed that gap, they expect no more passes, so it is not added again.
func (r Rules) withUnopened(hook Hook, known []BlindGap, now Time) []BlindGap {
	accounted := hook.Reading.Accounted
	dismissedByTime := r.dismissal.Before.Sub(accounted) >= r.Window
	dismissedByID := slices.ContainsFunc(known, func(g BlindGap) bool { return g.DismissedAt > 0 && g.To > accounted })
	if dismissedByTime || dismissedByID {
		return known
	}
	for _, gap := range r.blindGaps(hook, known, now) {
		i := slices.IndexFunc(known, func(g BlindGap) bool { return g.From == gap.From })
		if i >= 0 {
			known[i] = gap
		} else {
			gap.OpenedAt = 0
			known = append(known, gap)
		}
	}
	return known
}

// IsOpen reports whether nobody has dismissed the gap, by its id or with everything before a time.
func (g BlindGap) IsOpen(dismissedBefore Time) bool {
	return g.DismissedAt == 0 && g.To > dismissedBefore
}

// Reports says whether a blind gap is open and could hide a delivery that no filter excludes.
func (r Rules) Reports(g BlindGap) bool {
	overlapsWantedTime := g.To > r.Since && (r.Until == 0 || g.From < r.Until)
	wantsOldDeliveries := !r.InPass || r.LookBack() == r.Window
	return g.IsOpen(r.dismissal.Before) && overlapsWantedTime && wantsOldDeliveries && len(r.GUIDs) == 0
}

// subtract returns what is left of whole without parts, oldest first. It sorts parts.
func subtract(whole Range, parts []Range) (rest []Range) {
	slices.SortFunc(parts, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	for _, part := range append(parts, Range{From: whole.To}) {
		to := min(part.From, whole.To)
		if whole.From < to {
			rest = append(rest, Range{From: whole.From, To: to})
		}
		whole.From = max(whole.From, part.To)
	}
	return rest
}
