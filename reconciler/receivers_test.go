package reconciler_test

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func asReceiver(name string) func(*reconciler.Options) {
	return func(o *reconciler.Options) { o.Receiver = reconciler.Receiver{Name: name, ConfigFile: "my hooks.yaml"} }
}

func overriding(o *reconciler.Options) { o.Receiver.ByHand = true }

func firstStoredHook(w *testworld.World) ledger.Hook {
	hooks, err := w.Ledger.Hooks(w.T.Context())
	w.Must(err)
	return hooks[0]
}

func countRows(w *testworld.World, from string) int {
	return testdb.Count(w.T, w.Location, "SELECT count(*) FROM "+from)
}

func TestOnlyAReceiversOwnRunClaimsItsHooks(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Pass(asReceiver("ci"), func(o *reconciler.Options) { o.DryRun = true })
		w.Pass(asReceiver("ci"), overriding)
		want.Equal(w.T, "receiver", firstStoredHook(w).Receiver, "")

		w.Pass(asReceiver("ci"))
		hook := firstStoredHook(w)
		want.Equal(w.T, "receiver", []string{hook.Receiver, hook.ConfigFile}, []string{"ci", "my hooks.yaml"})
	})
}

func TestAHookIsFreeADayAfterItsReceiverLastReadIt(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Pass(asReceiver("ci"))
		w.Wait(12 * time.Hour)
		w.Pass(asReceiver("ci"))
		w.Emit(1, fakegithub.Down)
		w.Sink.Always(fakegithub.Take)
		w.Wait(23 * time.Hour)
		for _, dryRun := range []bool{true, false} {
			refused := w.Try(w.T.Context(), asReceiver("deploy"), func(o *reconciler.Options) { o.DryRun = dryRun })
			want.Error(w.T, refused.Err(), "belongs to receiver ci", "receiver deploy left it alone", "free at 2026-03-12 00:00:00")
			want.Equal(w.T, "hooks", len(refused.Hooks), 0)
		}

		w.Wait(time.Hour)
		want.Equal(w.T, "recovered", w.Pass(asReceiver("deploy")).Recovered, 1)
		w.Pass()
		want.Equal(w.T, "receiver", firstStoredHook(w).Receiver, "deploy")
		w.Wait(25 * time.Hour)
		w.Pass()
		want.Equal(w.T, "receiver", firstStoredHook(w).Receiver, "")
	})
}

func TestARunByHandLeavesTheHooksPolicyAndHealth(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Emit(2, fakegithub.Down)
		w.Wait(3 * time.Hour)
		w.Pass(asReceiver("ci"))
		before := firstStoredHook(w)
		w.Wait(2 * time.Hour)

		elsewhere, err := url.Parse("http://127.0.0.1/elsewhere")
		w.Must(err)
		mistakes := map[string]func(*reconciler.Options){
			"a short window": func(o *reconciler.Options) { o.Window, o.Keep = time.Hour, time.Hour },
			"another event":  func(o *reconciler.Options) { o.Filter.Events = []string{"issues"} },
			"a wrong URL":    func(o *reconciler.Options) { o.Scope.HookURLs = []*url.URL{elsewhere} },
			"another scope": func(o *reconciler.Options) {
				hookURL, _ := url.Parse(w.Sink.URL)
				o.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{hookURL}}
			},
			"a wrong token": func(*reconciler.Options) { w.Token = "wrong" },
		}
		for name, mistake := range mistakes {
			w.Try(w.T.Context(), mistake)
			w.Try(w.T.Context(), mistake, asReceiver("ci"), overriding)
			w.Token = fakegithub.Token
			want.Equal(w.T, "the hook after "+name, firstStoredHook(w), before)
			standing, err := w.Ledger.Survey(w.T.Context(), before, ledger.Now(), nil)
			w.Must(err)
			want.Equal(w.T, "down after "+name, standing.DownSince > 0, true)
			want.Equal(w.T, "pending and gaps after "+name, []int{standing.Pending.Count, standing.Gaps()}, []int{2, 0})
		}
	})
}

