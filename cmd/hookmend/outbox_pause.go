package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) outboxPauseCommand() *cobra.Command {
	return a.destinationCommand(&cobra.Command{
		Use:     "pause NAME",
		Short:   "Stop sending to a destination, and keep its events",
		Long:    "Stop every replica from sending to a destination, within a second. Its events\nwait in the outbox, and use up none of their tries.",
		Example: "  hookmend outbox pause bot",
	}, func(ctx context.Context, l *ledger.Ledger, name string) (report.Document, error) {
		paused, err := act.PauseDestination(ctx, l, a.log, name, a.sources.DestinationNames())
		return report.Paused(paused), err
	})
}

func (a *app) outboxResumeCommand() *cobra.Command {
	return a.destinationCommand(&cobra.Command{
		Use:     "resume NAME",
		Short:   "Send to a paused or held destination again",
		Long:    "End a destination's pause, and any wait that it asked for with Retry-After.",
		Example: "  hookmend outbox resume bot",
	}, func(ctx context.Context, l *ledger.Ledger, name string) (report.Document, error) {
		resumed, err := act.ResumeDestination(ctx, l, name, a.sources.DestinationNames())
		return report.Resumed(resumed), err
	})
}

// destinationCommand completes a command that changes one destination.
func (a *app) destinationCommand(cmd *cobra.Command, change func(context.Context, *ledger.Ledger, string) (report.Document, error)) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usage.Errorf("name one destination to %s: hookmend outbox lists them", cmd.Name())
		}
		return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
			result, err := change(cmd.Context(), l, strings.TrimSpace(args[0]))
			if err != nil {
				return err
			}
			return a.print(result)
		})
	}
	return cmd
}
