package wait_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	received "github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

func TestWithNoInboxThatHearsOnlyAChangeCostsQuota(t *testing.T) {
	const commit = "cccccccccccccccccccccccccccccccccccccccc"
	goals := map[wait.Form]wait.Topic{wait.ForRun: {Repository: "acme/api", Run: 1}, wait.ForChecks: {Repository: "acme/api", Commit: commit}}
	cases := []struct {
		name                   string
		form                   wait.Form
		never304, heardLongAgo bool
		quota                  int
		mostDelay              time.Duration
	}{
		{name: "a run", form: wait.ForRun, quota: 2, mostDelay: 5 * time.Second},
		{name: "checks", form: wait.ForChecks, quota: 5, mostDelay: 15 * time.Second},
		{name: "an inbox that has fallen silent", form: wait.ForRun, heardLongAgo: true, quota: 2, mostDelay: 5 * time.Second},
		{name: "a GitHub that never answers 304", form: wait.ForRun, never304: true, quota: 22, mostDelay: 30 * time.Second},
	}
	for _, c := range cases {
		testworld.Run(t, func(w *testworld.World) {
			w.GitHub.Set(func(s *fakegithub.Settings) { s.Never304 = c.never304 })
			run := fakegithub.Run{ID: 1, Name: "CI", Commit: commit}
			started := w.GitHub.Repository("acme/api").SetRun(run)
			waiter := wait.Waiter{
				Inbox: wait.NoInbox{}, Settle: 10 * time.Second, Timeout: time.Hour, Show: func(wait.Result) {}, Warn: func(message string) { w.T.Error(message) },
				GitHub: &wait.Asker{Connect: func() (*ghapi.Credentials, error) { return w.Credentials(), nil }},
			}
			if c.heardLongAgo {
				arrival := ledger.NewArrival(ledger.Event{GUID: "a", Event: wait.WorkflowRun, Body: []byte(started.Payload)}, ledger.Now().Add(-2*time.Hour))
				w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{arrival}))
				waiter.Inbox = wait.LedgerInbox{Reader: received.Reader{Ledger: w.Ledger, Grant: ledger.Token{Owner: true}}}
			}
			endsAt := time.Now().Add(10*time.Minute + time.Second)
			time.AfterFunc(time.Until(endsAt), func() {
				run.Conclusion = "success"
				w.GitHub.Repository("acme/api").SetRun(run)
			})
			result, err := waiter.Wait(w.T.Context(), wait.Goal{Form: c.form, Topic: goals[c.form]})
			w.Must(err)
			calls := w.GitHub.Calls()
			want.Equal(w.T, c.name, result.Outcome, wait.Passed)
			want.Equal(w.T, c.name+": quota", calls.All-calls.Unchanged, c.quota)
			want.Between(w.T, c.name+": delay", time.Since(endsAt), 0, c.mostDelay)
		})
	}
}
