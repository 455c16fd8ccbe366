// Package events reads what the inbox has stored: as a stream that can be
// followed and resumed, and as counts. A Reader sees only what its grant allows.
package events

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// DeepestPayload is the most levels that a shown payload has. GitHub's own fields take about ten.
// Parsers have limits, some as low as 128, and one event beyond them would stop a reader at its cursor for good.
const DeepestPayload = 120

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
	// PayloadOmitted is set if Payload is null because it is nested deeper than DeepestPayload.
	PayloadOmitted bool `json:"payload_omitted,omitempty"`
	// Rebuilt is set if the event came with the header that marks one which hookmend assembled from GitHub's API.
	Rebuilt bool `json:"rebuilt,omitempty"`
	// TwinOf is the GUID of an earlier event that announced the same thing. One of the two is rebuilt.
	TwinOf string `json:"twin_of,omitempty"`
}

// Source is where events are read: a ledger, or a server in front of one.
type Source interface {
	// Latest is the cursor after the newest event.
	Latest(ctx context.Context) (int64, error)
	// Stream calls visit with each matching event after a cursor, oldest first. With follow it goes on until ctx ends.
	Stream(ctx context.Context, filter Filter, after int64, follow bool, visit func(Event) error) error
	// Stats counts the events in groups, and how many of them the filter matches.
	Stats(ctx context.Context, filter Filter, by Grouping) (Stats, error)
}

func newEvent(e ledger.Event, payload []byte, earlier ledger.Twin) Event {
	event := Event{
		Cursor:     e.ID,
		GUID:       e.GUID,
		HookID:     e.HookID,
		Event:      e.Event,
		Action:     e.Action,
		Repository: e.Repository,
		Sender:     e.Sender,
		Size:       e.Size,
		ReceivedAt: e.ReceivedAt,
		Rebuilt:    e.IsRebuilt(),
		TwinOf:     earlier.GUID,
	}
	if text.IsNestedDeeperThan(DeepestPayload, payload) {
		event.PayloadOmitted = true
		return event
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, payload)
	if err == nil {
		// The encoder copies a RawMessage as it is, and strict parsers refuse JSON that is not UTF-8.
		event.Payload = bytes.ToValidUTF8(compact.Bytes(), []byte("\uFFFD"))
	}
	return event
}

// ErrLimitReached is what a visit returns to end a stream that has had all the events it wants.
var ErrLimitReached = errors.New("the limit was reached")

// StreamAtMost is Source.Stream, but ends well after limit events. A limit of zero is none.
func StreamAtMost(ctx context.Context, source Source, limit int64, filter Filter, after int64, follow bool, visit func(Event) error) error {
	var visited int64
	err := source.Stream(ctx, filter, after, follow, func(e Event) error {
		if err := visit(e); err != nil {
			return err
		}
		visited++
		if visited == limit {
			return ErrLimitReached
		}
		return nil
	})
	if errors.Is(err, ErrLimitReached) {
		return nil
	}
	return err
}
