package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/events"
)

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
