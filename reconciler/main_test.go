package reconciler_test

import (
	"os"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

type (
	world   = testworld.World
	options = reconciler.Options
)

const day = 24 * time.Hour

type counts struct{ Requested, Recovered, Pending, Skipped, Gaps int }

func wantCounts(w *world, got reconciler.HookReport, wanted counts) {
	w.T.Helper()
	want.Equal(w.T, "counts", counts{got.Requested, got.Recovered, got.Pending.Count, got.Skipped, got.Gaps()}, wanted)
}

// arrivedAfter returns the GUIDs that reached the sink after its first n requests, in order.
func arrivedAfter(w *world, n int) (guids []string) {
	for _, arrival := range w.Sink.Arrivals()[n:] {
		guids = append(guids, arrival.GUID)
	}
	return guids
}

func explain(w *world, guid string) (reconciler.Entry, ledger.History) {
	w.T.Helper()
	hooks, err := w.Ledger.Hooks(w.T.Context())
	w.Must(err)
	deliveries, err := w.Ledger.Deliveries(w.T.Context(), []string{guid})
	w.Must(err)
	entries, err := w.Ledger.Judge(w.T.Context(), hooks, deliveries[:1], ledger.Now())
	w.Must(err)
	histories, err := w.Ledger.Histories(w.T.Context(), deliveries[:1])
	w.Must(err)
	return entries[0], histories[deliveries[0].ID]
}

func since(ago time.Duration) func(*options) {
	return func(o *options) { o.Since = time.Now().Add(-ago) }
}

func retryNow(o *options) { o.RetryNow = true }
func dryRun(o *options)   { o.DryRun = true }
