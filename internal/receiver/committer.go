package receiver

import (
	"context"
	"sync"

	"github.com/hookmend/hookmend/ledger"
)

const (
	groupRows  = 200
	groupBytes = 4 << 20
)

// committer stores in one transaction all the deliveries that arrived during the last, so they share its wait for the disk.
type committer struct {
	waiting chan pending // unbuffered: a handler that gives up takes its body with it
	stop    func()
}

type pending struct {
	arrival ledger.Arrival
	done    chan<- error
}

func startCommitter(l *ledger.Ledger, config Config) *committer {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	c := &committer{waiting: make(chan pending), stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case first := <-c.waiting:
				store(ctx, l, c.gather(first), config)
			}
		}
	})
	return c
}

func (c *committer) gather(first pending) []pending {
	group := []pending{first}
	for size := first.arrival.Size; len(group) < groupRows && size < groupBytes; {
		select {
		case next := <-c.waiting:
			group, size = append(group, next), size+next.arrival.Size
		default:
			return group
		}
	}
	return group
}

func store(ctx context.Context, l *ledger.Ledger, group []pending, config Config) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arrivals := make([]ledger.Arrival, len(group))
	for i, p := range group {
		arrivals[i] = p.arrival
	}
	err := l.Receive(ctx, arrivals)
	for _, p := range group {
		p.done <- err
	}
	if err != nil {
		config.Log.Error("deliveries not stored; reconcile will recover them", "count", len(group), "error", err)
	} else if config.Stored != nil {
		config.Stored()
	}
}

// commit returns nil once the arrival is on disk. It returns when ctx ends, even if the database hangs.
func (c *committer) commit(ctx context.Context, arrival ledger.Arrival) error {
	done := make(chan error, 1)
	select {
	case c.waiting <- pending{arrival, done}:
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
