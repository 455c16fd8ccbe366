package reconciler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// Digest sums up any number of deliveries in a bounded space.
type Digest struct {
	Count          int
	Saved          int // how many have their payload in the ledger
	Events         Tally
	Causes         Tally
	Repositories   Tally    // as Entry names them
	GUIDs          []string // the first few
	EarliestExpiry ledger.Time
}

func (d *Digest) add(e Entry) {
	one := Digest{
		Count:          1,
		Events:         Tally{{Name: e.Event, Count: 1}},
		Causes:         Tally{{Name: e.Cause, Count: 1}},
		GUIDs:          []string{e.GUID},
		EarliestExpiry: e.ExpiresAt,
	}
	if e.Destination != "" {
		one.EarliestExpiry = 0 // the inbox keeps it
	}
	one.Repositories.add(e.Repository, 1)
	if e.Saved || e.InInbox {
		one.Saved = 1
	}
	d.Merge(one)
}

// Merge adds another digest to d.
func (d *Digest) Merge(other Digest) {
	const mostGUIDs = 5
	d.Count += other.Count
	d.Saved += other.Saved
	d.Events.merge(other.Events)
	d.Causes.merge(other.Causes)
	d.Repositories.merge(other.Repositories)
	fitting := min(len(other.GUIDs), mostGUIDs-len(d.GUIDs))
	d.GUIDs = append(d.GUIDs, other.GUIDs[:fitting]...)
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
	const mostNames = 50
	if name == "" {
		return
	}
	i := slices.IndexFunc(*t, func(s Share) bool { return s.Name == name })
	switch {
	case i >= 0:
		(*t)[i].Count += count
	case len(*t) < mostNames || name == "other":
		*t = append(*t, Share{Name: name, Count: count})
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
