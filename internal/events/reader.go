package events

import (
	"cmp"
	"context"
	"errors"
	"sort"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/ledger"
)

const waitAfterError = 2 * time.Second

// ErrCursor means that a cursor is past the newest event. Following it would skip events in silence.
var ErrCursor = errors.New("the cursor is past the newest event, so it is from another ledger or from before a restore: start again with --since")

// errNothingToFollow ends a stream that would stay silent for ever, even once serve has migrated the ledger and receives events.
var errNothingToFollow = errors.New("no event can reach the copy of a ledger of an earlier format: run hookmend migrate, and then this again")

// Reader is the Source that reads a ledger directly.
type Reader struct {
	Ledger *ledger.Ledger
	Grant  ledger.Token
	// Failed, if set, is told of each ledger error while a stream is followed, and the stream goes on.
	// If it is nil, such an error ends the stream.
	Failed func(error)
	// Follower, if set, lets many streams share one poll of the ledger.
	Follower *Follower
	// AroundLargeLoad, if set, is called in place of a load of large bodies, and must call load once.
	// While load runs it holds memory that other readers need, so its visits must not wait for a client.
	AroundLargeLoad func(ctx context.Context, size int64, load func() error) error
}

// Latest implements Source. It looks only at visible events.
func (r Reader) Latest(ctx context.Context) (int64, error) {
	if r.Grant.Owner {
		return r.Ledger.LastEventID(ctx)
	}
	names, err := r.Ledger.GrantedRepositories(ctx, r.Grant)
	if err != nil {
		return 0, err
	}
	return r.Ledger.LastEventIDOf(ctx, names)
}

// Stream implements Source.
func (r Reader) Stream(ctx context.Context, filter Filter, after int64, follow bool, visit func(Event) error) error {
	_, err := r.StreamWithCursor(ctx, filter, after, follow, visit)
	return err
}

// StreamWithCursor is Stream, and also returns how far it came. Every match up to that cursor has been visited, even after an error.
func (r Reader) StreamWithCursor(ctx context.Context, filter Filter, after int64, follow bool, visit func(Event) error) (int64, error) {
	if err := r.Check(ctx, after); err != nil {
		return after, err
	}
	out := &stream{reader: r, filter: filter, after: after, follow: follow, visit: visit}
	s := &scan{reader: r, filter: filter, repositories: filter.repositories(), cursor: after, needsPayload: filter.MayMatch, visit: out.show}
	follower := cmp.Or(r.Follower, NewFollower(r.Ledger))
	err := s.readToNewest(ctx)
	if _, hasTimeout := ctx.Deadline(); follow && !hasTimeout && r.Ledger.IsTemporaryCopy() {
		return s.cursor, cmp.Or(err, errNothingToFollow)
	}
	for follow && out.visitErr == nil && ctx.Err() == nil {
		if err != nil {
			if r.Failed == nil {
				break
			}
			r.Failed(err)
			_ = pause.For(ctx, waitAfterError) // If ctx ends, readNext says so.
		}
		err = s.readNext(ctx, follower)
	}
	if follow && err == nil {
		err = ctx.Err()
	}
	return s.cursor, err
}

// stream gives the matching events of each load to a caller.
type stream struct {
	reader   Reader
	filter   Filter
	after    int64 // the cursor at which it began
	follow   bool
	visit    func(Event) error
	visitErr error
}

// show asks the ledger all that it needs before the first visit, so that going on after an error repeats nothing.
//
// A followed stream leaves out the later of two twins only if it has shown the earlier one itself.
// Any other reader may never have seen the earlier one, so it gets the later one, with the earlier one's GUID.
func (s *stream) show(ctx context.Context, load []ledger.Event) error {
	twins, err := s.reader.Ledger.EarlierTwins(ctx, load)
	if err != nil {
		return err
	}
	isRepeat := map[int64]bool{}
	for laterID, twin := range twins {
		if !s.follow || twin.ID <= s.after {
			continue
		}
		earlier, err := s.reader.Ledger.WholeEvents(ctx, []int64{twin.ID})
		if err != nil {
			return err
		}
		// A rebuilt payload can differ from its original in a field that the filter reads.
		isRepeat[laterID] = len(earlier) > 0 && s.reader.Grant.Covers(earlier[0].Repository) && s.filter.Matches(earlier[0])
	}
	for _, e := range load {
		payload := e.Payload()
		if isRepeat[e.ID] || !s.filter.matchesPayload(e.Event, payload) {
			continue
		}
		s.visitErr = s.visit(newEvent(e, payload, twins[e.ID]))
		if s.visitErr != nil {
			return s.visitErr
		}
	}
	return nil
}

// Check returns ErrCursor for a cursor that this ledger never gave out.
func (r Reader) Check(ctx context.Context, cursor int64) error {
	last, err := r.Ledger.LastEventID(ctx)
	if err == nil && cursor > last {
		return ErrCursor
	}
	return err
}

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
