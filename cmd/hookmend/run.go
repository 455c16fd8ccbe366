package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) runCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run all that a configuration file describes, in one process",
		Long: `Start each receiver's passes on its own schedule (every 5m, unless the file says
otherwise). If the file has serve or destinations, also take webhooks and forward
them. One receiver's error stops no other. A flag overrides the file.

SIGHUP reads the file again. If it has a mistake, the old settings hold.`,
		Example: "  hookmend doctor --config hookmend.yaml\n  hookmend run --config hookmend.yaml",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.sources.File == nil {
				return usage.Errorf("run needs --config FILE; without a file, use reconcile --every or serve")
			}
			receivers, serve, err := a.receiversAndInbox(config.ForRun, names)
			if err != nil {
				return err
			}
			return a.runProcess(cmd.Context(), receivers, serve, func() (config.Receivers, *config.Serve, error) { return a.rereadFile(names) })
		},
	}
	addReceiverNamesFlag(cmd, &names)
	config.RunFlags(cmd.Flags())
	return cmd
}

func addReceiverNamesFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringSliceVar(names, "receiver", nil, "only the file's receiver with this `NAME`; repeatable")
}

// receiversAndInbox returns all that the flags or the file describe. There is an inbox only if a file has one.
func (a *app) receiversAndInbox(purpose config.Purpose, names []string) (config.Receivers, *config.Serve, error) {
	receivers, err := a.sources.Receivers(purpose, names)
	var serve *config.Serve
	if err == nil && a.sources.File != nil && a.sources.File.HasInbox() {
		serve, err = a.sources.Serve(purpose)
	}
	if err != nil {
		return nil, nil, err
	}
	return receivers, serve, nil
}

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Receive webhooks into the ledger, and relay the outbox",
		Long: `Take GitHub's webhooks at POST ` + inbox.Path + `, or at --webhook-path: verify,
commit, then answer 202. reconcile on the same ledger uses these events as
receipts. With --forward, each event is sent on until the destination takes it.

The secret comes from HOOKMEND_WEBHOOK_SECRET or --webhook-secret-file.
` + alertsHelp,
		Example: `  HOOKMEND_WEBHOOK_SECRET=... hookmend serve

  # In front of an application that already takes GitHub's webhooks
  hookmend serve --forward ci=http://ci.internal/github --forward-events ci=push,pull_request`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			serve, err := a.sources.Serve(config.ForRun)
			if err != nil {
				return err
			}
			return a.runProcess(cmd.Context(), nil, serve, nil)
		},
	}
	config.ServeFlags(cmd.Flags())
	return cmd
}

func (a *app) runProcess(ctx context.Context, receivers config.Receivers, serve *config.Serve, reread func() (config.Receivers, *config.Serve, error)) error {
	hangups := catchHangups()
	return a.withWatchedLedger(ctx, receivers, serve, func(l *ledger.Ledger) error {
		runner := &daemon.Runner{Ledger: l, Receivers: receivers, Log: a.log}
		process := daemon.Process{Runner: runner, Serve: serve, RunEnded: runner.LogResult, Hangups: hangups, Reread: reread}
		return process.Run(ctx)
	})
}

// rereadFile returns what the configuration file says now. The flags and the variables are those of the start.
func (a *app) rereadFile(names []string) (_ config.Receivers, _ *config.Serve, err error) {
	now := *a
	now.sources.File, err = config.Load(a.configPath)
	if err != nil {
		return nil, nil, err
	}
	inUse, _ := a.sources.Ledger() // it is open
	if wanted, err := now.sources.Ledger(); err != nil || wanted != inUse {
		return nil, nil, cmp.Or(err, errors.New("restart run to change the ledger"))
	}
	for _, warning := range now.sources.EventWarnings() {
		a.log.Warn(warning)
	}
	return now.receiversAndInbox(config.ForRun, names)
}

// catchHangups keeps SIGHUP from ending the process. It comes before the ledger is opened, since a migration can take minutes.
func catchHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}
