package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// reader lists a hook's log, and keeps track of how much of it has been read.
type reader struct {
	client   *ghapi.Client
	github   ghapi.Hook
	record   *hookRecord
	progress *progress
}

// readResult says how far a pass got with the log.
type readResult struct {
	reached bool // some of the log was read
	whole   bool // all that was wanted was read
	listed  int
	// covered is empty if nothing was read, or if the reading could not be stored.
	covered ledger.Range
	// horizon is the time from which the log is known without a break, up to the present.
	horizon ledger.Time
}

// storePage stores what is new among the attempts of one page.
type storePage func(attempts []ghapi.Attempt) error

// errStore marks a failure to store a page, after which the pass's idea of its reading must not be saved.
var errStore = errors.New("store the log")

// readLog brings the ledger up to the log. It may leave the scan unfinished once shouldYield returns true.
func (r *reader) readLog(ctx context.Context, rules rules, shouldYield func() bool, store storePage) (readResult, error) {
	now := r.record.clock.now()
	reading := &r.record.hook.Reading
	plan := rules.planReading(r.record.hook, now)
	floor := plan.floor
	unfinished := &reading.Scans
	if rules.since > 0 {
		unfinished = &reading.ScansByHand
		// --since reads its range afresh, unless it is carrying on a run that was cut short just now.
		*unfinished = slices.DeleteFunc(*unfinished, func(s ledger.Scan) bool { return now.Sub(s.To) > lateness })
	}
	if reading.Accounted == 0 && rules.since == 0 {
		// The oldest rows leave the window while a long first scan is on its way down. An hour of that is no gap.
		reading.Accounted = min(floor.Add(lateness), now)
	}

	result := readResult{horizon: nothingRead}
	var last scanner
	err := r.scan(ctx, newScanner(floor, r.logTime(), *unfinished), shouldYield, func(page scannedPage) error {
		last = page.scanner
		*unfinished = last.unfinished()
		r.record.hook.ReadAt = now
		result.reached = true
		result.listed += len(page.attempts)
		r.progress.read(r.record.hook.ID, last)
		return store(page.attempts)
	})
	if errors.Is(err, errStore) {
		r.record.hook.Reading = r.record.atStart.Reading
		return result, err
	}
	if !result.reached {
		return result, err
	}

	result.horizon = last.current.From
	result.covered = ledger.Range{From: max(floor, last.current.From), To: now}
	if last.whole() {
		*unfinished = nil
		result.whole = true
		result.horizon = 0
		result.covered.From = floor
		err = errors.Join(err, r.extendCoverage(rules, last, plan))
	}
	return result, errors.Join(err, r.record.save(nil))
}

// readHead reads the newest rows of the log.
func (r *reader) readHead(ctx context.Context, lookBack time.Duration, store storePage) error {
	top := r.logTime()
	floor := top.Add(-lookBack - time.Second)
	return r.scan(ctx, newScanner(floor, top, nil), never, func(page scannedPage) error {
		return store(page.attempts)
	})
}

func never() bool { return false }

// extendCoverage moves coverage over a whole scan, once any hole that it leaves behind is on record.
func (r *reader) extendCoverage(rules rules, s scanner, plan readingPlan) error {
	now := r.record.clock.now()
	if err := openBlindGaps(r.record, rules, listed, now); err != nil {
		return err
	}
	reading := &r.record.hook.Reading
	edge := now.Add(-rules.Window)
	if rules.since > 0 {
		reading.ByHand = withRangeByHand(reading.ByHand, s.extend(ledger.Range{}, edge, false))
		return nil
	}
	wantsWholeWindow := rules.lookBack() == rules.Window
	reading.Coverage = s.extend(reading.Coverage, edge, wantsWholeWindow)
	if wantsWholeWindow || reading.Coverage.From <= reading.Accounted {
		reading.Accounted = reading.Coverage.To
	}
	if plan.cutShort {
		// Late rows below the floor were not looked for, so a pass that wants more must read it again.
		reading.Coverage.From = max(reading.Coverage.From, plan.floor)
	}
	if plan.findsLateRows {
		reading.SweptAt = s.current.Began
	}
	return nil
}

// withRangeByHand adds what a run with --since has read to the latest few such ranges.
func withRangeByHand(ranges []ledger.Range, read ledger.Range) []ledger.Range {
	const kept = 20
	earlier := slices.DeleteFunc(slices.Clone(ranges), func(r ledger.Range) bool { return r.From >= read.From })
	earlier = earlier[max(len(earlier)-kept, 0):]
	return append(earlier, read)
}

// logTime is now, or GitHub's now if that is earlier: coverage must not run ahead of the log.
func (r *reader) logTime() ledger.Time {
	return min(r.record.clock.now(), ledger.Now().Add(r.client.Usage().Skew+time.Second))
}

// scannedPage is one page of a scan, with the scanner as it stands after it.
type scannedPage struct {
	attempts []ghapi.Attempt
	head     *ledger.Head // set by the first page
	scanner  scanner
}

// scan hands each page to store while the next is being fetched.
func (r *reader) scan(ctx context.Context, s scanner, shouldYield func() bool, store func(scannedPage) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pages := make(chan scannedPage, 2)
	knownHead := r.record.hook.Reading.Head
	var fetchErr, storeErr error
	go func() {
		defer close(pages)
		fetchErr = r.fetch(ctx, s, knownHead, shouldYield, pages)
		if errors.Is(fetchErr, ghapi.ErrBadCursor) {
			s.older = nil
			fetchErr = r.fetch(ctx, s, ledger.Head{}, shouldYield, pages)
		}
	}()
	for page := range pages {
		if storeErr != nil {
			continue
		}
		if page.head != nil {
			r.record.hook.Reading.Head = *page.head
		}
		storeErr = store(page)
		if storeErr != nil {
			cancel()
		}
	}
	if storeErr != nil {
		return fmt.Errorf("%w: %w", errStore, storeErr)
	}
	return fetchErr
}

func (r *reader) fetch(ctx context.Context, s scanner, head ledger.Head, shouldYield func() bool, pages chan<- scannedPage) error {
	page, err := r.client.Attempts(ctx, r.github, "", head.ETag)
	if err != nil {
		return err
	}
	if !page.Unchanged {
		head = headOf(page)
	}
	s.advance(head.Reaches, head.Next)
	pages <- scannedPage{attempts: page.Attempts, head: &head, scanner: s}

	seenLastIDs := map[int64]bool{lastID(page): !page.Unchanged}
	for !s.whole() && !shouldYield() {
		page, err = r.client.Attempts(ctx, r.github, s.current.Cursor, "")
		if err != nil {
			return err
		}
		if seenLastIDs[lastID(page)] && page.Next != "" {
			return errors.New("read the log: GitHub's next page does not advance; the next pass tries again")
		}
		seenLastIDs[lastID(page)] = true
		s.advance(reach(page), page.Next)
		pages <- scannedPage{attempts: page.Attempts, scanner: s}
	}
	return nil
}
