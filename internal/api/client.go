package api

import (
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
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/internal/text"
)

// Client is the events.Source of a server.
type Client struct {
	Server *url.URL
	Token  string
	// Failed is told of each break that a follower will outlast.
	Failed func(error)
	// Patient makes a follower wait even for a server that has not answered yet.
	Patient bool
}

// refusedError is an answer that asking again will not change.
type refusedError struct{ error }

func (c Client) get(ctx context.Context, route string, values url.Values, read func(io.Reader) error) error {
	target := *c.Server
	target.Path, target.RawQuery = strings.TrimSuffix(strings.TrimRight(target.Path, "/"), "/api")+Prefix+route, values.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.Token)
	resp, err := relay.Sender{}.Do(req)
	if err != nil {
		return fmt.Errorf("no answer from %s: %w; check --server", target.Host, text.WithoutURL(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return read(resp.Body)
	}
	said := problem{"--server must be the address that serve listens on"}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 4096)).Decode(&said) // a proxy's page says nothing
	if err = fmt.Errorf("%s answered %d: %s", target.Host, resp.StatusCode, text.Clean(said.Error)); resp.StatusCode < http.StatusInternalServerError &&
		resp.StatusCode != http.StatusRequestTimeout && resp.StatusCode != http.StatusTooManyRequests {
		return refusedError{err}
	}
	return err
}

// Latest implements events.Source.
func (c Client) Latest(ctx context.Context) (int64, error) {
	for {
		var at position
		err := c.get(ctx, "cursor", nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&at) })
		if _, refused := errors.AsType[refusedError](err); err == nil || refused || !c.Patient || pause.For(ctx, time.Second) != nil {
			return at.Cursor, err
		}
		c.Failed(err)
	}
}

// Stats implements events.Source.
func (c Client) Stats(ctx context.Context, filter events.Filter, by events.Grouping) (stats events.Stats, err error) {
	values := encode(filter)
	values.Set("by", string(by))
	err = c.get(ctx, "stats", values, func(body io.Reader) error { return json.NewDecoder(body).Decode(&stats) })
	return stats, err
}

// Stream implements events.Source. Once a follower has been answered, it reconnects from its last event.
func (c Client) Stream(ctx context.Context, filter events.Filter, after int64, follow bool, visit func(events.Event) error) error {
	var (
		answered = c.Patient
		visitErr error
	)
	for values := encode(filter); ; {
		values.Set("cursor", strconv.FormatInt(after, 10))
		values.Set("follow", strconv.FormatBool(follow))
		call, hangUp := context.WithCancel(ctx)
		err := c.get(call, "events", values, func(body io.Reader) error {
			answered = true
			return readStream(watched{body, hangUp}, func(e events.Event) error {
				after, visitErr = e.Cursor, visit(e)
				return visitErr
			})
		})
		hangUp()
		if _, refused := errors.AsType[refusedError](err); !follow || !answered || refused || visitErr != nil || ctx.Err() != nil {
			return err
		} else if err != nil {
			c.Failed(err)
		}
		if err := pause.For(ctx, time.Second); err != nil {
			return err
		}
	}
}

func readStream(body io.Reader, visit func(events.Event) error) error {
	for decoder := json.NewDecoder(body); ; {
		var e events.Event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the server's stream broke off: %w", err)
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}

// watched hangs up on a stream that has missed three keep-alives.
type watched struct {
	io.Reader
	hangUp func()
}

func (w watched) Read(p []byte) (int, error) {
	defer time.AfterFunc(3*keepAlive, w.hangUp).Stop()
	return w.Reader.Read(p)
}
