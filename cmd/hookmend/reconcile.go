package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

type reconcileCommand struct {
	*app
	passFlags
}

func (a *app) reconcileCommand() *cobra.Command {
	r := &reconcileCommand{app: a}
	cmd := &cobra.Command{
		Use:   "reconcile",
		Short: "Redeliver what failed or is missing",
		Long: `Read each hook's log, and ask GitHub again for every delivery that failed or that
the receiver does not hold: once each, oldest first. It is safe to run again, to
run twice at once, and to stop with Ctrl-C. While the receiver is down it sends
three requests a pass.

The token comes from GH_TOKEN, GITHUB_TOKEN or --token-file, and needs the
Webhooks permission (write).
` + alertsHelp + "\n\n" + exitCodesHelp,
		Example: `  # After an outage
  hookmend reconcile --repo acme/api --since 6h

  # See first what would be sent
  hookmend reconcile --repo acme/api --since "2026-12-24 09:30" --dry-run

  # Also find deliveries that got a 2xx but are not in the receiver's table
  HOOKMEND_RECEIPTS=mysql://reader@db/app hookmend reconcile --repo acme/api

  # A whole organization, every five minutes
  hookmend reconcile --org-repos acme --hook-url https://ci.example.com/ --every 5m`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := r.complete(cmd.Flags(), a.getenv); err != nil {
				return err
			}
			defer r.close()
			return r.run(cmd.Context(), cmd.Flags().Changed("admin-listen"))
		},
	}
	r.register(cmd.Flags())
	return cmd
}

func (r *reconcileCommand) run(ctx context.Context, adminChosen bool) error {
	if _, err := r.github.credentials(r.getenv, r.log); err != nil && !r.watchers.exist() {
		return err // with nobody else to tell, no ledger need be made
	}
	return r.withLedger(ctx, func(l *ledger.Ledger) error {
		if r.every == 0 {
			_, err := r.once(ctx, l)
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		var serving sync.WaitGroup
		defer func() { cancel(); serving.Wait() }()
		switch admin, err := r.listen("admin-listen", r.adminAddress); {
		case err == nil:
			serving.Go(func() { r.complain(r.serveHTTP(ctx, admin, r.adminHandler(l, metrics.NewProcess(), ctx.Err))) })
		case adminChosen:
			return err
		default: // a serve on this machine may have the address, and shows the same ledger
			r.log.Warn("no /metrics or status page", "error", err)
		}
		return r.repeat(ctx, l)
	})
}

// repeat outlasts every failure but a command line that is wrong from the start.
func (r *reconcileCommand) repeat(ctx context.Context, l *ledger.Ledger) error {
	for first := true; ; first = false {
		next := time.Now().Add(r.every)
		run, err := r.once(ctx, l)
		if exitCode(err) == 2 && first {
			return err
		}
		r.complain(err)
		if limit, limited := errors.AsType[*ghapi.LimitError](run.Stopped); limited && !limit.Reserve && limit.Until.After(next) {
			next = limit.Until
		}
		if pause.For(ctx, time.Until(next)) != nil {
			return nil
		}
	}
}

// once makes one run, tells those who watch, and prints its summary.
func (r *reconcileCommand) once(ctx context.Context, l *ledger.Ledger) (run reconciler.Report, err error) {
	progress := r.newProgress()
	r.options.Log, r.options.Progress = progress.log, progress.show
	credentials, err := r.github.credentials(r.getenv, progress.log)
	if err == nil {
		run, err = reconciler.Run(ctx, l, credentials, r.options)
	}
	if progress.clear(); exitCode(err) == 2 {
		return run, err
	} else if err != nil {
		run = reconciler.Report{QuotaLeft: -1, Failures: []reconciler.Failure{{Err: err}}}
	}
	failure := errors.Join(run.Err(), r.noteGUIDs(context.WithoutCancel(ctx), l, &run))
	if !r.options.DryRun {
		failure = errors.Join(failure, r.watchers.tell(ctx, l, r.options, run, failure != nil))
	}
	summary := report.Summarize(l, r.options, float64(r.github.rate), run, failure)
	return run, cmp.Or(r.print(summary), failure, r.failOn.check(summary.Totals.Gaps, summary.Totals.Pending))
}

// noteGUIDs says why nothing was sent for a --guid that is unknown or had already settled.
func (r *reconcileCommand) noteGUIDs(ctx context.Context, l *ledger.Ledger, run *reconciler.Report) error {
	if r.options.DryRun {
		return nil // what it read is not in the ledger
	}
	deliveries, err := l.Deliveries(ctx, r.options.GUIDs)
	for _, guid := range r.options.GUIDs {
		if i := slices.IndexFunc(deliveries, func(d ledger.Delivery) bool { return d.GUID == guid }); i < 0 {
			run.Notes = append(run.Notes, guid+" is not in what has been read of the log")
		} else if d := deliveries[i]; d.SettledAt > 0 {
			run.Notes = append(run.Notes, guid+" settled at "+d.SettledAt.String()+", and is not sent again")
		}
	}
	return err
}
