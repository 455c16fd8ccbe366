package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/doctor"
	"github.com/hookmend/hookmend/internal/doctor/verifyapi"
	"github.com/hookmend/hookmend/internal/usage"
)

func (a *app) doctorCommand() *cobra.Command {
	var (
		names     []string
		testAlert bool
		verifyAPI bool
	)
	cmd := &cobra.Command{
		Use:   "doctor [OWNER/NAME]...",
		Short: "Check a configuration file or a reconcile command line, and say how to fix it",
		Long: `Check the ledger, the credentials, each hook, the receipts, the clock and the quota.
It takes reconcile's flags, or with --config checks all that the file has: each
receiver, the inbox and the destinations. It asks for no redelivery and sends no
event. It exits 1 if a check fails.

With --verify-api it instead reads one hook, and reports whether GitHub behaves as
hookmend assumes, in words that are safe to paste into a bug report. It needs no
ledger, and starts no read after ` + strconv.Itoa(verifyapi.MostCalls) + ` calls. It exits 1 if an assumption does not
hold, or if the hook cannot be read.`,
		Example: "  hookmend doctor acme/api --test-alert\n  hookmend doctor --config hookmend.yaml\n  hookmend doctor acme/api --verify-api",
		Args:    repositoriesAsFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case verifyAPI && testAlert:
				return usage.Errorf("give --verify-api or --test-alert, not both")
			case verifyAPI:
				return a.verifyAPI(cmd, names)
			}
			return a.doctor(cmd.Context(), names, testAlert)
		},
	}
	cmd.Flags().BoolVar(&testAlert, "test-alert", false, "send each alert channel a test alert, and ping the heartbeat")
	cmd.Flags().BoolVar(&verifyAPI, "verify-api", false, "read one hook, and report whether GitHub behaves as hookmend assumes")
	config.WithoutVariable(cmd.Flags(), "verify-api")
	addReceiverNamesFlag(cmd, &names)
	config.ReceiverFlags(cmd.Flags())
	return cmd
}

func (a *app) doctor(ctx context.Context, names []string, testAlert bool) error {
	receivers, serve, err := a.receiversAndInbox(config.ForDoctor, names)
	if err != nil {
		return err
	}
	location, err := a.sources.Ledger()
	if err != nil {
		return err
	}
	a.sayWhichLogin(receivers)
	findings, err := doctor.Run(ctx, doctor.Setup{Ledger: location, Receivers: receivers, Serve: serve, TestAlert: testAlert, Log: a.log})
	if err != nil {
		return err
	}
	return cmp.Or(a.print(findings), findings.Err())
}

// verifyAPI does not say whose login it uses, since that would name the host.
func (a *app) verifyAPI(cmd *cobra.Command, names []string) error {
	receivers, err := a.sources.Receivers(config.ForDoctor, names)
	if err != nil {
		return verifyapi.ErrSettings
	}
	repositories, err := cmd.Flags().GetStringSlice("repo")
	if err != nil {
		return verifyapi.ErrSettings
	}
	result, err := verifyapi.Run(cmd.Context(), verifyapi.Setup{Receivers: receivers, Repositories: repositories, Version: version()})
	if err != nil {
		return err
	}
	return cmp.Or(a.print(result), result.Err())
}
