package events

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hookmend/hookmend/ledger"
)

// Grouping is what stats counts by.
type Grouping string

// The groupings.
const (
	ByEvent      Grouping = "event" // with its action
	ByRepository Grouping = "repository"
	BySender     Grouping = "sender"
)

// ParseGrouping reads a Grouping. Empty is ByEvent.
func ParseGrouping(value string) (Grouping, error) {
	switch value {
	case "", "event", "action":
		return ByEvent, nil
	case "repository", "repo":
		return ByRepository, nil
	case "sender":
		return BySender, nil
	}
	return "", errors.New("write event, repository or sender")
}

func (g Grouping) of(e ledger.Event) string {
	switch g {
	case ByRepository:
		return e.Repository
	case BySender:
		return e.Sender
	default:
		return ledger.Delivery{Event: e.Event, Action: e.Action}.Name()
	}
}

// Stats counts every visible event since Filter.Since, and those that the rest of the filter would match.
type Stats struct {
	By      Grouping `json:"by"`
	Total   Amount   `json:"total"`
	Matched Amount   `json:"matched"`
	Groups  []Group  `json:"groups"` // largest first
}

// Amount is some events. Share is their part of the total count, from 0 to 1.
type Amount struct {
	Count int     `json:"count"`
	Share float64 `json:"share"`
	Bytes int64   `json:"bytes"`
}

// Group is the events that share a name.
type Group struct {
	Name string `json:"name"`
	Amount
	Matched int `json:"matched"`
}

func (a *Amount) add(e ledger.Event) { a.Count, a.Bytes = a.Count+1, a.Bytes+e.Size }

func (a *Amount) shareOf(total Amount) { a.Share = float64(a.Count) / float64(max(total.Count, 1)) }

// Stats implements Source. It reads bodies only where the filter needs them.
func (r Reader) Stats(ctx context.Context, filter Filter, by Grouping) (Stats, error) {
	stats, groups := Stats{By: by, Groups: []Group{}}, map[string]*Group{}
	match := func(e ledger.Event) {
		stats.Matched.add(e)
		groups[by.of(e)].Matched++
	}
	after, err := r.start(ctx, filter, 0)
	if err != nil {
		return stats, err
	}
	err = r.scan(ctx, &after, func(e ledger.Event) bool {
		if e.ReceivedAt < filter.Since {
			return false
		} else if groups[by.of(e)] == nil {
			groups[by.of(e)] = &Group{Name: by.of(e)}
		}
		stats.Total.add(e)
		groups[by.of(e)].add(e)
		if filter.admits(e) && len(filter.Where) == 0 {
			match(e)
		}
		return filter.admits(e) && len(filter.Where) > 0
	}, func(e ledger.Event, payload []byte) error {
		if filter.holds(payload) {
			match(e)
		}
		return nil
	})
	for _, group := range groups {
		group.shareOf(stats.Total)
		stats.Groups = append(stats.Groups, *group)
	}
	slices.SortFunc(stats.Groups, func(a, b Group) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) })
	stats.Total.shareOf(stats.Total)
	stats.Matched.shareOf(stats.Total)
	return stats, err
}
