package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/text"
)

var errMatched = errors.New("matched")

type waitCommand struct {
	eventFlags
	cursor  int64
	timeout time.Duration
}

func (a *app) waitCommand() *cobra.Command {
	w := &waitCommand{eventFlags: eventFlags{app: a}}
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait for an event, in place of polling GitHub",
		Long: `Print the first matching event and exit 0, or exit 1 at --timeout. It looks only
at events that arrive after it starts, unless --since or --cursor reaches back.

` + serverHelp,
		Example: "  hookmend wait --event workflow_run.completed --where workflow_run.id=123 --since 1h --timeout 30m",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w.patient = w.timeout > 0
			return w.withSource(cmd.Context(), func(source events.Source, filter events.Filter) error {
				return w.run(cmd.Context(), source, filter, !cmd.Flags().Changed("cursor") && filter.Since == 0)
			})
		},
	}
	w.register(cmd.Flags())
	cmd.Flags().Int64Var(&w.cursor, "cursor", 0, "only events after the one with this `cursor`")
	cmd.Flags().Var(duration(&w.timeout), "timeout", "give up after this long")
	return cmd
}

func (w *waitCommand) run(ctx context.Context, source events.Source, filter events.Filter, fromNow bool) (err error) {
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.timeout, fmt.Errorf("the --timeout of %s was reached", text.Span(w.timeout)))
		defer cancel()
	}
	if fromNow {
		w.cursor, err = source.Latest(ctx)
	}
	var match events.Event
	if err == nil {
		err = source.Stream(ctx, filter, w.cursor, true, func(e events.Event) error { match = e; return errMatched })
	}
	if errors.Is(err, errMatched) {
		return w.printEvent(match)
	} else if ctx.Err() != nil {
		return fmt.Errorf("no matching event came: %w", context.Cause(ctx))
	}
	return err
}
