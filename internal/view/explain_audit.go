package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// AuditStory is what the audit knows of a GUID on one hook.
type AuditStory struct {
	Hook HookRef `json:"hook"`
	AuditedEvent
	// OtherGUID is its delivery, or the later event that superseded it.
	OtherGUID string         `json:"other_guid,omitempty"`
	OpenedAt  ledger.Time    `json:"opened_at"`
	ClosedAt  ledger.Time    `json:"closed_at"`
	Gap       ledger.GapKind `json:"gap"`

	Cure string `json:"-"` // the command that ends it, if it is a gap or uncertain
}

func (s Selection) auditStories(ctx context.Context, guid string) ([]AuditStory, error) {
	found, err := s.factsWithGUIDs(ctx, []string{guid})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	wholeLedger, err := s.ledger.DismissedBefore(ctx)
	if err != nil {
		return nil, err
	}
	places := s.hookIndexes()
	slices.SortFunc(found, func(a, b ledger.Fact) int { return cmp.Compare(places[a.HookID], places[b.HookID]) })
	stories := make([]AuditStory, len(found))
	for i, f := range found {
		hook := s.RefOf(s.hooks[places[f.HookID]])
		stories[i] = AuditStory{
			Hook:         hook,
			AuditedEvent: AuditedEventOf(f, wholeLedger),
			OtherGUID:    f.OtherGUID,
			OpenedAt:     f.OpenedAt,
			ClosedAt:     f.ClosedAt,
			Cure:         cureOfFact(hook, f),
		}
		if stories[i].IsOpenGap() {
			stories[i].Gap = ledger.Unlogged
		}
	}
	return stories, nil
}
