package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) gapsCommand() *cobra.Command {
	fail := config.FailOnGap
	var scope view.Scope
	cmd := &cobra.Command{
		Use:   "gaps",
		Short: "List what redelivery cannot bring back",
		Long: `List the open gaps, from the ledger alone. It exits 3 if there are any.

  expired    GitHub has dropped the delivery
  exhausted  the receiver failed it --max-redeliveries times while it took others
  blind      a stretch of the log was dropped before any pass read it
  unlogged   the audit saw something happen, and no delivery of it can be found

A gap is open until its delivery settles or it is dismissed.`,
		Example: "  hookmend gaps\n  hookmend gaps --json --fail-on never",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				gaps, err := view.ReadGaps(cmd.Context(), l, scope, ledger.Now())
				if err != nil {
					return err
				}
				return cmp.Or(a.print(report.Gaps(gaps)), owedIf(fail.Fails(len(gaps.Gaps), 0)))
			})
		},
	}
	cmd.Flags().Var(&fail, "fail-on", "never turns exit 3 off")
	addReceiverScopeFlag(cmd, &scope.Receivers)
	return cmd
}
