package reconciler_test

// This file plays a scenario of TestThePromise, and writes a transcript for each hook.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

type player struct {
	*world
	scenario scenario
	inbox    *playedInbox      // nil unless the scenario has one
	watch    *reconciler.Watch // likewise
	// dismissedBefore has the time of each dismiss --before that is in force, oldest first.
	dismissedBefore []time.Time

	// mu guards what the Sink's goroutine also uses.
	mu        sync.Mutex
	receivers []*playedReceiver
}

// playedReceiver is one hook's receiver. They share the Sink.
type playedReceiver struct {
	*transcript
	hook         *fakegithub.Hook
	behaviour    behaviour
	running      *playedRun // nil between runs
	redeliveries int        // in this step
	dice         *rand.Rand
}

// play ends every scenario with a day in which the receivers are up and the usual passes run.
func play(w *world, s scenario) []*transcript {
	p := newPlayer(w, s)
	defer p.inbox.close()
	usualPass := []runPlan{{Pause: time.Second}}
	allUp := slices.Repeat([]behaviour{isUp}, s.Hooks)
	p.playStep(step{Behaviours: allUp, Events: []string{"push"}, Length: time.Hour, Runs: usualPass})
	for _, next := range s.Steps {
		p.playStep(next)
	}
	p.playStep(step{Behaviours: allUp, Buried: true, Length: time.Minute, Command: retryDeadLetters})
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
	if s.Replays {
		w.Options.RescueAfter = 10 * time.Minute
		w.Options.Replay = replay.Replayer{Sender: p.senderFor(byReplay), To: w.Sink.URL, Secret: fakegithub.Secret}.Func()
	}
	w.Options.Direct = s.Direct
	if s.Watched {
		p.watch = reconciler.NewWatch(w.Ledger, slog.New(slog.DiscardHandler))
	}
	if s.Named {
		w.Options.Receiver = reconciler.Receiver{Name: "ci", ConfigFile: "hookmend.yaml"}
	}
	if s.Inbox {
		p.putInboxInFront()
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

// routeHeader tells the Sink by which route a request has come.
const routeHeader = "X-Played-Route"

// senderFor turns the Sink's 504 into a timeout, as the fake GitHub does.
func (p *player) senderFor(by route) httpsend.Sender {
	return httpsend.Sender{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		r.Header.Set(routeHeader, string(by))
		var transport http.RoundTripper = p.world
		if p.isOnOtherMachine() {
			transport = &http.Transport{DisableKeepAlives: true} // the world must not be told that machine's time
		}
		response, err := transport.RoundTrip(r)
		if err != nil || response.StatusCode != http.StatusGatewayTimeout {
			return response, err
		}
		_ = response.Body.Close()
		<-r.Context().Done()
		return nil, r.Context().Err()
	})}
}

func (p *player) isOnOtherMachine() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	run := p.receivers[0].running
	return run != nil && run.hasWrongClock()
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
		p.letPass(s.Length)
	}
	p.inbox.work()
	p.checkStates("time has passed")
	if s.Command != noCommand {
		p.playCommand(s.Command)
		p.checkStates(string(s.Command))
	}
	for _, run := range s.Runs {
		for range max(run.Times, 1) {
			p.playRun(run)
			p.checkStates("a run")
			p.letPass(run.Pause)
			p.checkStates("the pause that follows a run")
		}
	}
}

