package act

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// ReplayRequest says which saved payloads to send, and where. Exactly one of GUIDs and AllGaps must be set.
type ReplayRequest struct {
	GUIDs   []string
	AllGaps bool
	Scope   view.Scope
	To      string
	Secret  string // empty to send unsigned
	DryRun  bool

	// Events and Since narrow the choice. An event is written EVENT or EVENT.ACTION.
	Events     []string
	Since      time.Time
	Superseded subject.WhenSuperseded
	Force      bool // send superseded events, whatever Superseded says

	// Rebuilt also sends unlogged gaps, whose payloads are assembled from GitHub's API with CredentialsOf.
	Rebuilt bool
	// CredentialsOf is also how the replay learns what has arrived since the last pass.
	CredentialsOf view.CredentialsOf
}

// Replay is the result of ReplayPlan.Apply.
type Replay struct {
	To         string     `json:"to"`
	DryRun     bool       `json:"dry_run"`
	Deliveries []Replayed `json:"deliveries"`
	Replayed   int        `json:"replayed"`
	Failed     int        `json:"failed"`
	Unsent     int        `json:"unsent"`
	Unsaved    int        `json:"unsaved"`
	Superseded int        `json:"superseded,omitempty"`
	InDoubt    int        `json:"in_doubt,omitempty"`
	LeftOut    int        `json:"left_out,omitempty"` // by Events or Since

	Rebuilt       int `json:"rebuilt,omitempty"` // those of Replayed that GitHub never sent
	Outdated      int `json:"outdated,omitempty"`
	Unrebuildable int `json:"unrebuildable,omitempty"`
	// Unlogged counts the gaps that were left alone, because rebuilding was not asked for.
	Unlogged int `json:"unlogged,omitempty"`

	// NotAsked is why GitHub could not be asked what has arrived since the last pass. JudgedAsOf is then the time of what the replay went by.
	NotAsked   string      `json:"not_asked,omitempty"`
	JudgedAsOf ledger.Time `json:"judged_as_of,omitzero"`
}

// Replayed is what became of one delivery.
type Replayed struct {
	GUID    string         `json:"guid"`
	Hook    view.HookRef   `json:"hook"`
	Time    ledger.Time    `json:"time"`
	Event   string         `json:"event"`
	Outcome replay.Outcome `json:"outcome"`
	Code    int            `json:"status_code"`
	Error   string         `json:"error"`

	SupersededBy string          `json:"superseded_by,omitempty"` // a GUID
	Rebuilt      bool            `json:"rebuilt,omitempty"`
	Subject      subject.Subject `json:"subject,omitempty"` // of a rebuilt event
	Reason       string          `json:"reason,omitempty"`  // why it was not rebuilt, or is in doubt
}

// Validate needs no ledger, so a mistake can be reported before one is opened.
func (r ReplayRequest) Validate() error {
	if r.AllGaps == (len(r.GUIDs) > 0) {
		return usage.Errorf("say what to replay, in one way: GUIDs or --gaps; to have GitHub redeliver, use reconcile")
	}
	return nil
}

// ReplayPlan is a request that has passed every check.
type ReplayPlan struct {
	ledger   *ledger.Ledger
	request  ReplayRequest
	judge    *replay.Judge
	items    []replay.Item
	leftOut  int
	unlogged int
	// rebuildsSigned is set if an event is to be rebuilt for a hook that has a secret.
	rebuildsSigned bool
}

