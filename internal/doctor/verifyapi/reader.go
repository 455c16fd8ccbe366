package verifyapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
)

// obstacle is an error in this package's own words, so it is safe to print.
type obstacle string

func (o obstacle) Error() string { return string(o) }

const (
	errNoCallsLeft obstacle = "the check has used up its calls"
	errWrongShape  obstacle = "the answer's JSON has the wrong shape"
)

// reader makes the reads of one check, and keeps them within MostCalls.
type reader struct {
	credentials   *ghapi.Credentials
	window, grace time.Duration

	hook   ghapi.Hook
	client *ghapi.Client // the one that may read the hook
	// pushes remembers the payloads that have been read, by the id of their row.
	pushes map[int64]push
}

func (r *reader) mayRead() error {
	if r.credentials.Calls() >= MostCalls {
		return errNoCallsLeft
	}
	return nil
}

// age goes by GitHub's clock, so that a wrong clock here changes no verdict.
func (r *reader) age(at time.Time) time.Duration { return time.Since(at) + r.client.Usage().Skew }

func (r *reader) logPage(ctx context.Context, cursor, etag string) (ghapi.Page, error) {
	if err := r.mayRead(); err != nil {
		return ghapi.Page{}, err
	}
	return r.client.Attempts(ctx, r.hook, cursor, etag)
}

// get reads a path as a T. next is the query parameters of the following page, if there is one.
func get[T any](ctx context.Context, r *reader, client *ghapi.Client, path string) (result T, next string, err error) {
	if err := r.mayRead(); err != nil {
		return result, "", err
	}
	document, err := client.Get(ctx, path, "")
	if err != nil {
		return result, "", err
	}
	if json.Unmarshal(document.JSON, &result) != nil {
		return result, "", errWrongShape
	}
	return result, document.Next, nil
}

// why describes an error by its type alone, since its text can hold a host, a name or GitHub's own message.
func why(err error) string {
	if own, isOwn := errors.AsType[obstacle](err); isOwn {
		return string(own)
	}
	if refusal, isRefusal := errors.AsType[*ghapi.Error](err); isRefusal {
		return describeStatus(refusal.Status)
	}
	limit, isLimit := errors.AsType[*ghapi.LimitError](err)
	switch {
	case isLimit && limit.Reserve:
		return "the quota is down to --reserve"
	case isLimit:
		return "GitHub's rate limit was reached"
	case errors.Is(err, context.DeadlineExceeded):
		return "the check ran out of its " + text.Span(timeLimit)
	case errors.Is(err, context.Canceled):
		return "the check was interrupted"
	}
	return "there was no answer, or none that hookmend can use; check --api-url, the network and any proxy"
}

func describeStatus(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "GitHub answered 401, so it does not take the credential"
	case http.StatusForbidden, http.StatusNotFound:
		return fmt.Sprintf("GitHub answered %d, so a name is wrong or the credential lacks a permission", status)
	}
	return fmt.Sprintf("GitHub answered %d", status)
}

// roughly writes an age to the hour or the minute, which is all that a verdict needs.
func roughly(age time.Duration) string {
	if age >= time.Hour {
		return text.Span(age.Round(time.Hour))
	}
	return text.Span(age.Round(time.Minute))
}
