package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

func (a *app) listenCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "listen [OWNER/NAME]... --to URL",
		Short: "Send a hook's events to an application that GitHub cannot reach",
		Long: `Take each new delivery from a hook's log, whatever the hook's own URL answered,
send it to --to, and print the answer. What the application does not take is sent
again. After a sleep or a restart, it goes on from where it was.

It changes nothing on GitHub. The token comes from GH_TOKEN, GITHUB_TOKEN,
--token-file or gh's login, and needs the Webhooks permission (read). Events are
signed with HOOKMEND_WEBHOOK_SECRET, if that is set.`,
		Example: `  hookmend listen acme/api --to http://localhost:3000/github

  # A GitHub App under development, with the last hour's events too
  hookmend listen --app-hook --app-id 123 --private-key-file app.pem \
    --to http://localhost:3000/api/github/webhooks --since 1h`,
		Args: repositoriesAsFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("ledger") || a.sources.File != nil {
				return usage.Errorf("listen has a ledger of its own and reads no file, so leave out --ledger and --config; in a file, give a receiver pull: true")
			}
			return a.listen(cmd.Context(), to)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&to, "to", "", "the `URL` at which your application takes webhooks")
	config.ListenFlags(cmd.Flags())
	return cmd
}

// listenCommand prints what listen does. Events go to standard output, and all else to standard error.
type listenCommand struct {
	*app
	settings config.Listen
	stop     context.CancelCauseFunc

	mu          sync.Mutex
	isListening bool
	// readAt is when each hook's log was last read, by the ledger's id.
	readAt map[int64]ledger.Time
	// What lasts is said once.
	lastSending  report.Sending
	lastWarnings []string
}

func (a *app) listen(ctx context.Context, to string) error {
	settings, err := a.sources.Listen(to)
	if err != nil {
		return err
	}
	receivers := config.Receivers{settings.Receiver}
	if err := daemon.LacksCredentials(receivers); err != nil {
		return fmt.Errorf("%w, or run gh auth login", err)
	}
	a.sayWhichLogin(receivers)
	listening, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	a.log = newLog(a.stderr, slog.LevelWarn)
	li := &listenCommand{app: a, settings: settings, stop: stop, readAt: map[int64]ledger.Time{}}
	settings.Serve.Destinations[0].Tell = li.printSending
	return a.withLedgerAt(ctx, settings.Ledger, func(l *ledger.Ledger) error {
		known, err := l.Hooks(ctx)
		if err != nil {
			return err
		}
		for _, hook := range known {
			li.readAt[hook.ID] = hook.ReadAt
		}
		runner := &daemon.Runner{Ledger: l, Receivers: receivers, Log: a.log}
		process := daemon.Process{Runner: runner, Serve: settings.Serve, RunEnded: func(result daemon.Result) { li.takeResult(ctx, result) }}
		if err := process.Listen(listening); err != nil || ctx.Err() != nil {
			return err
		}
		return context.Cause(listening)
	})
}

// takeResult ends listen if its first run could read no hook. It outlasts every later failure.
func (li *listenCommand) takeResult(ctx context.Context, result daemon.Result) {
	li.mu.Lock()
	defer li.mu.Unlock()
	hooks := slices.DeleteFunc(slices.Clone(result.Report.Hooks), func(h reconciler.HookReport) bool { return !h.Reached && !h.HeldElsewhere })
	switch {
	case ctx.Err() != nil:
		return
	case li.isListening:
	case errors.Is(result.Err, reconciler.ErrNoHook):
		li.stop(fmt.Errorf("%w\n%s", reconciler.ErrNoHook, report.HowToAddHook(li.settings.Receiver.Options.Scope)))
		return
	case len(hooks) == 0 && result.Err != nil:
		li.stop(result.Err)
		return
	default:
		li.isListening = true
		app := li.settings.Serve.Destinations[0]
		li.say(report.StartOfListen(hooks, app.URL, len(app.Signing.Secrets) > 0, li.settings.Ledger)...)
	}
	warnings := report.WarningsOfListen(result.Report, result.Err, li.readAt)
	li.say(slices.DeleteFunc(slices.Clone(warnings), func(w string) bool { return slices.Contains(li.lastWarnings, w) })...)
	li.lastWarnings = warnings
	for _, h := range hooks {
		li.readAt[h.Hook.ID] = h.Hook.ReadAt
	}
}

func (li *listenCommand) say(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(li.stderr, "hookmend:", text.MaskMessage(text.Clean(line)))
	}
}

func (li *listenCommand) printSending(sending outbox.Sending) {
	li.mu.Lock()
	defer li.mu.Unlock()
	line := report.SendingOf(sending, ledger.Now())
	if line.Repeats(li.lastSending) {
		return
	}
	li.lastSending = line
	if li.json {
		li.complain(li.jq.Print(context.Background(), li.stdout, line))
		return
	}
	fmt.Fprintln(li.stdout, line)
}
