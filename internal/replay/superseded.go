package replay

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Withhold marks the Unsent items that are superseded, or may be. It goes by the ledger alone, and changes nothing there.
// With an empty choice, each hook's items are treated as its passes would.
func Withhold(ctx context.Context, l *ledger.Ledger, items []Item, choice subject.WhenSuperseded) error {
	var unsent []*Item
	for i := range items {
		if item := &items[i]; item.Outcome == Unsent && item.Gap == nil && subject.CanBeSuperseded(item.Delivery.Event, item.Delivery.Action) {
			unsent = append(unsent, item)
		}
	}
	for _, ofHook := range group.By(unsent, func(item *Item) int64 { return item.Hook.ID }) {
		for batch := range slices.Chunk(ofHook, ledger.BatchSize) {
			if err := withholdOfHook(ctx, l, batch, choice); err != nil {
				return err
			}
		}
	}
	willBeSent := map[string]bool{}
	for i := range slices.Backward(items) {
		item := &items[i]
		if item.Outcome == Superseded && item.Gap == nil && (willBeSent[item.LaterGUID] || item.LaterGUID == item.goesBefore) {
			item.Outcome, item.goesBefore, item.LaterGUID = Unsent, item.LaterGUID, ""
		}
		willBeSent[item.Delivery.GUID] = item.Outcome == Unsent
	}
	return nil
}

// NameLaterEvents gives a LaterGUID to the items that would be withheld if they were not forced.
func NameLaterEvents(ctx context.Context, l *ledger.Ledger, items []Item) error {
	judged := slices.Clone(items)
	err := Withhold(ctx, l, judged, subject.Auto)
	for i := range items {
		items[i].LaterGUID = judged[i].LaterGUID
	}
	return err
}

func withholdOfHook(ctx context.Context, l *ledger.Ledger, items []*Item, choice subject.WhenSuperseded) error {
	hook, now := items[0].Hook, ledger.Now()
	policy, err := ledger.PolicyOf(hook)
	if err != nil {
		return err
	}
	policy.Filter.Superseded = cmp.Or(choice, policy.Filter.Superseded)
	inboxSince, err := l.InboxSince(ctx, hook)
	if err != nil {
		return err
	}
	inboxTakesAll := choice == "" && inboxSince > 0
	var judged []ledger.Delivery
	for _, item := range items {
		d := item.Delivery
		if later := policy.WithheldFor(d); later != "" {
			item.Outcome, item.LaterGUID = Superseded, later
		} else if policy.Filter.Superseded.Withholds(d.Event, d.Action) && !inboxTakesAll {
			judged = append(judged, d)
		}
	}
	logs, err := l.LogsJudging(ctx, hook, now)
	if err != nil {
		return err
	}
	answers, err := l.JudgeStaleness(ctx, ledger.Inquiry{Logs: logs, Now: now, ChangesNothing: true}, judged)
	for _, item := range items {
		switch answer := answers[item.Delivery.GUID]; {
		case answer.Doubt != "":
			item.Outcome, item.Reason = InDoubt, answer.Doubt.Reason()
		case answer.Later.GUID != "":
			item.Outcome, item.LaterGUID = Superseded, answer.Later.GUID
		}
	}
	return err
}
