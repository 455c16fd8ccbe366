package compat

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// leftRunning is an earlier release that takes webhooks, forwards them and makes passes, and that nobody stops for the upgrade.
type leftRunning struct {
	*testing.T
	location      string
	release       launch.Binary
	hook          *fakegithub.Hook
	app           *fakegithub.Sink
	inbox, passes *launch.Process
}

func startRelease(t *testing.T, location string, release Release, binary launch.Binary) *leftRunning {
	github, app := fakegithub.Start(time.Now), fakegithub.StartSink()
	t.Cleanup(github.Close)
	t.Cleanup(app.Close)
	address := fmt.Sprint("127.0.0.1:", testdb.FreePort())
	old := &leftRunning{T: t, location: location, app: app, hook: github.AddHook("acme/api", "http://"+address+"/webhooks/github")}
	old.release = binary.With("HOOKMEND_API_URL="+github.URL, "HOOKMEND_LEDGER="+location, "HOOKMEND_RATE=unlimited",
		"GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)
	var err error
	if release == First { // it has no run
		old.inbox, err = old.release.Serve(address, "--forward", "app="+app.URL)
		want.NoError(t, err)
		t.Cleanup(old.inbox.Kill)
		old.passes, err = old.release.Start("reconcile", "--repo", "acme/api", "--every", "1s", "--admin-listen", "127.0.0.1:0")
	} else {
		file := filepath.Join(t.TempDir(), "hookmend.yaml")
		want.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "receivers:\n  bot: {repo: acme/api, every: 1s}\ndestinations:\n  app: {url: %q}\n", app.URL), 0o600))
		old.passes, err = old.release.Listening("run", address, "--config", file)
		old.inbox = old.passes
	}
	want.NoError(t, err)
	t.Cleanup(old.passes.Kill)
	return old
}

func (old *leftRunning) count(from string) int {
	return testdb.Count(old, old.location, "SELECT count(*) FROM "+from)
}

// migrateUnderLoad has the release take and forward events all the while.
func (old *leftRunning) migrateUnderLoad() {
	var emitting sync.WaitGroup
	defer emitting.Wait()
	untilMigrated, stop := context.WithCancel(old.Context())
	defer stop()
	emitting.Go(func() {
		for ; untilMigrated.Err() == nil; time.Sleep(5 * time.Millisecond) {
			old.hook.Emit(fakegithub.Event{})
		}
	})
	want.Eventually(old, "forwards and a pass", func() bool { return old.app.Count() > 0 && old.count("hookmend_deliveries") > 0 })
	migrate(old.T, old.location)
}

// failedPass matches what each release logs when it finds its tables changed.
var failedPass = regexp.MustCompile(`lease_holder|run failed.*hookmend_hook_receivers`)

func TestAnEarlierReleaseThatIsLeftRunningFailsAndWritesNothing(t *testing.T) {
	for name, release := range map[string]Release{"first": First, "previous": Previous} {
		t.Run(name, func(t *testing.T) {
			binary := release.Build(t)
			testdb.Each(t, func(t *testing.T, location string) {
				t.Parallel()
				old := startRelease(t, location, release, binary)
				old.migrateUnderLoad()
				failures := func() int { return len(failedPass.FindAllString(old.passes.Stderr.String(), -1)) }
				want.Eventually(t, "a pass to fail", func() bool { return failures() > 0 })

				// There is work for its inbox, its passes and its relay.
				testdb.Exec(t, location, `INSERT INTO hookmend_outbox (destination, event, body) VALUES ('app', 'order.paid', '{}')`)
				before, failedBefore := readContents(t, location), failures()
				old.hook.Emit(fakegithub.Event{})
				old.hook.Seed(fakegithub.Event{At: time.Now().Add(-time.Minute)}, http.StatusBadGateway)
				want.Eventually(t, "more passes to fail", func() bool { return failures() >= failedBefore+3 })

				after := readContents(t, location)
				for _, name := range []string{"deliveries", "attempts", "requests", "payloads", "events", "subjects", "outbox", "tries", "hooks"} {
					want.Equal(t, name, after[name].rows, before[name].rows)
				}
				contents{}.wantKept(t, location)
				ready, err := http.Get(old.inbox.AdminURL + "/readyz")
				want.NoError(t, err)
				defer ready.Body.Close()
				want.Equal(t, "/readyz", ready.StatusCode, http.StatusServiceUnavailable)

				refusal, err := old.release.Command("status").CombinedOutput()
				want.Error(t, err, "exit status 1")
				want.Text(t, string(refusal), "a newer hookmend wrote it")
			})
		})
	}
}
