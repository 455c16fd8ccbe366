package main

import (
	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/report"
)

func (a *app) statsCommand() *cobra.Command {
	e, by := eventFlags{app: a}, ""
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count received events, and what a filter would match",
		Long: `Count the received events, or those since --since, and their bytes. The other
filters do not narrow the count: it shows what share of it they would match.

` + serverHelp,
		Example: "  hookmend stats --since 7d\n  hookmend stats --by sender --event pr-comment --ignore-sender my-bot",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			grouping, err := events.ParseGrouping(by)
			if err != nil {
				return usage.Errorf("--by: %w", err)
			}
			return e.withSource(cmd.Context(), func(source events.Source, filter events.Filter) error {
				stats, err := source.Stats(cmd.Context(), filter, grouping)
				if err != nil {
					return err
				}
				return a.print(report.Stats{Stats: stats, Filtered: e.isFiltered()})
			})
		},
	}
	cmd.Flags().StringVar(&by, "by", string(events.ByEvent), "`what` to count by: event (with its action), repository or sender")
	e.register(cmd.Flags())
	return cmd
}
