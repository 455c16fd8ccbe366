package wait

import (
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

// CheckoutRemotes returns the URL of each remote, with the likeliest to run the checks first.
// As with gh, that is the one that "gh repo set-default" chose, and then upstream, github and origin.
func CheckoutRemotes(ctx context.Context) []string {
	names := strings.Fields(git(ctx, "remote"))
	likeliestLast := []string{"origin", "github", "upstream"}
	for _, name := range names {
		if git(ctx, "config", "--get", "remote."+name+".gh-resolved") == "base" {
			likeliestLast = slices.DeleteFunc(likeliestLast, func(other string) bool { return other == name })
			likeliestLast = append(likeliestLast, name)
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return slices.Index(likeliestLast, b) - slices.Index(likeliestLast, a) })
	var urls []string
	for _, name := range names {
		urls = append(urls, git(ctx, "remote", "get-url", "--", name))
	}
	return urls
}

// CheckoutCommit returns the full id of a revision such as HEAD or a short id, or nothing if the checkout lacks it.
func CheckoutCommit(ctx context.Context, revision string) string {
	return git(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
}

// IsPushed reports whether any remote branch is known to have a commit.
func IsPushed(ctx context.Context, commit string) bool {
	return git(ctx, "for-each-ref", "--count=1", "--contains", commit, "refs/remotes") != ""
}
