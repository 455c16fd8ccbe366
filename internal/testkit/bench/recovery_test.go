package bench

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

// These keep the default pacing by running on a fake clock, so they are tests. Without -bench they play a tenth of the size.

const (
	callTime    = 150 * time.Millisecond
	schedule    = 5 * time.Minute
	outageLasts = 10 * time.Minute
)

// autoscaler is a receiver of workflow_job events that has an outage.
type autoscaler struct {
	*testworld.World
	events int
	// The first success in the log is at backAt too, unless the hook is quiet.
	backAt     time.Time
	lost, jobs []string

	mu      sync.Mutex
	takenAt map[string]time.Time
}

func newAutoscaler(w *testworld.World) *autoscaler {
	w.Latency = callTime
	w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota, s.CallTime = 5000, callTime })
	return &autoscaler{World: w, takenAt: map[string]time.Time{}}
}

func (a *autoscaler) sendDirectly() {
	a.Token = fakegithub.ReadOnlyToken
	a.Options.Direct = true
	a.Options.Replay = replay.Replayer{Sender: httpsend.Sender{Transport: a.World}, To: a.Sink.URL, Secret: fakegithub.Secret}.Func()
}

func (a *autoscaler) watch() (stop func()) {
	return a.Schedule(schedule, func(reconciler.Cue, reconciler.Report) {})
}

// emit sends the next event of a job's life, and lets the time to the next one pass.
func (a *autoscaler) emit(apart time.Duration) (guid string, isQueued bool) {
	action := []string{"queued", "in_progress", "completed"}[a.events%3]
	payload := fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/api"},"workflow_job":{"id":%d}}`, action, 1+a.events/3)
	a.events++
	guid = a.Hook.Emit(fakegithub.Event{Name: "workflow_job." + action, Payload: payload})
	a.Wait(apart)
	return guid, action == "queued"
}

// lose plays an outage in which so many events fail.
func (a *autoscaler) lose(events int) {
	a.Sink.Always(fakegithub.Down)
	for range events {
		guid, isQueued := a.emit(outageLasts / time.Duration(events))
		if a.lost = append(a.lost, guid); isQueued {
			a.jobs = append(a.jobs, guid)
		}
	}
	a.events += 3 - a.events%3 // what follows is about other jobs, so that nothing is stale
	a.backAt = time.Now()
	a.Sink.Answer(func(arrival fakegithub.Arrival) fakegithub.Reply {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.takenAt[arrival.GUID] = a.Now()
		return fakegithub.Take
	})
}

// times returns how long after the receiver's return each of some events came back, in order, as far as they have.
func (a *autoscaler) times(guids []string) (times []time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, guid := range guids {
		if at, isTaken := a.takenAt[guid]; isTaken {
			times = append(times, at.Sub(a.backAt))
		}
	}
	slices.Sort(times)
	return times
}

// await lets time pass until so many of some events have come back, and returns when the last of those did. A busy hook goes on sending meanwhile.
func (a *autoscaler) await(count int, guids []string, isBusy bool) time.Duration {
	for len(a.times(guids)) < count {
		if time.Since(a.backAt) > 3*time.Hour {
			a.T.Fatalf("only %d of %d came back", len(a.times(guids)), count)
		}
		if isBusy {
			a.emit(outageLasts / time.Duration(len(a.lost)))
		} else {
			a.Wait(time.Second)
		}
	}
	want.Equal(a.T, "calls that GitHub refused", a.GitHub.Calls().Limited, 0)
	return a.times(guids)[count-1]
}

// redeliverEachSecond is the baseline: it lists the log, and asks for each failure, oldest first.
func (a *autoscaler) redeliverEachSecond() {
	a.Config.Rate = ghapi.Off
	client, hook := a.Credentials().Own(), ghapi.Hook{Owner: a.Options.Scope.Owners[0], ID: a.Hook.ID}
	var attempts []ghapi.Attempt
	for page, err := (ghapi.Page{}), error(nil); len(attempts) == 0 || page.Next != ""; attempts = append(attempts, page.Attempts...) {
		page, err = client.Attempts(a.T.Context(), hook, page.Next, "")
		a.Must(err)
	}
	for _, attempt := range slices.Backward(attempts) {
		_, err := client.Redeliver(a.T.Context(), hook, attempt.ID)
		a.Must(err)
		a.Wait(time.Second - callTime)
	}
}

func lostInOutage() int {
	if isBenchmarking() {
		return 2000
	}
	return 200
}

// within prints a time beside its target, and fails if it is missed. The clock is a fake one, so no load can cause that.
func within(t *testing.T, what string, got, most time.Duration) {
	figure(t, what, "s", got.Seconds(), atMost(most.Seconds()))
	want.Between(t, what, got, 0, most)
}

