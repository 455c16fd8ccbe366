package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/inbox/api"
	"github.com/hookmend/hookmend/internal/report"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/wait"
)

// These are exit 4 and exit 8. The result has been printed, so they need no message.
var (
	errEndedBadly   = errors.New("it ended badly")
	errStillPending = errors.New("it is still pending")
)

const waitFormHelp = `It exits 8 if --timeout comes first. The repository is that of the URL, --repo,
GH_REPO or the checkout. A GitHub credential (GH_TOKEN, GITHUB_TOKEN, the flags below
or gh's login) is all that it needs: it then asks every 5s, and only a change costs
quota. With an inbox that hears from the repository, it ends as the webhook arrives.`

// waitForm is what wait run, checks, comment, review and merge share.
type waitForm struct {
	// source has --server and its token. Its filters are not used.
	source eventFlags
	*app
	goal                  wait.Goal
	repository            string
	host                  usage.Host // the repository's, if an address or the checkout tells it
	timeout, poll, settle time.Duration
	noGitHub              bool
	live                  *report.LiveList // nil unless the result goes to a terminal
}

func (a *app) newWaitForm(form wait.Form) *waitForm {
	return &waitForm{source: eventFlags{app: a}, app: a, goal: wait.Goal{Form: form}, timeout: time.Hour}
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
	f.addJQFlag(flags)
	f.source.registerServer(flags)
	flags.Var(config.Duration(&f.poll), "poll", "how often to ask GitHub (default 5s, or 5m beside an inbox that hears from the repository)")
	flags.BoolVar(&f.noGitHub, "no-github", false, "use received events alone, even if there is a credential")
	config.CredentialFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if flags.Changed("poll") && f.poll <= 0 {
			return usage.Errorf("--poll must be more than 0; --no-github never asks")
		}
		if err := fillGoal(ctx, args); err != nil {
			return err
		}
		if err := f.chooseRepository(ctx); err != nil {
			return err
		}
		return f.waitWithWhatThereIs(ctx)
	}
	return cmd
}

// waitWithWhatThereIs needs a credential or an inbox, and uses both if it can.
func (f *waitForm) waitWithWhatThereIs(ctx context.Context) error {
	gitHub, err := f.gitHub(ctx)
	if err != nil {
		return err
	}
	err = f.source.withSource(ctx, func(source events.Source, _ events.Filter) error { return f.wait(ctx, inboxOf(source), gitHub) })
	switch {
	case !errors.Is(err, errNoLedger), f.noGitHub:
		return err
	case gitHub == nil:
		return fmt.Errorf("no GitHub credential: set GH_TOKEN or GITHUB_TOKEN, or run gh auth login\nand %w", err)
	}
	return f.wait(ctx, wait.NoInbox{}, gitHub)
}

func inboxOf(source events.Source) wait.Inbox {
	if client, isServer := source.(api.Client); isServer {
		return client
	}
	reader := source.(events.Reader)
	reader.Failed = nil // The waiter tries again itself, and must know that the ledger was not read.
	return wait.LedgerInbox{Reader: reader}
}

