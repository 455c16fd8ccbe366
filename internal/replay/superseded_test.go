package replay_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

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
				w.Options.Filter.SkipSuperseded = true
				w.Pass()
				for _, step := range test.history {
					step(w)
				}
				older, newer := loseTwoPushes(w)
				w.Must(w.Ledger.SettleByReplay(w.T.Context(), newer.Delivery.ID, ledger.Now()))

				items := []replay.Item{older}
				w.Must(replay.Withhold(w.T.Context(), w.Ledger, items, replay.AsPassesDo))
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
		history []step
		arrived bool
	}{
		"no receipts":                {arrived: true},
		"the inbox":                  {history: []step{receiveInInbox}},
		"an inbox that was left":     {history: []step{receiveInInbox, moveHook}, arrived: true},
		"a table":                    {history: []step{useOwnTable}},
		"a table that fell from use": {history: []step{useOwnTable, letTheWindowPass}, arrived: true},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Each(t, func(w *testworld.World) {
				w.Pass()
				for _, step := range test.history {
					step(w)
				}
				events := []subject.Event{{GUID: w.Emit(1, fakegithub.Take)[0]}}
				hook := w.Pass(func(o *reconciler.Options) { o.Receipts = reconciler.NoReceipts }).Hook

				w.Must(replay.MarkArrived(w.T.Context(), w.Ledger, hook, events))
				want.Equal(w.T, "arrived", events[0].Arrived, test.arrived)
			})
		})
	}
}

func TestAFailedReplayIsNotTriedAgainOverTheEventThatSupersedesIt(t *testing.T) {
	for choice, outcome := range map[replay.WhenSuperseded]replay.Outcome{
		replay.AsPassesDo:     replay.Superseded,
		replay.SkipSuperseded: replay.Superseded,
		replay.SendSuperseded: replay.Replayed,
	} {
		testworld.Run(t, func(w *testworld.World) {
			w.Options.Filter.SkipSuperseded = choice != replay.SkipSuperseded
			older, newer := loseTwoPushes(w)
			w.Sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
				w.Sink.Always(fakegithub.Take)
				return fakegithub.Down
			})
			items := []replay.Item{older, newer}
			replayer := replay.Replayer{Ledger: w.Ledger, Sender: httpsend.Sender{Transport: w}, To: w.Sink.URL, Secret: fakegithub.Secret, Superseded: choice}
			w.Must(replayer.Send(w.T.Context(), items))

			want.Equal(w.T, "outcomes", []replay.Outcome{items[0].Outcome, items[1].Outcome}, []replay.Outcome{outcome, replay.Replayed})
			want.Equal(w.T, "the older one arrived", w.Sink.Took(older.Delivery.GUID) > 0, outcome == replay.Replayed)
		})
	}
}
