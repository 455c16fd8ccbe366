package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/ledger"
)

// latestRedelivery is how late an event can arrive. Comments are listed that far back, so that a late one is known to be old.
const latestRedelivery = 3 * 24 * time.Hour

// errShape is an answer that lacks something which GitHub always sends. Taking it for an empty list could hide a failure.
var errShape = errors.New("GitHub's answer cannot be used: check any proxy, and --api-url")

// Asker implements GitHub for one goal.
type Asker struct {
	// Connect is called again after an error, because a client that has met a rate limit stays stopped.
	Connect func() (*ghapi.Credentials, error)

	client        *ghapi.Client
	commentsSince ledger.Time
}

// Ask implements GitHub.
func (a *Asker) Ask(ctx context.Context, goal Goal) (Reports, error) {
	if a.client == nil {
		credentials, err := a.Connect()
		if err != nil {
			return Reports{}, RefusedError{Cause: err}
		}
		account, name, _ := strings.Cut(goal.Repository, "/")
		a.client, err = credentials.For(ctx, ghapi.Owner{Account: account, Repository: name})
		if err != nil {
			return Reports{}, explain(err, "the App's installation", "Metadata")
		}
	}
	a.commentsSince = cmp.Or(a.commentsSince, ledger.Earliest(goal.Since, ledger.Now().Add(-latestRedelivery)))
	reports, err := a.reports(ctx, goal)
	if err != nil {
		a.client = nil
	}
	return reports, err
}

func (a *Asker) reports(ctx context.Context, goal Goal) (Reports, error) {
	r := repository{client: a.client, name: goal.Repository}
	switch goal.Form {
	case ForRun:
		return r.run(ctx, goal.Run)
	case ForChecks:
		return r.checksOfHead(ctx, goal.Topic)
	case ForComment:
		return r.conversation(ctx, goal.Conversation, a.commentsSince)
	case ForReview:
		return r.reviews(ctx, goal.Conversation)
	}
	return r.pullRequest(ctx, goal.PullRequest)
}

// explain marks the errors that asking again will not cure.
// A 422 is not one of them: GitHub gives it for a commit that it does not have yet.
func explain(err error, what, permission string) error {
	switch statusOf(err) {
	case http.StatusGone:
		return RefusedError{Cause: fmt.Errorf("ask GitHub for %s: %w", what, err)}
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return RefusedError{Cause: fmt.Errorf(
			"ask GitHub for %s: %w; check the name, and that the credential may read %s there, or give --no-github", what, err, permission)}
	}
	return fmt.Errorf("ask GitHub for %s: %w", what, err)
}

func statusOf(err error) int {
	if answered, ok := errors.AsType[*ghapi.Error](err); ok {
		return answered.Status
	}
	return 0
}

type repository struct {
	client *ghapi.Client
	name   string
}

// route is a path below a repository's.
type route struct {
	path       string
	query      url.Values
	permission string
	// field is one that an object must have, or the one that holds a list. It is empty for a bare list.
	field string
}

func (r repository) fail(at route, err error) error {
	return explain(err, r.name+"/"+at.path, at.permission)
}

func (r repository) object(ctx context.Context, at route) (gjson.Result, error) {
	document, err := r.client.Get(ctx, "repos/"+r.name+"/"+at.path, "")
	if err != nil {
		return gjson.Result{}, r.fail(at, err)
	}
	object := gjson.ParseBytes(document.JSON)
	if object.Get(at.field).Str == "" {
		return object, r.fail(at, errShape)
	}
	return object, nil
}

// list reads every page.
func (r repository) list(ctx context.Context, at route) ([]gjson.Result, error) {
	var items []gjson.Result
	asked := map[string]bool{}
	for page := "page=1"; page != ""; {
		asked[page] = true
		path := fmt.Sprintf("repos/%s/%s?per_page=100&%s&%s", r.name, at.path, page, at.query.Encode())
		document, err := r.client.Get(ctx, strings.TrimSuffix(path, "&"), "")
		if err != nil {
			return nil, r.fail(at, err)
		}
		list := gjson.GetBytes(document.JSON, cmp.Or(at.field, "@this"))
		if !list.IsArray() || asked[document.Next] {
			return nil, r.fail(at, errShape)
		}
		items = append(items, list.Array()...)
		page = document.Next
	}
	return items, nil
}

