package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const grantHelp = "grant this repository, by `OWNER/NAME` or URL, or all of an account's as 'OWNER/*'; repeatable"

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Grant access to received events over HTTP, or to the console",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usage.Errorf("say what to do: token create, token grant, token list or token revoke")
		},
	}
	cmd.AddCommand(a.tokenCreateCommand(), a.tokenGrantCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
	return cmd
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var (
		request act.TokenRequest
		repos   []string
		expires string
	)
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a token, and print it once",
		Long:    "Make a token that sees the events of some repositories, or with --owner all events,\nincluding those with no repository. With --admin it also signs in to the\nconsole, where it can read payloads and act. With --viewer it signs in only to\nlook, and reads no event. The ledger keeps only its hash.",
		Example: "  hookmend token create review-bot --repo acme/api > review-bot.token\n  hookmend token create team --repo 'acme/*' --expires 90d\n  hookmend token create on-call --admin",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			repositories, err := usage.ParseGrants(repos)
			if err != nil {
				return err
			}
			request.Name = args[0]
			request.Repositories = repositories
			if expires != "" {
				at, err := usage.ParseExpiry(expires, time.Now())
				if err != nil {
					return err
				}
				request.ExpiresAt = ledger.At(at)
			}
			if err := request.Validate(); err != nil {
				return err
			}
			return a.withLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
				token, err := request.Create(cmd.Context(), l, ledger.Now())
				return report.CreatedToken(token), err
			}))
		},
	}
	cmd.Flags().StringSliceVar(&repos, "repo", nil, grantHelp)
	cmd.Flags().BoolVar(&request.Owner, "owner", false, "grant everything")
	cmd.Flags().BoolVar(&request.Admin, "admin", false, "grant everything, and signing in to the console; reads no variable")
	config.WithoutVariable(cmd.Flags(), "admin")
	cmd.Flags().BoolVar(&request.Viewer, "viewer", false, "grant only signing in to the console, to look; reads no variable")
	config.WithoutVariable(cmd.Flags(), "viewer")
	cmd.Flags().Var(config.NonEmpty(&expires), "expires", "end it at this `time`: 12h, 90d or a date (default never)")
	return cmd
}

func (a *app) tokenGrantCommand() *cobra.Command {
	var repos []string
	cmd := &cobra.Command{
		Use:     "grant NAME",
		Short:   "Let a token see more repositories",
		Example: "  hookmend token grant review-bot --repo acme/web",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			repositories, err := usage.ParseGrants(repos)
			if err != nil {
				return err
			}
			if len(repositories) == 0 {
				return usage.Errorf("say what else it may see: --repo OWNER/NAME")
			}
			return a.withExistingLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
				granted, err := l.GrantRepositories(cmd.Context(), args[0], repositories)
				return report.GrantedToken{Name: args[0], Repositories: granted}, err
			}))
		},
	}
	cmd.Flags().StringSliceVar(&repos, "repo", nil, grantHelp)
	config.WithoutVariable(cmd.Flags(), "repo")
	return cmd
}

func (a *app) tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the tokens and what each may see",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
				tokens, err := l.Tokens(cmd.Context())
				return report.Tokens{Tokens: view.ListOrEmpty(tokens)}, err
			}))
		},
	}
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token, and the streams that it has open",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withExistingLedger(cmd.Context(), a.printing(func(l *ledger.Ledger) (report.Document, error) {
				return report.RevokedToken{Name: args[0]}, l.RevokeToken(cmd.Context(), args[0])
			}))
		},
	}
}
