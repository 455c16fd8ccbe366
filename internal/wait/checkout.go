package wait

import (
	"cmp"
	"context"
	"os/exec"
	"slices"
	"strings"
)

// git asks about the working directory, and reaches no remote.
// It returns nothing if git fails or is not installed. To a caller, both mean that there is no checkout to go by.
func git(ctx context.Context, args ...string) string {
	output, err := exec.CommandContext(ctx, "git", args...).Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(output))
}

// Remote is one of the checkout's.
type Remote struct {
	Name, URL string
	// Chosen is what "gh repo set-default" has left: "base" for the remote's own repository, or another as OWNER/NAME.
	Chosen string
}

// CheckoutRemotes returns the remotes, with the likeliest to run the checks first.
// As with gh, that is the one that "gh repo set-default" chose, and then upstream, github and origin.
func CheckoutRemotes(ctx context.Context) (remotes []Remote) {
	for _, name := range strings.Fields(git(ctx, "remote")) {
		remotes = append(remotes, Remote{
			Name: name, URL: git(ctx, "remote", "get-url", "--", name), Chosen: git(ctx, "config", "--get", "remote."+name+".gh-resolved"),
		})
	}
	likeliestLast := []string{"origin", "github", "upstream"}
	slices.SortStableFunc(remotes, func(a, b Remote) int {
		return cmp.Or(compareBools(b.Chosen != "", a.Chosen != ""), slices.Index(likeliestLast, b.Name)-slices.Index(likeliestLast, a.Name))
	})
	return remotes
}

// CheckoutCommit returns the full id of a revision such as HEAD or a short id, or nothing if the checkout lacks it.
func CheckoutCommit(ctx context.Context, revision string) string {
	return git(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
}

// IsPushed reports whether any remote branch is known to have a commit.
func IsPushed(ctx context.Context, commit string) bool {
	return git(ctx, "for-each-ref", "--count=1", "--contains", commit, "refs/remotes") != ""
}

// IsBehindRemote reports whether the checkout knows a later commit of a remote's branch: a descendant, or one that was forced over it.
func IsBehindRemote(ctx context.Context, remote, branch, commit string) bool {
	ref := "refs/remotes/" + remote + "/" + branch
	if latest := CheckoutCommit(ctx, ref); latest == "" || latest == commit {
		return false
	}
	isAncestor := git(ctx, "merge-base", "--end-of-options", commit, ref) == commit
	return isAncestor || slices.Contains(strings.Fields(git(ctx, "reflog", "show", "--format=%H", ref, "--")), commit)
}
