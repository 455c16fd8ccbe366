package view

import (
	"context"

	"github.com/hookmend/hookmend/ledger"
)

// mostUnloggedEvents bounds the memory of a post-mortem.
const mostUnloggedEvents = 5000

// UnloggedEvents is what the audit saw happen in the time of a post-mortem, and could find no delivery of.
// Count is the sum of the other numbers.
type UnloggedEvents struct {
	Count      int `json:"count"`
	Gaps       int `json:"gaps"`
	Rebuilt    int `json:"rebuilt"`
	Superseded int `json:"superseded"`
	Skipped    int `json:"skipped"` // left out by the filters, or outdated
	Dismissed  int `json:"dismissed"`
	// Events has the open gaps and then the others, each oldest first, as far as they fit.
	Events []UnloggedEvent `json:"events"`
}

// UnloggedEvent is one of UnloggedEvents.
type UnloggedEvent struct {
	Hook HookRef `json:"hook"`
	AuditedEvent
}

func (s Selection) unloggedEvents(ctx context.Context, query PostmortemQuery) (UnloggedEvents, error) {
	var (
		found       UnloggedEvents
		open, ended []UnloggedEvent
	)
	places := s.hookIndexes()
	for f, err := range s.NamedFacts(ctx, query.Since, query.Until) {
		if err != nil {
			return UnloggedEvents{}, err
		}
		if !isListed(f.Fact) || !query.wantsRepository(f.Repository) {
			continue
		}
		found.count(f.Described)
		group := &ended
		if f.Described.IsOpenGap() {
			group = &open
		}
		if len(*group) < mostUnloggedEvents {
			*group = append(*group, UnloggedEvent{Hook: RefOf(s.hooks[places[f.HookID]]), AuditedEvent: f.Described})
		}
	}
	found.Events = append(found.Events, open...)
	found.Events = append(found.Events, ended[:min(len(ended), mostUnloggedEvents-len(open))]...)
	return found, nil
}

func (u *UnloggedEvents) count(e AuditedEvent) {
	u.Count++
	switch {
	case e.Dismissed:
		u.Dismissed++
	case e.Status == ledger.FactMissing:
		u.Gaps++
	case e.Status == ledger.FactRebuilt:
		u.Rebuilt++
	case e.Status == ledger.FactSuperseded:
		u.Superseded++
	default:
		u.Skipped++
	}
}
