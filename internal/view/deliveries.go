package view

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// DeliveryState is where a delivery stands, in an operator's words.
type DeliveryState string

// The states of a listed delivery.
const (
	StateDelivered DeliveryState = "delivered" // it arrived without hookmend's help
	StateRecovered DeliveryState = "recovered" // it arrived after hookmend asked for it again, replayed it or rebuilt it
	StatePending   DeliveryState = "pending"
	StateSkipped   DeliveryState = "skipped"
	StateDismissed DeliveryState = "dismissed"
	StateGap       DeliveryState = "gap"
)

var deliveryStates = []DeliveryState{StateDelivered, StateRecovered, StatePending, StateSkipped, StateDismissed, StateGap}

// ParseDeliveryState reads a state as a person types it.
func ParseDeliveryState(typed string) (DeliveryState, error) {
	state := DeliveryState(strings.ToLower(strings.TrimSpace(typed)))
	if state == "gaps" {
		return StateGap, nil
	}
	if !slices.Contains(deliveryStates, state) {
		return "", usage.Errorf("--state %.63q: write delivered, recovered, pending, skipped, dismissed or gap", text.Redact(typed))
	}
	return state, nil
}

// DeliveryQuery chooses deliveries. Each field that is set must match, and a list matches by any of its items.
type DeliveryQuery struct {
	Since, Until ledger.Time // of the first attempt, both included
	Repositories []string    // OWNER/NAME
	Events       []string    // EVENT or EVENT.ACTION
	Subject      subject.Subject
	Receivers    []string
	HookIDs      []int64 // GitHub's
	States       []DeliveryState
	OnlyFailed   bool // at first, whatever became of them
	GUID         string
	Next         NextStep // only the gaps with this next step
}

// ListedDelivery is one event for one hook. It comes from GitHub's log, or from the inbox if no pass has read it there,
// or from the audit if no delivery of it can be found.
type ListedDelivery struct {
	GUID       string          `json:"guid"`
	Time       ledger.Time     `json:"time"`
	Repository string          `json:"repository"`
	Event      string          `json:"event"`
	Action     string          `json:"action"`
	Subject    subject.Subject `json:"subject"`
	// SubjectKnown tells an event that has no subject from one whose payload has not been seen.
	SubjectKnown bool          `json:"subject_known"`
	State        DeliveryState `json:"state"`
	Reason       string        `json:"reason"`
	Cause        string        `json:"cause"` // what first went wrong, if anything did
	HookID       int64         `json:"hook_id,string"`
	Receiver     string        `json:"receiver"`
	// Unforwarded has the destinations that have not taken the inbox's copy.
	Unforwarded []Unforwarded `json:"unforwarded"`
	// Unlogged is set for what the audit found. Only that has a URL, of its page on GitHub.
	Unlogged bool   `json:"unlogged,omitempty"`
	URL      string `json:"url,omitempty"`

	// Next is set for a gap.
	Next NextStep `json:"-"`

	row         deliveryRow
	inboxSource ledger.Source // how the inbox knows the hook of a logged delivery
	expired     bool          // GitHub no longer has it
}

// Name is the event with its action.
func (d ListedDelivery) Name() string {
	return ledger.Delivery{Event: d.Event, Action: d.Action}.Name()
}

// LedgerHookID is the ledger's id of its hook, or zero for an event that only the inbox knows.
func (d ListedDelivery) LedgerHookID() int64 { return d.row.HookID }

// IsAtGitHub reports whether GitHub can still redeliver it.
func (d ListedDelivery) IsAtGitHub() bool { return d.inboxSource != "" && !d.Unlogged && !d.expired }

// IsSaved reports whether a pass has saved its payload.
func (d ListedDelivery) IsSaved() bool { return d.row.Saved }

// Unforwarded is a forward that is still unsent, or is a dead letter.
type Unforwarded struct {
	Destination string `json:"destination"`
	Dead        bool   `json:"dead"`
}

// DeliveryCursor is a place in the list. The zero cursor is its start.
type DeliveryCursor struct {
	Time      ledger.Time
	AttemptID int64  // orders the deliveries that share a second
	RowID     int64  // for an unlogged event, that of its hook
	GUID      string // only of an unlogged event
}

func (c DeliveryCursor) compare(other DeliveryCursor) int {
	return cmp.Or(
		cmp.Compare(c.Time, other.Time),
		cmp.Compare(c.AttemptID, other.AttemptID),
		cmp.Compare(c.RowID, other.RowID),
		cmp.Compare(c.GUID, other.GUID),
	)
}

// DeliveryPage is part of the list, newest first.
type DeliveryPage struct {
	Deliveries []ListedDelivery
	// More is set if older deliveries match. They come after Next.
	More bool
	Next DeliveryCursor
}

