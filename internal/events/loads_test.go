package events_test

import (
	"testing"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestALoadEndsAtItsSizeOrAtAFullBatch(t *testing.T) {
	const limit = 256 << 10
	for name, test := range map[string]struct {
		sizes   []int64
		lengths []int
	}{
		"no events":            {},
		"exactly at the limit": {sizes: []int64{limit - 2, 1, 1, 1}, lengths: []int{3, 1}},
		"large bodies":         {sizes: []int64{25 << 20, 1, 25 << 20}, lengths: []int{1, 2}},
		"many empty bodies":    {sizes: make([]int64, ledger.EventsPerBatch+1), lengths: []int{ledger.EventsPerBatch, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			var rows, loaded []int64
			for i := range test.sizes {
				rows = append(rows, int64(i))
			}
			var lengths []int
			for load := range events.Loads(rows, func(row int64) (id, size int64) { return row, test.sizes[row] }) {
				want.Equal(t, "the rows of a load", load.Rows, load.IDs)
				lengths = append(lengths, len(load.IDs))
				loaded = append(loaded, load.IDs...)
			}
			want.Equal(t, "lengths", lengths, test.lengths)
			want.Equal(t, "loaded", loaded, rows)
		})
	}
}
