package act

import (
	"context"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// resendWithheld queues a ref's withheld pushes and then its newest, all or none. The order in which they were received would end on a stale one.
func resendWithheld(ctx context.Context, l *ledger.Ledger, request ResendRequest) (Resent, error) {
	result := Resent{Destination: request.Destination, DryRun: request.DryRun, Superseded: []string{}}
	guids, err := withheldThenNewest(ctx, l, request.Destination, request.Withheld)
	if err != nil {
		return result, err
	}
	stored, err := l.StoredEvents(ctx, guids)
	if err != nil {
		return result, err
	}
	var chosen []ledger.Event
	for i, guid := range guids {
		event, isHeld, err := wholeEvent(ctx, l, stored, guid)
		switch isWanted := isHeld && request.Wants(event); {
		case err != nil:
			return result, err
		case isWanted:
			event.Body = nil
			chosen = append(chosen, event)
		case i == len(guids)-1:
			return result, fmt.Errorf("nothing was queued, since the newest push to %s is pruned or filtered out: push a new commit, and run this again", request.Withheld)
		case isHeld:
			result.Filtered++
		default:
			result.Pruned++
		}
	}
	if !request.DryRun {
		if err := l.ResendInOrder(ctx, request.Destination, request.Withheld, chosen); err != nil {
			return result, err
		}
	}
	for i, event := range chosen {
		result.addQueued(event)
		if i < len(chosen)-1 {
			result.Superseded = append(result.Superseded, event.GUID)
		}
	}
	return result, nil
}

func withheldThenNewest(ctx context.Context, l *ledger.Ledger, destination string, ref subject.Subject) (guids []string, err error) {
	events, err := l.StaleEvents(ctx, ledger.StaleQuery{Destinations: []string{destination}})
	if err != nil {
		return nil, err
	}
	stale := ledger.GroupStale(slices.DeleteFunc(events, func(e ledger.StaleEvent) bool { return e.Event != "push" || e.Subject.Key() != ref.Key() }))
	if len(stale) == 0 {
		return nil, fmt.Errorf("no push to %s is withheld from destination %s, so nothing was queued", ref, destination)
	}
	if err := l.CompareWithLaterPushes(ctx, stale); err != nil {
		return nil, err
	}
	for _, e := range stale[0].Events {
		guids = append(guids, e.GUID)
	}
	return append(guids, stale[0].Newest.GUID), nil
}

// wholeEvent reads the first copy of an event whose body is still in the inbox.
func wholeEvent(ctx context.Context, l *ledger.Ledger, stored []ledger.StoredEvent, guid string) (event ledger.Event, isHeld bool, err error) {
	i := slices.IndexFunc(stored, func(e ledger.StoredEvent) bool { return e.GUID == guid && !e.Pruned })
	if i < 0 {
		return event, false, nil
	}
	whole, err := l.WholeEvents(ctx, []int64{stored[i].ID})
	if len(whole) == 0 {
		return event, false, err
	}
	return whole[0], true, nil
}
