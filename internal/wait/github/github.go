// Package github asks GitHub how the subject of a wait stands now.
package github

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
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

// latestRedelivery is how late an event can arrive. Comments are listed that far back, so that a late one is known to be old.
const latestRedelivery = 3 * 24 * time.Hour

// errShape is an answer that lacks something which GitHub always sends. Taking it for an empty list could hide a failure.
var errShape = errors.New("GitHub's answer cannot be used: check any proxy, and --api-url")

// Asker implements wait.GitHub for one goal.
type Asker struct {
	// Connect is called again after an error, because a client that has met a rate limit stays stopped.
	Connect func() (*ghapi.Credentials, error)

	client        *ghapi.Client
	commentsSince ledger.Time
}

// Ask implements wait.GitHub.
func (a *Asker) Ask(ctx context.Context, goal wait.Goal) (wait.Facts, error) {
	if a.client == nil {
		credentials, err := a.Connect()
		if err != nil {
			return wait.Facts{}, wait.RefusedError{Cause: err}
		}
		account, name, _ := strings.Cut(goal.Repository, "/")
		a.client, err = credentials.For(ctx, ghapi.Owner{Account: account, Repository: name})
		if err != nil {
			return wait.Facts{}, explain(err, "the App's installation", "Metadata")
		}
	}
	a.commentsSince = cmp.Or(a.commentsSince, ledger.Earliest(goal.Since, ledger.Now().Add(-latestRedelivery)))
	facts, err := a.facts(ctx, goal)
	if err != nil {
		a.client = nil
	}
	return facts, err
}

func (a *Asker) facts(ctx context.Context, goal wait.Goal) (wait.Facts, error) {
	r := repository{client: a.client, name: goal.Repository}
	switch goal.Form {
	case wait.ForRun:
		return r.run(ctx, goal.Run)
	case wait.ForChecks:
		return r.checksOfHead(ctx, goal.Topic)
	case wait.ForComment:
		return r.conversation(ctx, goal.Conversation, a.commentsSince)
	case wait.ForReview:
		return r.reviews(ctx, goal.Conversation)
	}
	return r.pullRequest(ctx, goal.PullRequest)
}

// explain marks the errors that asking again will not cure.
// A 422 is not one of them: GitHub gives it for a commit that it does not have yet.
func explain(err error, what, permission string) error {
	switch statusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone:
		return wait.RefusedError{Cause: fmt.Errorf(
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
