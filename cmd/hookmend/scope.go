package main

import (
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/view"
)

// addReceiverScopeFlag adds --receiver to a command that needs only the ledger, and so no file.
func addReceiverScopeFlag(cmd *cobra.Command, names *[]string) {
	cmd.Flags().StringSliceVar(names, "receiver", nil, "only the hooks of the receiver with this `NAME`; repeatable")
}

func addHookScopeFlag(cmd *cobra.Command, scope *view.Scope) {
	cmd.Flags().Int64SliceVar(&scope.HookIDs, "hook", nil, "only deliveries of the hook with this `ID`; repeatable")
	cmd.Flags().Lookup("hook").DefValue = "" // pflag would show "[]"
}
