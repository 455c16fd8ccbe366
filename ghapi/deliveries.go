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

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/text"
)

// Attempt is one row of a hook's log.
type Attempt struct {
	ID           int64     `json:"id"`
	GUID         string    `json:"guid"` // lower case
	At           time.Time `json:"delivered_at"`
	Redelivery   bool      `json:"redelivery"`
	Code         int       `json:"status_code"`
	Status       string    `json:"status"`
	Event        string    `json:"event"`
	Action       string    `json:"action"`
	RepositoryID int64     `json:"repository_id"`
	// InstallationID is set in the log of an App's hook.
	InstallationID int64 `json:"installation_id"`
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

// maxEmptyPages is how many empty pages in a row are followed before the log is called endless.
const maxEmptyPages = 10

// Attempts reads one page of a hook's log: the first, or the one at a cursor.
// It passes over empty pages, so a page with no attempts is the end of the log.
func (c *Client) Attempts(ctx context.Context, hook Hook, cursor, etag string) (Page, error) {
	for skipped := range maxEmptyPages {
		page, err := c.logPage(ctx, hook, cursor, etag)
		if err != nil {
			return Page{}, text.PrefixError("read the log", err)
		}
		if skipped > 0 {
			page.ETag = "" // it belongs to another page than the one that was asked for
		}
		if len(page.Attempts) > 0 || page.Next == "" {
			return page, nil
		}
		cursor, etag = page.Next, ""
	}
	return Page{}, fmt.Errorf("read the log: GitHub sent %d empty pages in a row; the next pass tries again", maxEmptyPages)
}

func (c *Client) logPage(ctx context.Context, hook Hook, cursor, etag string) (Page, error) {
	q := query{path: hook.Path() + "/deliveries?per_page=100", etag: etag, permission: hook.Owner.Permission(false), paging: byCursor}
	if cursor != "" {
		q.path += "&cursor=" + url.QueryEscape(cursor)
	}
	found, got, err := read[rows[Attempt]](ctx, c, q)
	refused, isRefusal := errors.AsType[*Error](err)
	if isRefusal && cursor != "" && (refused.Status == http.StatusUnprocessableEntity || refused.Status == http.StatusBadRequest) {
		return Page{}, ErrBadCursor
	}
	page := Page{Next: got.cursor, ETag: got.etag, Unchanged: got.unchanged}
	for _, row := range found {
		row.GUID = strings.ToLower(text.Clean(row.GUID))
		row.Status = text.RedactAnswer(row.Status)
		row.Event = text.Clean(row.Event)
		row.Action = text.Clean(row.Action)
		page.Attempts = append(page.Attempts, row)
	}
	return page, err
}

// AwaitTurn waits until Redeliver would send at once, so that a caller can decide at the last moment.
// With afterACall it returns in time for one other call first, so that this does not slow the redeliveries.
func (c *Client) AwaitTurn(ctx context.Context, afterACall bool) error {
	return c.transport.pacer.await(ctx, need{points: postPoints, redelivery: true, afterACall: afterACall}, func(time.Time) {})
}

// AwaitSpareTurn waits until a call that can wait would hold up no redelivery.
func (c *Client) AwaitSpareTurn(ctx context.Context) error {
	return c.transport.pacer.await(ctx, spareTurn, func(time.Time) {})
}

// AwaitWatchedTurn is AwaitSpareTurn for a time when nothing is being redelivered, but a look may start that at any moment.
func (c *Client) AwaitWatchedTurn(ctx context.Context) error {
	return c.transport.pacer.await(ctx, watchedTurn, func(time.Time) {})
}

// Redeliver asks GitHub, once, to send an attempt's delivery again. The error wraps ErrNotSent
// if nothing happened, and is an *Error below 500 if GitHub refused. After any other, it may have been sent.
// again is set when a short rate limit got in the way: AwaitTurn waits that out.
func (c *Client) Redeliver(ctx context.Context, hook Hook, attemptID int64) (again bool, err error) {
	req, err := c.rest.NewRequest(http.MethodPost, fmt.Sprintf("%s/deliveries/%d/attempts", hook.Path(), attemptID), nil)
	if err != nil {
		return false, notSentError{err}
	}
	// Not through go-github's Do, which would replace "not sent" with the context's error.
	resp, err := c.rest.Client().Do(req.WithContext(withoutRetries(ctx)))
	if err != nil {
		return errors.Is(err, errLimited), text.WithoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return false, nil
	}
	return false, c.explain(github.CheckResponse(resp), hook.Owner.Permission(true))
}

// MaxSmallAnswer is the most that SmallPayload reads. Nearly every webhook is far smaller.
const MaxSmallAnswer = 1 << 20

// ErrLargePayload is SmallPayload's error for a payload that it will not read.
var ErrLargePayload = errors.New("the payload is large")

// Payload is what GitHub sent in an attempt. The JSON has the same values, but not the bytes that were signed.
type Payload struct {
	Headers http.Header
	JSON    []byte
	// Response is the start of the body that the receiver answered with: one line, redacted.
	Response string
}

// Payload fetches an attempt's headers and payload. It makes one call: the detail route can fail for good.
func (c *Client) Payload(ctx context.Context, hook Hook, attemptID int64) (Payload, error) {
	var detail detailJSON
	_, err := fetch(withoutRetries(ctx), c, query{path: fmt.Sprintf("%s/deliveries/%d", hook.Path(), attemptID)}, &detail)
	if err != nil {
		return Payload{}, text.PrefixError("fetch the payload", err)
	}
	if detail.Request.Payload == nil {
		return Payload{}, errors.New("fetch the payload: GitHub has none")
	}
	headers := http.Header{}
	for name, value := range detail.Request.Headers {
		headers.Set(name, value)
	}
	return Payload{Headers: headers, JSON: *detail.Request.Payload, Response: detail.responseExcerpt(headers)}, nil
}

// SmallPayload is Payload for callers that fetch many at once. It gives up with ErrLargePayload
// after about a megabyte, since GitHub does not tell a payload's size beforehand.
func (c *Client) SmallPayload(ctx context.Context, hook Hook, attemptID int64) (Payload, error) {
	return c.Payload(context.WithValue(ctx, smallAnswerKey{}, true), hook, attemptID)
}

type smallAnswerKey struct{}

// wantsSmallAnswer reports whether a request is SmallPayload's.
func wantsSmallAnswer(req *http.Request) bool { return req.Context().Value(smallAnswerKey{}) != nil }

type detailJSON struct {
	Request struct {
		Headers map[string]string `json:"headers"`
		Payload *compactJSON      `json:"payload"`
	} `json:"request"`
	// URL is the receiver's, with any secrets that it holds.
	URL      string `json:"url"`
	Response struct {
		Payload json.RawMessage `json:"payload"`
	} `json:"response"`
}

// responseExcerpt leaves out the secrets of the request, since error pages often quote them.
func (d detailJSON) responseExcerpt(request http.Header) string {
	var body string
	if err := json.Unmarshal(d.Response.Payload, &body); err != nil {
		body = string(d.Response.Payload) // it is documented as a string, but any other value must not cost us the payload
	}
	_, credential, _ := strings.Cut(request.Get("Authorization"), " ")
	secrets := []string{credential}
	for _, name := range []string{"X-Hub-Signature", "X-Hub-Signature-256"} {
		_, digest, _ := strings.Cut(request.Get(name), "=")
		secrets = append(secrets, digest)
	}
	receiver, err := url.Parse(d.URL)
	if err != nil {
		return "" // its secrets cannot be told apart
	}
	return httpsend.Excerpt([]byte(body), receiver, secrets)
}

// compactJSON is any JSON value, without its white space. It takes one copy less than compacting a json.RawMessage.
type compactJSON []byte

func (c *compactJSON) UnmarshalJSON(value []byte) error {
	var compact bytes.Buffer
	err := json.Compact(&compact, value)
	*c = compact.Bytes()
	return err
}
