package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/internal/events"
)

const (
	// keepAliveInterval is how often a quiet stream sends an empty line, so that proxies keep it and clients notice a dead one.
	keepAliveInterval = 15 * time.Second
	// tokenCheckInterval is how long a stream goes on without asking whether its token was revoked.
	tokenCheckInterval = 100 * time.Millisecond
)

// events breaks the connection at any error, so that a stream which was cut short never looks whole.
func (s server) events(ctx context.Context, w http.ResponseWriter, r request) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	out := newOutput(w, &r)

	ctx, cancel := context.WithCancel(ctx)
	var keepingAlive sync.WaitGroup
	keepingAlive.Go(func() {
		s.keepAlive(ctx, out, r)
		cancel()
	})
	defer func() {
		cancel()
		keepingAlive.Wait()
	}()

	err := s.sendEvents(ctx, out, r)
	if err == nil {
		return nil
	}
	if expired, hasExpired := errors.AsType[refusal](context.Cause(ctx)); hasExpired {
		// The message is a JSON string, because a client could take an object for an event.
		_ = out.send(func(w io.Writer) error { return json.NewEncoder(w).Encode(expired.message) })
	}
	panic(http.ErrAbortHandler)
}

func (s server) sendEvents(ctx context.Context, out *output, r request) error {
	tokenCheckedAt := time.Now()
	// Sending nothing sends the headers.
	if err := out.sendText(""); err != nil {
		return err
	}
	return events.StreamAtMost(ctx, r.reader, r.limit, r.filter, r.after, r.follow, func(e events.Event) error {
		if time.Since(tokenCheckedAt) > tokenCheckInterval {
			if err := s.checkSameGrant(ctx, r); err != nil {
				return err
			}
			tokenCheckedAt = time.Now()
		}
		return out.sendEvent(e)
	})
}

// keepAlive sends empty lines until ctx ends, the token changes or the client has gone.
func (s server) keepAlive(ctx context.Context, out *output, r request) {
	for {
		if err := pause.For(ctx, keepAliveInterval); err != nil {
			return
		}
		if err := s.checkSameGrant(ctx, r); err != nil {
			return
		}
		if err := out.sendText("\n"); err != nil {
			return
		}
	}
}
