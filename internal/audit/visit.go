package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// visit is the work on one of a hook's repositories.
type visit struct {
	*hookAudit
	repository *repositoryMemory
	// lists is false for a visit that only looks whether the deliveries of open gaps have turned up.
	lists bool
	// listed has the events that this visit has listed completely.
	listed map[string]bool
	// unreadable has the rows whose payloads GitHub did not give.
	unreadable map[string]bool
	// listedAt is the time up to which the repository's facts are known.
	listedAt ledger.Time
	// pairedFrom says from when the log had been read afresh, the last time that each kind was paired.
	pairedFrom map[ledger.FactKind]ledger.Time
}

func (h *hookAudit) newVisit(repository *repositoryMemory, lists bool) *visit {
	return &visit{
		hookAudit: h, repository: repository, lists: lists, listedAt: repository.ListedAt,
		listed: map[string]bool{}, unreadable: map[string]bool{}, pairedFrom: map[ledger.FactKind]ledger.Time{},
	}
}

func (v *visit) run(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var listErr error
	if v.lists {
		listErr = v.listAll(ctx)
	}
	if reasonToStop(ctx, listErr) != "" {
		return listErr
	}
	for _, s := range source.All {
		for _, action := range s.Actions {
			if err := v.judge(ctx, v.kind(s.Event, action)); err != nil {
				return err
			}
		}
	}
	return listErr
}

// listAll goes on with the other kinds after one has failed, and records how far each has come.
func (v *visit) listAll(ctx context.Context) error {
	var failure error
	for _, s := range source.All {
		err := v.list(ctx, s)
		if reasonToStop(ctx, err) != "" {
			failure = err
			break
		}
		if failure == nil && err != nil {
			failure = fmt.Errorf("list what happened for %s: %w", s.Event, err)
		}
	}
	if failure == nil {
		v.listedAt = v.now
		v.repository.ListedAt = v.now
		v.repository.ListedFrom = v.records.wantedFrom
	}
	progress, err := v.repository.progress()
	if err == nil {
		err = v.ledger.SaveAuditProgress(v.ledgerCtx, v.hook.ID, []ledger.AuditProgress{progress}, nil)
	}
	return errors.Join(failure, err)
}

func (v *visit) subscription() *subscription {
	return v.memory.Subscriptions[v.repository.InstallationID]
}

// wants reports whether the filters let any of a source's actions through, once it is old enough to be judged.
func wants(filter reconciler.Filter, s *source.Source, options Options) bool {
	for _, action := range s.Actions {
		due := ledger.Delivery{Event: s.Event, Action: action, FirstRead: true}
		if !filter.Skips(due, due.FirstAt.Add(options.After)+1) {
			return true
		}
	}
	return false
}

func (v *visit) list(ctx context.Context, s *source.Source) error {
	known := v.repository
	from := v.subscription().firstWanted(s.Event, max(v.records.wantedFrom, known.JoinedAt))
	delete(known.Refusals, s.Event)
	if from == 0 || !wants(v.policy.Filter, s, v.Options) {
		return nil
	}
	repository, err := v.open(ctx, known)
	if err != nil {
		return err
	}
	if known.Sources == nil {
		known.Sources = map[string]*source.Memory{}
	}
	if known.Sources[s.Event] == nil {
		known.Sources[s.Event] = &source.Memory{}
	}
	err = s.List(ctx, &source.Listing{Repository: repository, From: from, Now: v.now, Memory: known.Sources[s.Event], Store: v.store})
	if source.IsRefusal(err) {
		if known.Refusals == nil {
			known.Refusals = map[string]string{}
		}
		known.Refusals[s.Event] = err.Error()
		return nil
	}
	if err == nil {
		v.listed[s.Event] = true
	}
	return err
}

func (v *visit) store(found []ledger.Fact) error {
	for i := range found {
		found[i].HookID = v.hook.ID
	}
	return v.ledger.AddFacts(v.ledgerCtx, found...)
}

func (v *visit) kind(event, action string) ledger.FactKind {
	return ledger.FactKind{HookID: v.hook.ID, RepositoryID: v.repository.ID, Event: event, Action: action}
}
