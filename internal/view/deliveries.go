package view

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

const (
	// rowsAtOnce bounds the memory of a list.
	rowsAtOnce = 500
	// mostChecked bounds the rows that Unsearchable reads, so that it costs the same on a ledger of any size.
	mostChecked = 2000
)

// ParseStates reads states as a person types them.
func ParseStates(values []string) (states []ledger.State, err error) {
	for _, typed := range values {
		state := ledger.State(strings.ToLower(strings.TrimSpace(typed)))
		if state == "gaps" {
			state = ledger.StateGap
		}
		if !slices.Contains(ledger.AllStates(), state) {
			return nil, usage.Errorf("--state %.63q: write delivered, recovered, pending, skipped, dismissed or gap", text.Redact(typed))
		}
		states = append(states, state)
	}
	return states, nil
}

// DeliveryQuery chooses deliveries. Each field that is set must match, and a list matches by any of its items.
type DeliveryQuery struct {
	Since, Until ledger.Time // of the first attempt, both included
	Repositories []string    // OWNER/NAME
	Events       []string    // EVENT or EVENT.ACTION
	Subject      subject.Subject
	Receivers    []string
	HookIDs      []int64 // GitHub's
	States       []ledger.State
	OnlyFailed   bool // at first, whatever became of them
	GUID         string
	Next         NextStep // only the gaps with this next step
}

// WantsHook reports whether the query takes in a hook.
func (q DeliveryQuery) WantsHook(h *ledger.Hook) bool {
	return (len(q.Receivers) == 0 || slices.Contains(q.Receivers, h.Receiver)) && (len(q.HookIDs) == 0 || slices.Contains(q.HookIDs, h.GitHubID))
}

func (q DeliveryQuery) wantsState(state ledger.State) bool {
	return (len(q.States) == 0 || slices.Contains(q.States, state)) && (q.Next == "" || state == ledger.StateGap)
}

// DeliveryPage is part of the list, newest first.
type DeliveryPage struct {
	Deliveries []Item
	// More is set if older deliveries match. They come after Next.
	More bool
	Next ledger.Cursor
}

// DeliveryList answers one query. It holds no connection between pages.
type DeliveryList struct {
	all   Selection
	query ledger.ListQuery
	next  NextStep // which the ledger does not store
	rows  *ledger.List
}

// ListDeliveries prepares a query. It writes nothing.
func ListDeliveries(ctx context.Context, l *ledger.Ledger, query DeliveryQuery, now ledger.Time) (*DeliveryList, error) {
	all, err := SelectAll(ctx, l)
	if err != nil {
		return nil, err
	}
	return all.ListDeliveries(ctx, query, now)
}

// ListDeliveries prepares a query about the inbox and the hooks. The selection must be that of every hook.
func (s Selection) ListDeliveries(ctx context.Context, query DeliveryQuery, now ledger.Time) (*DeliveryList, error) {
	if err := s.check(ctx, query); err != nil {
		return nil, err
	}
	stored := ledger.ListQuery{
		Since:        query.Since,
		Until:        query.Until,
		States:       slices.DeleteFunc(ledger.AllStates(), func(state ledger.State) bool { return !query.wantsState(state) }),
		Now:          now,
		Receivers:    query.Receivers,
		HookIDs:      query.HookIDs,
		Hooks:        s.hooksThat(query.WantsHook),
		GUID:         query.GUID,
		Repositories: query.Repositories,
		Events:       query.Events,
		Subject:      query.Subject,
		OnlyFailed:   query.OnlyFailed,
	}
	for _, state := range stored.States {
		stored.FactStatuses = append(stored.FactStatuses, factStatusesOf[state]...)
	}
	return DeliveryList{all: s, next: query.Next}.with(ctx, stored)
}

// with returns a list that is like this one, but answers another query.
func (list DeliveryList) with(ctx context.Context, query ledger.ListQuery) (_ *DeliveryList, err error) {
	list.query = query
	list.rows, err = list.all.Ledger.List(ctx, query)
	return &list, err
}

