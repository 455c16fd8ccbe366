package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/console"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Process is a long-running hookmend. It is serve with only Serve, reconcile --every with only receivers, and run with both.
type Process struct {
	*Runner
	Serve *config.Serve // nil for no inbox and no outbox
	// RunEnded is told of each run. Runs of different receivers can end at the same time.
	RunEnded func(Result)
	// Hangups is told of each SIGHUP. If Reread is set, the process then takes the settings that it returns.
	Hangups <-chan os.Signal
	Reread  func() (config.Receivers, *config.Serve, error)
}

// Run works until ctx ends, and then lets what has begun finish.
func (p *Process) Run(ctx context.Context) error {
	if err := p.refuseSharedHooks(ctx, p.Receivers); err != nil {
		return err
	}
	public, admin, err := p.listen()
	if err != nil {
		return err
	}
	startedAt := ledger.Now() // before its destinations are recorded, which tells them from those of an earlier start
	// A process that cannot listen must not replace what the running one has recorded.
	if err := errors.Join(p.registerDestinations(ctx), p.registerInbox(ctx, startedAt)); err != nil {
		return errors.Join(err, public.Close(), admin.Close())
	}
	group, ctx := errgroup.WithContext(ctx)
	processMetrics := metrics.NewProcess()
	var webhooks front
	defer webhooks.close()
	passes := schedules{process: p, group: group, endWaits: func() {}, ended: map[string]chan struct{}{}}
	apply := func(next *Process, receivers config.Receivers) {
		p.latest.Store(&settings{receivers: receivers, serve: next.Serve})
		if next.Serve != nil {
			webhooks.replace(next.startInboxAndOutbox(ctx, &webhooks.running))
		}
		passes.start(ctx, receivers)
	}
	apply(p, p.Receivers)
	unready := func() error { return p.unready(ctx) }

	// The admin listener outlasts the inbox's drain, so that /readyz can tell of it.
	adminCtx, endAdmin := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer endAdmin()
		if p.Serve == nil {
			<-ctx.Done()
			return nil
		}
		return p.servePublic(ctx, public, &webhooks, processMetrics, unready)
	})
	if admin != nil {
		group.Go(func() error {
			pages := console.New(console.Config{
				Ledger:      p.Ledger,
				Log:         p.Log,
				Abilities:   newAbilities(p.Runner, nil),
				URL:         p.consoleURL(),
				NeedsSignIn: p.consoleNeedsSignIn(admin.Addr()),
				Unready:     unready,
			})
			defer pages.Close()
			return serveHTTP(adminCtx, admin, adminHandler(p.Ledger, p.Log, processMetrics, unready, pages), p.Log)
		})
	}
	group.Go(func() error {
		p.watchLedger(ctx)
		return nil
	})
	group.Go(func() error {
		p.answerHangups(ctx, apply)
		return nil
	})
	return group.Wait()
}

// listen opens the listeners that the process needs. Either can be nil.
func (p *Process) listen() (public, admin net.Listener, err error) {
	address := p.adminAddress()
	if p.Serve == nil {
		admin, err = listen(address, p.Log)
		if err != nil && !address.Chosen {
			// A serve on this machine may have the address, and shows the same ledger.
			p.Log.Warn("no /metrics or console", "error", err)
			return nil, nil, nil
		}
		return nil, admin, err
	}
	public, err = listen(p.Serve.Address, p.Log)
	if err != nil {
		return nil, nil, err
	}
	admin, err = listen(address, p.Log)
	if err != nil {
		return nil, nil, errors.Join(err, public.Close())
	}
	return public, admin, nil
}

// adminAddress is serve's, unless only the receivers have chosen one.
func (p *Process) adminAddress() config.Address {
	if p.Serve != nil && (p.Serve.AdminAddress.Chosen || len(p.Receivers) == 0) {
		return p.Serve.AdminAddress
	}
	return p.Receivers[0].AdminAddress
}

// consoleURL returns the first --console-url that serve or a receiver has, or nil.
func (p *Process) consoleURL() *url.URL {
	var typed string
	if p.Serve != nil {
		typed = p.Serve.AdminAddress.ConsoleURL
	}
	for _, receiver := range p.Receivers {
		typed = cmp.Or(typed, receiver.AdminAddress.ConsoleURL)
	}
	parsed, err := usage.ParseURL("--console-url", typed)
	if err != nil {
		return nil // there is none, since a wrong one has been refused
	}
	return parsed
}

