package reconciler

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// lateness is how late a row may appear in the log and still be found without --since.
const lateness = time.Hour

// floor is how far back a pass must read, and whether that makes it the hourly search for late rows.
func (r rules) floor(reading ledger.Reading, now ledger.Time) (floor ledger.Time, sweeps bool) {
	wanted, covered := now.Add(-r.lookBack()), reading.Coverage
	switch {
	case r.since > 0 && r.lookBack() < r.Window:
		return max(r.since, wanted), false
	case r.since > 0:
		return r.since, false
	case covered.To < wanted || covered.From > wanted:
		return wanted, true
	}
	floor = covered.To.Add(-r.Grace - time.Second) // old rows are stamped in whole seconds
	if sweeps = now.Sub(reading.SweptAt) >= lateness; sweeps {
		floor = min(floor, reading.SweptAt.Add(-lateness))
	}
	return max(floor, wanted), sweeps
}

// scanner follows one scan down the log. It starts at the head, and leaps over what unfinished scans have read.
type scanner struct {
	floor   ledger.Time
	current ledger.Scan
	older   []ledger.Scan
	ended   bool // the log has no more pages
}

func newScanner(floor, now ledger.Time, unfinished []ledger.Scan) scanner {
	return scanner{floor: floor, older: unfinished, current: ledger.Scan{Range: ledger.Range{From: now, To: now}, Began: now}}
}

// advance takes in a page: how far back it reaches, and the cursor that follows it.
func (s *scanner) advance(reaches ledger.Time, next string) {
	if reaches > 0 {
		s.current.From = min(s.current.From, reaches)
	}
	s.current.Cursor, s.ended = next, next == ""
	for !s.whole() && len(s.older) > 0 && s.current.From < s.older[0].To {
		if met := s.older[0]; met.From <= s.current.From {
			s.current.From, s.current.Cursor, s.current.Began = met.From, met.Cursor, met.Began
		}
		s.older = s.older[1:]
	}
}

func (s scanner) whole() bool { return s.ended || s.current.From < s.floor }

func (s scanner) unfinished() []ledger.Scan { return append([]ledger.Scan{s.current}, s.older...) }

// extend returns covered with a whole scan added. Its new end is when the scan's oldest part
// was read, so rows that came late to any part of it are looked for again.
func (s scanner) extend(covered ledger.Range, edge ledger.Time, holesAreGaps bool) ledger.Range {
	from := max(s.floor, edge)
	if s.ended {
		from = edge
	}
	read := ledger.Range{From: from, To: max(s.current.Began, from)}
	// A hole that lies wholly outside the window is a blind gap, and is on record as one.
	if covered.To == 0 || covered.To < read.From && (read.From > edge || !holesAreGaps) {
		return read
	}
	return ledger.Range{From: min(covered.From, read.From), To: max(covered.To, read.To)}
}

// unread is the range that has left the window and that this pass answers for, before what was read is taken out of it.
func (r rules) unread(hook ledger.Hook, now ledger.Time) ledger.Range {
	edge := now.Add(-r.Window)
	switch {
	case r.lookBack() < r.Window: // it wants nothing so old, and leaves the question to a pass that does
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
		before := slices.IndexFunc(known, func(g ledger.BlindGap) bool { return g.To == hole.From && r.isOpen(g) })
		if before >= 0 {
			longer := known[before]
			longer.To = hole.To
			changed = append(changed, longer)
		} else if hole.To.Sub(hole.From) > r.Grace {
			changed = append(changed, ledger.BlindGap{Range: hole, HookID: hook.ID, OpenedAt: now})
		}
	}
	return changed
}

// withUnopened adds what the hook's next pass will open, in case none comes. To dismiss that is to say that none will.
func (r rules) withUnopened(hook ledger.Hook, known []ledger.BlindGap, now ledger.Time) []ledger.BlindGap {
	if accounted := hook.Reading.Accounted; r.dismissal.Before.Sub(accounted) >= r.Window ||
		slices.ContainsFunc(known, func(g ledger.BlindGap) bool { return g.DismissedAt > 0 && g.To > accounted }) {
		return known
	}
	for _, gap := range r.blindGaps(hook, known, now) {
		if i := slices.IndexFunc(known, func(g ledger.BlindGap) bool { return g.From == gap.From }); i >= 0 {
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
	return r.isOpen(g) && g.To > r.since && (r.until == 0 || g.From < r.until) && len(r.guids) == 0 && (r.onlyReads || r.lookBack() == r.Window)
}

func subtract(whole ledger.Range, parts []ledger.Range) (rest []ledger.Range) {
	slices.SortFunc(parts, func(a, b ledger.Range) int { return cmp.Compare(a.From, b.From) })
	for _, part := range append(parts, ledger.Range{From: whole.To}) {
		if to := min(part.From, whole.To); whole.From < to {
			rest = append(rest, ledger.Range{From: whole.From, To: to})
		}
		whole.From = max(whole.From, part.To)
	}
	return rest
}
