package reconciler_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func skipSuperseded(o *options) { o.Filter.SkipSuperseded = true }

// pushTo delivers a push to each of the branches in turn, a second apart.
func pushTo(w *world, git *fakegithub.Branches, reply fakegithub.Reply, branches ...string) (guids []string) {
	w.Sink.Always(reply)
	for _, branch := range branches {
		guids = append(guids, w.Hook.Emit(git.Push(branch, time.Now())))
		w.Wait(time.Second)
	}
	return guids
}

func emitAbout(w *world, reply fakegithub.Reply, name, fields string) string {
	_, action, _ := strings.Cut(name, ".")
	w.Sink.Always(reply)
	defer w.Wait(time.Second)
	return w.Hook.Emit(fakegithub.Event{Name: name, Payload: fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},%s}`, action, fields)})
}

func TestOnlyWhatALaterArrivalSupersedesIsWithheld(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, "main", "quiet", "main", "quiet")
		live := pushTo(w, git, fakegithub.Take, "other", "main")

		dry := w.Pass(skipSuperseded, dryRun)
		want.Equal(w.T, "due and withheld in a dry run", []int{len(dry.Due), len(dry.Withheld)}, []int{2, 2})
		want.Text(w.T, dry.Withheld[0].Reason, "superseded by "+live[1])

		before := w.GitHub.Calls().Details
		pass := w.Pass(skipSuperseded)
		wantCounts(w, pass, counts{Requested: 2, Recovered: 2, Skipped: 2})
		want.Equal(w.T, "arrivals", takenOf(w, lost), []string{lost[1], lost[3]})
		want.Equal(w.T, "detail calls", w.GitHub.Calls().Details-before, 6)
		entry, _ := explain(w, lost[0])
		want.Text(w.T, entry.Reason, "superseded by "+live[1])
		totals, err := w.Ledger.Totals(w.T.Context(), []ledger.Hook{pass.Hook}, ledger.Now())
		w.Must(err)
		want.Equal(w.T, "pending in the metrics", totals[0].Pending, 0)

		w.Options.Filter.SkipSuperseded = true
		want.Equal(w.T, "withheld in a later dry run", len(w.Pass(dryRun).Withheld), 2)
		wantCounts(w, w.Passes(day, 5*day, nil), counts{Skipped: 2})
		want.Equal(w.T, "detail calls in later passes", w.GitHub.Calls().Details-before, 6)
	})
}

func TestByDefaultAPassMakesNoDetailCallAndTellsOfLatePushes(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		pushTo(w, git, fakegithub.Down, "main", "main")
		w.Sink.Always(fakegithub.Take)
		want.Equal(w.T, "notes after a recovery in order", w.Try(w.T.Context()).Notes, nil)

		pushTo(w, git, fakegithub.Down, "main", "main")
		pushTo(w, git, fakegithub.Take, "main")
		want.Text(w.T, strings.Join(w.Try(w.T.Context()).Notes, "\n"), "2 pushes went after a newer push", "--superseded skip")
		want.Equal(w.T, "detail calls", w.GitHub.Calls().Details, 0)
	})
}

func TestDetailCallsAreBounded(t *testing.T) {
	testworld.Run(t, func(w *world) {
		w.Options.Filter.SkipSuperseded, w.Options.RescueAfter = true, reconciler.Never
		git := fakegithub.NewBranches("acme/api")
		poison := pushTo(w, git, fakegithub.Reject, "a", "b")
		emitAbout(w, fakegithub.Take, "issues.opened", `"issue":{"number":1}`)
		refuse(w, http.StatusInternalServerError, poison...)
		w.Pass()
		want.Equal(w.T, "with no later success of the same event", w.GitHub.Calls().Details, 0)

		w.Passes(10*time.Minute, time.Hour, func() {
			pushTo(w, git, fakegithub.Take, slices.Repeat([]string{"busy"}, 10)...)
			refuse(w, http.StatusInternalServerError, poison...)
		})
		want.Equal(w.T, "for two pending deliveries, in six passes", w.GitHub.Calls().Details, 6)
	})
}

func TestAPushThatArrivesInMidPassSupersedesWhatIsStillQueued(t *testing.T) {
	testworld.Run(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		lost := pushTo(w, git, fakegithub.Down, slices.Repeat([]string{"main"}, 8)...)
		w.Sink.Always(fakegithub.Take)
		var live string
		time.AfterFunc(2500*time.Millisecond, func() { live = w.Hook.Emit(git.Push("main", time.Now())) })
		wantCounts(w, w.Pass(skipSuperseded), counts{Requested: 3, Recovered: 3, Skipped: 5})
		want.Equal(w.T, "arrivals", w.Sink.Stored(), append(lost[:3], live))
	})
}

func TestInAnyDoubtADeliveryIsSent(t *testing.T) {
	pullRequest := func(state string, minute int) string {
		return fmt.Sprintf(`"pull_request":{"number":1,"state":%q,"updated_at":"2026-03-10T12:%02d:00Z"}`, state, minute)
	}
	for name, play := range map[string]func(*world, *fakegithub.Branches) (lost string){
		"the later push got a 200 and has no receipt": func(w *world, git *fakegithub.Branches) string {
			w.Options.ReceiptSource = w.Sink
			pushTo(w, git, fakegithub.Take, "main")
			lost := pushTo(w, git, fakegithub.Down, "main")
			pushTo(w, git, fakegithub.Swallow, "main")
			return lost[0]
		},
		"the later push settled in a run that checked no receipts": func(w *world, git *fakegithub.Branches) string {
			pushTo(w, git, fakegithub.Take, "main")
			lost := pushTo(w, git, fakegithub.Down, "main")
			pushTo(w, git, fakegithub.Swallow, "main")
			w.Pass(func(o *options) { o.Filter.Events = []string{"issues"} })
			w.Options.ReceiptSource, w.Options.AllowMissing = w.Sink, true
			return lost[0]
		},
		"GitHub gives no payloads": func(w *world, git *fakegithub.Branches) string {
			lost := pushTo(w, git, fakegithub.Down, "main")
			pushTo(w, git, fakegithub.Take, "main")
			w.Fault("GET ", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
				return strings.Contains(r.URL.Path, "/deliveries/") && answer(http.StatusInternalServerError)(rw, r, next)
			})
			return lost[0]
		},
		"the hook delivers to the inbox": func(w *world, git *fakegithub.Branches) string {
			lost := pushTo(w, git, fakegithub.Down, "main")
			receive(w, pushTo(w, git, fakegithub.Take, "main")...)
			return lost[0]
		},
		"the pull request was closed, and a reopening is beyond the budget": func(w *world, _ *fakegithub.Branches) string {
			lost := emitAbout(w, fakegithub.Down, "pull_request.opened", pullRequest("open", 1))
			emitAbout(w, fakegithub.Take, "pull_request.closed", pullRequest("closed", 2))
			emitAbout(w, fakegithub.Take, "pull_request.closed", `"pull_request":{"number":2}`)
			emitAbout(w, fakegithub.Take, "pull_request.reopened", pullRequest("open", 3))
			return lost
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				lost := play(w, fakegithub.NewBranches("acme/api"))
				w.Sink.Always(fakegithub.Take)
				want.Equal(w.T, "superseded", w.Pass(skipSuperseded).Superseded, 0)
				want.Equal(w.T, "arrivals", w.Sink.Took(lost), 1)
			})
		})
	}
}

func TestAPassThatSkipsTellsOfTheLatePushesThatItCouldNotJudge(t *testing.T) {
	for name, test := range map[string]struct {
		later []string
		tells bool
	}{
		"the later push is to another branch": {later: []string{"a"}},
		"the detail calls run out":            {later: []string{"a", "b", "main"}, tells: true},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *world) {
				git := fakegithub.NewBranches("acme/api")
				lost := pushTo(w, git, fakegithub.Down, "main")
				pushTo(w, git, fakegithub.Take, test.later...)
				notes := strings.Join(w.Try(w.T.Context(), skipSuperseded).Notes, "\n")
				want.Equal(w.T, "arrivals", takenOf(w, lost), lost)
				want.Equal(w.T, "it tells: "+notes, strings.Contains(notes, "1 push went after a newer push"), test.tells)
			})
		})
	}
}

// recreateHook saves the payloads that are owed, deletes the hook, and adds one with the same URL.
func recreateHook(w *world) {
	w.Options.Filter.SkipSuperseded = true
	w.Wait(2 * time.Hour)
	w.Pass()
	w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
	w.Hook = w.GitHub.AddHook("acme/api", w.Hook.URL)
	w.Wait(2 * time.Hour)
}

func TestAGoneHooksGapIsNotReplayedOverTheOneThatSupersedesIt(t *testing.T) {
	testworld.Run(t, func(w *world) {
		lost := pushTo(w, fakegithub.NewBranches("acme/api"), fakegithub.Down, "main", "main")
		recreateHook(w)
		w.Try(w.T.Context())
		w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			w.Sink.Always(fakegithub.Take)
			return fakegithub.Down
		})
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		w.Must(w.Try(w.T.Context()).Err())
		want.Equal(w.T, "arrivals", w.Sink.Stored(), lost[1:])
	})
}

func TestAPassTellsOfAGoneHooksPushThatWentAfterOneOfTheNewHook(t *testing.T) {
	testworld.Each(t, func(w *world) {
		git := fakegithub.NewBranches("acme/api")
		pushTo(w, git, fakegithub.Down, "main")
		recreateHook(w)
		pushTo(w, git, fakegithub.Take, "main")
		w.Try(w.T.Context())
		w.Options.Replay = replayTo(w, fakegithub.Secret)
		want.Text(w.T, strings.Join(w.Try(w.T.Context()).Notes, "\n"), "1 push went after a newer push", "could not prove")
	})
}
