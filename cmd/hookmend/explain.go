package main

import (
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) explainCommand() *cobra.Command {
	var (
		scope       view.Scope
		payloadOnly bool
	)
	cmd := &cobra.Command{
		Use:     "explain GUID",
		Short:   "Show one delivery's history, and what happens to it next",
		Long:    "Show a delivery's subject, attempts, requests, receipt and forwards, from the ledger alone.\nThe GUID is the X-GitHub-Delivery header.",
		Example: "  hookmend explain 72d3162e-cc78-11e3-81ab-4c9367dc0958\n  hookmend explain 72d3162e-cc78-11e3-81ab-4c9367dc0958 --payload | jq .ref",
		RunE: func(cmd *cobra.Command, args []string) error {
			guids := usage.ParseIDs(args)
			if len(guids) != 1 {
				return usage.Errorf("give one GUID: the delivery's X-GitHub-Delivery header")
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				if payloadOnly {
					payload, err := view.ReadPayload(cmd.Context(), l, scope, guids[0], ledger.Now())
					if err != nil {
						return err
					}
					return report.WritePayload(a.stdout, payload)
				}
				explanation, err := view.Explain(cmd.Context(), l, scope, guids[0], ledger.Now())
				if err != nil {
					return err
				}
				return a.print(report.Explanation(explanation))
			})
		},
	}
	addReceiverScopeFlag(cmd, &scope.Receivers)
	cmd.Flags().BoolVar(&payloadOnly, "payload", false, "print only the payload, if it is saved or the inbox holds it")
	return cmd
}
