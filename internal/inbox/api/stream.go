package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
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

// wait answers with the first event that matches. At the timeout it answers 204, with the cursor up to which it has looked.
// With a timeout of zero, it looks once and does not wait.
func (s server) wait(ctx context.Context, w http.ResponseWriter, r request) error {
	if !r.hasCursor && r.filter.Since == 0 {
		newest, err := s.ledger.LastEventID(ctx)
		if err != nil {
			return err
		}
		r.after = newest
	}
	w.Header().Set("Content-Type", "application/json")
	out := newOutput(w, &r)
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, time.Minute))
	defer cancel()
	follow := r.timeout > 0
	reached, err := r.reader.StreamWithCursor(waiting, r.filter, r.after, follow, func(e events.Event) error {
		if err := s.checkSameGrant(waiting, r); err != nil {
			return err
		}
		if err := out.sendEvent(e); err != nil {
			return err
		}
		return events.ErrLimitReached
	})
	switch {
	case errors.Is(err, events.ErrLimitReached):
		return nil
	case out.started:
		panic(http.ErrAbortHandler)
	case err != nil && waiting.Err() == nil && !errors.Is(err, errGrantChanged):
		return err
	}
	return s.answerNoEvent(ctx, w, r, reached)
}

func (s server) answerNoEvent(ctx context.Context, w http.ResponseWriter, r request, reached int64) error {
	if r.token.HasExpired(ledger.Now()) {
		return expiredRefusal(r.token)
	}
	err := s.checkSameGrant(ctx, r)
	if _, isRefusal := errors.AsType[refusal](err); isRefusal {
		return err
	}
	if err != nil {
		// The token may have gained a repository, whose events this request passed over.
		reached = r.after
	}
	w.Header().Del("Content-Type")
	w.Header().Set("X-Cursor", strconv.FormatInt(reached, 10))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// writeTimeout drops a client that has stopped reading.
const writeTimeout = time.Minute

// output is a response with one JSON object on each line. Events and keep-alives are written from different goroutines.
type output struct {
	mu sync.Mutex
	w  http.ResponseWriter
	// started is true once the status has been sent.
	started bool

	// spool, while it is set, takes events in place of the client. Only the goroutine that sends events uses it.
	spool       *os.File
	spoolBudget *semaphore.Weighted
}

// newOutput also has the request's reader send large events by way of a file.
func newOutput(w http.ResponseWriter, r *request) *output {
	out := &output{w: w, spoolBudget: r.slots.spool}
	r.reader.AroundLargeLoad = out.sendThroughFile
	return out
}

// clientWriter gives each write its own deadline, so a client that is slow but still reading is not dropped.
type clientWriter struct{ w http.ResponseWriter }

func (c clientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // Only a fake connection has no deadlines.
	return c.w.Write(p)
}

func (o *output) send(write func(io.Writer) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.started = true
	if err := write(clientWriter{w: o.w}); err != nil {
		return err
	}
	return http.NewResponseController(o.w).Flush()
}

func (o *output) sendText(text string) error {
	return o.send(func(w io.Writer) error {
		_, err := w.Write([]byte(text))
		return err
	})
}

func (o *output) sendEvent(e events.Event) error {
	if o.spool != nil {
		return json.NewEncoder(o.spool).Encode(e)
	}
	return o.send(func(w io.Writer) error { return json.NewEncoder(w).Encode(e) })
}

// sendThroughFile lets load write its events to a temporary file, and sends them once load has given its memory back.
// A client that stalls in a large event then holds only some of its own token's room on disk.
func (o *output) sendThroughFile(ctx context.Context, size int64, load func() error) error {
	share := min(size, spoolBudget)
	if err := o.spoolBudget.Acquire(ctx, share); err != nil {
		return err
	}
	defer o.spoolBudget.Release(share)
	file, err := os.CreateTemp("", "hookmend-event-")
	if err != nil {
		return err
	}
	// Removing it now leaves nothing behind after a crash. Windows removes a file only once it is closed.
	_ = os.Remove(file.Name())
	defer os.Remove(file.Name())
	defer file.Close()

	o.spool = file
	loadErr := load()
	o.spool = nil
	if loadErr != nil && !errors.Is(loadErr, events.ErrLimitReached) {
		return loadErr
	}
	if err := o.sendFile(file); err != nil {
		return err
	}
	return loadErr
}

func (o *output) sendFile(file *os.File) error {
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil || size == 0 {
		return err
	}
	return o.send(func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(file, 0, size))
		return err
	})
}
