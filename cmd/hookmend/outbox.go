package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) outboxCommand() *cobra.Command {
	var dead, unsent bool
	cmd := &cobra.Command{
		Use:   "outbox",
		Short: "Show whether each destination works, and what it has not taken",
		Long: `Show whether each destination works now, its unsent rows and dead letters, and the
failure rate and latency of its tries in the last day.`,
		Example: "  hookmend outbox\n  hookmend outbox --unsent\n  hookmend outbox --dead",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dead && unsent {
				return usage.Errorf("give --dead or --unsent, not both")
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				result, err := readOutbox(cmd.Context(), l, dead, unsent)
				if err != nil {
					return err
				}
				return a.print(result)
			})
		},
	}
	cmd.Flags().BoolVar(&dead, "dead", false, "list the dead letters")
	cmd.Flags().BoolVar(&unsent, "unsent", false, fmt.Sprintf("list the waiting rows: the oldest %d of each destination", view.UnsentShown))
	cmd.AddCommand(a.outboxPauseCommand(), a.outboxResumeCommand())
	cmd.AddCommand(a.outboxRetryCommand(), a.outboxDropCommand(), a.outboxResendCommand())
	return cmd
}

func readOutbox(ctx context.Context, l *ledger.Ledger, dead, unsent bool) (report.Document, error) {
	switch {
	case dead:
		letters, err := view.ReadDeadLetters(ctx, l)
		return report.DeadLetters(letters), err
	case unsent:
		rows, err := view.ReadUnsent(ctx, l)
		return report.Unsent(rows), err
	}
	outbox, err := view.ReadOutbox(ctx, l, ledger.Now())
	return report.Outbox(outbox), err
}

// outboxRowsCommand completes a command that changes dead letters or named rows.
func (a *app) outboxRowsCommand(cmd *cobra.Command, change func(context.Context, *ledger.Ledger, view.OutboxRows) (report.Document, error)) *cobra.Command {
	dead := cmd.Flags().Bool("dead", false, "every dead letter")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids, err := parseRowIDs(args)
		if err != nil {
			return err
		}
		if *dead == (len(ids) > 0) {
			return usage.Errorf("say what to %s, in one way: --dead or IDs", cmd.Name())
		}
		return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
			result, err := change(cmd.Context(), l, view.OutboxRows{AllDead: *dead, IDs: ids})
			if err != nil {
				return err
			}
			return a.print(result)
		})
	}
	return cmd
}

func (a *app) outboxRetryCommand() *cobra.Command {
	return a.outboxRowsCommand(&cobra.Command{
		Use:     "retry --dead | ID...",
		Short:   "Start the schedule again for dead letters",
		Long:    "Requeue every dead letter, or the rows with these ids from outbox --dead.\nA running serve sends them, and the next reconcile those that are alerts.",
		Example: "  hookmend outbox retry --dead\n  hookmend outbox retry 17 18",
	}, func(ctx context.Context, l *ledger.Ledger, rows view.OutboxRows) (report.Document, error) {
		requeued, err := view.Requeue(ctx, l, rows)
		return report.Requeued(requeued), err
	})
}

func (a *app) outboxDropCommand() *cobra.Command {
	return a.outboxRowsCommand(&cobra.Command{
		Use:     "drop --dead | ID...",
		Short:   "Give up on dead letters",
		Long:    "Delete every dead letter, or the rows with these ids from outbox --dead.\nA received event stays in the ledger; an application's own is gone for good.",
		Example: "  hookmend outbox drop 17",
	}, func(ctx context.Context, l *ledger.Ledger, rows view.OutboxRows) (report.Document, error) {
		dropped, err := view.Drop(ctx, l, rows)
		return report.Dropped(dropped), err
	})
}

func parseRowIDs(args []string) ([]int64, error) {
	var ids []int64
	for _, word := range config.ParseIDs(args) {
		id, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil, usage.Errorf("%.40q is not an outbox row's id: those are the first column of outbox --dead", word)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
