package reconciler

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

// This file reads the detail of every failed delivery once: beside the requests, with what they leave of the limits, and then after them.

const (
	detailsAtOnce = 4
	// callsPerRequest is set aside for each request that is still to be made: itself, and a look at the log.
	callsPerRequest = 2
	// mostUnanswered calls end the reading, well before the client would give GitHub up and end the requests too.
	mostUnanswered = 5
)

// urgency orders the details that are to be read.
type urgency int

const (
	toBeSaved urgency = iota // and left unsettled by the pass's requests
	inQueue
	stillPending
	onlyHistory
	mostLikelyDropped // it has expired, and its payload is still wanted
)

// wantedDetail is a delivery whose detail is to be read.
type wantedDetail struct {
	ledger.Delivery
	pass    *pass
	urgency urgency
	// expiresAt is set if it is read for the sake of its payload.
	expiresAt ledger.Time
}

func (w wantedDetail) isRescue() bool {
	return w.urgency == toBeSaved || w.urgency == mostLikelyDropped
}

// mostUrgent sorts details into the order of reading, and returns no more than queueSize of them.
func (r *run) mostUrgent(wanted []wantedDetail) []wantedDetail {
	slices.SortStableFunc(wanted, func(a, b wantedDetail) int {
		inOrderOfSending := ledger.CompareAge(a.Delivery, b.Delivery)
		if r.options.NewestFirst {
			inOrderOfSending = -inOrderOfSending
		}
		return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.expiresAt, b.expiresAt), inOrderOfSending)
	})
	return wanted[:min(len(wanted), queueSize)]
}

func (p *pass) mayReadDetails() bool {
	return p.state == working && p.presence == listed && p.result.planned && !p.run.options.DryRun && !p.rules.Pulls()
}

// hasDetailsToRead reports whether the pass needs its lease for that.
func (p *pass) hasDetailsToRead() bool {
	return p.mayReadDetails() && (len(p.details.worthSaving) > 0 || len(p.unreadFailures(1)) > 0)
}

// unreadFailures returns up to limit failed deliveries whose details are to be read, or none if there is no quota for them.
func (p *pass) unreadFailures(limit int) []ledger.Delivery {
	now, rules := p.now(), p.rules
	query := ledger.UnreadQuery{HookID: p.hook.ID, Now: now, NewestFirst: p.run.options.NewestFirst, Limit: limit}
	query.Range = ledger.Range{From: max(rules.Since, rules.logCompleteFrom(now)), To: cmp.Or(rules.Until, math.MaxInt64)}
	query.GUIDs = rules.GUIDs
	unread, err := p.ledger.UnreadFailures(p.ctx, query)
	p.fail(err)
	if len(unread) == 0 || !p.hasQuotaForDetails() {
		return nil
	}
	return unread
}

// planDetails adds the passes' unread failures to some wanted details, and returns the most urgent.
func (r *run) planDetails(wanted []wantedDetail, passes []*pass) []wantedDetail {
	for _, p := range where(passes, (*pass).mayReadDetails) {
		queued := map[int64]bool{}
		for _, c := range p.toHook.queue.waiting {
			queued[c.ID] = !p.toHook.queue.isClosed(c)
		}
		for _, d := range p.unreadFailures(queueSize) {
			next := wantedDetail{Delivery: d, pass: p, urgency: onlyHistory}
			isPending := d.Stored == ledger.StatePending
			keepsItsPlace := isPending && p.toHook.queue.requests[d.ID] > 0
			if queued[d.ID] || keepsItsPlace {
				next.urgency = inQueue
			} else if isPending {
				next.urgency = stillPending
			}
			wanted = append(wanted, next)
		}
		if len(wanted) > 2*queueSize {
			wanted = r.mostUrgent(wanted)
		}
	}
	return r.mostUrgent(wanted)
}

// planRescues returns the deliveries that are still unsettled, and whose payloads are still to be saved.
func (r *run) planRescues(passes []*pass) (wanted []wantedDetail) {
	now := r.clock.now()
	for _, p := range where(passes, func(p *pass) bool { return p.mayReadDetails() && len(p.details.worthSaving) > 0 }) {
		p.fail(p.takeStanding(now, func(e Entry) {
			if !p.isWorthSaving(e, now) {
				return
			}
			p.details.worthSaving[e.ID] = true // no reader is at work yet
			next := wantedDetail{Delivery: e.Delivery, pass: p, urgency: toBeSaved, expiresAt: e.ExpiresAt}
			if e.State == ledger.VerdictExpired {
				next.urgency = mostLikelyDropped
			}
			if wanted = append(wanted, next); len(wanted) > 2*queueSize {
				wanted = r.mostUrgent(wanted)
			}
		}))
	}
	return wanted
}

