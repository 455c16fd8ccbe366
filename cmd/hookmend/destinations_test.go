package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// consumer is an application that keeps every request, whatever its signature.
type consumer struct {
	*httptest.Server
	mu       sync.Mutex
	arrivals []fakegithub.Arrival
}

func startConsumer(t *testing.T) *consumer {
	return startConsumerThen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// startConsumerThen lets next give the answers.
func startConsumerThen(t *testing.T, next http.Handler) *consumer {
	c := &consumer{}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		c.arrivals = append(c.arrivals, fakegithub.Arrival{Header: r.Header, Body: body})
		c.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *consumer) all() []fakegithub.Arrival {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.arrivals)
}

func (c *consumer) await(t *testing.T, count int) []fakegithub.Arrival {
	t.Helper()
	want.Eventually(t, fmt.Sprint(count, " requests"), func() bool { return len(c.all()) >= count })
	return c.all()
}

// destinationsFile writes a configuration file, and returns its path.
func (s *stage) destinationsFile(format string, args ...any) string {
	path := filepath.Join(s.TempDir(), "hookmend.yaml")
	want.NoError(s, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func TestTheStandardWebhooksVerifierAcceptsEitherSecretOfAPartner(t *testing.T) {
	t.Parallel()
	const newSecret, oldSecret = "whsec_bmV3IHNlY3JldCBvZiB0aGUgcGFydG5lcg==", "b2xkIHNlY3JldCBvZiB0aGUgcGFydG5lcg=="
	s, partner := newStage(t, testdb.SQLite(t)), startConsumer(t)
	s.serve("127.0.0.1:0", "--config", s.destinationsFile(`
destinations:
  partner:
    url: %s
    signature: standard-webhooks
    secret: [%s, %s]
    headers: {Authorization: Bearer token}`, partner.URL, newSecret, oldSecret))
	s.hooks[0].Emit(fakegithub.Event{Name: "push"})
	testdb.Exec(t, s.location, `INSERT INTO hookmend_outbox (destination, event, body) VALUES ('partner', 'order.paid', '{"order": "é"}')`)

	for _, arrival := range partner.await(t, 2) {
		for secret, isValid := range map[string]bool{newSecret: true, oldSecret: true, "b3RoZXI=": false} {
			verifier, err := standardwebhooks.NewWebhook(secret)
			want.NoError(t, err)
			want.Equal(t, "valid with "+secret, verifier.Verify(arrival.Body, arrival.Header) == nil, isValid)
		}
		want.Equal(t, "the id", arrival.Header.Get("Webhook-Id"), arrival.Header.Get("X-Event-Id"))
		want.Equal(t, "the extra header", arrival.Header.Get("Authorization"), "Bearer token")
		want.NoText(t, fmt.Sprint(arrival.Header), "X-Hub-")
	}
}

func TestWhatEachDestinationIsSignedWithDuringARotation(t *testing.T) {
	t.Parallel()
	// GitHub signs with fakegithub.Secret, which is the new secret here.
	s := newStage(t, testdb.SQLite(t))
	own, shared, forwarded := startConsumer(t), startConsumer(t), startConsumer(t)
	file := s.destinationsFile(`
serve: {webhook-secret: [%s, the-old-one]}
destinations:
  own: {url: %s, secret: its-own}
  shared: {url: %s}`, fakegithub.Secret, own.URL, shared.URL)
	serve := s.serve("127.0.0.1:0", "--config", file, "--forward", forwarded.URL)
	s.hooks[0].Emit(fakegithub.Event{Name: "push"})

	for secret, c := range map[string]*consumer{"its-own": own, "the-old-one": shared, fakegithub.Secret: forwarded} {
		arrival := c.await(t, 1)[0]
		signed := http.Header{}
		signature.Sign(signed, secret, arrival.Body)
		for _, name := range []string{"X-Hub-Signature-256", "X-Hub-Signature"} {
			want.Equal(t, name+" for "+secret, arrival.Header.Values(name), signed.Values(name))
		}
	}
	want.Text(t, serve.Stderr.String(), "still signed with the last webhook secret")
	want.NoText(t, serve.Stderr.String(), "signed with an old webhook secret")
}

func TestDeliveriesWithAnOldSecretAreLoggedOnce(t *testing.T) {
	t.Parallel()
	s, c := newStage(t, testdb.SQLite(t)), startConsumer(t)
	file := s.destinationsFile("serve: {webhook-secret: [the-new-one, %s]}", fakegithub.Secret)
	serve := s.serve("127.0.0.1:0", "--config", file, "--forward", c.URL)
	for range 3 {
		s.hooks[0].Emit(fakegithub.Event{Name: "push"})
	}
	c.await(t, 3)
	want.Equal(t, "warnings", strings.Count(serve.Stderr.String(), "signed with an old webhook secret"), 1)
	want.NoText(t, serve.Stderr.String(), fakegithub.Secret, "the-new-one")
}

// startProbot returns a real Probot's URL, and the ids of the deliveries that it accepts.
func startProbot(s *stage, secret string) (url string, accepted *launch.Output) {
	module := filepath.Join(cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools"), "npm/node_modules/probot/lib/index.js")
	if _, err := os.Stat(module); err != nil {
		testdb.Skip(s, "the npm package probot, which .ci/run installs")
	}
	accepted = &launch.Output{}
	node := exec.CommandContext(s.Context(), "node", "testdata/probot.mjs")
	node.Env = append(os.Environ(), "PROBOT_MODULE="+module, "SECRET="+secret, "API_URL="+s.github.URL)
	node.Stdout = accepted
	node.Stderr = os.Stderr
	want.NoError(s, node.Start())
	s.Cleanup(func() { _ = node.Wait() }) // the end of the test's context has killed it
	want.Eventually(s, "Probot's port", func() bool { return strings.Contains(accepted.String(), "\n") })
	return "http://127.0.0.1:" + strings.TrimSpace(accepted.String()) + "/hook", accepted
}

func TestProbotAcceptsItsOwnSecretAndRefusesTheInboxs(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	url, accepted := startProbot(s, "the-bots-secret")
	s.serve("127.0.0.1:0", "--config", s.destinationsFile(`
destinations:
  bot: {url: %s, secret: the-bots-secret}
  wrong: {url: %[1]s, schedule: 1ms}`, url))
	guid := s.hooks[0].Emit(fakegithub.Event{Name: "issues.opened"})

	want.Eventually(t, "both answers", func() bool { return s.count("hookmend_outbox WHERE state = 'unsent'") == 0 })
	want.Equal(t, "sent", s.count("hookmend_outbox WHERE destination = 'bot' AND state = 'sent'"), 1)
	want.Text(t, s.run("outbox", "--dead"), "wrong", "answered 400")
	want.Eventually(t, "Probot's handler", func() bool { return strings.Count(accepted.String(), guid) == 1 })
}
