package view

import (
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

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
