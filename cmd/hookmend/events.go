package main

import (
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/events"
)

func (a *app) eventsCommand() *cobra.Command {
	var (
		e      = eventFlags{app: a}
		cursor int64
		limit  int64
		follow bool
	)
	cmd := &cobra.Command{
		Use:   "events",
		Short: "List or follow received events",
		Long: `List the events that serve has received, oldest first. Each line starts with a
cursor: give the last one that you handled to --cursor, and nothing is skipped or
repeated. --json prints one object a line, with the payload.

` + serverHelp,
		Example: `  hookmend events --repo acme/api --since 1h
  hookmend events --follow --event pr-comment --ignore-sender my-bot --json
  hookmend events --repo acme/api --pr 42 --event issue_comment --jq .payload.comment.body`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("limit") && limit < 1 {
				return usage.Errorf("--limit is 1 or more; leave it out for every event")
			}
			ctx := cmd.Context()
			err := e.withSource(ctx, func(source events.Source, filter events.Filter) error {
				return events.StreamAtMost(ctx, source, limit, filter, cursor, follow, func(event events.Event) error {
					return e.printEvent(ctx, event)
				})
			})
			if follow && ctx.Err() != nil {
				return nil // that is how following ends
			}
			return err
		},
	}
	e.register(cmd.Flags())
	cmd.Flags().Int64Var(&cursor, "cursor", 0, "only events after the one with this `cursor`")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on as events arrive")
	cmd.Flags().Int64Var(&limit, "limit", 0, "stop after the first `N` events")
	config.WithoutVariable(cmd.Flags(), "limit")
	addJQFlag(cmd.Flags(), &e.jq)
	return cmd
}
