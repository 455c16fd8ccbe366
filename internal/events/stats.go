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

// groupOf returns the name of the group that an event is counted in.
func (g Grouping) groupOf(e ledger.Event) string {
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

// Amount is the number and size of some events. Share is their part of the total count, from 0 to 1.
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

func (a *Amount) add(e ledger.Event) {
	a.Count++
	a.Bytes += e.Size
}

func (a *Amount) setShare(total Amount) { a.Share = float64(a.Count) / float64(max(total.Count, 1)) }

// Stats implements Source. It reads bodies only where the filter needs them.
func (r Reader) Stats(ctx context.Context, filter Filter, by Grouping) (Stats, error) {
	c := &counter{filter: filter, stats: Stats{By: by, Groups: []Group{}}, groups: map[string]*Group{}}
	// Every repository is counted, whichever the filter names.
	s := &scan{reader: r, filter: filter, needsPayload: c.countEvent, visit: c.checkPayloads}
	err := s.readToNewest(ctx)
	return c.result(), err
}

// counter builds Stats during a scan.
type counter struct {
	filter Filter
	stats  Stats
	groups map[string]*Group
}

// countEvent counts an event, and reports whether its payload is needed to tell if it matches.
func (c *counter) countEvent(e ledger.Event) (needsPayload bool) {
	if e.ReceivedAt < c.filter.Since {
		return false
	}
	name := c.stats.By.groupOf(e)
	if c.groups[name] == nil {
		c.groups[name] = &Group{Name: name}
	}
	c.groups[name].add(e)
	c.stats.Total.add(e)

	if !c.filter.MayMatch(e) {
		return false
	}
	if c.filter.needsPayload() {
		return true
	}
	c.countMatch(e)
	return false
}

func (c *counter) checkPayloads(_ context.Context, load []ledger.Event) error {
	for _, e := range load {
		if c.filter.matchesPayload(e.Event, e.Payload()) {
			c.countMatch(e)
		}
	}
	return nil
}

func (c *counter) countMatch(e ledger.Event) {
	c.stats.Matched.add(e)
	c.groups[c.stats.By.groupOf(e)].Matched++
}

func (c *counter) result() Stats {
	stats := c.stats
	stats.Total.setShare(stats.Total)
	stats.Matched.setShare(stats.Total)
	for _, group := range c.groups {
		group.setShare(stats.Total)
		stats.Groups = append(stats.Groups, *group)
	}
	slices.SortFunc(stats.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name))
	})
	return stats
}
