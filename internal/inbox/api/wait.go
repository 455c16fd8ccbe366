package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/ledger"
)

// wait answers with the first event that matches. At the timeout it answers 204, with the cursor up to which it has looked.
// With a timeout of zero, it looks once and does not wait.
func (s server) wait(ctx context.Context, w http.ResponseWriter, r request) error {
	if !r.hasCursor && r.filter.Since == 0 {
		newest, err := s.ledger.LastEventID(ctx)
		if err != nil {
			return err
		}
		r.after = newest
	}
	w.Header().Set("Content-Type", "application/json")
	out := newOutput(w, &r)
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, time.Minute))
	defer cancel()
	follow := r.timeout > 0
	reached, err := r.reader.StreamWithCursor(waiting, r.filter, r.after, follow, func(e events.Event) error {
		if err := s.checkSameGrant(waiting, r); err != nil {
			return err
		}
		if err := out.sendEvent(e); err != nil {
			return err
		}
		return events.ErrLimitReached
	})
	switch {
	case errors.Is(err, events.ErrLimitReached):
		return nil
	case out.started:
		panic(http.ErrAbortHandler)
	case err != nil && waiting.Err() == nil && !errors.Is(err, errGrantChanged):
		return err
	}
	return s.answerNoEvent(ctx, w, r, reached)
}

func (s server) answerNoEvent(ctx context.Context, w http.ResponseWriter, r request, reached int64) error {
	if r.token.HasExpired(ledger.Now()) {
		return expiredRefusal(r.token)
	}
	err := s.checkSameGrant(ctx, r)
	if _, isRefusal := errors.AsType[refusal](err); isRefusal {
		return err
	}
	if err != nil {
		// The token may have gained a repository, whose events this request passed over.
		reached = r.after
	}
	w.Header().Del("Content-Type")
	w.Header().Set("X-Cursor", strconv.FormatInt(reached, 10))
	w.WriteHeader(http.StatusNoContent)
	return nil
}
