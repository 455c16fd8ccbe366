package act

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// resendStepEvents is the most events that a resend reads at once, or queues in one transaction.
	resendStepEvents = 100
	// resendStepBytes is about the most that it reads of their bodies at once.
	resendStepBytes = 4 << 20
)

// ResendRequest says which received events a destination is to be sent again.
type ResendRequest struct {
	Destination string
	// Wants is the destination's own filter. Nothing that it refuses is queued, even if it is named.
	Wants  func(ledger.Event) bool
	GUIDs  []string // lower case; none for every event that the filter matches
	Filter events.Filter
	Until  ledger.Time // zero for now
	DryRun bool
	// Withheld, if set, takes the place of GUIDs and the filter. It chooses the withheld pushes to a ref, and then the newest.
	Withheld subject.Subject

	// isListed is set if GUIDs came from a filter. A person who names a rebuilt event and its original gets both.
	isListed bool
}

// Resent is the result of Resend. Each event that was asked for is in one of its counts.
type Resent struct {
	Destination string `json:"destination"`
	DryRun      bool   `json:"dry_run"`
	Queued      int    `json:"queued"`
	// AlreadyQueued have an unsent row for the destination, or are the twins of events that this resend has chosen.
	AlreadyQueued int `json:"already_queued"`
	Filtered      int `json:"filtered"` // by the destination's own filters
	Pruned        int `json:"pruned"`
	// Superseded has the GUIDs of the chosen events that are older than one which the destination has taken, or gets first. They go all the same.
	Superseded []string `json:"superseded"`
	// Oldest and Newest are when the queued events were received.
	Oldest ledger.Time `json:"oldest"`
	Newest ledger.Time `json:"newest"`
}

func (r *Resent) addQueued(e ledger.Event) {
	r.Queued++
	r.Oldest = ledger.Earliest(r.Oldest, e.ReceivedAt)
	r.Newest = max(r.Newest, e.ReceivedAt)
}

// resendPlan is the events that a resend will queue.
type resendPlan struct {
	ResendRequest
	ledger *ledger.Ledger
	// expected is the result, unless something changes first. secondTwins is a part of its AlreadyQueued.
	expected    Resent
	secondTwins int
	// chosen has the ids of the events that have passed the filters, and toQueue those that need a row. Both ascend.
	chosen, toQueue []int64
}

// Resend gives received events a new outbox row each, oldest first. After an error, the result says how far it came.
func Resend(ctx context.Context, l *ledger.Ledger, request ResendRequest) (Resent, error) {
	if request.Withheld != "" {
		return resendWithheld(ctx, l, request)
	}
	plan, err := planResend(ctx, l, request)
	if err == nil {
		plan.expected.Superseded, err = l.StaleAt(ctx, request.Destination, plan.toQueue)
	}
	switch {
	case err != nil:
		return Resent{}, err
	case request.DryRun:
		return plan.expected, nil
	}
	return plan.apply(ctx)
}

// planResend leaves out what arrives from now on, which the inbox forwards itself.
func planResend(ctx context.Context, l *ledger.Ledger, request ResendRequest) (*resendPlan, error) {
	p := &resendPlan{ResendRequest: request, ledger: l, expected: Resent{Destination: request.Destination, DryRun: request.DryRun}}
	if len(request.GUIDs) > 0 {
		return p, p.addNamed(ctx)
	}
	newest, err := l.LastEventID(ctx)
	if err != nil {
		return nil, err
	}
	for batch, err := range l.StoredEventsSince(ctx, request.Filter.Since, newest) {
		if err == nil {
			err = p.add(ctx, batch)
		}
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *resendPlan) addNamed(ctx context.Context) error {
	named, err := p.ledger.StoredEvents(ctx, p.GUIDs)
	if err != nil {
		return err
	}
	isStored := map[string]bool{}
	for _, e := range named {
		isStored[e.GUID] = true
	}
	for _, guid := range slices.Sorted(slices.Values(p.GUIDs)) {
		if !isStored[guid] {
			return fmt.Errorf("the inbox has no event %s, so nothing was queued: hookmend events lists what it has", text.Typed(guid))
		}
	}
	return p.add(ctx, named)
}

// add reads, a step at a time, the bodies of the events that may match.
func (p *resendPlan) add(ctx context.Context, stored []ledger.StoredEvent) error {
	var (
		ids  []int64
		size int64
	)
	for i, e := range stored {
		switch {
		case !p.Filter.MayMatch(e.Event), p.Until > 0 && e.ReceivedAt > p.Until:
		case e.Pruned:
			p.expected.Pruned++
		default:
			ids = append(ids, e.ID)
			size += e.Size
		}
		if len(ids) == resendStepEvents || size >= resendStepBytes || i == len(stored)-1 {
			if err := p.addStep(ctx, ids); err != nil {
				return err
			}
			ids, size = nil, 0
		}
	}
	return nil
}

// addStep applies the filters. Of a rebuilt event and its original, it keeps the first if the filters choose both.
func (p *resendPlan) addStep(ctx context.Context, ids []int64) error {
	whole, err := p.ledger.WholeEvents(ctx, ids)
	if err != nil {
		return err
	}
	earlierTwins, err := p.ledger.EarlierTwins(ctx, whole)
	if err != nil {
		return err
	}
	queued, err := p.ledger.QueuedEvents(ctx, p.Destination, ids)
	if err != nil {
		return err
	}
	p.expected.Pruned += len(ids) - len(whole)
	for _, e := range whole {
		_, isSecondTwin := slices.BinarySearch(p.chosen, earlierTwins[e.ID].ID)
		switch {
		case !p.Filter.Matches(e):
			continue
		case !p.Wants(e):
			p.expected.Filtered++
			continue
		case slices.Contains(queued, e.ID):
			p.expected.AlreadyQueued++
		case isSecondTwin && (len(p.GUIDs) == 0 || p.isListed):
			p.expected.AlreadyQueued++
			p.secondTwins++
		default:
			p.expected.addQueued(e)
			p.toQueue = append(p.toQueue, e.ID)
		}
		p.chosen = append(p.chosen, e.ID)
	}
	return nil
}

func (p *resendPlan) apply(ctx context.Context) (Resent, error) {
	result := p.expected
	result.Queued, result.Oldest, result.Newest = 0, 0, 0
	for ids := range slices.Chunk(p.toQueue, resendStepEvents) {
		began := time.Now()
		// An interrupt waits for the commit, so that the counts stay true.
		queued, pruned, err := p.ledger.Resend(context.WithoutCancel(ctx), p.Destination, ids)
		if err != nil {
			return result, err
		}
		result.Pruned += pruned
		result.AlreadyQueued += len(ids) - len(queued) - pruned
		for _, e := range queued {
			result.addQueued(e)
		}
		// SQLite does not queue its writers, so the inbox gets its turn only if this process leaves it time.
		if err := pause.For(ctx, time.Since(began)); err != nil {
			return result, err
		}
	}
	return result, nil
}
