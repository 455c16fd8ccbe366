package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// trafficSpan is how far back tries are summed up.
const trafficSpan = 24 * time.Hour

// Outbox is the result of ReadOutbox.
type Outbox struct {
	Destinations []Destination `json:"destinations"`
}

// Destination is one destination's backlog, and its tries in the last day.
type Destination struct {
	Name        string      `json:"name"`
	Depth       int         `json:"depth"`
	OldestAt    ledger.Time `json:"oldest_at"`
	OldestAge   int         `json:"oldest_age_seconds"`
	Dead        int         `json:"dead"`
	Tries       int         `json:"tries"`
	FailureRate float64     `json:"failure_rate"` // from 0 to 1
	MeanLatency int64       `json:"mean_latency_ms"`
	MaxLatency  int64       `json:"max_latency_ms"`

	Health DestinationHealth `json:"health,omitzero"`
}

// ReadOutbox describes each destination that has a backlog or recent tries, or is paused or held.
func ReadOutbox(ctx context.Context, l *ledger.Ledger, now ledger.Time) (Outbox, error) {
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return Outbox{}, err
	}
	allTraffic, err := l.Traffic(ctx, now.Add(-trafficSpan))
	if err != nil {
		return Outbox{}, err
	}
	byName := destinationsWithBacklogs(backlogs, now)
	for _, traffic := range allTraffic {
		d := byName[traffic.Destination]
		d.Name = traffic.Destination
		d.Tries = traffic.Tries
		d.FailureRate = float64(traffic.Failures) / float64(traffic.Tries)
		d.MeanLatency = traffic.Total / int64(traffic.Tries)
		d.MaxLatency = traffic.Longest
		byName[d.Name] = d
	}
	if err := addHealth(ctx, l, byName, backlogs, now); err != nil {
		return Outbox{}, err
	}
	destinations := slices.SortedFunc(maps.Values(byName), func(a, b Destination) int { return cmp.Compare(a.Name, b.Name) })
	return Outbox{Destinations: ListOrEmpty(destinations)}, nil
}

func destinationsWithBacklogs(backlogs []ledger.Backlog, now ledger.Time) map[string]Destination {
	byName := map[string]Destination{}
	for _, backlog := range backlogs {
		age := now.Sub(cmp.Or(backlog.Oldest, now))
		byName[backlog.Destination] = Destination{
			Name:      backlog.Destination,
			Depth:     backlog.Depth,
			OldestAt:  backlog.Oldest,
			OldestAge: int(age.Seconds()),
			Dead:      backlog.Dead,
		}
	}
	return byName
}

// addHealth gives each destination its health, and adds those that are paused or held with nothing to send.
func addHealth(ctx context.Context, l *ledger.Ledger, byName map[string]Destination, backlogs []ledger.Backlog, now ledger.Time) error {
	healthOf, err := HealthOfDestinations(ctx, l, backlogs, now)
	if err != nil {
		return err
	}
	for name, h := range healthOf {
		if h.PausedSince > 0 || h.HeldUntil > 0 {
			d := byName[name]
			d.Name = name
			byName[name] = d
		}
	}
	for name, d := range byName {
		d.Health = cmp.Or(healthOf[name], DestinationHealth{State: DestinationUnknown})
		byName[name] = d
	}
	return nil
}

// DeadLetters is the result of ReadDeadLetters.
type DeadLetters struct {
	Letters []ledger.Letter `json:"dead_letters"`
}

// ReadDeadLetters lists every dead letter, oldest first for each destination.
func ReadDeadLetters(ctx context.Context, l *ledger.Ledger) (DeadLetters, error) {
	dead := DeadLetters{Letters: []ledger.Letter{}}
	backlogs, err := l.Backlogs(ctx)
	for _, backlog := range backlogs {
		for letters, err := range l.DeadLetters(ctx, backlog.Destination) {
			if err != nil {
				return dead, err
			}
			dead.Letters = append(dead.Letters, letters...)
		}
	}
	return dead, err
}
