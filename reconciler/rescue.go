package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

const (
	rescuesAtOnce = 4
	// rescueTriesPastWindow is how often GitHub is asked for a payload that it has most likely dropped.
	rescueTriesPastWindow = 1
)

// isWorthSaving reports whether a delivery's payload should be fetched now.
// After a failure the next pass tries again, and later ones back off.
func (p *pass) isWorthSaving(e Entry, now ledger.Time) bool {
	after := p.run.options.RescueAfter
	switch {
	case after == Never, e.Saved, e.Destination != "", e.Cause == "", now.Sub(e.FirstAt) < after:
		return false
	case e.State == Dismissed, e.State == Skipped:
		return false
	case e.OKAt > 0 && !e.Missing && p.settler.receipts.err != nil:
		return false // it got a 2xx, and is unsettled only because the receipts cannot be read
	case e.State == Expired:
		return e.RescueTries < rescueTriesPastWindow
	}
	return e.RescueTries < 2 || now.Sub(e.RescueAt) >= nthBackoff(p.rules.Backoff, e.RescueTries-1)
}

// rescue is a payload that is to be saved.
type rescue struct {
	pass *pass
	Entry
}

// rescue spends what is left of a credential's time and quota on saving payloads, nearest expiry first.
// It leaves the last of the quota to the next pass's reading and requests.
func (r *run) rescue(ctx context.Context, passes []*pass) {
	rescues := r.planRescues(passes)
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(rescuesAtOnce)
	for i, next := range rescues {
		if ctx.Err() != nil || next.pass.found.Client.Usage().Low {
			break
		}
		r.progress.show("saving payloads", i, len(rescues))
		group.Go(func() error {
			saved, err := next.save(ctx)
			mu.Lock()
			defer mu.Unlock()
			if saved {
				next.pass.result.saved++
			}
			next.pass.fail(err)
			return nil
		})
	}
	_ = group.Wait() // errors go to each pass
}

// planRescues returns the payloads to save, nearest expiry first, and no more than queueSize of them.
func (r *run) planRescues(passes []*pass) (rescues []rescue) {
	now := r.clock.now()
	// What has expired goes last: GitHub has most likely dropped it.
	order := func(e rescue) ledger.Time {
		if e.State == Expired {
			return now.Add(e.pass.rules.Window)
		}
		return e.ExpiresAt
	}
	trim := func() {
		slices.SortStableFunc(rescues, func(a, b rescue) int { return cmp.Compare(order(a), order(b)) })
		rescues = rescues[:min(len(rescues), queueSize)]
	}
	hasPayloadsToSave := func(p *pass) bool { return p.result.worthSaving > 0 && p.state == working && p.presence == listed }
	for _, p := range where(passes, hasPayloadsToSave) {
		_, err := p.survey(now, func(e Entry) {
			if !p.isWorthSaving(e, now) {
				return
			}
			rescues = append(rescues, rescue{pass: p, Entry: e})
			if len(rescues) > 2*queueSize {
				trim()
			}
		})
		p.fail(err)
	}
	trim()
	return rescues
}

// save fetches a payload and stores it. A failure to fetch is tried again by a later pass.
func (r rescue) save(ctx context.Context) (saved bool, err error) {
	_, err = r.pass.fetchPayload(ctx, r.Delivery, true)
	if !isFetchFailure(err) {
		return err == nil, err
	}
	if ctx.Err() != nil || errors.Is(err, ghapi.ErrNotSent) {
		return false, nil
	}
	record := r.pass.record
	r.pass.log.Warn("payload not saved", "guid", r.GUID, "error", err)
	return false, record.ledger.NoteFailedRescue(record.ctx, r.ID, record.clock.now())
}
