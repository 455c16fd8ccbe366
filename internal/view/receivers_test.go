package view_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// passOf makes a pass over acme/REPOSITORY for a receiver, or with no name for flags alone.
func passOf(w *testworld.World, receiver, repository string) {
	w.Pass(func(o *reconciler.Options) {
		o.Scope.Owners = []ghapi.Owner{{Account: "acme", Repository: repository}}
		if receiver != "" {
			o.Receiver = reconciler.Receiver{Name: receiver, ConfigFile: "/etc/my hooks.yaml"}
		}
	})
}

func openGaps(w *testworld.World) []view.Gap {
	open, err := view.ReadGaps(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
	w.Must(err)
	return open.Gaps
}

// loseOneEventOnTwoHooks leaves acme/api of receiver ci, and acme/web of no receiver, each with a lost delivery and a blind gap.
func loseOneEventOnTwoHooks(w *testworld.World) (guid string, web *fakegithub.Hook) {
	web = w.GitHub.AddHook("acme/web", w.Sink.URL)
	w.Sink.Always(fakegithub.Down)
	guid = w.Hook.Seed(fakegithub.Event{At: time.Now()}, 502)
	web.Seed(fakegithub.Event{GUID: guid, At: time.Now()}, 502)
	passOf(w, "ci", "api")
	passOf(w, "", "web")
	w.Wait(80 * time.Hour)
	return guid, web
}

func TestDismissingForOneReceiverLeavesOtherHooksAlone(t *testing.T) {
	ci := view.Scope{Receivers: []string{"ci"}}
	for _, way := range []string{"ids", "gaps", "before"} {
		t.Run(way, func(t *testing.T) {
			testworld.Run(t, func(w *testworld.World) {
				guid, _ := loseOneEventOnTwoHooks(w)
				request := map[string]act.DismissRequest{
					"ids":    {Scope: ci, IDs: []string{guid, openGaps(w)[1].ID}},
					"gaps":   {Scope: ci, AllGaps: true},
					"before": {Scope: ci, Before: time.Now()},
				}[way]
				_, err := act.Dismiss(w.T.Context(), w.Ledger, request, ledger.Now())
				w.Must(err)
				var left []string
				for _, gap := range openGaps(w) {
					left = append(left, fmt.Sprint(gap.Hook.Name, " ", gap.Kind))
				}
				want.Equal(w.T, "gaps left", left, []string{"acme/web expired", "acme/web blind"})
			})
		})
	}
}

func TestACureCoversOnlyItsOwnHookBesideNamedReceivers(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		guid, web := loseOneEventOnTwoHooks(w)
		gaps := openGaps(w)
		want.Equal(w.T, "named", gaps[0].Cure, fmt.Sprintf("dismiss --config '/etc/my hooks.yaml' --receiver ci --hook %d %s", w.Hook.ID, guid))
		want.Equal(w.T, "unnamed", gaps[2].Cure, fmt.Sprintf("dismiss --hook %d %s", web.ID, guid))
	})
}

func TestAReceiverIsOKOnlyAfterARecentRunThatSucceeded(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		healthIs := func(when string, wanted view.Health) {
			passOf(w, "ci", "api") // so that its hook is ok
			status, err := view.ReadStatus(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
			w.Must(err)
			want.Equal(w.T, when, status.Receivers[0].Health, wanted)
		}
		healthIs("before a run has ended", view.HealthStale)
		w.Must(w.Ledger.RecordReceiverRun(w.T.Context(), "ci", ledger.LastRun{EndedAt: ledger.Now(), SucceededAt: ledger.Now()}))
		healthIs("after a success", view.HealthOK)
		w.Wait(time.Hour)
		healthIs("an hour later", view.HealthStale)
		w.Must(w.Ledger.RecordReceiverRun(w.T.Context(), "ci", ledger.LastRun{EndedAt: ledger.Now()}))
		healthIs("after a failure", view.HealthFailing)
	})
}

func TestStatusCountsEachHookOfABacklogThatTakesSeveralQueries(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Sink.Always(fakegithub.Down)
		w.Options.RescueAfter = reconciler.Never
		wanted := map[string]int{"acme/a": 3, "acme/b": 620, "acme/c": 0, "acme/d": 40}
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			w.Seed(w.GitHub.AddHook(name, w.Sink.URL), wanted[name], 502, time.Hour)
			passOf(w, "", strings.TrimPrefix(name, "acme/"))
		}
		status, err := view.ReadStatus(w.T.Context(), w.Ledger, view.Scope{}, ledger.Now())
		w.Must(err)
		pending := map[string]int{}
		for _, h := range status.Hooks {
			pending[h.Name] = h.Pending
		}
		want.Equal(w.T, "pending", pending, wanted)
	})
}
