package alert_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

// pager is every channel, on loopback.
type pager struct {
	*testworld.World
	channels alert.Channels

	mu      sync.Mutex
	answers []int // for the next requests, in place of 200
	bodies  map[string][]string
}

func paging(t *testing.T, location string, test func(*pager)) {
	p := &pager{bodies: map[string][]string{}}
	server := httptest.NewServer(p)
	defer server.Close()
	p.channels = alert.Channels{WebhookURL: server.URL + "/webhook"}
	testworld.On(t, location, func(w *testworld.World) {
		p.World, w.Options.RescueAfter = w, reconciler.Never
		test(p)
	})
}

func (p *pager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.answers) == 0 {
		p.bodies[r.URL.Path] = append(p.bodies[r.URL.Path], string(body))
		return
	}
	if p.answers[0] == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "2")
	}
	w.WriteHeader(p.answers[0])
	p.answers = p.answers[1:]
}

func (p *pager) answer(codes ...int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers = codes
}

func (p *pager) take(path string) (bodies []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	bodies, p.bodies[path] = p.bodies[path], nil
	return bodies
}

// run makes a run after some time, as reconcile does, and returns the error of sending its alerts.
func (p *pager) run(after time.Duration) error {
	p.Wait(after)
	p.Must(alert.Raise(p.T.Context(), p.Ledger, p.channels, p.Options, p.Try(p.T.Context()), ledger.Now()))
	return outbox.New(p.Ledger, httpsend.Sender{Transport: p.World}, slog.New(slog.DiscardHandler), p.channels.Destinations()).Flush(p.T.Context())
}

// expect makes a run, and checks the kind and status of each message that the webhook then has.
func (p *pager) expect(after time.Duration, wanted ...string) (messages []alert.Message) {
	p.T.Helper()
	p.Must(p.run(after))
	var got []string
	for _, body := range p.take("/webhook") {
		var m alert.Message
		p.Must(json.Unmarshal([]byte(body), &m))
		messages, got = append(messages, m), append(got, fmt.Sprint(m.Kind, " ", m.Status))
	}
	if want.Equal(p.T, "messages", got, wanted); p.T.Failed() {
		p.T.FailNow()
	}
	return messages
}

func TestAnOutageIsOneMessageOfEachKind(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		paging(t, location, func(p *pager) {
			p.Sink.Always(fakegithub.Down)
			guids := p.Seed(p.Hook, 5000, 502, 10*time.Minute)
			p.expect(0)
			down := p.expect(25*time.Minute, "down firing")[0]
			want.Text(p.T, down.Text, "acme/api hook 103: down since 2026-03-10 11:50:00 UTC, with 5,000 deliveries", "5000 push", guids[0],
				"Deadline: 2026-03-13 11:50:00 UTC", "Payloads saved: 0 of 5000", "hookmend reconcile --repo acme/api --hook 103")
			p.expect(time.Hour)
			p.expect(48*time.Hour, "expiring firing")
			p.expect(time.Hour)
			p.expect(24*time.Hour, "expiring resolved", "gap firing")
			p.expect(time.Hour)
			p.Emit(1, fakegithub.Take)
			want.Equal(p.T, "incident", p.expect(0, "down resolved")[0].Incident, down.Incident)
			p.Must(p.Ledger.Dismiss(p.T.Context(), ledger.Dismissal{Before: ledger.Now()}, ledger.Now()))
			p.expect(0, "gap resolved")
		})
	})
}

func TestNewGapsAreToldAgainButNeverInAStorm(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Options.DownAfter = 1000 * time.Hour
		p.Sink.Always(fakegithub.Down)
		p.Seed(p.Hook, 2*72*12, 502, 72*time.Hour-3*time.Minute) // reading their details takes over a minute
		p.expect(0, "expiring firing")
		for range 4 {
			p.expect(5*time.Minute, "gap firing")
		}
		for range 10 {
			p.expect(5 * time.Minute)
		}
		p.expect(10*time.Minute, "gap firing")
	})
}

func TestOneDeadCredentialIsOneMessage(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		prefix, err := url.Parse(p.Sink.URL)
		p.Must(err)
		p.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{prefix}}
		for i := range 799 {
			p.GitHub.AddHook(fmt.Sprint("acme/r", i), p.Sink.URL)
		}
		p.expect(0)
		p.Token = "revoked"
		p.expect(5 * time.Minute)
		m := p.expect(30*time.Minute, "unreadable firing")[0]
		want.Equal(p.T, "hooks", []int{m.HookCount, len(m.Hooks)}, []int{800, 20})
		want.Text(p.T, m.Text, "401 Bad credentials", "hookmend doctor")
		p.expect(time.Hour)
		p.Token = fakegithub.Token
		p.expect(5*time.Minute, "unreadable resolved")
	})
}

func TestAChannelThatWasDownHearsInOrder(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Emit(1, fakegithub.Down)
		p.answer(503, 503)
		want.Error(p.T, p.run(time.Hour), "alert:webhook: answered 503")
		p.Wait(time.Second)
		p.Emit(1, fakegithub.Take)
		want.Error(p.T, p.run(time.Second), "503")
		p.answer(429)
		p.expect(time.Second, "down firing", "down resolved")
	})
}

