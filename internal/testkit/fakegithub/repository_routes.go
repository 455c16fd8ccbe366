package fakegithub

import (
	"net/http"
	"slices"
	"strconv"
)

// Permission is one that a credential needs to read part of a repository.
type Permission string

// The permissions, as GitHub's settings name them.
const (
	Actions      Permission = "Actions"
	Checks       Permission = "Checks"
	Contents     Permission = "Contents"
	Issues       Permission = "Issues"
	Metadata     Permission = "Metadata"
	PullRequests Permission = "Pull requests"
	Statuses     Permission = "Commit statuses"
)

// stateRoute is a route below a repository. Any one of its permissions will do.
type stateRoute struct {
	path   string
	answer func(call, *Repository)
	needs  []Permission
}

// stateRoutes adds the routes that show a Repository.
func stateRoutes(handle func(pattern string, handler func(call))) {
	route := func(path string, answer func(call, *Repository), needs ...Permission) stateRoute {
		return stateRoute{path: path, answer: answer, needs: needs}
	}
	for _, r := range []stateRoute{
		route("activity", call.listActivity, Contents),
		route("commits/{sha}", call.getCommit, Contents),
		route("compare/{range}", call.compare, Contents),
		route("git/ref/heads/{branch...}", call.getBranch, Contents),
		route("git/matching-refs/heads/{branch...}", call.listBranchesLike, Contents),
		route("actions/runs", call.listRuns, Actions),
		route("actions/runs/{number}", call.getRun, Actions),
		route("actions/runs/{number}/attempts/{attempt}", call.getRunAttempt, Actions),
		route("actions/runs/{number}/jobs", call.listJobs, Actions),
		route("actions/jobs/{number}", call.getJob, Actions),
		route("actions/workflows/{number}", call.getWorkflow, Actions),
		route("commits/{sha}/check-runs", call.listCheckRuns, Checks),
		route("commits/{sha}/status", call.getCombinedStatus, Statuses),
		route("commits/{sha}/pulls", call.listPullRequestsAt, PullRequests),
		route("branches/{branch}", call.getProtectedBranch, Contents),
		route("rules/branches/{branch}", call.listRules, Metadata),
		route("pulls", call.listPullRequests, PullRequests),
		route("pulls/{number}", call.getPullRequest, PullRequests),
		route("pulls/{number}/comments", listComments(reviewComment), PullRequests),
		route("pulls/{number}/reviews", listComments(review), PullRequests),
		route("issues", call.listIssues, Issues),
		route("issues/{number}", call.getIssue, Issues),
		route("issues/events", call.listTicketEvents, Issues, PullRequests),
		route("issues/comments", call.listRecentComments, Issues, PullRequests),
		route("issues/{number}/{part}", call.getCommentOrList, Issues, PullRequests),
	} {
		handle("GET /repos/{account}/{repository}/"+r.path, r.serve)
		handle("GET /repositories/{id}/"+r.path, r.serve)
	}
}

func (r stateRoute) serve(c call) {
	owner := c.owner()
	if owner == nil {
		return
	}
	isGranted := func(p Permission) bool { return !slices.Contains(owner.Withheld, p) }
	if !slices.ContainsFunc(r.needs, isGranted) {
		Refuse(c.ResponseWriter, http.StatusForbidden, "Resource not accessible by personal access token")
		return
	}
	r.answer(c, c.server.stateOf(owner))
}

func (c call) number(name string) int64 {
	number, _ := strconv.ParseInt(c.PathValue(name), 10, 64)
	return number
}

func writeIfFound[T any](c call, shape string, thing T, found bool) {
	if !found {
		c.notFound()
		return
	}
	writeList(c, render(shape, thing))
}
