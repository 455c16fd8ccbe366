package ghapi

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"
)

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
