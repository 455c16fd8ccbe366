package events

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/ledger"
)

const waitAfterError = 2 * time.Second

// ErrCursor means that a cursor is past the newest event. Following it would skip events in silence.
var ErrCursor = errors.New("the cursor is past the newest event, so it is from another ledger or from before a restore: start again with --since")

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
