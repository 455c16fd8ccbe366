package audit

import (
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// openStatuses are those of the facts whose deliveries are still looked for.
var openStatuses = []ledger.FactStatus{ledger.FactWaiting, ledger.FactMissing, ledger.FactSkipped}

// factsWith yields in batches the repository's facts of one kind that have any of some statuses, oldest first.
func (v *visit) factsWith(k kind, statuses ...ledger.FactStatus) iter.Seq2[[]ledger.Fact, error] {
	return func(yield func([]ledger.Fact, error) bool) {
		var last ledger.Fact
		for {
			batch, err := ledger.SelectFacts(v.read(), `
				hook_id = ? AND status IN (?) AND repository_id = ? AND happened_at >= ? AND (happened_at, guid) > (?, ?)
				AND event = ? AND action = ? ORDER BY happened_at + 0, guid LIMIT ?`,
				v.hook.ID, statuses, v.repository.ID, last.At, last.At, last.GUID, k.event, k.action, sqldb.BatchSize)
			if err == nil && len(batch) == 0 {
				return
			}
			if err == nil {
				last = batch[len(batch)-1]
			}
			isLast := len(batch) < sqldb.BatchSize
			if !yield(batch, err) || isLast {
				return
			}
		}
	}
}

// pairAll finds the deliveries of open facts in the ledger. It makes no call.
func (v *visit) pairAll(k kind) error {
	// A match can take a row from a fact that was only paired with it, and that fact then needs another.
	for freed := true; freed; {
		freed = false
		for open, err := range v.factsWith(k, openStatuses...) {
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
	rows, err = v.rowsOfLog(rowChoice{kind: kindOf(open[0]), Range: during})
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
	pairs := pairByTime(unmatched, rows)
	if len(pairs) == 0 {
		return freedSome, nil
	}
	return freedSome, v.write(func(q sqldb.Querier) error {
		for _, p := range pairs {
			f := unmatched[p.fact]
			f.Status = ledger.FactPaired
			f.OtherGUID = p.delivery.GUID
			if err := ledger.UpdateFact(q, f, ledger.FactWaiting); err != nil {
				return err
			}
		}
		return nil
	})
}

// saveMatches changes the matched facts in open too.
func (v *visit) saveMatches(open []ledger.Fact, matches []pair) (freedSome bool, err error) {
	if len(matches) == 0 {
		return false, nil
	}
	err = v.write(func(q sqldb.Querier) error {
		for _, match := range matches {
			if match.delivery.IsPaired {
				freedSome = true
				if err := v.unpair(q, match.delivery.GUID); err != nil {
					return err
				}
			}
			f := &open[match.fact]
			had := f.Status
			if match.delivery.GUID == f.GUID {
				// The inbox holds the rebuilt event, but the process that sent it stopped before recording that.
				f.Status, f.ClosedAt = ledger.FactRebuilt, v.now
			} else {
				f.Status, f.OtherGUID, f.OpenedAt = ledger.FactMatched, match.delivery.GUID, 0
			}
			v.noteChange(*f, had)
			if err := ledger.UpdateFact(q, *f, had); err != nil {
				return err
			}
		}
		return nil
	})
	return freedSome, err
}

// unpair takes a row back from the fact that is paired with it.
func (v *visit) unpair(q sqldb.Querier, guid string) error {
	return q.Exec(`
		UPDATE hookmend_facts SET status = 'waiting', other_guid = ''
		WHERE other_guid = ? AND other_guid <> '' AND hook_id + 0 = ? AND status || '' = 'paired'`, guid, v.hook.ID)
}

// longestRun is how long before its row a fact is looked for, once that row's payload is known.
const longestRun = 24 * time.Hour

// readPayload reads a row's payload and records it. It undoes each pairing by time that the payload bears on, so that those facts are matched by key.
func (v *visit) readPayload(ctx context.Context, k kind, row *delivery) (err error) {
	row.payload, row.isRead, err = v.fetchPayload(ctx, k.event, *row)
	if err != nil {
		return err
	}
	if !row.isRead {
		v.unreadable[row.GUID] = true
		return nil
	}
	return v.write(func(q sqldb.Querier) error {
		if err := ledger.PutIndexEntries(q, ledger.IndexEntry{GUID: row.GUID, Facts: row.payload, IndexedAt: int64(v.now)}); err != nil {
			return err
		}
		if err := v.unpair(q, row.GUID); err != nil {
			return err
		}
		return q.Exec(`
			UPDATE hookmend_facts SET status = 'waiting', other_guid = ''
			WHERE hook_id = ? AND status = 'paired' AND repository_id = ? AND happened_at BETWEEN ? AND ? AND match_key = ?`,
			v.hook.ID, v.repository.ID, row.At.Add(-longestRun), row.At.Add(pairingSlack), source.Key(row.payload))
	})
}
