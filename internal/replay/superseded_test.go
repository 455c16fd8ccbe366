package replay_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func judgeWithoutGitHub(w *testworld.World, choice subject.WhenSuperseded) *replay.Judge {
	return &replay.Judge{Ledger: w.Ledger, Superseded: choice, ClientOf: func(context.Context, ledger.Hook) (*ghapi.Client, error) {
		return nil, errors.New("no credential")
	}}
}

func judgeWithGitHub(w *testworld.World) *replay.Judge {
	return &replay.Judge{Ledger: w.Ledger, ClientOf: func(context.Context, ledger.Hook) (*ghapi.Client, error) { return w.Credentials().Own(), nil }}
}

func receiveInInbox(w *testworld.World) {
	event := ledger.Event{
		GUID:       w.Emit(1, fakegithub.Take)[0],
		Source:     ledger.SourceOf(ledger.RepositoryHook, w.Hook.ID),
		Event:      "star",
		ReceivedAt: ledger.Now(),
	}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: event}}))
	w.Passes(time.Hour, time.Hour, nil)
}

func moveHook(w *testworld.World) {
	w.Hook.PointAt(w.Sink.URL + "/moved")
	w.Passes(time.Hour, time.Hour, nil)
}

// loseTwoPushes lets two pushes to one branch expire, and returns the gaps that they leave.
func loseTwoPushes(w *testworld.World) (older, newer replay.Item) {
	git := fakegithub.NewBranches("acme/api")
	w.Sink.Always(fakegithub.Down)
	for range 2 {
		w.Hook.Emit(git.Push("main", time.Now()))
		w.Wait(time.Second)
	}
	w.Passes(20*time.Hour, 80*time.Hour, nil)
	gaps := planGaps(w)
	want.Equal(w.T, "gaps", len(gaps), 2)
	return gaps[0], gaps[1]
}

func TestAReplayWithholdsAsPassesDoUnlessTheHookNowDeliversToTheInbox(t *testing.T) {
	type step = func(*testworld.World)
	for name, test := range map[string]struct {
		history []step
		outcome replay.Outcome
	}{
		"never behind the inbox":   {outcome: replay.Superseded},
		"behind the inbox":         {history: []step{receiveInInbox}, outcome: replay.Unsent},
		"moved away from it":       {history: []step{receiveInInbox, moveHook}, outcome: replay.Superseded},
		"moved to its new address": {history: []step{receiveInInbox, moveHook, receiveInInbox}, outcome: replay.Unsent},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *testworld.World) {
				w.Pass()
				for _, step := range test.history {
					step(w)
				}
				older, newer := loseTwoPushes(w)
				w.Must(w.Ledger.SettleByReplay(w.T.Context(), newer.Delivery, ledger.Now()))

				items := []replay.Item{older}
				w.Must(judgeWithoutGitHub(w, "").Withhold(w.T.Context(), items))
				want.Equal(w.T, "the older push", items[0].Outcome, test.outcome)
			})
		})
	}
}

func useOwnTable(w *testworld.World) {
	w.Emit(1, fakegithub.Take)
	w.Pass(func(o *reconciler.Options) { o.ReceiptSource = w.Sink })
}

func letTheWindowPass(w *testworld.World) { w.Passes(20*time.Hour, 80*time.Hour, nil) }

func TestA2xxProvesAnArrivalOnlyWhereReceiptsNoLongerApply(t *testing.T) {
	type step = func(*testworld.World)
	for name, test := range map[string]struct {
		history      []step
		needsReceipt bool
	}{
		"no receipts":                {},
		"the inbox":                  {history: []step{receiveInInbox}, needsReceipt: true},
		"an inbox that was left":     {history: []step{receiveInInbox, moveHook}},
		"a table":                    {history: []step{useOwnTable}, needsReceipt: true},
		"a table that fell from use": {history: []step{useOwnTable, letTheWindowPass}},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *testworld.World) {
				w.Pass()
				for _, step := range test.history {
					step(w)
				}
				hook := w.Pass(func(o *reconciler.Options) { o.Receipts = reconciler.NoReceipts }).Hook
				logs, err := w.Ledger.LogsJudging(w.T.Context(), hook, ledger.Now())
				w.Must(err)
				want.Equal(w.T, "a mark needs a receipt", logs[0].NeedsReceipt, test.needsReceipt)
			})
		})
	}
}

