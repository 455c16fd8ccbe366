package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/api"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Grant access to received events over HTTP",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: token create, token list or token revoke")
		},
	}
	cmd.AddCommand(a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
	return cmd
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var (
		token ledger.Token
		repos []string
	)
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a token, and print it once",
		Long:    "Make a token that sees the events of some repositories, or with --owner all events,\nincluding those with no repository. The ledger keeps only its hash.",
		Example: "  hookmend token create review-bot --repo acme/api > review-bot.token",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if token.Repositories, err = parseRepositories(repos); err != nil {
				return err
			} else if token.Owner == (len(repos) > 0) {
				return usagef("say what it may see, in one way: --repo OWNER/NAME or --owner")
			} else if token.Name = args[0]; !nameShape.MatchString(token.Name) {
				return usagef("a token's name is letters, digits, dots and dashes")
			}
			return a.withLedger(cmd.Context(), func(l *ledger.Ledger) error {
				made := createdToken{Token: token}
				made.Repositories, made.CreatedAt = append([]string{}, token.Repositories...), ledger.Now()
				made.Secret, made.Hash = api.NewToken()
				if created, err := l.CreateToken(cmd.Context(), made.Token); !created {
					return cmp.Or(err, fmt.Errorf("a token named %s exists: revoke it, or choose another name", token.Name))
				}
				return a.print(made)
			})
		},
	}
	cmd.Flags().StringSliceVar(&repos, "repo", nil, "grant this repository, by `OWNER/NAME` or URL; repeatable")
	cmd.Flags().BoolVar(&token.Owner, "owner", false, "grant everything")
	return cmd
}

type createdToken struct {
	ledger.Token
	Secret string `json:"token"`
}

func (c createdToken) Text(p *report.Page) { p.Line("%s", c.Secret) }

func (a *app) tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the tokens and what each may see",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				tokens, err := l.Tokens(cmd.Context())
				if err != nil {
					return err
				}
				return a.print(tokenList{append([]ledger.Token{}, tokens...)})
			})
		},
	}
}

type tokenList struct {
	Tokens []ledger.Token `json:"tokens"`
}

func (t tokenList) Text(p *report.Page) {
	p.Row("NAME", "CREATED", "SEES")
	for _, token := range t.Tokens {
		p.Row(token.Name, token.CreatedAt.String(), cmp.Or(strings.Join(token.Repositories, ", "), "everything"))
	}
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token, and the streams that it has open",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				// The argument is not quoted: it may be the token itself.
				if revoked, err := l.RevokeToken(cmd.Context(), args[0]); !revoked {
					return cmp.Or(err, fmt.Errorf("no token has that name: see hookmend token list"))
				}
				return a.print(revokedToken{args[0]})
			})
		},
	}
}

type revokedToken struct {
	Name string `json:"revoked"`
}

func (r revokedToken) Text(p *report.Page) { p.Line("Revoked %s.", r.Name) }
