package alert_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestAnOrganizationsAlertNamesRepositoriesAndCountsTheInboxsPayloads(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		paging(t, location, func(p *pager) {
			hook := p.GitHub.AddHook("acme", p.Sink.URL)
			p.Options.Scope.Owners = []ghapi.Owner{{Account: "acme"}}
			p.Sink.Always(fakegithub.Down)
			var arrivals []ledger.Arrival
			// The first two also reached the inbox, but an App's copy is of no use to this hook.
			for _, source := range []ledger.Source{ledger.SourceOf(ledger.RepositoryHook, 1), ledger.SourceOf(ledger.AppHook, 2)} {
				guid := hook.Emit(fakegithub.Event{Repository: "acme/web"})
				event := ledger.Event{Source: source, GUID: guid, Event: "push", ReceivedAt: ledger.Now(), Body: []byte("{}")}
				arrivals = append(arrivals, ledger.Arrival{Event: event})
			}
			p.Must(p.Ledger.Receive(p.T.Context(), arrivals))
			hook.Emit(fakegithub.Event{Repository: "acme/docs"})

			down := p.expect(time.Hour, "down firing")[0]
			want.Text(p.T, down.Text, "Repositories: 2 acme/web, 1 acme/docs", "Payloads saved: 1 of 3")
		})
	})
}
