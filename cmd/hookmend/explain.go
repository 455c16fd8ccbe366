package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "explain GUID",
		Short:   "Show one delivery's history, and what happens to it next",
		Long:    "Show a delivery's attempts, requests, receipt and forwards, from the ledger alone.\nThe GUID is the X-GitHub-Delivery header.",
		Example: "  hookmend explain 72d3162e-cc78-11e3-81ab-4c9367dc0958",
		RunE: func(cmd *cobra.Command, args []string) error {
			guids := parseIDs(args)
			if len(guids) != 1 {
				return usagef("give one GUID: the delivery's X-GitHub-Delivery header")
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				explanation, err := report.Explain(cmd.Context(), l, guids[0], ledger.Now())
				if err != nil {
					return err
				} else if len(explanation.Deliveries)+len(explanation.Receipts) == 0 {
					return errUnknownID(guids[0], l)
				}
				return a.print(explanation)
			})
		},
	}
}

func errUnknownID(id string, l *ledger.Ledger) error {
	if strings.HasPrefix(id, "blind-") {
		return fmt.Errorf("%s is not a GUID or an open gap in the ledger %s: see hookmend gaps", id, l)
	}
	return fmt.Errorf("%s is not in the ledger %s: check it and --ledger, or run reconcile to read the log", id, l)
}

// knownDeliveries returns the deliveries with these GUIDs, each of which must have one.
func knownDeliveries(ctx context.Context, l *ledger.Ledger, guids []string) ([]ledger.Delivery, error) {
	deliveries, err := l.Deliveries(ctx, guids)
	for _, guid := range guids {
		if err == nil && !slices.ContainsFunc(deliveries, func(d ledger.Delivery) bool { return d.GUID == guid }) {
			err = errUnknownID(guid, l)
		}
	}
	return deliveries, err
}
