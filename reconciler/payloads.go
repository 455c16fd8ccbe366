package reconciler

import (
	"context"
	"errors"
	"math"
	"runtime/debug"
	"sync"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// This file reads one delivery's detail, and keeps what is wanted of it. details.go says which are read, and when.

// mostBytesAtHand bounds the payloads that a run holds in memory in case their deliveries are withheld.
const mostBytesAtHand = 16 << 20

// fetchFailure is GitHub's failure to give a payload. Any other error from fetchPayload is the ledger's.
type fetchFailure struct{ error }

func (f fetchFailure) Unwrap() error { return f.error }

func isFetchFailure(err error) bool {
	_, found := errors.AsType[fetchFailure](err)
	return found
}

// details is what a pass knows of its deliveries' details. It is the one part of a pass that several goroutines share.
type details struct {
	// ctx is for the readers beside the pass, and ends when the pass finishes.
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	mu     sync.Mutex
	byGUID map[string]*detail
	// worthSaving has the ids of the deliveries whose payloads --rescue-after wanted when the plan was made.
	worthSaving map[int64]bool
	// rescued has those of them that the pass has saved.
	rescued []int64
	// ledgerErr ends the reading. The pass takes it over once the readers have stopped.
	ledgerErr error
}

// detail is one delivery's. Its fields belong to whoever has the turn.
type detail struct {
	turn                       chan struct{} // has room for one
	isRead, isSaved, isRefused bool
	facts                      subject.Facts
	atHand                     ledger.Payload // has no body unless it is held in memory
	// holdsUpTo is set if the pass is about to send the payload. It is then held, if it is no larger, whatever else is.
	holdsUpTo int64
	wasSent   bool
}

// asReader runs some reading beside the pass, unless that has finished.
func (ds *details) asReader(read func(context.Context)) {
	ds.mu.Lock()
	if ds.ctx.Err() != nil {
		ds.mu.Unlock()
		return
	}
	ds.readers.Add(1)
	ds.mu.Unlock()
	defer ds.readers.Done()
	read(ds.ctx)
}

// endReading returns once the pass has its details to itself.
func (ds *details) endReading() {
	ds.mu.Lock()
	ds.cancel()
	ds.mu.Unlock()
	ds.readers.Wait()
}

// take waits until nobody else is at work on a delivery's detail. The caller must release it.
func (ds *details) take(guid string) *detail {
	ds.mu.Lock()
	if ds.byGUID == nil {
		ds.byGUID = map[string]*detail{}
	}
	known := ds.byGUID[guid]
	if known == nil {
		known = &detail{turn: make(chan struct{}, 1)}
		ds.byGUID[guid] = known
	}
	ds.mu.Unlock()
	known.turn <- struct{}{}
	return known
}

func (d *detail) release() { <-d.turn }

func (ds *details) setWorthSaving(ids map[int64]bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.worthSaving = ids
}

func (ds *details) isWorthSaving(id int64) bool {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.worthSaving[id]
}

func (ds *details) noteRescued(id int64) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.rescued = append(ds.rescued, id)
}

// hasQuotaForDetails reports whether more than half of the hour's quota is left.
func (p *pass) hasQuotaForDetails() bool { return p.quota != nil && p.quota.hasHalfLeftAfter(0) }

// fetchPayload returns what a delivery is about, and stores that with the start of the receiver's answer.
// It saves the payload if keep or --rescue-after says so. Several goroutines may call it.
// It calls GitHub only if this pass has not read that detail, or no longer has a payload that must now be saved.
func (p *pass) fetchPayload(ctx context.Context, d ledger.Delivery, keep bool) (subject.Facts, error) {
	known := p.details.take(d.GUID)
	defer known.release()
	err := p.completeDetail(ctx, d, known, keep)
	return known.facts, err
}

// fetchToSendSoon leaves any failure to payloadToSend, which asks again.
func (p *pass) fetchToSendSoon(ctx context.Context, d ledger.Delivery) {
	known := p.details.take(d.GUID)
	defer known.release()
	if !known.wasSent {
		known.holdsUpTo = ghapi.MaxSmallAnswer
		_ = p.completeDetail(ctx, d, known, false)
	}
}

// payloadToSend returns a delivery's payload from memory, the ledger or GitHub.
func (p *pass) payloadToSend(ctx context.Context, d ledger.Delivery) (ledger.Payload, error) {
	known := p.details.take(d.GUID)
	defer known.release()
	known.holdsUpTo = math.MaxInt64
	err := p.completeDetail(ctx, d, known, false)
	payload := known.atHand
	known.holdsUpTo, known.wasSent = 0, true
	p.letGo(known)
	if err != nil || payload.Body != nil {
		return payload, err
	}
	return p.ledger.Payload(p.ctx, d.ID)
}

