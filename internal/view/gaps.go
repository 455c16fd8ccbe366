package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Gaps is the result of ReadGaps.
type Gaps struct {
	Gaps []Gap `json:"gaps"`
}

// Gap is a delivery, a range or an unlogged event that redelivery cannot bring back.
type Gap struct {
	ID         string         `json:"id"` // a GUID, or a blind gap's id
	Kind       ledger.GapKind `json:"kind"`
	Hook       HookRef        `json:"hook"`
	GUID       string         `json:"guid"`
	Time       ledger.Time    `json:"time"`
	Until      ledger.Time    `json:"until"` // of a blind gap
	Repository string         `json:"repository"`
	Event      string         `json:"event"`
	Action     string         `json:"action"`
	Saved      bool           `json:"payload_saved"`
	Reason     string         `json:"reason"`
	Cure       string         `json:"cure"`

	// Only an unlogged gap has these.
	Subject  subject.Subject `json:"subject,omitempty"`
	URL      string          `json:"url,omitempty"`
	Obstacle ledger.Obstacle `json:"obstacle,omitempty"` // why it cannot be rebuilt

	// Uncertain is what the audit saw happen in a blind gap. Some of it may have arrived.
	Uncertain []AuditedEvent `json:"uncertain,omitempty"`

	Next     NextStep        `json:"-"`
	Delivery ledger.Delivery `json:"-"`
	Blind    ledger.BlindGap `json:"-"`
	InInbox  bool            `json:"-"` // that is where its payload is saved
}

// ReadGaps lists the open gaps, oldest first for each hook and kind.
func ReadGaps(ctx context.Context, l *ledger.Ledger, scope Scope, now ledger.Time) (Gaps, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return Gaps{}, err
	}
	return chosen.Gaps(ctx, now)
}

func (s Selection) Gaps(ctx context.Context, now ledger.Time) (Gaps, error) {
	openFacts := map[int64][]NamedFact{}
	for f, err := range s.NamedFacts(ctx, 0, 0) {
		if err != nil {
			return Gaps{}, err
		}
		if !f.Described.Dismissed && (f.Status == ledger.FactMissing || f.Status == ledger.FactUncertain) {
			openFacts[f.HookID] = append(openFacts[f.HookID], f)
		}
	}
	found := Gaps{Gaps: []Gap{}}
	for _, hook := range s.hooks {
		var lost []reconciler.Entry
		standing, err := health.Of(ctx, s.ledger, hook, now, func(entry reconciler.Entry) {
			if entry.GapKind() != "" {
				lost = append(lost, entry)
			}
		})
		if err != nil {
			return Gaps{}, err
		}
		gaps, err := s.describeGaps(ctx, standing, lost)
		if err != nil {
			return Gaps{}, err
		}
		found.Gaps = append(found.Gaps, withFacts(gaps, s.RefOf(hook), openFacts[hook.ID])...)
	}
	return found, nil
}

// withFacts adds a hook's unlogged gaps to its others, and puts each uncertain event under its blind gap.
func withFacts(gaps []Gap, hook HookRef, open []NamedFact) []Gap {
	var unlogged []Gap
	firstBlind := slices.IndexFunc(gaps, func(g Gap) bool { return g.Kind == ledger.Blind })
	for _, f := range open {
		if f.Status == ledger.FactMissing {
			unlogged = append(unlogged, unloggedGap(hook, f.Fact))
			continue
		}
		if firstBlind < 0 {
			continue
		}
		blind := gaps[firstBlind:]
		if i := slices.IndexFunc(blind, func(g Gap) bool { return g.Time <= f.At && f.At <= g.Until }); i >= 0 {
			blind[i].Uncertain = append(blind[i].Uncertain, f.Described)
		}
	}
	return append(gaps, unlogged...)
}

// describeGaps describes these lost deliveries of a hook, and then all of its blind gaps.
func (s Selection) describeGaps(ctx context.Context, h health.Hook, lost []reconciler.Entry) ([]Gap, error) {
	var gaps []Gap
	hook := s.RefOf(h.Hook)
	for _, entry := range lost {
		gap := deliveryGap(hook, entry)
		if entry.Saved && hook.Kind != ledger.RepositoryHook {
			name, err := s.ledger.PayloadRepository(ctx, entry.ID)
			if err != nil {
				return nil, err
			}
			gap.Repository = cmp.Or(name, gap.Repository)
		}
		gaps = append(gaps, gap)
	}
	for _, blind := range h.Blind {
		gaps = append(gaps, blindGap(hook, blind))
	}
	return gaps, nil
}

func blindGap(hook HookRef, blind ledger.BlindGap) Gap {
	return Gap{
		ID:     blind.ID(),
		Kind:   ledger.Blind,
		Hook:   hook,
		Time:   blind.From,
		Until:  blind.To,
		Reason: "no pass read " + text.Span(blind.To.Sub(blind.From)) + " of the log before GitHub dropped it",
		Cure:   hook.Suggest("dismiss", blind.ID()),
		Next:   NextUnknown,
		Blind:  blind,
	}
}

