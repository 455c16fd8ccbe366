package reconciler_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// This file plays a history against hookmend, and keeps what the application took.

// setUp is all that differs from the default settings.
type setUp struct {
	isBehindInbox       bool
	sendsAll            bool // --superseded send
	isWatched, isDirect bool
}

// recordingApp drops repeats by their GUIDs, as the manual tells it to.
type recordingApp struct {
	mu       sync.Mutex
	refusals map[string]int
	taken    []taking
}

type taking struct {
	guid         string
	at           time.Time
	isFromGitHub bool // the first attempt, in which hookmend has no part
}

func (a *recordingApp) answer(t taking) (isTaken bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.refusals[t.guid] > 0 {
		a.refusals[t.guid]--
		return false
	}
	if !a.has(t.guid) {
		a.taken = append(a.taken, t)
	}
	return true
}

func (a *recordingApp) has(guid string) bool {
	return slices.ContainsFunc(a.taken, func(t taking) bool { return t.guid == guid })
}

func (a *recordingApp) change(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// Held makes the application a source of receipts.
func (a *recordingApp) Held(_ context.Context, guids []string) ([]string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(guids), func(guid string) bool { return !a.has(guid) }), nil
}

func (*recordingApp) String() string { return "the application" }

// performance is one playing of a history.
type performance struct {
	*world
	history
	setUp
	truth
	app recordingApp

	overdue    []*trueEvent // that GitHub has yet to deliver
	tried      sync.Map     // the GUIDs that GitHub has delivered
	pass       sync.WaitGroup
	isPassing  atomic.Bool
	lastReport reconciler.Report
	errors     []error
	// These show that a history has had what it was drawn for.
	pushesInDrains, deadLetters, lostInRestores int

	inbox       *inbox.Inbox
	destination outbox.Destination
	stopRelay   func()
	stopWatch   func()
}

func perform(w *world, h history, s setUp) *performance {
	p := &performance{world: w, history: h, setUp: s, app: recordingApp{refusals: map[string]int{}}, stopRelay: func() {}, stopWatch: func() {}}
	p.truth = truth{repository: w.GitHub.Repository("acme/api"), bySubject: map[string][]*trueEvent{}}
	defer p.start()()
	p.deliver(fakegithub.Event{Name: "ping"}) // no restore loses this one, so the receipts are always believed
	for _, next := range h.Happenings {
		p.intervene(next)
		// Neither wait ends when one of hookmend's own does, so each playing goes the same way.
		p.letPass(map[bool]time.Duration{false: 1310 * time.Millisecond, true: 13 * time.Millisecond}[next.SameSecond])
		e := p.happen(next)
		if e.ref != "" && p.isPassing.Load() {
			p.pushesInDrains++
		}
		p.app.change(func() { p.app.refusals[e.GUID] = e.Refusals })
		if e.Disorder == deliveredLate || e.Disorder == builtLate {
			p.overdue = append(p.overdue, e)
		} else {
			p.deliver(p.built(e))
		}
		p.deliverOverdue(e.number)
	}
	p.deliverOverdue(math.MaxInt)
	p.mend()
	for range 3 {
		p.skip(time.Hour)
		p.startPass()
		p.pass.Wait()
	}
	return p
}

func (p *performance) start() (stop func()) {
	if !p.CanReadRefs {
		p.GitHub.Set(func(*fakegithub.Settings) { p.Hook.Owner.Withheld = []fakegithub.Permission{fakegithub.Contents} })
	}
	if p.HasReceipts {
		p.Options.ReceiptSource = &p.app
	}
	if p.sendsAll {
		p.Options.Filter.Superseded = subject.Send
	}
	p.Sink.Answer(p.answer)
	if p.isDirect {
		post := replayTo(p.world, fakegithub.Secret)
		p.Options.Direct = true
		p.Options.Replay = func(ctx context.Context, hook ledger.Hook, d ledger.Delivery, payload ledger.Payload) (int, error) {
			defer time.Sleep(time.Second) // so that pushes arrive during a drain
			return post(ctx, hook, d, payload)
		}
	}
	if p.isWatched {
		p.Options.Watch = reconciler.NewWatch(p.Ledger, slog.New(slog.DiscardHandler))
		p.startWatch()
	}
	if !p.isBehindInbox {
		return func() { p.stopWatch() }
	}
	if p.HasReceipts {
		p.Options.Destination, p.Options.DestinationWants = "app", func(ledger.Event) bool { return true }
	}
	p.destination = p.configuredDestination()
	p.inbox = inbox.New(p.Ledger, inbox.Config{
		Secrets: []string{fakegithub.Secret}, Log: slog.New(slog.DiscardHandler), Route: func(ledger.Event) []string { return []string{"app"} },
	})
	p.startRelay()
	return func() {
		p.stopRelay()
		p.inbox.Close()
	}
}

// configuredDestination comes from a file, so that it has a user's defaults. Only its schedule is cut short.
func (p *performance) configuredDestination() outbox.Destination {
	content := fmt.Sprintf("destinations:\n  app:\n    url: %s\n    secret: %q\n    schedule: [5s, 20s, 1m]\n", p.Sink.URL, fakegithub.Secret)
	if p.sendsAll {
		content += "    superseded: send\n"
	}
	path := filepath.Join(p.T.TempDir(), "hookmend.yaml")
	p.Must(os.WriteFile(path, []byte(content), 0o600))
	file, err := config.Load(path)
	p.Must(err)
	serve, err := config.Sources{Flags: &pflag.FlagSet{}, File: file, Getenv: func(string) string { return "" }}.Serve(config.ForRun)
	p.Must(err)
	d := serve.Destinations[0]
	d.Compose = outbox.Forward(d.Signing, d.Headers)
	return d.Destination
}

