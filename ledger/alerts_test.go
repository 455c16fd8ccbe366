package ledger_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestChangeAlertsStoresExactlyWhatWasDecided(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l, err := ledger.Open(t.Context(), location)
		want.NoError(t, err)
		defer l.Close()

		var first []ledger.Alert
		for _, kind := range []string{"down", "gap"} {
			for i := range 600 {
				first = append(first, ledger.Alert{Kind: kind, Subject: fmt.Sprintf("hook %03d", i), SeenAt: 1})
			}
		}
		seenAgain := slices.Clone(first)
		for i := range 700 {
			seenAgain[i].SeenAt = ledger.Time(2 + i/650)
		}
		changed := slices.Clone(seenAgain[550:])
		changed[0].Incident = "new"
		changed[1].Repeats, changed[1].SeenAt = 1, 4

		var stored []ledger.Alert
		for _, next := range [][]ledger.Alert{first, seenAgain, seenAgain, changed, first, nil, nil} {
			want.NoError(t, l.ChangeAlerts(t.Context(), func(firing []ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
				want.Equal(t, "the stored alerts", firing, stored)
				return next, nil
			}))
			stored = next
		}
	})
}
