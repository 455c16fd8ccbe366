package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const alertsHelp = `Alerts go to HOOKMEND_ALERT_WEBHOOK_URL, HOOKMEND_ALERT_SLACK_URL and
HOOKMEND_ALERT_PAGERDUTY_KEY, whichever are set.`

func (a *app) reconcileCommand() *cobra.Command {
	var names []string
	cmd := &cobra.Command{
		Use:   "reconcile [OWNER/NAME]...",
		Short: "Redeliver what failed or is missing",
		Long: `Read each hook's log, and ask GitHub again for every delivery that failed or that
the receiver does not hold: once each, oldest first. It is safe to run again, to
run twice at once, and to stop with Ctrl-C. While the receiver is down it sends
three requests a pass.

The token comes from GH_TOKEN, GITHUB_TOKEN or --token-file, and needs the
Webhooks permission (write). With none of these, a single run uses gh's login.
` + alertsHelp + "\n\n" + exitCodesHelp,
		Example: `  # After an outage
  hookmend reconcile acme/api --since 6h

  # See first what would be sent
  hookmend reconcile --repo acme/api --since "2026-12-24 09:30" --dry-run

  # Also find deliveries that got a 2xx but are not in the receiver's table
  HOOKMEND_RECEIPTS=mysql://reader@db/app hookmend reconcile --repo acme/api

  # A whole organization, every five minutes
  hookmend reconcile --org-repos acme --hook-url https://ci.example.com/ --every 5m

  # Also find the events that GitHub never sent
  hookmend reconcile acme/api --audit

  # One receiver of a configuration file, with its own filters and receipts
  hookmend reconcile --config hookmend.yaml --receiver ci`,
		Args: repositoriesAsFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.reconcile(cmd.Context(), names) },
	}
	addReceiverNamesFlag(cmd, &names)
	config.ReceiverFlags(cmd.Flags())
	return cmd
}

// repositoriesAsFlags takes each argument as a --repo.
func repositoriesAsFlags(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if _, _, err := usage.ParseRepository("repo", arg); err != nil {
			// The word is not quoted, since it could be a secret.
			return errors.New("this command takes only flags and repositories, as OWNER/NAME; quote a value that has spaces")
		}
		if err := cmd.Flags().Set("repo", arg); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) reconcile(ctx context.Context, names []string) error {
	receivers, err := a.sources.Receivers(config.ForReconcile, names)
	a.purpose = purposeOfPasses(receivers)
	progress := a.newProgress()
	runner := func(l *ledger.Ledger) *daemon.Runner {
		return &daemon.Runner{Ledger: l, Receivers: receivers, Log: progress.log, Progress: progress.show}
	}
	if err != nil {
		if daemon.CanTellOfMistake(receivers) {
			a.complain(a.withLedger(ctx, func(l *ledger.Ledger) error { return runner(l).TellOfMistake(ctx, err) }))
		}
		return err
	}
	if err := daemon.LacksCredentials(receivers); err != nil {
		// The missing credential is the error to show, whatever else goes wrong here.
		_ = a.withExistingLedger(ctx, func(l *ledger.Ledger) error {
			runner(l).RecordFailure(ctx)
			return nil
		})
		progress.clear()
		return err
	}
	a.sayWhichLogin(receivers)
	if receivers[0].Every > 0 {
		hangups := catchHangups()
		return a.withWatchedLedger(ctx, receivers, nil, func(l *ledger.Ledger) error {
			return a.reconcileEvery(ctx, runner(l), progress, hangups)
		})
	}
	return a.withWatchedLedger(ctx, receivers, nil, func(l *ledger.Ledger) error {
		outcome, err := runner(l).RunAll(ctx)
		progress.clear()
		if err != nil {
			return err
		}
		return a.printOutcome(l, outcome)
	})
}

// purposeOfPasses lets only a scheduled run migrate a PostgreSQL ledger.
func purposeOfPasses(receivers config.Receivers) ledger.Purpose {
	switch {
	case slices.ContainsFunc(receivers, func(r *config.Receiver) bool { return r.Options.DryRun }):
		return ledger.ForReading
	case slices.ContainsFunc(receivers, (*config.Receiver).IsScheduled):
		return ledger.ForMigrating
	}
	return ledger.ForWriting
}

func (a *app) reconcileEvery(ctx context.Context, runner *daemon.Runner, progress *progress, hangups <-chan os.Signal) error {
	var printing sync.Mutex
	process := daemon.Process{Runner: runner, Hangups: hangups, RunEnded: func(result daemon.Result) {
		printing.Lock()
		defer printing.Unlock()
		progress.clear()
		a.complain(a.printOutcome(runner.Ledger, daemon.Combine(result)))
	}}
	return process.Run(ctx)
}

func (a *app) sayWhichLogin(receivers config.Receivers) {
	for _, receiver := range receivers {
		if host := receiver.GitHub.LoginHost; host != "" {
			fmt.Fprintf(a.stderr, "hookmend: no token is set, so this uses gh's login to %s\n", host)
		}
	}
}

func (a *app) printOutcome(l *ledger.Ledger, outcome daemon.Outcome) error {
	summary := view.Summarize(l, outcome.Options, outcome.Report, outcome.Audits, outcome.Err)
	return cmp.Or(a.print(report.Summary(summary)), outcome.Err, owedIf(outcome.Owed))
}

// progress shows a bar with an estimate on a terminal. Elsewhere the log tells what is happening.
type progress struct {
	log      *slog.Logger
	terminal io.Writer
	stage    string
	bar      *progressbar.ProgressBar
}

func (a *app) newProgress() *progress {
	if a.terminal(a.stderr) == nil {
		return &progress{log: a.log}
	}
	return &progress{terminal: a.stderr, log: newLog(overBar{a.stderr}, slog.LevelWarn)}
}

func (p *progress) show(at reconciler.Progress) {
	if p.terminal == nil {
		return
	}
	total := max(at.Total, at.Done) + 1 // a full bar would vanish while outcomes are awaited
	if at.Stage != p.stage {
		p.clear()
		p.stage, p.bar = at.Stage, progressbar.NewOptions(total,
			progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription(at.Stage), progressbar.OptionSetWidth(30),
			progressbar.OptionSetPredictTime(true), progressbar.OptionThrottle(100*time.Millisecond))
	}
	if p.bar.GetMax() != total {
		p.bar.ChangeMax(total)
	}
	_ = p.bar.Set(at.Done) // a bar that cannot be drawn stops nothing
}

func (p *progress) clear() {
	if p.bar != nil {
		_, _ = io.WriteString(p.terminal, wipeLine)
	}
}

const wipeLine = "\r\x1b[K"

// overBar wipes the bar's line before each line of the log.
type overBar struct{ io.Writer }

func (o overBar) Write(line []byte) (int, error) {
	_, err := o.Writer.Write(append([]byte(wipeLine), line...))
	return len(line), err
}
