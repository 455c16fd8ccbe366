package view

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// usualReadingLag is how far behind the present a log may be read without that being worth a mention.
const usualReadingLag = 15 * time.Minute

// BlindSpot is a time in which a hook may have lost events that the ledger does not show.
type BlindSpot struct {
	Hook HookRef       `json:"hook"`
	Kind BlindSpotKind `json:"kind"`
	ledger.Range
}

// BlindSpotKind says why the ledger cannot tell what happened.
type BlindSpotKind string

// The kinds of blind spot.
const (
	BlindSpotDropped  BlindSpotKind = "blind"    // a blind gap, dismissed or not
	BlindSpotUnread   BlindSpotKind = "unread"   // no pass has read that part of the log
	BlindSpotPruned   BlindSpotKind = "pruned"   // the deliveries that settled are no longer in the ledger
	BlindSpotDisabled BlindSpotKind = "disabled" // GitHub sent and logged nothing
	BlindSpotGone     BlindSpotKind = "gone"
)

func blindSpotsOf(ctx context.Context, l *ledger.Ledger, hook ledger.Hook, query PostmortemQuery) ([]BlindSpot, error) {
	var spots []BlindSpot
	explained := hook.Reading.Ranges()
	add := func(kind BlindSpotKind, r ledger.Range) {
		explained = append(explained, r)
		r = ledger.Range{From: max(r.From, query.Since), To: min(r.To, query.Until)}
		if r.From < r.To {
			spots = append(spots, BlindSpot{Hook: RefOf(hook), Kind: kind, Range: r})
		}
	}
	add(BlindSpotPruned, ledger.Range{To: hook.PrunedBefore})
	gaps, err := l.BlindGaps(ctx, hook.ID)
	if err != nil {
		return nil, err
	}
	for _, gap := range gaps {
		add(BlindSpotDropped, gap.Range)
	}
	switch hook.Trouble {
	case ledger.Disabled:
		add(BlindSpotDisabled, ledger.Range{From: hook.TroubleSince, To: query.Until})
	case ledger.Gone:
		add(BlindSpotGone, ledger.Range{From: hook.GoneAt, To: query.Until})
	default:
	}

	// Coverage starts anew after a blind gap, so the oldest delivery shows how far back earlier passes read.
	oldest, err := sqldb.First[ledger.Time](sqldb.Of(l).Read(ctx),
		`SELECT first_at FROM hookmend_deliveries WHERE hook_id = ? AND settled_at > 0 ORDER BY settled_at LIMIT 1`, hook.ID)
	if err != nil {
		return nil, err
	}
	if len(gaps) > 0 && oldest > 0 {
		explained = append(explained, ledger.Range{From: oldest, To: hook.Reading.Accounted})
	}
	for _, unread := range rangesOutside(explained, ledger.Range{From: query.Since, To: query.Until}) {
		isUsualLag := unread.From > query.Since && unread.To == query.Until && unread.To.Sub(unread.From) <= usualReadingLag
		if !isUsualLag {
			add(BlindSpotUnread, unread)
		}
	}
	slices.SortStableFunc(spots, func(a, b BlindSpot) int { return cmp.Compare(a.From, b.From) })
	return spots, nil
}

// rangesOutside returns the parts of whole that none of the ranges covers.
func rangesOutside(ranges []ledger.Range, whole ledger.Range) (outside []ledger.Range) {
	slices.SortFunc(ranges, func(a, b ledger.Range) int { return cmp.Compare(a.From, b.From) })
	from := whole.From
	for _, r := range ranges {
		if r.From > from && from < whole.To {
			outside = append(outside, ledger.Range{From: from, To: min(r.From, whole.To)})
		}
		from = max(from, r.To)
	}
	if from < whole.To {
		outside = append(outside, ledger.Range{From: from, To: whole.To})
	}
	return outside
}
