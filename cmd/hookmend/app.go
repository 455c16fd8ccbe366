package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// app is what every command shares.
type app struct {
	stdout, stderr io.Writer
	getenv         func(string) string
	log            *slog.Logger

	configPath string
	sources    config.Sources
	ledgerFlag string // repeats a --ledger or --config that was typed, for suggested commands
	json       bool
	jq         report.JQ
	purpose    ledger.Purpose
	parsed     bool // errors before this are the command line's
}

func newApp(stdout, stderr io.Writer, getenv func(string) string) *app {
	return &app{stdout: stdout, stderr: stderr, getenv: getenv, log: newLog(stderr, slog.LevelInfo)}
}

// newLog masks every line as complain does, so no caller has to.
func newLog(w io.Writer, level slog.Level) *slog.Logger {
	mask := func(_ []string, attr slog.Attr) slog.Attr {
		switch attr.Value.Any().(type) {
		case string, error:
			return slog.String(attr.Key, text.MaskMessage(attr.Value.String()))
		}
		return attr
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: mask}))
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "hookmend",
		Short: "Recover lost GitHub webhooks",
		Long: `GitHub sends each webhook once, and forgets it after three days. hookmend reads
GitHub's log, redelivers what failed or is missing, and names what is lost.

Each flag --foo-bar is also the variable HOOKMEND_FOO_BAR; the flag wins.
--config names a file with the same settings, for several receivers at once.

` + exitCodesHelp,
		Example:           "  GITHUB_TOKEN=... hookmend reconcile --repo acme/api --since 6h",
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.readSettings(cmd) },
	}
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "the configuration `file`")
	config.LedgerFlag(root.PersistentFlags())
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cobra.EnableCommandSorting = false
	root.AddCommand(
		a.reconcileCommand(), a.runCommand(), a.statusCommand(), a.consoleCommand(), a.gapsCommand(), a.deliveriesCommand(), a.explainCommand(),
		a.reportCommand(), a.dismissCommand(), a.forgetCommand(), a.replayCommand(), a.doctorCommand(), a.serveCommand(), a.listenCommand(), a.eventsCommand(), a.waitCommand(),
		a.statsCommand(), a.tokenCommand(), a.outboxCommand(), a.backupCommand(), a.migrateCommand(), a.versionCommand())
	return root
}

// readSettings adds the variables and the configuration file to the flags that were typed.
func (a *app) readSettings(cmd *cobra.Command) error {
	flags := cmd.Flags()
	configTyped := flags.Changed("config")
	if configTyped && a.configPath == "" {
		return errors.New("--config is empty: give it a file, or leave it out")
	}
	if err := errors.Join(config.RefuseEmptyLists(flags), config.FlagsFromEnvironment(flags, a.getenv)); err != nil {
		return err
	}
	a.parsed = true
	a.purpose = purposeOf(cmd)
	a.sources = config.Sources{Flags: flags, Getenv: a.getenv, OnTerminal: term.IsTerminal(int(os.Stdin.Fd()))}
	if flags.Changed("ledger") {
		a.ledgerFlag = " --ledger " + ledgerWord(flags.Lookup("ledger").Value.String())
	}
	if a.configPath != "" && (configTyped || cmd.Name() != "listen") { // the variable is meant for other commands
		file, err := config.Load(a.configPath)
		if err != nil {
			return err
		}
		a.sources.File = file
	}
	for _, warning := range a.sources.EventWarnings() {
		fmt.Fprintln(a.stderr, "hookmend: warning:", text.MaskMessage(text.Clean(warning)))
	}
	return nil
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usage.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	}
	a.complain(err)
	return exitCode(err)
}

func (a *app) complain(err error) {
	if errors.Is(err, errOwed) || errors.Is(err, errEndedBadly) || errors.Is(err, errStillPending) {
		return // the result has said so
	}
	for _, line := range view.ErrorLines(err) {
		if line != "" {
			fmt.Fprintln(a.stderr, "hookmend:", text.MaskMessage(text.Clean(line)))
		}
	}
}

func (a *app) print(document report.Document) error {
	page := &report.Page{Now: ledger.Now(), LedgerFlag: a.ledgerFlag}
	if a.sources.File != nil {
		page.ConfigFlag = " --config " + text.Quote(a.configPath)
		// A command that needs the ledger has already failed if this does.
		location, _ := a.sources.Ledger()
		page.FileLedgerFlag = " --ledger " + ledgerWord(location)
	}
	return report.Write(a.stdout, document, a.json, page)
}

// ledgerWord never repeats a URL, which may hold a password.
func ledgerWord(location string) string {
	if where, err := dburl.Parse(location); err == nil && where.Engine == dburl.SQLite {
		return text.Quote(location)
	}
	return "LEDGER_URL"
}

// noArguments does not quote a stray word, which could be a secret.
func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("this command takes only flags; quote a value that has spaces")
	}
	return nil
}

// addJQFlag adds --jq. It reads no variable, since one expression does not suit several commands.
func (a *app) addJQFlag(flags *pflag.FlagSet) {
	flags.Var(&a.jq, "jq", "print what this jq `expression` picks from the JSON")
	config.WithoutVariable(flags, "jq")
}

// wantsJSON is for the commands that have --jq, which implies --json.
func (a *app) wantsJSON() bool { return a.json || a.jq.IsSet() }

// terminal returns the file behind an output, or nil if that is no terminal on which lines can be redrawn.
func (a *app) terminal(output io.Writer) *os.File {
	file, isFile := output.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || a.getenv("TERM") == "dumb" {
		return nil
	}
	return file
}

// addReceiverScopeFlag adds --receiver to a command that needs only the ledger, and so no file.
func addReceiverScopeFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "receiver", nil, "only the hooks of the receiver with this `NAME`; repeatable")
}

func addHookScopeFlag(cmd *cobra.Command, scope *view.Scope) {
	cmd.Flags().Int64SliceVar(&scope.HookIDs, "hook", nil, "only deliveries of the hook with this `ID`; repeatable")
	cmd.Flags().Lookup("hook").DefValue = "" // pflag would show "[]"
}
