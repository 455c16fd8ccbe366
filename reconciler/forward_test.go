package reconciler_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// behindInbox is a world whose Sink is the destination app. It plays the inbox and the outbox on the fake clock,
// with their real tables. The command's tests run the real ones.
type behindInbox struct {
	db *sql.DB
	*testworld.World
	outboxStopped bool
}

func eachBehindInbox(t *testing.T, test func(*behindInbox)) {
	testworld.Each(t, func(w *testworld.World) {
		w.Options.ReceiptSource = w.Sink
		w.Options.AllowMissing = true
		w.Options.Destination = "app"
		w.Options.DestinationWants = func(e ledger.Event) bool { return e.Event == "push" }
		test(&behindInbox{db: testdb.Open(w.T, w.Location), World: w})
	})
}

// receive logs an attempt with a status code, and stores its event as the inbox does.
func (w *behindInbox) receive(event string, code int) string {
	guid := w.Hook.Seed(fakegithub.Event{Name: event}, code)
	arrival := ledger.Arrival{Event: ledger.Event{
		Source: ledger.SourceOf(ledger.RepositoryHook, w.Hook.ID), GUID: guid, Event: event,
		ReceivedAt: ledger.Now(), Headers: ledger.Headers{}, Body: []byte("{}"),
	}}
	if event == "push" {
		arrival.Destinations = []string{"app"}
	}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{arrival}))
	w.relay()
	w.Wait(time.Second)
	return guid
}

func (w *behindInbox) pushes(n int, reply fakegithub.Reply) (guids []string) {
	w.Sink.Always(reply)
	for range n {
		guids = append(guids, w.receive("push", http.StatusOK))
	}
	return guids
}

func (w *behindInbox) exec(statement string) {
	_, err := w.db.ExecContext(w.T.Context(), statement)
	w.Must(err)
}

// unsentGUIDs returns the events of the unsent outbox rows, in order.
func (w *behindInbox) unsentGUIDs() (guids []string) {
	w.Must(sqlx.NewDb(w.db, "").SelectContext(w.T.Context(), &guids, `
		SELECT guid FROM hookmend_outbox o JOIN hookmend_events e ON e.id = receipt_id WHERE state = 'unsent' ORDER BY o.id`))
	return guids
}

// relay gives the Sink every unsent row, in order.
func (w *behindInbox) relay() {
	if w.outboxStopped {
		return
	}
	for _, guid := range w.unsentGUIDs() {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("{}"))
		request.Header.Set("X-GitHub-Delivery", guid)
		signature.Sign(request.Header, fakegithub.Secret, []byte("{}"))
		w.Sink.ServeHTTP(httptest.NewRecorder(), request)
	}
	w.exec(fmt.Sprintf(`UPDATE hookmend_outbox SET state = 'sent', tried_at = %d WHERE state = 'unsent'`, ledger.Now()))
}

// relayingReceipts lets the outbox run whenever a pass looks at the receipts.
type relayingReceipts struct {
	*fakegithub.Sink
	world *behindInbox
}

func (r relayingReceipts) Held(ctx context.Context, guids []string) ([]string, error) {
	r.world.relay()
	return r.Sink.Held(ctx, guids)
}

// passAfter also holds each pass to counting what status and the metrics count, and to never asking GitHub.
func (w *behindInbox) passAfter(wait time.Duration, changes ...func(*reconciler.Options)) reconciler.HookReport {
	w.T.Helper()
	w.Wait(wait)
	w.Options.ReceiptSource = relayingReceipts{Sink: w.Sink, world: w}
	report := w.Pass(changes...)
	want.Equal(w.T, "requests to GitHub", report.Requested, 0)
	if len(changes) > 0 {
		return report
	}
	standing, err := reconciler.Survey(w.T.Context(), w.Ledger, report.Hook, ledger.Now(), nil)
	w.Must(err)
	totals, err := w.Ledger.Totals(w.T.Context(), []ledger.Hook{report.Hook}, ledger.Now())
	w.Must(err)
	want.Equal(w.T, "pending, gaps and skipped in status and the metrics",
		[]int{standing.Pending.Count, standing.Gaps(), standing.Skipped, totals[0].Pending, totals[0].Gaps},
		[]int{report.Pending.Count, report.Gaps(), report.Skipped, report.Pending.Count, report.Gaps()})
	return report
}

func (w *behindInbox) arrivalsFrom(n int) (guids []string) {
	for _, arrival := range w.Sink.Arrivals()[n:] {
		guids = append(guids, arrival.GUID)
	}
	return guids
}

