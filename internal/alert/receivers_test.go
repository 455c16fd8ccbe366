package alert_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func pagingOnEach(t *testing.T, test func(*pager)) {
	testdb.Each(t, func(t *testing.T, location string) { paging(t, location, test) })
}

// become makes the next runs those of a receiver, or with "" of flags alone, for some repositories of acme.
func (p *pager) become(receiver string, repositories ...string) {
	p.channels.Receiver = receiver
	p.Options.Receiver = reconciler.Receiver{Name: receiver, ConfigFile: "hooks.yaml"}
	p.Options.Scope.Owners = nil
	for _, name := range repositories {
		p.Options.Scope.Owners = append(p.Options.Scope.Owners, ghapi.Owner{Account: "acme", Repository: name})
	}
}

// messagesFor counts the messages, sent or not, that were ever put on a channel.
func (p *pager) messagesFor(channel string) int {
	return testdb.Count(p.T, p.Location, "SELECT count(*) FROM hookmend_outbox WHERE destination = '"+channel+"'")
}

func TestOnlyAHooksReceiverTellsOfIt(t *testing.T) {
	pagingOnEach(t, func(p *pager) {
		p.GitHub.AddHook("acme/web", p.Sink.URL)
		othersSayNothing := func() {
			p.become("web", "web")
			p.expect(3 * time.Hour)
			p.become("", "api")
			p.expect(0)
			p.become("ci", "api")
			p.Options.Receiver.ByHand = true
			p.expect(0)
			p.become("ci", "api")
		}
		p.become("ci", "api")
		p.Emit(1, fakegithub.Down)
		p.expect(0)
		othersSayNothing()
		down := p.expect(0, "down firing")[0]
		want.Equal(p.T, "receiver", down.Receiver, "ci")
		want.Text(p.T, down.Summary, "receiver ci")
		want.Text(p.T, down.Next, "hookmend reconcile --config hooks.yaml --receiver ci")

		p.Emit(1, fakegithub.Take)
		othersSayNothing()
		want.Equal(p.T, "receiver", p.expect(0, "down resolved")[0].Receiver, "ci")
		want.Equal(p.T, "messages on other channels", p.messagesFor("alert:webhook")+p.messagesFor("alert:web:webhook"), 0)
	})
}

func TestAMistakeByHandRaisesNoAlert(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.become("ci", "api")
		p.expect(0)
		p.become("", "api")
		p.Token = "wrong"
		p.expect(0)
		p.expect(time.Hour)
	})
}

func TestAnAlertGoesWithItsHook(t *testing.T) {
	pagingOnEach(t, func(p *pager) {
		p.Emit(1, fakegithub.Down)
		incident := p.expect(time.Hour, "down firing")[0].Incident
		p.become("ci", "api")
		want.Equal(p.T, "incident", p.expect(time.Minute, "down firing")[0].Incident, incident)
		p.expect(time.Minute)

		p.become("deploy", "api")
		p.Emit(1, fakegithub.Take)
		want.Equal(p.T, "incident", p.expect(25*time.Hour, "down resolved")[0].Incident, incident)
		want.Equal(p.T, "messages on the former channels", []int{p.messagesFor("alert:webhook"), p.messagesFor("alert:ci:webhook")}, []int{1, 1})
	})
}

func TestReceiversThatSplitAnIncidentDoNotShareItsID(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Sink.Always(fakegithub.Down)
		p.Hook.Seed(fakegithub.Event{}, 502)
		names := []string{"api", "a", "b", "c", "d", "e"}
		for _, name := range names[1:] {
			p.GitHub.AddHook("acme/"+name, p.Sink.URL).Seed(fakegithub.Event{}, 502)
		}
		p.become("", names...)
		incident := p.expect(time.Hour, "down firing")[0].Incident
		p.become("ci", "api")
		want.NoText(p.T, p.expect(0, "down firing")[0].Incident, incident)
		p.become("rest", names[1:]...)
		want.Equal(p.T, "incident", p.expect(0, "down firing")[0].Incident, incident)
	})
}

func TestAReceiverTellsOnlyOfItsOwnChannelsDeadLetters(t *testing.T) {
	pagingOnEach(t, func(p *pager) {
		testdb.Exec(p.T, p.Location,
			"INSERT INTO hookmend_outbox (destination, event, state) VALUES ('app', 'push', 'dead'), ('alert:ci:slack', 'alert.down', 'dead')")
		p.become("ci", "api")
		want.Equal(p.T, "destination", p.expect(0, "dead_letters firing")[0].Destination, "alert:ci:slack")
		p.Must(alert.RaiseForServe(p.T.Context(), p.Ledger, alert.Channels{WebhookURL: p.channels.WebhookURL}, ledger.Now()))
		p.expect(3 * time.Hour)
		p.become("", "api")
		want.Equal(p.T, "destination", p.expect(0, "dead_letters firing")[0].Destination, "app")
	})
}

