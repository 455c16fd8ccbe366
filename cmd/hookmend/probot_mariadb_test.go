package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// probotConfig leaves grace and backoff at their defaults, so that a slow machine cannot make an event look lost and have it sent twice.
const probotConfig = `
serve:
  webhook-secret: [%s]
receivers:
  bot:
    repo: acme/api
    receipts: %s
    destination: bot
    every: 500ms
destinations:
  bot:
    url: %s/hook
    secret: %s
    timeout: 2m
    schedule: [200ms, 500ms, 1s, 1s, 2s, 4s, 8s, 16s, 30s, 30s]
`

func TestProbotStoresEachEventOnceThroughAnOutageARestoreAndARotation(t *testing.T) {
	t.Parallel()
	const oldSecret, newSecret, newBotSecret = "the-old-secret", "the-new-secret", "the-bots-new-secret"
	d := newProbotDeployment(t)
	d.setSecretOnGitHub(oldSecret)
	d.startBot(oldSecret)
	d.startHookmend(oldSecret, oldSecret)
	d.openIssues(3)
	d.awaitAllStored("the first events")
	backup := testdb.BackUpMariaDB(t, d.database)

	// The outage takes the application first, and then hookmend too. Only GitHub has the events from then on.
	d.stopBot()
	d.openIssues(2)
	want.Eventually(t, "a failed try", func() bool { return d.botAddress.unanswered.Load() > 0 })
	d.stopHookmend()
	missed := d.openIssues(2)
	d.startBot(oldSecret)
	d.startHookmend(oldSecret, oldSecret)
	d.awaitAllStored("the events of the outage")

	// The restore loses all that came after the backup. The inbox still holds those events.
	testdb.RestoreMariaDB(t, d.database, backup)
	want.Equal(t, "rows after the restore", d.rows("TRUE"), 3)
	want.Eventually(t, "the events that the restore lost", func() bool {
		// A pass of run may hold the hook's lease, so the command can have to be repeated.
		d.run("reconcile", "--receiver", "bot", "--since", "1h", "--grace", "1ms")
		return d.rows("TRUE") >= len(d.guids)
	})
	d.awaitAllStored("the end of the restore")

	// GitHub's secret is rotated as the manual says: both secrets, the change on GitHub, and then the new one alone.
	d.stopHookmend()
	d.startHookmend(oldSecret, newSecret, oldSecret)
	d.openIssues(1)
	d.setSecretOnGitHub(newSecret)
	d.openIssues(1)
	d.awaitAllStored("an event with each secret")

	// The application's own secret changes during a pause, in the same restart that drops GitHub's old one.
	d.run("outbox", "pause", "bot")
	d.stopHookmend()
	d.startHookmend(newBotSecret, newSecret)
	d.openIssues(2)
	d.stopBot()
	d.startBot(newBotSecret)
	d.run("outbox", "resume", "bot")
	d.awaitAllStored("the events of the pause")
	d.stopHookmend()

	want.Equal(t, "rows", d.rows("TRUE"), len(d.guids))
	for i, guid := range d.guids {
		want.Equal(t, fmt.Sprint("rows of issue ", i+1), d.rows(fmt.Sprintf("delivery_id = '%s' AND issue = %d", guid, i+1)), 1)
		want.Eventually(t, "Probot's word that it verified "+guid, func() bool { return strings.Contains(d.botOutput.String(), "verified "+guid) })
	}
	want.Equal(t, "requests that Probot refused", d.botAddress.refused.Load(), 0)
	want.Equal(t, "deliveries that the inbox refused", d.inboxAddress.refused.Load(), 0)
	for _, guid := range missed {
		want.Equal(t, "redeliveries of an event that hookmend missed", d.hooks[0].Requests(guid), 1)
	}
	want.Equal(t, "all redeliveries", d.github.Calls().Redeliveries, len(missed))
	d.run("gaps")

	// This shows that Probot's verifier is at work, and that it no longer takes the old secret.
	want.Equal(t, "Probot's answer to the old secret", d.postToBot(oldSecret), http.StatusBadRequest)
	want.Equal(t, "rows after that", d.rows("TRUE"), len(d.guids))
}

// steadyAddress stands before a process that gets a new port at each start. It answers 502 while there is none.
type steadyAddress struct {
	*httptest.Server
	target              atomic.Pointer[url.URL]
	unanswered, refused atomic.Int64
}

