package main

import (
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/ledger"
)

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
			return a.withLedger(cmd.Context(), func(l *ledger.Ledger) error {
				process := daemon.Process{Runner: &daemon.Runner{Ledger: l, Log: a.log}, Serve: serve}
				return process.Run(cmd.Context())
			})
		},
	}
	config.ServeFlags(cmd.Flags())
	return cmd
}
