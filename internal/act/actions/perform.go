package actions

import (
	"context"
	"errors"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/group"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// perform carries out a plan, and returns how many of its targets it changed or sent.
func (r *Runner) perform(ctx context.Context, plan Plan, note string) (int, error) {
	switch plan.Kind {
	case Pause:
		_, err := act.PauseDestination(ctx, r.Ledger, r.log, plan.Destination, nil)
		return 0, err
	case Resume:
		_, err := act.ResumeDestination(ctx, r.Ledger, plan.Destination, nil)
		return 0, err
	case Resend:
		return r.resend(ctx, plan)
	case Retry:
		return r.retry(ctx, plan)
	case Dismiss, Undo:
		byHook := group.By(plan.Targets, func(t Target) int64 { return t.HookID })
		return forEachGroup(ctx, byHook, func(group []Target) (int, error) { return r.dismiss(ctx, plan, group, note) })
	default:
		bySender := group.By(plan.Targets, func(t Target) *Sender { return plan.senders[t.HookID] })
		return forEachGroup(ctx, bySender, func(group []Target) (int, error) { return r.send(ctx, plan, group) })
	}
}

// forEachGroup goes on after an error, so that one receiver's trouble stops no other.
func forEachGroup(ctx context.Context, groups [][]Target, do func([]Target) (int, error)) (total int, err error) {
	for _, group := range groups {
		if ctx.Err() != nil {
			return total, errors.Join(err, ctx.Err())
		}
		count, groupErr := do(group)
		total += count
		err = errors.Join(err, groupErr)
	}
	return total, err
}

// gitHubIDsOf returns GitHub's id of each hook of the targets.
func (p Plan) gitHubIDsOf(targets []Target) (ids []int64) {
	for _, ofHook := range group.By(targets, func(t Target) int64 { return t.HookID }) {
		hook, _ := p.directory.Hook(ofHook[0].HookID) // an unknown one has the id 0, which ops refuses
		ids = append(ids, hook.GitHubID)
	}
	return ids
}

func (r *Runner) dismiss(ctx context.Context, plan Plan, targets []Target, note string) (int, error) {
	request := act.DismissRequest{IDs: guidsOf(targets), Scope: plan.directory.Scope(plan.gitHubIDsOf(targets)...), Note: note}
	if plan.Kind == Undo {
		undone, err := act.Undismiss(ctx, r.Ledger, request, ledger.Now())
		return undone.Deliveries + undone.BlindGaps + undone.Unlogged, err
	}
	dismissed, err := act.Dismiss(ctx, r.Ledger, request, ledger.Now())
	return dismissed.Deliveries + dismissed.BlindGaps + dismissed.Unlogged, err
}

func (r *Runner) send(ctx context.Context, plan Plan, targets []Target) (int, error) {
	sender := plan.senders[targets[0].HookID]
	hookIDs := plan.gitHubIDsOf(targets)
	if plan.Kind == Redeliver || plan.Kind == Repeat {
		return sender.Redeliver(ctx, Redelivery{GUIDs: guidsOf(targets), HookIDs: hookIDs, Force: plan.Kind == Repeat})
	}
	replay, err := act.PlanReplay(ctx, r.Ledger, act.ReplayRequest{
		GUIDs:         guidsOf(targets),
		Scope:         plan.directory.Scope(hookIDs...),
		To:            sender.ReplayURL,
		Secret:        sender.ReplaySecret,
		Rebuilt:       plan.Kind == Rebuild,
		CredentialsOf: func(ledger.Hook) (*ghapi.Credentials, error) { return sender.Credentials() },
	}, ledger.Now())
	if err != nil {
		return 0, err
	}
	result, err := replay.Run(ctx)
	return result.Replayed, err
}

func (r *Runner) resend(ctx context.Context, plan Plan) (int, error) {
	request, err := r.resendRequest(ctx, plan.Destination, plan.Targets)
	if err != nil {
		return 0, err
	}
	resent, err := act.Resend(ctx, r.Ledger, request)
	return resent.Queued, err
}

func (r *Runner) retry(ctx context.Context, plan Plan) (int, error) {
	var rows view.OutboxRows
	for _, target := range plan.Targets {
		rows.IDs = append(rows.IDs, target.OutboxID)
	}
	requeued, err := view.Requeue(ctx, r.Ledger, rows)
	return requeued.Rows, err
}