func (p *player) emit(r *playedReceiver, name string, late time.Duration) {
	p.mu.Lock()
	event := &playedEvent{number: len(r.events) + 1, name: name, at: time.Now(), late: late}
	event.guid = fmt.Sprintf("00000000-0000-0000-%04d-%012d", r.hook.ID, event.number)
	r.events = append(r.events, event)
	p.mu.Unlock()
	r.hook.Emit(fakegithub.Event{GUID: event.guid, Name: name, Late: late})
	p.inbox.work()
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
	attempt := playedAttempt{route: route(a.Header.Get(routeHeader)), event: event, run: r.running, at: p.Now(), visibleAt: p.Now()}
	if attempt.route == byOutbox {
		return p.inbox.answerAsDestination(r, attempt, a)
	}
	if run := attempt.run; attempt.route == byReplay && run.options.Direct && attempt.at.Sub(event.at) < run.options.Window {
		attempt.route = byDirect
	}
	if attempt.route == byGitHub {
		attempt.visibleAt = attempt.at.Add(p.scenario.Lag)
	}
	if attempt.isRedelivery() {
		r.redeliveries++
	} else {
		attempt.visibleAt = attempt.visibleAt.Add(event.late)
	}
	if p.scenario.Inbox {
		return p.inbox.answerAsInbox(r, attempt, a)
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
	chosen := p.optionsOf(plan)
	withFlags := func(o *options) { *o = chosen }
	p.beginRun(playedRun{runPlan: plan, began: time.Now(), options: chosen})
	var err error
	switch plan.Mishap {
	case noMishap:
		report := p.Try(p.T.Context(), withFlags)
		err = report.Err()
		for _, r := range p.receivers {
			r.running.tookPart = slices.ContainsFunc(report.Hooks, func(h reconciler.HookReport) bool { return h.Hook.GitHubID == r.hook.ID })
		}
	case badPages:
		p.GitHub.ServeBadPages(fakegithub.BadPages{Skip: plan.BadPage, Count: 10, Body: plan.BadBody})
		p.Try(p.T.Context(), withFlags)
		p.GitHub.ServeBadPages(fakegithub.BadPages{})
	case fastClock:
		err = p.TryWithWrongClock(20*day, withFlags).Err()
	case slowClock:
		err = p.TryWithWrongClock(-2*time.Hour, withFlags).Err()
	case crashBeforePost, crashAfterPost:
		p.crash(plan.Mishap == crashAfterPost, withFlags)
	}
	p.inbox.work()
	p.endRun(err)
}

func (p *player) optionsOf(plan runPlan) options {
	o := p.Options
	for _, f := range plan.Flags {
		f.apply(&o, p.someGUIDs())
	}
	if len(plan.Flags) == 0 && plan.Role == ownRun && plan.Mishap == noMishap {
		o.Watch, o.Cue = p.watch, plan.cue
	}
	switch plan.Role {
	case overrides:
		o.Receiver.ByHand = true
	case withoutFile:
		o.Receiver = reconciler.Receiver{}
	}
	if plan.Role == withoutFile || o.ReceiptSource == nil {
		o.Destination = ""
		o.DestinationWants = nil
	}
	return o
}

// someEvents returns the event in the middle of a hook's life so far, and its newest.
func (r *playedReceiver) someEvents() []*playedEvent {
	return slices.Compact([]*playedEvent{r.events[len(r.events)/2], r.events[len(r.events)-1]})
}

func (p *player) someGUIDs() (guids []string) {
	for _, r := range p.receivers {
		for _, e := range r.someEvents() {
			guids = append(guids, e.guid)
		}
	}
	return guids
}

func (p *player) beginRun(shared playedRun) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.receivers {
		run := shared
		run.before = p.storedHook(r)
		run.dismissed = slices.DeleteFunc(slices.Clone(r.events), func(e *playedEvent) bool { return !e.isDismissed })
		unsettled, _ := p.survey(r)
		run.saved = slices.DeleteFunc(slices.Clone(r.events), func(e *playedEvent) bool { return !unsettled[e.guid].Saved })
		r.running = &run
		r.runs = append(r.runs, &run)
	}
}

func (p *player) endRun(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.receivers {
		run := r.running
		run.ended = time.Now()
		run.err = err
		run.after = p.storedHook(r)
		if run.Role == withoutFile && run.after.Receiver != "" {
			run.inherited = p.filterFlagsOf(run.before)
		}
		r.running = nil
	}
}

// storedHook is the zero value before the first run.
func (p *player) storedHook(r *playedReceiver) ledger.Hook {
	hooks, err := p.Ledger.Hooks(p.T.Context())
	p.Must(err)
	i := slices.IndexFunc(hooks, func(h ledger.Hook) bool { return h.GitHubID == r.hook.ID })
	if i < 0 {
		return ledger.Hook{}
	}
	return hooks[i]
}

// filterFlagsOf returns the flags that give the limits in a hook's stored policy.
func (p *player) filterFlagsOf(hook ledger.Hook) (flags []runFlag) {
	policy, err := ledger.PolicyOf(hook)
	p.Must(err)
	for flag, isSet := range map[runFlag]bool{
		flagSkipIssues:    len(policy.Filter.SkipEvents) > 0,
		flagMaxAge:        len(policy.Filter.MaxAges) > 0,
		flagFinal403:      slices.Contains(policy.Filter.FinalStatuses, "403"),
		flagFinalTimeout:  slices.Contains(policy.Filter.FinalStatuses, "timeout"),
		flagOneRedelivery: policy.MaxRedeliveries == 1,
	} {
		if isSet {
			flags = append(flags, flag)
		}
	}
	return flags
}

