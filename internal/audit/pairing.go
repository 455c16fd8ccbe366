package audit

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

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
