package deploy

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// runCronJob wants exit 0, and returns the output.
func runCronJob(t *testing.T, n node) string {
	pod, args := n.cronJob(t)
	output, err := pod.Command(args...).CombinedOutput()
	want.Equal(t, "error after "+string(output), err, nil)
	return string(output)
}

// startDeployment moves the pod's two ports to loopback, waits until it is ready, and returns the inbox's address.
func startDeployment(t *testing.T, n node) (inboxURL string) {
	inboxAddress := fmt.Sprint("127.0.0.1:", testdb.FreePort())
	adminAddress := fmt.Sprint("127.0.0.1:", testdb.FreePort())
	pod, args := n.deployment(t)
	args[slices.Index(args, "--admin-listen=:9090")] = "--admin-listen=" + adminAddress
	if object(t, n.manifests, "Service").Get(`spec.ports.#(name=="http")`).Exists() {
		args[slices.Index(args, "--listen=:8080")] = "--listen=" + inboxAddress
	}
	process, err := pod.Start(args...)
	want.NoError(t, err)
	t.Cleanup(process.Kill)

	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		want.Eventually(t, path, func() bool {
			if process.Ended() {
				t.Fatalf("%v ended:\n%s", args, &process.Stderr)
			}
			resp, err := http.Get("http://" + adminAddress + path)
			if err != nil {
				return false
			}
			defer resp.Body.Close()
			return resp.StatusCode == http.StatusOK
		})
	}
	return "http://" + inboxAddress
}

func startGitHub(t *testing.T) (*fakegithub.Server, *fakegithub.Sink) {
	github := fakegithub.Start(time.Now)
	t.Cleanup(github.Close)
	sink := fakegithub.StartSink()
	t.Cleanup(sink.Close)
	return github, sink
}

// twoReceivers gives each receiver of testdata/config.yaml one lost delivery. They both go to the returned sink.
func twoReceivers(t *testing.T, binary launch.Binary, values ...string) (node, *fakegithub.Server, *fakegithub.Sink) {
	github, sink := startGitHub(t)
	github.AddHook("acme/api", sink.URL).Seed(fakegithub.Event{}, 502)
	github.AddHook("acme/deploy", sink.URL).Seed(fakegithub.Event{}, 502)
	secret := map[string]string{
		"API_URL":        github.URL,
		"CI_TOKEN":       fakegithub.Token,
		"private-key":    string(fakegithub.AppKeyPEM()),
		"webhook-secret": fakegithub.Secret,
	}
	manifests := render(t, append([]string{withConfig}, values...)...)
	return node{binary: binary, manifests: manifests, secret: secret}, github, sink
}

// wantInbox sends an event to a URL, and looks for it as someone would with kubectl exec.
func wantInbox(t *testing.T, pod launch.Binary, github *fakegithub.Server, url string) {
	guid := github.AddHook("acme/other", url).Emit(fakegithub.Event{})
	output, err := pod.Command("events", "--json").CombinedOutput()
	want.Equal(t, "error after "+string(output), err, nil)
	want.Text(t, string(output), guid)
}

func TestTheRenderedPodsRun(t *testing.T) {
	binary, err := launch.Build(t.TempDir())
	want.NoError(t, err)

	t.Run("a token and SQLite", func(t *testing.T) {
		github, sink := startGitHub(t)
		github.AddHook("acme/api", sink.URL).Seed(fakegithub.Event{}, 502)
		n := node{
			binary:    binary,
			manifests: render(t, "--set", "hooks.repos={acme/api},github.apiUrl="+github.URL),
			secret:    map[string]string{"github-token": fakegithub.Token},
		}
		want.Text(t, runCronJob(t, n), "/ledger/ledger.db", "1 recovered, 0 pending")

		pod, args := n.prepare(t, object(t, n.manifests, "Job").Get("spec.template.spec"))
		want.NoError(t, pod.Command(args...).Run())
	})
	t.Run("a CronJob without alert channels, on an earlier release's PostgreSQL ledger", func(t *testing.T) {
		github, sink := startGitHub(t)
		github.AddHook("acme/api", sink.URL).Seed(fakegithub.Event{}, 502)
		location := testdb.Postgres(t)
		compat.Format1.Restore(t, location)
		n := node{
			binary:    binary,
			manifests: render(t, "--set", "hooks.repos={acme/api},ledger.type=postgres,github.apiUrl="+github.URL),
			secret:    map[string]string{"github-token": fakegithub.Token, "ledger-url": location},
		}
		want.Text(t, runCronJob(t, n), "1 recovered, 0 pending")
	})
	t.Run("an App, PostgreSQL and the inbox", func(t *testing.T) {
		github, sink := startGitHub(t)
		n := node{
			binary:    binary,
			manifests: render(t, "-f", "testdata/everything.yaml", "--set", "github.apiUrl="+github.URL),
			secret: map[string]string{
				"private-key":    string(fakegithub.AppKeyPEM()),
				"ledger-url":     testdb.Postgres(t),
				"receipts-url":   "ledger",
				"webhook-secret": fakegithub.Secret,
			},
		}
		pod, args := n.deployment(t)
		serve, err := pod.Serve("127.0.0.1:0", args[1:]...)
		want.NoError(t, err)
		defer serve.Kill()
		github.AddHook("acme/other", sink.URL)
		github.AddHook("", serve.URL+inbox.Path).Seed(fakegithub.Event{}, 502)
		want.Text(t, runCronJob(t, n), "Ledger postgres://", "receipts   the ledger", "1 recovered, 0 pending")
	})
	t.Run("a file that names the ledger, with the CronJob and serve", func(t *testing.T) {
		n, github, sink := twoReceivers(t, binary, "--set", "ledger.type=postgres,receiver.enabled=true,receiver.webhookPath=/hooks",
			"--set-literal", "config.ledger=${LEDGER_URL}")
		n.secret["LEDGER_URL"] = testdb.Postgres(t)
		runCronJob(t, n)
		want.Equal(t, "recovered deliveries", sink.Count(), 2)
		pod, _ := n.deployment(t)
		wantInbox(t, pod, github, startDeployment(t, n)+"/hooks")
	})
	t.Run("run on SQLite, without an inbox", func(t *testing.T) {
		n, _, sink := twoReceivers(t, binary, "--set", "run.enabled=true")
		startDeployment(t, n)
		want.Eventually(t, "both deliveries", func() bool { return sink.Count() == 2 })
	})
	t.Run("run on PostgreSQL, with an inbox", func(t *testing.T) {
		n, github, sink := twoReceivers(t, binary, withRun, "--set", "ledger.type=postgres")
		n.secret["ledger-url"] = testdb.Postgres(t)
		inboxURL := startDeployment(t, n)
		want.Eventually(t, "both deliveries", func() bool { return sink.Count() == 2 })
		pod, _ := n.deployment(t)
		wantInbox(t, pod, github, inboxURL+"/team/hooks")
	})
}
