package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/pause"
)

const (
	// keepAlive is how often a quiet stream sends an empty line, so that proxies keep it and clients notice a dead one.
	keepAlive = 15 * time.Second
	// writeTimeout drops a client that has stopped reading.
	writeTimeout = time.Minute
	// grantLasts is how long a stream goes on without asking whether its token was revoked.
	grantLasts = 100 * time.Millisecond
)

// stream is a response of one JSON object a line.
type stream struct {
	mu sync.Mutex
	w  http.ResponseWriter
}

func (s *stream) send(write func(io.Writer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // a real connection always can
	if err := write(s.w); err != nil {
		return err
	}
	return control.Flush()
}

func emptyLine(w io.Writer) error {
	_, err := io.WriteString(w, "\n")
	return err
}

// events breaks the connection at any error, so that a stream which was cut short never looks whole.
func (s server) events(ctx context.Context, w http.ResponseWriter, r request) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	out := &stream{w: w}
	ctx, cancel := context.WithCancel(ctx)
	var pinging sync.WaitGroup
	defer func() { cancel(); pinging.Wait() }()
	pinging.Go(func() {
		for pause.For(ctx, keepAlive) == nil && s.stillGranted(ctx, r) == nil && out.send(emptyLine) == nil {
			continue
		}
		cancel()
	})
	checked, err := time.Now(), out.send(func(io.Writer) error { return nil })
	if err == nil {
		err = r.reader.Stream(ctx, r.filter, r.after, r.follow, func(e events.Event) error {
			if time.Since(checked) > grantLasts {
				if err := s.stillGranted(ctx, r); err != nil {
					return err
				}
				checked = time.Now()
			}
			return out.send(func(w io.Writer) error { return json.NewEncoder(w).Encode(e) })
		})
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}
