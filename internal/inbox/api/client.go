package api

import (
	"bytes"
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

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/wait"
)

const (
	retryInterval    = time.Second
	maxErrorBodySize = 4096
)

// Client is the events.Source that reads from a server.
type Client struct {
	Server *url.URL
	Token  string
	// Failed is told of each error after which the client tries again.
	Failed func(error)
	// Patient makes the client try again even if the server has never answered.
	Patient bool
}

// get calls a route, and gives the body of a 200 to read.
func (c Client) get(ctx context.Context, route string, values url.Values, read func(io.Reader) error) error {
	target := *c.Server
	// People give the server's address with or without /api.
	base := strings.TrimSuffix(strings.TrimRight(target.Path, "/"), "/api")
	target.Path = base + Prefix + route
	target.RawQuery = values.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.Token)
	resp, err := httpsend.Sender{}.Do(req)
	if err != nil {
		return fmt.Errorf("no answer from %s: %w; check --server", target.Host, text.WithoutURL(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errorFromAnswer(target.Host, resp)
	}
	return read(resp.Body)
}

func errorFromAnswer(host string, resp *http.Response) error {
	// If the body is not our JSON, such as a proxy's page, this message stays.
	body := errorBody{Error: "--server must be the address that serve listens on"}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBodySize)).Decode(&body)
	status := resp.StatusCode
	err := fmt.Errorf("%s answered %d: %s", host, status, text.Clean(body.Error))
	if status == http.StatusBadRequest && body.Error != events.ErrCursor.Error() {
		// This client sends only what it has checked itself.
		err = fmt.Errorf("%w; if the server is older than this hookmend, upgrade it", err)
	}
	if status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return err
	}
	return wait.RefusedError{Cause: err}
}

// Latest implements events.Source.
func (c Client) Latest(ctx context.Context) (int64, error) {
	for {
		var latest cursorBody
		err := c.get(ctx, "cursor", nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&latest) })
		if err == nil || wait.IsRefused(err) || !c.Patient {
			return latest.Cursor, err
		}
		interrupted := pause.For(ctx, retryInterval)
		if interrupted != nil {
			return latest.Cursor, err
		}
		c.Failed(err)
	}
}

// Stats implements events.Source.
func (c Client) Stats(ctx context.Context, filter events.Filter, by events.Grouping) (events.Stats, error) {
	values := filterToQuery(filter)
	values.Set("by", string(by))
	var stats events.Stats
	err := c.get(ctx, "stats", values, func(body io.Reader) error { return json.NewDecoder(body).Decode(&stats) })
	return stats, err
}

// Stream implements events.Source. With follow, once the server has answered, it reconnects from its last event.
func (c Client) Stream(ctx context.Context, filter events.Filter, after int64, follow bool, visit func(events.Event) error) error {
	values := filterToQuery(filter)
	values.Set("follow", strconv.FormatBool(follow))
	mayReconnect := c.Patient
	var visitErr error
	for {
		values.Set("cursor", strconv.FormatInt(after, 10))
		call, hangUp := context.WithCancel(ctx)
		err := c.get(call, "events", values, func(body io.Reader) error {
			mayReconnect = true
			return readStream(idleTimeoutReader{body: body, hangUp: hangUp}, func(e events.Event) error {
				after = e.Cursor
				visitErr = visit(e)
				return visitErr
			})
		})
		hangUp()
		if !follow || !mayReconnect || wait.IsRefused(err) || visitErr != nil || ctx.Err() != nil {
			return err
		}
		if err != nil {
			c.Failed(err)
		}
		if err := pause.For(ctx, retryInterval); err != nil {
			return err
		}
	}
}

func readStream(body io.Reader, visit func(events.Event) error) error {
	decoder := json.NewDecoder(body)
	for {
		var line streamLine
		err := decoder.Decode(&line)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("the server's stream broke off: %w", err)
		}
		if line.endReason != "" {
			return wait.RefusedError{Cause: fmt.Errorf("the server ended the stream: %s", text.Clean(line.endReason))}
		}
		if err := visit(line.event); err != nil {
			return err
		}
	}
}

// streamLine is an event, or the string with which a server says why it ends the stream.
type streamLine struct {
	event     events.Event
	endReason string
}

func (l *streamLine) UnmarshalJSON(line []byte) error {
	if bytes.HasPrefix(line, []byte(`"`)) {
		return json.Unmarshal(line, &l.endReason)
	}
	return json.Unmarshal(line, &l.event)
}

// idleTimeoutReader hangs up on a stream that has missed three keep-alives.
type idleTimeoutReader struct {
	body   io.Reader
	hangUp func()
}

func (r idleTimeoutReader) Read(p []byte) (int, error) {
	timer := time.AfterFunc(3*keepAliveInterval, r.hangUp)
	defer timer.Stop()
	return r.body.Read(p)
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
	return answer.Page, err
}
