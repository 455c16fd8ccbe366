package reconciler_test

// This file plays a scenario of TestThePromise, and writes a transcript for each hook.

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

type player struct {
	*world
	scenario   scenario
	newestGUID string

	// mu guards what the Sink's goroutine also uses.
	mu        sync.Mutex
	receivers []*playedReceiver
	running   *playedRun // nil between runs
}

// playedReceiver is one hook's receiver. They share the Sink.
type playedReceiver struct {
	*transcript
	hook         *fakegithub.Hook
	behaviour    behaviour
	redeliveries int // in this step
	dice         *rand.Rand
}

// play ends every scenario with a day in which the receivers are up and the usual passes run.
func play(w *world, s scenario) []*transcript {
	p := newPlayer(w, s)
	usualPass := []runPlan{{Pause: time.Second}}
	allUp := slices.Repeat([]behaviour{isUp}, s.Hooks)
	p.playStep(step{Behaviours: allUp, Events: []string{"push"}, Length: time.Hour, Runs: usualPass})
	for _, next := range s.Steps {
		p.playStep(next)
	}
	p.playStep(step{Behaviours: allUp, Buried: true, Length: time.Minute})
	for _, length := range []time.Duration{time.Hour, 6 * time.Hour, 9 * time.Hour, 4 * time.Hour, 4 * time.Hour} {
		p.playStep(step{Behaviours: allUp, Length: length})
		p.playStep(step{Behaviours: allUp, Events: []string{"push"}, Length: s.Lag + time.Second, Runs: usualPass})
	}
	return p.finishTranscripts()
}

func newPlayer(w *world, s scenario) *player {
	p := &player{world: w, scenario: s}
	w.GitHub.Set(func(settings *fakegithub.Settings) {
		settings.Lag = s.Lag
		settings.WholeSeconds = s.WholeSeconds
		settings.ListsExpired = s.ListsExpired
		settings.Never304 = s.Never304
	})
	w.Options.MaxRedeliveries = s.MaxRedeliveries
	w.Options.ConfirmTimeout = 15 * time.Second // a long wait for a lagging log is most of a scenario's cost
	w.Options.RescueAfter = reconciler.Never
	if s.Receipts {
		w.Options.ReceiptSource = w.Sink
	}
	w.Options.Scope.Owners = nil
	for i := range s.Hooks {
		name := fmt.Sprint("repo", i)
		w.Options.Scope.Owners = append(w.Options.Scope.Owners, ghapi.Owner{Account: "acme", Repository: name})
		p.receivers = append(p.receivers, &playedReceiver{
			transcript: &transcript{scenario: s},
			hook:       w.GitHub.AddHook("acme/"+name, w.Sink.URL),
			dice:       rand.New(rand.NewPCG(uint64(i), 0)),
		})
	}
	w.Sink.Answer(p.answer)
	return p
}

func (p *player) playStep(s step) {
	p.mu.Lock()
	for i, r := range p.receivers {
		r.behaviour = s.Behaviours[i]
		r.redeliveries = 0
	}
	p.mu.Unlock()
	for _, name := range s.Events {
		for _, r := range p.receivers {
			p.emit(r, name, s.Late)
		}
		p.Wait(300 * time.Millisecond)
	}
	// Seeded deliveries have no receipts, so they would be sent again.
	if s.Buried && !p.scenario.Receipts {
		p.bury(p.receivers[0], s.Length)
	} else {
		p.Wait(s.Length)
	}
	for _, run := range s.Runs {
		for range max(run.Times, 1) {
			p.playRun(run)
			p.Wait(run.Pause)
		}
	}
}

func (p *player) emit(r *playedReceiver, name string, late time.Duration) {
	p.mu.Lock()
	event := &playedEvent{number: len(r.events) + 1, name: name, at: time.Now(), late: late}
	event.guid = fmt.Sprintf("00000000-0000-0000-%04d-%012d", r.hook.ID, event.number)
	r.events = append(r.events, event)
	p.mu.Unlock()
	p.newestGUID = r.hook.Emit(fakegithub.Event{GUID: event.guid, Name: name, Late: late})
}

// bury logs two pages of good deliveries in the first half of a length of time, and lets all of it pass.
func (p *player) bury(r *playedReceiver, length time.Duration) {
	p.Wait(length / 2)
	p.Seed(r.hook, 210, http.StatusOK, length/2)
	p.mu.Lock()
	r.attempts = append(r.attempts, playedAttempt{
		event: &playedEvent{name: "210 good deliveries"}, at: time.Now(), visibleAt: time.Now().Add(p.scenario.Lag), reply: fakegithub.Take,
	})
	p.mu.Unlock()
	p.Wait(length / 2)
}

