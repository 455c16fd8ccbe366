package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

// purposeOf decides what each command does with a ledger of an earlier format. reconcile decides by its receivers.
func purposeOf(cmd *cobra.Command) ledger.Purpose {
	if dryRun := cmd.Flags().Lookup("dry-run"); dryRun != nil && dryRun.Value.String() == "true" {
		return ledger.ForReading
	}
	if cmd.HasParent() && cmd.Parent().Name() == "wait" {
		return ledger.ForReading
	}
	switch strings.TrimPrefix(cmd.CommandPath(), "hookmend ") {
	case "run", "serve":
		return ledger.ForMigrating
	case "status", "gaps", "deliveries", "explain", "report", "doctor", "events", "wait", "stats", "outbox", "token list":
		return ledger.ForReading
	}
	return ledger.ForWriting
}

// withLedger opens the ledger for the length of a command, creating it if need be.
func (a *app) withLedger(ctx context.Context, use func(*ledger.Ledger) error) error {
	location, err := a.sources.Ledger()
	if err != nil {
		return err
	}
	return a.withLedgerAt(ctx, location, use)
}

func (a *app) withLedgerAt(ctx context.Context, location string, use func(*ledger.Ledger) error) error {
	l, err := ledger.OpenFor(ctx, a.purpose, location, a.log)
	if err != nil {
		return err
	}
	if l.IsTemporaryCopy() {
		// A closed pipe, as in "hookmend deliveries | head", would otherwise end the process before it has deleted the copy.
		closedPipe := make(chan os.Signal, 1)
		signal.Notify(closedPipe, syscall.SIGPIPE)
		defer signal.Stop(closedPipe)
	}
	err = use(l)
	if closeErr := l.Close(); err == nil {
		return closeErr
	}
	return err
}

// withWatchedLedger is withLedger for the commands that alert. They also tell of a ledger that keeps them from starting.
func (a *app) withWatchedLedger(ctx context.Context, receivers config.Receivers, serve *config.Serve, use func(*ledger.Ledger) error) error {
	location, err := a.sources.Ledger()
	if err != nil {
		return err
	}
	opened := false
	err = a.withLedger(ctx, func(l *ledger.Ledger) error {
		opened = true
		return use(l)
	})
	if !opened || ledger.IsStorageFault(err) {
		a.complain(daemon.TellOfUnusableLedger(ctx, location, receivers, serve, err))
	}
	return err
}

// withExistingLedger is for commands that read: "no gaps" from a mistyped path would be false comfort.
func (a *app) withExistingLedger(ctx context.Context, use func(*ledger.Ledger) error) error {
	if _, err := a.existingLedger(); err != nil {
		return err
	}
	return a.withLedger(ctx, use)
}

var errNoLedger = errors.New("no ledger")

// existingLedger returns the ledger's location, unless that is a SQLite file which is missing or empty.
func (a *app) existingLedger() (string, error) {
	location, err := a.sources.Ledger()
	if err != nil {
		return "", err
	}
	if where, err := dburl.Parse(location); err == nil && where.Engine == dburl.SQLite {
		if _, err := os.Stat(where.Path); errors.Is(err, os.ErrNotExist) {
			return "", fmt.Errorf("%w at %s: reconcile or serve creates one, and --ledger names another", errNoLedger, where)
		}
		if where.IsEmptyFile() {
			return "", fmt.Errorf("no ledger at %s: the file is empty; if it held one, it was truncated, so restore a backup", where)
		}
	}
	return location, nil
}

func (a *app) migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Upgrade the ledger to this release's format, or create it",
		Long: `Bring the ledger to this release's format, or create it if there is none. First stop
the processes of the earlier release, which cannot use the ledger afterwards, and
take a backup. It is safe to run again, to run twice at once, and to interrupt.

run, serve and a scheduled reconcile migrate when they start. On SQLite, so does
every other command that writes.`,
		Example: "  hookmend backup before-upgrade.db && hookmend migrate",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			location, err := a.sources.Ledger()
			if err != nil {
				return err
			}
			upgrade, err := ledger.Migrate(cmd.Context(), location, a.log)
			if err != nil {
				return err
			}
			return a.print(report.Upgrade(upgrade))
		},
	}
}

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite ledger while it is in use",
		Long: `Write a consistent copy of a SQLite ledger to a new file that only you can read.
serve and reconcile keep running meanwhile. No file is ever replaced, not even an
earlier backup. It never migrates the ledger. For PostgreSQL, use pg_dump.`,
		Example: `  hookmend backup /backups/ledger-$(date +%F).db`,
		Args:    oneFileName,
		RunE: func(cmd *cobra.Command, args []string) error {
			file := args[0]
			if err := a.sources.CheckOutputFile("", file); err != nil {
				return err
			}
			location, err := a.existingLedger()
			if err != nil {
				return err
			}
			where, err := dburl.Parse(location)
			if err != nil {
				return err
			}
			result, err := ledger.BackUp(cmd.Context(), where, file)
			if err != nil {
				return err
			}
			return a.print(report.Backup(result))
		},
	}
}

// oneFileName does not quote a URL, which could hold a password.
func oneFileName(_ *cobra.Command, args []string) error {
	switch {
	case len(args) != 1 || strings.TrimSpace(args[0]) == "":
		return errors.New("name one file to write; --ledger names the ledger to copy")
	case args[0] == "-" || strings.Contains(args[0], "://") || strings.HasSuffix(args[0], "/"):
		return errors.New("name a file on this machine, not a folder, a URL or standard output")
	}
	return nil
}

// printing returns a use of the ledger that prints the result of some work, unless that fails.
func (a *app) printing(work func(*ledger.Ledger) (report.Document, error)) func(*ledger.Ledger) error {
	return func(l *ledger.Ledger) error {
		result, err := work(l)
		if err != nil {
			return err
		}
		return a.print(result)
	}
}
