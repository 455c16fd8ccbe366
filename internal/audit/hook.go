package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// hookAudit is the audit of one hook. Its repositories are visited side by side.
type hookAudit struct {
	*auditor
	// ledgerCtx does not end with the audit, so that what was found is recorded.
	ledgerCtx context.Context
	hook      ledger.Hook
	// policy is the one that the hook's own passes have stored, so that a run by hand redefines no gap.
	policy       reconciler.Policy
	memory       hookMemory
	repositories map[int64]*repositoryMemory
	records      records
	log          logReader

	mu     sync.Mutex
	report Report
	// stopped is why some of the work is left to the next audit.
	stopped string
	// changed is set once a gap has been opened or closed.
	changed bool
}

func (a *auditor) newHookAudit(ctx context.Context, hook ledger.Hook) (*hookAudit, error) {
	// Hooks are audited side by side, and a rebuild moves now forward, so each hook gets its own copy.
	own := *a
	h := &hookAudit{auditor: &own, ledgerCtx: context.WithoutCancel(ctx), hook: hook}
	var err error
	h.policy, err = reconciler.PolicyOf(hook)
	if err != nil {
		return nil, err
	}
	if a.pass.DryRun {
		h.policy = a.pass.Policy
		if err := h.copyForDryRun(); err != nil {
			return nil, err
		}
	}
	if err := h.load(h.ledger); err != nil {
		return nil, err
	}
	h.records, err = h.readRecords()
	return h, err
}

func (a *auditor) auditHook(ctx context.Context, pass *reconciler.HookReport) (Report, error) {
	switch {
	case pass.HeldElsewhere:
		return notAudited("anything, since the hook is left to another pass"), nil
	case !pass.Reached:
		return notAudited("anything, since the hook's log was not read"), nil
	}
	h, err := a.newHookAudit(ctx, pass.Hook)
	if err != nil {
		return notAudited("anything, because of the error below"), fmt.Errorf("audit: %w", err)
	}
	err = h.unlessStopped(ctx, h.workIfNeeded(ctx, *pass))
	if h.changed || a.pass.DryRun {
		standing, surveyErr := reconciler.Survey(h.ledgerCtx, h.ledger, h.hook, h.now, nil)
		if surveyErr == nil {
			pass.Unlogged = standing.Unlogged
			pass.NewestGap = max(pass.NewestGap, standing.NewestGap)
		}
		err = errors.Join(err, surveyErr)
	}
	report, reportErr := h.finishReport()
	if err = errors.Join(err, reportErr); err != nil {
		return report, fmt.Errorf("audit: %w", err)
	}
	return report, nil
}

// unlessStopped returns err, unless it only means that the rest is left to the next audit.
func (h *hookAudit) unlessStopped(ctx context.Context, err error) error {
	reason := reasonToStop(ctx, err)
	if reason == "" {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = reason
	return nil
}

// isStale says whether to look at something again.
func (h *hookAudit) isStale(lookedAt ledger.Time, after time.Duration) bool {
	return h.now.Sub(lookedAt) >= after || lookedAt > h.now
}

// needsDiscovery looks twice within After, since the time from the last look to an edit of the hook cannot be audited.
func (h *hookAudit) needsDiscovery() bool {
	own := h.memory.Subscriptions[0]
	wasSwitched := own != nil && own.Disabled != (h.hook.Trouble == ledger.Disabled)
	return h.isStale(h.memory.CheckedAt, h.After/2) || wasSwitched
}

// workIfNeeded writes nothing for a hook that has nothing to do, which is most hooks in most passes.
func (h *hookAudit) workIfNeeded(ctx context.Context, pass reconciler.HookReport) error {
	visits, err := h.planVisits()
	if err != nil || len(visits) == 0 && !h.needsDiscovery() {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := h.ledger.BeginAudit(h.ledgerCtx, h.hook.ID, ledger.Now()); err != nil {
		return err
	}
	err = h.work(ctx, pass)
	return errors.Join(err, h.ledger.EndAudit(h.ledgerCtx, h.hook.ID, ledger.Now()))
}

func (h *hookAudit) work(ctx context.Context, pass reconciler.HookReport) error {
	// Another process may have worked on the hook since its memory was loaded.
	if err := h.load(h.ledger); err != nil {
		return err
	}
	if h.needsDiscovery() {
		if err := h.discover(ctx); err != nil {
			return err
		}
		if err := h.prune(ctx); err != nil {
			return err
		}
	}
	visits, err := h.planVisits()
	if err != nil {
		return err
	}
	visitErr := h.visitAll(ctx, visits)
	return errors.Join(visitErr, h.unlessStopped(ctx, h.rebuildUnattended(ctx, pass)))
}

// planVisits returns the repositories that have something to do, those that have waited longest first.
func (h *hookAudit) planVisits() ([]*visit, error) {
	open, err := h.ledger.RepositoriesWithOpenFacts(h.ledgerCtx, h.hook.ID, h.now.Add(-h.After))
	if err != nil {
		return nil, err
	}
	var visits []*visit
	for _, id := range slices.Sorted(maps.Keys(h.repositories)) {
		repository := h.repositories[id]
		hasDue, hasOpen := open[id]
		// Listing once within After finds each fact by the time it is due.
		// A fact is named only just after a listing, since a job may have started meanwhile.
		lists := hasDue || h.isStale(repository.ListedAt, h.After) || h.records.wantedFrom < repository.ListedFrom
		if lists || hasOpen {
			visits = append(visits, h.newVisit(repository, lists))
		}
	}
	slices.SortStableFunc(visits, func(a, b *visit) int { return cmp.Compare(a.repository.ListedAt, b.repository.ListedAt) })
	return visits, nil
}

// visitAll lets no repository's failure stop another's visit. It returns the first, with a count of the others.
func (h *hookAudit) visitAll(ctx context.Context, visits []*visit) error {
	errs := make([]error, len(visits))
	var group errgroup.Group
	for i, v := range visits {
		h.turns <- struct{}{}
		group.Go(func() error {
			defer func() { <-h.turns }()
			if err := h.unlessStopped(ctx, v.run(ctx)); err != nil {
				errs[i] = fmt.Errorf("%s: %w", v.repository.Name, err)
			}
			return nil
		})
	}
	_ = group.Wait() // errors are in errs
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > 1 {
		return fmt.Errorf("%w; %d more repositories failed too", errs[0], len(errs)-1)
	}
	return errors.Join(errs...)
}

// open returns a repository with the client that may read it.
func (h *hookAudit) open(ctx context.Context, known *repositoryMemory) (source.Repository, error) {
	client, err := repositoryClient(ctx, h.credentials, h.hook, known.InstallationID)
	return source.Repository{
		API: source.API{Client: client, Yields: h.yields},
		ID:  known.ID, Name: known.Name, Page: known.Page, InstallationID: known.InstallationID,
	}, err
}

func repositoryClient(ctx context.Context, credentials *ghapi.Credentials, hook ledger.Hook, installationID int64) (*ghapi.Client, error) {
	if installationID != 0 {
		return credentials.Installation(installationID)
	}
	return credentials.For(ctx, hook.OnGitHub().Owner)
}