func TestAReplaySendsNoPushWhileALaterOneIsUnread(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		older, newer := loseTwoPushes(w)
		w.Sink.Always(fakegithub.Take)
		w.Hook.Emit(fakegithub.NewBranches("acme/api").Push("other", time.Now()))
		w.Pass(func(o *reconciler.Options) { o.GUIDs = []string{"no-such-delivery"} }) // it lists the row, and judges nothing
		outcomes := func() []replay.Outcome {
			items := []replay.Item{older, newer}
			w.Must(judgeWithoutGitHub(w, "").Withhold(w.T.Context(), items))
			return []replay.Outcome{items[0].Outcome, items[1].Outcome}
		}
		want.Equal(w.T, "before a pass has read it", outcomes(), []replay.Outcome{replay.InDoubt, replay.InDoubt})
		w.Pass()
		want.Equal(w.T, "afterwards", outcomes(), []replay.Outcome{replay.Unsent, replay.Unsent})
	})
}

func TestAFailedReplayIsNotTriedAgainOverTheEventThatSupersedesIt(t *testing.T) {
	for choice, outcome := range map[subject.WhenSuperseded]replay.Outcome{
		"":           replay.Superseded,
		subject.Skip: replay.Superseded,
		subject.Send: replay.Replayed,
	} {
		testworld.Run(t, func(w *testworld.World) {
			if choice == subject.Skip {
				w.Options.Filter.Superseded = subject.Send
			}
			older, newer := loseTwoPushes(w)
			w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
				w.Sink.Always(fakegithub.Take)
				return fakegithub.Down
			})
			items := []replay.Item{older, newer}
			replayer := replay.Replayer{Ledger: w.Ledger, Sender: httpsend.Sender{Transport: w}, To: w.Sink.URL, Secret: fakegithub.Secret, Judge: judgeWithoutGitHub(w, choice)}
			w.Must(replayer.Send(w.T.Context(), items))

			want.Equal(w.T, "outcomes", []replay.Outcome{items[0].Outcome, items[1].Outcome}, []replay.Outcome{outcome, replay.Replayed})
			want.Equal(w.T, "the older one arrived", w.Sink.Took(older.Delivery.GUID) > 0, outcome == replay.Replayed)
		})
	}
}

func TestAPushIsInDoubtIfNobodyHasReadTheLogRecentlyAndGitHubCannotBeAsked(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		push, _ := loseTwoPushes(w)
		job := push
		job.Delivery.GUID, job.Delivery.Event, job.Delivery.Action = "a-job", "workflow_job", "in_progress"
		outcomes := func(judge *replay.Judge) []replay.Outcome {
			items := []replay.Item{push, job}
			w.Must(judge.Withhold(w.T.Context(), items))
			return []replay.Outcome{items[0].Outcome, items[1].Outcome}
		}
		w.Wait(time.Hour)
		want.Equal(w.T, "without a credential", outcomes(judgeWithoutGitHub(w, "")), []replay.Outcome{replay.InDoubt, replay.Unsent})
		want.Equal(w.T, "with one", outcomes(judgeWithGitHub(w)), []replay.Outcome{replay.Unsent, replay.Unsent})
		w.Pass()
		want.Equal(w.T, "after a pass", outcomes(judgeWithoutGitHub(w, "")), []replay.Outcome{replay.Unsent, replay.Unsent})

		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.Owner.Hooks = nil })
		w.Try(w.T.Context())
		w.Wait(24 * time.Hour)
		want.Equal(w.T, "once the hook is gone", outcomes(judgeWithoutGitHub(w, "")), []replay.Outcome{replay.Unsent, replay.Unsent})
	})
}

func TestAPushThatArrivesDuringAReplayCountsToo(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		older, _ := loseTwoPushes(w)
		items, judge := []replay.Item{older}, judgeWithGitHub(w)
		w.Must(judge.Withhold(w.T.Context(), items))
		want.Equal(w.T, "as planned", items[0].Outcome, replay.Unsent)

		w.Sink.Always(fakegithub.Take)
		later := w.Hook.Emit(fakegithub.NewBranches("acme/api").MoveTo("main", "another-commit", time.Now()))
		replayer := replay.Replayer{Ledger: w.Ledger, Sender: httpsend.Sender{Transport: w}, To: w.Sink.URL, Judge: judge}
		w.Must(replayer.Send(w.T.Context(), items))
		want.Equal(w.T, "at its turn", items[0].Outcome, replay.Superseded)
		want.Equal(w.T, "by", items[0].LaterGUID, later)
	})
}
