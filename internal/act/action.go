package act

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// MostTargets is the most that one action may touch. The command line has no such limit.
const MostTargets = 10_000

// AllBlindGaps is the value of ActionRequest.BlindGap that chooses every one.
const AllBlindGaps = "all"

// ActionRequest is what a person asks for in the console: a kind of act, and a filter that lists what it is for.
type ActionRequest struct {
	Kind        ledger.ActionKind
	Query       view.DeliveryQuery
	Destination string
	// BlindGap makes a dismissal take a blind gap of the query's hooks, by its id, and no deliveries.
	BlindGap string
	// Dismissal makes an undo take the targets of this earlier action, and not those of the query.
	Dismissal string
}

// Abilities are the parts of acting that depend on a process's configuration.
type Abilities interface {
	// SenderOf returns the same Sender for all hooks of a receiver, or nil if this process has none for the hook.
	SenderOf(hook ledger.Hook) *Sender
	// DestinationFilter says which events a destination may be sent.
	DestinationFilter(ctx context.Context, name string) (func(ledger.Event) bool, error)
}

// ActionPlan is a request with all that it will touch. Making one changes nothing.
type ActionPlan struct {
	ActionRequest
	Targets []ledger.ActionTarget // oldest first
	// Elsewhere has the commands for what this process lacks the credential or the URL for.
	Elsewhere []Command
	// These count what a resend leaves out. SecondTwins are another target under a different GUID.
	Filtered, AlreadyQueued, SecondTwins int
	// Stale counts the targets of a resend that are older than an event which the destination has taken.
	Stale int
	// HasSavedGaps is set if a redelivery would overtake older deliveries that only a replay can send.
	HasSavedGaps bool
	// ToForget is what a forget is for. It has no targets.
	ToForget Forgotten

	ledger  *ledger.Ledger
	all     view.Selection
	senders map[int64]*Sender // by the ledger's id of each target's hook
	resend  *resendPlan
}

// Planner plans the console's actions.
type Planner struct {
	Ledger    *ledger.Ledger
	Abilities Abilities
}

// Plan finds what a request would touch. It refuses one that matches more than MostTargets.
func (planner Planner) Plan(ctx context.Context, request ActionRequest) (p ActionPlan, err error) {
	p = ActionPlan{ActionRequest: request, ledger: planner.Ledger}
	p.all, err = view.SelectAll(ctx, p.ledger)
	if err == nil {
		err = p.findTargets(ctx)
	}
	switch {
	case err != nil, len(p.Targets) == 0:
	case len(p.Targets) > MostTargets:
		err = usage.Errorf("more than %s match, which is the limit of one action: narrow the filter, or use the command line",
			text.Count(MostTargets, "delivery"))
	case p.Kind == ledger.ActionResend:
		err = p.keepResendable(ctx, planner.Abilities)
	case p.Kind == ledger.ActionRedeliver:
		err = p.lookForSavedGaps(ctx)
		p.findSenders(planner.Abilities)
	case p.Kind == ledger.ActionRepeat, p.Kind.IsReplay():
		p.findSenders(planner.Abilities)
	}
	return p, err
}

// findTargets stops once it has more than MostTargets.
func (p *ActionPlan) findTargets(ctx context.Context) (err error) {
	switch {
	case p.Kind == ledger.ActionRepeat && p.Query.GUID == "":
		return usage.Errorf("what has arrived is sent again only one delivery at a time")
	case p.Kind == ledger.ActionPause, p.Kind == ledger.ActionResume:
		return nil
	case p.Kind == ledger.ActionForget:
		p.ToForget, err = planForget(ctx, p.ledger, view.Scope{Receivers: p.Query.Receivers, HookIDs: p.Query.HookIDs}, ledger.Now())
		return err
	case p.Kind == ledger.ActionRetry:
		return p.findDeadLetters(ctx)
	case p.Kind == ledger.ActionDismiss && p.BlindGap != "":
		return p.findBlindGaps(ctx)
	case p.Kind == ledger.ActionUndo && p.Dismissal != "":
		p.Targets, err = p.ledger.TargetsOfDismissal(ctx, p.Dismissal)
		return err
	}
	return p.findDeliveries(ctx)
}

