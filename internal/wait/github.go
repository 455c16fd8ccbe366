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
func (a *Asker) Ask(ctx context.Context, goal Goal) (Facts, error) {
	if a.client == nil {
		credentials, err := a.Connect()
		if err != nil {
			return Facts{}, RefusedError{Cause: err}
		}
		account, name, _ := strings.Cut(goal.Repository, "/")
		a.client, err = credentials.For(ctx, ghapi.Owner{Account: account, Repository: name})
		if err != nil {
			return Facts{}, explain(err, "the App's installation", "Metadata")
		}
	}
	a.commentsSince = cmp.Or(a.commentsSince, ledger.Earliest(goal.Since, ledger.Now().Add(-latestRedelivery)))
	facts, err := a.facts(ctx, goal)
	if err != nil {
		a.client = nil
	}
	return facts, err
}

func (a *Asker) facts(ctx context.Context, goal Goal) (Facts, error) {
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
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone:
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

func (r repository) run(ctx context.Context, id int64) (Facts, error) {
	run, err := r.object(ctx, route{path: fmt.Sprint("actions/runs/", id), permission: "Actions", field: "status"})
	return Facts{Checks: []Check{ParseRun(run, isCompleted(run))}}, err
}

func (r repository) pullRequest(ctx context.Context, number int64) (Facts, error) {
	pull, err := r.object(ctx, route{path: fmt.Sprint("pulls/", number), permission: "Pull requests", field: "head.sha"})
	return ParsePullRequest(pull), err
}

func (r repository) head(ctx context.Context, topic Topic) (Facts, error) {
	switch {
	case topic.PullRequest != 0:
		return r.pullRequest(ctx, topic.PullRequest)
	case topic.Branch != "":
		branch := strings.ReplaceAll(url.PathEscape(topic.Branch), "%2F", "/")
		ref, err := r.object(ctx, route{path: "git/ref/heads/" + branch, permission: "Contents", field: "object.sha"})
		return Facts{Heads: []Head{{Commit: ref.Get("object.sha").Str}}}, err
	}
	return Facts{Heads: []Head{{Commit: topic.Commit}}}, nil
}

func (r repository) checksOfHead(ctx context.Context, topic Topic) (Facts, error) {
	facts, err := r.head(ctx, topic)
	if err != nil {
		return facts, err
	}
	commit := facts.Heads[0].Commit
	lists := []struct {
		route route
		parse func(gjson.Result) Check
	}{
		{
			route: route{path: "commits/" + commit + "/check-runs", permission: "Checks", field: "check_runs"},
			parse: func(run gjson.Result) Check { return ParseCheckRun(run, isCompleted(run)) },
		},
		{
			route: route{path: "commits/" + commit + "/status", permission: "Commit statuses", field: "statuses"},
			parse: func(status gjson.Result) Check { return ParseStatus(status, commit) },
		},
		{
			// The runs come last. One that starts a job between these calls is then still seen as unfinished, or as failed.
			route: route{path: "actions/runs", query: url.Values{"head_sha": {commit}}, permission: "Actions", field: "workflow_runs"},
			parse: func(run gjson.Result) Check { return ParseRun(run, isCompleted(run)) },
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

func (r repository) conversation(ctx context.Context, number int64, since ledger.Time) (Facts, error) {
	recent := url.Values{"since": {since.UTC().Format(time.RFC3339)}}
	facts, err := r.comments(ctx, IssueComment, route{path: fmt.Sprintf("issues/%d/comments", number), query: recent, permission: "Issues"})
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
	onLines, err := r.comments(ctx, ReviewComment, route{path: fmt.Sprintf("pulls/%d/comments", number), query: recent, permission: "Pull requests"})
	facts.Append(onLines)
	return facts, err
}

func (r repository) reviews(ctx context.Context, number int64) (Facts, error) {
	return r.comments(ctx, Review, route{path: fmt.Sprintf("pulls/%d/reviews", number), permission: "Pull requests"})
}

func (r repository) comments(ctx context.Context, kind string, at route) (Facts, error) {
	items, err := r.list(ctx, at)
	var facts Facts
	for _, item := range items {
		comment := ParseComment(kind, item)
		if comment.State != "pending" { // That is the credential's own draft of a review.
			facts.Comments = append(facts.Comments, comment)
		}
	}
	return facts, err
}
