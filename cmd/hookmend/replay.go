package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/ledger"
)

type replayCommand struct {
	*app
	request    act.ReplayRequest
	superseded replay.WhenSuperseded
	force      bool
}

func (a *app) replayCommand() *cobra.Command {
	r := &replayCommand{app: a}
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
It is withheld if it is superseded, unless --superseded send is given.

With --config and one --receiver, --to defaults to that receiver's replay-to, and
its secret signs. --event, --since, --rebuilt, --superseded and --force read no
variable.

To have GitHub redeliver something that it still holds, use reconcile.`,
		Example: "  hookmend replay --gaps --to https://ci.example.com/github --dry-run\n  hookmend replay --gaps --to https://ci.example.com/github\n" +
			"  hookmend replay --gaps --rebuilt --to https://ci.example.com/github",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parse(args); err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error { return r.run(cmd.Context(), l) })
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&r.request.AllGaps, "gaps", false, "every open gap")
	flags.StringVar(&r.request.To, "to", "", "the receiver's `URL`")
	addReceiverScopeFlag(cmd, &r.request.Scope)
	addHookScopeFlag(cmd, &r.request.Scope)
	flags.BoolVar(&r.request.DryRun, "dry-run", false, "print what would be sent")
	flags.StringSliceVar(&r.request.Events, "event", nil, "of those, only this `EVENT[.ACTION]`; repeatable")
	flags.Var(config.PastTime(&r.request.Since), "since", "of those, only the ones from this time on")
	flags.Var(&r.superseded, "superseded", "what to do when a later event about the subject has arrived (default: as the hook's passes do)")
	flags.BoolVar(&r.force, "force", false, "send superseded events too, whatever --superseded says")
	flags.BoolVar(&r.request.Rebuilt, "rebuilt", false, "also send events that GitHub never sent, rebuilt from its API")
	config.WithoutVariable(flags, "event", "since", "superseded", "force", "rebuilt")
	config.CredentialFlags(flags)
	config.WebhookSecretFlag(flags)
	return cmd
}

func (r *replayCommand) parse(args []string) error {
	r.request.GUIDs = config.ParseIDs(args)
	if err := r.request.Validate(); err != nil {
		return err
	}
	events, err := config.ParseEvents("event", r.request.Events)
	if err != nil {
		return err
	}
	r.request.Events = events
	r.request.CredentialsOf = r.credentialsOfHooks()
	r.request.Superseded = r.superseded
	if r.force {
		r.request.Superseded = replay.SendSuperseded
	}
	target, err := r.sources.ReplayTarget(r.request.To, r.request.Scope.Receivers)
	r.request.To = target.URL
	r.request.Secret = target.Secret
	return err
}

func (r *replayCommand) run(ctx context.Context, l *ledger.Ledger) error {
	plan, err := act.PlanReplay(ctx, l, r.request, ledger.Now())
	if err != nil {
		return err
	}
	result, err := plan.Run(ctx)
	return cmp.Or(r.print(report.Replay(result)), err)
}
