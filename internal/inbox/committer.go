package inbox

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hookmend/hookmend/ledger"
)

const (
	maxBatchRows  = 200
	maxBatchBytes = 4 << 20
)

// committer stores deliveries in batches. All that arrive during one transaction
// go into the next, so they share one wait for the disk.
type committer struct {
	ledger *ledger.Ledger
	config Config
	// requests is unbuffered, so that a handler which gives up leaves no body behind in memory.
	requests chan commitRequest
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

type commitRequest struct {
	arrival ledger.Arrival
	done    chan<- error
}

func startCommitter(l *ledger.Ledger, config Config) *committer {
	ctx, cancel := context.WithCancel(context.Background())
	c := &committer{ledger: l, config: config, requests: make(chan commitRequest), cancel: cancel}
	c.running.Go(func() { c.run(ctx) })
	return c
}

func (c *committer) stop() {
	c.cancel()
	c.running.Wait()
}

func (c *committer) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-c.requests:
			c.store(ctx, c.collectBatch(first))
		}
	}
}

// collectBatch adds the requests that are already waiting. It waits for no more.
func (c *committer) collectBatch(first commitRequest) []commitRequest {
	batch := []commitRequest{first}
	size := first.arrival.Size
	for len(batch) < maxBatchRows && size < maxBatchBytes {
		select {
		case next := <-c.requests:
			batch = append(batch, next)
			size += next.arrival.Size
		default:
			return batch
		}
	}
	return batch
}

func (c *committer) store(ctx context.Context, batch []commitRequest) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	arrivals := make([]ledger.Arrival, len(batch))
	for i, request := range batch {
		arrivals[i] = request.arrival
	}
	err := c.ledger.Receive(ctx, arrivals)
	taken, someAreTaken := errors.AsType[ledger.GUIDTakenError](err)
	if someAreTaken {
		err = nil
	}
	if c.config.Failures != nil {
		c.config.Failures.note(err)
	}
	for i, request := range batch {
		if slices.Contains(taken.Places, i) {
			request.done <- errGUIDTaken
		} else {
			request.done <- err
		}
	}
	if err != nil {
		c.config.Log.Error("deliveries not stored; reconcile will recover them", "count", len(batch), "error", err)
		return
	}
	if c.config.Stored != nil {
		c.config.Stored()
	}
}

// commit returns nil once the arrival is on disk. It returns when ctx ends, even if the database hangs.
func (c *committer) commit(ctx context.Context, arrival ledger.Arrival) error {
	done := make(chan error, 1)
	select {
	case c.requests <- commitRequest{arrival: arrival, done: done}:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
