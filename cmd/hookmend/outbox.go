package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) outboxCommand() *cobra.Command {
	var dead bool
	cmd := &cobra.Command{
		Use:     "outbox",
		Short:   "Show what each destination has not taken",
		Long:    "Show each destination's unsent rows and dead letters, and the failure rate and\nlatency of its tries in the last day.",
		Example: "  hookmend outbox\n  hookmend outbox --dead",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) (err error) {
				var document report.Document
				if dead {
					document, err = report.ReadDeadLetters(cmd.Context(), l)
				} else {
					document, err = report.ReadOutbox(cmd.Context(), l, ledger.Now())
				}
				if err != nil {
					return err
				}
				return a.print(document)
			})
		},
	}
	cmd.Flags().BoolVar(&dead, "dead", false, "list the dead letters")
	cmd.AddCommand(a.outboxRetryCommand(), a.outboxDropCommand())
	return cmd
}

// outboxRowsCommand completes a command that changes dead letters or named rows.
func (a *app) outboxRowsCommand(cmd *cobra.Command, change func(context.Context, *ledger.Ledger, []int64) (report.Document, error)) *cobra.Command {
	dead := cmd.Flags().Bool("dead", false, "every dead letter")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *dead == (len(parseIDs(args)) > 0) {
			return usagef("say what to %s, in one way: --dead or IDs", cmd.Name())
		}
		return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
			ids, err := chosenRows(cmd.Context(), l, parseIDs(args))
			if err != nil {
				return err
			}
			result, err := change(cmd.Context(), l, ids)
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
	}, func(ctx context.Context, l *ledger.Ledger, ids []int64) (report.Document, error) {
		n, err := l.Requeue(ctx, ids)
		return requeued{n}, err
	})
}

func (a *app) outboxDropCommand() *cobra.Command {
	return a.outboxRowsCommand(&cobra.Command{
		Use:     "drop --dead | ID...",
		Short:   "Give up on dead letters",
		Long:    "Delete every dead letter, or the rows with these ids from outbox --dead.\nA received event stays in the ledger; an application's own is gone for good.",
		Example: "  hookmend outbox drop 17",
	}, func(ctx context.Context, l *ledger.Ledger, ids []int64) (report.Document, error) {
		return dropped{len(ids)}, l.Drop(ctx, ids)
	})
}

// chosenRows checks every id before any is used. With none, it is the dead letters.
func chosenRows(ctx context.Context, l *ledger.Ledger, typed []string) (ids []int64, err error) {
	for _, word := range typed {
		id, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil, usagef("%.40q is not an outbox row's id: those are the first column of outbox --dead", word)
		}
		if letter, err := l.Letter(ctx, id); letter.ID == 0 || letter.State == ledger.Sent {
			return nil, cmp.Or(err, fmt.Errorf("the outbox has no row %d that is dead or unsent: see outbox --dead", id))
		}
		ids = append(ids, id)
	}
	if len(typed) > 0 {
		return ids, nil
	}
	dead, err := report.ReadDeadLetters(ctx, l)
	for _, letter := range dead.Letters {
		ids = append(ids, letter.ID)
	}
	return ids, err
}

type requeued struct {
	Rows int `json:"requeued"`
}

func (r requeued) Text(p *report.Page) { p.Line("Requeued %s.", text.Count(r.Rows, "row")) }

type dropped struct {
	Rows int `json:"dropped"`
}

func (d dropped) Text(p *report.Page) { p.Line("Dropped %s.", text.Count(d.Rows, "row")) }
