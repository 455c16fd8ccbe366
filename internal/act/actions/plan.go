package actions

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/inbox/twins"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// MostTargets is the most that one action may touch. The command line has no such limit.
const MostTargets = 10_000

// Target is a delivery, a blind gap or an outbox row that an action touches.
type Target struct {
	GUID     string `db:"guid"`    // or the id of a blind gap
	HookID   int64  `db:"hook_id"` // the ledger's, or zero
	OutboxID int64  `db:"outbox_id"`

	// These describe it, and are not recorded.
	Time       ledger.Time `db:"-"`
	Event      string      `db:"-"`
	Repository string      `db:"-"`
}

// Plan is a request with all that it will touch. Making one changes nothing.
type Plan struct {
	Request
	Targets []Target // oldest first
	// Elsewhere has the commands for what this process lacks the credential or the URL for.
	Elsewhere []Command
	// Resent says why a Resend leaves events out. SecondTwins counts those that are another target under a different GUID.
	Resent      act.Resent
	SecondTwins int
	// HasSavedGaps is set if a Redeliver would overtake older deliveries that only a replay can send.
	HasSavedGaps bool

	directory *view.Directory
	senders   map[int64]*Sender // by the ledger's id of each target's hook
}

// ReplayURLs lists where a Replay or a Rebuild sends, without the secrets that a URL can carry.
func (p Plan) ReplayURLs() (urls []string) {
	if p.Kind != Replay && p.Kind != Rebuild {
		return nil
	}
	for _, sender := range p.senders {
		urls = append(urls, text.Redact(sender.ReplayURL))
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// Planner makes plans.
type Planner struct {
	Ledger    *ledger.Ledger
	Abilities Abilities
}

// Plan finds what a request would touch. It refuses one that matches more than MostTargets.
func (p Planner) Plan(ctx context.Context, request Request) (plan Plan, err error) {
	plan = Plan{Request: request}
	plan.directory, err = view.ReadDirectory(ctx, p.Ledger)
	if err != nil {
		return plan, err
	}
	switch {
	case request.Kind == Repeat && request.Query.GUID == "":
		return plan, usage.Errorf("what has arrived is sent again only one delivery at a time")
	case request.Kind == Pause, request.Kind == Resume:
		return plan, nil
	case request.Kind == Retry:
		plan.Targets, err = p.deadLetters(ctx, request)
	case request.Kind == Dismiss && request.BlindGap != "":
		plan.Targets, err = p.blindGaps(ctx, plan.directory, request)
	case request.Kind == Undo && request.Dismissal != "":
		plan.Targets, err = targetsOfDismissal(ctx, p.Ledger, request.Dismissal)
	default:
		plan.Targets, err = p.deliveries(ctx, plan.directory, request)
	}
	if err != nil {
		return plan, err
	}
	switch request.Kind {
	case Redeliver:
		plan.HasSavedGaps, err = p.hasSavedGaps(ctx, plan)
		plan.findSenders(p.Abilities)
	case Repeat, Replay, Rebuild:
		plan.findSenders(p.Abilities)
	case Resend:
		err = p.keepResendable(ctx, &plan)
	}
	return plan, err
}

func (p Planner) hasSavedGaps(ctx context.Context, plan Plan) (bool, error) {
	if len(plan.Targets) == 0 {
		return false, nil
	}
	query := view.DeliveryQuery{HookIDs: plan.gitHubIDsOf(plan.Targets), Next: view.NextReplay}
	list, err := plan.directory.ListDeliveries(ctx, p.Ledger, query, ledger.Now())
	if err != nil {
		return false, err
	}
	first, err := list.Page(ctx, view.DeliveryCursor{}, 1)
	return len(first.Deliveries) > 0, err
}

func tooMany() error {
	return usage.Errorf("more than %s match, which is the limit of one action: narrow the filter, or use the command line",
		text.Count(MostTargets, "delivery"))
}

// appliesTo reports whether an action can do anything for a delivery.
func (k Kind) appliesTo(d view.ListedDelivery) bool {
	isOwed := d.State == view.StatePending || d.State == view.StateGap
	switch k {
	case Redeliver:
		return d.State == view.StatePending || d.Next == view.NextRedeliver
	case Repeat:
		return d.IsAtGitHub() && !isOwed && d.State != view.StateDismissed
	case Replay:
		return d.Next == view.NextReplay || d.State == view.StateGap && d.IsSaved()
	case Rebuild:
		return d.Next == view.NextRebuild
	case Dismiss:
		return isOwed
	case Undo:
		return d.State == view.StateDismissed
	}
	return k == Resend
}

// KindsFor lists the actions on deliveries that can do something for this one. It leaves out Resend, which goes by destination.
func KindsFor(d view.ListedDelivery) []Kind {
	return slices.DeleteFunc([]Kind{Redeliver, Replay, Rebuild, Repeat, Dismiss, Undo}, func(k Kind) bool { return !k.appliesTo(d) })
}

// states are those that appliesTo can accept, or none for all. Asking only for these keeps a plan from reading every delivery.
func (k Kind) states() []view.DeliveryState {
	switch k {
	case Repeat, Resend:
		return nil
	case Undo:
		return []view.DeliveryState{view.StateDismissed}
	}
	return []view.DeliveryState{view.StatePending, view.StateGap}
}

func (p Planner) deliveries(ctx context.Context, directory *view.Directory, request Request) (targets []Target, err error) {
	query := request.Query
	if states := request.Kind.states(); states != nil {
		if len(query.States) > 0 {
			states = slices.DeleteFunc(states, func(s view.DeliveryState) bool { return !slices.Contains(query.States, s) })
		}
		if len(states) == 0 {
			return nil, nil
		}
		query.States = states
	}
	list, err := directory.ListDeliveries(ctx, p.Ledger, query, ledger.Now())
	if err != nil {
		return nil, err
	}
	for page, err := range list.Pages(ctx, 0) {
		if err != nil {
			return nil, err
		}
		for _, d := range page.Deliveries {
			if request.Kind.appliesTo(d) {
				targets = append(targets, Target{GUID: d.GUID, HookID: d.LedgerHookID(), Time: d.Time, Event: d.Name(), Repository: d.Repository})
			}
		}
		if len(targets) > MostTargets {
			return nil, tooMany()
		}
	}
	slices.Reverse(targets)
	return targets, nil
}

func (p Planner) deadLetters(ctx context.Context, request Request) (targets []Target, err error) {
	for letters, err := range p.Ledger.DeadLetters(ctx, request.Destination) {
		if err != nil {
			return nil, err
		}
		for _, letter := range letters {
			if request.Query.GUID == "" || request.Query.GUID == letter.GUID {
				targets = append(targets, Target{GUID: letter.GUID, OutboxID: letter.ID, Time: letter.CreatedAt, Event: letter.Event})
			}
		}
		if len(targets) > MostTargets {
			return nil, tooMany()
		}
	}
	return targets, nil
}

func (p Planner) blindGaps(ctx context.Context, directory *view.Directory, request Request) (targets []Target, err error) {
	scope := directory.Scope(request.Query.HookIDs...)
	scope.Receivers = request.Query.Receivers
	open, err := view.ReadGaps(ctx, p.Ledger, scope, ledger.Now())
	for _, gap := range open.Gaps {
		isChosen := request.BlindGap == AllBlindGaps || request.BlindGap == gap.ID
		if gap.Kind == ledger.Blind && isChosen {
			targets = append(targets, Target{GUID: gap.ID, HookID: gap.Blind.HookID, Time: gap.Time, Repository: gap.Hook.Name})
		}
	}
	if len(targets) > MostTargets {
		return nil, tooMany()
	}
	return targets, err
}

// keepResendable leaves the targets that the inbox holds and that a resend would queue, one for each row that it would add.
func (p Planner) keepResendable(ctx context.Context, plan *Plan) error {
	copies, err := p.Ledger.Copies(ctx, guidsOf(plan.Targets))
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(plan.Targets, func(t Target) bool { return len(copies[t.GUID]) == 0 })
	plan.Targets = nil
	if len(held) == 0 {
		return nil
	}
	request, err := p.resendRequest(ctx, plan.Destination, held)
	if err != nil {
		return err
	}
	var wanted []ledger.Event
	passesFilters := request.Wants
	request.Wants = func(e ledger.Event) bool {
		isWanted := passesFilters(e)
		if isWanted {
			wanted = append(wanted, ledger.Event{ID: e.ID, GUID: e.GUID, Event: e.Event, Action: e.Action})
		}
		return isWanted
	}
	wouldQueue := map[string]int{}
	request.DryRun = true
	request.WouldQueue = func(guid string) { wouldQueue[guid]++ }
	plan.Resent, err = act.Resend(ctx, p.Ledger, request)
	if err != nil {
		return err
	}
	repeats, err := p.secondTwins(ctx, wanted)
	for _, guid := range repeats {
		plan.SecondTwins += wouldQueue[guid]
		delete(wouldQueue, guid)
	}
	for _, target := range held {
		// A resend goes by GUID, so it takes each hook's copy of an event, even if the filter lists only one.
		plan.Targets = append(plan.Targets, slices.Repeat([]Target{target}, wouldQueue[target.GUID])...)
		delete(wouldQueue, target.GUID)
	}
	return err
}

// secondTwins returns the GUID of the later one of each rebuilt event and its original, where events has both.
// A resend by filter leaves those out by itself, but an action names its events. events must be in the order of their ids.
func (p Planner) secondTwins(ctx context.Context, events []ledger.Event) (guids []string, err error) {
	for batch := range slices.Chunk(events, sqldb.BatchSize) {
		earlier, err := twins.Earlier(ctx, p.Ledger, batch)
		if err != nil {
			return nil, err
		}
		for _, e := range batch {
			_, hasBoth := slices.BinarySearchFunc(events, earlier[e.ID].ID, func(e ledger.Event, id int64) int { return cmp.Compare(e.ID, id) })
			if hasBoth {
				guids = append(guids, e.GUID)
			}
		}
	}
	return guids, nil
}

func (p Planner) resendRequest(ctx context.Context, destination string, targets []Target) (act.ResendRequest, error) {
	wants, err := p.Abilities.DestinationFilter(ctx, destination)
	return act.ResendRequest{Destination: destination, Wants: wants, GUIDs: guidsOf(targets)}, err
}

// guidsOf returns each GUID once.
func guidsOf(targets []Target) []string {
	guids := make([]string, len(targets))
	for i, target := range targets {
		guids[i] = target.GUID
	}
	slices.Sort(guids)
	return slices.Compact(guids)
}
