package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) forgetCommand() *cobra.Command {
	var scope view.Scope
	cmd := &cobra.Command{
		Use:   "forget --receiver NAME | --hook ID",
		Short: "Retire a receiver or hook that is no longer wanted",
		Long: `End the problems and alerts of a receiver or hook that you have removed, and show
what it is still owed. Its history is kept, and a run that selects it takes it up again.

Each alert is resolved on the channels that were told of it: at once if --config
or the variables have them, and otherwise by the next run that does.
--receiver and --hook read no variable.`,
		Example: "  hookmend forget --receiver deploy --config hookmend.yaml\n  hookmend forget --hook 103",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if err := act.CheckScopeToForget(scope); err != nil {
				return err
			}
			return a.withExistingLedger(ctx, func(l *ledger.Ledger) error {
				forgotten, err := act.Forget(ctx, l, scope, ledger.Now())
				if err != nil {
					return err
				}
				runner := daemon.Runner{Ledger: l, Log: a.log}
				err = runner.TellOfForgetting(ctx, &forgotten, a.sources)
				return cmp.Or(a.print(report.Forgotten(forgotten)), err)
			})
		},
	}
	cmd.Flags().StringSliceVar(&scope.Receivers, "receiver", nil, "the receiver with this `NAME`, and its hooks; repeatable")
	addHookScopeFlag(cmd, &scope)
	cmd.Flags().Lookup("hook").Usage = "the hook with this `ID`; repeatable"
	config.WithoutVariable(cmd.Flags(), "receiver", "hook") // they may be set for reconcile, and name what is wanted
	return cmd
}
