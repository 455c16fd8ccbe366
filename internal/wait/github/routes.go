package github

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

func isCompleted(run gjson.Result) bool { return run.Get("status").Str == "completed" }

func (r repository) run(ctx context.Context, id int64) (wait.Facts, error) {
	run, err := r.object(ctx, route{path: fmt.Sprint("actions/runs/", id), permission: "Actions", field: "status"})
	return wait.Facts{Checks: []wait.Check{wait.ParseRun(run, isCompleted(run))}}, err
}

func (r repository) pullRequest(ctx context.Context, number int64) (wait.Facts, error) {
	pull, err := r.object(ctx, route{path: fmt.Sprint("pulls/", number), permission: "Pull requests", field: "head.sha"})
	return wait.ParsePullRequest(pull), err
}

func (r repository) head(ctx context.Context, topic wait.Topic) (wait.Facts, error) {
	switch {
	case topic.PullRequest != 0:
		return r.pullRequest(ctx, topic.PullRequest)
	case topic.Branch != "":
		branch := strings.ReplaceAll(url.PathEscape(topic.Branch), "%2F", "/")
		ref, err := r.object(ctx, route{path: "git/ref/heads/" + branch, permission: "Contents", field: "object.sha"})
		return wait.Facts{Heads: []wait.Head{{Commit: ref.Get("object.sha").Str}}}, err
	}
	return wait.Facts{Heads: []wait.Head{{Commit: topic.Commit}}}, nil
}

func (r repository) checksOfHead(ctx context.Context, topic wait.Topic) (wait.Facts, error) {
	facts, err := r.head(ctx, topic)
	if err != nil {
		return facts, err
	}
	commit := facts.Heads[0].Commit
	lists := []struct {
		route route
		parse func(gjson.Result) wait.Check
	}{
		{
			route: route{path: "commits/" + commit + "/check-runs", permission: "Checks", field: "check_runs"},
			parse: func(run gjson.Result) wait.Check { return wait.ParseCheckRun(run, isCompleted(run)) },
		},
		{
			route: route{path: "commits/" + commit + "/status", permission: "Commit statuses", field: "statuses"},
			parse: func(status gjson.Result) wait.Check { return wait.ParseStatus(status, commit) },
		},
		{
			// The runs come last. One that starts a job between these calls is then still seen as unfinished, or as failed.
			route: route{path: "actions/runs", query: url.Values{"head_sha": {commit}}, permission: "Actions", field: "workflow_runs"},
			parse: func(run gjson.Result) wait.Check { return wait.ParseRun(run, isCompleted(run)) },
		},
	}
	for _, list := range lists {
		items, err := r.list(ctx, list.route)
		if err != nil {
			return facts, err
		}
		for _, item := range items {
			check := list.parse(item)
			if check.ID == 0 || check.Commit == "" {
				return facts, r.fail(list.route, errShape)
			}
			facts.Checks = append(facts.Checks, check)
		}
	}
	return facts, nil
}

func (r repository) conversation(ctx context.Context, number int64, since ledger.Time) (wait.Facts, error) {
	recent := url.Values{"since": {since.UTC().Format(time.RFC3339)}}
	facts, err := r.comments(ctx, wait.IssueComment, route{path: fmt.Sprintf("issues/%d/comments", number), query: recent, permission: "Issues"})
	if err != nil {
		return facts, err
	}
	reviews, err := r.reviews(ctx, number)
	if statusOf(err) == http.StatusNotFound {
		return facts, nil // It is an issue.
	}
	if err != nil {
		return facts, err
	}
	facts.Append(reviews)
	onLines, err := r.comments(ctx, wait.ReviewComment, route{path: fmt.Sprintf("pulls/%d/comments", number), query: recent, permission: "Pull requests"})
	facts.Append(onLines)
	return facts, err
}

func (r repository) reviews(ctx context.Context, number int64) (wait.Facts, error) {
	return r.comments(ctx, wait.Review, route{path: fmt.Sprintf("pulls/%d/reviews", number), permission: "Pull requests"})
}

func (r repository) comments(ctx context.Context, kind string, at route) (wait.Facts, error) {
	items, err := r.list(ctx, at)
	var facts wait.Facts
	for _, item := range items {
		comment := wait.ParseComment(kind, item)
		if comment.State != "pending" { // That is the credential's own draft of a review.
			facts.Comments = append(facts.Comments, comment)
		}
	}
	return facts, err
}
