package reconciler

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// fetchFailure is GitHub's failure to give a payload. Any other error from fetchPayload is the ledger's.
type fetchFailure struct{ error }

func (f fetchFailure) Unwrap() error { return f.error }

func isFetchFailure(err error) bool {
	_, found := errors.AsType[fetchFailure](err)
	return found
}

// fetchPayload makes a detail call, and indexes the payload. With keep, it also saves it.
//
// A payload may be 25 MB, and is copied several times on its way to the ledger. So a run holds one large payload at a time,
// however many credentials it has. Fetching that again in its turn costs a call, but leaves no answer half read while it waits.
func (p *pass) fetchPayload(ctx context.Context, d ledger.Delivery, keep bool) (subject.Facts, error) {
	client, hook := p.found.Client, p.found.GitHub
	payload, err := client.SmallPayload(ctx, hook, d.AttemptID)
	if errors.Is(err, ghapi.ErrLargePayload) {
		p.run.largePayloadTurn <- struct{}{}
		defer func() { <-p.run.largePayloadTurn }()
		// Left to itself, the collector would let the copies pile up to twice what is in use.
		defer debug.FreeOSMemory()
		payload, err = client.Payload(ctx, hook, d.AttemptID)
		debug.FreeOSMemory()
	}
	if err != nil {
		return subject.Facts{}, fetchFailure{err}
	}
	facts, err := p.indexPayload(d, payload.JSON)
	if err == nil && p.hook.IsShared() && d.RepositoryID != 0 && facts.Repository != "" {
		err = p.ledger.SaveRepository(p.ctx, ledger.Repository{API: p.hook.API, ID: d.RepositoryID, Name: facts.Repository})
	}
	if err == nil && payload.Response != "" {
		err = p.ledger.SaveResponse(p.ctx, d, payload.Response)
	}
	if err != nil || !keep {
		return facts, err
	}
	return facts, p.ledger.SavePayload(p.ctx, ledger.Payload{
		DeliveryID: d.ID, Headers: ledger.WebhookHeaders(payload.Headers), Body: payload.JSON, Repository: facts.Repository,
	})
}

// indexPayload remembers what a payload is about.
func (p *pass) indexPayload(d ledger.Delivery, payload []byte) (subject.Facts, error) {
	entry := ledger.IndexEntry{GUID: d.GUID, Facts: subject.Of(d.Event, payload), IndexedAt: int64(p.now())}
	return entry.Facts, p.ledger.Index(p.ctx, entry)
}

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
	case e.State == ledger.VerdictDismissed, e.State == ledger.VerdictSkipped:
		return false
	case e.OKAt > 0 && !e.Missing && p.receipts.err != nil:
		return false // it got a 2xx, and is unsettled only because the receipts cannot be read
	case e.State == ledger.VerdictExpired:
		return e.RescueTries < rescueTriesPastWindow
	}
	return e.RescueTries < 2 || now.Sub(e.RescueAt) >= ledger.NthBackoff(p.rules.Backoff, e.RescueTries-1)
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
		if e.State == ledger.VerdictExpired {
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
		err := p.takeStanding(now, func(e Entry) {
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
	r.pass.log.Warn("payload not saved", "guid", r.GUID, "error", err)
	return false, r.pass.ledger.NoteFailedRescue(r.pass.ctx, r.ID, r.pass.now())
}
