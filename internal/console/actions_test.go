package console_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

func failSome(w *testworld.World, count int) []string {
	w.Sink.Always(fakegithub.Down)
	guids := w.Seed(w.Hook, count, http.StatusBadGateway, time.Hour)
	w.Pass()
	return guids
}

func TestAnActionTouchesNoMoreThanItSaid(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		const dismissed = "hookmend_deliveries WHERE dismissed_at > 0"
		failSome(w, 3)
		r := newReader(w).signIn()
		question := r.get("actions/new?do=dismiss&state=pending")
		want.Text(w.T, question.text(), "Dismiss 3 deliveries?")

		want.Text(w.T, r.agree(question, " ").text(), "Say why in the note")
		w.Hook.Seed(fakegithub.Event{At: time.Now().Add(-50 * time.Minute)}, http.StatusBadGateway) // it shows in the log late
		w.Pass()
		question = r.agree(question, "not needed")
		want.Text(w.T, question.text(), "More match now than the 3 that you saw", "Dismiss 4 deliveries?")
		want.Equal(w.T, "dismissed so far", r.count(dismissed), 0)

		w.Emit(2, fakegithub.Down) // these come after the question
		w.Pass()
		first, second := r.agree(question, "not needed"), r.agree(question, "not needed")
		want.Text(w.T, first.text(), "By on-call", "4 dismissed")
		want.Equal(w.T, "where a second click leads", second.url, first.url)
		want.Equal(w.T, "dismissed, and actions", []int{r.count(dismissed), r.count("hookmend_actions")}, []int{4, 1})
	})
}

func TestAnActionPastTheLimitIsRefused(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		hook := w.Pass().Hook
		testdb.Exec(w.T, w.Location, fmt.Sprintf(`
			INSERT INTO hookmend_deliveries (hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
				last_at, ok_at, redeliveries, cause, missing, settled_at, proof, state)
			WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			SELECT %d, 'guid' || i, 'push', '', 1, i, i, %d - i, TRUE, 1, 0, 0, '502', FALSE, 0, '', 'pending' FROM n`, act.MostTargets, hook.ID, time.Now().UnixMilli()))
		want.Text(w.T, newReader(w).signIn().get("actions/new?do=dismiss").text(), "More than 10,000 deliveries match")
	})
}

func TestWithoutTheCredentialAnActionShowsItsCommand(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Options.Filter.SkipEvents = []string{"star"}
		guids := failSome(w, 25)
		r := newReader(w).signIn()
		one := r.get("actions/new?do=redeliver&guid=" + guids[0])
		want.Text(w.T, one.text(), "hookmend reconcile --repo acme/api --hook 103 --api-url "+w.GitHub.URL+" --skip-event star --guid "+guids[0]+" --retry-now")
		want.NoText(w.T, one.html, `name="count"`)
		want.Text(w.T, r.get("actions/new?do=redeliver").text(), "Redeliver 25 deliveries from the command line", "--since 20", "may take in more")
	})
}

func TestAReplayGoesOnlyToTheConfiguredURL(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Incident(12 * time.Hour)
		r := newReader(w).signIn()
		path := "actions/new?do=replay&next=replay&to=http://127.0.0.1:1/typed&destination=http://127.0.0.1:1/typed"
		want.Text(w.T, r.get(path).text(), "lacks the receiver's replay-to", "--to RECEIVER_URL")

		r.abilities.sender = &act.Sender{ReplayURL: "http://127.0.0.1:2/HUSH"}
		question := r.get(path)
		want.Text(w.T, question.text(), "It goes to http://127.0.0.1:2")
		want.NoText(w.T, question.text(), "typed", "HUSH")
	})
}

func TestABlindGapIsDismissedAndTakenBack(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Incident(12 * time.Hour)
		r := newReader(w).signIn()
		question := r.get(r.get("gaps").find(w.T, `href="([^"]*)">Dismiss this one`))
		done := r.agree(question, "nothing happened then")
		want.Text(w.T, done.text(), "Dismiss 1 blind gap", "1 dismissed")
		want.Equal(w.T, "dismissed", []int{r.count("hookmend_blind_gaps WHERE dismissed_at > 0"), r.count("hookmend_deliveries WHERE dismissed_at > 0")}, []int{1, 0})
		r.agree(r.get(done.find(w.T, `href="([^"]*)">Undo`)), "")
		want.Equal(w.T, "dismissed after the undo", r.count("hookmend_blind_gaps WHERE dismissed_at > 0"), 0)
	})
}

func TestARunningActionCanBeStoppedFromAnotherReplica(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		failSome(w, 2)
		r := newReader(w).signIn()
		r.abilities.sender = &act.Sender{
			Credentials: func() (*ghapi.Credentials, error) { return w.Credentials(), nil },
			Redeliver: func(ctx context.Context, _ act.Redelivery) (int, error) {
				<-ctx.Done()
				return 1, ctx.Err()
			},
		}
		path := strings.TrimPrefix(r.agree(r.get("actions/new?do=redeliver"), "").url, r.site)
		other := newReader(w)
		other.cookie = r.cookie
		w.Wait(time.Minute)
		want.Text(w.T, other.get(path).text(), "running", "0 of 2 got through")
		other.post(path+"/stop", nil)
		w.Wait(2 * time.Second)
		want.Text(w.T, other.get(path).text(), "stopped", "on-call asked it to stop", "1 asked for again")

		testdb.Exec(w.T, w.Location, `UPDATE hookmend_actions SET ended_at = 0`) // as if its process had been killed
		w.Wait(time.Minute)
		want.Text(w.T, other.get(path).text(), "interrupted")
	})
}

func TestAnActionWhoseTargetsDidNotGetThroughIsNotCalledFinished(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		failSome(w, 2)
		r := newReader(w).signIn()
		r.abilities.sender = &act.Sender{
			Credentials: func() (*ghapi.Credentials, error) { return w.Credentials(), nil },
			Redeliver:   func(context.Context, act.Redelivery) (int, error) { return 2, nil },
		}
		done := r.agree(r.get("actions/new?do=redeliver"), "")
		want.Text(w.T, done.text(), "incomplete", "When it ended, 2 had not got through")
		want.Text(w.T, r.get("actions").text(), "Redeliver 2 deliveries incomplete")
	})
}

func TestACommandForOneOfAReceiversHooksNamesIt(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Options.Receiver = reconciler.Receiver{Name: "ci", ConfigFile: "hookmend.yaml"}
		guids := failSome(w, 1)
		want.Text(w.T, newReader(w).signIn().get("actions/new?do=redeliver").text(), "--receiver ci --hook 103 --guid "+guids[0])
	})
}

func TestForgettingAReceiverEndsItsProblems(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Options.Receiver = reconciler.Receiver{Name: "ci"}
		guids := failSome(w, 3)
		w.Wait(2 * time.Hour)
		r := newReader(w).signIn()
		const button = "actions/new?do=forget&receiver=ci"
		want.Text(w.T, r.get("").html, strings.ReplaceAll(button, "&", "&amp;"))
		question := r.get(button)
		want.Text(w.T, question.text(), "3 pending")
		want.Text(w.T, r.agree(question, "").text(), "finished")
		want.NoText(w.T, r.get("").text(), "A person is needed")
		want.Text(w.T, r.get("receivers/ci").html, guids[0])
		want.Text(w.T, r.get(fmt.Sprint("hooks/", w.Hook.ID)).text(), "forgotten")
	})
}
