package reconciler

import (
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// Once an hour a pass looks for rows that appeared in the log up to lateness late.
	lateness = time.Hour
	// Where the daily reading of the whole window (reread.go) does not keep up, it looks every deepSearchEvery for those up to worstLateness late.
	// GitHub's log has no filter by time, so that means reading the sum of the two again. A longer period would make each search too large.
	deepSearchEvery = 8 * time.Hour
	worstLateness   = 6 * time.Hour
)

// readingPlan says how far back a pass must read.
type readingPlan struct {
	floor         ledger.Time
	findsLateRows bool
	// cutShort is set if a short window or --max-age keeps the pass from reading all that is due to be read.
	cutShort bool
	// isAll is set if the pass reads all that it may look back to.
	isAll bool
}

// oldestWanted is how far back the log matters to a pass without --since.
func (r rules) oldestWanted(now ledger.Time) ledger.Time {
	return max(now.Add(-r.LookBack()), r.PulledFrom.Add(-time.Second))
}

func (r rules) planReading(hook ledger.Hook, now ledger.Time) readingPlan {
	wanted := r.oldestWanted(now)
	covered, sweptAt := hook.Reading.Coverage, hook.Reading.SweptAt
	switch {
	case r.Since > 0 && r.LookBack() < r.Window:
		return readingPlan{floor: max(r.Since, now.Add(-r.LookBack()))}
	case r.Since > 0:
		return readingPlan{floor: r.Since}
	case covered.To < wanted || covered.From > wanted:
		return readingPlan{floor: wanted, findsLateRows: true, cutShort: true, isAll: true}
	}
	floor := covered.To.Add(-r.Grace - time.Second) // old rows are stamped in whole seconds
	findsLateRows := now.Sub(sweptAt) >= lateness && !r.isCued
	if findsLateRows {
		floor = min(floor, sweptAt.Add(-lateness))
	}
	lastDeepSearch := deepSearchDue(hook.ID, sweptAt)
	if findsLateRows && !hook.Reading.Reread.KeepsUp(now) && deepSearchDue(hook.ID, now) > lastDeepSearch {
		floor = min(floor, lastDeepSearch.Add(-worstLateness))
	}
	return readingPlan{floor: max(floor, wanted), findsLateRows: findsLateRows, cutShort: floor < wanted}
}

// deepSearchDue is the last time, up to t, at which a hook's deep search fell due.
// The times are fixed, so they need no record, and they differ by hook, so a fleet's searches are spread out.
func deepSearchDue(hookID int64, t ledger.Time) ledger.Time {
	period := ledger.Time(deepSearchEvery.Milliseconds())
	shifted := t.Add(time.Duration(hookID%24) * time.Hour)
	return t - shifted%period
}

// forgetFalseReading drops the coverage that a pass with a fast clock or a short --window has left, so that it is read again:
// all of it if it lies in the future, and that of any blind gap which reaches past edge, where GitHub can still list it.
func forgetFalseReading(reading *ledger.Reading, gaps []ledger.BlindGap, edge, now ledger.Time) {
	if ledger.IsInTheFuture(max(reading.Coverage.To, reading.Accounted), now) {
		*reading = ledger.Reading{}
	}
	covered := &reading.Coverage
	for _, gap := range gaps {
		if gap.DismissedAt == 0 && gap.To > edge {
			covered.From = max(covered.From, min(gap.To, covered.To))
		}
	}
}

// scanner follows one scan down the log. It starts at the head, and skips what unfinished scans have read.
type scanner struct {
	floor   ledger.Time // how far back the scan must read
	current ledger.Scan
	older   []ledger.Scan // unfinished scans that it has yet to meet, newest first
	ended   bool          // the log has no more pages
}

func newScanner(floor, now ledger.Time, unfinished []ledger.Scan) scanner {
	current := ledger.Scan{Range: ledger.Range{From: now, To: now}, Began: now}
	return scanner{floor: floor, current: current, older: unfinished}
}

// advance takes in a page: how far back it reaches, and the cursor that follows it.
func (s *scanner) advance(reaches ledger.Time, next string) {
	if reaches > 0 {
		s.current.From = min(s.current.From, reaches)
	}
	s.current.Cursor = next
	s.ended = next == ""
	for !s.whole() && len(s.older) > 0 && s.current.From < s.older[0].To {
		met := s.older[0]
		if met.From <= s.current.From {
			// Carry on from where that scan stopped.
			s.current.From = met.From
			s.current.Cursor = met.Cursor
			s.current.Began = met.Began
		}
		s.older = s.older[1:]
	}
}

// whole reports whether the scan has read all that it must.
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
	holeIsBlindGap := holesAreGaps && read.From <= edge
	hasHole := covered.To < read.From
	if covered.To == 0 || hasHole && !holeIsBlindGap {
		return read
	}
	return ledger.Range{From: min(covered.From, read.From), To: max(covered.To, read.To)}
}

// headSize is how many of the newest attempts the ledger remembers of a log's first page.
const headSize = 10

func headOf(page ghapi.Page) ledger.Head {
	head := ledger.Head{ETag: page.ETag, Next: page.Next, Reaches: reach(page), Flowing: true}
	for _, a := range page.Attempts[:min(headSize, len(page.Attempts))] {
		head.Newest = append(head.Newest, a.GUID)
		head.Flowing = head.Flowing && a.OK() && !a.Redelivery
	}
	if len(page.Attempts) > 0 {
		head.NewestAt = ledger.At(page.Attempts[0].At)
		if !page.Attempts[0].OK() {
			head.FailedAt = head.NewestAt
		}
	}
	return head
}

// reach is how far back a page reaches: only to the newest of its last ten rows, since a late row can sit among newer ones.
func reach(page ghapi.Page) ledger.Time {
	const lastRows = 10
	var newest ledger.Time
	for _, a := range page.Attempts[max(len(page.Attempts)-lastRows, 0):] {
		newest = max(newest, ledger.At(a.At))
	}
	return newest
}

func lastID(page ghapi.Page) int64 {
	if len(page.Attempts) == 0 {
		return 0
	}
	return page.Attempts[len(page.Attempts)-1].ID
}
