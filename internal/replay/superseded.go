package replay

import (
	"cmp"
	"context"
	"slices"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/group"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Judge says which items of one replay are stale. It changes nothing in the ledger. One goroutine uses it at a time.
type Judge struct {
	Ledger *ledger.Ledger
	// Superseded is empty to treat each hook's items as its passes would.
	Superseded subject.WhenSuperseded
	// ClientOf fails if there is no credential for a hook. The judge then goes by what the last pass read, if that is recent.
	ClientOf func(context.Context, ledger.Hook) (*ghapi.Client, error)

	news []*news
}

// Withhold marks the Unsent items that are superseded, or may be.
func (j *Judge) Withhold(ctx context.Context, items []Item) error {
	return j.withhold(ctx, items, j.Superseded)
}

func (j *Judge) withhold(ctx context.Context, items []Item, choice subject.WhenSuperseded) error {
	var unsent []*Item
	for i := range items {
		if item := &items[i]; item.Outcome == Unsent && item.Gap == nil && subject.CanBeSuperseded(item.Delivery.Event, item.Delivery.Action) {
			unsent = append(unsent, item)
		}
	}
	for _, ofHook := range group.By(unsent, func(item *Item) int64 { return item.Hook.ID }) {
		for batch := range slices.Chunk(ofHook, ledger.BatchSize) {
			if err := j.withholdOfHook(ctx, batch, choice); err != nil {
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

// NameLaterEvents gives a LaterGUID, or the Reason for a doubt, to the items that would not go if they were not forced.
func (j *Judge) NameLaterEvents(ctx context.Context, items []Item) error {
	judged := slices.Clone(items)
	err := j.withhold(ctx, judged, subject.Auto)
	for i := range items {
		items[i].LaterGUID, items[i].Reason = judged[i].LaterGUID, judged[i].Reason
	}
	return err
}

func (j *Judge) withholdOfHook(ctx context.Context, items []*Item, choice subject.WhenSuperseded) error {
	hook := items[0].Hook
	policy, err := ledger.PolicyOf(hook)
	if err != nil {
		return err
	}
	policy.Filter.Superseded = cmp.Or(choice, policy.Filter.Superseded)
	inboxSince, err := j.Ledger.InboxSince(ctx, hook)
	if err != nil {
		return err
	}
	inboxTakesAll := choice == "" && inboxSince > 0
	var undecided []*Item
	for _, item := range items {
		d := item.Delivery
		if later := policy.WithheldFor(d); later != "" {
			item.Outcome, item.LaterGUID = Superseded, later
		} else if policy.Filter.Superseded.Withholds(d.Event, d.Action) && !inboxTakesAll {
			undecided = append(undecided, item)
		}
	}
	if len(undecided) == 0 {
		return nil
	}
	return j.compareWithArrivals(ctx, hook, undecided)
}

// compareWithArrivals judges a batch of one hook's items by the ledger, and by what has arrived since the last pass.
func (j *Judge) compareWithArrivals(ctx context.Context, hook ledger.Hook, items []*Item) (err error) {
	judged := make([]ledger.Delivery, len(items))
	for i, item := range items {
		judged[i] = item.Delivery
	}
	canUndoWork := slices.DeleteFunc(slices.Clone(judged), func(d ledger.Delivery) bool { return !subject.CanUndoWork(d.Event) })
	heard := &news{hook: hook}
	if len(canUndoWork) > 0 && hook.ID != 0 { // without an ID, only the inbox has heard of the hook
		if heard, err = j.newsOf(ctx, hook); err != nil {
			return err
		}
	}
	logs, err := j.Ledger.LogsJudging(ctx, heard.hook, ledger.Now())
	if err != nil {
		return err
	}
	arrivals, err := j.catchUp(ctx, heard, canUndoWork, slices.ContainsFunc(logs, func(log ledger.HookLog) bool { return log.NeedsReceipt }))
	if err != nil {
		return err
	}
	answers, err := j.Ledger.JudgeStaleness(ctx, ledger.Inquiry{Logs: logs, Now: ledger.Now(), Arrived: arrivals.marks, ChangesNothing: true}, judged)
	for _, item := range items {
		d := item.Delivery
		switch answer := answers[d.GUID]; {
		case answer.Doubt != "":
			item.Outcome, item.Reason = InDoubt, answer.Doubt.Reason()
		case arrivals.unproven[answer.Later.GUID]:
			item.Outcome, item.Reason = InDoubt, ledger.DoubtUnderWay.Reason()
		case answer.Later.GUID != "":
			item.Outcome, item.LaterGUID = Superseded, answer.Later.GUID
		case arrivals.unreadable[d.Thread()]:
			item.Outcome, item.Reason = InDoubt, ledger.DoubtUnreadable.Reason()
		case subject.CanUndoWork(d.Event) && heard.whyTooOld() != "":
			item.Outcome, item.Reason = InDoubt, heard.whyTooOld()
		}
	}
	return err
}
