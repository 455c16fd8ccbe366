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
