package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/receiver"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

type replayCommand struct {
	*app
	replayer           replay.Replayer
	guids, secretFiles []string
	hookIDs            []int64
	gaps, dryRun       bool
}

func (a *app) replayCommand() *cobra.Command {
	r := &replayCommand{app: a}
	cmd := &cobra.Command{
		Use:   "replay GUID... | --gaps --to URL",
		Short: "Send saved payloads that GitHub has dropped",
		Long: `Send payloads that a pass saved straight to a receiver, oldest first, with their
GUIDs and headers, signed with HOOKMEND_WEBHOOK_SECRET or --webhook-secret-file.
A 2xx settles the delivery and closes its gap.

To have GitHub redeliver something that it still holds, use reconcile.`,
		Example: "  hookmend replay --gaps --to https://ci.example.com/github --dry-run\n  hookmend replay --gaps --to https://ci.example.com/github",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.complete(args); err != nil {
				return err
			}
			return a.withExistingLedger(cmd.Context(), func(l *ledger.Ledger) error { return r.run(cmd.Context(), l) })
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&r.gaps, "gaps", false, "every open gap")
	flags.StringVar(&r.replayer.To, "to", "", "the receiver's `URL`")
	flags.Int64SliceVar(&r.hookIDs, "hook", nil, "only deliveries of the hook with this `ID`; repeatable")
	flags.Lookup("hook").DefValue = "" // pflag would show "[]"
	flags.BoolVar(&r.dryRun, "dry-run", false, "print what would be sent")
	webhookSecretFlag(flags, &r.secretFiles, "in place of HOOKMEND_WEBHOOK_SECRET")
	return cmd
}

func (r *replayCommand) complete(args []string) error {
	if r.guids = parseIDs(args); r.gaps == (len(r.guids) > 0) {
		return usagef("say what to replay, in one way: GUIDs or --gaps; to have GitHub redeliver, use reconcile")
	}
	to, err := parseURL("--to", r.replayer.To)
	if err != nil {
		return err
	}
	secrets, err := webhookSecrets(r.secretFiles, r.getenv)
	if r.replayer.To, r.replayer.Secret = to.String(), cmp.Or(secrets...); r.replayer.Secret == "" && !r.dryRun {
		return cmp.Or(err, receiver.ErrNoSecret)
	}
	return err
}

func (r *replayCommand) run(ctx context.Context, l *ledger.Ledger) error {
	items, err := r.plan(ctx, l)
	if err != nil {
		return err
	}
	if r.replayer.Ledger = l; !r.dryRun {
		err = r.replayer.Send(ctx, items)
	}
	summary := report.SummarizeReplay(items, r.replayer.To, r.dryRun)
	if err == nil && summary.Failed > 0 {
		err = fmt.Errorf("the receiver did not take %s: mend it, then run this again", text.Count(summary.Failed, "payload"))
	}
	if summary.Unsaved > 0 && !r.gaps {
		err = errors.Join(err, fmt.Errorf("no payload is saved for %s: while GitHub holds it, reconcile --guid redelivers it", text.Count(summary.Unsaved, "delivery")))
	}
	return cmp.Or(r.print(summary), err)
}

func (r *replayCommand) plan(ctx context.Context, l *ledger.Ledger) ([]replay.Item, error) {
	deliveries, err := r.deliveries(ctx, l)
	if err != nil {
		return nil, err
	}
	hooks, err := l.Hooks(ctx)
	for _, id := range r.hookIDs {
		if err == nil && !slices.ContainsFunc(hooks, func(h ledger.Hook) bool { return h.GitHubID == id }) {
			return nil, errUnknownID(fmt.Sprint("hook ", id), l)
		}
	}
	items := replay.Plan(slices.DeleteFunc(hooks, func(h ledger.Hook) bool { return len(r.hookIDs) > 0 && !slices.Contains(r.hookIDs, h.GitHubID) }), deliveries)
	// One receiver must not be handed, and be taken to have settled, what was meant for another.
	var choices, urls []string
	for _, item := range items {
		if item.Outcome == replay.Unsent {
			choices, urls = append(choices, fmt.Sprintf("--hook %d (%s)", item.Hook.GitHubID, item.Hook.URL)), append(urls, item.Hook.URL)
		}
	}
	if slices.Sort(choices); len(slices.Compact(urls)) > 1 && len(r.hookIDs) == 0 {
		return nil, usagef("these payloads were meant for different receivers; choose with %s", text.Some(slices.Compact(choices), 10))
	}
	return items, err
}

func (r *replayCommand) deliveries(ctx context.Context, l *ledger.Ledger) (deliveries []ledger.Delivery, err error) {
	if r.gaps {
		open, err := report.ReadGaps(ctx, l, ledger.Now())
		for _, gap := range open.Gaps {
			if gap.Kind != ledger.Blind {
				deliveries = append(deliveries, gap.Delivery)
			}
		}
		return deliveries, err
	}
	return knownDeliveries(ctx, l, r.guids)
}
