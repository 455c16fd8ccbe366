package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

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
		Long: `Exit 0 if every workflow run, check run and commit status passed in its latest
attempt, and 4 if one did not. With no argument, the commit is the checkout's HEAD,
even if it has no check yet. A pull request or a branch is followed to each new head.`,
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
	flags.StringArrayVar(&f.goal.Require, "require", nil, "a check with this `name` must appear; repeatable")
	flags.BoolVar(&f.goal.FailFast, "fail-fast", false, "end at the first failure")
	f.settle = 10 * time.Second
	flags.Var(config.Duration(&f.settle), "settle", "how long passing checks must stay unchanged")
	return f.complete(cmd, func(ctx context.Context, args []string) error {
		for i, name := range f.goal.Require {
			f.goal.Require[i] = strings.TrimSpace(name)
		}
		if slices.Contains(f.goal.Require, "") {
			return usage.Errorf("--require is empty: give it a value, or leave it out")
		}
		return f.chooseCommit(ctx, choice, args)
	})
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
does not end the wait.`,
		Example: "  hookmend wait review 42 --since 1d",
		Args:    oneArgument("the pull request's number or URL"),
	})
}

func (a *app) waitMergeCommand() *cobra.Command {
	f := a.newWaitForm(wait.ForMerge)
	cmd := &cobra.Command{
		Use:     "merge NUMBER|URL",
		Short:   "Wait for a pull request to be merged or closed",
		Long:    "Exit 0 if the pull request is merged, and 4 if it is closed without a merge.",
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
		since   time.Time
		senders []string
	)
	flags := cmd.Flags()
	flags.Var(config.PastTime(&since), "since", `also one from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`)
	flags.Int64Var(&f.goal.Cursor, "cursor", 0, "also one after the event with this `cursor`")
	flags.StringSliceVar(&senders, "ignore-sender", nil, "not one by this `login`; repeatable")
	return f.complete(cmd, func(_ context.Context, args []string) (err error) {
		if f.goal.Cursor < 0 {
			return usage.Errorf("--cursor: give one that hookmend has printed")
		}
		f.goal.Since = ledger.At(since)
		f.goal.HasCursor = flags.Changed("cursor")
		for _, sender := range senders {
			f.goal.IgnoreSenders = append(f.goal.IgnoreSenders, strings.TrimPrefix(strings.TrimSpace(sender), "@"))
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
