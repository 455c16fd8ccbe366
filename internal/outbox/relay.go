// Package outbox sends the outbox: at least once, with backoff, and then a dead
// letter. Rows are claimed in the ledger, sent outside any transaction, and every
// try is recorded. Each destination has its own workers, so none holds up another.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/subject"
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
	Order ledger.Order
	// Superseded says which events are withheld once the destination has taken a later one.
	Superseded subject.WhenSuperseded
	// IsRetired marks one that takes no received events any more, such as the old name of a renamed destination.
	IsRetired bool
	// CarriesAlerts marks an alert channel. There a Final answer makes a dead letter, since nobody was told.
	// A message that is sent also deletes the earlier dead letters of its incident, which would arrive out of order.
	CarriesAlerts bool
	// RestartsOften marks an application under development. A 502 from its proxy counts as unavailable,
	// and it is probed every two seconds while it is away.
	RestartsOften bool
	// Tell, if set, hears what has become of each received event. Several goroutines may call it.
	Tell func(Sending)
}

// Sending is one try at forwarding an event, or the decision to withhold it.
type Sending struct {
	Event  ledger.Event
	Result httpsend.Result
	// WillRetry is false once the event has got through, or is a dead letter.
	WillRetry  bool
	IsWithheld bool
}

func (d Destination) timeout() time.Duration { return cmp.Or(d.Timeout, httpsend.Timeout) }

func (d Destination) restWhileAway() time.Duration {
	if d.RestartsOften {
		return 2 * time.Second
	}
	return probeEvery
}

func (d Destination) classify(got answer.Answer) answer.Kind {
	if d.RestartsOften && answer.FindsNobody(got) {
		return answer.Unavailable
	}
	return answer.Classify(got, d.Final)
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
		if d.Superseded == subject.CatchUp {
			running.Go(func() { r.queueCatchUps(ctx, d.Name) })
		}
	}
	running.Wait()
}

// queueCatchUps looks for withheld pushes until ctx ends.
func (r *Relay) queueCatchUps(ctx context.Context, destination string) {
	const every = 2 * time.Second
	for pause.For(ctx, every) == nil {
		if err := r.ledger.QueueCatchUps(context.WithoutCancel(ctx), destination, ledger.Now()); err != nil {
			r.log.Error("catch-up not queued", "destination", destination, "error", err)
		}
	}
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

// shortRetryAfter is the longest wait that a flush sits out.
const shortRetryAfter = 5 * time.Second

// Flush sends what it can, for a process that is about to exit: the oldest row as a probe, and then all that is due.
// It gives a destination up when that is unavailable three times in a row, or when ctx ends.
func (r *Relay) Flush(ctx context.Context) error {
	errs := make([]error, len(r.dispatchers))
	var flushing sync.WaitGroup
	for i, d := range r.dispatchers {
		flushing.Go(func() {
			if err := d.flush(ctx); err != nil {
				errs[i] = fmt.Errorf("%s: %w", d.Name, err)
			}
		})
	}
	flushing.Wait()
	return errors.Join(errs...)
}

// flush returns the failure of the oldest row that it tried and could not send.
func (d *dispatcher) flush(ctx context.Context) error {
	uncancelledCtx := context.WithoutCancel(ctx)
	if _, err := d.claimer.Prepare(uncancelledCtx); err != nil {
		return err
	}
	failures := map[int64]error{}
	next := ledger.Exchange{IsPoll: true, Probe: true, Demand: ledger.Demand{Order: ledger.OldestFirst, Rows: 1, Retries: 1}}
	for unavailable := 0; unavailable < downAfterFailures && ctx.Err() == nil; {
		s, more, err := d.sendOne(uncancelledCtx, next)
		if err != nil {
			return err
		}
		if s.kind == notTried && more {
			continue
		}
		if s.kind == notTried {
			break
		}

		next.Probe = false
		failures[s.row.ID] = s.result.Err
		switch {
		case s.gotThrough():
			delete(failures, s.row.ID)
			unavailable = 0
		case s.kind == answer.Unavailable:
			unavailable++
		default:
			// Rows that are refused or hang must not use up the time that a new one needs.
			next.Demand.Order = ledger.UntriedFirst
			unavailable = 0
		}
		if hold := s.hold(); hold > 0 {
			if hold > shortRetryAfter || unavailable == downAfterFailures {
				return s.result.Err
			}
			_ = pause.For(ctx, hold) // the loop checks ctx
			next.Probe = true
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
}

// sendOne claims a row, tries it and records the try. If it tried none, more says whether another claim may find one.
func (d *dispatcher) sendOne(ctx context.Context, e ledger.Exchange) (s tryResult, more bool, err error) {
	lease := newLease()
	defer lease.end()
	e.HeldUntil = lease.until
	claimed, err := d.claimer.Exchange(ctx, e, ledger.Now)
	if len(claimed.Rows) == 0 {
		return tryResult{kind: notTried}, claimed.More, err
	}
	time.Sleep(time.Until(d.pacer.nextStart))
	s = d.work(&job{row: claimed.Rows[0], lease: lease})
	if s.kind == notTried {
		return s, true, nil
	}
	d.pacer.restUntil(s.finishedAt.Add(d.Spacing))
	d.waker.note(s)
	wake := d.waker.plan(ledger.Now())
	recorded, err := d.claimer.Exchange(ctx, ledger.Exchange{Finished: []ledger.Outcome{s.outcome()}, Wake: wake}, ledger.Now)
	if recorded.WokeAll {
		d.waker.done(wake)
	}
	return s, true, err
}
