package facts

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/ledger"
)

// Named yields the facts of every hook that have been named, and that happened from since to until, oldest first.
// An until of zero is no limit. It reads none of the audit's other facts, and holds no connection meanwhile.
func Named(ctx context.Context, l *ledger.Ledger, since, until ledger.Time) iter.Seq2[Fact, error] {
	if until == 0 {
		until = math.MaxInt64
	}
	return oneByOne(Fact{At: since}, func(last Fact) ([]Fact, error) {
		return Select(sqldb.Of(l).Read(ctx), `
			opened_at > 0 AND happened_at BETWEEN ? AND ? AND (happened_at, hook_id, guid) > (?, ?, ?)
			ORDER BY happened_at, hook_id, guid LIMIT ?`, last.At, until, last.At, last.HookID, last.GUID, sqldb.BatchSize)
	})
}

// oneByOne yields the facts of a query that returns the batch which comes after a given fact.
func oneByOne(start Fact, batchAfter func(last Fact) ([]Fact, error)) iter.Seq2[Fact, error] {
	return func(yield func(Fact, error) bool) {
		last := start
		for {
			batch, err := batchAfter(last)
			if err != nil {
				yield(Fact{}, err)
				return
			}
			for _, last = range batch {
				if !yield(last, nil) {
					return
				}
			}
			if len(batch) < sqldb.BatchSize {
				return
			}
		}
	}
}

// SetDismissed marks facts as given up at a time. A time of zero takes the mark away.
func SetDismissed(q sqldb.Querier, chosen []Fact, at ledger.Time, note string) error {
	guidsByHook := map[int64][]string{}
	for _, f := range chosen {
		guidsByHook[f.HookID] = append(guidsByHook[f.HookID], f.GUID)
	}
	for hookID, guids := range guidsByHook {
		for batch := range slices.Chunk(guids, sqldb.BatchSize) {
			// The + 0 keeps both planners on the primary key.
			err := q.Exec(`UPDATE hookmend_facts SET dismissed_at = ?, note = ? WHERE guid IN (?) AND hook_id + 0 = ?`, at, note, batch, hookID)
			if err != nil {
				return err
			}
		}
	}
	return nil
}
