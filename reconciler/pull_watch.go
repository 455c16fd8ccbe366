package reconciler

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// This file has the cue for a hook that is pulled, and how the pass that it starts reads the log.

// pullAgainAfter is the watch's wait after a pass that could not pull all that was due.
const pullAgainAfter = 10 * time.Second

// hasReadAllBefore reports whether earlier passes have read the log without a break, up to the newest row that they saw.
func (p *pass) hasReadAllBefore() bool {
	reading := p.hook.Reading
	return len(reading.Scans) == 0 && reading.Coverage.To > 0 && reading.Coverage.From <= p.rules.oldestWanted(p.now())
}

// readNewRows reads down to the newest row that was known. It leaves coverage, and so the search for late rows, to the scheduled passes.
func (p *pass) readNewRows(ctx context.Context) {
	now := p.now()
	floor := max(p.hook.Reading.Head.NewestAt, p.rules.oldestWanted(now))
	head := p.hook.Reading.Head
	err := p.scan(ctx, newScanner(floor, p.logTime(), nil), never, func(page scannedPage) error {
		if page.head != nil {
			// It is saved only after the last page, so that a pass which fails on the way leaves no hole below it.
			head, p.hook.Reading.Head = *page.head, p.atStart.Reading.Head
		}
		_, err := p.storePage(page.attempts)
		return err
	})
	if err == nil {
		p.hook.Reading.Head = head
		p.rules.Horizon = 0
		p.result.read = readResult{reached: true, whole: true}
		err = p.save(nil)
	}
	p.result.readErr = err
	p.fail(err)
}

// cueToPull is for the hooks whose logs have changed, and those that a pass has left something of. The caller has the lock.
func (w *Watch) cueToPull() Cue {
	due := w.hooksInOrder(func(h *watchedHook) bool {
		return h.pulls && !h.isTaken() && (h.newPage != nil || !h.pullAt.IsZero() && !time.Now().Before(h.pullAt))
	})
	cue := w.cueFor(due...)
	cue.pages = map[int64]*ghapi.Page{}
	for _, h := range due {
		cue.pages[h.Hook.ID] = h.newPage
		h.newPage, h.pullAt = nil, time.Now().Add(pullAgainAfter) // in case the run never comes to the hook
	}
	return cue
}

// noteLookForPull has a pass follow a look that fails, since that has a new client and tells of errors, and the first that works again.
func (h *watchedHook) noteLookForPull(page ghapi.Page, err error) {
	switch {
	case err != nil && h.pullAt.IsZero():
		h.pullAt = time.Now().Add(pullAgainAfter)
	case err == nil && h.lookFailed:
		h.pullAt = time.Now()
	}
	if h.lookFailed = err != nil; err == nil && !page.Unchanged {
		h.newPage = &page
	}
}

// notePullEnded sets when the hook needs a pass even if its log stays as it is.
func (h *watchedHook) notePullEnded(p *pass) {
	result := p.result
	if h.etag == "" {
		h.etag = p.hook.Reading.Head.ETag // so that no look after a restart costs quota
	}
	if result.read.reached {
		h.Found = p.found
	}
	var next ledger.Time
	limit, isLimited := errors.AsType[*ghapi.LimitError](p.run.stop.cause())
	switch now := p.now(); {
	case p.presence == gone:
	case isLimited:
		next = max(ledger.At(limit.Until), now.Add(pullAgainAfter))
	case !result.read.whole, result.leftSome, result.err != nil:
		next = now.Add(pullAgainAfter)
	case len(p.stuck) > 0:
		next = ledger.Earliest(result.standing.NextRequest, now.Add(pullProbeEvery))
	default:
		next = result.standing.NextRequest
	}
	h.pullAt = time.Time{}
	if next > 0 {
		h.pullAt = time.Now().Add(next.Sub(p.now()))
	}
}
