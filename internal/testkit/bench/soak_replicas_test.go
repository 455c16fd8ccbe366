package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/text"
)

// The waits are shortened, so that minutes of the real schedule take seconds.
const soakConfig = `
receivers:
  inbox: {repo: acme/api, every: 5s, grace: 10s, backoff: 1s, confirm-timeout: 5s}
destinations:
  app:
    url: %s
    order: subject
    superseded: send
    schedule: [1s, 2s, 5s, 10s, 30s, 1m, 5m, 20m, 1h]
  picky:
    url: %s
    order: subject
    superseded: send
    schedule: [1s, 1s]
`

// replica is one place behind the load balancer. Its processes come and go, and keep its address.
type replica struct {
	soak          *soak
	name, address string
	process       *launch.Process
	release       launch.Binary
	file          string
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
	process, err := r.release.Listening("run", r.address, "--config", r.file)
	want.NoError(r.soak, err)
	r.process = process
	r.soak.balancer.add(r.address)
}

// startRun starts a release in this place, where it is also what comes back after a crash.
func (r *replica) startRun(release launch.Binary, file string) {
	r.release, r.file = release, file
	r.start()
}

func (r *replica) stop() {
	want.Equal(r.soak, r.name+"'s exit code at SIGTERM", r.process.Stop(syscall.SIGTERM), 0)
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

func (s *soak) writeConfig() (file string) {
	file = filepath.Join(s.TempDir(), "hookmend.yaml")
	want.NoError(s, os.WriteFile(file, fmt.Appendf(nil, soakConfig, s.destinations.app.URL, s.destinations.picky.URL), 0o600))
	return file
}

// upgrade stops the previous release and starts this one, which migrates. GitHub's deliveries fail meanwhile.
func (s *soak) upgrade(file string) {
	stoppedAt := time.Now()
	s.steady.stop()
	s.victim.stop()
	failed := s.traffic.pushOnce("upgrade")
	for _, r := range []*replica{s.steady, s.victim} {
		// Each has its own name in pg_stat_activity.
		r.startRun(s.current.With("HOOKMEND_LEDGER="+s.cluster.URL(r.name)), file)
	}
	s.note("the upgrade kept the inbox away for %s", time.Since(stoppedAt).Round(time.Millisecond))
	want.Eventually(s, "a delivery from the upgrade to be recovered", func() bool { return slices.Contains(s.destinations.app.Stored(), failed) })
}
