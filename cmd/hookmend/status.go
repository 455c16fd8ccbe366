package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) statusCommand() *cobra.Command {
	var file string
	var scope view.Scope
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each hook's health and timeline, worst first",
		Long: `Show from the ledger alone when each receiver was down, what came back and what is
still owed. The columns count what was delivered (OK), recovered (REC) and is
pending (PEND), the open gaps, and the time until the first expiry.`,
		Example: "  hookmend status\n  hookmend status --html outage.html",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.sources.CheckOutputFile("html", file); err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				status, err := view.ReadStatus(cmd.Context(), l, scope, ledger.Now())
				switch {
				case err != nil:
					return err
				case file == "-":
					return cmp.Or(report.WriteStatusPage(a.stdout, status), status.Err())
				case file != "":
					if err := writePage(file, status); err != nil {
						return fmt.Errorf("--html: %w", err)
					}
				}
				return cmp.Or(a.print(report.Status(status)), status.Err())
			})
		},
	}
	cmd.Flags().StringVar(&file, "html", "", "also write a self-contained page to this `file`; - for stdout alone")
	addReceiverScopeFlag(cmd, &scope.Receivers)
	return cmd
}

func writePage(file string, status view.Status) error {
	var page bytes.Buffer
	if err := report.WriteStatusPage(&page, status); err != nil {
		return err
	}
	return os.WriteFile(file, page.Bytes(), 0o644) //nolint:gosec // it is made to be shared, and holds no payloads
}
