package events

import (
	"iter"

	"github.com/hookmend/hookmend/ledger"
)

// loadSize is about how many bytes of bodies a reader loads at a time.
const loadSize = 256 << 10

// Load is some events whose bodies are few and small enough to be read in one query.
type Load[Row any] struct {
	Rows []Row
	IDs  []int64
	Size int64 // of their bodies together
}

// Loads splits rows about events into loads, in order. describe returns the id of a row's event, and the size of its body.
func Loads[Row any](rows []Row, describe func(Row) (id, size int64)) iter.Seq[Load[Row]] {
	return func(yield func(Load[Row]) bool) {
		for rest := rows; len(rest) > 0; {
			var load Load[Row]
			for _, row := range rest {
				id, size := describe(row)
				load.IDs = append(load.IDs, id)
				load.Size += size
				if load.Size >= loadSize || len(load.IDs) == ledger.EventsPerBatch {
					break
				}
			}
			load.Rows = rest[:len(load.IDs)]
			rest = rest[len(load.IDs):]
			if !yield(load) {
				return
			}
		}
	}
}
