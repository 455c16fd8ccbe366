package view

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// addUnlogged adds what the audit has named to the status of each hook. statuses is in the order of s.hooks.
func (s Selection) addUnlogged(ctx context.Context, statuses []HookStatus) error {
	places := s.hookIndexes()
	for f, err := range s.NamedFacts(ctx, 0, 0) {
		if err != nil {
			return err
		}
		if isListed(f.Fact) {
			statuses[places[f.HookID]].addFact(f)
		}
	}
	return nil
}

func (h *HookStatus) addFact(f NamedFact) {
	switch f.Described.state() {
	case StateGap:
		h.Gaps++
		gap := Amounts{Unlogged: 1}
		if nextStepOfFact(f.Obstacle).Recovers() {
			gap.Recoverable = 1
		}
		h.addAt(f.At, gap)
		if h.Unlogged <= listedGaps {
			h.OpenGaps = append(h.OpenGaps, unloggedGap(h.HookRef, f.Fact))
		}
	case StateRecovered:
		if f.ClosedAt >= h.timeline.from {
			h.addAt(f.At, Amounts{Recovered: 1})
		}
	case StateDismissed:
		h.Dismissed++
	default:
		h.Skipped++
	}
}

func (h *HookStatus) addAt(at ledger.Time, amounts Amounts) {
	h.Add(amounts)
	h.timeline.stepAt(at).Add(amounts)
}
