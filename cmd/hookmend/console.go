package main

import (
	"context"
	"fmt"
	"net"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) consoleCommand() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Open the console for a ledger, on this machine",
		Long: `Serve the console on loopback, and print a link that signs you in once. It is for
a ledger that only a CronJob writes: serve, run and reconcile --every have the
console on --admin-listen already.

With --config, it acts with each receiver's credential and replay-to. Otherwise it
redelivers with reconcile's credential, by the policy of each hook's last pass.
Where it lacks what an action needs, it shows the command to run.`,
		Example: "  hookmend console\n  hookmend console --config hookmend.yaml --port 9091",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error { return a.serveConsole(cmd.Context(), l, port) })
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the `port` on 127.0.0.1 (default: any free one)")
	config.CredentialFlags(cmd.Flags())
	return cmd
}

func (a *app) serveConsole(ctx context.Context, l *ledger.Ledger, port uint16) error {
	receivers := a.usableReceivers()
	github, err := a.sources.GitHubOf("")
	if err != nil && a.sources.File == nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	defer listener.Close()
	return daemon.LocalConsole{
		Runner: &daemon.Runner{Ledger: l, Receivers: receivers, Log: a.log},
		GitHub: github,
		User:   localUser(),
		Ready:  func(link string) error { return a.print(report.ConsoleLink{URL: link}) },
	}.Run(ctx, listener)
}

// usableReceivers leaves out each receiver whose secrets this machine lacks, since looking needs none of them.
func (a *app) usableReceivers() (usable config.Receivers) {
	if a.sources.File == nil {
		return nil
	}
	for _, name := range a.sources.File.ReceiverNames() {
		receivers, err := a.sources.Receivers(config.ForConsole, []string{name})
		if err != nil {
			a.complain(fmt.Errorf("warning: the console will only show commands for receiver %s: %w", name, err))
		}
		usable = append(usable, receivers...)
	}
	return usable
}

func localUser() string {
	current, err := user.Current()
	if err != nil {
		return "local user"
	}
	return current.Username + " (local)"
}
