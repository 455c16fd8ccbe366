package wait

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ghapi"
)

// errShape is an answer that lacks something which GitHub always sends. Taking it for an empty list could hide a failure.
var errShape = errors.New("GitHub's answer cannot be used: check any proxy, and --api-url")

const fullPage = 100

// documents reads one repository's routes. It asks with ETags, so that only a change costs quota.
type documents struct {
	client     *ghapi.Client
	repository string
	kept       map[string]ghapi.Document
	// refused has the optional routes that the credential may not read. Asking again would cost quota.
	refused map[string]error
	// These say how GitHub has answered when nothing had changed.
	saidUnchanged, repeatedItself bool
}

// route is a path below a repository's.
type route struct {
	path       string
	query      url.Values
	permission string
	// field is one that an object must have, or the one that holds a list. It is empty for a bare list.
	field string
	// isOptional is set if the wait can do without it. readOnce is set if a change is not worth the quota.
	isOptional, readOnce bool
}

func (d *documents) fail(at route, err error) error {
	return explain(err, strings.TrimSuffix(d.repository+"/"+at.path, "/"), at.permission)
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

func isOutOfReach(err error) bool {
	return slices.Contains([]int{http.StatusForbidden, http.StatusNotFound}, statusOf(err))
}

func (d *documents) get(ctx context.Context, at route, query string) (ghapi.Document, error) {
	path := strings.TrimRight("repos/"+d.repository+"/"+at.path, "/") + strings.TrimRight("?"+query, "?&")
	kept, isKept := d.kept[path]
	if err := d.refused[at.path]; err != nil || isKept && at.readOnce {
		return kept, err
	}
	document, err := d.client.Get(ctx, path, kept.ETag)
	switch {
	case at.isOptional && isOutOfReach(err):
		d.refused[at.path] = d.fail(at, err)
		return document, d.refused[at.path]
	case err != nil:
		return document, d.fail(at, err)
	case document.Unchanged:
		d.saidUnchanged = true
		return kept, nil
	}
	d.repeatedItself = d.repeatedItself || isKept && bytes.Equal(kept.JSON, document.JSON)
	d.kept[path] = document
	return document, nil
}

func (d *documents) object(ctx context.Context, at route) (gjson.Result, error) {
	document, err := d.get(ctx, at, at.query.Encode())
	object := gjson.ParseBytes(document.JSON)
	if err == nil && !object.Get(at.field).Exists() {
		return object, d.fail(at, errShape)
	}
	return object, err
}

// list reads every page.
func (d *documents) list(ctx context.Context, at route) ([]gjson.Result, error) {
	var items []gjson.Result
	for page := 1; ; page++ {
		document, err := d.get(ctx, at, fmt.Sprintf("per_page=%d&page=%d&%s", fullPage, page, at.query.Encode()))
		if err != nil {
			return nil, err
		}
		list := gjson.GetBytes(document.JSON, cmp.Or(at.field, "@this"))
		more := list.Array()
		isEndless := len(more) > 0 && len(items) > 0 && more[0].Raw == items[0].Raw || len(more) == 0 && document.Next != ""
		if !list.IsArray() || isEndless {
			return nil, d.fail(at, errShape)
		}
		items = append(items, more...)
		// A full last page stays the same when another is added after it.
		if document.Next == "" && len(more) < fullPage {
			return items, nil
		}
	}
}