func (p *performance) answer(a fakegithub.Arrival) fakegithub.Reply {
	_, isRepeat := p.tried.LoadOrStore(a.GUID, true)
	switch {
	case p.isBehindInbox && a.Header.Get(outbox.EventIDHeader) == "":
		return fakegithub.Reply{Code: http.StatusAccepted} // deliver hands it on
	case p.app.answer(taking{guid: a.GUID, at: p.Now(), isFromGitHub: !isRepeat}):
		return fakegithub.Take
	case p.isBehindInbox:
		return fakegithub.Reject
	}
	return fakegithub.Down
}

// deliver hands GitHub's request to the inbox itself, since the servers run outside the fake clock.
func (p *performance) deliver(e fakegithub.Event) {
	guid := p.Hook.Emit(e)
	if !p.isBehindInbox {
		return
	}
	arrivals := p.Sink.Arrivals()
	sent := arrivals[slices.IndexFunc(arrivals, func(a fakegithub.Arrival) bool { return a.GUID == guid })]
	req, answer := httptest.NewRequest(http.MethodPost, inbox.Path, bytes.NewReader(sent.Body)), httptest.NewRecorder()
	req.Header = sent.Header
	if p.inbox.ServeHTTP(answer, req); answer.Code != http.StatusAccepted {
		p.T.Fatalf("the inbox answered %d", answer.Code)
	}
}

func (p *performance) deliverOverdue(newest int) {
	p.overdue = slices.DeleteFunc(p.overdue, func(e *trueEvent) bool {
		if newest < e.number+e.Reach {
			return false
		}
		p.letPass(13 * time.Millisecond)
		p.deliver(p.built(e))
		return true
	})
}

func (p *performance) intervene(h happening) {
	switch h.Before {
	case aPass:
		p.startPass()
	case aPause:
		p.letPass(6 * time.Second)
		p.skip(3 * time.Minute)
	case aMending:
		p.mend()
	case aRestore:
		if p.HasReceipts {
			p.restore(h.Reach)
		}
	}
}

// letPass returns when hookmend has done all that was due by then.
func (p *performance) letPass(d time.Duration) {
	p.Wait(d)
	synctest.Wait()
}

// skip lets a long time pass with the relay and the watch stopped, which spares their polling.
func (p *performance) skip(d time.Duration) {
	p.pass.Wait()
	p.stopRelay()
	p.stopWatch()
	p.Wait(d)
	if p.isWatched {
		p.startWatch()
	}
	if p.isBehindInbox {
		p.startRelay()
		p.letPass(2 * time.Second)
	}
}

// isFailure excepts the error of a pass whose direct tries the application has all refused.
func isFailure(err error) bool {
	return err != nil && !strings.Contains(err.Error(), "but took none of")
}

func (p *performance) startWatch() {
	ctx, cancel := context.WithCancel(p.T.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		p.Options.Watch.Run(ctx, func(cue reconciler.Cue) {
			if err := p.Try(p.T.Context(), func(o *reconciler.Options) { o.Cue = cue }).Err(); isFailure(err) {
				p.T.Error(err)
			}
		})
	})
	p.stopWatch = func() {
		cancel()
		watching.Wait()
	}
}

func (p *performance) startRelay() {
	ctx, cancel := context.WithCancel(p.T.Context())
	var relaying sync.WaitGroup
	relay := outbox.New(p.Ledger, httpsend.Sender{Transport: p.world}, slog.New(slog.DiscardHandler), []outbox.Destination{p.destination})
	relaying.Go(func() { relay.Run(ctx) })
	p.stopRelay = func() {
		cancel()
		relaying.Wait()
	}
}

func (p *performance) startPass(changes ...func(*reconciler.Options)) {
	p.pass.Wait()
	p.isPassing.Store(true)
	p.pass.Go(func() {
		defer p.isPassing.Store(false)
		p.lastReport = p.Try(p.T.Context(), changes...)
		if err := p.lastReport.Err(); isFailure(err) {
			p.errors = append(p.errors, err)
		}
	})
	synctest.Wait()
}

// mend ends all refusals. Behind the inbox, what was refused first uses up its schedule, and then gets outbox retry --dead.
func (p *performance) mend() {
	if !p.isBehindInbox {
		p.app.change(func() { clear(p.app.refusals) })
		return
	}
	for range 4 {
		p.skip(2 * time.Minute)
	}
	p.app.change(func() { clear(p.app.refusals) })
	dead, err := act.PlanOutboxRows(p.T.Context(), p.Ledger, nil)
	p.Must(err)
	p.deadLetters += len(dead)
	_, err = p.Ledger.Requeue(p.T.Context(), dead)
	p.Must(err)
}

// restore loses the application's newest events with their receipts. As the guide says, a pass is then given the time of the backup.
func (p *performance) restore(loses int) {
	p.skip(10 * time.Minute)
	if p.stopWatch(); p.isWatched {
		defer p.startWatch()
	}
	backedUpAt := time.Now()
	p.app.change(func() {
		if kept := max(1, len(p.app.taken)-loses); kept < len(p.app.taken) {
			backedUpAt = p.app.taken[kept].at
			p.lostInRestores += len(p.app.taken) - kept
			p.app.taken = p.app.taken[:kept]
		}
	})
	p.startPass(func(o *reconciler.Options) { o.Since, o.Watch = backedUpAt.Truncate(time.Second), nil })
}
