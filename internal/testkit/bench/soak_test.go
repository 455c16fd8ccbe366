package bench

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/compat"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

const fullSoak = 20 * time.Minute

var soakFor = flag.Duration("soak-for", fullSoak, "how long BenchmarkSoak sends events; at least a minute")

// The soak's timetable, in percent of its length. The resources of the two calm stretches are compared.
const (
	upgradeAt       = 3
	firstKillsUntil = 25
	earlyCalmFrom   = 32
	earlyCalmTo     = 40
	appDownFrom     = 43
	appDownTo       = 53
	failoverAt      = 60
	inboxCutOffFrom = 68
	inboxCutOffTo   = 73
	lastKillsUntil  = 82
	lateCalmFrom    = 92
)

// soak is two replicas on PostgreSQL behind a load balancer, with GitHub before them and two destinations behind them.
type soak struct {
	*testing.B
	began             time.Time
	previous, current launch.Binary
	cluster           *testdb.Cluster
	github            *fakegithub.Server
	hook              *fakegithub.Hook
	balancer          *balancer
	traffic           *traffic
	destinations      *soakDestinations

	// steady is never restarted after the upgrade, so a leak would show in it. victim is killed again and again.
	steady, victim *replica
	kills          int
	// The database was away from failoverBegan, and both replicas were ready again at failoverEnded.
	failoverBegan, promoted, failoverEnded time.Time
}

// BenchmarkSoak keeps events flowing through an upgrade, kills, outages and a failover, with clients waiting and consoles open.
// It fails if an event is lost or overtaken, a client is told something wrong, or a replica's resources grow.
func BenchmarkSoak(b *testing.B) {
	if *soakFor < time.Minute {
		b.Fatal("-soak-for must be at least a minute")
	}
	s := newSoak(b)
	file := s.writeConfig()
	s.steady.startRun(s.previous, file)
	s.victim.startRun(s.previous, file)

	s.began = time.Now()
	var working sync.WaitGroup
	defer working.Wait()
	untilEnd, cancel := context.WithDeadline(b.Context(), s.timeAt(100))
	defer cancel()
	working.Go(func() { s.traffic.pushUntilDone(untilEnd) })

	s.sleepUntil(upgradeAt)
	s.upgrade(file)
	s.destinations.startRefusing()
	clients := s.startClients(untilEnd, &working)
	resources := s.watchResources(untilEnd, &working)
	s.throwFaults()
	working.Wait()

	s.checkEvents()
	clients.check()
	resources.check()
	s.require("kills of one replica", "kills", float64(s.kills), atLeast(1))
	s.require("from the promotion until both replicas were ready", "s", s.failoverEnded.Sub(s.promoted).Seconds(), atMost(10))
}

func newSoak(b *testing.B) *soak {
	current, err := launch.Build(b.TempDir())
	want.NoError(b, err)
	s := &soak{B: b, cluster: testdb.StartCluster(b), github: fakegithub.Start(time.Now), balancer: startBalancer(b), destinations: startSoakDestinations(b)}
	b.Cleanup(s.github.Close)
	s.hook = s.github.AddHook("acme/api", s.balancer.url+inbox.Path)
	s.traffic = &traffic{hook: s.hook}
	env := []string{
		"HOOKMEND_API_URL=" + s.github.URL, "HOOKMEND_RATE=unlimited",
		"GITHUB_TOKEN=" + fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET=" + fakegithub.Secret,
	}
	s.previous = compat.Previous.Build(b).With(env...).With("HOOKMEND_LEDGER=" + s.cluster.URL("previous"))
	s.current = current.With(env...).With("HOOKMEND_LEDGER=" + s.cluster.URL("command"))
	s.steady, s.victim = s.newReplica("steady"), s.newReplica("victim")
	return s
}

func (s *soak) timeAt(percent int) time.Time {
	return s.began.Add(*soakFor * time.Duration(percent) / 100)
}

func (s *soak) sleepUntil(percent int) { time.Sleep(time.Until(s.timeAt(percent))) }

// throwFaults plays the timetable, and kills the victim at random in between.
func (s *soak) throwFaults() {
	dice := rand.New(rand.NewPCG(1, 2))
	killUntil := func(percent int) {
		for {
			pause := 3*time.Second + time.Duration(dice.Int64N(int64(*soakFor/25)))
			if time.Until(s.timeAt(percent)) < pause {
				break
			}
			time.Sleep(pause)
			s.victim.crash(time.Duration(dice.IntN(2000)) * time.Millisecond)
			s.kills++
		}
		s.sleepUntil(percent)
	}
	killUntil(firstKillsUntil)
	s.sleepUntil(earlyCalmTo)
	killUntil(appDownFrom)
	s.destinations.appIsDown.Store(true)
	killUntil(appDownTo)
	s.destinations.appIsDown.Store(false)
	killUntil(failoverAt)
	s.failOver()
	killUntil(inboxCutOffFrom)
	s.balancer.dropsWebhooks.Store(true)
	killUntil(inboxCutOffTo)
	s.balancer.dropsWebhooks.Store(false)
	killUntil(lastKillsUntil)
}

// failOver leaves the replicas without a primary for three seconds. Neither of them is restarted.
func (s *soak) failOver() {
	s.failoverBegan = time.Now()
	s.cluster.KillPrimary()
	time.Sleep(3 * time.Second)
	s.cluster.Promote(s)
	s.promoted = time.Now()
	for _, r := range []*replica{s.steady, s.victim} {
		want.Eventually(s, r.name+" to be ready after the failover", func() bool {
			_, err := fetch(http.DefaultClient, r.process.AdminURL+"/readyz")
			return err == nil
		})
	}
	s.failoverEnded = time.Now()
}

// command runs a command of the current release that must succeed, and returns what it printed.
func (s *soak) command(args ...string) string {
	process, err := s.current.Start(args...)
	want.NoError(s, err)
	if code := process.Wait(); code != 0 {
		s.Fatalf("%v: exit %d: %s%s", args, code, &process.Stdout, &process.Stderr)
	}
	return process.Stdout.String()
}

// require prints a figure, and fails the soak if it misses its target.
func (s *soak) require(what, unit string, got float64, t target) {
	figure(s, what, unit, got, t)
	if !t.met(got) {
		s.Errorf("%s: %g %s, want %s", what, got, unit, t.words)
	}
}

// note prints a figure that has no target.
func (s *soak) note(format string, args ...any) {
	fmt.Printf("figure %s: %s\n", s.Name(), fmt.Sprintf(format, args...))
}
