// Package testworld gives a test a fake GitHub, a receiver and a real ledger on
// one fake clock, so that a three-day outage takes milliseconds. The servers run
// outside the synctest bubble and are told the bubble's time before each call.
package testworld

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// World is one test's surroundings. Hook belongs to acme/api, delivers to Sink, and is what Options selects.
type World struct {
	T        *testing.T
	Location string
	Ledger   *ledger.Ledger
	GitHub   *fakegithub.Server
	Sink     *fakegithub.Sink
	Hook     *fakegithub.Hook
	Config   ghapi.Config
	Options  reconciler.Options
	Token    string // empty to act as the App
	// Latency is how long each call to GitHub takes on the fake clock.
	Latency time.Duration
	// ExpectsErrors keeps the errors of a Schedule's runs from failing the test.
	ExpectsErrors bool
	// BeforeEnd, if set, is called after the test, while the ledger is still open.
	BeforeEnd func()

	now   atomic.Int64
	other otherMachine
}

var emptyLedger = testdb.Template{Fill: func(tb testing.TB, location string) {
	l, err := ledger.Open(tb.Context(), location)
	want.NoError(tb, err)
	want.NoError(tb, l.Close())
}}

// Each runs a test on each database.
func Each(t *testing.T, test func(*World)) {
	t.Run("sqlite", func(t *testing.T) { Run(t, test) })
	t.Run("postgres", func(t *testing.T) { On(t, emptyLedger.Postgres(t), test) })
}

// Run runs a test on SQLite.
func Run(t *testing.T, test func(*World)) { On(t, emptyLedger.SQLite(t), test) }

// On runs a test on the ledger at a location.
func On(t *testing.T, location string, test func(*World)) {
	w := &World{Location: location, Sink: fakegithub.StartSink(), Options: reconciler.Defaults(), Token: fakegithub.Token}
	defer w.Sink.Close()
	w.GitHub = fakegithub.Start(func() time.Time { return time.Unix(0, w.now.Load()) })
	defer w.GitHub.Close()
	w.Hook = w.GitHub.AddHook("acme/api", w.Sink.URL)
	w.Options.Scope.Owners = []ghapi.Owner{{Account: "acme", Repository: "api"}}
	w.Config = ghapi.Config{APIURL: w.GitHub.URL, Transport: w}
	w.other = startOtherMachine(t)
	defer w.other.stop()
	synctest.Test(t, func(t *testing.T) {
		w.T = t
		w.Wait(time.Until(time.Date(2026, time.March, 10, 12, 0, 0, 0, time.UTC)))
		var err error
		w.Ledger, err = ledger.Open(t.Context(), location)
		w.Must(err)
		defer w.Ledger.Close()
		defer func() {
			if w.BeforeEnd != nil {
				w.BeforeEnd()
			}
		}()
		test(w)
	})
}

// RoundTrip keeps no connection open, since a goroutine that waits on one would stop the clock.
func (w *World) RoundTrip(req *http.Request) (*http.Response, error) {
	if w.Latency > 0 && strings.HasPrefix(req.URL.String(), w.GitHub.URL+"/") {
		time.Sleep(w.Latency / 2)
		defer time.Sleep(w.Latency / 2)
	}
	w.tell()
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
}

func (w *World) tell() { w.now.Store(time.Now().UnixNano()) }

// Now is the fake GitHub's time. A receiver needs it, because it runs outside the fake clock.
func (w *World) Now() time.Time { return time.Unix(0, w.now.Load()) }

// Wait lets time pass.
func (w *World) Wait(d time.Duration) {
	time.Sleep(d)
	w.tell()
}

// Must ends the test at an error.
func (w *World) Must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// Emit delivers n pushes, a second apart, and returns their GUIDs.
func (w *World) Emit(n int, reply fakegithub.Reply) (guids []string) {
	w.Sink.Always(reply)
	for range n {
		guids = append(guids, w.Hook.Emit(fakegithub.Event{}))
		w.Wait(time.Second)
	}
	return guids
}

// Seed logs n first attempts with a status code, spread evenly from some time ago up to now.
func (w *World) Seed(hook *fakegithub.Hook, n, code int, over time.Duration) (guids []string) {
	for i := range n {
		guids = append(guids, hook.Seed(fakegithub.Event{At: time.Now().Add(-over + over/time.Duration(n)*time.Duration(i))}, code))
	}
	return guids
}