// consoleNeedsSignIn reports whether others can reach the console, and neither serve nor a receiver has --console-open.
func (p *Process) consoleNeedsSignIn(listening net.Addr) bool {
	address, isTCP := listening.(*net.TCPAddr)
	isLocal := isTCP && address.IP.IsLoopback() && p.consoleURL() == nil
	return !p.isConsoleOpen() && !isLocal
}

func (p *Process) isConsoleOpen() bool {
	return p.Serve != nil && p.Serve.AdminAddress.ConsoleOpen ||
		slices.ContainsFunc(p.Receivers, func(r *config.Receiver) bool { return r.AdminAddress.ConsoleOpen })
}

// unready gives a reason not to take traffic, other than the ledger's.
func (p *Process) unready(ctx context.Context) error {
	switch {
	case p.lacksSecret():
		return inbox.ErrNoSecret
	case ctx.Err() != nil:
		return errors.New("draining")
	}
	return nil
}

// servePublic takes webhooks and serves the API, until ctx ends or the listener fails.
func (p *Process) servePublic(ctx context.Context, public net.Listener, webhooks *front, processMetrics metrics.Process, unready func() error) error {
	p.Log.Info("serving", "ledger", p.Ledger.String())
	tuneGarbageCollector()
	mux := http.NewServeMux()
	mux.Handle(api.Prefix, api.Handler(ctx, p.Ledger, p.Log))
	addPublicProbes(mux, unready, func() error { return ping(ctx, p.Ledger, readyTimeout) })
	counted := processMetrics.Receiver(webhooks)
	return serveHTTP(ctx, public, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer.NameInbox(w, p.inboxID) // for the passes of other ledgers, which ask whether it is still here
		inbox.Mount(p.latest.Load().serve.WebhookPath, counted, mux).ServeHTTP(w, r)
	}), p.Log)
}

// startInboxAndOutbox returns an inbox, and forwards and does the housekeeping in the background until ctx ends.
func (p *Process) startInboxAndOutbox(ctx context.Context, background *sync.WaitGroup) *forwarding {
	ctx, stop := context.WithCancel(ctx)
	relay := p.startOutbox(ctx, background)
	if p.lacksSecret() {
		p.Log.Error("every delivery gets 503, and nothing is forwarded without a secret", "error", inbox.ErrNoSecret)
	}
	warnOfSharedSecrets(p.Serve, p.Log)
	oldSecrets := &oldSecretWatch{secrets: p.Serve.Secrets, log: p.Log}
	route := func(event ledger.Event) []string {
		oldSecrets.check(event)
		return p.Serve.Route(event)
	}
	webhooks := inbox.New(p.Ledger, inbox.Config{ID: p.inboxID, Secrets: p.Serve.Secrets, Log: p.Log, Route: route, Stored: relay.Nudge, Failures: &p.storeFailures})
	return &forwarding{webhooks: webhooks, stop: stop}
}

func (p *Process) startOutbox(ctx context.Context, background *sync.WaitGroup) *outbox.Relay {
	relay := outbox.New(p.Ledger, httpsend.Sender{}, p.Log, p.destinations())
	p.relay.Store(relay)
	background.Go(func() { relay.Run(ctx) })
	background.Go(func() { p.runMaintenance(ctx) })
	return relay
}

// lacksSecret reports whether the inbox, or a destination, cannot work for want of the webhook secret.
func (p *Process) lacksSecret() bool {
	latest := p.latest.Load()
	return latest.serve != nil && latest.serve.LacksSecret(latest.receivers)
}

// tuneGarbageCollector leaves the user's own settings alone. Bodies are garbage at once and the
// live heap is small, so with Go's defaults a third of the time goes to collecting.
func tuneGarbageCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(72 << 20)
	}
}

// destinations returns the alert channels, and each destination that has a secret to sign with.
func (p *Process) destinations() []outbox.Destination {
	destinations := p.Serve.Channels.Destinations()
	for _, d := range p.Serve.Destinations {
		if len(d.Signing.Secrets) > 0 || d.MayBeUnsigned {
			d.IsRetired = slices.Equal(d.Filter.Events, []string{"none"})
			d.Compose = outbox.Forward(d.Signing, d.Headers)
			destinations = append(destinations, d.Destination)
		}
	}
	return destinations
}

