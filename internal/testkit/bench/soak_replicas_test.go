package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// The waits are shortened, so that minutes of the real schedule take seconds.
const (
	soakReconcile = "reconcile --repo acme/api --every 5s --grace 10s --backoff 1s --confirm-timeout 5s --admin-listen 127.0.0.1:0"
	soakConfig    = `
receivers:
  inbox: {repo: acme/api, every: 5s, grace: 10s, backoff: 1s, confirm-timeout: 5s}
destinations:
  app:
    url: %s
    order: subject
    schedule: [1s, 2s, 5s, 10s, 30s, 1m, 5m, 20m, 1h]
  picky:
    url: %s
    order: subject
    schedule: [1s, 1s]
`
)

// replica is one place behind the load balancer. Its processes come and go, and keep its address.
type replica struct {
	soak          *soak
	name, address string
	process       *launch.Process
	release       launch.Binary
	args          []string
}

func (s *soak) newReplica(name string) *replica {
	r := &replica{soak: s, name: name, address: fmt.Sprint("127.0.0.1:", testdb.FreePort())}
	s.Cleanup(func() {
		if r.process == nil {
			return
		}
		r.process.Kill()
		if s.Failed() {
			log := r.process.Stderr.String()
			fmt.Printf("The end of the log of %s:\n%s", name, log[max(0, len(log)-3000):])
		}
	})
	return r
}

func (r *replica) start() {
	process, err := r.release.Listening(r.args[0], r.address, r.args[1:]...)
	want.NoError(r.soak, err)
	r.process = process
	r.soak.balancer.add(r.address)
}

// replace is one step of a rolling update.
func (r *replica) replace(release launch.Binary, args ...string) {
	if r.process != nil {
		r.soak.balancer.remove(r.address)
		want.Equal(r.soak, r.name+"'s exit code at SIGTERM", r.process.Stop(syscall.SIGTERM), 0)
	}
	r.release, r.args = release, args
	r.start()
}

// upgradeTo is replace with the current release, under the replica's own name in pg_stat_activity.
func (r *replica) upgradeTo(args ...string) {
	r.replace(r.soak.current.With("HOOKMEND_LEDGER="+r.soak.cluster.URL(r.name)), args...)
}

// crash kills the replica and starts it again. The load balancer does not notice, so half of the webhooks fail meanwhile.
func (r *replica) crash(downFor time.Duration) {
	if r.process.Ended() {
		r.soak.Errorf("%s ended by itself: %s", r.name, text.Clip(r.process.Stderr.String(), 3000))
	}
	r.process.Kill()
	time.Sleep(downFor)
	r.start()
}

func (s *soak) serveArgs() []string {
	return []string{"serve", "--forward", "app=" + s.destinations.app.URL, "--forward", "picky=" + s.destinations.picky.URL}
}

// startPreviousRelease starts two serve and one reconcile, since that release has no run. It returns the reconcile.
func (s *soak) startPreviousRelease() *launch.Process {
	s.steady.replace(s.previous, s.serveArgs()...)
	s.victim.replace(s.previous, s.serveArgs()...)
	reconcile, err := s.previous.Start(strings.Fields(soakReconcile)...)
	want.NoError(s, err)
	s.Cleanup(reconcile.Kill)
	return reconcile
}

// upgrade replaces the processes one by one. Only then does it turn on the file, whose features shut the previous release out.
func (s *soak) upgrade(previousReconcile *launch.Process) {
	s.steady.upgradeTo(s.serveArgs()...)
	// The previous release recovers this delivery, on a ledger that the current one has opened.
	s.balancer.dropsWebhooks.Store(true)
	failed := s.traffic.pushOnce("upgrade")
	s.balancer.dropsWebhooks.Store(false)
	want.Eventually(s, "the previous release to recover a delivery", func() bool { return slices.Contains(s.destinations.app.Stored(), failed) })
	s.sleepUntil(2 * upgradeAt)
	s.victim.upgradeTo(s.serveArgs()...)
	previousReconcile.Stop(syscall.SIGTERM)

	file := filepath.Join(s.TempDir(), "hookmend.yaml")
	want.NoError(s, os.WriteFile(file, fmt.Appendf(nil, soakConfig, s.destinations.app.URL, s.destinations.picky.URL), 0o600))
	s.steady.upgradeTo("run", "--config", file)
	s.victim.upgradeTo("run", "--config", file)
	s.orderedAfter = testdb.Count(s, s.cluster.URL("soak"), `SELECT max(id) FROM hookmend_events`)
	s.note("the upgrade ended after %s, with %d events in the ledger", time.Since(s.began).Round(time.Second), s.orderedAfter)
}
