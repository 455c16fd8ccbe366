package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

// reportFlags selects what a post-mortem covers.
type reportFlags struct {
	since, until     time.Time
	receivers, repos []string
	details          bool
}

func (f *reportFlags) query() (view.PostmortemQuery, error) {
	if f.since.IsZero() {
		return view.PostmortemQuery{}, usage.Errorf(`report needs --since: 6h, 2d or "2026-12-24 09:30"`)
	}
	if !f.until.IsZero() && !f.until.After(f.since) {
		return view.PostmortemQuery{}, usage.Errorf("--until must be later than --since")
	}
	repositories, err := usage.ParseRepositories(f.repos)
	return view.PostmortemQuery{
		Since:        ledger.At(f.since),
		Until:        ledger.At(f.until),
		Receivers:    usage.ParseIDs(f.receivers),
		Repositories: repositories,
	}, err
}

func (a *app) reportCommand() *cobra.Command {
	var chosen reportFlags
	cmd := &cobra.Command{
		Use:   "report --since TIME",
		Short: "Write a post-mortem in Markdown",
		Long: `Write a post-mortem from the ledger alone: each outage with its times and cause,
what came back and what did not, and the repositories, branches and pull requests
that it affected. It ends with what the ledger cannot tell.

--details first fetches the payloads of failed deliveries whose subjects are unknown,
at one call each, with reconcile's credentials.`,
		Example: `  hookmend report --since 2d > incident.md
  hookmend report --since "2026-12-24 09:00" --until "2026-12-24 18:00" --repo acme/api`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			query, err := chosen.query()
			if err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				// A report is of use even if some payloads could not be fetched.
				var detailsErr error
				if chosen.details {
					detailsErr = view.FetchPostmortemSubjects(cmd.Context(), l, query, ledger.Now(), a.credentialsOfHooks())
				}
				postmortem, err := view.ReadPostmortem(cmd.Context(), l, query, ledger.Now())
				if err != nil {
					return err
				}
				return errors.Join(a.print(report.Postmortem(postmortem)), detailsErr)
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(config.PastTime(&chosen.since), "since", `from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.Var(config.AnyTime(&chosen.until), "until", "up to this time (default now)")
	addReceiverScopeFlag(cmd, &chosen.receivers)
	flags.StringSliceVar(&chosen.repos, "repo", nil, "only this repository, by `OWNER/NAME` or URL; repeatable")
	flags.BoolVar(&chosen.details, "details", false, "first fetch payloads from GitHub to fill in subjects")
	config.CredentialFlags(flags)
	// Variables that are meant for reconcile must not narrow a post-mortem unnoticed.
	config.WithoutVariable(flags, "since", "until", "receiver", "repo")
	return cmd
}