// registerDestinations records what other commands need to know of each destination.
func (p *Process) registerDestinations(ctx context.Context) error {
	if p.Serve == nil {
		return nil
	}
	for _, d := range p.Serve.Destinations {
		if err := p.Ledger.SaveDownAfter(ctx, d.Name, d.DownAfter); err != nil {
			return err
		}
		if err := p.Ledger.SaveDestinationFilter(ctx, d.Name, d.Record()); err != nil {
			return err
		}
	}
	return nil
}

// registerInbox makes the passes look for what a restore before this start has lost.
func (p *Process) registerInbox(ctx context.Context, startedAt ledger.Time) error {
	if p.Serve == nil {
		return nil
	}
	started, err := p.Ledger.StartInbox(context.WithoutCancel(ctx), startedAt)
	p.inboxID = started.ID()
	return err
}

const (
	maintainEvery = 5 * time.Second
	pruneEvery    = time.Minute
	// receiptRetention is longer than any window, so that pruning never makes a delivery look missing.
	receiptRetention = 8 * 24 * time.Hour
)

// runMaintenance prunes, and raises the alerts about destinations, which cannot wait for a reconciler that may not exist.
func (p *Process) runMaintenance(ctx context.Context) {
	p.warnOfStrandedRows(ctx)
	var prunedAt time.Time
	for ctx.Err() == nil {
		err := alert.RaiseForServe(ctx, p.Ledger, p.Serve.Channels, ledger.Now())
		if time.Since(prunedAt) >= pruneEvery {
			prunedAt = time.Now()
			err = errors.Join(err, p.prune(ctx, ledger.Now()))
		}
		if err != nil && ctx.Err() == nil {
			p.Log.Error("housekeeping failed", "error", err)
		}
		_ = pause.For(ctx, maintainEvery) // the loop checks ctx
	}
}

func (p *Process) prune(ctx context.Context, now ledger.Time) (err error) {
	if keep := p.Serve.KeepEvents; keep != reconciler.Never {
		err = p.Ledger.PruneEvents(ctx, now.Add(-keep), now.Add(-max(keep, receiptRetention)))
	}
	if keep := p.Serve.Keep; keep != reconciler.Never {
		err = errors.Join(err, p.Ledger.PruneOutbox(ctx, now.Add(-keep)))
		// GitHub can redeliver an older event for the length of a window, whatever --keep says.
		err = errors.Join(err, p.Ledger.PruneDestinationMarks(ctx, now.Add(-max(keep, receiptRetention))))
	}
	return err
}

func (p *Process) warnOfStrandedRows(ctx context.Context) {
	backlogs, _ := p.Ledger.Backlogs(ctx) // the next step reports a ledger that is down
	for _, backlog := range backlogs {
		if backlog.Depth > 0 && p.Serve.Lacks(backlog.Destination) {
			p.Log.Warn("unsent rows wait for a destination that this process does not know: add --forward NAME=URL, or add it to the file",
				"name", backlog.Destination, "rows", backlog.Depth)
		}
	}
}

// oldSecretWatch tells the operator, at most once a minute, that it is too soon to drop an old webhook secret.
type oldSecretWatch struct {
	secrets []string // the current one first
	log     *slog.Logger
	// loggedAt is in Unix seconds.
	loggedAt atomic.Int64
}

// check takes a delivery that one of the secrets has already verified.
func (w *oldSecretWatch) check(event ledger.Event) {
	if len(w.secrets) < 2 {
		return
	}
	if signature.Verify(w.secrets[:1], http.Header(event.Headers), event.Body) {
		return
	}
	last, now := w.loggedAt.Load(), time.Now().Unix()
	if now-last < 60 {
		return
	}
	isOurTurn := w.loggedAt.CompareAndSwap(last, now)
	if isOurTurn {
		w.log.Warn("a delivery was signed with an old webhook secret, not the first one; this is logged at most once a minute",
			"hook", event.HookID, "repository", event.Repository, "guid", event.GUID)
	}
}

// warnOfSharedSecrets names the destinations that a rotation of the inbox's secret reaches too.
func warnOfSharedSecrets(serve *config.Serve, log *slog.Logger) {
	if len(serve.Secrets) < 2 {
		return
	}
	for _, d := range serve.Destinations {
		switch {
		case d.Signing.KeepsOriginal:
			log.Warn("this destination gets GitHub's own signature, so it must accept every webhook secret during a rotation", "destination", d.Name)
		case d.SharesSecret:
			log.Warn("this destination is still signed with the last webhook secret; give it its own secret before you drop that one", "destination", d.Name)
		}
	}
}