// TestRecoveryStartsInSeconds takes the worst of some outages that end at different points of the schedule and of the looks.
func TestRecoveryStartsInSeconds(t *testing.T) {
	starts := []time.Duration{7 * time.Second, 171 * time.Second}
	if isBenchmarking() {
		starts = append(starts, time.Second, 33*time.Second, 64*time.Second, 125*time.Second, 248*time.Second, 299*time.Second)
	}
	var busy, quiet time.Duration
	for _, start := range starts {
		for _, isBusy := range []bool{true, false} {
			testworld.Run(t, func(w *testworld.World) {
				a := newAutoscaler(w)
				defer a.watch()()
				w.Wait(start)
				if a.lose(lostInOutage()); isBusy {
					busy = max(busy, a.await(1, a.lost, true))
				} else {
					quiet = max(quiet, a.await(1, a.lost, false))
				}
			})
		}
	}
	within(t, "from the first success in the log to the first recovered event", busy, 15*time.Second)
	within(t, "the same on a quiet hook, from the receiver's return", quiet, 75*time.Second)
}

func TestRecoveryOfAnAutoscaler(t *testing.T) {
	play := func(mend func(*autoscaler)) (jobs, all time.Duration) {
		testworld.Run(t, func(w *testworld.World) {
			a := newAutoscaler(w)
			mend(a)
			jobs, all = a.await(len(a.jobs), a.jobs, false), a.await(len(a.lost), a.lost, false)
			for _, guid := range a.lost {
				want.Equal(w.T, "times taken", w.Sink.Took(guid), 1)
			}
		})
		return jobs, all
	}
	watched := func(a *autoscaler) {
		defer a.watch()()
		a.Wait(7 * time.Second)
		a.lose(lostInOutage())
		a.await(len(a.lost), a.lost, true)
	}
	baseJobs, baseAll := play(func(a *autoscaler) { a.lose(lostInOutage()); a.redeliverEachSecond() })
	fmt.Printf("figure %s: the baseline: jobs %s, all %s\n", t.Name(), baseJobs, baseAll)

	jobs, all := play(watched)
	within(t, "all jobs freed, by redelivery", jobs, 12*time.Minute*time.Duration(lostInOutage())/2000+15*time.Second*time.Duration(2000-lostInOutage())/2000)
	fmt.Printf("figure %s: all events, by redelivery: %s\n", t.Name(), all)

	for name, mend := range map[string]func(*autoscaler){
		"--direct, running throughout":       func(a *autoscaler) { a.sendDirectly(); watched(a) },
		"--direct, started after the outage": func(a *autoscaler) { a.sendDirectly(); a.lose(lostInOutage()); a.Pass() },
	} {
		jobs, all = play(mend)
		within(t, "all jobs freed, with "+name, jobs, 90*time.Second)
		ratio(t, "all events, with "+name, "a second", float64(lostInOutage())/all.Seconds(), float64(lostInOutage())/baseAll.Seconds(), atLeast(8))
		want.Between(t, "the time for all events", all, 0, baseAll/8)
	}
}

func TestWatchingQuietHooksCostsNoQuota(t *testing.T) {
	hooks, length := 30, 6*time.Minute
	if isBenchmarking() {
		hooks, length = 200, 54*time.Minute
	}
	testworld.Run(t, func(w *testworld.World) {
		a := newAutoscaler(w)
		for i := range hooks - 1 {
			w.GitHub.AddHook(fmt.Sprint("acme/repo-", i), w.Sink.URL).Seed(fakegithub.Event{}, http.StatusOK)
		}
		receiver, err := url.Parse(w.Sink.URL)
		w.Must(err)
		w.Options.Scope = reconciler.Scope{OrganizationRepos: []string{"acme"}, HookURLs: []*url.URL{receiver}}
		w.Pass()
		w.Wait(time.Minute) // a new process does not know what that one has spent
		before := w.GitHub.Calls()
		defer a.watch()()
		w.Wait(length)
		synctest.Wait() // so that no call is counted by halves
		after := w.GitHub.Calls()
		calls := after.All - before.All
		looks := calls - hooks*int(1+length/schedule)
		figure(w.T, fmt.Sprintf("quota for watching %d quiet hooks, in %d calls", hooks, calls), "calls", float64(calls-after.Unchanged+before.Unchanged), atMost(0))
		want.Equal(w.T, "calls that cost nothing", after.Unchanged-before.Unchanged, calls)
		want.Between(w.T, "looks a minute", looks/int(length.Minutes()), 100, 120)
	})
}
