package ghapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/hookmend/hookmend/internal/text"
)

// Attempt is one row of a hook's log.
type Attempt struct {
	ID           int64
	GUID         string // lower case
	At           time.Time
	Redelivery   bool
	Code         int
	Status       string
	Event        string
	Action       string
	RepositoryID int64
}

// OK reports whether the receiver answered 2xx. A status that GitHub has not been seen to use is a failure.
func (a Attempt) OK() bool { return a.Code/100 == 2 && strings.EqualFold(a.Status, "OK") }

// Page is up to 100 attempts, newest first. When Unchanged, the ETag that was sent still holds and nothing else is set.
type Page struct {
	Attempts  []Attempt
	Next      string // the cursor of the next page, if there is one
	ETag      string
	Unchanged bool
}

// Attempts reads one page of a hook's log: the first, or the one at a cursor.
func (c *Client) Attempts(ctx context.Context, hook Hook, cursor, etag string) (Page, error) {
	path := hook.path() + "/deliveries?per_page=100"
	if cursor != "" {
		path += "&cursor=" + url.QueryEscape(cursor)
	}
	var rows []*github.HookDelivery
	got, err := get(ctx, c, path, etag, hook.Owner.Permission(false), &rows)
	if refused, ok := errors.AsType[*Error](err); ok && cursor != "" &&
		(refused.Status == http.StatusUnprocessableEntity || refused.Status == http.StatusBadRequest) {
		err = ErrBadCursor
	}
	page := Page{Next: got.cursor, ETag: got.etag, Unchanged: got.unchanged}
	for _, row := range rows {
		if row.GetID() == 0 || row.GetGUID() == "" || row.DeliveredAt == nil {
			return Page{}, errors.New("read the log: a row lacks its id, GUID or time: check --api-url")
		}
		page.Attempts = append(page.Attempts, Attempt{
			ID: row.GetID(), GUID: strings.ToLower(text.Clean(row.GetGUID())), At: row.GetDeliveredAt().Time,
			Redelivery: row.GetRedelivery(), Code: row.GetStatusCode(), Status: text.Redact(row.GetStatus()),
			Event: text.Clean(row.GetEvent()), Action: text.Clean(row.GetAction()), RepositoryID: row.GetRepositoryID(),
		})
	}
	return page, describe("read the log", err)
}

// AwaitTurn waits until Redeliver would send at once, so that a caller can decide at the last moment.
func (c *Client) AwaitTurn(ctx context.Context) error {
	return c.transport.pacer.await(ctx, postPoints, true, func(time.Time) {})
}

// Redeliver asks GitHub, once, to send an attempt's delivery again. The error wraps ErrNotSent
// if nothing happened, and is an *Error below 500 if GitHub refused. After any other, it may have been sent.
// again is set when a short rate limit got in the way: AwaitTurn waits that out.
func (c *Client) Redeliver(ctx context.Context, hook Hook, attemptID int64) (again bool, err error) {
	req, err := c.rest.NewRequest(http.MethodPost, fmt.Sprintf("%s/deliveries/%d/attempts", hook.path(), attemptID), nil)
	if err != nil {
		return false, notSentError{err}
	}
	// Not through go-github's Do, which would replace "not sent" with the context's error.
	resp, err := c.rest.Client().Do(req.WithContext(withRetries(ctx, 0)))
	if err != nil {
		return errors.Is(err, errLimited), text.WithoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return false, nil
	}
	return false, c.explain(github.CheckResponse(resp), hook.Owner.Permission(true))
}

// Payload is what GitHub sent in an attempt. The JSON has the same values, but not the bytes that were signed.
type Payload struct {
	Headers http.Header
	JSON    []byte
}

// Payload fetches an attempt's headers and payload. It makes one call: the detail route can fail for good.
func (c *Client) Payload(ctx context.Context, hook Hook, attemptID int64) (Payload, error) {
	var detail github.HookDelivery
	_, err := get(withRetries(ctx, 0), c, fmt.Sprintf("%s/deliveries/%d", hook.path(), attemptID), "", "", &detail)
	if err != nil {
		return Payload{}, describe("fetch the payload", err)
	} else if detail.Request == nil || detail.Request.RawPayload == nil {
		return Payload{}, errors.New("fetch the payload: GitHub has none")
	}
	headers := http.Header{}
	for name, value := range detail.Request.Headers {
		headers.Set(name, value)
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, *detail.Request.RawPayload)
	return Payload{Headers: headers, JSON: compact.Bytes()}, err
}
