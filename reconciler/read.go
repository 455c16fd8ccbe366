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

// headSize is how many of the newest attempts show whether the receiver is up. A page reaches only
// as far back as the newest of its last headSize rows, since a late row can sit among newer ones.
const headSize = 10

// step is one page of a scan, with the scanner as it stands after it.
type step struct {
	attempts []ghapi.Attempt
	head     *ledger.Head // set by the first page
	scanner  scanner
}

// read brings the ledger up to the log. It may leave the scan unfinished once yield returns true.
func (p *pass) read(ctx context.Context, yield func() bool) error {
	now, reading := ledger.Now(), &p.hook.Reading
	floor, sweeps := p.rules.floor(*reading, now)
	scans := &reading.Scans
	if p.rules.since > 0 {
		scans = &reading.ScansByHand
		// --since reads its range afresh, unless it is carrying on a run that was cut short just now.
		*scans = slices.DeleteFunc(*scans, func(s ledger.Scan) bool { return now.Sub(s.To) > lateness })
	}
	if reading.Accounted == 0 && p.rules.since == 0 {
		// The oldest rows leave the window while a long first scan is on its way down. An hour of that is no gap.
		reading.Accounted = min(floor.Add(lateness), now)
	}
	var last scanner
	err := p.scan(ctx, newScanner(floor, p.logTime(), *scans), yield, func(s step) error {
		last, *scans = s.scanner, s.scanner.unfinished()
		p.hook.ReadAt, p.rules.horizon, p.report.Reached = now, last.current.From, true
		p.report.Listed += len(s.attempts)
		p.run.progress.read(p, last)
		_, err := p.absorb(s)
		return err
	})
	if last.current.To == 0 || errors.Is(err, errStore) {
		return err
	}
	p.lookedAt, p.report.Read = now, ledger.Range{From: max(floor, last.current.From), To: now}
	if last.whole() {
		*scans, p.rules.horizon, p.report.Whole, p.report.Read.From = nil, 0, true, floor
		err = errors.Join(err, p.cover(last, sweeps))
	}
	return errors.Join(err, p.store(nil))
}

// cover moves coverage over a whole scan, once any hole that it leaves behind is on record.
func (p *pass) cover(s scanner, sweeps bool) error {
	now, reading := ledger.Now(), &p.hook.Reading
	if err := p.openBlindGaps(now); err != nil {
		return err
	}
	edge := now.Add(-p.rules.Window)
	if p.rules.since > 0 {
		const kept = 20
		read := s.extend(ledger.Range{}, edge, false)
		earlier := slices.DeleteFunc(slices.Clone(reading.ByHand), func(r ledger.Range) bool { return r.From >= read.From })
		reading.ByHand = slices.Concat(earlier[max(len(earlier)-kept, 0):], []ledger.Range{read})
		return nil
	}
	whole := p.rules.lookBack() == p.rules.Window
	reading.Coverage = s.extend(reading.Coverage, edge, whole)
	if whole || reading.Coverage.From <= reading.Accounted {
		reading.Accounted = reading.Coverage.To
	}
	p.rules.coverage = reading.Coverage
	if sweeps {
		reading.SweptAt = s.current.Began
	}
	return nil
}

// logTime is now, or GitHub's now if that is earlier: coverage must not run ahead of the log.
func (p *pass) logTime() ledger.Time {
	return ledger.Now().Add(min(p.client.Usage().Skew+time.Second, 0))
}

// errStore marks a failure to store a page, after which the pass's idea of its reading must not be saved.
var errStore = errors.New("store the log")

// scan hands each page to store while the next is being fetched.
func (p *pass) scan(ctx context.Context, s scanner, yield func() bool, store func(step) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	steps, head := make(chan step, 2), p.hook.Reading.Head
	var fetchErr, storeErr error
	go func() {
		defer close(steps)
		if fetchErr = p.fetch(ctx, s, head, yield, steps); errors.Is(fetchErr, ghapi.ErrBadCursor) {
			s.older = nil
			fetchErr = p.fetch(ctx, s, ledger.Head{}, yield, steps)
		}
	}()
	for next := range steps {
		if storeErr == nil {
			storeErr = store(next)
		}
		if storeErr != nil {
			cancel()
		}
	}
	if storeErr != nil {
		return fmt.Errorf("%w: %w", errStore, storeErr)
	}
	return fetchErr
}

func (p *pass) fetch(ctx context.Context, s scanner, head ledger.Head, yield func() bool, steps chan<- step) error {
	page, err := p.client.Attempts(ctx, p.github, "", head.ETag)
	if err != nil {
		return err
	} else if !page.Unchanged {
		head = headOf(page)
	}
	s.advance(head.Reaches, head.Next)
	steps <- step{page.Attempts, &head, s}
	for ends := map[int64]bool{lastID(page): !page.Unchanged}; !s.whole() && !yield(); {
		if page, err = p.client.Attempts(ctx, p.github, s.current.Cursor, ""); err != nil {
			return err
		}
		if ends[lastID(page)] && page.Next != "" {
			return errors.New("read the log: GitHub's next page does not advance; the next pass tries again")
		}
		ends[lastID(page)] = true
		s.advance(reach(page), page.Next)
		steps <- step{page.Attempts, nil, s}
	}
	return nil
}

func headOf(page ghapi.Page) ledger.Head {
	head := ledger.Head{ETag: page.ETag, Next: page.Next, Reaches: reach(page), Flowing: true}
	for _, a := range page.Attempts[:min(headSize, len(page.Attempts))] {
		head.Newest = append(head.Newest, a.GUID)
		head.Flowing = head.Flowing && a.OK() && !a.Redelivery
	}
	return head
}

func reach(page ghapi.Page) (newest ledger.Time) {
	for _, a := range page.Attempts[max(len(page.Attempts)-headSize, 0):] {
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
