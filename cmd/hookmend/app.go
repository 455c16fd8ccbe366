package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// app is what every command shares.
type app struct {
	stdout, stderr io.Writer
	getenv         func(string) string
	log            *slog.Logger

	ledger     string
	ledgerFlag string // repeats a --ledger that was typed, for suggested commands
	json       bool
	parsed     bool // errors before this are the command line's
}

func newApp(stdout, stderr io.Writer, getenv func(string) string) *app {
	return &app{stdout: stdout, stderr: stderr, getenv: getenv, log: slog.New(slog.NewTextHandler(stderr, nil))}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "hookmend",
		Short: "Recover lost GitHub webhooks",
		Long: `GitHub sends each webhook once, and forgets it after three days. hookmend reads
GitHub's log, redelivers what failed or is missing, and names what is lost.

Each flag --foo-bar is also the variable HOOKMEND_FOO_BAR; the flag wins.

` + exitCodesHelp,
		Example:       "  GITHUB_TOKEN=... hookmend reconcile --repo acme/api --since 6h",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("ledger") {
				a.ledgerFlag = " --ledger " + ledgerWord(a.ledger)
			}
			err := errors.Join(refuseEmptyLists(cmd.Flags()), flagsFromEnvironment(cmd.Flags(), a.getenv))
			a.parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.ledger, "ledger", "", "SQLite `path` or postgres:// URL (default hookmend/ledger.db in the XDG state directory)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cobra.EnableCommandSorting = false
	root.AddCommand(
		a.reconcileCommand(), a.statusCommand(), a.gapsCommand(), a.explainCommand(), a.dismissCommand(), a.replayCommand(), a.doctorCommand(),
		a.serveCommand(), a.eventsCommand(), a.waitCommand(), a.statsCommand(), a.tokenCommand(), a.outboxCommand(), a.versionCommand())
	return root
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !a.parsed {
		err = usagef("%w (see %s --help)", err, cmd.CommandPath())
	}
	a.complain(err)
	return exitCode(err)
}

func (a *app) complain(err error) {
	if errors.Is(err, errOwed) {
		return // the result has said so
	}
	for _, line := range report.Lines(err) {
		if line != "" {
			fmt.Fprintln(a.stderr, "hookmend:", text.Clean(line))
		}
	}
}

func (a *app) print(document report.Document) error {
	return report.Write(a.stdout, document, a.json, &report.Page{Now: ledger.Now(), LedgerFlag: a.ledgerFlag})
}

// ledgerWord never repeats a URL, which may hold a password.
func ledgerWord(location string) string {
	if where, err := dburl.Parse(location); err == nil && where.Engine == dburl.SQLite {
		return text.Quote(location)
	}
	return "LEDGER_URL"
}

func (a *app) ledgerLocation() string {
	if a.ledger == "" {
		return filepath.Join(xdg.StateHome, "hookmend", "ledger.db")
	}
	return a.ledger
}

// withLedger opens the ledger for the length of a command, creating it if need be.
func (a *app) withLedger(ctx context.Context, use func(*ledger.Ledger) error) error {
	l, err := ledger.Open(ctx, a.ledgerLocation())
	if err != nil {
		return err
	}
	err = use(l)
	if closeErr := l.Close(); err == nil {
		return closeErr
	}
	return err
}

// withExistingLedger is for commands that read: "no gaps" from a mistyped path would be false comfort.
func (a *app) withExistingLedger(ctx context.Context, use func(*ledger.Ledger) error) error {
	if where, err := dburl.Parse(a.ledgerLocation()); err == nil && where.Engine == dburl.SQLite {
		if _, err := os.Stat(where.Path); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("no ledger at %s: reconcile or serve creates one, and --ledger names another", where)
		}
	}
	return a.withLedger(ctx, use)
}

// noArguments does not quote a stray word, which could be a secret.
func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("this command takes only flags; quote a value that has spaces")
	}
	return nil
}
