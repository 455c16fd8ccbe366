package daemon

import (
	"context"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync"

	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/ledger"
)

// runInboxAndOutbox takes webhooks, forwards them and does the housekeeping, until ctx ends or the listener fails.
func (p *Process) runInboxAndOutbox(ctx context.Context, public net.Listener, processMetrics metrics.Process, unready func() error) error {
	p.Log.Info("serving", "ledger", p.Ledger.String())
	tuneGarbageCollector()
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()

	relay := outbox.New(p.Ledger, httpsend.Sender{}, p.Log, p.destinations())
	background.Go(func() { relay.Run(ctx) })
	background.Go(func() { p.runMaintenance(ctx) })

	warnOfSharedSecrets(p.Serve, p.Log)
	oldSecrets := &oldSecretWatch{secrets: p.Serve.Secrets, log: p.Log}
	route := func(event ledger.Event) []string {
		oldSecrets.check(event)
		return p.route(event)
	}
	webhooks := inbox.New(p.Ledger, inbox.Config{Secrets: p.Serve.Secrets, Log: p.Log, Route: route, Stored: relay.Nudge})
	defer webhooks.Close()
	mux := http.NewServeMux()
	mux.Handle(api.Prefix, api.Handler(ctx, p.Ledger, p.Log))
	addPublicProbes(mux, unready, func() error { return ping(ctx, p.Ledger) })
	return serveHTTP(ctx, public, inbox.Mount(p.Serve.WebhookPath, processMetrics.Receiver(webhooks), mux), p.Log)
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
	if len(p.Serve.Secrets) == 0 {
		p.Log.Error("every delivery gets 503, and nothing is forwarded without a secret", "error", inbox.ErrNoSecret)
	}
	for _, d := range p.Serve.Destinations {
		if len(d.Signing.Secrets) == 0 {
			continue
		}
		destinations = append(destinations, outbox.Destination{
			Name:           d.Name,
			URL:            d.URL,
			Compose:        outbox.ForwardWith(d.Signing, d.Headers),
			Schedule:       d.Schedule,
			Concurrency:    d.Concurrency,
			Final:          d.Final,
			Timeout:        d.Timeout,
			Rate:           float64(d.Rate),
			OrderBySubject: d.OrderBySubject,
			SkipSuperseded: d.SkipSuperseded,
		})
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
	}
	return nil
}

// route names the destinations that want an event.
func (p *Process) route(event ledger.Event) (names []string) {
	for _, destination := range p.Serve.Destinations {
		if destination.Wants(event) {
			names = append(names, destination.Name)
		}
	}
	return names
}