func TestARunWithoutTheFileCanOnlyNarrow(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Pass(asReceiver("ci"), func(o *reconciler.Options) {
			o.Filter = ledger.Filter{SkipEvents: []string{"issues"}, FinalStatuses: []string{"403"}}
		})
		w.Hook.Seed(fakegithub.Event{Name: "issues"}, 502)
		w.Hook.Seed(fakegithub.Event{}, 403)
		w.Hook.Seed(fakegithub.Event{}, 502)
		w.Wait(10 * time.Minute)

		report := w.Try(w.T.Context())
		want.Equal(w.T, "recovered and skipped", []int{report.Hooks[0].Recovered, report.Hooks[0].Skipped}, []int{1, 2})
		want.Text(w.T, report.Notes[0], "by hand", "--config 'my hooks.yaml' --receiver ci")
		want.Equal(w.T, "recovered with the file", w.Pass(asReceiver("ci"), overriding).Recovered, 2)
	})
}

func TestAReceiverThatTakesAHookInANarrowRunBringsItsOwnFilters(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Pass()
		w.Pass(asReceiver("ci"), since(time.Hour), func(o *reconciler.Options) { o.Filter.SkipEvents = []string{"issues"} })
		w.Hook.Seed(fakegithub.Event{Name: "issues"}, 502)
		w.Wait(10 * time.Minute)
		report := w.Pass()
		want.Equal(w.T, "requested and skipped without the file", []int{report.Requested, report.Skipped}, []int{0, 1})
	})
}

func TestARunByHandRemembersWhatSinceHasRead(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Pass(asReceiver("ci"))
		covered := firstStoredHook(w).Reading.Coverage
		w.Wait(time.Hour)
		w.Pass(func(o *reconciler.Options) { o.Since = time.Now().Add(-time.Hour) })
		reading := firstStoredHook(w).Reading
		want.Equal(w.T, "ranges read by hand", len(reading.ByHand), 1)
		want.Equal(w.T, "coverage", reading.Coverage, covered)
	})
}

func TestARunByHandWithoutReceiptsHidesNoLoss(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		table := &fixedReceipts{guids: w.Emit(1, fakegithub.Take)}
		withTable := func(o *reconciler.Options) { o.ReceiptSource = table }
		withNone := func(o *reconciler.Options) { o.Receipts = reconciler.NoReceipts }
		w.Pass(asReceiver("ci"), withTable)
		w.Emit(1, fakegithub.Take) // and the receiver loses it
		w.Wait(10 * time.Minute)

		want.Equal(w.T, "usual receipts", w.Pass(withNone).UsualReceipts, "a table")
		w.Pass(withNone, asReceiver("ci"), overriding)
		want.Equal(w.T, "requested", w.Pass(asReceiver("ci"), withTable).Requested, 1)
	})
}

type fixedReceipts struct{ guids []string }

func (r *fixedReceipts) Held(context.Context, []string) ([]string, error) { return r.guids, nil }
func (r *fixedReceipts) String() string                                   { return "a table" }

