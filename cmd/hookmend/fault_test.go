package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var faultsFor = flag.Duration("faults-for", 10*time.Second, "how long the fault run throws faults")

const faultRunBranches = 5

// TestFaultRun keeps events flowing while serve, reconcile and PostgreSQL are killed at random and GitHub misbehaves.
// Two replicas forward them to a destination that is ordered by subject.
func TestFaultRun(t *testing.T) {
	t.Parallel()
	postgres := testdb.DurablePostgres(t)
	defer postgres.Kill()
	f := &faults{stage: newStage(t, postgres.Database(t)), postgres: postgres, dice: rand.New(rand.NewPCG(1, 2)), thrown: map[string]int{}}
	f.config = filepath.Join(t.TempDir(), "hookmend.yaml")
	want.NoError(t, os.WriteFile(f.config, []byte("destinations:\n  app:\n    url: "+f.sink.URL+"\n    order: subject\n    superseded: send\n"), 0o600))
	f.startServe("127.0.0.1:0")
	f.startReplica()
	f.startReconcile()
	f.github.Set(func(s *fakegithub.Settings) { s.Fault = f.misbehave })
	var (
		guids    []string
		emitting sync.WaitGroup
		end      = time.Now().Add(*faultsFor)
	)
	emitting.Go(func() {
		branches := fakegithub.NewBranches("acme/api")
		for ; time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
			push := branches.Push(fmt.Sprint("branch", len(guids)%faultRunBranches), time.Now())
			guids = append(guids, f.hooks[0].Emit(push))
		}
	})
	for time.Now().Before(end) {
		time.Sleep(time.Duration(500+f.roll(1500)) * time.Millisecond)
		f.killOne()
	}
	emitting.Wait()
	f.github.Set(func(s *fakegithub.Settings) { s.Fault = nil })
	want.Eventually(t, "every event to be forwarded", func() bool { return f.sink.Count() == len(guids) })

	f.checkOrder(guids)
	want.Equal(t, "events in the ledger", f.count("hookmend_events"), len(guids))
	want.Text(t, f.run("events"), guids...)
	want.Equal(t, "gaps", f.run("gaps"), "No open gaps.\n")
	redelivered, requests := 0, 0
	for _, guid := range guids {
		redelivered, requests = redelivered+min(f.hooks[0].Requests(guid), 1), requests+f.hooks[0].Requests(guid)
	}
	t.Logf("%d events, each in the ledger once and forwarded %s after the faults ended; %d needed redelivery, in %d requests; %d forwards arrived twice; faults: %v",
		len(guids), time.Since(end).Round(time.Second), redelivered, requests, f.took()-len(guids), f.thrown)
}

type faults struct {
	*stage
	postgres                    *testdb.Server
	config                      string
	receiver, replica, recovery *launch.Process

	mu     sync.Mutex
	dice   *rand.Rand
	thrown map[string]int
}

func (f *faults) roll(n int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dice.IntN(n)
}

func (f *faults) note(fault string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.thrown[fault]++
}

func (f *faults) startServe(address string) { f.receiver = f.serve(address, "--config", f.config) }

// startReplica starts a serve that only forwards, since the hook does not point at it.
func (f *faults) startReplica() {
	replica, err := f.hookmend.Serve("127.0.0.1:0", "--config", f.config)
	want.NoError(f, err)
	f.Cleanup(replica.Kill)
	f.replica = replica
}

// checkOrder wants each branch's events in the order in which the inbox took them. A repeat may only follow itself.
func (f *faults) checkOrder(emitted []string) {
	branchOf := map[string]int{}
	for i, guid := range emitted {
		branchOf[guid] = i % faultRunBranches
	}
	db := testdb.Open(f, f.location)
	latestID := map[int]int{}
	for _, arrival := range f.sink.Arrivals() {
		var id int
		want.NoError(f, db.QueryRow(`SELECT id FROM hookmend_events WHERE guid = $1`, arrival.GUID).Scan(&id))
		branch := branchOf[arrival.GUID]
		if id < latestID[branch] {
			f.Errorf("event %d of branch %d arrived after event %d", id, branch, latestID[branch])
		}
		latestID[branch] = id
	}
}

// startReconcile shortens the waits, so that minutes of the real schedule take seconds.
func (f *faults) startReconcile() {
	f.recovery = f.start(append(reconcileArgs, strings.Fields("--every 1s --grace 2s --backoff 200ms --confirm-timeout 2s --admin-listen 127.0.0.1:0")...)...)
}

func (f *faults) killOne() {
	down := time.Duration(f.roll(1500)) * time.Millisecond
	switch f.roll(4) {
	case 0:
		f.note("serve killed")
		f.receiver.Kill()
		time.Sleep(down)
		f.startServe(addressOf(f.receiver))
	case 1:
		f.note("reconcile killed")
		f.recovery.Kill()
	case 2:
		f.note("replica killed")
		f.replica.Kill()
		time.Sleep(down)
		f.startReplica()
	default:
		f.note("PostgreSQL killed")
		f.postgres.Kill()
		time.Sleep(down)
		want.NoError(f, f.postgres.Start())
	}
	if f.recovery.Ended() { // as it also has if it started while PostgreSQL was down
		f.startReconcile()
	}
}

func (f *faults) misbehave(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
	status := http.StatusBadGateway
	switch f.roll(40) {
	case 0:
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "1")
	case 1:
		next.ServeHTTP(httptest.NewRecorder(), r) // carried out, and then answered with an error
	case 2:
	default:
		return false
	}
	f.note(fmt.Sprint("GitHub ", status))
	fakegithub.Refuse(w, status, "")
	return true
}
