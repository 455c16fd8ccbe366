package act

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// mostNamesListed bounds an error's list of destinations, whose names an application can write.
const mostNamesListed = 30

// Paused is the result of PauseDestination.
type Paused struct {
	Destination string `json:"destination"`
	WasPaused   bool   `json:"was_paused"`
}

// Resumed is the result of ResumeDestination.
type Resumed struct {
	Destination string `json:"destination"`
	WasPaused   bool   `json:"was_paused"`
	WasHeld     bool   `json:"was_held"`
}

// PauseDestination stops every replica from sending to a destination. configured names those that the ledger may not know yet.
func PauseDestination(ctx context.Context, l *ledger.Ledger, name string, configured []string) (Paused, error) {
	if err := checkDestinationName(ctx, l, name, configured); err != nil {
		return Paused{}, err
	}
	if ledger.IsAlertChannel(name) {
		return Paused{}, fmt.Errorf("%s is an alert channel, which cannot be paused: nobody would hear of an outage", name)
	}
	changed, err := l.Pause(ctx, name, ledger.Now())
	return Paused{Destination: name, WasPaused: !changed}, err
}

// ResumeDestination lifts a destination's pause and its Retry-After hold.
func ResumeDestination(ctx context.Context, l *ledger.Ledger, name string, configured []string) (Resumed, error) {
	if err := checkDestinationName(ctx, l, name, configured); err != nil {
		return Resumed{}, err
	}
	lifted, err := l.Resume(ctx, name, ledger.Now())
	return Resumed{Destination: name, WasPaused: lifted.WasPaused, WasHeld: lifted.WasHeld}, err
}

func checkDestinationName(ctx context.Context, l *ledger.Ledger, name string, configured []string) error {
	destinations, err := view.ReadDestinations(ctx, l, ledger.Now())
	if err != nil {
		return err
	}
	known := slices.Clone(configured)
	for _, d := range destinations {
		known = append(known, d.Name)
	}
	if slices.Contains(known, name) {
		return nil
	}
	known = slices.DeleteFunc(known, ledger.IsAlertChannel)
	slices.Sort(known)
	list := text.Some(slices.Compact(known), mostNamesListed)
	return fmt.Errorf("no destination is called %.80q in the ledger %s; the known ones are: %s", text.Redact(name), l, cmp.Or(list, "none"))
}

// PlanOutboxRows chooses the rows for a retry or a drop: those with these ids, or with none every dead letter.
// It checks each id, so that one mistake changes nothing.
func PlanOutboxRows(ctx context.Context, l *ledger.Ledger, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		dead, err := view.ReadDeadLetters(ctx, l)
		for _, letter := range dead {
			ids = append(ids, letter.ID)
		}
		return ids, err
	}
	for _, id := range ids {
		letter, err := l.Letter(ctx, id)
		if err != nil {
			return nil, err
		}
		if letter.ID == 0 || letter.State == ledger.Sent {
			return nil, fmt.Errorf("the outbox has no row %d that is dead or unsent: see outbox --dead", id)
		}
	}
	return ids, nil
}
