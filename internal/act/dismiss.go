package act

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// DismissRequest says what to give up on. Exactly one of IDs, AllGaps and Before must be set.
type DismissRequest struct {
	IDs     []string // GUIDs, and ids of blind gaps
	AllGaps bool
	Before  time.Time
	Scope   view.Scope
	Note    string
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

// CoversWholeLedger reports whether the request is about everything before a time, whether or not a pass has read it.
func (r DismissRequest) CoversWholeLedger() bool { return !r.Before.IsZero() && !r.Scope.Narrows() }

// owedItem is an unsettled delivery, a blind gap or an unlogged event.
type owedItem struct {
	id string // a GUID, or a blind gap's id
	// needsBefore is the earliest --before that covers it.
	needsBefore ledger.Time
	isGap       bool // or it would be, if it were not dismissed
	isDismissed bool
	// hasOwnMark is false for a dismissed item if only a dismissal for the whole ledger covers it.
	hasOwnMark bool

	// One of these three is set.
	deliveryID int64
	blind      *ledger.BlindGap
	fact       *ledger.Fact
}

type owedItems []owedItem

func (items owedItems) where(isWanted func(owedItem) bool) owedItems {
	return slices.DeleteFunc(slices.Clone(items), func(item owedItem) bool { return !isWanted(item) })
}

func (items owedItems) dismissal() (d ledger.Dismissal) {
	for _, item := range items {
		switch {
		case item.fact != nil:
			d.Facts = append(d.Facts, *item.fact)
		case item.blind != nil:
			d.BlindGaps = append(d.BlindGaps, *item.blind)
		default:
			d.Deliveries = append(d.Deliveries, item.deliveryID)
		}
	}
	return d
}

// Dismiss stops requests and alerts for deliveries, blind gaps and unlogged events. If any id is unknown, it changes nothing.
func Dismiss(ctx context.Context, l *ledger.Ledger, request DismissRequest, now ledger.Time) (Dismissed, error) {
	dismissal := ledger.Dismissal{Before: ledger.At(request.Before)}
	if err := request.Validate(); err != nil {
		return Dismissed{}, err
	}
	if !request.CoversWholeLedger() {
		// Dismissal.Before holds for every hook, so with a scope each item gets its own mark.
		items, err := request.choose(ctx, l, now, func(item owedItem) bool {
			// An id marks an event even if a dismissal for the whole ledger covers it, since that may be taken back.
			return !item.isDismissed || len(request.IDs) > 0 && !item.hasOwnMark && item.blind == nil
		})
		if err != nil {
			return Dismissed{}, err
		}
		dismissal = items.dismissal()
	}
	dismissal.Note = text.Clean(request.Note)
	if err := l.Dismiss(ctx, dismissal, now); err != nil {
		return Dismissed{}, err
	}
	return Dismissed{
		Deliveries:  len(dismissal.Deliveries),
		BlindGaps:   len(dismissal.BlindGaps),
		Unlogged:    len(dismissal.Facts),
		Before:      ledger.At(request.Before),
		TypedBefore: request.Before,
		Ledger:      l.String(),
		Scope:       request.Scope,
	}, nil
}

// Undismiss takes dismissals back. If any id is unknown, or would stay dismissed, it changes nothing.
func Undismiss(ctx context.Context, l *ledger.Ledger, request DismissRequest, now ledger.Time) (Undismissed, error) {
	if err := request.Validate(); err != nil {
		return Undismissed{}, err
	}
	// An id that is known and not dismissed is no error, so that the command can be repeated.
	known, err := request.choose(ctx, l, now, func(owedItem) bool { return true })
	if err != nil {
		return Undismissed{}, err
	}
	inForce, err := l.DismissedBefore(ctx)
	if err != nil {
		return Undismissed{}, err
	}
	items := known.where(func(item owedItem) bool { return item.isDismissed })
	covered := items.where(func(item owedItem) bool { return item.needsBefore <= inForce.Before })
	before := ledger.At(request.Before)
	switch {
	case len(request.IDs) > 0 && len(covered) > 0:
		return Undismissed{}, coveredError(covered[0].id, inForce.Before)
	case request.CoversWholeLedger() && before >= inForce.Before:
		return undismissWholeLedger(ctx, l, inForce.Before, items)
	case !request.Before.IsZero() && before <= inForce.Before:
		return Undismissed{}, coveredError("all of that", inForce.Before)
	}
	freed := items.where(func(item owedItem) bool { return item.needsBefore > inForce.Before }).dismissal()
	return countUndismissed(freed, inForce), l.Undismiss(ctx, freed)
}

// undismissWholeLedger takes back the one dismissal that is in force. Earlier ones, and those of single deliveries, were other decisions.
func undismissWholeLedger(ctx context.Context, l *ledger.Ledger, before ledger.Time, older owedItems) (Undismissed, error) {
	if err := l.Undismiss(ctx, ledger.Dismissal{Before: before}); err != nil {
		return Undismissed{}, err
	}
	earlier, err := l.DismissedBefore(ctx)
	freed := older.where(func(item owedItem) bool { return !item.hasOwnMark && item.needsBefore > earlier.Before })
	result := countUndismissed(freed.dismissal(), earlier)
	result.Before = before
	result.StillDismissed = len(older) - len(freed)
	return result, err
}

func countUndismissed(freed, inForce ledger.Dismissal) Undismissed {
	return Undismissed{Deliveries: len(freed.Deliveries), BlindGaps: len(freed.BlindGaps), Unlogged: len(freed.Facts), StillBefore: inForce.Before}
}

func coveredError(what string, before ledger.Time) error {
	typed := time.UnixMilli(int64(before)).UTC().Format(time.RFC3339Nano)
	return fmt.Errorf("%s is covered by a dismiss --before for the whole ledger, which can only be taken back whole; nothing was changed: "+
		"run dismiss --undo --before %s, without --receiver or --hook", what, typed)
}

// choose returns the eligible items that the request is about. It refuses an id that is neither among them nor a known GUID.
func (r DismissRequest) choose(ctx context.Context, l *ledger.Ledger, now ledger.Time, isEligible func(owedItem) bool) (items owedItems, err error) {
	chosen, err := r.Scope.Resolve(ctx, l)
	if err != nil {
		return nil, err
	}
	isNamed, isFound := map[string]bool{}, map[string]bool{}
	for _, id := range r.IDs {
		isNamed[id] = true
	}
	err = visitOwed(ctx, chosen, now, func(item owedItem) {
		isOlder := !r.Before.IsZero() && item.needsBefore <= ledger.At(r.Before)
		if (isNamed[item.id] || r.AllGaps && item.isGap || isOlder) && isEligible(item) {
			items = append(items, item)
			isFound[item.id] = true
		}
	})
	if err != nil {
		return nil, err
	}
	return items, chosen.CheckGUIDs(ctx, slices.DeleteFunc(slices.Clone(r.IDs), func(id string) bool { return isFound[id] }))
}

// visitOwed shows visit all that the chosen hooks are owed, dismissed or not.
func visitOwed(ctx context.Context, s view.Selection, now ledger.Time, visit func(owedItem)) error {
	standings, err := s.Ledger.SurveyHooks(ctx, s.Hooks, now, func(e ledger.Entry) {
		isDismissed := e.Summary() == ledger.StateDismissed
		visit(owedItem{
			id:          e.GUID,
			needsBefore: e.FirstAt + 1,
			isGap:       e.GapKind() != "" || isDismissed && (e.Gap != "" || e.ExpiresAt < e.DismissedAt),
			isDismissed: isDismissed,
			hasOwnMark:  e.DismissedAt > 0,
			deliveryID:  e.ID,
		})
	})
	if err != nil {
		return err
	}
	wholeLedger, err := s.Ledger.DismissedBefore(ctx)
	if err != nil {
		return err
	}
	for _, hook := range s.Hooks {
		stored, err := s.Ledger.BlindGaps(ctx, hook.ID)
		if err != nil {
			return err
		}
		isOpen := func(gap ledger.BlindGap) bool { return gap.IsOpen(wholeLedger.Before) }
		// The standing also has the open gaps that no pass has stored yet.
		for _, gap := range append(slices.DeleteFunc(stored, isOpen), standings[hook.ID].Blind...) {
			visit(owedItem{id: gap.ID(), needsBefore: gap.To, isGap: true, isDismissed: !isOpen(gap), hasOwnMark: gap.DismissedAt > 0, blind: &gap})
		}
	}
	return s.VisitFacts(ctx, 0, 0, func(f view.NamedFact) {
		if view.CanBeDismissed(f.Fact) {
			visit(owedItem{
				id:          f.GUID,
				needsBefore: f.At + 1,
				isGap:       f.Status == ledger.FactMissing,
				isDismissed: f.Described.Dismissed,
				hasOwnMark:  f.DismissedAt > 0,
				fact:        &f.Fact,
			})
		}
	})
}
