package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// fixtureTime is just after the last write to the fixtures of format 1.
var fixtureTime = ledger.At(time.Date(2026, time.March, 14, 12, 10, 0, 0, time.UTC))

// engineOf returns the word for a database in the names of fixtures.
func engineOf(location string) string {
	if strings.HasPrefix(location, "postgres") {
		return "postgres"
	}
	return "sqlite"
}

func restore(t *testing.T, fixture, location string) {
	dump, err := os.ReadFile(fixture)
	want.NoError(t, err)
	testdb.Exec(t, location, string(dump))
}

func TestALedgerOfFormat1OpensWhole(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		restore(t, "testdata/format1."+engineOf(location)+".sql", location)
		l, err := ledger.Open(t.Context(), location)
		want.NoError(t, err)
		defer l.Close()
		want.File(t, "testdata/format1.txt", contents(t, l))
		want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{{Event: ledger.Event{GUID: "new"}, Destinations: []string{"app"}}}))
		want.Equal(t, "outbox rows for a new event", testdb.Count(t, location, "SELECT count(*) FROM hookmend_outbox WHERE receipt_id > 3"), 1)
	})
}

// contents tells what a ledger holds as its users can see it, without what differs between fixtures.
func contents(t *testing.T, l *ledger.Ledger) string {
	ctx, out := t.Context(), &strings.Builder{}
	show := func(document report.Document, err error) {
		want.NoError(t, err)
		want.NoError(t, report.Write(out, document, false, &report.Page{Now: fixtureTime}))
	}
	explain := func(guid string) {
		explanation, err := view.Explain(ctx, l, view.Scope{}, guid, fixtureTime)
		show(report.Explanation(explanation), err)
	}
	status, err := view.ReadStatus(ctx, l, view.Scope{}, fixtureTime)
	show(report.Status(status), err)
	dead, err := view.ReadDeadLetters(ctx, l)
	show(report.DeadLetters(dead), err)
	explain("dead")
	gaps, err := view.ReadGaps(ctx, l, view.Scope{}, fixtureTime)
	want.NoError(t, err)
	for _, gap := range gaps.Gaps {
		payload, err := l.Payload(ctx, gap.Delivery.ID)
		want.NoError(t, err)
		fmt.Fprintln(out, gap.Kind, gap.Hook, gap.Time, gap.Until, string(payload.Body))
		if gap.Kind == ledger.Blind {
			fmt.Fprintln(out) // it has no GUID to explain
			continue
		}
		explain(gap.GUID)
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