// readDetailsBeside reads the details of passes that share a credential for as long as send runs.
// It leaves the requests all that they need of the quota and of each minute's limits.
func (r *run) readDetailsBeside(ctx context.Context, passes []*pass, send func()) {
	var requests int
	for _, p := range passes {
		requests += len(p.toHook.queue.waiting)
	}
	var wanted []wantedDetail
	if requests > 0 && !r.options.Direct && !r.options.Cue.IsKnock() { // a direct pass reads them as it sends
		wanted = r.planDetails(nil, passes)
	}
	if len(wanted) == 0 {
		send()
		return
	}
	quota := wanted[0].pass.quota
	requestsAtEnd := quota.client.Usage().Requests + int(min(int64(requests), r.requestsLeft.Load()))
	whileSending, endReading := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		readDetails(wanted, func(wantedDetail) bool {
			for quota.client.AwaitSpareTurn(whileSending) == nil {
				requestsToCome := max(requestsAtEnd-quota.client.Usage().Requests, 0)
				if quota.hasHalfLeftAfter(detailsAtOnce + callsPerRequest*requestsToCome) {
					return true
				}
				_ = pause.For(whileSending, time.Second) // the loop's condition sees the end
			}
			return false
		})
	})
	send()
	endReading()
	reading.Wait()
	takeLedgerErrors(passes)
}

// readRemainingDetails comes after a credential's requests. A payload that is to be saved may be all that is left of an event,
// so it goes first, and may take all the time, and all the quota but what the next pass needs. Other details stop sooner.
func (r *run) readRemainingDetails(ctx context.Context, passes []*pass, shouldYield func() bool) {
	if r.options.Cue.IsGiven() {
		return
	}
	wanted := r.planDetails(r.planRescues(passes), passes)
	begun := 0
	awaitTurn := func(next wantedDetail) bool {
		quota := next.pass.quota
		mayRead := !quota.client.Usage().Low && (next.isRescue() || !shouldYield() && quota.hasHalfLeftAfter(detailsAtOnce))
		if mayRead {
			r.progress.show("reading details", begun, len(wanted))
		}
		begun++
		return mayRead && (r.options.Watch == nil || quota.client.AwaitWatchedTurn(next.pass.details.ctx) == nil)
	}
	r.whileGivingWay(ctx, passes, func() { readDetails(wanted, awaitTurn) })
	takeLedgerErrors(passes)
}

// readDetails reads details in order, a few at once. It passes over each for which awaitTurn returns false.
func readDetails(wanted []wantedDetail, awaitTurn func(wantedDetail) bool) {
	var (
		busy       sync.WaitGroup
		slots      = make(chan struct{}, detailsAtOnce)
		unanswered atomic.Int32
	)
	for _, next := range wanted {
		slots <- struct{}{}
		if next.pass.details.ctx.Err() != nil || unanswered.Load() >= mostUnanswered || next.pass.details.failure() != nil || !awaitTurn(next) {
			<-slots
			continue
		}
		busy.Go(func() {
			defer func() { <-slots }()
			next.pass.details.asReader(func(ctx context.Context) {
				if err := next.read(ctx); errors.Is(err, ghapi.ErrNoAnswer) {
					unanswered.Add(1)
				} else {
					unanswered.Store(0)
				}
			})
		})
	}
	busy.Wait()
}

// read returns GitHub's failure to give the detail, which is then on record and left to a later pass.
func (w wantedDetail) read(ctx context.Context) error {
	p := w.pass
	known := p.details.take(w.GUID)
	defer known.release()
	if known.isRefused {
		return nil
	}
	err := p.completeDetail(ctx, w.Delivery, known, false)
	switch {
	case !isFetchFailure(err):
		p.details.fail(err)
		return nil
	case ctx.Err() == nil && !errors.Is(err, ghapi.ErrNotSent):
		known.isRefused = true
		if p.details.isWorthSaving(w.ID) {
			p.log.Warn("payload not saved", "guid", w.GUID, "error", err)
		} else {
			p.log.Info("detail not read", "guid", w.GUID, "error", err)
		}
		p.details.fail(p.ledger.NoteFailedDetail(p.ctx, w.ID, p.now()))
	}
	return err
}

func (ds *details) fail(err error) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.ledgerErr = cmp.Or(ds.ledgerErr, err)
}

func (ds *details) failure() error {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.ledgerErr
}

func takeLedgerErrors(passes []*pass) {
	for _, p := range passes {
		p.fail(p.details.failure())
	}
}
