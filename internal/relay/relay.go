// Package relay sends the outbox: at least once, with backoff, and then a dead
// letter. Rows are claimed in the ledger, sent outside any transaction, and every
// try is recorded. Each destination has its own workers, so none holds up another.
package relay

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// Destination is somewhere that the operator has told this process to send.
type Destination struct {
	Name, URL string
	// Compose makes the request for a row. event is set where the row forwards a received one.
	Compose     func(row ledger.OutboxRow, event ledger.Event) Message
	Schedule    Schedule
	Concurrency int
	Spacing     time.Duration // between rows, for a destination that asks for it
	Final       []int         // status codes that trying again cannot change
}

// Schedule is the waits between a row's tries. After the last it is a dead letter.
type Schedule []time.Duration

// DefaultSchedule lasts about three days.
var DefaultSchedule = Schedule{
	5 * time.Second, 20 * time.Second, time.Minute, 5 * time.Minute, 20 * time.Minute,
	time.Hour, 3 * time.Hour, 8 * time.Hour, 12 * time.Hour, 24 * time.Hour, 24 * time.Hour,
}

// Relay sends the rows of the destinations that it knows, and leaves all others.
type Relay struct {
	ledger      *ledger.Ledger
	sender      Sender
	log         *slog.Logger
	dispatchers []*dispatcher
}

// New returns a Relay that is not yet running.
func New(l *ledger.Ledger, sender Sender, log *slog.Logger, destinations []Destination) *Relay {
	r := &Relay{ledger: l, sender: sender, log: log}
	for _, destination := range destinations {
		r.dispatchers = append(r.dispatchers, newDispatcher(r, destination))
	}
	return r
}

// Run sends until ctx ends, and then finishes and records what is in flight.
func (r *Relay) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, d := range r.dispatchers {
		running.Go(func() { d.run(ctx) })
	}
	running.Wait()
}

// Nudge tells the Relay that there may be new rows, which it would otherwise find at its next poll.
func (r *Relay) Nudge() {
	for _, d := range r.dispatchers {
		select {
		case d.nudged <- struct{}{}:
		default:
		}
	}
}

// attempt is a claimed row that has been sent.
type attempt struct {
	claimed ledger.OutboxRow
	result  Result
	outcome ledger.Outcome
}

// try sends a claimed row. It is not cut off when the Relay stops, only when its claim is about to lapse.
func (d *dispatcher) try(row ledger.OutboxRow, event ledger.Event) attempt {
	ctx, cancel := context.WithDeadline(context.Background(), row.HeldUntil.UTC().Add(-2*time.Second))
	defer cancel()
	began := ledger.Now()
	result := d.sender.Send(ctx, http.MethodPost, d.URL, d.Compose(row, event))
	try := ledger.Try{OutboxID: row.ID, Destination: d.Name, At: began, Code: result.Code, Duration: result.Took.Milliseconds()}
	if result.Err != nil {
		try.Error = result.Err.Error()
	}
	outcome := ledger.Outcome{Try: try, Row: d.after(row, result, began, ledger.Now())}
	if result.RetryAfter > 0 {
		outcome.Hold = ledger.Now().Add(result.RetryAfter)
	}
	return attempt{row, result, outcome}
}

// after is how a row stands after a try. A try before the row was due uses up none of its schedule.
func (d Destination) after(row ledger.OutboxRow, result Result, began, now ledger.Time) ledger.OutboxRow {
	switch early := began < row.DueAt; {
	case result.Err == nil:
		row.State = ledger.Sent
	case slices.Contains(d.Final, result.Code), !early && row.Step >= len(d.Schedule):
		row.State = ledger.Dead
	case !early:
		row.DueAt = now.Add(jitter(d.Schedule[row.Step]))
		row.Step++
	}
	return row
}

// jitter moves a wait by up to a tenth either way, so that rows which failed together do not return together.
func jitter(wait time.Duration) time.Duration { return wait - wait/10 + rand.N(wait/5+1) } //nolint:gosec // not a secret
