package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

const (
	detailsAtOnce = 4
	// mostFailuresInARow ends the calls for a hook, so that a credential without access does not spend one on each delivery.
	mostFailuresInARow = 5
)

// CredentialsOf gives the credentials for a hook. It should return the same ones for hooks that share them.
type CredentialsOf func(ledger.Hook) (*ghapi.Credentials, error)

// FetchSubjects fetches and indexes the payloads that GitHub still has, for the newest limit deliveries whose subjects are
// to be listed. If the query has a subject, it does so for every delivery that could be about it. It saves no payload.
// One hook's failure stops no other.
func (list *DeliveryList) FetchSubjects(ctx context.Context, limit int, credentialsOf CredentialsOf) error {
	f := &subjectFetcher{list: list, credentialsOf: credentialsOf, hooks: map[int64]*hookFetcher{}}
	if err := f.nameRepositories(ctx); err != nil {
		return err
	}
	wanted := list
	if list.query.Subject != "" {
		unnamed, err := list.unnamedRepositories(ctx)
		if err == nil {
			wanted, err = list.candidates(ctx, unnamed)
		}
		if err != nil {
			return err
		}
		limit = 0
	}
	for page, err := range wanted.Pages(ctx, limit) {
		if err != nil {
			return err
		}
		unknown := slices.DeleteFunc(page.Deliveries, func(d Item) bool { return d.SubjectKnown })
		if err := f.fetchAll(ctx, unknown); err != nil {
			return err
		}
	}
	return f.failures()
}

// nameRepositories fetches one payload of each repository that has no name, so that the query can match it or leave it out.
func (f *subjectFetcher) nameRepositories(ctx context.Context) error {
	list := f.list
	unnamed, err := list.unnamedRepositories(ctx)
	if err != nil || len(unnamed) == 0 {
		return err
	}
	var samples []Item
	for _, id := range unnamed {
		ofRepository := ledger.ListQuery{States: ledger.AllStates(), Now: list.query.Now, Hooks: list.query.Hooks, RepositoryIDs: []int64{id}}
		sample, err := DeliveryList{all: list.all}.with(ctx, ofRepository)
		if err != nil {
			return err
		}
		newest, err := sample.Page(ctx, ledger.Cursor{}, 1)
		if err != nil {
			return err
		}
		for _, d := range newest.Deliveries {
			if !d.hasRepositoryName() {
				samples = append(samples, d)
				continue
			}
			// Its payload is in the index already.
			record := ledger.Repository{API: d.hook.API, ID: id, Name: d.Repository}
			if err := list.all.Ledger.SaveRepository(ctx, record); err != nil {
				return err
			}
		}
	}
	if err := f.fetchAll(ctx, samples); err != nil {
		return err
	}
	list.rows, err = list.all.Ledger.List(ctx, list.query)
	return err
}

type subjectFetcher struct {
	list          *DeliveryList
	credentialsOf CredentialsOf
	hooks         map[int64]*hookFetcher
	// largePayloadTurn keeps one payload of up to 25 MB in memory at a time.
	largePayloadTurn sync.Mutex
}

// hookFetcher is how the calls for one hook are made, and how they have fared.
type hookFetcher struct {
	hook   ledger.Hook
	client *ghapi.Client // nil if there is no credential for the hook

	mu             sync.Mutex
	failuresInARow int
	unfetched      int
	lastErr        error
}

// fetchAll returns only the ledger's errors, and an interruption.
func (f *subjectFetcher) fetchAll(ctx context.Context, deliveries []Item) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(detailsAtOnce)
	started := map[string]bool{} // hooks share an event's GUID
	for _, d := range deliveries {
		if !d.IsAtGitHub || started[d.GUID] {
			continue
		}
		hook := f.hookOf(ctx, *d.hook)
		started[d.GUID] = hook.client != nil
		group.Go(func() error { return f.fetch(groupCtx, hook, d) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (f *subjectFetcher) hookOf(ctx context.Context, hook ledger.Hook) *hookFetcher {
	if f.hooks[hook.ID] == nil {
		h := &hookFetcher{hook: hook}
		h.client, h.lastErr = f.credentialsOf.Client(ctx, hook)
		f.hooks[hook.ID] = h
	}
	return f.hooks[hook.ID]
}

// Client returns the client that may read a hook.
func (credentialsOf CredentialsOf) Client(ctx context.Context, hook ledger.Hook) (*ghapi.Client, error) {
	credentials, err := credentialsOf(hook)
	if err != nil {
		return nil, err
	}
	// The ledger never chooses where a credential goes.
	if credentials.Own().API() != hook.API {
		return nil, fmt.Errorf("it is on another GitHub: give --api-url %s, and a credential for it", text.Quote(hook.API))
	}
	return credentials.For(ctx, hook.OnGitHub().Owner)
}

func (f *subjectFetcher) fetch(ctx context.Context, h *hookFetcher, d Item) error {
	if !h.mayCall() {
		return nil
	}
	payload, err := h.client.SmallPayload(ctx, h.hook.OnGitHub(), d.Row.AttemptID)
	if errors.Is(err, ghapi.ErrLargePayload) {
		f.largePayloadTurn.Lock()
		defer f.largePayloadTurn.Unlock()
		payload, err = h.client.Payload(ctx, h.hook.OnGitHub(), d.Row.AttemptID)
	}
	h.record(err)
	if err != nil {
		return nil //nolint:nilerr // failures reports it
	}
	l := f.list.all.Ledger
	entry := ledger.IndexEntry{GUID: d.GUID, Facts: subject.Of(d.Event, payload.JSON), IndexedAt: int64(f.list.query.Now)}
	if err := l.Index(ctx, entry); err != nil {
		return err
	}
	if d.hasRepositoryName() || d.Row.RepositoryID == 0 || entry.Repository == "" {
		return nil
	}
	return l.SaveRepository(ctx, ledger.Repository{API: h.hook.API, ID: d.Row.RepositoryID, Name: entry.Repository})
}

// mayCall counts the delivery as unfetched if the answer is no.
func (h *hookFetcher) mayCall() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.client == nil || h.failuresInARow >= mostFailuresInARow {
		h.unfetched++
		return false
	}
	return true
}

func (h *hookFetcher) record(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.failuresInARow = 0
		return
	}
	h.failuresInARow++
	h.unfetched++
	h.lastErr = err
}

func (f *subjectFetcher) failures() (err error) {
	for _, hook := range f.list.all.Hooks {
		if h := f.hooks[hook.ID]; h != nil && h.unfetched > 0 {
			err = errors.Join(err, fmt.Errorf("%s: %s not fetched: %w", hook, text.Count(h.unfetched, "payload"), h.lastErr))
		}
	}
	return err
}