func TestKeepPrunesOnlyWhatIsTheRunsOwn(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		web := w.GitHub.AddHook("acme/web", w.Sink.URL)
		onWeb := func(o *reconciler.Options) { o.Scope.Owners = []ghapi.Owner{{Account: "acme", Repository: "web"}} }
		keepAnHour := func(o *reconciler.Options) { o.Keep = time.Hour }
		w.Hook.Seed(fakegithub.Event{}, 200)
		web.Seed(fakegithub.Event{}, 200)
		w.Pass(asReceiver("ci"))
		w.Pass(asReceiver("web"), onWeb)
		testdb.Exec(w.T, w.Location,
			`INSERT INTO hookmend_payloads (delivery_id, repository_name, headers, body) SELECT id, '', '{}', '' FROM hookmend_deliveries`,
			`INSERT INTO hookmend_outbox (destination, event, state) VALUES
				('app', 'push', 'sent'), ('alert:slack', 'alert.down', 'sent'), ('alert:ci:slack', 'alert.down', 'sent'), ('alert:web:slack', 'alert.down', 'sent')`,
			`INSERT INTO hookmend_tries (outbox_id, destination, at, code, error, duration_ms) SELECT id, destination, 1, 200, '', 1 FROM hookmend_outbox`)
		w.Wait(2 * time.Hour)
		left := func() []int { return []int{countRows(w, "hookmend_payloads"), countRows(w, "hookmend_outbox")} }

		w.Pass(keepAnHour)
		w.Pass(keepAnHour, asReceiver("ci"), overriding)
		want.Equal(w.T, "payloads and outbox rows after runs by hand", left(), []int{2, 4})
		w.Pass(keepAnHour, asReceiver("ci"))
		want.Equal(w.T, "payloads and outbox rows after the receiver's run", left(), []int{1, 3})
		want.Equal(w.T, "its own messages", countRows(w, "hookmend_outbox WHERE destination = 'alert:ci:slack'"), 0)

		// The other receiver has left the file.
		w.Must(w.Ledger.Retire(w.T.Context(), []string{"web"}, nil, ledger.Now()))
		w.Wait(15 * 24 * time.Hour)
		w.Pass(asReceiver("ci"))
		w.Pass(asReceiver("ci"))
		want.Equal(w.T, "payloads and outbox rows in the end", left(), []int{0, 2})
		w.Must(w.Ledger.RecordReceiverRun(w.T.Context(), "ci", ledger.LastRun{EndedAt: 1, SucceededAt: 1}))
		w.Must(w.Ledger.RecordReceiverRun(w.T.Context(), "ci", ledger.LastRun{EndedAt: 2}))
		receivers, err := w.Ledger.ReceiverRuns(w.T.Context())
		w.Must(err)
		want.Equal(w.T, "receivers", receivers, []ledger.ReceiverRun{{Name: "ci", ConfigFile: "my hooks.yaml", EndedAt: 2, SucceededAt: 1, AddedAt: receivers[0].AddedAt}})
	})
}

func TestARunByHandKeepsToAScheduledRunsFiltersUnlessItNamesEvents(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Pass(func(o *reconciler.Options) { o.Receiver.Scheduled, o.Filter.SkipEvents = true, []string{"issues"} })
		policy := firstStoredHook(w).Policy
		w.Hook.Seed(fakegithub.Event{Name: "issues"}, 502)
		w.Wait(10 * time.Minute)
		want.Equal(w.T, "recovered with no flag", w.Pass().Recovered, 0)
		want.Equal(w.T, "recovered when named", w.Pass(func(o *reconciler.Options) { o.Filter.Events = []string{"issues"} }).Recovered, 1)
		want.Equal(w.T, "policy", firstStoredHook(w).Policy, policy)
		w.Wait(24 * time.Hour)
		want.Equal(w.T, "by hand, a day after the schedule stopped", w.Pass().ByHand, false)
	})
}

func TestARenamedReceiverTakesItsHooksThoughItsFirstRunFailsAndOneIsDeleted(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Options.Scope.AllHooks = true
		kept := w.GitHub.AddHook("acme/api", w.Sink.URL+"/other")
		inFile := func(names ...string) func(*reconciler.Options) {
			return func(o *reconciler.Options) { asReceiver(names[0])(o); o.Receiver.InFile = names }
		}
		w.Pass(inFile("ci"))
		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = []*fakegithub.Hook{kept} })
		w.Wait(time.Minute)
		want.Error(w.T, w.Try(w.T.Context(), inFile("builds", "ci")).Err(), "belongs to receiver ci")
		w.Token = "wrong"
		w.Try(w.T.Context(), inFile("builds"))
		w.Token = fakegithub.Token
		w.Wait(time.Minute)
		w.Pass(inFile("builds"))
		want.Equal(w.T, "its hooks", countRows(w, "hookmend_hooks WHERE receiver = 'builds'"), 2)
		want.Error(w.T, w.Try(w.T.Context(), inFile("ci")).Err(), "belongs to receiver builds")
	})
}
