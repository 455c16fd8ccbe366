package reconciler

import (
	"context"
	"errors"
	"sync"

	"github.com/hookmend/hookmend/ghapi"
)

// stop records why a run ended early. Running out of time or quota is expected, and is not reported as a failure.
type stop struct {
	ctx context.Context // the run's

	mu     sync.Mutex
	reason error
}

// explains reports whether err only means that the run's time or a quota has run out. If so, it keeps err as the reason.
func (s *stop) explains(err error) bool {
	_, limited := errors.AsType[*ghapi.LimitError](err)
	ended := s.ctx.Err() != nil && errors.Is(err, s.ctx.Err())
	if !limited && !ended {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reason == nil || limited {
		s.reason = err
	}
	return true
}

// unexplained returns the part of err that is a real failure. A failure that is joined to an interrupt is still one.
func (s *stop) unexplained(err error) error {
	if !s.explains(err) {
		return err
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined {
		return nil
	}
	var failures []error
	for _, part := range joined.Unwrap() {
		isMarker := part == ghapi.ErrNotSent || part == errStore //nolint:errorlint // the marker itself, not an error that has it
		if !isMarker {
			failures = append(failures, s.unexplained(part))
		}
	}
	return errors.Join(failures...)
}
