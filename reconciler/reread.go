package reconciler

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// This file reads a hook's whole window again once a day, so that a row is found however late it appears.
// A large log or a large fleet takes several passes over that, each of which goes on from the last one's cursor.

const (
	// rereadEvery is short of a day, so that a pass which comes hourly or daily does not just miss its turn.
	rereadEvery = 23 * time.Hour
	// rereadShare is the most of a credential's quota that goes on re-reading, from one pass to the next.
	rereadShare = 0.25
)

// FitsDailyReread reports whether reading so many attempts takes under a tenth of a day's quota.
func FitsDailyReread(attempts int, usage ghapi.Usage) bool {
	return attempts/fullPage < 24*usage.HourlyQuota()/10
}

// rereadWindow comes after a pass has read all that is new.
func (p *pass) rereadWindow(ctx context.Context, shouldYield func() bool) error {
	now, state := p.now(), &p.hook.Reading.Reread
	if p.role != owner || p.rules.Since > 0 || p.run.clock.isWrong() {
		return nil // it could not record what it had read
	}
	isDue := now.Sub(state.StartedAt) >= rereadEvery || ledger.IsInTheFuture(state.StartedAt, now)
	if !isDue && state.Scan.Began == 0 {
		return nil
	}
	sinceLastPass := min(now.Sub(p.atStart.ReadAt), time.Hour)
	allowed := max(int64(rereadShare*float64(p.found.Client.Usage().HourlyQuota())*sinceLastPass.Hours()), 1)
	mustStop := func() bool {
		return shouldYield() || p.quota.pagesReread.Load() >= allowed || !p.quota.hasHalfLeftAfter(1)
	}
	if mustStop() {
		return nil
	}
	s := scanner{floor: p.rules.oldestWanted(now), current: state.Scan}
	if state.Scan.Began == 0 || s.whole() {
		if err := p.startReread(now); err != nil || state.IsTooLarge {
			return errors.Join(err, p.save(nil))
		}
		s = newScanner(s.floor, p.logTime(), nil)
		state.Scan = s.current
	}
	if s.current.Cursor == "" {
		p.hook.Reading.Head.ETag = "" // a late row can change where the first page leads, and leave the page as it was
		p.quota.pagesReread.Add(1)
	}
	// The next page is fetched while the last is stored, so pages are counted as they are asked for.
	stopOrCount := func() bool { return mustStop() || p.quota.pagesReread.Add(1) > allowed }
	err := p.scan(ctx, s, stopOrCount, func(page scannedPage) error {
		p.result.read.listed += len(page.attempts)
		if _, err := p.storePage(page.attempts); err != nil {
			return err
		}
		state.Scan = page.scanner.current
		if page.scanner.whole() {
			state.Scan, state.WholeAt = ledger.Scan{}, state.StartedAt
		}
		return nil
	})
	if errors.Is(err, errStore) {
		p.hook.Reading = p.atStart.Reading
		return err
	}
	return errors.Join(err, p.save(nil))
}

// startReread begins a day's re-reading, by deciding whether the hook is too large for it.
func (p *pass) startReread(now ledger.Time) error {
	attempts, err := p.run.origin.AttemptsSince(p.ctx, p.hook.ID, now.Add(-p.rules.LookBack()))
	if err == nil {
		state := &p.hook.Reading.Reread
		state.StartedAt, state.Scan = now, ledger.Scan{}
		state.IsTooLarge = !FitsDailyReread(attempts, p.found.Client.Usage())
	}
	return err
}
