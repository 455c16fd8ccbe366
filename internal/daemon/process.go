package daemon

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/console"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/metrics"
)

// Process is a long-running hookmend. It is serve with only Serve, reconcile --every with only receivers, and run with both.
type Process struct {
	*Runner
	Serve *config.Serve // nil for no inbox and no outbox
	// RunEnded is told of each run. Runs of different receivers can end at the same time.
	RunEnded func(Result)
}

// Run works until ctx ends, and then lets what has begun finish.
func (p *Process) Run(ctx context.Context) error {
	if err := p.RefuseSharedHooks(ctx); err != nil {
		return err
	}
	if err := p.registerDestinations(ctx); err != nil {
		return err
	}
	public, admin, err := p.listen()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	processMetrics := metrics.NewProcess()
	unready := func() error { return p.unready(ctx) }

	// The admin listener outlasts the inbox's drain, so that /readyz can tell of it.
	adminCtx, endAdmin := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer endAdmin()
		if p.Serve == nil {
			<-ctx.Done()
			return nil
		}
		return p.runInboxAndOutbox(ctx, public, processMetrics, unready)
	})
	if admin != nil {
		group.Go(func() error {
			pages := console.New(console.Config{
				Ledger:    p.Ledger,
				Log:       p.Log,
				Abilities: &abilities{runner: p.Runner},
				URL:       p.consoleURL(),
				Unready:   unready,
			})
			defer pages.Close()
			return serveHTTP(adminCtx, admin, adminHandler(p.Ledger, p.Log, processMetrics, unready, pages), p.Log)
		})
	}
	for _, receiver := range p.Receivers {
		group.Go(func() error { return p.repeat(ctx, receiver, p.RunEnded) })
	}
	return group.Wait()
}

// listen opens the listeners that the process needs. Either can be nil.
func (p *Process) listen() (public, admin net.Listener, err error) {
	if p.Serve == nil {
		address := p.Receivers[0].AdminAddress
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
	address := p.Serve.AdminAddress
	if !address.Chosen && len(p.Receivers) > 0 {
		address = p.Receivers[0].AdminAddress
	}
	admin, err = listen(address, p.Log)
	if err != nil {
		return nil, nil, errors.Join(err, public.Close())
	}
	return public, admin, nil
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
	parsed, err := config.ParseURL("--console-url", typed)
	if err != nil {
		return nil // there is none, since a wrong one has been refused
	}
	return parsed
}

// unready gives a reason not to take traffic, other than the ledger's.
func (p *Process) unready(ctx context.Context) error {
	switch {
	case p.Serve != nil && len(p.Serve.Secrets) == 0:
		return inbox.ErrNoSecret
	case ctx.Err() != nil:
		return errors.New("draining")
	}
	return nil
}