func TestDeadLetters(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		testdb.Exec(p.T, p.Location, "INSERT INTO hookmend_outbox (destination, event, state) VALUES ('app', 'push', 'dead'), ('app', 'push', 'dead')")
		want.Text(p.T, p.expect(0, "dead_letters firing")[0].Text, "app: 2 dead letters", "2 push", "hookmend outbox --dead")
		_, err := p.Ledger.Requeue(p.T.Context(), []int64{1, 2})
		p.Must(err)
		p.expect(0, "dead_letters resolved")
	})
}

func TestSlackAndPagerDuty(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		base := p.channels.WebhookURL
		p.channels = alert.Channels{SlackURL: base + "/slack", PagerDutyURL: base + "/pagerduty", PagerDutyKey: "ROUTING-SECRET"}
		p.Sink.Always(fakegithub.Down)
		p.Hook.Seed(fakegithub.Event{Name: "<!channel>&\x1b[31m"}, 502)
		p.Must(p.run(time.Hour))
		p.Emit(1, fakegithub.Take)
		p.Must(p.run(2 * time.Hour)) // no header can carry that name, so the backlog stays

		slack, pagerDuty := p.take("/webhook/slack"), p.take("/webhook/pagerduty")
		want.Text(p.T, gjson.Get(slack[0], "text").Str, "1 &lt;!channel&gt;&amp;[31m")
		want.Equal(p.T, "markdown", gjson.Get(slack[0], "mrkdwn").Raw, "false")
		want.Equal(p.T, "trigger", gjson.Get(pagerDuty[0], "[routing_key,event_action,payload.severity,payload.source]").Raw, `["ROUTING-SECRET","trigger","critical","hookmend"]`)
		want.Equal(p.T, "resolve", gjson.Get(pagerDuty[1], "[event_action,dedup_key]").Raw, `["resolve",`+gjson.Get(pagerDuty[0], "dedup_key").Raw+`]`)
		want.Equal(p.T, "secrets in the ledger", testdb.Count(p.T, p.Location, "SELECT count(*) FROM hookmend_outbox WHERE body LIKE '%SECRET%'"), 0)
	})
}

func TestEachDisabledHookIsTold(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Options.Scope.AllHooks = true
		for _, hook := range []*fakegithub.Hook{p.Hook, p.GitHub.AddHook("acme/api", p.Sink.URL)} {
			p.GitHub.Set(func(*fakegithub.Settings) { hook.Disabled = true })
			p.expect(time.Minute)
			want.Text(p.T, p.expect(30*time.Minute, "unreadable firing")[0].Summary, fmt.Sprint("hook ", hook.ID, ": disabled"))
		}
	})
}

func TestATokenThatWasNeverRightIsTold(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Token = "wrong"
		p.expect(0)
		p.expect(29 * time.Minute)
		want.Text(p.T, p.expect(time.Minute, "unreadable firing")[0].Text, "acme/api: runs keep failing", "401")
		p.expect(24 * time.Hour)
		p.Token = fakegithub.Token
		p.expect(time.Minute, "unreadable resolved")
	})
}

func TestARunWithAnotherFilterResolvesNothingAtOnce(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Emit(1, fakegithub.Down)
		p.expect(time.Hour, "down firing")
		for _, events := range [][]string{{"issues"}, nil, {"issues"}} {
			p.Options.Filter.Events = events
			p.expect(5 * time.Minute)
		}
		p.expect(2*time.Hour, "down resolved") // by now the new filter is meant
	})
}

func TestEveryChannelHearsBothEnds(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		webhook, both := p.channels, p.channels
		both.SlackURL = webhook.WebhookURL + "/slack"
		p.Emit(1, fakegithub.Down)
		p.expect(time.Hour, "down firing")
		p.channels = both
		p.expect(time.Minute)
		p.channels = webhook
		p.Wait(time.Second)
		p.Emit(1, fakegithub.Take)
		p.expect(0, "down resolved")
		p.channels = both
		p.expect(time.Minute)
		slack := p.take("/webhook/slack")
		want.Equal(p.T, "messages", len(slack), 2)
		want.Text(p.T, slack[1], "no longer down")
	})
}

func TestARefusedAlertIsAnErrorUntilItsIncidentEnds(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.channels = alert.Channels{PagerDutyURL: p.channels.WebhookURL, PagerDutyKey: "wrong"}
		p.Emit(1, fakegithub.Down)
		p.answer(400)
		want.Error(p.T, p.run(time.Hour), "400")
		want.Error(p.T, alert.Untold(p.T.Context(), p.Ledger, p.channels.Names(), ledger.Now()), "outbox retry --dead")
		p.Wait(time.Second)
		p.Emit(1, fakegithub.Take)
		p.Must(p.run(0))
		p.Must(alert.Untold(p.T.Context(), p.Ledger, p.channels.Names(), ledger.Now())) // no trigger is left to follow the resolve
	})
}

func TestOneDeadReceiverBehindManyHooksIsAFewMessages(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Options.Scope.AllHooks = true
		p.Sink.Always(fakegithub.Down)
		for i := range 48 {
			if i < 24 {
				p.GitHub.AddHook("acme/api", p.Sink.URL).Seed(fakegithub.Event{}, 502)
			}
			p.Must(p.run(5 * time.Minute))
		}
		want.Between(p.T, "messages", len(p.take("/webhook")), 6, 7)
		want.Equal(p.T, "hooks that were told", testdb.Count(p.T, p.Location, "SELECT count(*) FROM hookmend_alerts WHERE incident <> ''"), 24)
	})
}