func (p *pass) completeDetail(ctx context.Context, d ledger.Delivery, known *detail, keep bool) error {
	isRescue, isSaved := p.details.isWorthSaving(d.ID), d.Saved || known.isSaved
	keep = (keep || isRescue) && !isSaved
	isToBeSent := known.holdsUpTo > 0
	switch {
	case keep && known.atHand.Body != nil:
		return p.savePayload(known, known.atHand, isRescue)
	case isToBeSent && (isSaved || known.atHand.Body != nil), !isToBeSent && known.isRead && !keep:
		return nil
	}
	attemptID := p.attemptToRead(d)
	return p.withPayload(ctx, attemptID, func(fetched ghapi.Payload) error {
		known.facts = subject.Of(d.Event, fetched.JSON)
		if err := p.saveDetail(d, attemptID, known.facts, fetched.Response); err != nil {
			return err
		}
		known.isRead = true
		payload := ledger.Payload{DeliveryID: d.ID, Headers: ledger.WebhookHeaders(fetched.Headers), Body: fetched.JSON, Repository: known.facts.Repository}
		if keep {
			return p.savePayload(known, payload, isRescue)
		}
		// What is withheld is saved, and so is the newest push that arrived after it.
		mayYetBeSaved := !d.Saved && (d.Event == "push" || d.SettledAt == 0 && subject.CanUndoWork(d.Event))
		if size := int64(len(payload.Body)); size <= known.holdsUpTo || mayYetBeSaved && p.run.bytesAtHand.Load()+size <= mostBytesAtHand {
			p.run.bytesAtHand.Add(size)
			known.atHand = payload
		}
		return nil
	})
}

// attemptToRead chooses one that failed, where GitHub still has one, since its answer says what went wrong.
func (p *pass) attemptToRead(d ledger.Delivery) int64 {
	gotThroughLater := d.OKAt > 0 && d.Cause != "" && d.Cause != ledger.CauseMissing
	if gotThroughLater && p.now().Sub(d.FirstAt) < p.run.githubWindow {
		return d.FirstID
	}
	return d.AttemptID
}

// withPayload makes a detail call, and hands the result to use.
//
// A payload may be 25 MB, and is copied several times on its way to the ledger. So a run holds one large payload at a time,
// however many credentials it has. Fetching that again in its turn costs a call, but leaves no answer half read while it waits.
func (p *pass) withPayload(ctx context.Context, attemptID int64, use func(ghapi.Payload) error) error {
	client, hook := p.found.Client, p.found.GitHub
	payload, err := client.SmallPayload(ctx, hook, attemptID)
	if errors.Is(err, ghapi.ErrLargePayload) {
		p.run.largePayloadTurn <- struct{}{}
		defer func() { <-p.run.largePayloadTurn }()
		// Left to itself, the collector would let the copies pile up to twice what is in use.
		defer debug.FreeOSMemory()
		payload, err = client.Payload(ctx, hook, attemptID)
		debug.FreeOSMemory()
	}
	if err != nil {
		return fetchFailure{err}
	}
	return use(payload)
}

func (p *pass) saveDetail(d ledger.Delivery, attemptID int64, facts subject.Facts, response string) error {
	hook := p.found.Hook
	if hook.IsShared() && d.RepositoryID != 0 && facts.Repository != "" {
		if err := p.ledger.SaveRepository(p.ctx, ledger.Repository{API: hook.API, ID: d.RepositoryID, Name: facts.Repository}); err != nil {
			return err
		}
	}
	about := ledger.IndexEntry{GUID: d.GUID, Facts: facts, IndexedAt: int64(p.now())}
	return p.ledger.SaveDetail(p.ctx, ledger.Detail{HookID: hook.ID, AttemptID: attemptID, About: about, Response: response})
}

func (p *pass) savePayload(known *detail, payload ledger.Payload, isRescue bool) error {
	if err := p.ledger.SavePayload(p.ctx, payload); err != nil {
		return err
	}
	known.isSaved = true
	p.letGo(known)
	if isRescue {
		p.details.noteRescued(payload.DeliveryID)
	}
	return nil
}

func (p *pass) letGo(known *detail) {
	p.run.bytesAtHand.Add(-int64(len(known.atHand.Body)))
	known.atHand = ledger.Payload{}
}

// closeDetails comes after the last read. It deletes the payloads that the pass saved of deliveries which it then recovered.
func (p *pass) closeDetails() error {
	ds := &p.details
	for _, known := range ds.byGUID {
		p.letGo(known)
	}
	dropped, err := p.ledger.DropSettledPayloads(p.ctx, ds.rescued)
	p.result.saved = len(ds.rescued) - dropped
	ds.byGUID, ds.worthSaving, ds.rescued = nil, nil, nil
	return err
}

// rescueTriesPastWindow is how often GitHub is asked for a payload that it has most likely dropped.
const rescueTriesPastWindow = 1

// isWorthSaving reports whether a delivery's payload should be saved now.
// After a failure the next pass tries again, and later ones back off.
func (p *pass) isWorthSaving(e Entry, now ledger.Time) bool {
	after := p.run.options.RescueAfter
	if p.run.options.Direct {
		after = min(after, 0) // or each would cost a second call when it is sent
	}
	isWithheldWork := e.LaterGUID != "" && subject.CanUndoWork(e.Event) && !p.rules.HasExpired(e.Delivery, now) // a person may want to send it anyway
	switch {
	case after == Never, p.rules.Pulls(), e.Saved, e.Destination != "", e.Cause == "", after > 0 && now.Sub(e.FirstAt) < after && !isWithheldWork:
		return false
	case e.State == ledger.VerdictDismissed, e.State == ledger.VerdictSkipped && !isWithheldWork:
		return false
	case e.OKAt > 0 && !e.Missing && p.receipts.err != nil:
		return false // it got a 2xx, and is unsettled only because the receipts cannot be read
	case e.State == ledger.VerdictExpired:
		return e.RescueTries < rescueTriesPastWindow
	}
	return e.RescueTries < 2 || now.Sub(e.RescueAt) >= ledger.NthBackoff(p.rules.Backoff, e.RescueTries-1)
}