// KindsFor lists the actions that can do something for a delivery. It leaves out a resend, which goes by destination.
func KindsFor(it view.Item) []ledger.ActionKind {
	kinds := []ledger.ActionKind{
		ledger.ActionRedeliver, ledger.ActionReplay, ledger.ActionRebuild, ledger.ActionRepeat, ledger.ActionDismiss, ledger.ActionUndo,
	}
	return slices.DeleteFunc(kinds, func(kind ledger.ActionKind) bool { return !appliesTo(kind, it) })
}

func appliesTo(kind ledger.ActionKind, it view.Item) bool {
	switch kind {
	case ledger.ActionRedeliver:
		return it.State == ledger.StatePending || it.Next == view.NextRedeliver
	case ledger.ActionRepeat:
		return it.IsAtGitHub && slices.Contains(statesFor(kind), it.State)
	case ledger.ActionReplay:
		return it.Next == view.NextReplay || it.State == ledger.StateGap && it.Row.Saved
	case ledger.ActionRebuild:
		return it.Next == view.NextRebuild
	}
	return kind == ledger.ActionResend || slices.Contains(statesFor(kind), it.State)
}

// statesFor lists the states to which an action can apply. Asking only for these keeps a plan from reading every delivery.
func statesFor(kind ledger.ActionKind) []ledger.State {
	switch kind {
	case ledger.ActionRepeat:
		return []ledger.State{ledger.StateDelivered, ledger.StateRecovered, ledger.StateSkipped}
	case ledger.ActionUndo:
		return []ledger.State{ledger.StateDismissed}
	}
	return []ledger.State{ledger.StatePending, ledger.StateGap}
}

func (p *ActionPlan) findDeliveries(ctx context.Context) error {
	query := p.Query
	if p.Kind != ledger.ActionResend {
		query.States = slices.DeleteFunc(statesFor(p.Kind), func(s ledger.State) bool {
			return len(p.Query.States) > 0 && !slices.Contains(p.Query.States, s)
		})
		if len(query.States) == 0 {
			return nil
		}
	}
	list, err := p.all.ListDeliveries(ctx, query, ledger.Now())
	if err != nil {
		return err
	}
	for page, err := range list.Pages(ctx, 0) {
		if err != nil || len(p.Targets) > MostTargets {
			return err
		}
		for _, it := range page.Deliveries {
			if appliesTo(p.Kind, it) {
				p.Targets = append(p.Targets, ledger.ActionTarget{GUID: it.GUID, HookID: it.Row.HookID, Time: it.Time, Event: it.Name(), Repository: it.Repository})
			}
		}
	}
	slices.Reverse(p.Targets)
	return nil
}

func (p *ActionPlan) findDeadLetters(ctx context.Context) error {
	for letters, err := range p.ledger.DeadLetters(ctx, p.Destination) {
		if err != nil || len(p.Targets) > MostTargets {
			return err
		}
		for _, letter := range letters {
			if p.Query.GUID == "" || p.Query.GUID == letter.GUID {
				p.Targets = append(p.Targets, ledger.ActionTarget{GUID: letter.GUID, OutboxID: letter.ID, Time: letter.CreatedAt, Event: letter.Event})
			}
		}
	}
	return nil
}

func (p *ActionPlan) findBlindGaps(ctx context.Context) error {
	scope := p.all.ScopeOf(p.Query.HookIDs...)
	scope.Receivers = p.Query.Receivers
	open, err := view.ReadGaps(ctx, p.ledger, scope, ledger.Now())
	for _, gap := range open.Gaps {
		if gap.Kind == ledger.Blind && (p.BlindGap == AllBlindGaps || p.BlindGap == gap.ID) {
			p.Targets = append(p.Targets, ledger.ActionTarget{GUID: gap.ID, HookID: gap.Blind.HookID, Time: gap.Time, Repository: gap.Hook.Name})
		}
	}
	return err
}

func (p *ActionPlan) lookForSavedGaps(ctx context.Context) error {
	query := view.DeliveryQuery{HookIDs: p.gitHubIDsOf(p.Targets), Next: view.NextReplay}
	list, err := p.all.ListDeliveries(ctx, query, ledger.Now())
	if err != nil {
		return err
	}
	first, err := list.Page(ctx, ledger.Cursor{}, 1)
	p.HasSavedGaps = len(first.Deliveries) > 0
	return err
}