// PlanReplay chooses the deliveries, and refuses a request that would do harm. It sends nothing.
func PlanReplay(ctx context.Context, l *ledger.Ledger, request ReplayRequest, now ledger.Time) (ReplayPlan, error) {
	if err := request.Validate(); err != nil {
		return ReplayPlan{}, err
	}
	if request.Force {
		request.Superseded = subject.Send
	}
	chosen, err := request.Scope.Resolve(ctx, l)
	if err != nil {
		return ReplayPlan{}, err
	}
	if request.AllGaps {
		chosen = chosen.WithoutForgotten()
	}
	unlogged, otherGUIDs, err := factsToRebuild(ctx, chosen, request)
	if err != nil {
		return ReplayPlan{}, err
	}
	request.GUIDs = otherGUIDs
	items, err := itemsToReplay(ctx, chosen, request, now)
	if err != nil {
		return ReplayPlan{}, err
	}
	wanted := slices.DeleteFunc(slices.Clone(items), request.leavesOut)
	judge := &replay.Judge{Ledger: l, Superseded: request.Superseded, ClientOf: request.CredentialsOf.Client}
	if request.Force {
		err = judge.NameLaterEvents(ctx, wanted)
	} else {
		err = judge.Withhold(ctx, wanted)
	}
	if err != nil {
		return ReplayPlan{}, err
	}
	plan := ReplayPlan{ledger: l, request: request, judge: judge, items: wanted, leftOut: len(items) - len(wanted)}
	if err := plan.addRebuilt(ctx, chosen, unlogged); err != nil {
		return ReplayPlan{}, err
	}
	if err := plan.checkOneReceiver(); err != nil {
		return ReplayPlan{}, err
	}
	return plan, plan.checkSecret(ctx)
}

func (r ReplayRequest) leavesOut(item replay.Item) bool {
	d := item.Delivery
	isNamed := len(r.Events) == 0 || slices.Contains(r.Events, d.Event) || slices.Contains(r.Events, d.Name())
	return !isNamed || d.FirstAt < ledger.At(r.Since)
}

// itemsToReplay finds a payload for each chosen event. A GUID that neither a pass nor the inbox has seen is an error.
func itemsToReplay(ctx context.Context, s view.Selection, request ReplayRequest, now ledger.Time) ([]replay.Item, error) {
	deliveries, err := deliveriesToReplay(ctx, s, request, now)
	if err != nil {
		return nil, err
	}
	guids := slices.Clone(request.GUIDs)
	for _, d := range deliveries {
		guids = append(guids, d.GUID)
	}
	copies, err := s.Ledger.Copies(ctx, slices.Compact(slices.Sorted(slices.Values(guids))))
	if err != nil {
		return nil, err
	}
	items := replay.Plan(s.Hooks, deliveries)
	items = replay.UseInbox(items, copies)
	if !request.AllGaps {
		items = replay.PassOn(items, copies, s.Hooks, !s.Scope.Narrows())
	}
	for _, guid := range request.GUIDs {
		if !slices.ContainsFunc(items, func(item replay.Item) bool { return item.Delivery.GUID == guid }) {
			return nil, s.UnknownIDError(guid)
		}
	}
	return items, nil
}

func deliveriesToReplay(ctx context.Context, s view.Selection, request ReplayRequest, now ledger.Time) ([]ledger.Delivery, error) {
	if !request.AllGaps {
		return s.FindDeliveries(ctx, request.GUIDs)
	}
	open, err := s.Gaps(ctx, now)
	if err != nil {
		return nil, err
	}
	var deliveries []ledger.Delivery
	for _, gap := range open.Gaps {
		if gap.Kind != ledger.Blind && gap.Kind != ledger.Unlogged {
			deliveries = append(deliveries, gap.Delivery)
		}
	}
	return deliveries, nil
}

// checkOneReceiver refuses to hand one receiver what was meant for another, since its 2xx would settle that delivery.
// Someone who names the hooks has made the choice.
func (p ReplayPlan) checkOneReceiver() error {
	if len(p.request.Scope.HookIDs) > 0 {
		return nil
	}
	type target struct{ receiver, url string }
	targets := map[target]bool{}
	var choices []string
	for _, item := range p.items {
		if item.Outcome != replay.Unsent || !item.IsOwed() {
			continue
		}
		hook := item.Hook
		targets[target{receiver: hook.Receiver, url: hook.URL}] = true
		choice := fmt.Sprintf("--hook %d (%s)", hook.GitHubID, text.MaskURL(hook.URL))
		if hook.Receiver != "" {
			choice = "--receiver " + hook.Receiver + " " + choice
		}
		choices = append(choices, choice)
	}
	if len(targets) <= 1 {
		return nil
	}
	slices.Sort(choices)
	return usage.Errorf("these payloads were meant for different receivers; choose with %s", text.Some(slices.Compact(choices), 10))
}