// answer is the Sink's answer to every hook.
func (p *player) answer(a fakegithub.Arrival) fakegithub.Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.receivers[slices.IndexFunc(p.receivers, func(r *playedReceiver) bool {
		return strconv.FormatInt(r.hook.ID, 10) == a.Header.Get("X-GitHub-Hook-ID")
	})]
	event := r.events[slices.IndexFunc(r.events, func(e *playedEvent) bool { return e.guid == a.GUID })]
	attempt := playedAttempt{event: event, run: p.running, at: p.Now(), visibleAt: p.Now().Add(p.scenario.Lag)}
	if attempt.isRedelivery() {
		r.redeliveries++
	} else {
		attempt.visibleAt = attempt.visibleAt.Add(event.late)
	}
	attempt.reply = r.replyTo(event)
	r.attempts = append(r.attempts, attempt)
	return attempt.reply
}

func (r *playedReceiver) replyTo(event *playedEvent) fakegithub.Reply {
	switch b := r.behaviour; {
	case b == isUnreachable, b == flaps && r.dice.IntN(2) == 0:
		return fakegithub.Down
	case b == isBroken, b == diesHalfway && r.redeliveries > 2:
		return fakegithub.Reject
	case b == refusesIssues && event.name == "issues":
		return fakegithub.Reply{Code: http.StatusForbidden}
	case b == worksTooLong:
		return fakegithub.Slow
	case b == hangs:
		return fakegithub.Reply{Code: http.StatusGatewayTimeout}
	case b == swallows && r.scenario.Receipts: // without receipts nobody could know
		return fakegithub.Swallow
	case b == swallows:
		return fakegithub.Reply{Code: http.StatusUnauthorized}
	}
	return fakegithub.Take
}

func (p *player) playRun(plan runPlan) {
	run := &playedRun{runPlan: plan, began: time.Now(), options: p.Options}
	for _, f := range plan.Flags {
		f.apply(&run.options, p.newestGUID)
	}
	withFlags := func(o *options) { *o = run.options }
	p.setRunning(run)
	switch plan.Mishap {
	case noMishap:
		run.err = p.Try(p.T.Context(), withFlags).Err()
	case badPages:
		p.GitHub.ServeBadPages(fakegithub.BadPages{Skip: plan.BadPage, Count: 10, Body: plan.BadBody})
		p.Try(p.T.Context(), withFlags)
		p.GitHub.ServeBadPages(fakegithub.BadPages{})
	case fastClock:
		run.err = p.TryWithWrongClock(20*day, withFlags).Err()
	case slowClock:
		run.err = p.TryWithWrongClock(-2*time.Hour, withFlags).Err()
	case crashBeforePost, crashAfterPost:
		p.crash(plan.Mishap == crashAfterPost, withFlags)
	}
	run.ended = time.Now()
	p.setRunning(nil)
}

func (p *player) setRunning(run *playedRun) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = run
	if run == nil {
		return
	}
	for _, r := range p.receivers {
		r.runs = append(r.runs, run)
	}
}

// crash leaves the ledger as a killed process does: a request with no answer, nothing written after it, and the leases still held.
func (p *player) crash(afterPost bool, withFlags func(*options)) {
	db := testdb.Open(p.T, p.Location)
	defer db.Close()
	var (
		once     sync.Once
		stealErr error
	)
	p.Config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodPost {
			return p.RoundTrip(r)
		}
		once.Do(func() {
			until := ledger.Now().Add(ledger.LeasePeriod)
			_, stealErr = db.Exec(fmt.Sprintf("UPDATE hookmend_hooks SET leased_by = 'dead', lease_until = %d", until))
			if !afterPost {
				return
			}
			response, err := p.RoundTrip(r)
			if err == nil {
				_ = response.Body.Close()
			}
		})
		lost := httptest.NewRecorder()
		lost.WriteHeader(http.StatusBadGateway)
		return lost.Result(), nil
	})
	p.Try(p.T.Context(), withFlags)
	p.Config.Transport = p.world
	p.Must(stealErr)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// finishTranscripts adds what the Sink holds, and the gaps that the ledger shows.
func (p *player) finishTranscripts() []*transcript {
	hooks, err := p.Ledger.Hooks(p.T.Context())
	p.Must(err)
	var transcripts []*transcript
	for _, r := range p.receivers {
		hook := hooks[slices.IndexFunc(hooks, func(h ledger.Hook) bool { return h.GitHubID == r.hook.ID })]
		gaps := map[string]ledger.GapKind{}
		standing, err := reconciler.Survey(p.T.Context(), p.Ledger, hook, ledger.Now(), func(e reconciler.Entry) { gaps[e.GUID] = e.GapKind() })
		p.Must(err)
		for _, event := range r.events {
			event.gap = gaps[event.guid]
			event.place = slices.Index(p.Sink.Stored(), event.guid) + 1
		}
		r.blind = standing.Blind
		r.ended = time.Now()
		transcripts = append(transcripts, r.transcript)
	}
	return transcripts
}
