package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/act/actions"
	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func TestLedgersOfLaterFormatsOpenWholeAndReadTheSame(t *testing.T) {
	if *newFixture != "" {
		writeFixtures(t, *newFixture)
	}
	fixtures, err := filepath.Glob("testdata/format[2-9].sqlite.sql")
	want.NoError(t, err)
	want.Between(t, "fixtures", len(fixtures), 1, 8)
	for _, path := range fixtures {
		name := strings.TrimSuffix(path, ".sqlite.sql")
		t.Run(filepath.Base(name), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, location string) { checkFixture(t, name+"."+engineOf(location), location) })
		})
	}
}

func checkFixture(t *testing.T, fixture, location string) {
	restore(t, fixture+".sql", location)
	before := countRows(t, fixture+".sql", location)
	want.File(t, fixture+".txt", readFeatures(t, location))
	want.Equal(t, "the rows of each table after opening", countRows(t, fixture+".sql", location), before)

	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	defer l.Close()
	want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{{Event: ledger.Event{GUID: "new"}, Destinations: []string{"app"}}}))
	want.Equal(t, "outbox rows after a new event", testdb.Count(t, location, "SELECT count(*) FROM hookmend_outbox"), before["hookmend_outbox"]+1)
}

// countRows counts the rows of each table that a fixture creates, but for the records of migrations, which later releases add to.
func countRows(t *testing.T, fixture, location string) map[string]int {
	statements, err := os.ReadFile(fixture)
	want.NoError(t, err)
	counts := map[string]int{}
	for _, table := range tablesIn(createdTable, strings.ReplaceAll(string(statements), "public.", "")) {
		if !strings.Contains(table, "migrations") {
			counts[table] = testdb.Count(t, location, "SELECT count(*) FROM "+table)
		}
	}
	return counts
}

// readFeatures tells what a ledger holds, as one JSON document a line. The clock stands at a minute after its last action.
func readFeatures(t *testing.T, location string) string {
	lastAction := time.UnixMilli(int64(testdb.Count(t, location, "SELECT max(ended_at) FROM hookmend_actions")))
	var out strings.Builder
	testworld.On(t, location, func(w *testworld.World) {
		w.Wait(time.Until(lastAction.Add(time.Minute)))
		ctx, l, now := w.T.Context(), w.Ledger, ledger.Now()
		show := func(name string) func(any, error) {
			return func(document any, err error) {
				w.Must(err)
				encoded, err := json.Marshal(document)
				w.Must(err)
				fmt.Fprintf(&out, "%s: %s\n", name, strings.ReplaceAll(string(encoded), strconv.Quote(l.String()), `"LEDGER"`))
			}
		}
		show("status")(view.ReadStatus(ctx, l, view.Scope{}, now))
		show("gaps")(view.ReadGaps(ctx, l, view.Scope{}, now))
		show("receivers")(l.ReceiverRuns(ctx))
		show("run errors")(l.RunFailures(ctx))
		show("outbox")(view.ReadOutbox(ctx, l, now))
		show("destination filters")(l.RecordedDestinationFilters(ctx))
		show("down after")(l.DownAfters(ctx))
		show("tokens")(act.ListTokens(ctx, l))
		show("actions")(actions.Newest(ctx, l, 0, 10))

		guids, err := sqldb.All[string](sqldb.Of(l).Read(ctx), `SELECT guid FROM hookmend_deliveries UNION SELECT guid FROM hookmend_facts`)
		w.Must(err)
		slices.Sort(guids)
		for _, guid := range guids {
			show("explain")(view.Explain(ctx, l, view.Scope{}, guid, now))
			show("actions on it")(actions.OfGUID(ctx, l, guid, 10))
		}
		reader := events.Reader{Ledger: l, Grant: ledger.Token{Owner: true}}
		w.Must(reader.Stream(ctx, events.Filter{}, 0, false, func(event events.Event) error {
			show("event")(event, nil)
			return nil
		}))
	})
	return out.String()
}
