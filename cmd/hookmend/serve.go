package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/api"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/receiver"
	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// receiptsLast is longer than any window, so that pruning never makes a delivery look missing.
const receiptsLast = 8 * 24 * time.Hour

type serveCommand struct {
	*app
	forwardFlags
	watchers              watchers
	address, adminAddress string
	secretFiles, secrets  []string
	keep, keepEvents      time.Duration
}

func (a *app) serveCommand() *cobra.Command {
	s := &serveCommand{app: a, keep: reconciler.Defaults().Keep, keepEvents: reconciler.Never}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Receive webhooks into the ledger, and relay the outbox",
		Long: `Take GitHub's webhooks at POST ` + receiver.Path + `: verify, commit, then answer 202.
reconcile on the same ledger uses these events as receipts. With --forward, each
event is sent on until the destination takes it.

The secret comes from HOOKMEND_WEBHOOK_SECRET or --webhook-secret-file.
` + alertsHelp,
		Example: `  HOOKMEND_WEBHOOK_SECRET=... hookmend serve

  # In front of an application that already takes GitHub's webhooks
  hookmend serve --forward ci=http://ci.internal/github --forward-events ci=push,pull_request`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := errors.Join(s.complete(), s.watchers.complete(a.getenv)); err != nil {
				return err
			}
			if s.secrets, err = webhookSecrets(s.secretFiles, a.getenv); err != nil {
				return err
			}
			return a.withLedger(cmd.Context(), func(l *ledger.Ledger) error { return s.run(cmd.Context(), l) })
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&s.address, "listen", ":8080", "`address` of "+receiver.Path+" and "+api.Prefix)
	adminListenFlag(flags, &s.adminAddress, "")
	webhookSecretFlag(flags, &s.secretFiles, "beside HOOKMEND_WEBHOOK_SECRET; repeatable, for rotation")
	s.register(flags)
	flags.Var(durationOrNever(&s.keepEvents), "keep-events", "drop received events after this")
	flags.Var(durationOrNever(&s.keep), "keep", "prune sent outbox rows after this")
	return cmd
}

func (s *serveCommand) run(ctx context.Context, l *ledger.Ledger) error {
	public, err := s.listen("listen", s.address)
	if err != nil {
		return err
	}
	admin, err := s.listen("admin-listen", s.adminAddress)
	if err != nil {
		return errors.Join(err, public.Close())
	}
	s.log.Info("serving", "ledger", l.String())
	if s.getenv("GOGC")+s.getenv("GOMEMLIMIT") == "" {
		// Bodies are garbage at once and the live heap is small, so by default a third of the time goes to collecting.
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(96 << 20)
	}
	return s.serve(ctx, l, public, admin)
}

func (s *serveCommand) serve(ctx context.Context, l *ledger.Ledger, public, admin net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	destinations := s.watchers.channels.Destinations()
	if len(s.secrets) == 0 {
		s.log.Error("every delivery gets 503, and nothing is forwarded", "error", receiver.ErrNoSecret)
	} else {
		destinations = append(destinations, s.destinations(s.secrets)...)
	}
	outbox, process := relay.New(l, relay.Sender{}, s.log, destinations), metrics.NewProcess()
	hooks := receiver.New(l, receiver.Config{Secrets: s.secrets, Log: s.log, Route: s.route, Stored: outbox.Nudge})
	defer hooks.Close()
	mux := http.NewServeMux()
	mux.Handle("POST "+receiver.Path, process.Receiver(hooks))
	mux.Handle(api.Prefix, api.Handler(ctx, l, s.log))
	// The admin listener outlasts the drain, so that /readyz can tell of it.
	drained, endAdmin := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { defer endAdmin(); return s.serveHTTP(ctx, public, mux) })
	group.Go(func() error {
		return s.serveHTTP(drained, admin, s.adminHandler(l, process, func() error { return s.unready(ctx) }))
	})
	group.Go(func() error { outbox.Run(ctx); return nil })
	group.Go(func() error { s.keepHouse(ctx, l); return nil })
	return group.Wait()
}

func (s *serveCommand) unready(ctx context.Context) error {
	if len(s.secrets) == 0 {
		return receiver.ErrNoSecret
	} else if ctx.Err() != nil {
		return errors.New("draining")
	}
	return nil
}

// keepHouse prunes, and raises the alert for dead letters, which cannot wait for a reconciler that may not exist.
func (s *serveCommand) keepHouse(ctx context.Context, l *ledger.Ledger) {
	const (
		tick       = 5 * time.Second
		pruneEvery = time.Minute
	)
	s.warnOfStranded(ctx, l)
	for pruned := (time.Time{}); ctx.Err() == nil; _ = pause.For(ctx, tick) {
		err := alert.RaiseDeadLetters(ctx, l, s.watchers.channels.Names(), ledger.Now())
		if time.Since(pruned) >= pruneEvery {
			pruned, err = time.Now(), errors.Join(err, s.prune(ctx, l, ledger.Now()))
		}
		if err != nil && ctx.Err() == nil {
			s.log.Error("housekeeping failed", "error", err)
		}
	}
}

func (s *serveCommand) prune(ctx context.Context, l *ledger.Ledger, now ledger.Time) (err error) {
	if s.keepEvents != reconciler.Never {
		err = l.PruneEvents(ctx, now.Add(-s.keepEvents), now.Add(-max(s.keepEvents, receiptsLast)))
	}
	if s.keep != reconciler.Never {
		err = errors.Join(err, l.PruneOutbox(ctx, now.Add(-s.keep)))
	}
	return err
}

func (s *serveCommand) warnOfStranded(ctx context.Context, l *ledger.Ledger) {
	backlogs, _ := l.Backlogs(ctx) // the next step reports a ledger that is down
	for _, b := range slices.DeleteFunc(backlogs, func(b ledger.Backlog) bool { return b.Depth == 0 || strings.HasPrefix(b.Destination, "alert:") }) {
		if s.index(b.Destination) < 0 {
			s.log.Warn("unsent rows wait for a destination that this process does not know: add --forward NAME=URL", "name", b.Destination, "rows", b.Depth)
		}
	}
}
