package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/typed"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/internal/wait/stored"
	"github.com/hookmend/hookmend/ledger"
)

// stateHandler serves what the inbox has on a run, a commit, a branch, a pull request or a conversation.
// The route has parameters of its own, so the shared handler is shown none of them.
func (s server) stateHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rawQuery := r.URL.RawQuery
		r = r.Clone(r.Context())
		r.URL.RawQuery = ""
		s.handler(func(ctx context.Context, w http.ResponseWriter, call request) error {
			return s.state(ctx, w, call, rawQuery)
		}).ServeHTTP(w, r)
	})
}

func (s server) state(ctx context.Context, w http.ResponseWriter, r request, rawQuery string) error {
	query, err := parseStateQuery(rawQuery)
	if err != nil {
		return refusal{status: http.StatusBadRequest, message: err.Error()}
	}
	page, err := stored.Inbox{Reader: r.reader}.State(ctx, query)
	switch {
	case errors.Is(err, stored.ErrNotGranted):
		return refusal{status: http.StatusForbidden, message: err.Error()}
	case errors.Is(err, events.ErrCursor):
		return refusal{status: http.StatusBadRequest, message: err.Error()}
	case s.closing.Err() != nil:
		return refusal{status: http.StatusServiceUnavailable, message: "the server is stopping"}
	case err != nil:
		return err
	}
	err = s.checkNotRevoked(ctx, r)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}

func parseStateQuery(raw string) (wait.Query, error) {
	var query wait.Query
	values, err := url.ParseQuery(raw)
	if err != nil {
		return query, fmt.Errorf("%w: escape each value", err)
	}
	for name, list := range values {
		if len(list) > 1 {
			return query, fmt.Errorf("%.40q: give it once", name)
		}
		if err := setStateParameter(&query, name, text.Clean(list[0])); err != nil {
			return query, fmt.Errorf("%.40q: %w", name, err)
		}
	}
	if strings.Count(query.Repository, "/") != 1 || len(query.Events()) == 0 {
		return query, errors.New("give repo as OWNER/NAME, and at least one of run, sha, branch, pr and comments")
	}
	return query, nil
}

func setStateParameter(query *wait.Query, name, value string) (err error) {
	switch name {
	case "repo":
		query.Repository = value
	case "run":
		query.Run, err = strconv.ParseInt(value, 10, 64)
	case "sha":
		query.Commit = strings.ToLower(value)
	case "branch":
		query.Branch = value
	case "pr":
		query.PullRequest, err = strconv.ParseInt(value, 10, 64)
	case "comments":
		query.Conversation, err = strconv.ParseInt(value, 10, 64)
	case "cursor":
		query.After, err = strconv.ParseInt(value, 10, 64)
	case "timeout":
		query.Wait, err = typed.Duration(value)
	case "text-after":
		query.TextAfter, err = strconv.ParseInt(value, 10, 64)
	case "text-since":
		var since time.Time
		since, err = typed.Time(value, time.Now().UTC())
		query.TextSince = ledger.At(since)
	default:
		err = errors.New("unknown parameter; there are repo, run, sha, branch, pr, comments, cursor, timeout, text-after and text-since")
	}
	return err
}

// stateValues is the reverse of parseStateQuery.
func stateValues(query wait.Query) url.Values {
	values := url.Values{"repo": {query.Repository}, "timeout": {query.Wait.String()}}
	numbers := map[string]int64{
		"run":        query.Run,
		"pr":         query.PullRequest,
		"comments":   query.Conversation,
		"cursor":     query.After,
		"text-after": query.TextAfter,
	}
	for name, number := range numbers {
		if number != 0 {
			values.Set(name, strconv.FormatInt(number, 10))
		}
	}
	if query.Commit != "" {
		values.Set("sha", query.Commit)
	}
	if query.Branch != "" {
		values.Set("branch", query.Branch)
	}
	if query.TextSince != 0 {
		values.Set("text-since", query.TextSince.UTC().Format(time.RFC3339Nano))
	}
	return values
}

// State implements wait.Inbox.
func (c Client) State(ctx context.Context, query wait.Query) (wait.Page, error) {
	var answer struct {
		wait.Page
		// Cursor is never empty in an answer of ours, which tells one from any other JSON.
		Cursor string `json:"cursor"`
	}
	err := c.get(ctx, "state", stateValues(query), func(body io.Reader) error {
		decodeErr := json.NewDecoder(body).Decode(&answer)
		cursor, parseErr := strconv.ParseInt(answer.Cursor, 10, 64)
		answer.Page.Cursor = cursor
		if cmp.Or(decodeErr, parseErr) != nil {
			return fmt.Errorf("the answer of %s was cut short or is not hookmend's; check --server", c.Server.Host)
		}
		return nil
	})
	if isRefused(err) {
		return wait.Page{}, wait.RefusedError{Cause: err}
	}
	return answer.Page, err
}
