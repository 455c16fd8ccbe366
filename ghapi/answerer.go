package ghapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	answers "github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/text"
)

// Answerer is who answered an attempt.
type Answerer struct {
	URL     string // in the form of Hook.URL
	InboxID int64  // zero unless it was an inbox of hookmend's
}

// Answerer reads an attempt's detail. It makes one call: the detail route can fail for good.
func (c *Client) Answerer(ctx context.Context, hook Hook, attemptID int64) (Answerer, error) {
	var detail struct {
		URL      string `json:"url"`
		Response struct {
			Headers map[string]string `json:"headers"`
			Payload json.RawMessage   `json:"payload"`
		} `json:"response"`
	}
	_, err := fetch(withoutRetries(ctx), c, query{path: fmt.Sprintf("%s/deliveries/%d", hook.Path(), attemptID)}, &detail)
	if err != nil {
		return Answerer{}, text.PrefixError("read who answered a delivery", err)
	}
	header := http.Header{}
	for name, value := range detail.Response.Headers {
		header.Set(name, value)
	}
	var body string
	_ = json.Unmarshal(detail.Response.Payload, &body) // an inbox's answer is a string
	return Answerer{URL: text.DigestURL(detail.URL), InboxID: answers.InboxOf(header, body)}, nil
}
