package fakegithub

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

var noCommit = strings.Repeat("0", 40)

type commit struct {
	In          *Owner
	SHA, Parent string
	At          time.Time
}

type activity struct {
	In                       *Owner
	ID                       int
	Type, Ref, Before, After string
	At                       time.Time
	HasActor                 bool
}

// Push moves a branch, which need not exist, forward to a commit.
func (r *Repository) Push(branch, commit string) Event { return r.move(branch, commit, "push") }

// ForcePush moves a branch to any commit. The activity list shows no actor for it, as for a deleted account.
func (r *Repository) ForcePush(branch, commit string) Event {
	return r.move(branch, commit, "force_push")
}

// MergeInto is the push that merging a pull request causes.
func (r *Repository) MergeInto(branch, commit string) Event {
	return r.move(branch, commit, "pr_merge")
}

// DeleteBranch deletes a branch that exists.
func (r *Repository) DeleteBranch(branch string) Event {
	return r.move(branch, noCommit, "branch_deletion")
}

// PushTag leaves no trace in the activity list.
func (r *Repository) PushTag(tag, commit string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	payload := r.branches.payload("refs/tags/"+tag, noCommit, commit, r.now())
	return Event{Name: "push", Payload: payload, place: r.owner}
}

func (r *Repository) move(branch, sha, activityType string) Event {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	before, exists := r.branches.Heads[branch]
	parent := before
	switch {
	case !exists:
		activityType = "branch_creation"
		before = noCommit
		parent = r.branches.Heads["main"]
	case activityType == "force_push":
		parent = r.commits[before].Parent
	}
	payload := r.branches.MoveTo(branch, sha, r.now()).Payload
	if sha == noCommit {
		delete(r.branches.Heads, branch)
	} else if _, isKnown := r.commits[sha]; !isKnown {
		r.commits[sha] = commit{In: r.owner, SHA: sha, Parent: parent, At: r.now()}
	}
	r.activities = append(r.activities, activity{
		In: r.owner, ID: len(r.activities) + 1, Type: activityType, Ref: "refs/heads/" + branch, Before: before, After: sha,
		At: r.now(), HasActor: activityType != "force_push",
	})
	return Event{Name: "push", Payload: payload, place: r.owner}
}

// listActivity pages by cursor. The cursor is the id of the last row shown.
func (c call) listActivity(r *Repository) {
	if c.FormValue("direction") == "asc" {
		// Only the first page is served in this direction, since nothing reads further.
		writeList(c, renderAll("activity", r.activities[:min(c.perPage(), len(r.activities))]))
		return
	}
	end := len(r.activities)
	if cursor, isPaging := strings.CutPrefix(c.FormValue("after"), cursorPrefix); isPaging {
		id, _ := strconv.Atoi(cursor)
		end = min(max(id-1, 0), end)
	}
	start := max(end-c.perPage(), 0)
	page := slices.Clone(r.activities[start:end])
	slices.Reverse(page)
	if start > 0 {
		c.linkToNext("after", fmt.Sprint(cursorPrefix, start+1))
	}
	writeList(c, renderAll("activity", page))
}

// linkToNext keeps the request's other parameters, as GitHub does.
func (c call) linkToNext(parameter, value string) {
	query := c.URL.Query()
	query.Set(parameter, value)
	next := url.URL{Path: c.URL.Path, RawQuery: query.Encode()}
	c.ResponseWriter.Header().Set("Link", fmt.Sprintf(`<%s%s>; rel="next"`, c.server.URL, next.String()))
}

type ref struct {
	In          *Owner
	Branch, SHA string
}

func (c call) getBranch(r *Repository) {
	sha, found := r.branches.Heads[c.PathValue("branch")]
	writeIfFound(c, "ref", ref{In: r.owner, Branch: c.PathValue("branch"), SHA: sha}, found)
}

func (c call) listBranchesLike(r *Repository) {
	var refs []ref
	for _, branch := range slices.Sorted(maps.Keys(r.branches.Heads)) {
		if strings.HasPrefix(branch, c.PathValue("branch")) {
			refs = append(refs, ref{In: r.owner, Branch: branch, SHA: r.branches.Heads[branch]})
		}
	}
	writeList(c, renderAll("ref", refs))
}

func (c call) getCommit(r *Repository) {
	shown, found := r.commits[c.PathValue("sha")]
	if !found {
		refuseAsInvalid(c, "No commit found for SHA: "+c.PathValue("sha"))
		return
	}
	write(c.ResponseWriter, http.StatusOK, render("commit with files", shown))
}

// history returns a branch's or a commit's ancestry, newest first.
func (r *Repository) history(name string) (commits []commit) {
	if head, isBranch := r.branches.Heads[name]; isBranch {
		name = head
	}
	for next, found := r.commits[name]; found; next, found = r.commits[next.Parent] {
		commits = append(commits, next)
	}
	return commits
}

// compare answers 404 for two commits that have no ancestor in common.
func (c call) compare(r *Repository) {
	type comparison struct {
		In              *Owner
		Base, MergeBase commit
		Commits         []commit // oldest first
	}
	baseName, headName, _ := strings.Cut(c.PathValue("range"), "...")
	base, head := r.history(baseName), r.history(headName)
	shared := slices.IndexFunc(head, func(ancestor commit) bool { return slices.Contains(base, ancestor) })
	if shared < 0 {
		c.notFound()
		return
	}
	slices.Reverse(head[:shared])
	write(c.ResponseWriter, http.StatusOK, render("comparison", comparison{In: r.owner, Base: base[0], MergeBase: head[shared], Commits: head[:shared]}))
}