func isCompleted(run gjson.Result) bool { return run.Get("status").Str == "completed" }

func (r repository) run(ctx context.Context, id int64) (Reports, error) {
	run, err := r.object(ctx, route{path: fmt.Sprint("actions/runs/", id), permission: "Actions", field: "status"})
	return Reports{Checks: []Check{parseRun(run, isCompleted(run))}}, err
}

func (r repository) pullRequest(ctx context.Context, number int64) (Reports, error) {
	pull, err := r.object(ctx, route{path: fmt.Sprint("pulls/", number), permission: "Pull requests", field: "head.sha"})
	return parsePullRequest(pull), err
}

func (r repository) head(ctx context.Context, topic Topic) (Reports, error) {
	switch {
	case topic.PullRequest != 0:
		return r.pullRequest(ctx, topic.PullRequest)
	case topic.Branch != "":
		branch := strings.ReplaceAll(url.PathEscape(topic.Branch), "%2F", "/")
		ref, err := r.object(ctx, route{path: "git/ref/heads/" + branch, permission: "Contents", field: "object.sha"})
		return Reports{Heads: []Head{{Commit: ref.Get("object.sha").Str}}}, err
	}
	return Reports{Heads: []Head{{Commit: topic.Commit}}}, nil
}

func (r repository) checksOfHead(ctx context.Context, topic Topic) (Reports, error) {
	reports, err := r.head(ctx, topic)
	if err != nil {
		return reports, err
	}
	commit := reports.Heads[0].Commit
	lists := []struct {
		route route
		parse func(gjson.Result) Check
	}{
		{
			route: route{path: "commits/" + commit + "/check-runs", permission: "Checks", field: "check_runs"},
			parse: func(run gjson.Result) Check { return parseCheckRun(run, isCompleted(run)) },
		},
		{
			route: route{path: "commits/" + commit + "/status", permission: "Commit statuses", field: "statuses"},
			parse: func(status gjson.Result) Check { return parseStatus(status, commit) },
		},
		{
			// The runs come last. One that starts a job between these calls is then still seen as unfinished, or as failed.
			route: route{path: "actions/runs", query: url.Values{"head_sha": {commit}}, permission: "Actions", field: "workflow_runs"},
			parse: func(run gjson.Result) Check { return parseRun(run, isCompleted(run)) },
		},
	}
	for _, list := range lists {
		items, err := r.list(ctx, list.route)
		if err != nil {
			return reports, err
		}
		for _, item := range items {
			check := list.parse(item)
			if check.ID == 0 || check.Commit == "" {
				return reports, r.fail(list.route, errShape)
			}
			reports.Checks = append(reports.Checks, check)
		}
	}
	return reports, nil
}

func (r repository) conversation(ctx context.Context, number int64, since ledger.Time) (Reports, error) {
	recent := url.Values{"since": {since.UTC().Format(time.RFC3339)}}
	reports, err := r.comments(ctx, IssueComment, route{path: fmt.Sprintf("issues/%d/comments", number), query: recent, permission: "Issues"})
	if err != nil {
		return reports, err
	}
	reviews, err := r.reviews(ctx, number)
	if statusOf(err) == http.StatusNotFound {
		return reports, nil // It is an issue.
	}
	if err != nil {
		return reports, err
	}
	reports.Append(reviews)
	onLines, err := r.comments(ctx, ReviewComment, route{path: fmt.Sprintf("pulls/%d/comments", number), query: recent, permission: "Pull requests"})
	reports.Append(onLines)
	return reports, err
}

func (r repository) reviews(ctx context.Context, number int64) (Reports, error) {
	return r.comments(ctx, Review, route{path: fmt.Sprintf("pulls/%d/reviews", number), permission: "Pull requests"})
}

func (r repository) comments(ctx context.Context, kind string, at route) (Reports, error) {
	items, err := r.list(ctx, at)
	var reports Reports
	for _, item := range items {
		comment := parseComment(kind, item)
		if comment.State != "pending" { // That is the credential's own draft of a review.
			reports.Comments = append(reports.Comments, comment)
		}
	}
	return reports, err
}
