package audit_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestAPushIsWithheldHoweverManyLieBetweenItAndOneThatArrived(t *testing.T) {
	t.Parallel()
	testworld.Run(t, withInbox(func(r *rig) {
		r.rebuildUnattended()
		const dropped = 502 // more than one batch of facts
		for range dropped {
			r.drop(r.api.Push("main", r.newCommit()))
		}
		r.announce(r.api.Push("main", r.newCommit()))
		r.forward()
		want.Equal(r.T, "withheld", r.auditWhenDue().Withheld, dropped)
		want.Equal(r.T, "forwarded", len(r.forward()), 0)
	}))
}

// replayByHand is replay --gaps --rebuilt. It returns each event's subject with its outcome.
func (r *rig) replayByHand(choice subject.WhenSuperseded) (outcomes []string) {
	r.T.Helper()
	ctx := r.T.Context()
	hooks, err := r.Ledger.Hooks(ctx)
	r.Must(err)
	planner := audit.Replay{
		Ledger: r.Ledger, Superseded: choice,
		CredentialsOf: func(ledger.Hook) (*ghapi.Credentials, error) { return r.Credentials(), nil },
	}
	items, _, err := planner.Items(ctx, hooks[0], r.facts(ledger.FactMissing))
	r.Must(err)
	receiver := inProcess{http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	r.Must(replay.Replayer{Ledger: r.Ledger, Sender: httpsend.Sender{Transport: receiver}, To: r.Sink.URL}.Send(ctx, items))
	for _, item := range items {
		outcomes = append(outcomes, fmt.Sprint(item.Gap.Subject(), " ", item.Outcome, warningOf(item)))
	}
	return outcomes
}

func warningOf(item replay.Item) string {
	switch {
	case item.Outcome != replay.Replayed:
	case item.LaterGUID != "":
		return ", and is stale"
	case item.Reason != "":
		return ", and may be stale"
	}
	return ""
}

func TestAForcedRebuildSaysThatAnEventIsStale(t *testing.T) {
	t.Parallel()
	testworld.Run(t, func(w *testworld.World) {
		r := newRig(w)
		r.drop(r.api.Push("main", r.newCommit()))
		r.drop(r.api.Push("quiet", r.newCommit()))
		want.Equal(r.T, "gaps", r.auditWhenDue().Unlogged, 2)
		r.announce(r.api.Push("main", r.newCommit()))
		_, err := reconciler.Run(r.T.Context(), r.Ledger, r.Credentials(), r.Options)
		r.Must(err)

		const branch = "acme/api@refs/heads/"
		want.Equal(r.T, "outcomes", r.replayByHand(subject.Send), []string{branch + "main replayed, and is stale", branch + "quiet replayed"})
	})
}

func TestAnOldPushIsNotSentIfItsBranchMovedWhileTheAuditWasOff(t *testing.T) {
	t.Parallel()
	testworld.Each(t, func(w *testworld.World) {
		r := newRig(w)
		for _, branch := range []string{"main", "quiet", "quiet", "deleted"} {
			r.drop(r.api.Push(branch, r.newCommit()))
		}
		want.Equal(r.T, "gaps", r.auditWhenDue().Unlogged, 4)
		r.announce(r.api.Push("main", r.newCommit()), r.api.DeleteBranch("deleted"))
		for range 5 {
			r.Wait(24 * time.Hour)
			_, err := reconciler.Run(r.T.Context(), r.Ledger, r.Credentials(), r.Options)
			r.Must(err)
		}

		const branch = "acme/api@refs/heads/"
		want.Equal(r.T, "outcomes", r.replayByHand(""), []string{
			branch + "main unrebuildable", branch + "quiet replayed", branch + "quiet replayed", branch + "deleted unrebuildable",
		})
		r.wantGaps("push "+branch+"main", "push "+branch+"deleted")
		want.Equal(r.T, "outcomes on request", r.replayByHand(subject.Send), []string{
			branch + "main replayed, and may be stale", branch + "deleted replayed, and may be stale",
		})
		r.wantGaps()
	})
}
