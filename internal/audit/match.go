package audit

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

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
			isLate := loosely && !d.IsPaired && d.At >= f.NotBefore.Add(-subject.ClockSlack)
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

// pairAll finds the deliveries of open facts in the ledger. It makes no call.
func (v *visit) pairAll(k ledger.FactKind) error {
	// A match can take a row from a fact that was only paired with it, and that fact then needs another.
	for freed := true; freed; {
		freed = false
		for open, err := range v.ledger.FactsOfKind(v.ledgerCtx, k, ledger.OpenFactStatuses...) {
			if err != nil {
				return err
			}
			freedSome, err := v.pair(open)
			if err != nil {
				return err
			}
			freed = freed || freedSome
		}
	}
	return nil
}

// knownDeliveries returns those that may belong to some facts of one kind. The log's rows are found even under a name that nobody knows of.
func (v *visit) knownDeliveries(open []ledger.Fact) (all, rows []delivery, err error) {
	during := ledger.Range{From: earliestOf(open).Add(-pairingSlack), To: math.MaxInt64}
	rows, err = v.rowsOfLog(open[0].Kind(), during, 0)
	if err != nil {
		return nil, nil, err
	}
	ofSubjects, err := v.deliveriesOfSubjects(open)
	return slices.Concat(ofSubjects, rows), rows, err
}

func (v *visit) pair(open []ledger.Fact) (freedSome bool, err error) {
	deliveries, rows, err := v.knownDeliveries(open)
	if err != nil {
		return false, err
	}
	matches := matchByKey(open, deliveries, false)
	freedSome, err = v.saveMatches(open, matches)
	if err != nil {
		return false, err
	}
	// Pairing by time is a guess. It is not for a gap, whose delivery has been searched for already, or where the inbox has the exact answer.
	unmatched := slices.DeleteFunc(open, func(f ledger.Fact) bool { return f.Status != ledger.FactWaiting || v.records.inInbox(f) })
	var changes []ledger.FactChange
	for _, p := range pairByTime(unmatched, rows) {
		f := unmatched[p.fact]
		f.Status, f.OtherGUID = ledger.FactPaired, p.delivery.GUID
		changes = append(changes, ledger.FactChange{Fact: f, Had: ledger.FactWaiting})
	}
	return freedSome, v.save(changes...)
}

// saveMatches changes the matched facts in open too.
func (v *visit) saveMatches(open []ledger.Fact, matches []pair) (freedSome bool, err error) {
	var changes []ledger.FactChange
	for _, match := range matches {
		f := &open[match.fact]
		change := ledger.FactChange{Had: f.Status}
		if match.delivery.IsPaired {
			freedSome = true
			change.Unpair = match.delivery.GUID
		}
		if match.delivery.GUID == f.GUID {
			// The inbox holds the rebuilt event, but the process that sent it stopped before recording that.
			f.Status, f.ClosedAt = ledger.FactRebuilt, v.now
		} else {
			f.Status, f.OtherGUID, f.OpenedAt = ledger.FactMatched, match.delivery.GUID, 0
		}
		change.Fact = *f
		changes = append(changes, change)
	}
	return freedSome, v.save(changes...)
}

// longestRun is how long before its row a fact is looked for, once that row's payload is known.
const longestRun = 24 * time.Hour

// readPayload reads a row's payload and records it. It undoes each pairing by time that the payload bears on, so that those facts are matched by key.
func (v *visit) readPayload(ctx context.Context, k ledger.FactKind, row *delivery) (err error) {
	row.Facts, row.IsRead, err = v.fetchPayload(ctx, k.Event, *row)
	if err != nil {
		return err
	}
	if !row.IsRead {
		v.unreadable[row.GUID] = true
		return nil
	}
	entry := ledger.IndexEntry{GUID: row.GUID, Facts: row.Facts, IndexedAt: int64(v.now)}
	return v.ledger.IndexAndUnpair(v.ledgerCtx, k, entry, ledger.Range{From: row.At.Add(-longestRun), To: row.At.Add(pairingSlack)})
}
