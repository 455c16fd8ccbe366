package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

// resendFlags chooses the events to send again.
type resendFlags struct {
	eventFlags
	filters     *pflag.FlagSet
	until       time.Time
	destination string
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
	config.WithoutVariable(flags, "destination")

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
		GUIDs:       config.ParseIDs(args),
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