// DeliveryList answers one query. It holds no connection between pages.
type DeliveryList struct {
	ledger    *ledger.Ledger
	query     DeliveryQuery
	now       ledger.Time
	directory *Directory
	// chosenHooks are those that the query's receivers and hooks leave.
	chosenHooks []ledger.Hook
	sources     []deliverySource
	// listsFacts adds the unlogged events to what the sources give.
	listsFacts bool
}

// ListDeliveries prepares a query. It writes nothing.
func ListDeliveries(ctx context.Context, l *ledger.Ledger, query DeliveryQuery, now ledger.Time) (*DeliveryList, error) {
	directory, err := ReadDirectory(ctx, l)
	if err != nil {
		return nil, err
	}
	return directory.ListDeliveries(ctx, l, query, now)
}

// ListDeliveries prepares a query about the directory's hooks and the inbox.
func (d *Directory) ListDeliveries(ctx context.Context, l *ledger.Ledger, query DeliveryQuery, now ledger.Time) (list *DeliveryList, err error) {
	if query.Until > 0 && query.Until < query.Since {
		return nil, usage.Errorf("--until (%s) is before --since (%s)", query.Until, query.Since)
	}
	list = &DeliveryList{ledger: l, query: query, now: now, directory: d, chosenHooks: d.hooks, listsFacts: true}
	if list.choosesHooks() {
		list.chosenHooks = filterHooks(d.hooks, query.wantsHook)
	}
	if err := list.checkNames(ctx); err != nil {
		return nil, err
	}
	list.sources, err = list.findSources(ctx)
	return list, err
}

// checkNames refuses a receiver or hook that the ledger lacks, since an empty list would be false comfort.
func (list *DeliveryList) checkNames(ctx context.Context) error {
	for _, name := range list.query.Receivers {
		if !slices.ContainsFunc(list.directory.hooks, func(h ledger.Hook) bool { return h.Receiver == name }) {
			return usage.Errorf("--receiver: no hook in the ledger %s belongs to %.63q; hookmend status lists the receivers that have run", list.ledger, name)
		}
	}
	for _, id := range list.query.HookIDs {
		if _, isKnown := list.directory.HookOnGitHub(id); isKnown {
			continue
		}
		received, err := sqldb.First[int](sqldb.Of(list.ledger).Read(ctx),
			`SELECT 1 FROM hookmend_events WHERE source IN (?) LIMIT 1`, sourcesOfID(id))
		if err != nil {
			return err
		}
		if received == 0 {
			return unknownIDError(fmt.Sprint("hook ", id), list.ledger)
		}
	}
	return nil
}

// Page returns up to size deliveries that come after a cursor. size must be at least 1.
func (list *DeliveryList) Page(ctx context.Context, after DeliveryCursor, size int) (DeliveryPage, error) {
	// One more than the page shows whether there is another.
	var found []ListedDelivery
	for batchSize := min(size+1, sqldb.BatchSize); len(found) <= size; batchSize = sqldb.BatchSize {
		rows, err := list.readRows(ctx, after, batchSize)
		if err != nil {
			return DeliveryPage{}, err
		}
		described, err := list.describe(ctx, rows)
		if err != nil {
			return DeliveryPage{}, err
		}
		found = append(found, slices.DeleteFunc(described, list.leavesOut)...)
		if len(rows) < batchSize {
			break
		}
		after = rows[len(rows)-1].cursor()
	}
	if len(found) <= size {
		return DeliveryPage{Deliveries: found}, nil
	}
	return DeliveryPage{Deliveries: found[:size], More: true, Next: found[size-1].row.cursor()}, nil
}

// Pages yields the newest limit deliveries a page at a time, or all of them if limit is 0. It yields at least one page.
func (list *DeliveryList) Pages(ctx context.Context, limit int) iter.Seq2[DeliveryPage, error] {
	const largestPage = sqldb.BatchSize - 1 // so that one batch also shows whether there is more
	return func(yield func(DeliveryPage, error) bool) {
		var after DeliveryCursor
		for left := cmp.Or(limit, math.MaxInt); left > 0; {
			page, err := list.Page(ctx, after, min(left, largestPage))
			if !yield(page, err) || !page.More {
				return
			}
			after = page.Next
			left -= len(page.Deliveries)
		}
	}
}

func (list *DeliveryList) leavesOut(d ListedDelivery) bool {
	return !list.wantsState(d.State) || list.query.Next != "" && d.Next != list.query.Next
}

func (list *DeliveryList) wantsState(states ...DeliveryState) bool {
	if list.query.Next != "" && !slices.Contains(states, StateGap) {
		return false
	}
	isWanted := func(state DeliveryState) bool { return slices.Contains(list.query.States, state) }
	return len(list.query.States) == 0 || slices.ContainsFunc(states, isWanted)
}