func TestWhatADestinationSwallowedIsForwardedAgainInOrderAfterTheGrace(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		lost := w.pushes(120, fakegithub.Swallow)
		lost = append(lost, w.receive("push", http.StatusGatewayTimeout)) // the inbox stored it, and answered too late
		w.receive("issues", http.StatusOK)
		w.Sink.Always(fakegithub.Take)
		early := w.passAfter(0)
		want.Equal(w.T, "forwarded, pending and skipped within the grace", []int{early.Forwarded, early.Pending.Count, early.Skipped}, []int{0, 121, 1})

		dry := w.passAfter(4*24*time.Hour, func(o *reconciler.Options) { o.DryRun = true })
		want.Equal(w.T, "due in a dry run", len(dry.Due), 121)
		want.Text(w.T, dry.Due[0].Reason, "forwarded to destination app again")
		want.Equal(w.T, "sent by the dry run", w.arrivalsFrom(121), nil)

		report := w.passAfter(0)
		want.Equal(w.T, "sent again, though past the window", w.arrivalsFrom(121), lost)
		want.Equal(w.T, "recovered, pending and lost", []int{report.Recovered, report.Pending.Count, report.Lost.Count}, []int{121, 0, 0})
	})
}

func TestADestinationThatSwallowsEverythingGetsOnlyProbesAndThenEverythingInOrder(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		lost := w.pushes(30, fakegithub.Swallow)
		for range 18 {
			report := w.passAfter(10 * time.Minute)
			want.Between(w.T, "probes in a pass", report.Forwarded, 0, 3)
			want.Equal(w.T, "an expiry", report.Pending.EarliestExpiry, 0)
		}
		want.Between(w.T, "probes in three hours", len(w.arrivalsFrom(30)), 9, 21)
		w.Sink.Always(fakegithub.Take)
		report := w.passAfter(time.Hour)
		want.Equal(w.T, "stored", w.Sink.Stored(), lost)
		want.Equal(w.T, "pending", report.Pending.Count, 0)
	})
}

func TestEventsThatNeverLeaveAReceiptHoldUpNothingAndEndAsGaps(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		w.Options.MaxRedeliveries = 3
		guids := w.pushes(6, fakegithub.Swallow)
		w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
			return fakegithub.Reply{Stored: !slices.Contains(guids[:2], a.GUID)}
		})
		w.passAfter(10 * time.Minute)
		want.Equal(w.T, "stored after one pass", w.Sink.Stored(), guids[2:])
		var report reconciler.HookReport
		for range 6 {
			report = w.passAfter(time.Hour)
		}
		want.Equal(w.T, "gaps", report.Lost.GUIDs, guids[:2])
		want.Equal(w.T, "repeats", len(w.arrivalsFrom(6)), 4+2*3)

		w.Sink.Always(fakegithub.Take)
		report = w.passAfter(0, func(o *reconciler.Options) { o.RetryNow = true })
		want.Equal(w.T, "recovered by --retry-now", report.Recovered, 2)
	})
}

func TestForwardsThatGotNo2xxAreNotRepeatedEvenOnceTheirRowsAreGone(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		w.outboxStopped = true
		guids := w.pushes(4, fakegithub.Take) // unsent, dead, withheld and final
		w.exec(`UPDATE hookmend_outbox SET state = CASE WHEN id = 2 THEN 'dead' ELSE 'sent' END WHERE id > 1`)
		w.exec(`UPDATE hookmend_outbox SET skip_reason = CASE id WHEN 3 THEN 'superseded' ELSE 'final' END WHERE id > 2`)
		report := w.passAfter(time.Hour)
		want.Equal(w.T, "pending", report.Pending.GUIDs, guids[:2])
		want.Equal(w.T, "forwarded, superseded and final", []int{report.Forwarded, report.Superseded, report.Final}, []int{0, 1, 1})
		want.Equal(w.T, "forwarded by --retry-now", w.passAfter(0, func(o *reconciler.Options) { o.RetryNow = true }).Forwarded, 0)

		w.Must(w.Ledger.Drop(w.T.Context(), []int64{2, 3, 4}))
		report = w.passAfter(time.Hour)
		want.Equal(w.T, "the dropped dead letter is a gap", report.Lost.GUIDs, guids[1:2])
		want.Equal(w.T, "forwarded and skipped", []int{report.Forwarded, report.Skipped}, []int{0, 2})

		w.outboxStopped = false
		w.Sink.Always(fakegithub.Swallow)
		w.relay()
		want.Equal(w.T, "forwarded within the grace of a late 2xx", w.passAfter(time.Minute).Forwarded, 0)
	})
}