// keepResendable leaves one target for each row that a resend would add.
// A resend goes by GUID, so it takes each hook's copy of an event, even if the filter lists only one.
func (p *ActionPlan) keepResendable(ctx context.Context, abilities Abilities) error {
	listed := p.Targets
	p.Targets = nil
	copies, err := p.ledger.Copies(ctx, guidsOf(listed))
	if err != nil || len(copies) == 0 {
		return err
	}
	request := ResendRequest{Destination: p.Destination, GUIDs: slices.Collect(maps.Keys(copies)), isListed: true}
	if request.Wants, err = abilities.DestinationFilter(ctx, p.Destination); err != nil {
		return err
	}
	if p.resend, err = planResend(ctx, p.ledger, request); err != nil {
		return err
	}
	p.Filtered = p.resend.expected.Filtered
	p.Stale = len(p.resend.expected.Superseded)
	p.SecondTwins = p.resend.secondTwins
	p.AlreadyQueued = p.resend.expected.AlreadyQueued - p.SecondTwins
	for _, target := range listed {
		for _, held := range copies[target.GUID] {
			if _, isQueued := slices.BinarySearch(p.resend.toQueue, held.EventID); isQueued {
				p.Targets = append(p.Targets, target)
			}
		}
		delete(copies, target.GUID)
	}
	return nil
}

// apply returns how many of the targets it changed or sent.
func (p ActionPlan) apply(ctx context.Context, note string) (changed int, err error) {
	switch p.Kind {
	case ledger.ActionPause:
		_, err = PauseDestination(ctx, p.ledger, p.Destination, nil)
		return 0, err
	case ledger.ActionResume:
		_, err = ResumeDestination(ctx, p.ledger, p.Destination, nil)
		return 0, err
	case ledger.ActionForget:
		return 0, p.ledger.Retire(ctx, p.ToForget.Receivers, p.ToForget.hookIDs, ledger.Now())
	case ledger.ActionResend:
		resent, err := p.resend.apply(ctx)
		return resent.Queued, err
	case ledger.ActionRetry:
		var rows []int64
		for _, target := range p.Targets {
			rows = append(rows, target.OutboxID)
		}
		return p.ledger.Requeue(ctx, rows)
	case ledger.ActionDismiss, ledger.ActionUndo:
		return applyToEach(ctx, byHook(p.Targets), func(targets []ledger.ActionTarget) (int, error) { return p.dismiss(ctx, targets, note) })
	}
	bySender := group.By(p.Targets, func(t ledger.ActionTarget) *Sender { return p.senders[t.HookID] })
	return applyToEach(ctx, bySender, func(targets []ledger.ActionTarget) (int, error) { return p.send(ctx, targets) })
}

// applyToEach goes on after an error, so that one receiver's trouble stops no other.
func applyToEach(ctx context.Context, groups [][]ledger.ActionTarget, apply func([]ledger.ActionTarget) (int, error)) (total int, err error) {
	for _, targets := range groups {
		if ctx.Err() != nil {
			return total, errors.Join(err, ctx.Err())
		}
		count, groupErr := apply(targets)
		total += count
		err = errors.Join(err, groupErr)
	}
	return total, err
}

func (p ActionPlan) dismiss(ctx context.Context, targets []ledger.ActionTarget, note string) (int, error) {
	request := DismissRequest{IDs: guidsOf(targets), Scope: p.all.ScopeOf(p.gitHubIDsOf(targets)...), Note: note}
	if p.Kind == ledger.ActionUndo {
		undone, err := Undismiss(ctx, p.ledger, request, ledger.Now())
		return undone.Deliveries + undone.BlindGaps + undone.Unlogged, err
	}
	dismissed, err := Dismiss(ctx, p.ledger, request, ledger.Now())
	return dismissed.Deliveries + dismissed.BlindGaps + dismissed.Unlogged, err
}

func byHook(targets []ledger.ActionTarget) [][]ledger.ActionTarget {
	return group.By(targets, func(t ledger.ActionTarget) int64 { return t.HookID })
}

// gitHubIDsOf returns GitHub's id of each hook of the targets. That of a pruned hook is zero, which no scope takes.
func (p ActionPlan) gitHubIDsOf(targets []ledger.ActionTarget) (ids []int64) {
	for _, ofHook := range byHook(targets) {
		ids = append(ids, p.all.Hook(ofHook[0].HookID).GitHubID)
	}
	return ids
}

// guidsOf returns each GUID once.
func guidsOf(targets []ledger.ActionTarget) []string {
	guids := make([]string, len(targets))
	for i, target := range targets {
		guids[i] = target.GUID
	}
	slices.Sort(guids)
	return slices.Compact(guids)
}
