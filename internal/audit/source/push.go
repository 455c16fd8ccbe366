package source

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

type activity struct {
	ID        int64       `json:"id"`
	Before    string      `json:"before"`
	After     string      `json:"after"`
	Ref       string      `json:"ref"`
	Timestamp ledger.Time `json:"timestamp"`
	Type      string      `json:"activity_type"`
	Actor     account     `json:"actor"`
}

// PushActivities are the activities that are known to cause a push event.
var PushActivities = []string{"push", "force_push", "branch_creation", "branch_deletion", "pr_merge", "merge_queue_merge"}

var commitID = regexp.MustCompile(`^[0-9a-f]{1,64}$`)

func (a activity) isBranchPush() bool {
	return slices.Contains(PushActivities, a.Type) && strings.HasPrefix(a.Ref, "refs/heads/") &&
		commitID.MatchString(a.Before) && commitID.MatchString(a.After)
}

func listPushes(ctx context.Context, l *Listing) error {
	return eachRecent(ctx, l, "/activity?per_page=100", func(a activity) (ledger.Time, error) {
		if a.isBranchPush() {
			l.add("@"+a.Ref, ledger.Fact{
				Facts:    subject.Facts{Event: "push", Before: a.Before, After: a.After, ChangedAt: seconds(a.Timestamp)},
				At:       a.Timestamp,
				Sequence: a.ID,
				URL:      comparePage(l.Page, a.Before, a.After),
				Actor:    a.Actor.Login,
				Forced:   a.Type == "force_push",
			})
		}
		return a.Timestamp, nil
	})
}

func comparePage(repositoryPage, before, after string) string {
	switch {
	case subject.IsNoCommit(before):
		return repositoryPage + "/commit/" + after
	case subject.IsNoCommit(after):
		return repositoryPage + "/commit/" + before
	}
	return repositoryPage + "/compare/" + before + "..." + after
}

func rebuildPush(ctx context.Context, b *Builder, f ledger.Fact) (payload, error) {
	commits := []pushedCommit{}
	var head *pushedCommit
	if !subject.IsNoCommit(f.After) {
		var err error
		commits, head, err = readPushedCommits(ctx, b, f)
		if err != nil {
			return payload{}, err
		}
	}
	_, branch := f.Subject.Split()
	members := object{}
	set(members, "ref", "refs/heads/"+branch)
	set(members, "before", f.Before)
	set(members, "after", f.After)
	set(members, "created", subject.IsNoCommit(f.Before))
	set(members, "deleted", subject.IsNoCommit(f.After))
	set(members, "forced", f.Forced)
	set[*string](members, "base_ref", nil)
	set(members, "compare", f.URL)
	set(members, "commits", commits)
	set(members, "head_commit", head)
	set(members, "pusher", gitUser{Name: cmp.Or(f.Actor, ghost)})
	set(members, "repository", repositoryOfPush(b, f))
	return payload{members: members, sender: f.Actor}, nil
}

// HeadOfBranch returns the commit that a push's branch is at now. It is empty if the branch is gone.
func (b *Builder) HeadOfBranch(ctx context.Context, push ledger.Fact) (string, error) {
	type reference struct {
		Object struct {
			SHA string `json:"sha"`
		} `json:"object"`
	}
	_, branch := push.Subject.Split()
	shown, err := read[reference](ctx, b.Repository, "/git/ref/heads/%s", strings.ReplaceAll(url.PathEscape(branch), "%2F", "/"))
	if isGone(err) {
		return "", nil
	}
	return shown.Object.SHA, err
}

// LeavesBranchAt reports whether a push moved its branch to a head that HeadOfBranch returned.
func LeavesBranchAt(push ledger.Fact, head string) bool {
	return push.After == head || head == "" && subject.IsNoCommit(push.After)
}

