package act

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// factsToRebuild returns the facts that a request chooses, and its GUIDs that name something else.
// With AllGaps those are the open gaps, so what may have arrived in a blind gap is rebuilt only by name.
func factsToRebuild(ctx context.Context, s view.Selection, request ReplayRequest) (chosen []ledger.Fact, otherGUIDs []string, err error) {
	if request.AllGaps {
		for named, err := range s.NamedFacts(ctx, 0, 0) {
			if err != nil {
				return nil, nil, err
			}
			if named.Described.IsOpenGap() {
				chosen = append(chosen, named.Fact)
			}
		}
		return chosen, nil, nil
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
	for _, hook := range s.Hooks() {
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
