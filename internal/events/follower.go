package events

import (
	"context"
	"sort"
	"sync"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

const (
	pollInterval = 100 * time.Millisecond
	pollTimeout  = 30 * time.Second
	// maxRecent is how many events a Follower remembers. A stream that is further behind reads the ledger.
	maxRecent = 4000
)

// Follower polls a ledger for new events on behalf of any number of streams, and only while one of them waits.
// It asks the ledger and not the inbox, so it also sees what other processes have stored.
type Follower struct {
	ledger *ledger.Ledger
	// recent is used only by the one poll that is running.
	recent recentEvents

	mu      sync.Mutex
	pending *poll
}

// recentEvents is every event whose id is above after and at most newest, without its body. Streams share it, and none changes it.
type recentEvents struct {
	after, newest int64
	events        []ledger.Event
}

func (r recentEvents) since(cursor int64) []ledger.Event {
	first := sort.Search(len(r.events), func(i int) bool { return r.events[i].ID > cursor })
	return r.events[first:]
}

// poll is one look at the ledger. Its results are set before done is closed.
type poll struct {
	done   chan struct{}
	recent recentEvents
	err    error
}

// NewFollower returns a Follower, which needs no closing.
func NewFollower(l *ledger.Ledger) *Follower { return &Follower{ledger: l} }

// next waits for the next poll. The Follower never waits for a stream, so a slow one delays no other.
func (f *Follower) next(ctx context.Context) (recentEvents, error) {
	p := f.schedulePoll()
	select {
	case <-p.done:
		return p.recent, p.err
	case <-ctx.Done():
		return recentEvents{}, ctx.Err()
	}
}

func (f *Follower) schedulePoll() *poll {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pending == nil {
		p := &poll{done: make(chan struct{})}
		f.pending = p
		time.AfterFunc(pollInterval, func() { f.runPoll(p) })
	}
	return f.pending
}

func (f *Follower) runPoll(p *poll) {
	ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
	defer cancel()
	p.err = f.readNewEvents(ctx)
	p.recent = f.recent

	f.mu.Lock()
	f.pending = nil
	f.mu.Unlock()
	close(p.done)
}

func (f *Follower) readNewEvents(ctx context.Context) error {
	newest, err := f.ledger.LastEventID(ctx)
	if err != nil || newest == f.recent.newest {
		return err
	}
	wasRestored := newest < f.recent.newest
	if wasRestored || newest-f.recent.newest > maxRecent {
		f.recent = recentEvents{after: newest, newest: newest}
		return nil
	}
	// Appending leaves alone the part of the array that streams have been given.
	events := f.recent.events
	for batch, err := range f.ledger.Events(ctx, f.recent.newest, newest) {
		if err != nil {
			return err
		}
		events = append(events, batch...)
	}
	after := f.recent.after
	if surplus := len(events) - maxRecent; surplus > 0 {
		after = events[surplus-1].ID
		events = events[surplus:]
	}
	f.recent = recentEvents{after: after, newest: newest, events: events}
	return nil
}
