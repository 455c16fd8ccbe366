package ghapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/go-github/v66/github"

	"github.com/hookmend/hookmend/internal/pause"
)

// errBadAnswer marks an answer whose status says success, but which is not what was asked for.
// Taking one for an empty list would make hookmend believe that it had read a log to its end.
var errBadAnswer = errors.New("GitHub's answer cannot be used")

func badAnswer(reason string) error { return fmt.Errorf("%w (%s)", errBadAnswer, reason) }

// require returns a bad answer unless something that GitHub always sends is there.
func require(isThere bool, otherwise string) error {
	if isThere {
		return nil
	}
	return badAnswer(otherwise)
}

// query is one GET request.
type query struct {
	path       string
	etag       string // optional; the answer may then be "unchanged"
	permission string // what to suggest if GitHub refuses
	paging     paging
}

// paging is how a list names its next page.
type paging int

const (
	byNumber paging = iota
	byCursor
	byNumberOrAfter
)

// answer is the part of a response that is not its body.
type answer struct {
	unchanged bool
	etag      string
	cursor    string
	nextPage  int
	after     string
}

// body is the JSON of an answer. validate fails if something that GitHub always sends is missing.
type body interface{ validate() error }

// rows is a JSON array.
type rows[T body] []T

func (r rows[T]) validate() error {
	if r == nil {
		return badAnswer("it has no list")
	}
	for _, row := range r {
		if err := row.validate(); err != nil {
			return err
		}
	}
	return nil
}

// read makes a query, and repeats it while the answer is bad. With an error or "unchanged", the result is empty.
func read[T body](ctx context.Context, c *Client, q query) (result T, got answer, err error) {
	err = retryBadAnswers(ctx, func() error {
		var fresh T
		latest, err := fetch(ctx, c, q, &fresh)
		if err == nil && !latest.unchanged {
			err = fresh.validate()
		}
		if err == nil {
			result, got = fresh, latest
		}
		return err
	})
	return result, got, err
}

func retryBadAnswers(ctx context.Context, try func() error) error {
	for waits := retryWaits; ; waits = waits[1:] {
		err := try()
		if !errors.Is(err, errBadAnswer) {
			return err
		}
		if len(waits) == 0 {
			// Not wrapped, so that a read which needed a token does not repeat the token's tries.
			return errors.New(err.Error() + ": check any proxy, and --api-url, which ends in /api/v3 on Enterprise Server")
		}
		if err := pause.For(ctx, waits[0]); err != nil {
			return err
		}
	}
}

// fetch makes a query and decodes the body into result, unless the ETag still matches. It does not ask again after a bad answer.
func fetch[T any](ctx context.Context, c *Client, q query, result *T) (answer, error) {
	req, err := c.rest.NewRequest(http.MethodGet, q.path, nil)
	if err != nil {
		return answer{}, err
	}
	if q.etag != "" {
		req.Header.Set("If-None-Match", q.etag)
	}
	// go-github's own decoding would accept an empty body.
	var content bytes.Buffer
	resp, err := c.rest.Do(ctx, req, &content)
	switch {
	case resp != nil && resp.StatusCode == http.StatusNotModified && q.etag != "":
		return answer{unchanged: true, etag: q.etag}, nil
	case resp != nil && (resp.StatusCode == http.StatusNotModified || resp.StatusCode == http.StatusAccepted):
		return answer{}, badAnswer("it is a " + http.StatusText(resp.StatusCode) + " with no content")
	case err != nil:
		return answer{}, c.explain(err, q.permission)
	case !q.paging.canFollow(resp):
		return answer{}, badAnswer("its link to the next page cannot be followed")
	}
	return answer{etag: resp.Header.Get("ETag"), cursor: resp.Cursor, nextPage: resp.NextPage, after: resp.After}, decode(content.Bytes(), result)
}

// canFollow reports whether the next page, if the answer links to one, is named in this way.
func (p paging) canFollow(resp *github.Response) bool {
	if !strings.Contains(strings.Join(resp.Header.Values("Link"), ","), `rel="next"`) {
		return true
	}
	switch p {
	case byCursor:
		return resp.Cursor != ""
	case byNumberOrAfter:
		return resp.NextPage != 0 || resp.After != ""
	}
	return resp.NextPage != 0
}

func decode[T any](content []byte, result *T) error {
	content = bytes.TrimSpace(content)
	if len(content) == 0 || string(content) == "null" {
		return badAnswer("it is empty")
	}
	err := json.Unmarshal(content, result)
	if _, garbled := errors.AsType[*json.SyntaxError](err); garbled {
		return badAnswer("it is not JSON")
	}
	if err != nil {
		return badAnswer("its JSON has the wrong shape")
	}
	return nil
}

// Document is the answer to Get. When Unchanged, the ETag that was sent still holds and nothing else is set.
type Document struct {
	// JSON is as GitHub sent it, so the caller must check its shape and clean its text.
	JSON      json.RawMessage
	ETag      string
	Unchanged bool
	// Next is the query parameters that ask for the next page, such as "page=2". It is empty on the last.
	Next string
}

// Get reads a path below the API's URL, such as "repos/acme/api/pulls/42". etag is optional.
func (c *Client) Get(ctx context.Context, path, etag string) (Document, error) {
	var body json.RawMessage
	got, err := fetch(ctx, c, query{path: path, etag: etag, paging: byNumberOrAfter}, &body)
	next := url.Values{}
	if got.nextPage != 0 {
		next.Set("page", strconv.Itoa(got.nextPage))
	}
	if got.after != "" {
		next.Set("after", got.after)
	}
	return Document{JSON: body, ETag: got.etag, Unchanged: got.unchanged, Next: next.Encode()}, err
}
