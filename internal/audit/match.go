package audit

import (
	"cmp"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Matching is pure. Every function here is given facts and deliveries of one repository, event and action.

const (
	// A row of the log is paired with a fact from at most pairingWindow before it, or pairingSlack after.
	pairingWindow = time.Minute
	pairingSlack  = 2 * time.Second
)

type delivery = ledger.PossibleDelivery

// pair is a fact's index, with its delivery.
type pair struct {
	fact     int
	delivery delivery
}

// matchByKey pairs facts with the payloads that announce them, each at most once. Where a key repeats, the nearest in time go first.
// With loosely, a repeating key matches however far apart the times are, since a late delivery may have a late time in its payload.
func matchByKey(open []ledger.Fact, deliveries []delivery, loosely bool) []pair {
	byKey := map[string][]delivery{}
	for _, d := range deliveries {
		if d.IsRead {
			key := subject.MatchKey(d.Facts)
			byKey[key] = append(byKey[key], d)
		}
	}
	var candidates []pair
	for i, f := range open {
		for _, d := range byKey[f.Key] {
			isLate := loosely && !d.IsPaired && d.At >= f.NotBefore.Add(-source.ClockSlack)
			if isLate || subject.SameEvent(f.Facts, d.Facts) {
				candidates = append(candidates, pair{fact: i, delivery: d})
			}
		}
	}
	distance := func(p pair) int64 { return subject.SecondsApart(open[p.fact].Facts, p.delivery.Facts) }
	slices.SortStableFunc(candidates, func(a, b pair) int { return cmp.Compare(distance(a), distance(b)) })

	var pairs []pair
	hasDelivery, hasFact := map[int]bool{}, map[string]bool{}
	for _, p := range candidates {
		if !hasDelivery[p.fact] && !hasFact[p.delivery.GUID] {
			hasDelivery[p.fact] = true
			hasFact[p.delivery.GUID] = true
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// pairByTime gives each row whose payload is unread to the latest fact from shortly before it that has none yet.
// That leaves a fact without a row close to where a row is really missing. Both lists are oldest first.
func pairByTime(open []ledger.Fact, rows []delivery) []pair {
	var (
		pairs    []pair
		unpaired []int // the facts up to the row's time, latest last
		next     int
	)
	for _, row := range rows {
		for ; next < len(open) && open[next].At <= row.At.Add(pairingSlack); next++ {
			unpaired = append(unpaired, next)
		}
		if row.IsRead || row.IsPaired || len(unpaired) == 0 {
			continue
		}
		latest := unpaired[len(unpaired)-1]
		if row.At.Sub(open[latest].At) <= pairingWindow {
			pairs = append(pairs, pair{fact: latest, delivery: row})
			unpaired = unpaired[:len(unpaired)-1]
		}
	}
	return pairs
}
