package ghapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/hookmend/hookmend/internal/base/text"
)

var (
	// ErrNotSent marks the error of a request that GitHub certainly did not carry out, and did not refuse on its merits.
	ErrNotSent = errors.New("not sent")
	// ErrBadCursor means that GitHub no longer takes a cursor, so the scan must start over.
	ErrBadCursor = errors.New("GitHub refused the cursor")
)

type notSentError struct{ error }

func (e notSentError) Unwrap() []error { return []error{e.error, ErrNotSent} }

// Error is an answer from GitHub that is neither success nor a rate limit.
type Error struct {
	Status  int
	Message string // GitHub's
	Cure    string
}

func (e *Error) Error() string {
	if e.Cure == "" {
		return fmt.Sprintf("%d %s", e.Status, e.Message)
	}
	return fmt.Sprintf("%d %s: %s", e.Status, e.Message, e.Cure)
}

// LimitError means that a credential may not be used again until a time too far off to wait for.
type LimitError struct {
	Until   time.Time
	Reserve bool // we stopped at the reserve; GitHub would have gone on
}

func (e *LimitError) Error() string {
	cause := "GitHub's rate limit was reached"
	if e.Reserve {
		cause = "the quota is down to --reserve"
	}
	return fmt.Sprintf("%s; it lifts at %s", cause, e.Until.UTC().Format("2006-01-02 15:04:05 UTC"))
}

// errorBody is how GitHub describes an error.
type errorBody struct {
	Message       string `json:"message"`
	Documentation string `json:"documentation_url"`
}

func parseErrorBody(body []byte) (parsed errorBody) {
	_ = json.Unmarshal(body, &parsed) // a proxy's error page has no message
	return parsed
}

func newError(status int, message, cure string) *Error {
	if message == "" {
		message = http.StatusText(status)
	}
	return &Error{Status: status, Message: text.Redact(message), Cure: cure}
}

// explain turns go-github's errors into ours.
func (c *Client) explain(err error, permission string) error {
	refused, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return text.WithoutURL(err)
	}
	cure := ""
	switch status := refused.Response.StatusCode; {
	case status == http.StatusForbidden, status == http.StatusNotFound:
		cure = permission
	case status == http.StatusGone:
		cure = "GitHub has retired the API version that this release uses; upgrade hookmend"
	case status >= http.StatusInternalServerError:
		cure = "GitHub is failing; the next pass tries again"
	}
	return newError(refused.Response.StatusCode, refused.Message, cure)
}