func TestAnOriginalThatWasWithheldForItsRebuiltTwinIsNotForwardedAgain(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		w.outboxStopped = true
		w.pushes(1, fakegithub.Take)
		w.exec(`UPDATE hookmend_outbox SET state = 'sent'`)
		w.exec(`UPDATE hookmend_outbox SET skip_reason = 'twin'`)
		report := w.passAfter(time.Hour)
		want.Equal(w.T, "forwarded and skipped", []int{report.Forwarded, report.Skipped}, []int{0, 1})
	})
}

func TestSinceRefillsARestoredDatabaseWithWhatTheDestinationMayStillSee(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		w.pushes(1, fakegithub.Take)
		backedUpAt := time.Now()
		guids := w.pushes(5, fakegithub.Take)
		w.passAfter(0)
		w.Sink.Lose(guids...)
		w.exec(`DELETE FROM hookmend_outbox WHERE id = 3`) // pruned
		w.exec(`UPDATE hookmend_events SET pruned = TRUE, body = NULL WHERE guid = '` + guids[3] + `'`)
		w.Options.DestinationWants = func(e ledger.Event) bool { return e.GUID != guids[4] }
		since := func(o *reconciler.Options) { o.Since = backedUpAt }

		report := w.passAfter(time.Hour, since)
		want.Equal(w.T, "sent again", w.arrivalsFrom(6), guids[:3])
		want.Equal(w.T, "the pruned event is a gap", report.Lost.GUIDs, guids[3:4])
		want.Equal(w.T, "skipped", report.Skipped, 1)

		w.Sink.Lose(guids[0])
		w.passAfter(5*24*time.Hour, since)
		want.Equal(w.T, "sent again from beyond the window", w.arrivalsFrom(9), guids[:1])
	})
}

func TestSinceAlsoRefillsWhatWasReceivedBeforeTheBackupAndForwardedAfterIt(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		w.pushes(1, fakegithub.Take)
		late := w.pushes(1, fakegithub.Swallow)[0]
		w.Wait(time.Minute)
		backedUpAt := time.Now()
		w.Sink.Always(fakegithub.Take)
		w.passAfter(time.Hour)
		want.Equal(w.T, "taken before the restore", w.Sink.Took(late), 1)
		w.Sink.Lose(late)

		w.passAfter(time.Hour, func(o *reconciler.Options) { o.Since = backedUpAt })
		want.Equal(w.T, "taken after it", w.Sink.Took(late), 1)
	})
}

func TestGitHubIsAskedOnlyForWhatTheInboxLacksOrWithoutADestination(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		held := w.pushes(1, fakegithub.Swallow)[0]
		lacked := w.Hook.Seed(fakegithub.Event{}, http.StatusBadGateway)
		w.Wait(time.Hour)
		w.Pass()
		want.Equal(w.T, "requests", []int{w.Hook.Requests(held), w.Hook.Requests(lacked)}, []int{0, 1})

		w.Options.Destination = ""
		w.Wait(time.Hour)
		want.Text(w.T, strings.Join(w.Try(w.T.Context()).Notes, "\n"), "give the receiver the key destination")
	})
}

func TestAGapThatASuccessHasReopenedIsPendingBeforeThePassSends(t *testing.T) {
	eachBehindInbox(t, func(w *behindInbox) {
		w.Options.MaxRedeliveries = 1
		w.pushes(1, fakegithub.Swallow)
		w.passAfter(10 * time.Minute)
		w.Wait(time.Hour)
		hooks := []ledger.Hook{firstStoredHook(w.World)}
		before, err := w.Ledger.Totals(w.T.Context(), hooks, ledger.Now())
		w.Must(err)
		want.Equal(w.T, "gaps while nothing gets through", before[0].Gaps, 1)

		w.pushes(1, fakegithub.Take)
		w.Hook.Seed(fakegithub.Event{Name: "issues"}, http.StatusBadGateway)
		var gaps []int
		usual := w.Config.Transport
		w.Config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPost {
				totals, err := w.Ledger.Totals(w.T.Context(), hooks, ledger.Now())
				if err != nil {
					return nil, err
				}
				gaps = append(gaps, totals[0].Gaps)
			}
			return usual.RoundTrip(r)
		})
		w.Wait(time.Hour)
		w.Pass()
		want.Equal(w.T, "gaps in the ledger at each request", gaps, []int{0})
	})
}