// crash leaves the ledger as a killed process does: a request with no answer, nothing written after it, and the leases still held.
func (p *player) crash(afterPost bool, withFlags func(*options)) {
	db := testdb.Open(p.T, p.Location)
	defer db.Close()
	var (
		isDead   atomic.Bool
		stealErr error
	)
	die := func(send func()) {
		if !isDead.Swap(true) {
			until := ledger.Now().Add(ledger.LeasePeriod)
			_, stealErr = db.Exec(fmt.Sprintf("UPDATE hookmend_hooks SET leased_by = 'dead', lease_until = %d", until))
			if afterPost {
				send()
			}
		}
	}
	usual := p.Config.Transport
	p.Config.Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodPost {
			return usual.RoundTrip(r)
		}
		die(func() {
			if response, err := usual.RoundTrip(r); err == nil {
				_ = response.Body.Close()
			}
		})
		lost := httptest.NewRecorder()
		lost.WriteHeader(http.StatusBadGateway)
		return lost.Result(), nil
	})
	p.Try(p.T.Context(), withFlags, func(o *options) {
		if post := o.Replay; o.Direct {
			o.Replay = func(ctx context.Context, hook ledger.Hook, d ledger.Delivery, payload ledger.Payload) (int, error) {
				die(func() { _, _ = post(ctx, hook, d, payload) })
				return 0, errors.New("dead")
			}
		}
	})
	p.Config.Transport = usual
	p.Must(stealErr)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// finishTranscripts adds what the Sink holds, and the gaps that the ledger shows.
func (p *player) finishTranscripts() []*transcript {
	var transcripts []*transcript
	for _, r := range p.receivers {
		entries, standing := p.survey(r)
		for _, event := range r.events {
			event.gap = entries[event.guid].GapKind()
			event.saved = entries[event.guid].Saved
			event.place = slices.Index(p.Sink.Stored(), event.guid) + 1
		}
		r.blind = standing.Blind
		r.ended = time.Now()
		transcripts = append(transcripts, r.transcript)
	}
	return transcripts
}

// survey returns a hook's unsettled deliveries by GUID, and its standing.
func (p *player) survey(r *playedReceiver) (map[string]ledger.Entry, ledger.Standing) {
	entries := map[string]ledger.Entry{}
	standing, err := p.Ledger.Survey(p.T.Context(), p.storedHook(r), ledger.Now(), func(e ledger.Entry) { entries[e.GUID] = e })
	p.Must(err)
	return entries, standing
}

// checkStates keeps each hook's first disagreement between the stored states and the rule.
func (p *player) checkStates(after string) {
	for _, r := range p.receivers {
		hook := p.storedHook(r)
		if hook.ID == 0 || r.stateErr != nil {
			continue
		}
		if err := errors.Join(p.checkStoredStates(r, hook), p.checkTotals(r, hook)); err != nil {
			r.stateErr = fmt.Errorf("at %s, after %s: %w", ledger.Now(), after, err)
		}
	}
}

func (p *player) checkStoredStates(r *playedReceiver, hook ledger.Hook) error {
	var guids []string
	for _, e := range r.events {
		guids = append(guids, e.guid)
	}
	now := ledger.Now()
	deliveries, err := p.Ledger.HookDeliveries(p.T.Context(), hook.ID, guids)
	p.Must(err)
	entries, err := p.Ledger.Judge(p.T.Context(), []ledger.Hook{hook}, deliveries, now)
	p.Must(err)
	for _, e := range entries {
		if e.StateAt(now) != e.Summary() {
			event := r.events[slices.Index(guids, e.GUID)]
			return fmt.Errorf("%s is stored as %+v, but is %s: %s", event, e.StoredState, e.Summary(), e.Reason)
		}
	}
	return nil
}

func (p *player) checkTotals(r *playedReceiver, hook ledger.Hook) error {
	_, standing := p.survey(r)
	totals, err := p.Ledger.Totals(p.T.Context(), []ledger.Hook{hook}, ledger.Now())
	p.Must(err)
	surveyed := ledger.Totals{
		Pending:        standing.Pending.Count,
		Gaps:           standing.Gaps(),
		Skipped:        standing.Skipped,
		Dismissed:      standing.Dismissed,
		EarliestExpiry: standing.Pending.EarliestExpiry,
		GapExpiry:      totals[0].GapExpiry, // a survey has no such figure
		DownSince:      standing.DownSince,
		SomeGetThrough: standing.SomeGetThrough,
	}
	if totals[0] != surveyed {
		return fmt.Errorf("the totals are %+v, but a survey finds %+v", totals[0], surveyed)
	}
	return nil
}
