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

	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/base/text"
)

// maxSmallAnswer is the most that SmallPayload reads. Nearly every webhook is far smaller.
const maxSmallAnswer = 1 << 20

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
