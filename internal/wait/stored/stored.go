// Package stored reads from a ledger what waiting needs to know about a topic.
package stored

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

// ErrNotGranted means that the reader's token does not cover the repository.
var ErrNotGranted = errors.New("this token cannot see the repository")

// errRelevant ends a stream at the first event about the topic.
var errRelevant = errors.New("an event is about the topic")

// Inbox is the wait.Inbox that reads a ledger directly.
type Inbox struct{ Reader events.Reader }

// State implements wait.Inbox.
func (in Inbox) State(ctx context.Context, query wait.Query) (wait.Page, error) {
	if !events.Covers(in.Reader.Grant, query.Repository) {
		return wait.Page{}, wait.RefusedError{Cause: fmt.Errorf("%w %s", ErrNotGranted, query.Repository)}
	}
	newest, err := in.Reader.Ledger.LastEventID(ctx)
	if err != nil {
		return wait.Page{}, err
	}
	if max(query.After, query.TextAfter) > newest {
		return wait.Page{}, wait.RefusedError{Cause: events.ErrCursor}
	}
	page, err := in.read(ctx, query, newest)
	if err != nil || !page.IsEmpty() || query.Wait == 0 {
		return page, err
	}
	if err := in.awaitEvent(ctx, query, newest); err != nil {
		return page, err
	}
	// Reading again also finds the events right behind that one, such as the start of a re-run.
	newest, err = in.Reader.Ledger.LastEventID(ctx)
	if err != nil {
		return page, err
	}
	return in.read(ctx, query, newest)
}

// awaitEvent returns nil when an event after a cursor is about the topic, or the query's wait is over.
func (in Inbox) awaitEvent(ctx context.Context, query wait.Query, after int64) error {
	limited, cancel := context.WithTimeout(ctx, query.Wait)
	defer cancel()
	filter := events.Filter{Repositories: []string{query.Repository}, Events: query.Events()}
	err := in.Reader.Stream(limited, filter, after, true, func(e events.Event) error {
		if query.FactsOf(wait.Event{Name: e.Event, Payload: e.Payload}).IsEmpty() {
			return nil
		}
		return errRelevant
	})
	if errors.Is(err, errRelevant) || limited.Err() != nil {
		return ctx.Err()
	}
	return err
}

// read returns the facts of the events after the query's cursor, up to the newest.
func (in Inbox) read(ctx context.Context, query wait.Query, newest int64) (wait.Page, error) {
	page := wait.Page{Cursor: query.After}
	search := search{q: sqldb.Of(in.Reader.Ledger).Read(ctx), topic: query.Topic, after: query.After, upTo: newest}
	found, err := search.find()
	if err != nil {
		return page, err
	}
	if query.After == 0 {
		page.Received, err = search.receivedKinds()
		if err != nil {
			return page, err
		}
	}
	for load := range events.Loads(found, func(r row) (id, size int64) { return r.ID, r.Size }) {
		loaded, err := in.addFacts(ctx, &page, query, load.IDs)
		if err != nil {
			return page, err
		}
		for _, row := range load.Rows {
			if !slices.Contains(loaded, row.ID) {
				page.Pruned = page.Pruned || row.IsCheck
				page.PrunedAttempt = max(page.PrunedAttempt, row.Attempt)
			}
		}
	}
	page.Checks = wait.LatestChecks(page.Checks)
	return page, nil
}

// addFacts loads some events, and returns the ids of those that still have their payloads.
func (in Inbox) addFacts(ctx context.Context, page *wait.Page, query wait.Query, ids []int64) (loaded []int64, err error) {
	whole, err := in.Reader.Ledger.WholeEvents(ctx, ids)
	if err != nil {
		return nil, err
	}
	for _, e := range whole {
		loaded = append(loaded, e.ID)
		// The index goes by GUID alone, and a sender other than GitHub can give one GUID to events of two repositories.
		if !strings.EqualFold(e.Repository, query.Repository) {
			continue
		}
		facts := query.FactsOf(wait.Event{Name: e.Event, Payload: ledger.UnwrapPayload(e.Headers, e.Body), Cursor: e.ID, ReceivedAt: e.ReceivedAt})
		if facts.IsEmpty() {
			continue
		}
		if query.TextAfter == wait.NoText || e.ID <= query.TextAfter || e.ReceivedAt < query.TextSince {
			for i := range facts.Comments {
				facts.Comments[i].Text = ""
			}
		}
		page.Append(facts)
		page.Cursor = max(page.Cursor, e.ID)
	}
	return loaded, nil
}