func deliveryGap(hook HookRef, e reconciler.Entry) Gap {
	gap := Gap{
		ID:         e.GUID,
		Kind:       e.GapKind(),
		Hook:       hook,
		GUID:       e.GUID,
		Time:       e.FirstAt,
		Event:      e.Event,
		Action:     e.Action,
		Saved:      e.Saved || e.InInbox,
		Repository: e.Repository,
		InInbox:    e.InInbox,
		Reason:     e.Reason,
		Cure:       cure(hook, e),
		Next:       nextStepOf(e),
		Delivery:   e.Delivery,
	}
	if hook.Kind == ledger.RepositoryHook {
		gap.Repository = hook.Name
	}
	return gap
}

// cure is the hookmend command that closes a gap, best first: GitHub's own bytes, then the saved payload.
func cure(hook HookRef, e reconciler.Entry) string {
	guid := text.Quote(e.GUID)
	switch nextStepOf(e) {
	case NextRedeliver:
		return hook.Suggest("reconcile", "--guid", guid, "--retry-now")
	case NextReplay:
		return hook.Suggest("replay", guid, "--to", "RECEIVER_URL")
	default:
		return hook.Suggest("dismiss", guid)
	}
}

// NextStep is the best way left to close a gap.
type NextStep string

// The next steps.
const (
	NextReplay    NextStep = "replay"    // GitHub has dropped it, and hookmend holds its payload
	NextRebuild   NextStep = "rebuild"   // GitHub never sent it, and its API shows enough
	NextRedeliver NextStep = "redeliver" // GitHub still has it
	NextNone      NextStep = "none"      // it is lost
	NextUnknown   NextStep = "unknown"   // a blind gap, in which nobody knows what failed
)

// NextSteps is every step, in the order to take them: what has expired is older than what GitHub still has.
var NextSteps = []NextStep{NextReplay, NextRebuild, NextRedeliver, NextNone, NextUnknown}

// Recovers reports whether the step brings the event back.
func (n NextStep) Recovers() bool { return n == NextReplay || n == NextRebuild || n == NextRedeliver }

// nextStepOf is for a delivery that is a gap.
func nextStepOf(e reconciler.Entry) NextStep {
	switch {
	case e.State != reconciler.Expired:
		return NextRedeliver
	case e.Saved, e.InInbox:
		return NextReplay
	}
	return NextNone
}

// nextStepOfFact is for a fact that is a gap.
func nextStepOfFact(obstacle ledger.Obstacle) NextStep {
	if obstacle != "" {
		return NextNone
	}
	return NextRebuild
}

// HookGaps is a hook's open gaps, grouped by their next step.
type HookGaps struct {
	Hook   HookRef
	Groups []GapGroup // in the order of NextSteps
}

// GapGroup is the gaps of a hook that have the same next step.
type GapGroup struct {
	Next   NextStep
	Count  int
	Oldest []Gap // a few of them
}

// GroupGaps groups the gaps of each hook. It counts them all, and lists at most so many of each group.
func (d *Directory) GroupGaps(ctx context.Context, l *ledger.Ledger, hooks []*HookOverview, listed int, now ledger.Time) ([]HookGaps, error) {
	chosen := d.selectionOf(l)
	grouped := make([]HookGaps, len(hooks))
	for i, h := range hooks {
		chosen.hooks = append(chosen.hooks, *h.hook)
		grouped[i].Hook = h.HookRef
		standing, err := health.Of(ctx, l, *h.hook, now, func(entry reconciler.Entry) {
			if entry.GapKind() != "" {
				grouped[i].add(deliveryGap(h.HookRef, entry), listed)
			}
		})
		if err != nil {
			return nil, err
		}
		for _, blind := range standing.Blind {
			grouped[i].add(blindGap(h.HookRef, blind), listed)
		}
	}
	places := chosen.hookIndexes()
	for f, err := range chosen.NamedFacts(ctx, 0, 0) {
		if err != nil {
			return nil, err
		}
		if f.Described.IsOpenGap() {
			ofHook := &grouped[places[f.HookID]]
			ofHook.add(unloggedGap(ofHook.Hook, f.Fact), listed)
		}
	}
	for _, ofHook := range grouped {
		slices.SortFunc(ofHook.Groups, func(a, b GapGroup) int { return slices.Index(NextSteps, a.Next) - slices.Index(NextSteps, b.Next) })
	}
	return grouped, nil
}

func (h *HookGaps) add(gap Gap, listed int) {
	i := slices.IndexFunc(h.Groups, func(g GapGroup) bool { return g.Next == gap.Next })
	if i < 0 {
		i = len(h.Groups)
		h.Groups = append(h.Groups, GapGroup{Next: gap.Next})
	}
	group := &h.Groups[i]
	group.Count++
	if len(group.Oldest) < listed {
		group.Oldest = append(group.Oldest, gap)
	}
}
