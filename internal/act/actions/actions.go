// Package actions carries out what a person asks for in the console. It counts what an action will touch,
// runs it in the background with the code of the command line, and records who did it.
package actions

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// Kind is what an action does.
type Kind string

// The kinds of action.
const (
	Redeliver Kind = "redeliver" // reconcile --guid --retry-now
	Repeat    Kind = "repeat"    // reconcile --guid --force, for one delivery that has arrived or is skipped
	Replay    Kind = "replay"
	Rebuild   Kind = "rebuild" // replay --rebuilt
	Resend    Kind = "resend"
	Retry     Kind = "retry" // outbox retry, for dead letters
	Dismiss   Kind = "dismiss"
	Undo      Kind = "undo" // dismiss --undo
	Pause     Kind = "pause"
	Resume    Kind = "resume"
)

var kinds = []Kind{Redeliver, Repeat, Replay, Rebuild, Resend, Retry, Dismiss, Undo, Pause, Resume}

// IsKnown reports whether k is one of the kinds.
func (k Kind) IsKnown() bool { return slices.Contains(kinds, k) }

// NeedsDestination reports whether the action is about one destination of the outbox.
func (k Kind) NeedsDestination() bool { return k == Resend || k == Retry || k == Pause || k == Resume }

// AllBlindGaps is the value of Request.BlindGap that chooses every one.
const AllBlindGaps = "all"

// Request says what to do, and to what.
type Request struct {
	Kind        Kind
	Query       view.DeliveryQuery
	Destination string
	// BlindGap makes Dismiss take a blind gap of the query's hooks, by its id, and no deliveries.
	BlindGap string
	// Dismissal makes Undo take the targets of this earlier action, and not those of the query.
	Dismissal string
}

// Abilities are the parts of acting that depend on a process's configuration.
type Abilities interface {
	// SenderOf returns the same Sender for all hooks of a receiver, or nil if this process has none for the hook.
	SenderOf(hook ledger.Hook) *Sender
	// DestinationFilter says which events a destination may be sent.
	DestinationFilter(ctx context.Context, name string) (func(ledger.Event) bool, error)
}

// Sender reaches one receiver. Its URL comes from the configuration, and never from a request.
type Sender struct {
	// Redeliver makes a run for just these deliveries, and returns how many it asked GitHub for.
	Redeliver   func(ctx context.Context, redelivery Redelivery) (int, error)
	Credentials func() (*ghapi.Credentials, error)
	// ReplayURL is empty if the receiver has no replay-to.
	ReplayURL, ReplaySecret string
}

// Redelivery names the deliveries of one run.
type Redelivery struct {
	GUIDs   []string
	HookIDs []int64 // GitHub's
	Force   bool
}

func (s *Sender) can(kind Kind) bool {
	if s == nil || (kind == Replay || kind == Rebuild) && s.ReplayURL == "" {
		return false
	}
	if kind == Replay {
		return true
	}
	_, err := s.Credentials()
	return err == nil
}
