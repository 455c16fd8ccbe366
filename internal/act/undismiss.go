package act

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Undismissed is the result of Undismiss. It counts what is pending or an open gap again.
type Undismissed struct {
	Deliveries int `json:"deliveries"`
	BlindGaps  int `json:"blind_gaps"`
	Unlogged   int `json:"unlogged,omitempty"`
	// Before is the time of the dismissal for the whole ledger that was taken back, and StillBefore that of one which still holds.
	Before      ledger.Time `json:"before"`
	StillBefore ledger.Time `json:"still_before"`
	// StillDismissed counts what is older than Before and was also dismissed in another way.
	StillDismissed int `json:"still_dismissed"`
}

// dismissedItem is a delivery, a blind gap or an unlogged event that is dismissed.
type dismissedItem struct {
	id string // a GUID, or a blind gap's id
	// needsBefore is the earliest --before that covers it.
	needsBefore ledger.Time
	isGap       bool
	// hasOwnMark is false if only a dismissal for the whole ledger covers it.
	hasOwnMark bool

	// One of these three is set.
	deliveryID int64
	blind      ledger.BlindGap
	fact       *ledger.Fact
}

// Undismiss takes dismissals back. If any id is unknown, or would stay dismissed, it changes nothing.
func Undismiss(ctx context.Context, l *ledger.Ledger, request DismissRequest, now ledger.Time) (Undismissed, error) {
	if err := request.Validate(); err != nil {
		return Undismissed{}, err
	}
	chosen, err := request.Scope.Resolve(ctx, l)
	if err != nil {
		return Undismissed{}, err
	}
	wholeLedger, err := l.DismissedBefore(ctx)
	if err != nil {
		return Undismissed{}, err
	}
	items, err := dismissedItems(ctx, chosen, wholeLedger.Before, now)
	if err != nil {
		return Undismissed{}, err
	}
	before := ledger.At(request.Before)
	isCovered := func(item dismissedItem) bool { return item.needsBefore <= wholeLedger.Before }
	switch {
	case len(request.IDs) > 0:
		items, err = namedItems(ctx, chosen, items, request.IDs)
		if err != nil {
			return Undismissed{}, err
		}
		if i := slices.IndexFunc(items, isCovered); i >= 0 {
			return Undismissed{}, coveredError(items[i].id, wholeLedger.Before)
		}
	case request.AllGaps:
		items = slices.DeleteFunc(items, func(item dismissedItem) bool { return !item.isGap || isCovered(item) })
	case before < wholeLedger.Before, before == wholeLedger.Before && request.Scope.Narrows():
		return Undismissed{}, coveredError("all of that", wholeLedger.Before)
	case request.Scope.Narrows():
		items = slices.DeleteFunc(items, func(item dismissedItem) bool { return item.needsBefore > before || isCovered(item) })
	default:
		items = slices.DeleteFunc(items, func(item dismissedItem) bool { return item.needsBefore > before })
		return undismissWholeLedger(ctx, l, wholeLedger.Before, items)
	}
	result := countItems(items)
	result.StillBefore = wholeLedger.Before
	return result, removeMarks(ctx, l, items)
}

func coveredError(what string, before ledger.Time) error {
	typed := time.UnixMilli(int64(before)).UTC().Format(time.RFC3339Nano)
	return fmt.Errorf("%s is covered by a dismiss --before for the whole ledger, which can only be taken back whole; nothing was changed: "+
		"run dismiss --undo --before %s, without --receiver or --hook", what, typed)
}

func dismissedItems(ctx context.Context, s view.Selection, wholeLedgerBefore, now ledger.Time) ([]dismissedItem, error) {
	var items []dismissedItem
	for _, hook := range s.Hooks() {
		_, err := health.Of(ctx, s.Ledger(), hook, now, func(entry reconciler.Entry) {
			if entry.State != reconciler.Dismissed {
				return
			}
			items = append(items, dismissedItem{
				id:          entry.GUID,
				needsBefore: entry.FirstAt + 1,
				isGap:       entry.Gap != "" || entry.ExpiresAt < entry.DismissedAt,
				hasOwnMark:  entry.DismissedAt > 0,
				deliveryID:  entry.ID,
			})
		})
		if err != nil {
			return nil, err
		}
		blindGaps, err := s.Ledger().BlindGaps(ctx, hook.ID)
		if err != nil {
			return nil, err
		}
		for _, gap := range blindGaps {
			if gap.DismissedAt > 0 || gap.To <= wholeLedgerBefore {
				items = append(items, dismissedItem{id: gap.ID(), needsBefore: gap.To, isGap: true, hasOwnMark: gap.DismissedAt > 0, blind: gap})
			}
		}
	}
	for f, err := range s.NamedFacts(ctx, 0, 0) {
		if err != nil {
			return nil, err
		}
		if f.Described.Dismissed {
			items = append(items, dismissedItem{
				id:          f.GUID,
				needsBefore: f.At + 1,
				isGap:       f.Status == ledger.FactMissing,
				hasOwnMark:  f.DismissedAt > 0,
				fact:        &f.Fact,
			})
		}
	}
	return items, nil
}

// namedItems keeps the items with these ids. An id that is known and not dismissed is no error, so that the command can be repeated.
func namedItems(ctx context.Context, s view.Selection, items []dismissedItem, ids []string) ([]dismissedItem, error) {
	guids := slices.Clone(ids) // what is left once the blind gaps are taken out
	for _, hook := range s.Hooks() {
		blindGaps, err := s.Ledger().BlindGaps(ctx, hook.ID)
		if err != nil {
			return nil, err
		}
		for _, gap := range blindGaps {
			guids = slices.DeleteFunc(guids, func(id string) bool { return id == gap.ID() })
		}
	}
	_, guids, err := s.SplitOffFacts(ctx, guids)
	if err != nil {
		return nil, err
	}
	if _, err := s.Deliveries(ctx, guids); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(items, func(item dismissedItem) bool { return !slices.Contains(ids, item.id) }), nil
}

func countItems(items []dismissedItem) Undismissed {
	var counts Undismissed
	for _, item := range items {
		switch {
		case item.deliveryID != 0:
			counts.Deliveries++
		case item.fact != nil:
			counts.Unlogged++
		default:
			counts.BlindGaps++
		}
	}
	return counts
}

func removeMarks(ctx context.Context, l *ledger.Ledger, items []dismissedItem) error {
	var marked ledger.Dismissal
	for _, item := range items {
		switch {
		case item.fact != nil:
			marked.Facts = append(marked.Facts, *item.fact)
		case item.deliveryID != 0:
			marked.Deliveries = append(marked.Deliveries, item.deliveryID)
		default:
			marked.BlindGaps = append(marked.BlindGaps, item.blind)
		}
	}
	return l.Undismiss(ctx, marked)
}

// undismissWholeLedger takes back the one dismissal that is in force. Earlier ones, and those of single deliveries, were other decisions.
func undismissWholeLedger(ctx context.Context, l *ledger.Ledger, before ledger.Time, older []dismissedItem) (Undismissed, error) {
	if err := l.Undismiss(ctx, ledger.Dismissal{Before: before}); err != nil {
		return Undismissed{}, err
	}
	earlier, err := l.DismissedBefore(ctx)
	if err != nil {
		return Undismissed{}, err
	}
	freed := slices.DeleteFunc(slices.Clone(older), func(item dismissedItem) bool { return item.hasOwnMark || item.needsBefore <= earlier.Before })
	result := countItems(freed)
	result.Before = before
	result.StillBefore = earlier.Before
	result.StillDismissed = len(older) - len(freed)
	return result, nil
}
