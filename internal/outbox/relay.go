// Package outbox sends the outbox: at least once, with backoff, and then a dead
// letter. Rows are claimed in the ledger, sent outside any transaction, and every
// try is recorded. Each destination has its own workers, so none holds up another.
package outbox

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/base/answer"
	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/ledger"
)

// Destination is somewhere that the operator has told this process to send.
type Destination struct {
	Name, URL string
	// Compose makes the request for a row. event is set where the row forwards a received one.
	Compose     func(row ledger.OutboxRow, event ledger.Event) httpsend.Message
	Schedule    Schedule
	Concurrency int
	// Timeout ends a request. Zero means httpsend.Timeout.
	Timeout time.Duration
	// Rate is the most requests that this replica starts in a second, evenly spaced. Zero means no limit.
	Rate float64
	// Spacing is a rest after each answer, for a destination that asks for one.
	Spacing time.Duration
	// Final lists the answers that mean "seen, do not repeat". They finish a row, and make no dead letter.
	Final []answer.Status
	// OrderBySubject sends one event at a time for each subject, in order of arrival.
	OrderBySubject bool
	// SkipSuperseded withholds an event once the destination has taken a provably later one.
	SkipSuperseded bool
	// CarriesAlerts marks an alert channel. There a Final answer makes a dead letter, since nobody was told.
	// A message that is sent also deletes the earlier dead letters of its incident, which would arrive out of order.
	CarriesAlerts bool
}

func (d Destination) timeout() time.Duration { return cmp.Or(d.Timeout, httpsend.Timeout) }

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
	sender      httpsend.Sender
	log         *slog.Logger
	dispatchers []*dispatcher
}

// New returns a Relay that is not yet running.
func New(l *ledger.Ledger, sender httpsend.Sender, log *slog.Logger, destinations []Destination) *Relay {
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
