package audit_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// rig audits one hook, which covers the repository api.
type rig struct {
	*testworld.World
	api     *fakegithub.Repository
	options audit.Options
	commits int

	// With the inbox, the Sink only carries deliveries into the fake clock's world. passedOn counts those.
	inbox    *inbox.Inbox
	passedOn int
}

func newRig(w *testworld.World) *rig {
	return &rig{World: w, api: w.GitHub.Repository("acme/api"), options: audit.Options{After: audit.DefaultAfter}}
}

// hookKinds makes the rig's hook one of each kind.
var hookKinds = map[string]func(*rig){
	"repository": func(*rig) {},
	"organization": func(r *rig) {
		r.replaceHook("acme")
		r.Options.Scope.Owners = []ghapi.Owner{{Account: "acme"}}
	},
	"App": func(r *rig) {
		r.replaceHook("")
		r.Options.Scope.Owners = []ghapi.Owner{{}}
		r.Token = ""
	},
}

func (r *rig) replaceHook(owner string) {
	r.GitHub.Set(func(*fakegithub.Settings) { r.Hook.Owner.Hooks = nil })
	r.Hook = r.GitHub.AddHook(owner, r.Sink.URL)
	r.Wait(time.Minute)
}

// inBothModes runs a test with the inbox and without, on each database.
func inBothModes(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("log", func(t *testing.T) { testworld.Each(t, func(w *testworld.World) { test(newRig(w)) }) })
	t.Run("inbox", func(t *testing.T) { testworld.Each(t, withInbox(test)) })
}

func withInbox(test func(*rig)) func(*testworld.World) {
	return func(w *testworld.World) {
		r := newRig(w)
		defer r.startInbox()()
		test(r)
	}
}

// startInbox puts the inbox behind the hook, and delivers a first event, from which the inbox's record counts.
func (r *rig) startInbox() (stop func()) {
	r.inbox = inbox.New(r.Ledger, inbox.Config{
		Secrets: []string{fakegithub.Secret}, Log: slog.New(slog.DiscardHandler),
		Route: func(e ledger.Event) []string {
			if e.Event == "ping" {
				return nil
			}
			return []string{"app"}
		},
	})
	r.Hook.Emit(fakegithub.Event{Name: "ping"})
	r.passOn()
	r.Wait(time.Minute)
	return r.inbox.Close
}

// rebuildUnattended is --rebuilt, with --replay-to at the inbox.
func (r *rig) rebuildUnattended() {
	r.options.Replayer = &replay.Replayer{Sender: httpsend.Sender{Transport: inProcess{r.inbox}}, To: r.Sink.URL, Secret: fakegithub.Secret}
}

// inProcess reaches a handler without leaving the fake clock's world.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	p.ServeHTTP(answer, req)
	return answer.Result(), nil
}

func (r *rig) passOn() {
	if r.inbox == nil {
		return
	}
	arrivals := r.Sink.Arrivals()
	for _, arrival := range arrivals[r.passedOn:] {
		req := httptest.NewRequest(http.MethodPost, inbox.Path, strings.NewReader(string(arrival.Body)))
		req.Header = arrival.Header
		answer := httptest.NewRecorder()
		r.inbox.ServeHTTP(answer, req)
		want.Equal(r.T, "the inbox's answer", answer.Code, http.StatusAccepted)
	}
	r.passedOn = len(arrivals)
}

// announce delivers events, and lets a second pass.
func (r *rig) announce(events ...fakegithub.Event) {
	r.GitHub.Announce(events...)
	r.passOn()
	r.Wait(time.Second)
}

// drop lets a second pass, and tells nobody of the events.
func (r *rig) drop(...fakegithub.Event) { r.Wait(time.Second) }

func (r *rig) newCommit() string {
	r.commits++
	return fmt.Sprintf("%040x", r.commits)
}

// tryAudit makes a pass and then an audit, as reconcile --audit does.
func (r *rig) tryAudit(ctx context.Context) (reconciler.HookReport, audit.Report, error) {
	r.T.Helper()
	credentials := r.Credentials()
	run, err := reconciler.Run(r.T.Context(), r.Ledger, credentials, r.Options)
	r.Must(err)
	r.Must(run.Err())
	r.passOn()
	reports, err := r.auditAfter(ctx, credentials, &run)
	return run.Hooks[0], reports[run.Hooks[0].Hook.ID], err
}

func (r *rig) auditAfter(ctx context.Context, credentials *ghapi.Credentials, run *reconciler.Report) (audit.Reports, error) {
	defer r.Wait(0) // tells GitHub the time
	return audit.Run(ctx, r.Ledger, credentials, r.Options, r.options, run)
}

func (r *rig) audit() audit.Report {
	r.T.Helper()
	_, report, err := r.tryAudit(r.T.Context())
	r.Must(err)
	return report
}

// auditWhenDue waits until everything so far is old enough to be judged.
func (r *rig) auditWhenDue() audit.Report {
	r.T.Helper()
	r.Wait(r.options.After + time.Minute)
	return r.audit()
}

// facts returns those of every hook that have any of some statuses, oldest first.
func (r *rig) facts(statuses ...ledger.FactStatus) []ledger.Fact {
	r.T.Helper()
	db := testdb.Open(r.T, r.Location)
	defer db.Close()
	var guids []string
	r.Must(sqlx.NewDb(db, "").SelectContext(r.T.Context(), &guids, `SELECT DISTINCT guid FROM hookmend_facts ORDER BY guid`))
	found, err := r.Ledger.Facts(r.T.Context(), guids)
	r.Must(err)
	found = slices.DeleteFunc(found, func(f ledger.Fact) bool { return !slices.Contains(statuses, f.Status) })
	slices.SortStableFunc(found, func(a, b ledger.Fact) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.HookID, b.HookID))
	})
	return found
}

// wantGaps wants the unlogged gaps, oldest first, each as its event and its subject.
func (r *rig) wantGaps(wanted ...string) {
	r.T.Helper()
	var gaps []string
	for _, f := range r.facts(ledger.FactMissing) {
		gaps = append(gaps, f.Name()+" "+string(f.Subject))
	}
	want.Equal(r.T, "unlogged gaps", gaps, wanted)
}

// forward lets the outbox send what is queued, and returns what the application behind the inbox got.
func (r *rig) forward() (got []fakegithub.Arrival) {
	application := http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		got = append(got, fakegithub.Arrival{GUID: req.Header.Get("X-GitHub-Delivery"), Header: req.Header, Body: body})
	})
	destination := outbox.Destination{
		Name: "app", URL: r.Sink.URL, Schedule: outbox.DefaultSchedule, Compose: outbox.Forward(outbox.Signing{Secrets: []string{fakegithub.Secret}, KeepsOriginal: true}, nil), Concurrency: 1,
		Superseded: subject.Send, // so that only the audit withholds
	}
	relay := outbox.New(r.Ledger, httpsend.Sender{Transport: inProcess{application}}, slog.New(slog.DiscardHandler), []outbox.Destination{destination})
	ctx, cancel := context.WithCancel(r.T.Context())
	var relaying sync.WaitGroup
	relaying.Go(func() { relay.Run(ctx) })
	r.Wait(5 * time.Second)
	cancel()
	relaying.Wait()
	return got
}