// check refuses a receiver or hook that the ledger lacks, since an empty list would be false comfort.
func (s Selection) check(ctx context.Context, query DeliveryQuery) error {
	if query.Until > 0 && query.Until < query.Since {
		return usage.Errorf("--until (%s) is before --since (%s)", query.Until, query.Since)
	}
	for _, name := range query.Receivers {
		if !slices.ContainsFunc(s.Hooks, func(h ledger.Hook) bool { return h.Receiver == name }) {
			return usage.Errorf("--receiver: no hook in the ledger %s belongs to %s; hookmend status lists the receivers that have run", s.Ledger, text.Typed(name))
		}
	}
	for _, id := range query.HookIDs {
		if s.HasOnGitHub(id) {
			continue
		}
		if received, err := s.Ledger.HasReceivedFrom(ctx, id); err != nil || !received {
			return cmp.Or[error](err, UnknownIDError{ID: fmt.Sprint("hook ", id), ledger: s.Ledger})
		}
	}
	return nil
}

// Page returns up to size deliveries that come after a cursor. size must be at least 1.
func (list *DeliveryList) Page(ctx context.Context, after ledger.Cursor, size int) (DeliveryPage, error) {
	// One more than the page shows whether there is another.
	var found []Item
	for batchSize := min(size+1, rowsAtOnce); len(found) <= size; batchSize = rowsAtOnce {
		rows, err := list.rows.Rows(ctx, after, batchSize)
		if err != nil {
			return DeliveryPage{}, err
		}
		items, err := list.all.describe(ctx, rows, list.query.Now)
		if err != nil {
			return DeliveryPage{}, err
		}
		found = append(found, slices.DeleteFunc(items, list.leavesOut)...)
		if len(rows) < batchSize {
			break
		}
		after = rows[len(rows)-1].Cursor()
	}
	page := DeliveryPage{Deliveries: found}
	if len(found) > size {
		page = DeliveryPage{Deliveries: found[:size], More: true, Next: found[size-1].Row.Cursor()}
	}
	return page, addUnforwarded(ctx, list.all.Ledger, page.Deliveries)
}

// leavesOut applies what the ledger cannot: a gap's next step, and whether a fact is dismissed.
func (list *DeliveryList) leavesOut(it Item) bool {
	return !slices.Contains(list.query.States, it.State) || list.next != "" && it.Next != list.next
}

// Pages yields the newest limit deliveries a page at a time, or all of them if limit is 0. It yields at least one page.
func (list *DeliveryList) Pages(ctx context.Context, limit int) iter.Seq2[DeliveryPage, error] {
	const largestPage = rowsAtOnce - 1 // so that one batch also shows whether there is more
	return func(yield func(DeliveryPage, error) bool) {
		var after ledger.Cursor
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

// Unsearchable is what a query could not look at, because the ledger does not know enough.
type Unsearchable struct {
	// NoSubject counts the deliveries in range that could be about the query's subject, and have no known subject.
	NoSubject int
	// Partial is set if only the newest deliveries were counted.
	Partial bool
	// UnnamedRepositories counts those that could be one of the query's repositories.
	UnnamedRepositories int
}

// Unsearchable says what may be missing from the list.
func (list *DeliveryList) Unsearchable(ctx context.Context) (found Unsearchable, err error) {
	unnamed, err := list.unnamedRepositories(ctx)
	if len(list.query.Repositories) > 0 {
		found.UnnamedRepositories = len(unnamed)
	}
	if err != nil || list.query.Subject == "" {
		return found, err
	}
	candidates, err := list.candidates(ctx, unnamed)
	if err != nil {
		return found, err
	}
	found.NoSubject, found.Partial, err = candidates.rows.CountUnindexed(ctx, mostChecked)
	return found, err
}

// unnamedRepositories returns the ids of the repositories that the query might match, if their names were known.
func (list *DeliveryList) unnamedRepositories(ctx context.Context) ([]int64, error) {
	q := list.query
	if len(q.Repositories) == 0 && q.Subject == "" || !slices.ContainsFunc(q.Hooks, (*ledger.Hook).IsShared) {
		return nil, nil
	}
	return list.all.Ledger.UnnamedRepositories(ctx)
}

// candidates lists the deliveries that could be about the query's subject, going by their repository and event.
func (list *DeliveryList) candidates(ctx context.Context, unnamed []int64) (*DeliveryList, error) {
	q := list.query
	kind, _ := q.Subject.Split()
	q.Kinds = kind.Events()
	q.Repositories = []string{q.Subject.Repository()}
	q.RepositoryIDs = unnamed
	q.Subject = ""
	q.FactStatuses = nil // their subjects are known
	return list.with(ctx, q)
}
