package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

func (a *app) replayCommand() *cobra.Command {
	var request act.ReplayRequest
	cmd := &cobra.Command{
		Use:   "replay GUID... | --gaps --to URL",
		Short: "Send saved payloads that GitHub has dropped",
		Long: `Send payloads that a pass saved straight to a receiver, oldest first, with their
GUIDs and headers, signed with HOOKMEND_WEBHOOK_SECRET or --webhook-secret-file.
A hook that has no secret needs neither, and its payloads go unsigned.
A 2xx settles the delivery and closes its gap. An event that the inbox holds can
be sent too, by its GUID.

An unlogged gap has no payload. --rebuilt assembles one from GitHub's API, which
takes the credential of the pass, and marks it with X-Hookmend-Rebuilt: true.

An event is withheld if a later one about the same thing has arrived. --force
sends it all the same. Before a push or a pull request event, the credential of
the pass is used to read what has arrived since. Without one, those go only if a
pass has read the log in the last 10 minutes.

With --config and one --receiver, --to defaults to that receiver's replay-to, and
its secret signs. --event, --since, --rebuilt, --superseded and --force read no
variable.

To have GitHub redeliver something that it still holds, use reconcile.`,
		Example: "  hookmend replay --gaps --to https://ci.example.com/github --dry-run\n  hookmend replay --gaps --to https://ci.example.com/github\n" +
			"  hookmend replay --gaps --rebuilt --to https://ci.example.com/github",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.completeReplay(&request, args); err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error {
				plan, err := act.PlanReplay(cmd.Context(), l, request, ledger.Now())
				if err != nil {
					return err
				}
				result, err := plan.Apply(cmd.Context())
				return cmp.Or(a.print(report.Replay(result)), err)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&request.AllGaps, "gaps", false, "every open gap")
	flags.StringVar(&request.To, "to", "", "the receiver's `URL`")
	addReceiverScopeFlag(cmd, &request.Scope.Receivers)
	addHookScopeFlag(cmd, &request.Scope)
	flags.BoolVar(&request.DryRun, "dry-run", false, "print what would be sent")
	flags.StringSliceVar(&request.Events, "event", nil, "of those, only this `EVENT[.ACTION]`; repeatable")
	flags.Var(config.PastTime(&request.Since), "since", "of those, only the ones from this time on")
	flags.Var(&request.Superseded, "superseded", "what to do when a later event about the subject has arrived (default: as the hook's passes do)")
	flags.BoolVar(&request.Force, "force", false, "send superseded events too, whatever --superseded says")
	flags.BoolVar(&request.Rebuilt, "rebuilt", false, "also send events that GitHub never sent, rebuilt from its API")
	config.WithoutVariable(flags, "event", "since", "superseded", "force", "rebuilt")
	config.CredentialFlags(flags)
	config.WebhookSecretFlag(flags)
	return cmd
}

// completeReplay adds the arguments and the configuration to a request that has its flags.
func (a *app) completeReplay(request *act.ReplayRequest, args []string) (err error) {
	request.GUIDs = usage.ParseIDs(args)
	if err := request.Validate(); err != nil {
		return err
	}
	if request.Events, err = usage.ParseEvents("event", request.Events); err != nil {
		return err
	}
	request.CredentialsOf = a.credentialsOfHooks()
	target, err := a.sources.ReplayTarget(request.To, request.Scope.Receivers)
	request.To = target.URL
	request.Secret = target.Secret
	return err
}
