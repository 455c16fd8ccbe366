package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testdb"
	"github.com/hookmend/hookmend/internal/testworld"
	"github.com/hookmend/hookmend/internal/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

var newFixture = flag.String("new-fixture", "", "write testdata/`NAME`.ENGINE.sql from this release, with sqlite3 and pg_dump")

// fixtureTime is just after each fixture's last write.
var fixtureTime = ledger.At(time.Date(2026, time.March, 14, 12, 10, 0, 0, time.UTC))

func TestReleasedLedgersOpenWhole(t *testing.T) {
	if *newFixture != "" {
		testworld.Each(t, writeFixture)
	}
	for engine, database := range map[string]func(testing.TB) string{"sqlite": testdb.SQLite, "postgres": testdb.Postgres} {
		fixtures, _ := filepath.Glob("testdata/*." + engine + ".sql")
		want.Between(t, engine+" fixtures", len(fixtures), 1, 1000)
		for _, fixture := range fixtures {
			t.Run(filepath.Base(fixture), func(t *testing.T) {
				dump, err := os.ReadFile(fixture)
				want.NoError(t, err)
				location := database(t)
				testdb.Exec(t, location, string(dump))
				l, err := ledger.Open(t.Context(), location)
				want.NoError(t, err)
				defer l.Close()
				want.File(t, strings.TrimSuffix(fixture, engine+".sql")+"txt", contents(t, l))
				want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{{Event: ledger.Event{GUID: "new"}, Destinations: []string{"app"}}}))
				want.Equal(t, "outbox rows for a new event", testdb.Count(t, location, "SELECT count(*) FROM hookmend_outbox WHERE receipt_id > 3"), 1)
			})
		}
	}
}

// contents tells what a ledger holds as its users can see it, without what differs between fixtures.
func contents(t *testing.T, l *ledger.Ledger) string {
	ctx, out := t.Context(), &strings.Builder{}
	show := func(document report.Document, err error) {
		want.NoError(t, err)
		want.NoError(t, report.Write(out, document, false, &report.Page{Now: fixtureTime}))
	}
	show(report.ReadStatus(ctx, l, fixtureTime))
	show(report.ReadDeadLetters(ctx, l))
	show(report.Explain(ctx, l, "dead", fixtureTime))
	gaps, err := report.ReadGaps(ctx, l, fixtureTime)
	want.NoError(t, err)
	for _, gap := range gaps.Gaps {
		payload, err := l.Payload(ctx, gap.Delivery.ID)
		want.NoError(t, err)
		fmt.Fprintln(out, gap.Kind, gap.Hook, gap.Time, gap.Until, string(payload.Body))
		show(report.Explain(ctx, l, gap.GUID, fixtureTime))
	}
	grant, err := l.Token(ctx, "hash")
	want.NoError(t, err)
	want.NoError(t, events.Reader{Ledger: l, Grant: grant}.Stream(ctx, events.Filter{}, 0, false, func(e events.Event) error { return json.NewEncoder(out).Encode(e) }))
	want.NoError(t, l.ChangeAlerts(ctx, func(firing []ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
		for _, a := range firing {
			fmt.Fprintln(out, "firing:", a.Kind, a.Name)
		}
		return firing, nil
	}))
	dismissal, err := l.DismissedBefore(ctx)
	want.NoError(t, err)
	fmt.Fprintln(out, dismissal.Before, dismissal.Note)
	return out.String()
}

func writeFixture(w *testworld.World) {
	ctx := w.T.Context()
	w.Incident(6 * time.Hour)
	_, err := w.Ledger.CreateToken(ctx, ledger.Token{Name: "bot", Hash: "hash", Repositories: []string{"acme/api"}})
	w.Must(err)
	w.Must(w.Ledger.Dismiss(ctx, ledger.Dismissal{Before: fixtureTime.Add(-240 * time.Hour), Note: "before our time"}, ledger.Now()))
	w.Must(alert.RaiseDeadLetters(ctx, w.Ledger, []string{"alert:webhook"}, ledger.Now()))
	w.Must(w.Ledger.RecordRun(ctx, ledger.LastRun{EndedAt: ledger.Now(), SucceededAt: ledger.Now(), QuotaLeft: 4000}))
	engine, dumper := "sqlite", exec.Command("sqlite3", w.Location, ".dump")
	if strings.HasPrefix(w.Location, "postgres") {
		engine, dumper = "postgres", exec.Command("pg_dump", "--inserts", "--no-owner", w.Location)
	}
	dump, err := dumper.Output()
	w.Must(err)
	dump = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*)?\n`).ReplaceAll(dump, nil)
	w.Must(os.WriteFile(fmt.Sprintf("testdata/%s.%s.sql", *newFixture, engine), dump, 0o600))
}
