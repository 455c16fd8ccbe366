package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/events"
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
		Short: "Wait for a run, checks, a comment or any event, in place of polling GitHub",
		Long: `The commands below wait for a run, checks, a comment, a review or a merge, and
their exit code says how it ended.

Without one of them, print the first matching event and exit 0, or exit 1 at
--timeout. That looks only at events that arrive after it starts, unless --since
or --cursor reaches back.

` + serverHelp,
		Example: "  hookmend wait --event workflow_run.completed --where workflow_run.id=123 --since 1h --timeout 30m",
		Args:    noMistypedForm,
		RunE: func(cmd *cobra.Command, _ []string) error {
			w.patient = w.timeout > 0
			return w.withSource(cmd.Context(), func(source events.Source, filter events.Filter) error {
				return w.run(cmd.Context(), source, filter, !cmd.Flags().Changed("cursor") && filter.Since == 0)
			})
		},
	}
	w.register(cmd.Flags())
	addJQFlag(cmd.Flags(), &w.jq)
	cmd.Flags().Int64Var(&w.cursor, "cursor", 0, "only events after the one with this `cursor`")
	cmd.Flags().Var(config.Duration(&w.timeout), "timeout", "give up after this long")
	cmd.AddCommand(a.waitRunCommand(), a.waitChecksCommand(), a.waitCommentCommand(), a.waitReviewCommand(), a.waitMergeCommand())
	return cmd
}

// noMistypedForm is noArguments with a suggestion. It too leaves the stray word out, which could be a secret.
func noMistypedForm(cmd *cobra.Command, args []string) error {
	err := noArguments(cmd, args)
	if err == nil {
		return nil
	}
	var forms []string
	for _, form := range cmd.Commands() {
		forms = append(forms, form.Name())
	}
	return fmt.Errorf("%w, or write wait %s", err, text.Nearest(args[0], forms))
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
		return w.printEvent(ctx, match)
	} else if ctx.Err() != nil {
		return fmt.Errorf("no matching event came: %w", context.Cause(ctx))
	}
	return err
}
