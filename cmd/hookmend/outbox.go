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
	cmd.AddCommand(a.outboxRetryCommand())
	return cmd
}

func (a *app) outboxRetryCommand() *cobra.Command {
	var dead bool
	cmd := &cobra.Command{
		Use:     "retry --dead | ID...",
		Short:   "Start the schedule again for dead letters",
		Long:    "Requeue every dead letter, or the rows with these ids from outbox --dead.\nA running serve sends them. A row that was sent is never sent again.",
		Example: "  hookmend outbox retry --dead\n  hookmend outbox retry 17 18",
		RunE: func(cmd *cobra.Command, args []string) error {
			if dead == (len(parseIDs(args)) > 0) {
				return usagef("say what to retry, in one way: --dead or IDs")
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				ids, err := rowsToRetry(cmd.Context(), l, parseIDs(args))
				if err != nil {
					return err
				}
				n, err := l.Requeue(cmd.Context(), ids)
				return cmp.Or(err, a.print(requeued{n}))
			})
		},
	}
	cmd.Flags().BoolVar(&dead, "dead", false, "every dead letter")
	return cmd
}

// rowsToRetry checks every id before any is used. With none, it is the dead letters.
func rowsToRetry(ctx context.Context, l *ledger.Ledger, typed []string) (ids []int64, err error) {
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
