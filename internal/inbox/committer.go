package inbox

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/inbox/twins"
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
	arrival twins.Arrival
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
	displaced, err := c.write(ctx, batch)
	for i, request := range batch {
		if err == nil && slices.Contains(displaced, i) {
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

// write commits the events together with their subjects, so that whoever sees an event can find its subject.
// It returns the places in the batch of the rebuilt events whose GUIDs belong to other events.
func (c *committer) write(ctx context.Context, batch []commitRequest) (displaced []int, err error) {
	arrivals := make([]twins.Arrival, len(batch))
	entries := make([]ledger.IndexEntry, len(batch))
	for i, request := range batch {
		arrival := request.arrival
		arrivals[i] = arrival
		entries[i] = ledger.IndexEntry{GUID: arrival.GUID, Facts: arrival.Facts, IndexedAt: int64(arrival.ReceivedAt)}
	}
	db := sqldb.Of(c.ledger)
	err = db.Write(ctx, func(q sqldb.Querier) error {
		// The subjects go first, because other replicas wait from the moment that the events are inserted.
		if err := ledger.PutIndexEntries(q, entries...); err != nil {
			return err
		}
		displaced, err = twins.Receive(db, q, arrivals)
		return err
	})
	if errors.Is(err, sqldb.ErrNewTable) {
		// This database user has only the previous release's tables. The subjects are filled in once it has the rest.
		plain := make([]ledger.Arrival, len(arrivals))
		for i, arrival := range arrivals {
			plain[i] = arrival.Arrival
		}
		return nil, c.ledger.Receive(ctx, plain)
	}
	return displaced, err
}

// commit returns nil once the arrival is on disk. It returns when ctx ends, even if the database hangs.
func (c *committer) commit(ctx context.Context, arrival twins.Arrival) error {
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
