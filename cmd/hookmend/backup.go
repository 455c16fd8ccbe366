package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/backup"
	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/internal/report"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a SQLite ledger while it is in use",
		Long: `Write a consistent copy of a SQLite ledger to a new file that only you can read.
serve and reconcile keep running meanwhile. No file is ever replaced, not even an
earlier backup. For a PostgreSQL ledger, use pg_dump.`,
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
			result, err := backup.Take(cmd.Context(), where, file)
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
