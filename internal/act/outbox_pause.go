package act

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/base/channel"
	"github.com/hookmend/hookmend/internal/base/text"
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
func PauseDestination(ctx context.Context, l *ledger.Ledger, log *slog.Logger, name string, configured []string) (Paused, error) {
	if err := checkDestinationName(ctx, l, name, configured); err != nil {
		return Paused{}, err
	}
	if channel.IsAlert(name) {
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
	backlogs, err := l.Backlogs(ctx)
	if err != nil {
		return err
	}
	healthOf, err := view.HealthOfDestinations(ctx, l, backlogs, ledger.Now())
	if err != nil {
		return err
	}
	known := slices.Concat(configured, slices.Collect(maps.Keys(healthOf)))
	if slices.Contains(known, name) {
		return nil
	}
	known = slices.DeleteFunc(known, channel.IsAlert)
	slices.Sort(known)
	list := text.Some(slices.Compact(known), mostNamesListed)
	return fmt.Errorf("no destination is called %.80q in the ledger %s; the known ones are: %s", text.Redact(name), l, cmp.Or(list, "none"))
}
