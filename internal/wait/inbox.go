package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// ErrNotGranted means that the reader's token does not cover the repository.
var ErrNotGranted = errors.New("this token cannot see the repository")

// errRelevant ends a stream at the first event about the topic.
var errRelevant = errors.New("an event is about the topic")

// LedgerInbox is the Inbox that reads a ledger directly.
type LedgerInbox struct{ Reader events.Reader }

// State implements Inbox.
func (in LedgerInbox) State(ctx context.Context, query Query) (Page, error) {
	if !in.Reader.Grant.Covers(query.Repository) {
		return Page{}, RefusedError{Cause: fmt.Errorf("%w %s", ErrNotGranted, query.Repository)}
	}
	newest, err := in.Reader.Ledger.LastEventID(ctx)
	if err != nil {
		return Page{}, err
	}
	if max(query.After, query.TextAfter) > newest {
		return Page{}, RefusedError{Cause: events.ErrCursor}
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
func (in LedgerInbox) awaitEvent(ctx context.Context, query Query, after int64) error {
	limited, cancel := context.WithTimeout(ctx, query.Wait)
	defer cancel()
	filter := events.Filter{Repositories: []string{query.Repository}, Events: query.Events()}
	err := in.Reader.Stream(limited, filter, after, true, func(e events.Event) error {
		if !e.PayloadOmitted && query.ReportsIn(Event{Name: e.Event, Payload: e.Payload}).IsEmpty() {
			return nil
		}
		return errRelevant
	})
	if errors.Is(err, errRelevant) || limited.Err() != nil {
		return ctx.Err()
	}
	return err
}

// read returns the reports of the events after the query's cursor, up to the newest.
func (in LedgerInbox) read(ctx context.Context, query Query, newest int64) (Page, error) {
	page := Page{Cursor: query.After}
	checks, others, err := in.search(ctx, query, newest)
	if err == nil {
		err = in.describe(ctx, &page, query)
	}
	if err != nil {
		return page, err
	}
	found := slices.Concat(checks, others)
	slices.SortStableFunc(found, func(a, b ledger.FoundEvent) int { return cmp.Compare(a.ID, b.ID) })
	found = slices.CompactFunc(found, func(a, b ledger.FoundEvent) bool { return a.ID == b.ID })
	for load := range events.Loads(found, func(e ledger.FoundEvent) (id, size int64) { return e.ID, e.Size }) {
		loaded, err := in.addReports(ctx, &page, query, load.IDs)
		if err != nil {
			return page, err
		}
		for _, e := range load.Rows {
			if !slices.Contains(loaded, e.ID) {
				page.Pruned = page.Pruned || slices.Contains(checks, e)
				if slices.Contains(others, e) {
					page.PrunedAttempt = max(page.PrunedAttempt, e.Attempt)
				}
			}
		}
	}
	page.Checks, page.BranchRuns = latestChecks(page.Checks), slices.Compact(page.BranchRuns)
	return page, nil
}

// describe says what the inbox has had from the repository, and what it lacks.
func (in LedgerInbox) describe(ctx context.Context, page *Page, query Query) (err error) {
	l := in.Reader.Ledger
	if query.Commit != "" || query.Run != 0 {
		if page.OwedAt, err = l.LastOwed(ctx, query.Repository, query.Events(), ledger.Now()); err != nil {
			return err
		}
	}
	if query.After != 0 {
		return nil
	}
	if page.Received, err = in.receivedKinds(ctx, query.Repository); err != nil || l.IsTemporaryCopy() { // a copy hears nothing more
		return err
	}
	page.HeardAt, err = l.LastReceivedAt(ctx, query.Repository)
	return err
}

// search finds the events that may be about the checks of the topic's commit, and about the rest of the topic.
func (in LedgerInbox) search(ctx context.Context, query Query, newest int64) (checks, others []ledger.FoundEvent, err error) {
	l := in.Reader.Ledger
	of := func(kinds ...string) ledger.EventSearch {
		return ledger.EventSearch{Kinds: kinds, After: query.After, UpTo: newest}
	}
	if query.Commit != "" {
		checks, err = l.EventsOfCommit(ctx, query.Repository, query.Commit, of(CheckEvents...))
		if err != nil {
			return nil, nil, err
		}
	}
	subjects := []struct {
		isWanted bool
		thing    string
		search   ledger.EventSearch
		find     func(context.Context, subject.Subject, ledger.EventSearch) ([]ledger.FoundEvent, error)
	}{
		{isWanted: query.Run != 0, thing: fmt.Sprint("/runs/", query.Run), search: of(WorkflowRun), find: l.EventsAbout},
		{isWanted: query.Branch != "", thing: "@refs/heads/" + query.Branch, search: of(Push), find: in.newestPushes},
		{isWanted: query.PullRequest != 0, thing: fmt.Sprint("#", query.PullRequest), search: of(PullRequestEvent), find: l.NewestEventsAbout},
		{isWanted: query.PullRequest != 0, thing: fmt.Sprint("#", query.PullRequest), search: of(PullRequestEvent), find: in.lastQueueChange},
		{isWanted: query.Conversation != 0, thing: fmt.Sprint("#", query.Conversation), search: of(commentEvents...), find: l.EventsAbout},
	}
	for _, s := range subjects {
		if !s.isWanted {
			continue
		}
		found, err := s.find(ctx, subject.Subject(query.Repository+s.thing), s.search)
		if err != nil {
			return nil, nil, err
		}
		others = append(others, found...)
	}
	return checks, others, nil
}

// newestPushes adds the runs that may be of a later push, which was lost.
func (in LedgerInbox) newestPushes(ctx context.Context, branch subject.Subject, search ledger.EventSearch) ([]ledger.FoundEvent, error) {
	pushes, err := in.Reader.Ledger.NewestEventsAbout(ctx, branch, search)
	if err != nil || len(pushes) == 0 && search.After == 0 {
		return nil, err
	}
	var pushedAt ledger.Time
	if len(pushes) > 0 {
		pushedAt = ledger.Time(pushes[0].ChangedAt * 1000).Add(-time.Minute) // the inbox's clock may be behind GitHub's
	}
	runs, err := in.Reader.Ledger.RunsOfUntoldCommits(ctx, branch.Repository(), pushedAt, search)
	return append(pushes, runs...), err
}

func (in LedgerInbox) lastQueueChange(ctx context.Context, pull subject.Subject, search ledger.EventSearch) ([]ledger.FoundEvent, error) {
	found, err := in.Reader.Ledger.EventsAbout(ctx, pull, search)
	found = slices.DeleteFunc(found, func(e ledger.FoundEvent) bool { return !slices.Contains(queueActions, e.Action) })
	slices.SortFunc(found, func(a, b ledger.FoundEvent) int {
		return cmp.Or(cmp.Compare(a.ChangedAt, b.ChangedAt), cmp.Compare(a.ID, b.ID))
	})
	return found[max(len(found)-1, 0):], err
}

// receivedKinds returns the kinds of event that waiting reads and that the inbox has had from a repository.
func (in LedgerInbox) receivedKinds(ctx context.Context, repository string) (received []string, err error) {
	for _, kind := range slices.Concat(CheckEvents, commentEvents, []string{Push, PullRequestEvent}) {
		found, err := in.Reader.Ledger.HasReceived(ctx, repository, kind)
		if err != nil {
			return nil, err
		}
		if found {
			received = append(received, kind)
		}
	}
	return received, nil
}

// addReports loads some events, and returns the ids of those that still have their payloads.
func (in LedgerInbox) addReports(ctx context.Context, page *Page, query Query, ids []int64) (loaded []int64, err error) {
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
		reports := query.ReportsIn(Event{Name: e.Event, Payload: e.Payload(), Cursor: e.ID, ReceivedAt: e.ReceivedAt})
		if reports.IsEmpty() {
			continue
		}
		if query.TextAfter == noText || e.ID <= query.TextAfter || e.ReceivedAt < query.TextSince {
			for i := range reports.Comments {
				reports.Comments[i].Text = ""
			}
		}
		page.Append(reports)
		page.Cursor = max(page.Cursor, e.ID)
	}
	return loaded, nil
}

// NoInbox is the Inbox of a machine that has none.
type NoInbox struct{}

// State implements Inbox.
func (NoInbox) State(ctx context.Context, query Query) (Page, error) {
	if query.TextAfter > 0 {
		return Page{}, RefusedError{Cause: errors.New("that cursor is an inbox's, and there is none here: give its --server or --ledger, or --since")}
	}
	return Page{}, pause.For(ctx, query.Wait)
}
