package events

import (
	"context"
	"errors"
)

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