// repositoryOfPush has the odd forms that only a push gives its repository.
func repositoryOfPush(b *Builder, f ledger.Fact) object {
	repository := maps.Clone(b.repository)
	set(repository, "pushed_at", f.ChangedAt)
	set(repository, "created_at", repository.get("created_at").Time().Unix())
	repository["master_branch"] = repository["default_branch"]
	repository["stargazers"] = repository["stargazers_count"]
	if b.organization != nil {
		set(repository, "organization", b.organization.Login)
	}
	return repository
}

func readPushedCommits(ctx context.Context, b *Builder, f ledger.Fact) (commits []pushedCommit, head *pushedCommit, err error) {
	last, err := read[commit](ctx, b.Repository, "/commits/%s", f.After)
	if err != nil {
		return nil, nil, err
	}
	base := f.Before
	if subject.IsNoCommit(base) {
		base = url.PathEscape(b.repository.get("default_branch").Str)
	}
	type comparison struct {
		Commits []commit `json:"commits"`
	}
	compared, err := read[comparison](ctx, b.Repository, "/compare/%s...%s", base, f.After)
	if isGone(err) {
		// The two have no common ancestor, or a force push has left the older one to be collected.
		compared.Commits, err = []commit{last}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	commits = []pushedCommit{}
	for _, listed := range compared.Commits {
		whole := last
		if listed.SHA != last.SHA {
			whole, err = read[commit](ctx, b.Repository, "/commits/%s", url.PathEscape(listed.SHA))
		}
		if err != nil {
			return nil, nil, err
		}
		commits = append(commits, whole.asPushed())
	}
	return commits, new(last.asPushed()), nil
}

// commit is as the API has it. Only the route of one commit gives its files.
type commit struct {
	SHA    string `json:"sha"`
	URL    string `json:"html_url"`
	Commit struct {
		Message   string  `json:"message"`
		Author    gitUser `json:"author"`
		Committer gitUser `json:"committer"`
		Tree      struct {
			SHA string `json:"sha"`
		} `json:"tree"`
	} `json:"commit"`
	Author    account `json:"author"`
	Committer account `json:"committer"`
	Files     []struct {
		Name     string `json:"filename"`
		Previous string `json:"previous_filename"`
		Status   string `json:"status"`
	} `json:"files"`
}

type gitUser struct {
	Name     string  `json:"name"`
	Email    *string `json:"email"`
	Date     string  `json:"date,omitempty"`
	Username string  `json:"username,omitempty"`
}

// pushedCommit is a commit as a webhook has it.
type pushedCommit struct {
	ID        string   `json:"id"`
	TreeID    string   `json:"tree_id"`
	Distinct  bool     `json:"distinct"`
	Message   string   `json:"message"`
	Timestamp string   `json:"timestamp"`
	URL       string   `json:"url"`
	Author    gitUser  `json:"author"`
	Committer gitUser  `json:"committer"`
	Added     []string `json:"added"`
	Removed   []string `json:"removed"`
	Modified  []string `json:"modified"`
}

func (c commit) asPushed() pushedCommit {
	pushed := pushedCommit{
		ID:        c.SHA,
		TreeID:    c.Commit.Tree.SHA,
		Distinct:  true, // it cannot be known, and some receivers ignore a commit that is not
		Message:   c.Commit.Message,
		Timestamp: c.Commit.Committer.Date,
		URL:       c.URL,
		Author:    c.Commit.Author,
		Committer: c.Commit.Committer,
		Added:     []string{},
		Removed:   []string{},
		Modified:  []string{},
	}
	pushed.Author.Username = c.Author.Login
	pushed.Committer.Username = c.Committer.Login
	for _, file := range c.Files {
		switch file.Status {
		case "added", "copied":
			pushed.Added = append(pushed.Added, file.Name)
		case "removed":
			pushed.Removed = append(pushed.Removed, file.Name)
		case "renamed":
			pushed.Added = append(pushed.Added, file.Name)
			pushed.Removed = append(pushed.Removed, file.Previous)
		default:
			pushed.Modified = append(pushed.Modified, file.Name)
		}
	}
	return pushed
}