func (f *waitForm) wait(ctx context.Context, inbox wait.Inbox, gitHub wait.GitHub) error {
	if gitHub == nil && !f.noGitHub {
		f.warn("no GitHub credential, so this goes by received events alone" + f.unknownWithoutGitHub())
	}
	f.live = f.newLiveList()
	waiter := wait.Waiter{Inbox: inbox, GitHub: gitHub, Timeout: f.timeout, Poll: f.poll, Settle: f.settle, Show: f.live.Show, Warn: f.warn}
	remotes := sync.OnceValue(func() []remote { return checkoutRemotes(ctx) })
	waiter.IsOutdated = func(head wait.Head) bool {
		return slices.ContainsFunc(remotes(), func(r remote) bool {
			return r.name != "" && strings.EqualFold(r.repository, head.Repository) && wait.IsBehindRemote(ctx, r.name, head.Branch, head.Commit)
		})
	}
	result, err := waiter.Wait(ctx, f.goal)
	f.live.Clear()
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

func (f *waitForm) unknownWithoutGitHub() string {
	if f.goal.Form == wait.ForChecks {
		return ", and does not know which checks a branch requires"
	}
	return ""
}

// gitHub returns nil if GitHub is not to be asked.
func (f *waitForm) gitHub(ctx context.Context) (wait.GitHub, error) {
	if f.noGitHub {
		return nil, nil
	}
	if f.host.Name == "" && f.getenv("GH_HOST") == "" {
		f.host = findRemote(checkoutRemotes(ctx), f.goal.Repository).host
	}
	settings, err := f.sources.GitHubOf("", f.host)
	if err != nil || !settings.HasCredential() {
		return nil, err
	}
	if err := settings.CheckHost(f.host); err != nil {
		return nil, usage.Errorf("%w, set GH_HOST, or give --no-github", err)
	}
	sessions := &ghapi.Session{}
	return &wait.Asker{Connect: func() (*ghapi.Credentials, error) { return settings.Credentials(sessions, f.log) }}, nil
}

func (f *waitForm) printResult(ctx context.Context, result wait.Result) error {
	if f.wantsJSON() {
		return f.jq.Print(ctx, f.stdout, result)
	}
	return f.print(report.Wait{Result: result})
}

func (f *waitForm) newLiveList() *report.LiveList {
	file := f.terminal(f.stdout)
	if file == nil || f.wantsJSON() {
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

func (f *waitForm) warn(message string) {
	f.live.Clear()
	fmt.Fprintln(f.stderr, "hookmend:", text.Clean(message))
}

var (
	fullCommitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// jobOfRun is the end of a job's URL, whose beginning is the URL of its run.
	jobOfRun = regexp.MustCompile(`/job/\d+.*$`)
)

// parseNumber reads a number, or a URL or subject of the given kind. Those also name the repository.
func (f *waitForm) parseNumber(typed string, kind subject.Kind) (int64, error) {
	typed = strings.TrimSpace(typed)
	digits := strings.TrimPrefix(typed, "#")
	named, err := subject.Parse(jobOfRun.ReplaceAllString(typed, ""))
	if namedKind, name := named.Split(); err == nil && namedKind == kind {
		f.takeRepositoryOf(named, typed)
		digits = name
	}
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || number < 1 {
		return 0, usage.Errorf("write the number of the %s, or its URL", kind)
	}
	return number, nil
}

// takeRepositoryOf also takes the host, if the subject was typed as a URL.
func (f *waitForm) takeRepositoryOf(named subject.Subject, typed string) {
	f.goal.Repository = named.Repository()
	_, f.host, _ = usage.ParseRepository("repo", typed) // Any other form has no host.
}

// chooseRepository goes by the argument's URL, --repo, GH_REPO and the checkout, in that order.
func (f *waitForm) chooseRepository(ctx context.Context) error {
	switch {
	case f.repository != "":
		owner, host, err := usage.ParseRepository("repo", f.repository)
		if err != nil {
			return err
		}
		if f.goal.Repository != "" && !strings.EqualFold(f.goal.Repository, owner.String()) {
			return usage.Errorf("--repo is %s, but the argument is in %s", owner, f.goal.Repository)
		}
		f.goal.Repository, f.host = owner.String(), cmp.Or(f.host, host)
	case f.goal.Repository != "":
	case f.getenv("GH_REPO") != "":
		owner, host, err := usage.ParseRepository("repo", f.getenv("GH_REPO"))
		if err != nil {
			return usage.Errorf("GH_REPO: write OWNER/NAME")
		}
		f.goal.Repository, f.host = owner.String(), host
	default:
		remotes := checkoutRemotes(ctx)
		if len(remotes) == 0 {
			return usage.Errorf("no repository: give --repo OWNER/NAME or a URL, or run this in a checkout with a remote on GitHub")
		}
		// As with gh, a remote on GH_HOST comes first.
		chosen := remotes[max(0, slices.IndexFunc(remotes, func(r remote) bool { return f.sources.IsGHHost(r.host) }))]
		f.goal.Repository, f.host = chosen.repository, chosen.host
	}
	return nil
}

// remote is a repository that the checkout knows.
type remote struct {
	name       string // empty for one that only gh knows
	repository string
	host       usage.Host
}

// checkoutRemotes leaves out the remotes that are folders.
func checkoutRemotes(ctx context.Context) (remotes []remote) {
	for _, r := range wait.CheckoutRemotes(ctx) {
		owner, host, err := usage.ParseRepository("repo", r.URL)
		if err != nil || !strings.Contains(r.URL, ":") || strings.HasPrefix(r.URL, "file:") {
			continue
		}
		if chosen, _, err := usage.ParseRepository("repo", r.Chosen); err == nil {
			remotes = append(remotes, remote{repository: chosen.String(), host: host})
		}
		remotes = append(remotes, remote{name: r.Name, repository: owner.String(), host: host})
	}
	return remotes
}

// findRemote returns the zero value if the repository is none of them.
func findRemote(remotes []remote, repository string) remote {
	for _, r := range remotes {
		if strings.EqualFold(r.repository, repository) {
			return r
		}
	}
	return remote{}
}

// commitChoice is the flags that say whose checks to wait for.
type commitChoice struct{ pullRequest, branch, commit string }

func (f *waitForm) chooseCommit(ctx context.Context, choice commitChoice, args []string) (err error) {
	flagsGiven := slices.DeleteFunc([]string{choice.pullRequest, choice.branch, choice.commit}, func(value string) bool { return value == "" })
	switch {
	case len(flagsGiven)+len(args) > 1:
		return usage.Errorf("give only one of a pull request, --branch and --sha")
	case len(args) == 1:
		f.goal.PullRequest, err = f.parseNumber(args[0], subject.Number)
		if err != nil {
			return usage.Errorf("write the number of the pull request, or its URL; a branch needs --branch, and a commit --sha")
		}
	case choice.pullRequest != "":
		f.goal.PullRequest, err = f.parseNumber(choice.pullRequest, subject.Number)
	case choice.branch != "":
		err = f.chooseBranch(choice.branch)
	case choice.commit != "":
		f.goal.Commit, err = parseCommit(ctx, choice.commit)
	default:
		err = f.chooseHead(ctx)
	}
	return err
}

func (f *waitForm) chooseBranch(typed string) error {
	isURL := strings.Contains(typed, "://")
	if !isURL {
		typed = "any/repository@" + typed
	}
	named, err := subject.Parse(typed)
	kind, name := named.Split()
	if err != nil || kind != subject.Branch || strings.Contains(name, "..") {
		return usage.Errorf("--branch: write a branch's name or its URL")
	}
	if isURL {
		f.takeRepositoryOf(named, typed)
	}
	f.goal.Branch = name
	return nil
}

func parseCommit(ctx context.Context, typed string) (string, error) {
	commit := strings.ToLower(typed)
	if !fullCommitID.MatchString(commit) {
		commit = wait.CheckoutCommit(ctx, typed)
	}
	if !fullCommitID.MatchString(commit) {
		return "", usage.Errorf("--sha: write the commit's whole id, or run this in a checkout that has the commit")
	}
	return commit, nil
}

// chooseHead takes HEAD even if it has not been pushed. The remote's branch would give the verdict of an earlier commit.
func (f *waitForm) chooseHead(ctx context.Context) error {
	f.goal.Commit = wait.CheckoutCommit(ctx, "HEAD")
	if f.goal.Commit == "" {
		return usage.Errorf("no commit: give --pr, --branch or --sha, or run this in a checkout")
	}
	if err := f.chooseRepository(ctx); err != nil {
		return err
	}
	remotes := checkoutRemotes(ctx)
	isRemote := findRemote(remotes, f.goal.Repository) != remote{}
	if len(remotes) > 0 && !isRemote {
		f.warn("the commit is this checkout's HEAD, but " + f.goal.Repository + " is not one of its remotes")
	} else if !wait.IsPushed(ctx, f.goal.Commit) {
		f.warn("HEAD is on no remote branch that git knows of: has it been pushed?")
	}
	return nil
}
