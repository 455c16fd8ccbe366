package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// The records in testdata/released were first written by the release before this one, so a difference is a change that users see.
func TestReleasedLedgersReadAsTheyDidBeforeTheUpgrade(t *testing.T) {
	for _, variable := range launch.NoLogin {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	github := httptest.NewServer(http.NotFoundHandler())
	defer github.Close()
	compat.EachFixture(t, func(t *testing.T, fixture compat.Fixture, location string) {
		commands := []string{"status", "gaps", "deliveries", "report --since 30d", "outbox", "outbox --dead", "outbox --unsent", "token list", "events", "stats --since 30d"}
		for _, guid := range eventfulGUIDs(t, location) {
			commands = append(commands, "explain "+guid)
		}
		lastPass := time.UnixMilli(int64(testdb.Count(t, location, "SELECT max(passed_at) FROM hookmend_hooks")))
		variables := map[string]string{"HOOKMEND_LEDGER": location, "HOOKMEND_API_URL": github.URL}

		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(lastPass.Add(10 * time.Minute)))
			l, err := ledger.Open(t.Context(), location)
			want.NoError(t, err)
			want.NoError(t, l.Close())
			var record bytes.Buffer
			for _, command := range commands {
				var stdout, stderr bytes.Buffer
				code := newApp(&stdout, &stderr, func(name string) string { return variables[name] }).run(t.Context(), strings.Fields(command+" --json"))
				fmt.Fprintf(&record, "$ %s (exit %d)\n%s", command, code, &stderr)
				for decoder := json.NewDecoder(&stdout); decoder.More(); record.WriteByte('\n') {
					var document json.RawMessage
					want.NoError(t, decoder.Decode(&document))
					want.NoError(t, json.Compact(&record, document))
				}
			}
			want.File(t, fmt.Sprintf("testdata/released/%s.%s.txt", fixture, compat.Engine(location)),
				strings.ReplaceAll(record.String(), strconv.Quote(l.String()), `"LEDGER"`))
		})
	})
}

// eventfulGUIDs leaves out the deliveries that simply arrived.
func eventfulGUIDs(t *testing.T, location string) (guids []string) {
	rows, err := testdb.Open(t, location).Query(`
		SELECT guid FROM hookmend_deliveries WHERE cause <> '' OR settled_at = 0 UNION SELECT guid FROM hookmend_events ORDER BY 1`)
	want.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var guid string
		want.NoError(t, rows.Scan(&guid))
		guids = append(guids, guid)
	}
	want.NoError(t, rows.Err())
	return guids
}
