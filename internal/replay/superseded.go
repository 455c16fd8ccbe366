package replay

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Withhold marks the Unsent items that are superseded. It goes by the ledger alone, and in any doubt leaves an item to be sent.
func Withhold(ctx context.Context, l *ledger.Ledger, items []Item, choice WhenSuperseded) error {
	byHook := map[ledger.Source][]*Item{}
	for i := range items {
		item := &items[i]
		if item.Outcome == Unsent && item.Gap == nil && subject.CanBeSuperseded(item.Delivery.Event, item.Delivery.Action) {
			source := ledger.SourceOf(item.Hook.Kind, item.Hook.GitHubID)
			byHook[source] = append(byHook[source], item)
		}
	}
	for _, ofHook := range byHook {
		finder := staleFinder{ledger: l, hook: ofHook[0].Hook, items: ofHook}
		if err := finder.withhold(ctx, choice); err != nil {
			return err
		}
	}
	return nil
}

// staleFinder judges the items of one hook.
type staleFinder struct {
	ledger *ledger.Ledger
	hook   ledger.Hook
	items  []*Item // oldest first
}

func (f staleFinder) withhold(ctx context.Context, choice WhenSuperseded) error {
	policy, err := ledger.PolicyOf(f.hook)
	if err != nil || choice == SendSuperseded || choice == AsPassesDo && !policy.Filter.SkipSuperseded {
		return err
	}
	if err := f.markFoundByPasses(ctx); err != nil {
		return err
	}
	// Passes withhold nothing from a hook that now delivers to the inbox, which takes everything.
	inboxSince, err := f.ledger.InboxSince(ctx, f.hook)
	if err != nil || choice == AsPassesDo && inboxSince > 0 {
		return err
	}
	events, err := f.relatedEvents(ctx)
	if err != nil {
		return err
	}
	f.mark(subject.Superseded(events))
	return nil
}

func (f staleFinder) mark(laterOf map[string]string) {
	for _, item := range f.items {
		if later := laterOf[item.Delivery.GUID]; later != "" && item.Outcome == Unsent {
			item.Outcome = Superseded
			item.LaterGUID = later
		}
	}
}

// relatedEvents returns the items, and all that is known to bear on them.
func (f staleFinder) relatedEvents(ctx context.Context) ([]subject.Event, error) {
	entries, err := f.ledger.IndexEntries(ctx, f.guids())
	if err != nil {
		return nil, err
	}
	oldest := ledger.EarliestOfEachKind(entries)
	events, err := f.ledger.EventsAround(ctx, oldest)
	if err != nil {
		return nil, err
	}
	if err := f.markArrived(ctx, events); err != nil {
		return nil, err
	}
	doubts, err := f.possibleReopens(ctx, oldest)
	return append(events, doubts...), err
}

// markArrived leaves out what this replay would send.
func (f staleFinder) markArrived(ctx context.Context, events []subject.Event) error {
	if err := MarkArrived(ctx, f.ledger, f.hook, events); err != nil {
		return err
	}
	toSend := map[string]bool{}
	for _, item := range f.items {
		toSend[item.Delivery.GUID] = true
	}
	for i := range events {
		events[i].Arrived = events[i].Arrived && !toSend[events[i].GUID]
	}
	return nil
}

// MarkArrived says which events a hook's receiver has, by its settled deliveries, the inbox's receipts and the events that were rebuilt for it.
func MarkArrived(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, events []subject.Event) error {
	policy, err := ledger.PolicyOf(hook)
	if err != nil {
		return err
	}
	needsReceipt, err := l.ReceiptsApply(ctx, hook, ledger.Now(), policy.Window)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(events, ledger.BatchSize) {
		var guids []string
		for _, event := range batch {
			guids = append(guids, event.GUID)
		}
		arrived, err := l.Receipts(ctx, ledger.SourceOf(hook.Kind, hook.GitHubID), guids)
		if err != nil {
			return err
		}
		deliveries, err := l.HookDeliveries(ctx, hook.ID, guids)
		if err != nil {
			return err
		}
		for _, d := range deliveries {
			lacksReceipt := needsReceipt && d.SettledBy == ledger.ByLog
			if d.SettledAt > 0 && !lacksReceipt {
				arrived = append(arrived, d.GUID)
			}
		}
		facts, err := l.Facts(ctx, guids)
		if err != nil {
			return err
		}
		for _, f := range facts {
			if f.HookID == hook.ID && f.Status == ledger.FactRebuilt {
				arrived = append(arrived, f.GUID)
			}
		}
		for i := range batch {
			batch[i].Arrived = slices.Contains(arrived, batch[i].GUID)
		}
	}
	return nil
}

// possibleReopens stands in for a reopening that has arrived, and whose payload nobody has read.
// It may be of any of these pull requests, so an earlier close proves nothing.
func (f staleFinder) possibleReopens(ctx context.Context, oldest []subject.Facts) ([]subject.Event, error) {
	var reopens []subject.Event
	for _, facts := range oldest {
		if facts.Event == "pull_request" {
			reopen := subject.Facts{Subject: facts.Subject, Event: facts.Event, Action: "reopened"}
			reopens = append(reopens, subject.Event{Facts: reopen, Arrived: true})
		}
	}
	if len(reopens) == 0 {
		return nil, nil
	}
	unread, err := f.ledger.HasUnreadReopening(ctx, f.hook.ID, f.items[0].Delivery.FirstAt)
	if !unread {
		return nil, err
	}
	return reopens, nil
}

// markFoundByPasses reads the deliveries afresh, since a pass may have judged them after the plan was made.
func (f staleFinder) markFoundByPasses(ctx context.Context) error {
	for guids := range slices.Chunk(f.guids(), ledger.BatchSize) {
		deliveries, err := f.ledger.HookDeliveries(ctx, f.hook.ID, guids)
		if err != nil {
			return err
		}
		laterOf, err := f.ledger.LaterArrivals(ctx, deliveries)
		if err != nil {
			return err
		}
		f.mark(laterOf)
	}
	return nil
}

func (f staleFinder) guids() (guids []string) {
	for _, item := range f.items {
		guids = append(guids, item.Delivery.GUID)
	}
	return guids
}

// WhenSuperseded says what to do with an event after a later one about its subject has arrived.
type WhenSuperseded string

// The choices. The last two are the values of --superseded.
const (
	AsPassesDo     WhenSuperseded = ""
	SendSuperseded WhenSuperseded = "send"
	SkipSuperseded WhenSuperseded = "skip"
)

func (s *WhenSuperseded) String() string { return string(*s) }

// Type implements pflag.Value.
func (*WhenSuperseded) Type() string { return "send|skip" }

// Set implements pflag.Value.
func (s *WhenSuperseded) Set(value string) error {
	chosen := WhenSuperseded(strings.ToLower(strings.TrimSpace(value)))
	if chosen != SendSuperseded && chosen != SkipSuperseded {
		return errors.New("write send or skip")
	}
	*s = chosen
	return nil
}
