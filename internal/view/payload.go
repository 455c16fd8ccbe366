package view

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// ReadPayload returns an event's JSON, from the inbox or as a pass saved it. If hookmend has none, the error says where to find it.
func ReadPayload(ctx context.Context, l *ledger.Ledger, scope Scope, guid string, now ledger.Time) ([]byte, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return nil, err
	}
	payload, err := chosen.heldPayload(ctx, guid)
	if payload != nil || err != nil {
		return payload, err
	}
	explanation, err := Explain(ctx, l, scope, guid, now)
	if err != nil {
		return nil, err
	}
	if len(explanation.Audit) > 0 {
		return nil, fmt.Errorf("%s is an event that the audit saw, and hookmend holds no payload under that GUID: run explain without --payload", guid)
	}
	for _, story := range explanation.Deliveries {
		if story.ExpiresAt > now && len(story.Attempts) > 0 {
			return nil, fmt.Errorf("hookmend does not hold the payload of %s, but GitHub does until %s: %s",
				guid, story.ExpiresAt, story.Hook.howToFetch(story.Attempts[len(story.Attempts)-1].ID))
		}
	}
	return nil, fmt.Errorf("hookmend does not hold the payload of %s: it was never saved or has been pruned, and GitHub has most likely dropped it", guid)
}

// HeldPayload is ReadPayload, except that it returns nil and no error if hookmend has none.
func HeldPayload(ctx context.Context, l *ledger.Ledger, scope Scope, guid string) ([]byte, error) {
	chosen, err := scope.Resolve(ctx, l)
	if err != nil {
		return nil, err
	}
	return chosen.heldPayload(ctx, guid)
}

// heldPayload returns nil if there is none. The inbox comes first, since it has GitHub's own bytes.
func (s Selection) heldPayload(ctx context.Context, guid string) ([]byte, error) {
	copies, err := s.ledger.Copies(ctx, []string{guid})
	if err != nil {
		return nil, err
	}
	for _, hook := range s.hooks {
		if i := slices.IndexFunc(copies[guid], func(c ledger.Copy) bool { return c.CameBy(hook) }); i >= 0 {
			return s.readCopy(ctx, copies[guid][i])
		}
	}
	deliveries, err := s.FindDeliveries(ctx, []string{guid})
	if err != nil {
		return nil, err
	}
	for _, d := range deliveries {
		if d.Saved {
			payload, err := s.ledger.Payload(ctx, d.ID)
			return payload.Body, err
		}
	}
	isInScope := len(deliveries) > 0 || !s.scope.Narrows()
	if len(copies[guid]) == 0 || !isInScope {
		return nil, nil
	}
	return s.readCopy(ctx, copies[guid][0])
}

func (s Selection) readCopy(ctx context.Context, inboxCopy ledger.Copy) ([]byte, error) {
	payload, err := inboxCopy.Read(ctx, s.ledger, inboxCopy.Hook())
	return payload.Body, err
}

// howToFetch says how a person gets an attempt's payload from GitHub.
func (r HookRef) howToFetch(attemptID int64) string {
	if r.Kind == ledger.AppHook {
		return "see Advanced > Recent Deliveries in the App's settings" // gh cannot sign in as an App
	}
	owners := "repos"
	if r.Kind == ledger.OrganizationHook {
		owners = "orgs"
	}
	route := fmt.Sprintf("%s/%s/%s/hooks/%d/deliveries/%d", r.API, owners, r.Name, r.ID, attemptID)
	return "see Recent Deliveries in the hook's settings, or run gh api " + text.Quote(route) + " --jq .request.payload"
}
