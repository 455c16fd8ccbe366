package reconciler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Digest sums up any number of deliveries in a bounded space.
type Digest struct {
	Count          int
	Saved          int // how many have their payload in the ledger
	Events         Tally
	Causes         Tally
	GUIDs          []string // the first few
	EarliestExpiry ledger.Time
}

func (d *Digest) add(e Entry) {
	one := Digest{
		Count: 1, Events: Tally{{e.Event, 1}}, Causes: Tally{{e.Cause, 1}}, GUIDs: []string{e.GUID}, EarliestExpiry: e.ExpiresAt,
	}
	if e.Saved {
		one.Saved = 1
	}
	d.Merge(one)
}

// Merge adds another digest to d.
func (d *Digest) Merge(other Digest) {
	const few = 5
	d.Count += other.Count
	d.Saved += other.Saved
	d.Events.merge(other.Events)
	d.Causes.merge(other.Causes)
	d.GUIDs = append(d.GUIDs, other.GUIDs[:min(len(other.GUIDs), few-len(d.GUIDs))]...)
	d.EarliestExpiry = ledger.Earliest(d.EarliestExpiry, other.EarliestExpiry)
}

// Tally counts by name. Past fifty names, the rest are counted as "other".
type Tally []Share

// Share is one name's count.
type Share struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

func (t *Tally) add(name string, count int) {
	const most = 50
	switch i := slices.IndexFunc(*t, func(s Share) bool { return s.Name == name }); {
	case name == "":
	case i >= 0:
		(*t)[i].Count += count
	case len(*t) < most || name == "other":
		*t = append(*t, Share{name, count})
	default:
		t.add("other", count)
	}
}

func (t *Tally) merge(other Tally) {
	for _, share := range other {
		t.add(share.Name, share.Count)
	}
}

// Sorted returns the shares, largest first.
func (t Tally) Sorted() []Share {
	sorted := append([]Share{}, t...)
	slices.SortFunc(sorted, func(a, b Share) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) })
	return sorted
}

// String lists the largest shares: "12 push, 3 issues".
func (t Tally) String() string {
	var parts []string
	for _, share := range t.Sorted() {
		parts = append(parts, fmt.Sprintf("%d %s", share.Count, share.Name))
	}
	return text.Some(parts, 5)
}
