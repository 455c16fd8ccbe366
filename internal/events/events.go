// Package events reads what the receiver has stored: as a stream that can be
// followed and resumed, and as counts. A Reader sees only what its grant allows.
package events

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/webhook"
	"github.com/hookmend/hookmend/ledger"
)

const (
	pollEvery = 100 * time.Millisecond
	// A reader loads about loadBytes of bodies at a time. For more than twice that, all readers share largePool.
	loadBytes = 256 << 10
	largePool = 32 << 20
)

var large = semaphore.NewWeighted(largePool)

// ErrCursor means that a cursor is past the newest event. Following it would skip events in silence.
var ErrCursor = errors.New("the cursor is past the newest event, so it is from another ledger or from before a restore: start again with --since")

// Event is a received event as scripts see it.
type Event struct {
	Cursor     int64           `json:"cursor,string"` // resumes after this event
	GUID       string          `json:"guid"`
	HookID     int64           `json:"hook_id,string"`
	Event      string          `json:"event"`
	Action     string          `json:"action"`
	Repository string          `json:"repository"`
	Sender     string          `json:"sender"`
	Size       int64           `json:"size"`
	ReceivedAt ledger.Time     `json:"received_at"`
	Payload    json.RawMessage `json:"payload"` // null if the body was not JSON
}

// Source is where events are read: a ledger, or a server in front of one.
type Source interface {
	// Latest is the cursor after the newest event.
	Latest(ctx context.Context) (int64, error)
	// Stream calls visit with each matching event after a cursor, oldest first. With follow it goes on until ctx ends.
	Stream(ctx context.Context, filter Filter, after int64, follow bool, visit func(Event) error) error
	Stats(ctx context.Context, filter Filter, by Grouping) (Stats, error)
}

// Reader is the Source of a ledger.
type Reader struct {
	Ledger *ledger.Ledger
	Grant  ledger.Token
	// Failed, if set, is told of a ledger error that a follower will outlast.
	Failed func(error)
}

// An event with no repository is the owner's alone.
func (r Reader) sees(e ledger.Event) bool {
	return r.Grant.Owner || among(r.Grant.Repositories, e.Repository)
}

// Latest implements Source. It goes by visible events alone, or it would count the others.
func (r Reader) Latest(ctx context.Context) (int64, error) {
	if r.Grant.Owner {
		return r.Ledger.LastEventID(ctx)
	}
	return r.Ledger.LastEventIDOf(ctx, r.Grant.Repositories)
}

// Stream implements Source.
func (r Reader) Stream(ctx context.Context, filter Filter, after int64, follow bool, visit func(Event) error) error {
	after, err := r.start(ctx, filter, after)
	if err != nil {
		return err
	}
	for {
		var visitErr error
		err := r.scan(ctx, &after, filter.admits, func(e ledger.Event, payload []byte) error {
			if filter.holds(payload) {
				visitErr = visit(present(e, payload))
			}
			return visitErr
		})
		wait := pollEvery
		if !follow || visitErr != nil || ctx.Err() != nil || err != nil && r.Failed == nil {
			return err
		} else if err != nil {
			r.Failed(err)
			wait = 2 * time.Second
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

// Check returns ErrCursor for a cursor that this ledger never gave out.
func (r Reader) Check(ctx context.Context, cursor int64) error {
	last, err := r.Ledger.LastEventID(ctx)
	if err == nil && cursor > last {
		return ErrCursor
	}
	return err
}

func (r Reader) start(ctx context.Context, filter Filter, after int64) (int64, error) {
	if err := r.Check(ctx, after); err != nil || filter.Since == 0 {
		return after, err
	}
	before, err := r.Ledger.EventIDBefore(ctx, filter.Since)
	return max(after, before), err
}

// scan shows wants every visible event up to the newest, and visit those that it wants, with their payloads.
// It moves the cursor over what it has finished, so that after an error nothing is skipped or repeated.
func (r Reader) scan(ctx context.Context, cursor *int64, wants func(ledger.Event) bool, visit func(ledger.Event, []byte) error) error {
	upTo, err := r.Ledger.LastEventID(ctx)
	if err != nil || upTo <= *cursor {
		return err
	}
	for batch, err := range r.Ledger.Events(ctx, *cursor, upTo) {
		if err != nil {
			return err
		}
		var (
			ids  []int64
			size int64
		)
		for i, e := range batch {
			if r.sees(e) && wants(e) {
				ids, size = append(ids, e.ID), size+e.Size
			}
			if size >= loadBytes || i == len(batch)-1 {
				if err := r.load(ctx, ids, size, visit); err != nil {
					return err
				}
				*cursor, ids, size = e.ID, nil, 0
			}
		}
	}
	*cursor = upTo
	return nil
}

func (r Reader) load(ctx context.Context, ids []int64, size int64, visit func(ledger.Event, []byte) error) error {
	if size > 2*loadBytes {
		if err := large.Acquire(ctx, min(size, largePool)); err != nil {
			return err
		}
		defer large.Release(min(size, largePool))
	}
	whole, err := r.Ledger.WholeEvents(ctx, ids)
	if err != nil {
		return err
	}
	for _, e := range whole {
		if err := visit(e, webhook.Payload(e.Headers, e.Body)); err != nil {
			return err
		}
	}
	return nil
}

func present(e ledger.Event, payload []byte) Event {
	event := Event{e.ID, e.GUID, e.HookID, e.Event, e.Action, e.Repository, e.Sender, e.Size, e.ReceivedAt, nil}
	var compact bytes.Buffer
	if json.Compact(&compact, payload) == nil {
		event.Payload = compact.Bytes()
	}
	return event
}
