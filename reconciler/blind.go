package reconciler

import (
	"cmp"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// openBlindGaps records the parts of the log that left the window before anyone read them.
func openBlindGaps(record *hookRecord, rules rules, presence presence, now ledger.Time) error {
	if record.clock.isWrong() || record.byHand {
		return nil
	}
	hook := record.atStart
	hook.Trouble = record.hook.Trouble
	hook.GoneAt = record.hook.GoneAt
	if presence == listed {
		hook.Trouble = ""
	}
	unread := rules.unread(hook, now)
	if unread.From >= unread.To {
		return nil
	}
	known, err := record.ledger.BlindGaps(record.ctx, hook.ID)
	if err != nil {
		return err
	}
	rules.dismissal, err = record.ledger.DismissedBefore(record.ctx)
	if err != nil {
		return err
	}
	for _, gap := range rules.blindGaps(hook, known, now) {
		if err := record.ledger.SaveBlindGap(record.ctx, gap); err != nil {
			return err
		}
	}
	return nil
}

// unread returns the range that has left the window and that this pass must account for.
// The caller subtracts the parts of it that were read.
func (r rules) unread(hook ledger.Hook, now ledger.Time) ledger.Range {
	edge := now.Add(-r.Window)
	switch {
	case r.lookBack() < r.Window:
		// With --max-age this pass wants nothing so old. It leaves the question to a pass that does.
		return ledger.Range{}
	case r.since > 0:
		return ledger.Range{From: r.since, To: min(edge, cmp.Or(r.until, edge))}
	case hook.Reading.Accounted == 0:
		return ledger.Range{}
	case hook.Trouble == ledger.Gone:
		edge = min(edge, hook.GoneAt)
	}
	return ledger.Range{From: hook.Reading.Accounted, To: edge}
}

// blindGaps returns the blind gaps to open or lengthen, given those that the hook has.
func (r rules) blindGaps(hook ledger.Hook, known []ledger.BlindGap, now ledger.Time) (changed []ledger.BlindGap) {
	accounted := append(hook.Reading.Ranges(), ledger.Range{To: r.dismissal.Before})
	for _, gap := range known {
		accounted = append(accounted, gap.Range)
	}
	for _, hole := range subtract(r.unread(hook, now), accounted) {
		adjoining := slices.IndexFunc(known, func(g ledger.BlindGap) bool { return g.To == hole.From && r.isOpen(g) })
		if adjoining >= 0 {
			longer := known[adjoining]
			longer.To = hole.To
			changed = append(changed, longer)
		} else if hole.To.Sub(hole.From) > r.Grace {
			changed = append(changed, ledger.BlindGap{Range: hole, HookID: hook.ID, OpenedAt: now})
		}
	}
	return changed
}

// withUnopened adds the blind gap that the hook's next pass would open, in case no pass comes.
// Once someone has dismissed that gap, they expect no more passes, so it is not added again.
func (r rules) withUnopened(hook ledger.Hook, known []ledger.BlindGap, now ledger.Time) []ledger.BlindGap {
	accounted := hook.Reading.Accounted
	dismissedByTime := r.dismissal.Before.Sub(accounted) >= r.Window
	dismissedByID := slices.ContainsFunc(known, func(g ledger.BlindGap) bool { return g.DismissedAt > 0 && g.To > accounted })
	if dismissedByTime || dismissedByID {
		return known
	}
	for _, gap := range r.blindGaps(hook, known, now) {
		i := slices.IndexFunc(known, func(g ledger.BlindGap) bool { return g.From == gap.From })
		if i >= 0 {
			known[i] = gap
		} else {
			gap.OpenedAt = 0
			known = append(known, gap)
		}
	}
	return known
}

func (r rules) isOpen(g ledger.BlindGap) bool { return g.DismissedAt == 0 && g.To > r.dismissal.Before }

// reports says whether a blind gap is open and could hide a delivery that no filter excludes.
func (r rules) reports(g ledger.BlindGap) bool {
	overlapsWantedTime := g.To > r.since && (r.until == 0 || g.From < r.until)
	wantsOldDeliveries := r.onlyReads || r.lookBack() == r.Window
	return r.isOpen(g) && overlapsWantedTime && wantsOldDeliveries && len(r.guids) == 0
}

// subtract returns what is left of whole without parts, oldest first. It sorts parts.
func subtract(whole ledger.Range, parts []ledger.Range) (rest []ledger.Range) {
	slices.SortFunc(parts, func(a, b ledger.Range) int { return cmp.Compare(a.From, b.From) })
	for _, part := range append(parts, ledger.Range{From: whole.To}) {
		to := min(part.From, whole.To)
		if whole.From < to {
			rest = append(rest, ledger.Range{From: whole.From, To: to})
		}
		whole.From = max(whole.From, part.To)
	}
	return rest
}