// checkSecret refuses to send unsigned what GitHub sent signed.
func (p ReplayPlan) checkSecret(ctx context.Context) error {
	if p.request.DryRun || p.request.Secret != "" {
		return nil
	}
	if p.rebuildsSigned {
		return fmt.Errorf("the hook signs its deliveries, but %w", inbox.ErrNoSecret)
	}
	needed, err := replay.NeedsSecret(ctx, p.ledger, p.items)
	if needed {
		return fmt.Errorf("GitHub signed these payloads, but %w", inbox.ErrNoSecret)
	}
	return err
}

// Apply sends the payloads, unless it is a dry run. The result says what happened even when there is an error.
func (p ReplayPlan) Apply(ctx context.Context) (Replay, error) {
	var err error
	if !p.request.DryRun {
		replayer := replay.Replayer{Ledger: p.ledger, To: p.request.To, Secret: p.request.Secret, Judge: p.judge}
		err = replayer.Send(ctx, p.items)
	}
	result := p.result()
	if err == nil {
		err = p.failure(result)
	}
	if result.Unsaved > 0 && !p.request.AllGaps {
		unsaved := fmt.Errorf("no payload is saved for %s: while GitHub holds it, reconcile --guid redelivers it", text.Count(result.Unsaved, "delivery"))
		err = errors.Join(err, unsaved)
	}
	if result.InDoubt > 0 {
		err = errors.Join(err, p.doubtError(result))
	}
	if result.Unrebuildable > 0 && !p.request.AllGaps {
		err = errors.Join(err, fmt.Errorf("%s cannot be rebuilt: catch up by hand, and then dismiss the gap", text.Count(result.Unrebuildable, "event")))
	}
	return result, err
}

// doubtError names what settles the doubts.
func (p ReplayPlan) doubtError(result Replay) error {
	var commands []string
	for _, item := range p.items {
		if item.Outcome != replay.InDoubt {
			continue
		}
		hook := view.RefOf(p.judge.HookToReconcile(item.Hook))
		if hook.Receiver != "" {
			hook = hook.Group() // only the receiver's own run counts as a reading of its logs
		}
		commands = append(commands, "hookmend "+hook.Suggest("reconcile"))
	}
	slices.Sort(commands)
	cure := "run " + text.Some(slices.Compact(commands), 3) + ", and then this again"
	if result.NotAsked != "" {
		cure = "run this with the credential of the passes, or " + cure
	}
	return fmt.Errorf("%s may be superseded: %s; --force sends them anyway", text.Count(result.InDoubt, "event"), cure)
}

func (p ReplayPlan) result() Replay {
	result := Replay{To: text.MaskURL(p.request.To), DryRun: p.request.DryRun, Deliveries: []Replayed{}, LeftOut: p.leftOut, Unlogged: p.unlogged}
	result.JudgedAsOf, result.NotAsked = p.judge.AsOf()
	for _, item := range p.items {
		row := Replayed{
			GUID:    item.Delivery.GUID,
			Hook:    view.RefOf(item.Hook),
			Time:    item.Delivery.FirstAt,
			Event:   item.Delivery.Name(),
			Outcome: item.Outcome,
			Code:    item.Result.Code,

			SupersededBy: item.LaterGUID,
			Reason:       item.Reason,
		}
		if item.Gap != nil {
			row.Rebuilt = true
			row.Subject = item.Gap.Subject()
		}
		if item.Result.Err != nil {
			row.Error = item.Result.Err.Error()
		}
		result.Deliveries = append(result.Deliveries, row)
		switch item.Outcome {
		case replay.Replayed:
			result.Replayed++
			if row.Rebuilt {
				result.Rebuilt++
			}
		case replay.Outdated:
			result.Outdated++
		case replay.Unrebuildable:
			result.Unrebuildable++
		case replay.Failed:
			result.Failed++
		case replay.Unsent:
			result.Unsent++
		case replay.Unsaved:
			result.Unsaved++
		case replay.Superseded:
			result.Superseded++
		case replay.InDoubt:
			result.InDoubt++
		}
	}
	return result
}

