package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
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
			return a.withExistingLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
				return readOutbox(cmd.Context(), l, dead, unsent)
			}))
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
		return report.DeadLetters{Letters: letters}, err
	case unsent:
		rows, err := view.ReadUnsent(ctx, l)
		return report.Unsent(rows), err
	}
	destinations, err := view.ReadOutbox(ctx, l, ledger.Now())
	return report.Outbox{Destinations: destinations}, err
}

// outboxRowsCommand completes a command that changes dead letters or named rows.
func (a *app) outboxRowsCommand(cmd *cobra.Command, change func(context.Context, *ledger.Ledger, []int64) (report.Document, error)) *cobra.Command {
	dead := cmd.Flags().Bool("dead", false, "every dead letter")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids, err := parseRowIDs(args)
		if err != nil {
			return err
		}
		if *dead == (len(ids) > 0) {
			return usage.Errorf("say what to %s, in one way: --dead or IDs", cmd.Name())
		}
		return a.withExistingLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
			rows, err := act.PlanOutboxRows(cmd.Context(), l, ids)
			if err != nil {
				return nil, err
			}
			return change(cmd.Context(), l, rows)
		}))
	}
	return cmd
}

func (a *app) outboxRetryCommand() *cobra.Command {
	return a.outboxRowsCommand(&cobra.Command{
		Use:     "retry --dead | ID...",
		Short:   "Start the schedule again for dead letters",
		Long:    "Requeue every dead letter, or the rows with these ids from outbox --dead.\nA running serve sends them, and the next reconcile those that are alerts.",
		Example: "  hookmend outbox retry --dead\n  hookmend outbox retry 17 18",
	}, func(ctx context.Context, l *ledger.Ledger, rows []int64) (report.Document, error) {
		requeued, err := l.Requeue(ctx, rows)
		return report.Requeued{Rows: requeued}, err
	})
}

func (a *app) outboxDropCommand() *cobra.Command {
	return a.outboxRowsCommand(&cobra.Command{
		Use:     "drop --dead | ID...",
		Short:   "Give up on dead letters",
		Long:    "Delete every dead letter, or the rows with these ids from outbox --dead.\nA received event stays in the ledger; an application's own is gone for good.",
		Example: "  hookmend outbox drop 17",
	}, func(ctx context.Context, l *ledger.Ledger, rows []int64) (report.Document, error) {
		return report.Dropped{Rows: len(rows)}, l.Drop(ctx, rows)
	})
}

func parseRowIDs(args []string) ([]int64, error) {
	var ids []int64
	for _, word := range usage.ParseIDs(args) {
		id, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil, usage.Errorf("%s is not an outbox row's id: those are the first column of outbox --dead", text.Typed(word))
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (a *app) outboxPauseCommand() *cobra.Command {
	return a.destinationCommand(&cobra.Command{
		Use:     "pause NAME",
		Short:   "Stop sending to a destination, and keep its events",
		Long:    "Stop every replica from sending to a destination, within a second. Its events\nwait in the outbox, and use up none of their tries.",
		Example: "  hookmend outbox pause bot",
	}, func(ctx context.Context, l *ledger.Ledger, name string) (report.Document, error) {
		paused, err := act.PauseDestination(ctx, l, name, a.sources.DestinationNames())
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
		return a.withExistingLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
			return change(cmd.Context(), l, strings.TrimSpace(args[0]))
		}))
	}
	return cmd
}

// resendFlags chooses the events to send again.
type resendFlags struct {
	eventFlags
	filters     *pflag.FlagSet
	until       time.Time
	destination string
	withheld    string
	dryRun      bool
}

func (a *app) outboxResendCommand() *cobra.Command {
	chosen := &resendFlags{eventFlags: eventFlags{app: a}}
	cmd := &cobra.Command{
		Use:   "resend --destination NAME [GUID...]",
		Short: "Send received events to a destination again",
		Long: `Queue received events for a destination, oldest first: those with these GUIDs, or
those that the filters match. Each keeps its X-GitHub-Delivery, gets a new
X-Event-Id, and goes even if it is superseded. The destination's own filters
always apply. A running serve does the sending.

--destination and the filters read no variables.`,
		Example: `  hookmend outbox resend --destination ci --since 1d --dry-run
  hookmend outbox resend --destination search --repo acme/api --event issues`,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := chosen.request(args)
			if err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error { return a.resend(cmd.Context(), l, request) })
		},
	}
	chosen.define(cmd.Flags())
	return cmd
}

func (f *resendFlags) define(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.destination, "destination", "", "the destination's `name`")
	flags.StringVar(&f.withheld, "withheld", "", "the withheld pushes to `OWNER/NAME@BRANCH`, and then its newest push")
	config.WithoutVariable(flags, "destination", "withheld")

	f.filters = pflag.NewFlagSet("", pflag.ContinueOnError)
	f.filters.SortFlags = false
	f.registerFilters(f.filters)
	f.filters.Var(config.AnyTime(&f.until), "until", "only up to this time")
	f.filters.VisitAll(func(flag *pflag.Flag) {
		flags.AddFlag(flag)
		config.WithoutVariable(flags, flag.Name)
	})
	flags.BoolVar(&f.dryRun, "dry-run", false, "count what would be queued, and change nothing")
}

func (f *resendFlags) request(args []string) (act.ResendRequest, error) {
	filter, err := f.filter()
	request := act.ResendRequest{
		Destination: strings.TrimSpace(f.destination),
		GUIDs:       usage.ParseIDs(args),
		Filter:      filter,
		Until:       ledger.At(f.until),
		DryRun:      f.dryRun,
	}
	hasFilter := false
	f.filters.VisitAll(func(flag *pflag.Flag) { hasFilter = hasFilter || flag.Changed })
	switch {
	case err != nil:
		return request, err
	case request.Destination == "":
		return request, usage.Errorf("resend needs --destination NAME")
	case f.withheld != "" && (len(args) > 0 || hasFilter):
		return request, usage.Errorf("--withheld chooses the events: leave out GUIDs and filters")
	case f.withheld != "":
		if request.Withheld, err = subject.ParseRef(f.withheld); err != nil {
			return request, usage.Errorf("--withheld: %v", err)
		}
	case len(args) > 0 && len(request.GUIDs) == 0:
		return request, usage.Errorf("a GUID is empty: name each event, or use only filters")
	case len(args) == 0 && !hasFilter:
		return request, usage.Errorf("say what to resend: GUIDs, or a filter such as --since 1d")
	case !f.until.IsZero() && !f.until.After(f.since):
		return request, usage.Errorf("--until must be later than --since")
	}
	return request, nil
}

func (a *app) resend(ctx context.Context, l *ledger.Ledger, request act.ResendRequest) error {
	recorded, err := l.RecordedDestinationFilters(ctx)
	if err != nil {
		return err
	}
	filter, err := a.sources.FilterOfDestination(request.Destination, recorded)
	if err != nil {
		return err
	}
	request.Wants = filter.Wants
	resent, err := act.Resend(ctx, l, request)
	if err != nil && resent.Queued == 0 {
		return err
	}
	return errors.Join(a.print(report.Resent(resent)), err)
}
