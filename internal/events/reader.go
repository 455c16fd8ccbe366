package events

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/base/pause"
	"github.com/hookmend/hookmend/internal/base/sqldb"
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
	db := sqldb.Of(r.Ledger)
	names, err := grantedNames(ctx, db, r.Grant)
	if err != nil {
		return 0, err
	}
	return lastEventIDOf(ctx, db, names)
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
	var visitErr error
	pairs := &streamTwins{reader: r, filter: filter, after: after, follow: follow}
	s := &scan{
		reader:       r,
		filter:       filter,
		repositories: filter.repositories(),
		cursor:       after,
		needsPayload: filter.MayMatch,
		beforeVisits: pairs.load,
		visit: func(e ledger.Event, payload []byte) error {
			if filter.matchesPayload(e.Event, payload) && !pairs.isRepeat[e.ID] {
				event := newEvent(e, payload)
				event.TwinOf = pairs.earlier[e.ID].GUID
				visitErr = visit(event)
			}
			return visitErr
		},
	}
	follower := r.Follower
	if follower == nil {
		follower = NewFollower(r.Ledger)
	}
	err := s.readToNewest(ctx)
	for follow && visitErr == nil && ctx.Err() == nil {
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

// Check returns ErrCursor for a cursor that this ledger never gave out.
func (r Reader) Check(ctx context.Context, cursor int64) error {
	last, err := r.Ledger.LastEventID(ctx)
	if err == nil && cursor > last {
		return ErrCursor
	}
	return err
}