// failure is the error for events that could not be rebuilt, and for payloads that the receiver did not take.
func (p ReplayPlan) failure(r Replay) error {
	var unbuilt int
	for _, item := range p.items {
		if item.IsUnbuilt {
			unbuilt++
		}
	}
	var err error
	if unbuilt > 0 {
		err = fmt.Errorf("GitHub did not show what is needed to rebuild %s: check the credential's permissions, then run this again", text.Count(unbuilt, "event"))
	}
	payloads := text.Count(r.Failed-unbuilt, "payload")
	switch {
	case r.Failed == unbuilt:
		return err
	case r.Replayed == 0:
		return errors.Join(err, fmt.Errorf("the receiver did not take %s, and nothing got through: check --to, the secret and the receiver, then run this again", payloads))
	default:
		return errors.Join(err, fmt.Errorf("the receiver did not take %s: mend it, then run this again", payloads))
	}
}

// factsToRebuild returns the facts that a request chooses, and its GUIDs that name something else.
// With AllGaps those are the open gaps, so what may have arrived in a blind gap is rebuilt only by name.
func factsToRebuild(ctx context.Context, s view.Selection, request ReplayRequest) (chosen []ledger.Fact, otherGUIDs []string, err error) {
	if request.AllGaps {
		err = s.VisitFacts(ctx, 0, 0, func(f view.NamedFact) {
			if f.Described.IsOpenGap() {
				chosen = append(chosen, f.Fact)
			}
		})
		return chosen, nil, err
	}
	chosen, otherGUIDs, err = s.SplitOffFacts(ctx, request.GUIDs)
	if err == nil && len(chosen) > 0 && !request.Rebuilt {
		err = usage.Errorf("GitHub never sent %s, so it has no payload: add --rebuilt to assemble one from GitHub's API", text.Quote(chosen[0].GUID))
	}
	return chosen, otherGUIDs, err
}

// addRebuilt puts the facts' events among the plan's items, in the order in which everything happened.
func (p *ReplayPlan) addRebuilt(ctx context.Context, s view.Selection, chosen []ledger.Fact) error {
	request := p.request
	wanted := slices.DeleteFunc(slices.Clone(chosen), func(f ledger.Fact) bool { return request.leavesOut(replay.Item{Delivery: f.Delivery()}) })
	if !request.Rebuilt {
		p.unlogged = len(wanted)
		return nil
	}
	p.leftOut += len(chosen) - len(wanted)
	byHook := map[int64][]ledger.Fact{}
	for _, f := range wanted {
		byHook[f.HookID] = append(byHook[f.HookID], f)
	}
	planner := audit.Replay{Ledger: p.ledger, Superseded: request.Superseded, CredentialsOf: request.CredentialsOf, DryRun: request.DryRun}
	for _, hook := range s.Hooks {
		if len(byHook[hook.ID]) == 0 {
			continue
		}
		items, needsSecret, err := planner.Items(ctx, hook, byHook[hook.ID])
		if err != nil {
			return fmt.Errorf("%s: %w", hook, err)
		}
		p.items = append(p.items, items...)
		p.rebuildsSigned = p.rebuildsSigned || needsSecret
	}
	replay.Sort(p.items)
	return nil
}
