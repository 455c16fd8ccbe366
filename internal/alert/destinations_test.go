package alert_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// expectOfServe is expect for two replicas of serve.
func (p *pager) expectOfServe(wanted ...string) (last alert.Message) {
	p.T.Helper()
	for range 2 {
		p.Must(alert.RaiseForServe(p.T.Context(), p.Ledger, p.channels, ledger.Now()))
	}
	relay := outbox.New(p.Ledger, httpsend.Sender{Transport: p.World}, slog.New(slog.DiscardHandler), p.channels.Destinations())
	p.Must(relay.Flush(p.T.Context()))
	var got []string
	for _, body := range p.take("/webhook") {
		p.Must(json.Unmarshal([]byte(body), &last))
		got = append(got, fmt.Sprint(last.Kind, " ", last.Status))
	}
	want.Equal(p.T, "messages", got, wanted)
	return last
}

// failAfter waits, and then records a failed try of the destination app as the relay does.
func (p *pager) failAfter(wait time.Duration) {
	p.Wait(wait)
	testdb.Exec(p.T, p.Location, fmt.Sprintf(`
		INSERT INTO hookmend_destinations AS d (name, failing_since, failed_at, error, answer) VALUES ('app', %d, %[1]d, 'answered 500', 'a stack trace')
		ON CONFLICT (name) DO UPDATE SET failed_at = excluded.failed_at, error = excluded.error, answer = excluded.answer,
			failing_since = COALESCE(NULLIF(d.failing_since, 0), excluded.failing_since)`, int64(ledger.Now())))
}

const addUnsentRow = "INSERT INTO hookmend_outbox (destination, event) VALUES ('app', 'push')"

func TestOnlyServeFiresAndResolvesDestinationDown(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Must(p.Ledger.SaveDownAfter(p.T.Context(), "app", 10*time.Minute))
		testdb.Exec(p.T, p.Location, addUnsentRow)
		p.failAfter(0)
		p.failAfter(9 * time.Minute)
		p.expectOfServe()
		p.failAfter(time.Minute)
		p.expect(0)
		fired := p.expectOfServe("destination_down firing")
		want.Text(p.T, fired.Text, "app: destination down since", "1 event not taken", "Cause: answered 500", "Next: hookmend outbox")
		want.NoText(p.T, fired.Text, "stack trace")

		p.expect(3 * time.Hour)
		p.expectOfServe()
		testdb.Exec(p.T, p.Location, "UPDATE hookmend_destinations SET failing_since = 0 WHERE name = 'app'")
		want.Equal(p.T, "incident", p.expectOfServe("destination_down resolved").Incident, fired.Incident)
	})
}

func TestAPauseNeitherFiresNorResolvesDestinationDown(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		pause := func() {
			_, err := p.Ledger.Pause(p.T.Context(), "app", ledger.Now())
			p.Must(err)
		}
		testdb.Exec(p.T, p.Location, addUnsentRow)
		p.failAfter(0)
		pause()
		p.Wait(time.Hour)
		p.expectOfServe()
		_, err := p.Ledger.Resume(p.T.Context(), "app", ledger.Now())
		p.Must(err)
		p.expectOfServe() // It has not been tried since the pause.
		p.failAfter(time.Second)
		p.expectOfServe("destination_down firing")
		pause()
		p.expectOfServe()
	})
}

func TestRowsThatNoServeSendsFireDestinationDownWithTheCure(t *testing.T) {
	for name, lastTryFailed := range map[string]bool{"never tried": false, "its last try failed": true} {
		t.Run(name, func(t *testing.T) {
			paging(t, testdb.SQLite(t), func(p *pager) {
				p.Must(p.Ledger.SaveDownAfter(p.T.Context(), "app", 10*time.Minute))
				testdb.Exec(p.T, p.Location, fmt.Sprintf("INSERT INTO hookmend_outbox (destination, event, created_at) VALUES ('app', 'push', %d)", int64(ledger.Now())))
				if lastTryFailed {
					p.failAfter(0)
					testdb.Exec(p.T, p.Location, fmt.Sprintf("UPDATE hookmend_outbox SET due_at = %d", int64(ledger.Now().Add(24*time.Hour))))
				}
				p.Wait(9 * time.Minute)
				p.expectOfServe()
				p.Wait(time.Minute)
				want.Text(p.T, p.expectOfServe("destination_down firing").Text, "1 event not taken", "If it was renamed, add the old name again")
				p.Must(p.Ledger.Drop(p.T.Context(), []int64{1}))
				p.expectOfServe("destination_down resolved")
			})
		})
	}
}

func TestABacklogPagesNobodyJustAfterAPauseOrAStart(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		testdb.Exec(p.T, p.Location, fmt.Sprintf("INSERT INTO hookmend_outbox (destination, event, created_at) VALUES ('app', 'push', %d)", int64(ledger.Now())))
		_, err := p.Ledger.Pause(p.T.Context(), "app", ledger.Now())
		p.Must(err)
		p.Wait(time.Hour)
		p.expectOfServe()
		_, err = p.Ledger.Resume(p.T.Context(), "app", ledger.Now())
		p.Must(err)
		p.expectOfServe()
		p.Wait(time.Hour)
		p.Must(p.Ledger.SaveDownAfter(p.T.Context(), "app", time.Minute))
		p.expectOfServe()
	})
}

func TestFurtherDeadLettersAreToldAndThenGathered(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		die := func() {
			p.Wait(time.Minute)
			testdb.Exec(p.T, p.Location, fmt.Sprintf(
				"INSERT INTO hookmend_outbox (destination, event, state, tried_at) VALUES ('app', 'push', 'dead', %d)", int64(ledger.Now())))
		}
		die()
		first := p.expectOfServe("dead_letters firing")
		for range 3 {
			die()
			want.Equal(p.T, "incident", p.expectOfServe("dead_letters firing").Incident, first.Incident)
		}
		die()
		p.expectOfServe()
		p.Wait(time.Hour)
		want.Equal(p.T, "dead letters", p.expectOfServe("dead_letters firing").Count, 5)
		p.Wait(2 * time.Hour)
		p.expectOfServe()
	})
}
