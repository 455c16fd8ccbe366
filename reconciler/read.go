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

// wasReadElsewhere reports whether another process has read the whole log since this run began.
func (p *pass) wasReadElsewhere() bool {
	covered := p.hook.Reading.Coverage
	now := p.now()
	runBegan := now.Add(-time.Since(p.run.began))
	return p.rules.Since == 0 && covered.To > runBegan && covered.From <= p.rules.oldestWanted(now)
}

// readLog lets the pass go on with what it has read, if GitHub fails only part of the way down the log.
func (p *pass) readLog(ctx context.Context, shouldYield func() bool) {
	began := time.Now()
	read, err := p.scanLog(ctx, shouldYield)
	if read.reached {
		read.listed += p.result.read.listed
		p.result.read = read
		p.rules.Horizon = read.horizon
		p.rules.Coverage = p.hook.Reading.Coverage
		p.toHook.followUp.lookedAt = began
	}
	if err == nil && read.whole && !p.rules.isCued {
		err = p.rereadWindow(ctx, shouldYield)
	}
	if err == nil {
		return
	}
	reached := p.result.read.reached
	if !reached && p.run.finder.isGone(ctx, p.found.Client, p.found.GitHub, err) {
		p.presence = gone
		return
	}
	p.result.readErr = err
	if reached && !errors.Is(err, errStore) && !p.run.stop.explains(err) {
		p.noteError(err)
		return
	}
	p.fail(err)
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

// errStore marks a failure to store a page, after which the pass's idea of its reading must not be saved.
var errStore = errors.New("store the log")

// scanLog brings the ledger up to the log. It may leave the scan unfinished once shouldYield returns true.
func (p *pass) scanLog(ctx context.Context, shouldYield func() bool) (readResult, error) {
	now := p.now()
	reading := &p.hook.Reading
	plan := p.rules.planReading(p.hook, now)
	floor := plan.floor
	unfinished := &reading.Scans
	if p.rules.Since > 0 {
		unfinished = &reading.ScansByHand
		// --since reads its range afresh, unless it is carrying on a run that was cut short just now.
		*unfinished = slices.DeleteFunc(*unfinished, func(s ledger.Scan) bool { return now.Sub(s.To) > lateness })
	}
	if reading.Accounted == 0 && p.rules.Since == 0 {
		// The oldest rows leave the window while a long first scan is on its way down. An hour of that is no gap.
		reading.Accounted = min(floor.Add(lateness), now)
	}

	result := readResult{horizon: nothingRead}
	var last scanner
	err := p.scan(ctx, newScanner(floor, p.logTime(), *unfinished), shouldYield, func(page scannedPage) error {
		last = page.scanner
		*unfinished = last.unfinished()
		p.hook.ReadAt = now
		result.reached = true
		result.listed += len(page.attempts)
		p.run.progress.read(p.hook.ID, last)
		_, err := p.storePage(page.attempts)
		return err
	})
	if errors.Is(err, errStore) {
		p.hook.Reading = p.atStart.Reading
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
		err = errors.Join(err, p.extendCoverage(last, plan))
	}
	return result, errors.Join(err, p.save(nil))
}

// readHead reads the newest rows of the log.
func (p *pass) readHead(ctx context.Context, lookBack time.Duration, store func([]ghapi.Attempt) error) error {
	top := p.logTime()
	floor := top.Add(-lookBack - time.Second)
	return p.scan(ctx, newScanner(floor, top, nil), never, func(page scannedPage) error {
		return store(page.attempts)
	})
}

func never() bool { return false }

// extendCoverage moves coverage over a whole scan, once any hole that it leaves behind is on record.
func (p *pass) extendCoverage(s scanner, plan readingPlan) error {
	now := p.now()
	if err := p.openBlindGaps(now); err != nil {
		return err
	}
	reading := &p.hook.Reading
	edge := now.Add(-p.rules.Window)
	if p.rules.Since > 0 {
		reading.ByHand = withRangeByHand(reading.ByHand, s.extend(ledger.Range{}, edge, false))
		return nil
	}
	wantsWholeWindow := p.rules.LookBack() == p.rules.Window
	reading.Coverage = s.extend(reading.Coverage, edge, wantsWholeWindow)
	if !p.rules.isCued {
		reading.Intervals = p.atStart.Reading.IntervalsUpTo(reading.Coverage.To)
	}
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
	if !plan.isAll {
		return nil
	}
	reading.Reread.WholeAt = s.current.Began // it counts as the day's
	return p.startReread(s.current.Began)
}

// withRangeByHand adds what a run with --since has read to the latest few such ranges.
func withRangeByHand(ranges []ledger.Range, read ledger.Range) []ledger.Range {
	const kept = 20
	earlier := slices.DeleteFunc(slices.Clone(ranges), func(r ledger.Range) bool { return r.From >= read.From })
	earlier = earlier[max(len(earlier)-kept, 0):]
	return append(earlier, read)
}

// logTime is now, or GitHub's now if that is earlier: coverage must not run ahead of the log.
func (p *pass) logTime() ledger.Time {
	return min(p.now(), ledger.Now().Add(p.found.Client.Usage().Skew+time.Second))
}

// scannedPage is one page of a scan, with the scanner as it stands after it.
type scannedPage struct {
	attempts []ghapi.Attempt
	head     *ledger.Head // set by the first page
	scanner  scanner
}

// scan hands each page to store while the next is being fetched.
func (p *pass) scan(ctx context.Context, s scanner, shouldYield func() bool, store func(scannedPage) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pages := make(chan scannedPage, 2)
	knownHead := p.hook.Reading.Head
	var fetchErr, storeErr error
	go func() {
		defer close(pages)
		fetchErr = p.fetch(ctx, s, knownHead, shouldYield, pages)
		if errors.Is(fetchErr, ghapi.ErrBadCursor) {
			s.older, s.current.From, s.current.Cursor = nil, s.current.To, ""
			fetchErr = p.fetch(ctx, s, ledger.Head{}, shouldYield, pages)
		}
	}()
	for page := range pages {
		if storeErr != nil {
			continue
		}
		if page.head != nil {
			p.hook.Reading.Head = *page.head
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

// firstPage asks GitHub, unless the look that started the pass has just done so.
func (p *pass) firstPage(ctx context.Context, etag string) (ghapi.Page, error) {
	if page := p.seenByWatch; page != nil {
		p.seenByWatch = nil
		return *page, nil
	}
	page, err := p.found.Client.Attempts(ctx, p.found.GitHub, "", etag)
	if err == nil {
		p.run.options.Watch.noteHead(p, page)
	}
	return page, err
}

// fetch starts at the head of the log, unless the scanner has a cursor to go on from.
func (p *pass) fetch(ctx context.Context, s scanner, head ledger.Head, shouldYield func() bool, pages chan<- scannedPage) error {
	seenLastIDs := map[int64]bool{}
	if s.current.Cursor == "" {
		page, err := p.firstPage(ctx, head.ETag)
		if err != nil {
			return err
		}
		if !page.Unchanged {
			head = headOf(page)
		}
		s.advance(head.Reaches, head.Next)
		pages <- scannedPage{attempts: page.Attempts, head: &head, scanner: s}
		seenLastIDs[lastID(page)] = !page.Unchanged
	}
	for !s.whole() && !shouldYield() {
		page, err := p.found.Client.Attempts(ctx, p.found.GitHub, s.current.Cursor, "")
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