func TestAlertsOfTheFirstReleaseResolveAtOnce(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		prefix, err := url.Parse(p.Sink.URL)
		p.Must(err)
		p.Options.Scope.HookURLs = []*url.URL{prefix}
		p.Options.Filter = ledger.Filter{Events: []string{"push"}, MaxAges: []ledger.MaxAge{{Event: "push", Age: time.Hour}}}
		p.expect(0)

		sum := sha256.Sum256([]byte("{[acme/api] [] false [] [" + p.Sink.URL + "] false}"))
		scope := fmt.Sprintf("%x", sum[:8])
		p.Must(p.Ledger.ChangeAlerts(p.T.Context(), func([]ledger.Alert) ([]ledger.Alert, []ledger.OutboxRow) {
			return []ledger.Alert{
				{Subject: "hook 1", Kind: "down", Incident: "a", Channels: "alert:webhook", SeenAt: ledger.Now(), View: "{[push] [] [{push 1h0m0s}]}"},
				{Subject: "scope " + scope, Kind: "unreadable", Incident: "b", Channels: "alert:webhook", SeenAt: ledger.Now(), View: scope},
			}, nil
		}))
		p.expect(time.Minute, "down resolved", "unreadable resolved")
	})
}

func TestAnAlertIsAdoptedEvenAsItsFormerReceiverIsForgotten(t *testing.T) {
	pagingOnEach(t, func(p *pager) {
		p.Options.DownAfter = time.Minute
		p.become("old", "api")
		p.GitHub.Set(func(*fakegithub.Settings) { p.Hook.Disabled = true })
		p.expect(0)
		incident := p.expect(time.Minute, "unreadable firing")[0].Incident
		p.GitHub.Set(func(*fakegithub.Settings) { p.Hook.Disabled = false })
		p.Must(p.Ledger.RecordRunError(p.T.Context(), "old", 1, errors.New("it failed")))
		p.Must(p.Ledger.Retire(p.T.Context(), []string{"old"}, nil, ledger.Now()))
		p.become("new", "api")
		want.Equal(p.T, "incident", p.expect(15*24*time.Hour, "unreadable resolved", "gap firing")[0].Incident, incident)
		want.Equal(p.T, "receivers", testdb.Count(p.T, p.Location, "SELECT count(*) FROM hookmend_receivers WHERE name <> ''"), 1)
		want.Equal(p.T, "errors of runs", testdb.Count(p.T, p.Location, "SELECT count(*) FROM hookmend_receivers WHERE error <> ''"), 0)
	})
}

func TestOnlyARunThatSelectsAHookResolvesItsAlert(t *testing.T) {
	pagingOnEach(t, func(p *pager) {
		p.GitHub.AddHook("acme/web", p.Sink.URL)
		p.Emit(1, fakegithub.Down)
		p.expect(time.Hour, "down firing")
		p.Must(p.Ledger.Dismiss(p.T.Context(), ledger.Dismissal{Before: ledger.Now()}, ledger.Now()))
		p.become("", "web")
		p.expect(3 * time.Hour)
		p.become("", "api")
		p.expect(0, "down resolved")
	})
}

func (p *pager) problems() (words string) {
	snapshot, err := view.ReadSnapshot(p.T.Context(), p.Ledger, view.Scope{}, ledger.Now())
	p.Must(err)
	for _, problem := range snapshot.Problems {
		if problem.Kind != view.ProblemRunsStopped { // the pager records no runs
			words += fmt.Sprintln(report.WordProblem(problem, ledger.Now()))
		}
	}
	return words
}

func TestForgetEndsARemovedRepository(t *testing.T) {
	for _, receiver := range []string{"ci", ""} {
		paging(t, testdb.SQLite(t), func(p *pager) {
			p.GitHub.AddHook("acme/web", p.Sink.URL)
			p.GitHub.Set(func(*fakegithub.Settings) { p.Hook.Disabled = true })
			p.become(receiver, "api", "web")
			p.expect(0)
			incident := p.expect(time.Hour, "unreadable firing")[0].Incident
			p.become(receiver, "web")
			for range 10 {
				p.expect(48 * time.Hour)
			}
			p.Must(p.Ledger.RecordReceiverRun(p.T.Context(), receiver, ledger.LastRun{EndedAt: ledger.Now(), SucceededAt: ledger.Now()}))
			want.Text(p.T, p.problems(), fmt.Sprint("hookmend forget --hook ", p.Hook.ID))

			forgotten, err := act.Forget(p.T.Context(), p.Ledger, view.Scope{HookIDs: []int64{p.Hook.ID}}, ledger.Now())
			p.Must(err)
			want.Equal(p.T, "its blind gap", forgotten.Gaps, 1)
			want.Equal(p.T, "problems", p.problems(), "")
			want.Equal(p.T, "incident", p.expect(time.Minute, "unreadable resolved")[0].Incident, incident)
			p.expect(time.Minute)
		})
	}
}

func TestADeletedHooksAlertEndsWithItsReplacement(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Options.Scope.AllHooks = true
		other := p.GitHub.AddHook("acme/api", p.Sink.URL+"/other")
		p.expect(0)
		p.GitHub.Set(func(*fakegithub.Settings) { p.Hook.Owner.Hooks = []*fakegithub.Hook{other} })
		p.expect(6 * time.Minute)
		p.expect(time.Hour, "unreadable firing")
		p.GitHub.AddHook("acme/api", p.Sink.URL)
		p.expect(5*time.Minute, "unreadable resolved")
		for range 3 {
			want.Equal(p.T, "problems", p.problems(), "")
			p.expect(48 * time.Hour)
		}
	})
}
