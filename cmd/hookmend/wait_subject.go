package main

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/wait/checkout"
)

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
		f.goal.Repository = named.Repository()
		digits = name
	}
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || number < 1 {
		return 0, usage.Errorf("write the number of the %s, or its URL", kind)
	}
	return number, nil
}

// chooseRepository goes by the argument's URL, --repo, GH_REPO and the checkout, in that order.
func (f *waitForm) chooseRepository(ctx context.Context) error {
	switch {
	case f.repository != "":
		owner, _, err := config.ParseRepository("repo", f.repository)
		if err != nil {
			return err
		}
		if f.goal.Repository != "" && !strings.EqualFold(f.goal.Repository, owner.String()) {
			return usage.Errorf("--repo is %s, but the argument is in %s", owner, f.goal.Repository)
		}
		f.goal.Repository = owner.String()
	case f.goal.Repository != "":
	case f.getenv("GH_REPO") != "":
		owner, _, err := config.ParseRepository("repo", f.getenv("GH_REPO"))
		if err != nil {
			return usage.Errorf("GH_REPO: write OWNER/NAME")
		}
		f.goal.Repository = owner.String()
	default:
		remotes := remoteRepositories(ctx)
		if len(remotes) == 0 {
			return usage.Errorf("no repository: give --repo OWNER/NAME or a URL, or run this in a checkout with a remote on GitHub")
		}
		f.goal.Repository = remotes[0]
	}
	return nil
}

// remoteRepositories leaves out the remotes that are folders.
func remoteRepositories(ctx context.Context) []string {
	var names []string
	for _, remote := range checkout.Remotes(ctx) {
		owner, _, err := config.ParseRepository("repo", remote)
		if err == nil && strings.Contains(remote, ":") && !strings.HasPrefix(remote, "file:") {
			names = append(names, owner.String())
		}
	}
	return names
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
		f.goal.Repository = named.Repository()
	}
	f.goal.Branch = name
	return nil
}

func parseCommit(ctx context.Context, typed string) (string, error) {
	commit := strings.ToLower(typed)
	if !fullCommitID.MatchString(commit) {
		commit = checkout.Commit(ctx, typed)
	}
	if !fullCommitID.MatchString(commit) {
		return "", usage.Errorf("--sha: write the commit's whole id, or run this in a checkout that has the commit")
	}
	return commit, nil
}

// chooseHead takes HEAD even if it has not been pushed. The remote's branch would give the verdict of an earlier commit.
func (f *waitForm) chooseHead(ctx context.Context) error {
	f.goal.Commit = checkout.Commit(ctx, "HEAD")
	if f.goal.Commit == "" {
		return usage.Errorf("no commit: give --pr, --branch or --sha, or run this in a checkout")
	}
	if err := f.chooseRepository(ctx); err != nil {
		return err
	}
	remotes := remoteRepositories(ctx)
	isRemote := slices.ContainsFunc(remotes, func(name string) bool { return strings.EqualFold(name, f.goal.Repository) })
	if len(remotes) > 0 && !isRemote {
		f.warn("the commit is this checkout's HEAD, but " + f.goal.Repository + " is not one of its remotes")
	} else if !checkout.IsPushed(ctx, f.goal.Commit) {
		f.warn("HEAD is on no remote branch that git knows of: has it been pushed?")
	}
	return nil
}
