package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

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
	a.addJQFlag(cmd.Flags())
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
		err = source.Stream(ctx, filter, w.cursor, true, func(e events.Event) error { match = e; return events.ErrLimitReached })
	}
	if errors.Is(err, events.ErrLimitReached) {
		return w.printEvent(ctx, match)
	} else if ctx.Err() != nil {
		return fmt.Errorf("no matching event came: %w", context.Cause(ctx))
	}
	return err
}

func (a *app) waitRunCommand() *cobra.Command {
	f := a.newWaitForm(wait.ForRun)
	cmd := &cobra.Command{
		Use:   "run ID|URL",
		Short: "Wait for a workflow run to end",
		Long: `Exit 0 if the run's latest attempt passed, and 4 if it failed or was cancelled.
A run that has already ended is reported at once.`,
		Example: "  hookmend wait run 1234567890 && ./deploy",
		Args:    oneArgument("the run's id or URL"),
	}
	return f.complete(cmd, func(_ context.Context, args []string) (err error) {
		f.goal.Run, err = f.parseNumber(args[0], subject.Run)
		return err
	})
}

func (a *app) waitChecksCommand() *cobra.Command {
	f := a.newWaitForm(wait.ForChecks)
	cmd := &cobra.Command{
		Use:   "checks [NUMBER|URL]",
		Short: "Wait for all the checks of a commit, a branch or a pull request",
		Long: `Exit 0 if the newest of every workflow run that the commit caused, and every other
check and status, has passed, the required ones included. Exit 4 if one did not, or
a conflict keeps them from starting. With no argument, the commit is the checkout's
HEAD, even if it has no check yet. A pull request or a branch is followed to each new head.`,
		Example: `  git push && hookmend wait checks
  hookmend wait checks --pr 42 --require test --fail-fast`,
		Args: cobra.MaximumNArgs(1),
	}
	var choice commitChoice
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(config.NonEmpty(&choice.pullRequest), "pr", "the pull request with this `number` or URL")
	flags.Var(config.NonEmpty(&choice.branch), "branch", "the branch with this `name`")
	flags.Var(config.NonEmpty(&choice.commit), "sha", "this `commit`")
	flags.StringArrayVar(&f.goal.Require, "require", nil, "a check with this `name` must appear, whatever started it; repeatable")
	flags.StringArrayVar(&f.goal.Ignore, "ignore", nil, "leave out the workflow, job or status with this `name`; repeatable")
	flags.BoolVar(&f.goal.FailFast, "fail-fast", false, "end at the first failure")
	f.settle = 10 * time.Second
	flags.Var(config.Duration(&f.settle), "settle", "how long passing checks must stay unchanged")
	return f.complete(cmd, func(ctx context.Context, args []string) error {
		if err := cmp.Or(trimNames("require", f.goal.Require), trimNames("ignore", f.goal.Ignore)); err != nil {
			return err
		}
		for _, name := range f.goal.Ignore {
			if slices.ContainsFunc(f.goal.Require, func(required string) bool { return strings.EqualFold(required, name) }) {
				return usage.Errorf("--require and --ignore both name %s", text.Typed(name))
			}
		}
		return f.chooseCommit(ctx, choice, args)
	})
}

func trimNames(flag string, names []string) error {
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); names[i] == "" {
			return usage.Errorf("--%s is empty: give it a value, or leave it out", flag)
		}
	}
	return nil
}

func (a *app) waitCommentCommand() *cobra.Command {
	f := a.newWaitForm(wait.ForComment)
	cmd := &cobra.Command{
		Use:   "comment NUMBER|URL",
		Short: "Wait for a new comment on an issue or a pull request",
		Long: `Print the next comment, comment on a line, or review with text, and exit 0.
Give the cursor that it prints to the next call, and no comment is skipped.`,
		Example: "  hookmend wait comment 42 --contains /deploy --ignore-sender my-bot",
		Args:    oneArgument("the number or URL of the issue or pull request"),
	}
	cmd.Flags().Var(config.NonEmpty(&f.goal.Contains), "contains", "only a comment with this `text`, in any case")
	return f.completeConversation(cmd)
}

func (a *app) waitReviewCommand() *cobra.Command {
	return a.newWaitForm(wait.ForReview).completeConversation(&cobra.Command{
		Use:   "review NUMBER|URL",
		Short: "Wait for a new review of a pull request",
		Long: `Exit 0 at an approval, and 4 at a request for changes. A review that only comments
does not end the wait. In a public repository, only owners, members and collaborators
count, unless --from names others.`,
		Example: "  hookmend wait review 42 --since 1d",
		Args:    oneArgument("the pull request's number or URL"),
	})
}

func (a *app) waitMergeCommand() *cobra.Command {
	f := a.newWaitForm(wait.ForMerge)
	cmd := &cobra.Command{
		Use:     "merge NUMBER|URL",
		Short:   "Wait for a pull request to be merged or closed",
		Long:    "Exit 0 if the pull request is merged, and 4 if it is closed without a merge or the\nmerge queue throws it out.",
		Example: "  hookmend wait merge https://github.com/acme/api/pull/42 --timeout 1d",
		Args:    oneArgument("the pull request's number or URL"),
	}
	return f.complete(cmd, func(_ context.Context, args []string) (err error) {
		f.goal.PullRequest, err = f.parseNumber(args[0], subject.Number)
		return err
	})
}

// completeConversation is complete for the forms that wait for something new.
func (f *waitForm) completeConversation(cmd *cobra.Command) *cobra.Command {
	var (
		since         time.Time
		senders, from []string
	)
	flags := cmd.Flags()
	flags.Var(config.PastTime(&since), "since", `also one from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.Int64Var(&f.goal.Cursor, "cursor", 0, "also one after the event with this `cursor`")
	flags.StringSliceVar(&from, "from", nil, "only one by this `login`; repeatable")
	flags.StringSliceVar(&senders, "ignore-sender", nil, "not one by this `login`; repeatable")
	return f.complete(cmd, func(_ context.Context, args []string) (err error) {
		if f.goal.Cursor < 0 {
			return usage.Errorf("--cursor: give one that hookmend has printed")
		}
		f.goal.Since = ledger.At(since)
		f.goal.HasCursor = flags.Changed("cursor")
		f.goal.IgnoreSenders, f.goal.From = parseLogins(senders), parseLogins(from)
		if len(from) > 0 && len(f.goal.From) == 0 {
			return usage.Errorf("--from is empty: give it a login, or leave it out")
		}
		f.goal.Conversation, err = f.parseNumber(args[0], subject.Number)
		return err
	})
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("give one argument: " + what)
		}
		return nil
	}
}