// Fault lets answer see each call whose method and path end as pattern does, as in "POST /attempts".
func (w *World) Fault(pattern string, answer func(http.ResponseWriter, *http.Request, http.Handler) bool) {
	method, suffix, _ := strings.Cut(pattern, " ")
	w.GitHub.Set(func(s *fakegithub.Settings) {
		s.Fault = func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
			return r.Method == method && strings.HasSuffix(r.URL.Path, suffix) && answer(rw, r, next)
		}
	})
}

// Mend ends any fault.
func (w *World) Mend() { w.GitHub.Set(func(s *fakegithub.Settings) { s.Fault = nil }) }

// Credentials returns new credentials, as each run has.
func (w *World) Credentials() *ghapi.Credentials {
	credentials, err := ghapi.Token(w.Config, w.Token)
	if w.Token == "" {
		credentials, err = ghapi.App(w.Config, fakegithub.AppID, 0, fakegithub.AppKeyPEM())
	}
	w.Must(err)
	return credentials
}

// Try makes one run with Options and these changes to them. The run may report errors.
func (w *World) Try(ctx context.Context, changes ...func(*reconciler.Options)) reconciler.Report {
	w.T.Helper()
	options := w.Options
	for _, change := range changes {
		change(&options)
	}
	report, err := reconciler.Run(ctx, w.Ledger, w.Credentials(), options)
	w.Must(err)
	w.tell()
	return report
}

// Pass makes one run that must have no errors, and returns its first hook's report.
func (w *World) Pass(changes ...func(*reconciler.Options)) reconciler.HookReport {
	w.T.Helper()
	report := w.Try(w.T.Context(), changes...)
	w.Must(report.Err())
	return report.Hooks[0]
}

// Passes makes a run at each interval for a length of time, and calls between, if set, before each.
func (w *World) Passes(every, length time.Duration, between func()) (last reconciler.HookReport) {
	w.T.Helper()
	for end := time.Now().Add(length); time.Now().Before(end); {
		w.Wait(every)
		if between != nil {
			between()
		}
		last = w.Pass()
	}
	return last
}

// Schedule makes a run at each interval and watches between them, as run and --every do, until stop is called.
// ended is told of each run, and perhaps of several at once.
func (w *World) Schedule(every time.Duration, ended func(reconciler.Cue, reconciler.Report)) (stop func()) {
	w.Config.Session = &ghapi.Session{}
	options := w.Options
	options.Watch = reconciler.NewWatch(w.Ledger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(w.T.Context())
	run := func(cue reconciler.Cue) {
		cued := options
		cued.Cue = cue
		report, err := reconciler.Run(ctx, w.Ledger, w.Credentials(), cued)
		if err = cmp.Or(err, report.Err()); err != nil && ctx.Err() == nil && !w.ExpectsErrors {
			w.T.Error(err)
		}
		ended(cue, report)
	}
	var running sync.WaitGroup
	running.Go(func() { options.Watch.Run(ctx, run) })
	running.Go(func() {
		for ctx.Err() == nil {
			next := time.Now().Add(every)
			run(reconciler.Cue{})
			_ = pause.For(ctx, time.Until(next)) // the loop's condition sees the end
		}
	})
	return func() { cancel(); running.Wait() }
}

// Listen pulls Hook's log and forwards to Sink with the settings of listen, on a quota of 5,000, until stop is called.
func (w *World) Listen() (stop func()) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.ListenFlags(flags)
	w.Must(flags.Parse([]string{"--repo", "acme/api", "--api-url", w.GitHub.URL}))
	variables := map[string]string{"GH_TOKEN": fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET": fakegithub.Secret}
	settings, err := config.Sources{Flags: flags, Getenv: func(name string) string { return variables[name] }}.Listen(w.Sink.URL)
	w.Must(err)
	app := settings.Serve.Destinations[0]
	app.Compose = outbox.Forward(app.Signing, nil)
	relay := outbox.New(w.Ledger, httpsend.Sender{Transport: w}, slog.New(slog.DiscardHandler), []outbox.Destination{app.Destination})
	ctx, cancel := context.WithCancel(w.T.Context())
	var relaying sync.WaitGroup
	relaying.Go(func() { relay.Run(ctx) })

	w.Options = settings.Receiver.Options
	w.Options.Pull.Route, w.Options.Pull.Stored = settings.Serve.Route, relay.Nudge
	w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 5000 })
	stopPasses := w.Schedule(settings.Receiver.Every, func(reconciler.Cue, reconciler.Report) {})
	return func() { stopPasses(); cancel(); relaying.Wait() }
}
