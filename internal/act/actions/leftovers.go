// Package actions has moved to act and ledger, and goes with its last caller.
package actions

import (
	"context"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/ledger"
)

//nolint:revive // each is documented under its new name
type (
	Kind       = ledger.ActionKind
	Abilities  = act.Abilities
	Sender     = act.Sender
	Redelivery = act.Redelivery
	Runner     = act.Runner
	Planner    = act.Planner
	Plan       = act.ActionPlan
	Request    = act.ActionRequest
)

// These have moved.
const (
	Redeliver    = ledger.ActionRedeliver
	Replay       = ledger.ActionReplay
	Rebuild      = ledger.ActionRebuild
	Resend       = ledger.ActionResend
	Retry        = ledger.ActionRetry
	Dismiss      = ledger.ActionDismiss
	Undo         = ledger.ActionUndo
	AllBlindGaps = act.AllBlindGaps
)

// These have moved.
var (
	NewRunner = act.NewRunner
	KindsFor  = act.KindsFor
)

// Newest is Ledger.Actions.
func Newest(ctx context.Context, l *ledger.Ledger, skip, limit int) ([]ledger.Action, error) {
	return l.Actions(ctx, skip, limit)
}

// OfGUID is Ledger.ActionsOn.
func OfGUID(ctx context.Context, l *ledger.Ledger, guid string, limit int) ([]ledger.Action, error) {
	return l.ActionsOn(ctx, guid, limit)
}