func startSteadyAddress(t *testing.T) *steadyAddress {
	a := &steadyAddress{}
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target := a.target.Load()
		if target == nil {
			a.unanswered.Add(1)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport = &http.Transport{DisableKeepAlives: true}
		proxy.ModifyResponse = func(resp *http.Response) error {
			if resp.StatusCode/100 == 4 {
				a.refused.Add(1)
			}
			return nil
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(a.Close)
	return a
}

// probotDeployment is hookmend run, with a real Probot application behind it that stores events in MariaDB.
type probotDeployment struct {
	*stage
	nodeModules, database    string
	inboxAddress, botAddress *steadyAddress
	running                  *launch.Process
	botOutput                launch.Output // of every start
	killBot                  func()
	guids                    []string // in the order of their issues' numbers
}

func newProbotDeployment(t *testing.T) *probotDeployment {
	nodeModules := filepath.Join(cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools"), "npm/node_modules")
	for _, name := range []string{"probot", "mariadb"} {
		if _, err := os.Stat(filepath.Join(nodeModules, name)); err != nil {
			testdb.Skip(t, "the npm package "+name+", which .ci/run installs")
		}
	}
	testdb.Need(t, "node")
	d := &probotDeployment{
		stage: newStage(t, testdb.SQLite(t)), nodeModules: nodeModules, database: testdb.MariaDB(t),
		inboxAddress: startSteadyAddress(t), botAddress: startSteadyAddress(t),
	}
	testdb.Exec(t, d.database, `CREATE TABLE gh_event (delivery_id CHAR(36) NOT NULL, issue INT NOT NULL, INDEX (delivery_id))`)
	d.hooks[0].PointAt(d.inboxAddress.URL + inbox.Path)
	d.hookmend = d.hookmend.With("HOOKMEND_WEBHOOK_SECRET=") // the file has the secrets
	return d
}

var botPort = regexp.MustCompile(`listening (\d+)\n`)

func (d *probotDeployment) startBot(secret string) {
	earlier := len(d.botOutput.String())
	node := exec.Command("node", "testdata/probot_mariadb.mjs")
	node.Env = append(os.Environ(), "NODE_MODULES="+d.nodeModules, "SECRET="+secret, "API_URL="+d.github.URL, "DATABASE_URL="+d.database)
	node.Stdout, node.Stderr = &d.botOutput, os.Stderr
	want.NoError(d, node.Start())
	d.killBot = sync.OnceFunc(func() {
		_ = node.Process.Kill()
		_ = node.Wait() // it reports the kill
	})
	d.Cleanup(d.killBot)
	var port []string
	want.Eventually(d, "Probot's port", func() bool {
		port = botPort.FindStringSubmatch(d.botOutput.String()[earlier:])
		return port != nil
	})
	d.botAddress.target.Store(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port[1]})
}

func (d *probotDeployment) stopBot() {
	d.botAddress.target.Store(nil)
	d.killBot()
}

func (d *probotDeployment) startHookmend(botSecret string, githubSecrets ...string) {
	file := d.writeConfig(fmt.Sprintf(probotConfig, strings.Join(githubSecrets, ", "), d.database, d.botAddress.URL, botSecret))
	d.hookmend = d.hookmend.With("HOOKMEND_CONFIG=" + file)
	// The first pass starts with the inbox. GitHub's answers wait until the inbox can be reached, or that pass's redeliveries could fail.
	reachable := make(chan struct{})
	defer close(reachable)
	d.setFault(func(http.ResponseWriter, *http.Request, http.Handler) bool {
		<-reachable
		return false
	})
	p, err := d.hookmend.Listening("run", "127.0.0.1:0")
	want.NoError(d, err)
	d.Cleanup(func() {
		p.Kill()
		if d.Failed() {
			d.Log(p.Stderr.String())
		}
	})
	d.running = p
	target, err := url.Parse(p.URL)
	want.NoError(d, err)
	d.inboxAddress.target.Store(target)
}

func (d *probotDeployment) stopHookmend() {
	d.inboxAddress.target.Store(nil)
	want.Equal(d, "the exit code of run", d.running.Stop(syscall.SIGTERM), 0)
}

func (d *probotDeployment) setSecretOnGitHub(secret string) {
	d.github.Set(func(*fakegithub.Settings) { d.hooks[0].Secret = secret })
}

func openedIssue(number int) string {
	return fmt.Sprintf(`{"action":"opened","issue":{"number":%d,"title":"Café ☕"},"repository":{"id":1,"full_name":"acme/api"}}`, number)
}

// openIssues has GitHub send some events, and returns their GUIDs.
func (d *probotDeployment) openIssues(n int) []string {
	for range n {
		d.guids = append(d.guids, d.hooks[0].Emit(fakegithub.Event{Name: "issues.opened", Payload: openedIssue(len(d.guids) + 1)}))
	}
	return d.guids[len(d.guids)-n:]
}

func (d *probotDeployment) rows(condition string) int {
	return testdb.Count(d, d.database, "SELECT count(*) FROM gh_event WHERE "+condition)
}

// awaitAllStored also waits for the outbox to record its answers, so that stopping a process next cannot cause a repeat.
func (d *probotDeployment) awaitAllStored(what string) {
	d.Helper()
	want.Eventually(d, what, func() bool {
		return d.rows("TRUE") >= len(d.guids) && d.count("hookmend_outbox WHERE state <> 'sent'") == 0
	})
	want.Equal(d, "rows after "+what, d.rows("TRUE"), len(d.guids))
}

// postToBot sends the application an event that hookmend has no part in, and returns the status of its answer.
func (d *probotDeployment) postToBot(secret string) int {
	body := openedIssue(0)
	req, err := http.NewRequestWithContext(d.Context(), http.MethodPost, d.botAddress.URL+"/hook", strings.NewReader(body))
	want.NoError(d, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-GitHub-Event", "issues")
	req.Header.Set("X-GitHub-Delivery", "not-from-github")
	signature.Sign(req.Header, secret, []byte(body))
	resp, err := http.DefaultClient.Do(req)
	want.NoError(d, err)
	defer resp.Body.Close()
	return resp.StatusCode
}
