package main

import (
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) dismissCommand() *cobra.Command {
	var (
		request act.DismissRequest
		undo    bool
	)
	cmd := &cobra.Command{
		Use:   "dismiss ID... | --gaps | --before TIME",
		Short: "Stop requests and alerts for deliveries or gaps",
		Long:  "Give up on deliveries, blind gaps or unlogged events: no more requests and no more alerts for them.\nAn ID is a GUID, on every hook that has it, or a blind gap's id from gaps.\n\nWith --receiver or --hook, --before dismisses only what passes have already found.\n--hook reads no variable.",
		Example: `  hookmend dismiss 72d3162e-cc78-11e3-81ab-4c9367dc0958 --note "built by hand"
  hookmend dismiss --gaps --receiver ci
  hookmend dismiss --before 2026-12-24
  hookmend dismiss --undo 72d3162e-cc78-11e3-81ab-4c9367dc0958`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			request.IDs = usage.ParseIDs(args)
			if err := request.Validate(); err != nil {
				return err
			}
			if undo {
				return a.withExistingLedger(ctx, a.printing(func(l *ledger.Ledger) (report.Document, error) {
					undone, err := act.Undismiss(ctx, l, request, ledger.Now())
					return report.Undismissed(undone), err
				}))
			}
			withLedger := a.withExistingLedger
			if request.CoversWholeLedger() {
				withLedger = a.withLedger // it may come before the first pass
			}
			return withLedger(ctx, a.printing(func(l *ledger.Ledger) (report.Document, error) {
				dismissed, err := act.Dismiss(ctx, l, request, ledger.Now())
				return report.Dismissed(dismissed), err
			}))
		},
	}
	cmd.Flags().BoolVar(&request.AllGaps, "gaps", false, "every open gap")
	cmd.Flags().Var(config.PastTime(&request.Before), "before", "everything older than this, on every hook, read yet or not")
	cmd.Flags().StringVar(&request.Note, "note", "", "why; explain shows this `text`")
	addReceiverScopeFlag(cmd, &request.Scope.Receivers)
	addHookScopeFlag(cmd, &request.Scope)
	config.WithoutVariable(cmd.Flags(), "hook") // HOOKMEND_HOOK is older than this flag
	cmd.Flags().BoolVar(&undo, "undo", false, "take the dismissal back; reads no variable")
	config.WithoutVariable(cmd.Flags(), "undo")
	return cmd
}
