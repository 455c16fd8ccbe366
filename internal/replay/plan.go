package replay

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/ledger"
)

// Outcome is what became of a delivery.
type Outcome string

// The outcomes.
const (
	Replayed   Outcome = "replayed"
	Failed     Outcome = "failed"
	Unsent     Outcome = "unsent" // in a dry run, or after an early stop
	Unsaved    Outcome = "unsaved"
	Settled    Outcome = "settled" // before this replay, so it is not sent again
	Superseded Outcome = "superseded"
	InDoubt    Outcome = "in_doubt" // a later event may supersede it, and nobody has read that yet

	// Only an unlogged gap has these. An outdated one closes, and the other stays open.
	Outdated      Outcome = "outdated"
	Unrebuildable Outcome = "unrebuildable"
)

// Item is one delivery of a replay.
type Item struct {
	Hook     ledger.Hook
	Delivery ledger.Delivery // its ID is zero if no pass has read it
	Outcome  Outcome
	Result   httpsend.Result
	// LaterGUID is the event that supersedes it. It is also set for an item that is forced.
	LaterGUID string
	// goesBefore is the GUID of a later event that has arrived, and that this replay sends again afterwards. That one does not withhold it.
	goesBefore string
	// inboxCopy is set if the payload comes from the inbox.
	inboxCopy ledger.Copy

	// Gap is set for an unlogged gap. Sequence orders those that share a second, and Reason says why one was not rebuilt, or why an item is in doubt.
	Gap      Gap
	Sequence int64
	Reason   string
	// IsUnbuilt is set if it failed at GitHub, which says nothing about the receiver.
	IsUnbuilt bool
}

// IsOwed is false for an event that is only being passed on from the inbox. Sending that settles nothing.
func (item *Item) IsOwed() bool {
	return item.Gap != nil || item.Delivery.ID != 0 && item.Delivery.SettledAt == 0
}

func (item *Item) isFromInbox() bool { return item.inboxCopy.EventID != 0 }

// payload has a nil body if it has been pruned since the plan was made.
func (item *Item) payload(ctx context.Context, l *ledger.Ledger) (ledger.Payload, error) {
	if item.isFromInbox() {
		return item.inboxCopy.Read(ctx, l, item.Hook)
	}
	return l.Payload(ctx, item.Delivery.ID)
}

func compareAge(a, b ledger.Delivery) int {
	return cmp.Or(cmp.Compare(a.FirstAt, b.FirstAt), cmp.Compare(a.FirstID, b.FirstID))
}

// Plan orders deliveries for sending, oldest first, and marks those that cannot or need not go.
func Plan(hooks []ledger.Hook, deliveries []ledger.Delivery) (items []Item) {
	slices.SortFunc(deliveries, compareAge)
	for _, d := range slices.Compact(deliveries) {
		i := slices.IndexFunc(hooks, func(h ledger.Hook) bool { return h.ID == d.HookID })
		switch {
		case i < 0:
		case d.SettledAt > 0:
			items = append(items, Item{Hook: hooks[i], Delivery: d, Outcome: Settled})
		case !d.Saved:
			items = append(items, Item{Hook: hooks[i], Delivery: d, Outcome: Unsaved})
		default:
			items = append(items, Item{Hook: hooks[i], Delivery: d, Outcome: Unsent})
		}
	}
	return items
}

// UseInbox takes from the inbox the payloads that are not saved. copies has the inbox's copies by GUID.
func UseInbox(items []Item, copies map[string][]ledger.Copy) []Item {
	for i := range items {
		item := &items[i]
		inboxCopy, found := ledger.BestCopy(item.Hook, copies[item.Delivery.GUID])
		if found && item.Outcome == Unsaved {
			item.Outcome = Unsent
			item.inboxCopy = inboxCopy
		}
	}
	return items
}

// PassOn adds the events that the inbox holds and that are owed to no hook: reaching the inbox has settled them, or will.
// Unless anyHook is set, they must have come by one of the hooks.
func PassOn(items []Item, copies map[string][]ledger.Copy, hooks []ledger.Hook, anyHook bool) []Item {
	// An event goes once. That a replay has settled it also keeps a repeated command from sending it again.
	taken := map[string]bool{}
	for _, item := range items {
		if item.Outcome == Unsent || item.Delivery.SettledBy == ledger.ByReplay {
			taken[item.Delivery.GUID] = true
		}
	}
	for guid, ofEvent := range copies {
		if !taken[guid] {
			items = passOneOn(items, ofEvent, hooks, anyHook)
		}
	}
	Sort(items)
	return items
}

// Sort puts items in the order in which they happened.
func Sort(items []Item) {
	slices.SortStableFunc(items, func(a, b Item) int {
		return cmp.Or(compareAge(a.Delivery, b.Delivery), cmp.Compare(a.inboxCopy.EventID, b.inboxCopy.EventID), cmp.Compare(a.Sequence, b.Sequence))
	})
}

// passOneOn plans the first of an event's copies that may go.
func passOneOn(items []Item, copies []ledger.Copy, hooks []ledger.Hook, anyHook bool) []Item {
	for _, inboxCopy := range copies {
		read := slices.IndexFunc(items, func(item Item) bool { return item.Delivery.GUID == inboxCopy.GUID && inboxCopy.CameBy(item.Hook) })
		if read >= 0 {
			items[read].Outcome = Unsent
			items[read].inboxCopy = inboxCopy
			return items
		}
		hook := inboxCopy.Hook()
		if known := slices.IndexFunc(hooks, inboxCopy.CameBy); known >= 0 {
			hook = hooks[known]
		} else if !anyHook {
			continue
		}
		unread := ledger.Delivery{GUID: inboxCopy.GUID, Event: inboxCopy.Event, Action: inboxCopy.Action, FirstAt: inboxCopy.ReceivedAt}
		return append(items, Item{Hook: hook, Delivery: unread, Outcome: Unsent, inboxCopy: inboxCopy})
	}
	return items
}
