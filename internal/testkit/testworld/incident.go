package testworld

import (
	"fmt"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Hostile is text from GitHub that must stay text.
const Hostile = "<script>document.title='run'</script>\x1b[2J"

// Incident plays a bad week, with an event for each hook at each step. acme/api recovers from an outage;
// acme/web is down for over three days; acme/docs is not read for that long; acme/old is disabled.
// The outbox gets a sent row, an unsent one and a dead letter.
func (w *World) Incident(step time.Duration) {
	web, docs, old := w.GitHub.AddHook("acme/web", w.Sink.URL+"/web"), w.GitHub.AddHook("acme/docs", w.Sink.URL), w.GitHub.AddHook("acme/old", w.Sink.URL)
	w.GitHub.Set(func(*fakegithub.Settings) { old.Disabled = true })
	w.Sink.Answer(func(a fakegithub.Arrival) fakegithub.Reply {
		if a.Header.Get("X-GitHub-Hook-ID") == fmt.Sprint(web.ID) {
			return fakegithub.Down
		}
		return fakegithub.Take
	})
	repositories := func(names ...string) func(*reconciler.Options) {
		return func(o *reconciler.Options) {
			o.Scope.Owners = nil
			for _, name := range names {
				o.Scope.Owners = append(o.Scope.Owners, ghapi.Owner{Account: "acme", Repository: name})
			}
		}
	}
	w.Pass(repositories("api", "web", "docs", "old"))
	code := map[bool]int{true: http.StatusBadGateway, false: http.StatusOK}
	for since := time.Duration(0); since < 96*time.Hour; since += step {
		w.Hook.Seed(fakegithub.Event{}, code[since >= 56*time.Hour && since < 74*time.Hour])
		web.Seed(fakegithub.Event{Name: "issues." + Hostile}, code[since >= 18*time.Hour])
		docs.Seed(fakegithub.Event{}, http.StatusOK)
		if w.Wait(step); (since+step)%(48*time.Hour) == 0 {
			w.Pass(repositories("api", "web", "old"))
		}
	}
	w.Pass(repositories("docs"))
	w.fillOutbox()
}

func (w *World) fillOutbox() {
	ctx, now := w.T.Context(), ledger.Now()
	for _, guid := range []string{"sent", "dead", "unsent"} {
		body := []byte(`{"id":3800000000000000001,"private":"PAYLOAD"}`)
		event := ledger.Event{Source: "hook:1", HookID: 1, GUID: guid, Event: "push", Repository: "acme/api", ReceivedAt: now, Body: body, Size: int64(len(body))}
		w.Must(w.Ledger.Receive(ctx, []ledger.Arrival{{Event: event, Destinations: []string{"app"}}}))
	}
	testdb.Exec(w.T, w.Location,
		fmt.Sprintf(`UPDATE hookmend_outbox SET state = CASE id WHEN 1 THEN 'sent' ELSE 'dead' END, tried_at = %d WHERE id <= 2`, now),
		fmt.Sprintf(`INSERT INTO hookmend_tries (outbox_id, destination, at, code, duration_ms, error)
			VALUES (1, 'app', %[1]d, 200, 12, ''), (2, 'app', %[1]d, 0, 15000, 'timed out')`, now))
}
