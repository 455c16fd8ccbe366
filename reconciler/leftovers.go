package reconciler

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// These names have moved to the ledger. They go with their last caller.

// Policy has moved.
type Policy = ledger.Policy

// Filter has moved.
type Filter = ledger.Filter

// MaxAge has moved.
type MaxAge = ledger.MaxAge

// Decision has moved.
type Decision = ledger.Decision

// Digest has moved.
type Digest = ledger.Digest

// Tally has moved.
type Tally = ledger.Tally

// Share has moved.
type Share = ledger.Share

// Totals has moved.
type Totals = ledger.Totals

// The verdicts have moved.
const (
	Settled   = ledger.VerdictSettled
	Dismissed = ledger.VerdictDismissed
	Skipped   = ledger.VerdictSkipped
	Expired   = ledger.VerdictExpired
	Exhausted = ledger.VerdictExhausted
	Due       = ledger.VerdictDue
	Waiting   = ledger.VerdictWaiting
	Unjudged  = ledger.VerdictUnjudged
)

// PolicyOf has moved.
func PolicyOf(hook ledger.Hook) (Policy, error) { return ledger.PolicyOf(hook) }

// Decide has moved.
func Decide(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, deliveries []ledger.Delivery, now ledger.Time) ([]Entry, error) {
	return l.Decide(ctx, hook, deliveries, now)
}

// Explain has moved.
func Explain(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, d ledger.Delivery, now ledger.Time) (Entry, ledger.History, error) {
	return l.Explain(ctx, hook, d, now)
}

// SurveyTotals has moved.
func SurveyTotals(ctx context.Context, l *ledger.Ledger, hooks []ledger.Hook, now ledger.Time) ([]Totals, error) {
	return l.Totals(ctx, hooks, now)
}
