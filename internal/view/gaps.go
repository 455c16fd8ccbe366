package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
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
	return chosen.WithoutForgotten().Gaps(ctx, now)
}

// Gaps lists the open gaps of the chosen hooks, oldest first for each hook and kind.
func (s Selection) Gaps(ctx context.Context, now ledger.Time) (Gaps, error) {
	gaps, _, err := s.surveyGaps(ctx, now, func(Item) bool { return true })
	if err != nil {
		return Gaps{}, err
	}
	err = s.VisitFacts(ctx, 0, 0, func(f NamedFact) {
		if f.Status == ledger.FactUncertain && !f.Described.Dismissed {
			putUnderBlindGap(gaps[f.HookID], f.Described)
		}
	})
	found := Gaps{Gaps: []Gap{}}
	for _, hook := range s.Hooks {
		found.Gaps = append(found.Gaps, gaps[hook.ID]...)
	}
	return found, err
}

func putUnderBlindGap(gaps []Gap, uncertain AuditedEvent) {
	for i := range gaps {
		if gap := &gaps[i]; gap.Kind == ledger.Blind && gap.Time <= uncertain.Time && uncertain.Time <= gap.Until {
			gap.Uncertain = append(gap.Uncertain, uncertain)
			return
		}
	}
}

// surveyGaps is survey for a caller that lists gaps. visit sees every item, and says whether there is room to list it if it is a gap.
// The gaps are by the ledger's id of their hook: its deliveries, then all of its blind gaps, and then its unlogged events.
func (s Selection) surveyGaps(ctx context.Context, now ledger.Time, visit func(Item) bool) (map[int64][]Gap, map[int64]*ledger.Standing, error) {
	gaps, unlogged := map[int64][]Gap{}, map[int64][]Gap{}
	standings, err := s.survey(ctx, now, func(it Item) {
		switch hasRoom, id := visit(it), it.Row.HookID; {
		case !hasRoom || it.State != ledger.StateGap:
		case it.Unlogged:
			unlogged[id] = append(unlogged[id], it.gap(s.RefOf(*it.hook)))
		default:
			gaps[id] = append(gaps[id], it.gap(s.RefOf(*it.hook)))
		}
	})
	if err != nil {
		return nil, nil, err
	}
	for _, hook := range s.Hooks {
		if err := s.nameFromPayloads(ctx, hook, gaps[hook.ID]); err != nil {
			return nil, nil, err
		}
		for _, blind := range standings[hook.ID].Blind {
			gaps[hook.ID] = append(gaps[hook.ID], blindGap(s.RefOf(hook), blind))
		}
		gaps[hook.ID] = append(gaps[hook.ID], unlogged[hook.ID]...)
	}
	return gaps, standings, nil
}

// nameFromPayloads gives the gaps of a shared hook the repositories that their saved payloads name.
func (s Selection) nameFromPayloads(ctx context.Context, hook ledger.Hook, gaps []Gap) error {
	for i, gap := range gaps {
		if gap.Delivery.Saved && hook.IsShared() {
			name, err := s.Ledger.PayloadRepository(ctx, gap.Delivery.ID)
			if err != nil {
				return err
			}
			gaps[i].Repository = cmp.Or(name, gap.Repository)
		}
	}
	return nil
}

// gap describes an item that is an open gap.
func (it Item) gap(hook HookRef) Gap {
	gap := Gap{
		ID:         it.GUID,
		Kind:       it.gapKind,
		Hook:       hook,
		GUID:       it.GUID,
		Time:       it.Time,
		Repository: it.Repository,
		Event:      it.Event,
		Action:     it.Action,
		Saved:      it.Row.Saved || it.inInbox,
		Reason:     it.Reason,
		Cure:       it.Next.cure(hook, it.GUID),
		Subject:    it.Subject,
		URL:        it.URL,
		Next:       it.Next,
		Delivery:   it.Row.Delivery,
		InInbox:    it.inInbox,
	}
	if it.Unlogged {
		gap.Obstacle = it.Row.Fact.Obstacle
	}
	return gap
}

func blindGap(hook HookRef, blind ledger.BlindGap) Gap {
	return Gap{
		ID:     blind.ID(),
		Kind:   ledger.Blind,
		Hook:   hook,
		Time:   blind.From,
		Until:  blind.To,
		Reason: "no pass read " + text.Span(blind.To.Sub(blind.From)) + " of the log before GitHub dropped it",
		Cure:   NextUnknown.cure(hook, blind.ID()),
		Next:   NextUnknown,
		Blind:  blind,
	}
}

// cure is the hookmend command that takes the step for the gap with this id.
func (n NextStep) cure(hook HookRef, id string) string {
	id = text.Quote(id)
	switch n {
	case NextRedeliver:
		return hook.Suggest("reconcile", "--guid", id, "--retry-now")
	case NextReplay:
		return hook.Suggest("replay", id, "--to", "RECEIVER_URL")
	case NextRebuild:
		return hook.Suggest("replay", id, "--rebuilt", "--to", "RECEIVER_URL")
	default:
		return hook.Suggest("dismiss", id)
	}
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

// GroupGaps groups the gaps of each of these hooks. It counts them all, and lists at most so many of each group.
func (s Selection) GroupGaps(ctx context.Context, hooks []*Hook, listed int, now ledger.Time) ([]HookGaps, error) {
	s = s.only(hooks)
	type groupKey struct {
		hookID int64
		next   NextStep
	}
	counts := map[groupKey]int{}
	gaps, standings, err := s.surveyGaps(ctx, now, func(it Item) bool {
		key := groupKey{hookID: it.Row.HookID, next: it.Next}
		counts[key]++
		return counts[key] <= listed
	})
	if err != nil {
		return nil, err
	}
	grouped := make([]HookGaps, len(s.Hooks))
	for i, hook := range s.Hooks {
		grouped[i].Hook = s.RefOf(hook)
		counts[groupKey{hookID: hook.ID, next: NextUnknown}] = len(standings[hook.ID].Blind)
		for _, next := range NextSteps {
			oldest := slices.DeleteFunc(slices.Clone(gaps[hook.ID]), func(gap Gap) bool { return gap.Next != next })
			if count := counts[groupKey{hookID: hook.ID, next: next}]; count > 0 {
				grouped[i].Groups = append(grouped[i].Groups, GapGroup{Next: next, Count: count, Oldest: oldest[:min(len(oldest), listed)]})
			}
		}
	}
	return grouped, nil
}
