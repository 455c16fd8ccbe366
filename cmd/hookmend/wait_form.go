package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/internal/wait/github"
	"github.com/hookmend/hookmend/internal/wait/stored"
)

// These are exit 4 and exit 8. The result has been printed, so they need no message.
var (
	errEndedBadly   = errors.New("it ended badly")
	errStillPending = errors.New("it is still pending")
)

const waitFormHelp = `It exits 8 if --timeout comes first. The repository is that of the URL, --repo,
GH_REPO or the checkout. With a GitHub credential (GH_TOKEN, GITHUB_TOKEN, the flags
below or gh's login) it also asks GitHub, so that a lost webhook cannot mislead it.`

// waitForm is what wait run, checks, comment, review and merge share.
type waitForm struct {
	// source has --server, its token and --jq. Its filters are not used.
	source eventFlags
	*app
	goal                  wait.Goal
	repository            string
	timeout, poll, settle time.Duration
	noGitHub              bool
	live                  *report.LiveList // nil unless the result goes to a terminal
}

func (a *app) newWaitForm(form wait.Form) *waitForm {
	return &waitForm{source: eventFlags{app: a}, app: a, goal: wait.Goal{Form: form}, timeout: time.Hour, poll: 5 * time.Minute}
}

// complete adds the shared help and flags to a form's command. fillGoal reads the arguments and the form's own flags.
func (f *waitForm) complete(cmd *cobra.Command, fillGoal func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.Long += "\n\n" + waitFormHelp + "\n\n" + serverHelp
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(config.NonEmpty(&f.repository), "repo", "R", "the repository, by `OWNER/NAME` or URL")
	flags.Var(config.Duration(&f.timeout), "timeout", "give up after this long; 0s never does")
	// HOOKMEND_REPO, HOOKMEND_SINCE and the like may be set for another command, and would change the question.
	flags.VisitAll(func(flag *pflag.Flag) { config.WithoutVariable(flags, flag.Name) })
	addJQFlag(flags, &f.source.jq)
	f.source.registerServer(flags)
	flags.Var(config.Duration(&f.poll), "poll", "how often to ask GitHub, in case an event was lost")
	flags.BoolVar(&f.noGitHub, "no-github", false, "use received events alone, even if there is a credential")
	config.CredentialFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if f.poll <= 0 {
			return usage.Errorf("--poll must be more than 0; --no-github never asks")
		}
		if err := fillGoal(ctx, args); err != nil {
			return err
		}
		if err := f.chooseRepository(ctx); err != nil {
			return err
		}
		return f.source.withSource(ctx, func(source events.Source, _ events.Filter) error { return f.wait(ctx, inboxOf(source)) })
	}
	return cmd
}

func inboxOf(source events.Source) wait.Inbox {
	if client, isServer := source.(api.Client); isServer {
		return client
	}
	reader := source.(events.Reader)
	reader.Failed = nil // The waiter tries again itself, and must know that the ledger was not read.
	return stored.Inbox{Reader: reader}
}

func (f *waitForm) wait(ctx context.Context, inbox wait.Inbox) error {
	gitHub, err := f.gitHub()
	if err != nil {
		return err
	}
	if gitHub == nil && !f.noGitHub {
		f.warn("no GitHub credential, so this goes by received events alone")
	}
	f.live = f.newLiveList()
	waiter := wait.Waiter{Inbox: inbox, GitHub: gitHub, Timeout: f.timeout, Poll: f.poll, Settle: f.settle, Show: f.show, Warn: f.warn}
	result, err := waiter.Wait(ctx, f.goal)
	f.clearLiveList()
	if err != nil {
		return err
	}
	if err := f.printResult(ctx, result); err != nil {
		return err
	}
	switch result.Outcome {
	case wait.Passed:
		return nil
	case wait.Failed:
		return errEndedBadly
	}
	return errStillPending
}

// gitHub returns nil if GitHub is not to be asked.
func (f *waitForm) gitHub() (wait.GitHub, error) {
	if f.noGitHub {
		return nil, nil
	}
	settings, err := f.sources.GitHubOf("")
	if err != nil || !settings.HasCredential() {
		return nil, err
	}
	sessions := &config.Sessions{}
	return &github.Asker{Connect: func() (*ghapi.Credentials, error) { return settings.Credentials(sessions, f.log) }}, nil
}

func (f *waitForm) printResult(ctx context.Context, result wait.Result) error {
	if f.source.jq.IsSet() {
		return f.source.jq.Print(ctx, f.stdout, result)
	}
	if f.json {
		return report.WriteLine(f.stdout, result)
	}
	return f.print(report.Wait{Result: result})
}

func (f *waitForm) newLiveList() *report.LiveList {
	file, isFile := f.stdout.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || f.getenv("TERM") == "dumb" || f.json || f.source.jq.IsSet() {
		return nil
	}
	size := func() (columns, rows int) {
		columns, rows, err := term.GetSize(int(file.Fd()))
		if err != nil || columns == 0 {
			return 80, 24
		}
		return columns, rows
	}
	return &report.LiveList{Terminal: file, Size: size}
}

func (f *waitForm) show(result wait.Result) {
	if f.live != nil {
		f.live.Show(result)
	}
}

func (f *waitForm) clearLiveList() {
	if f.live != nil {
		f.live.Clear()
	}
}

func (f *waitForm) warn(message string) {
	f.clearLiveList()
	fmt.Fprintln(f.stderr, "hookmend:", text.Clean(message))
}
