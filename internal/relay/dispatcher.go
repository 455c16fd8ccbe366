package relay

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/ledger"
)

const (
	pollEvery = 250 * time.Millisecond
	// Small bodies are loaded together. Larger ones take turns in a pool, which bounds memory.
	smallBody = 256 << 10
	bodyPool  = 32 << 20
)

// dispatcher works on one destination. A worker's place is given out again only once its try is
// recorded, so a crash repeats no more rows than were in flight.
type dispatcher struct {
	*Relay
	Destination
	breaker  breaker
	bodies   *semaphore.Weighted
	nudged   chan struct{}
	finished chan attempt // the zero attempt for a row that was not tried
	inFlight int
	outcomes []ledger.Outcome // not yet recorded
	wake     bool
}

func newDispatcher(r *Relay, d Destination) *dispatcher {
	return &dispatcher{
		Relay: r, Destination: d, breaker: breaker{schedule: d.Schedule}, bodies: semaphore.NewWeighted(bodyPool),
		nudged: make(chan struct{}, 1), finished: make(chan attempt, d.Concurrency),
	}
}

func (d *dispatcher) run(ctx context.Context) {
	lasting := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		wait, nudged := pollEvery, d.nudged
		claim := d.breaker.permit(ledger.Claim{Destination: d.Name, Limit: d.Concurrency - d.inFlight}, d.inFlight, time.Now())
		if err := d.exchange(lasting, claim); err != nil {
			d.log.Error("outbox not reached", "destination", d.Name, "error", err)
			wait, nudged = 2*time.Second, nil
		} else if rest := time.Until(d.breaker.notBefore()); rest > 0 {
			wait = rest
		}
		select {
		case a := <-d.finished:
			d.collect(a)
		case <-nudged:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		for len(d.finished) > 0 {
			d.collect(<-d.finished)
		}
	}
	for d.inFlight > 0 {
		d.collect(<-d.finished)
	}
	if err := d.exchange(lasting, ledger.Claim{}); err != nil {
		d.log.Error("tries not recorded; their rows will be sent again", "destination", d.Name, "error", err)
	}
}

func (d *dispatcher) collect(a attempt) {
	if d.inFlight--; a.claimed.ID == 0 {
		return
	}
	d.outcomes = append(d.outcomes, a.outcome)
	a.result.RetryAfter = max(a.result.RetryAfter, d.Spacing)
	wasDown := d.breaker.down
	d.wake = d.breaker.note(a, time.Now()) || d.wake
	switch {
	case a.outcome.Row.State == ledger.Dead:
		d.log.Error("dead letter", "destination", d.Name, "id", a.claimed.ID, "error", a.result.Err)
	case d.breaker.down && !wasDown:
		d.log.Warn("destination is down; probing it", "destination", d.Name, "error", a.result.Err)
	case wasDown && !d.breaker.down:
		d.log.Info("destination is back", "destination", d.Name)
	}
}

// exchange records what has finished, and starts what the claim yields.
func (d *dispatcher) exchange(ctx context.Context, claim ledger.Claim) error {
	if d.wake {
		if err := d.ledger.Wake(ctx, d.Name, ledger.Now()); err != nil {
			return err
		}
		d.wake = false
	}
	if claim.Limit == 0 && len(d.outcomes) == 0 {
		return nil
	}
	rows, err := d.ledger.Exchange(ctx, d.outcomes, claim, ledger.Now())
	if err != nil {
		return err
	}
	d.outcomes = nil
	var small []int64
	for _, row := range rows {
		if row.ReceiptID > 0 && row.Size <= smallBody {
			small = append(small, row.ReceiptID)
		}
	}
	events, _ := d.ledger.WholeEvents(ctx, small) // a worker that lacks its event asks again
	for _, row := range rows {
		d.inFlight++
		go func() { d.finished <- d.work(ctx, row, events) }()
	}
	return nil
}

// work leaves a row untried if its event cannot be had in good time. Its claim then lapses.
func (d *dispatcher) work(ctx context.Context, row ledger.OutboxRow, loaded []ledger.Event) attempt {
	if i := slices.IndexFunc(loaded, func(e ledger.Event) bool { return e.ID == row.ReceiptID }); i >= 0 {
		return d.try(row, loaded[i])
	} else if row.ReceiptID == 0 {
		return d.try(row, ledger.Event{})
	}
	ctx, cancel := context.WithDeadline(ctx, row.HeldUntil.UTC().Add(-sendTimeout))
	defer cancel()
	if d.bodies.Acquire(ctx, row.Size) != nil {
		return attempt{}
	}
	defer d.bodies.Release(row.Size)
	events, err := d.ledger.WholeEvents(ctx, []int64{row.ReceiptID})
	if len(events) == 0 {
		d.log.Error("the event to forward was not read", "destination", d.Name, "id", row.ID, "error", err)
		return attempt{}
	}
	return d.try(row, events[0])
}
