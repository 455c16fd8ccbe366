package act

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/internal/view/health"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// DismissRequest says what to give up on. Exactly one of IDs, AllGaps and Before must be set.
type DismissRequest struct {
	IDs     []string // GUIDs, and ids of blind gaps
	AllGaps bool
	Before  time.Time
	Scope   view.Scope
	Note    string
}

// Dismissed is the result of Dismiss.
type Dismissed struct {
	Deliveries int         `json:"deliveries"`
	BlindGaps  int         `json:"blind_gaps"`
	Unlogged   int         `json:"unlogged,omitempty"`
	Before     ledger.Time `json:"before"`

	TypedBefore time.Time  `json:"-"` // in the zone that it was typed in
	Ledger      string     `json:"-"`
	Scope       view.Scope `json:"-"`
}

// toDismiss is a dismissal, with the audit's facts that it covers.
type toDismiss struct {
	ledger.Dismissal
	facts []ledger.Fact
}

// Validate needs no ledger, so a mistake can be reported before one is opened.
func (r DismissRequest) Validate() error {
	ways := 0
	for _, chosen := range []bool{len(r.IDs) > 0, r.AllGaps, !r.Before.IsZero()} {
		if chosen {
			ways++
		}
	}
	if ways != 1 {
		return usage.Errorf("say what to dismiss, in one way: IDs, --gaps or --before TIME")
	}
	return nil
}

// Dismiss stops requests and alerts for deliveries, blind gaps and unlogged events. If any id is unknown, it changes nothing.
func Dismiss(ctx context.Context, l *ledger.Ledger, request DismissRequest, now ledger.Time) (Dismissed, error) {
	if err := request.Validate(); err != nil {
		return Dismissed{}, err
	}
	chosen, err := request.Scope.Resolve(ctx, l)
	if err != nil {
		return Dismissed{}, err
	}
	var dismissal toDismiss
	switch {
	case request.AllGaps:
		dismissal, err = dismissalOfGaps(ctx, chosen, now)
	case len(request.IDs) > 0:
		dismissal, err = dismissalOfIDs(ctx, chosen, request.IDs, now)
	case request.Scope.Narrows():
		dismissal, err = dismissalOfOlder(ctx, chosen, ledger.At(request.Before), now)
	default:
		dismissal.Before = ledger.At(request.Before)
	}
	if err != nil {
		return Dismissed{}, err
	}
	dismissal.Note = text.Clean(request.Note)
	dismissal.Facts = dismissal.facts
	if err := l.Dismiss(ctx, dismissal.Dismissal, now); err != nil {
		return Dismissed{}, err
	}
	return Dismissed{
		Deliveries:  len(dismissal.Deliveries),
		BlindGaps:   len(dismissal.BlindGaps),
		Unlogged:    len(dismissal.facts),
		Before:      ledger.At(request.Before),
		TypedBefore: request.Before,
		Ledger:      l.String(),
		Scope:       request.Scope,
	}, nil
}

func dismissalOfGaps(ctx context.Context, s view.Selection, now ledger.Time) (toDismiss, error) {
	open, err := s.Gaps(ctx, now)
	if err != nil {
		return toDismiss{}, err
	}
	var dismissal toDismiss
	for _, gap := range open.Gaps {
		switch gap.Kind {
		case ledger.Blind:
			dismissal.BlindGaps = append(dismissal.BlindGaps, gap.Blind)
		case ledger.Unlogged:
			dismissal.facts = append(dismissal.facts, ledger.Fact{GUID: gap.GUID, HookID: gap.Delivery.HookID})
		default:
			dismissal.Deliveries = append(dismissal.Deliveries, gap.Delivery.ID)
		}
	}
	return dismissal, nil
}

func dismissalOfIDs(ctx context.Context, s view.Selection, ids []string, now ledger.Time) (toDismiss, error) {
	open, err := s.Gaps(ctx, now)
	if err != nil {
		return toDismiss{}, err
	}
	var dismissal toDismiss
	guids := slices.Clone(ids) // what is left once the blind gaps are taken out
	for _, gap := range open.Gaps {
		if gap.Kind == ledger.Blind && slices.Contains(ids, gap.ID) {
			dismissal.BlindGaps = append(dismissal.BlindGaps, gap.Blind)
			guids = slices.DeleteFunc(guids, func(id string) bool { return id == gap.ID })
		}
	}
	found, guids, err := s.SplitOffFacts(ctx, guids)
	if err != nil {
		return toDismiss{}, err
	}
	dismissal.facts = slices.DeleteFunc(found, func(f ledger.Fact) bool { return !view.CanBeDismissed(f) || f.DismissedAt > 0 })
	deliveries, err := s.Deliveries(ctx, guids)
	if err != nil {
		return toDismiss{}, err
	}
	for _, delivery := range deliveries {
		if delivery.SettledAt == 0 && delivery.DismissedAt == 0 {
			dismissal.Deliveries = append(dismissal.Deliveries, delivery.ID)
		}
	}
	return dismissal, nil
}

// dismissalOfOlder lists what the chosen hooks are known to owe from before a time.
// It cannot use Dismissal.Before, which holds for every hook in the ledger.
func dismissalOfOlder(ctx context.Context, s view.Selection, before, now ledger.Time) (toDismiss, error) {
	var dismissal toDismiss
	for _, hook := range s.Hooks() {
		standing, err := health.Of(ctx, s.Ledger(), hook, now, func(entry reconciler.Entry) {
			if entry.FirstAt < before && entry.State != reconciler.Dismissed {
				dismissal.Deliveries = append(dismissal.Deliveries, entry.ID)
			}
		})
		if err != nil {
			return toDismiss{}, err
		}
		for _, gap := range standing.Blind {
			if gap.To <= before {
				dismissal.BlindGaps = append(dismissal.BlindGaps, gap)
			}
		}
	}
	for f, err := range s.NamedFacts(ctx, 0, before) {
		if err != nil {
			return toDismiss{}, err
		}
		if f.At < before && view.CanBeDismissed(f.Fact) && !f.Described.Dismissed {
			dismissal.facts = append(dismissal.facts, f.Fact)
		}
	}
	return dismissal, nil
}
