// Package audit finds the events that GitHub never sent. It lists what happened in a hook's repositories,
// looks for a delivery of each fact, and names those that have none as unlogged gaps.
// A false alarm costs more than a miss, so in any doubt it names nothing. docs/reference/audit.md gives the rules.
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
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const (
	// DefaultAfter is how late a delivery may be before it counts as missing.
	DefaultAfter = time.Hour
	// longestLookBack bounds the audit of a blind gap.
	longestLookBack = 30 * 24 * time.Hour
	// repositoriesAtOnce is how many repositories are read side by side. A page of runs is over a megabyte.
	repositoriesAtOnce = 2
)

// Options says what an audit does, beyond what the pass's options say.
type Options struct {
	After time.Duration
	// Replayer, if set, is sent the rebuilt events of hooks that deliver to the inbox.
	Replayer   *replay.Replayer
	Superseded subject.WhenSuperseded
}

// auditor is one audit of some hooks.
type auditor struct {
	Options
	pass        reconciler.Options
	credentials *ghapi.Credentials
	// ledger is where the audit writes. In a dry run that is a throwaway copy, and origin is the real one.
	ledger, origin *ledger.Ledger
	now            ledger.Time
	// yields is set unless someone is waiting for the result.
	yields bool
	turns  chan struct{}
}

// Run audits the hooks that a run has just read, and brings their unlogged gaps in its report up to date.
// It stops at ctx's deadline or when the quota is low, and the next audit goes on from there.
func Run(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, pass reconciler.Options, options Options, run *reconciler.Report) (reports Reports, err error) {
	switch {
	case len(run.Hooks) == 0:
		return nil, nil
	case len(pass.GUIDs) > 0:
		return skipped(run.Hooks, "the run is only for --guid"), nil
	case pass.Withheld != "":
		return skipped(run.Hooks, "the run is only for --withheld"), nil
	case run.Stopped != nil:
		return skipped(run.Hooks, "the run stopped early, and redelivery comes first"), nil
	}
	a := &auditor{
		Options: options, pass: pass, credentials: credentials, ledger: l, origin: l,
		now: timeAtGitHub(credentials), yields: true, turns: make(chan struct{}, repositoriesAtOnce),
	}
	if pass.DryRun {
		scratch, scratchErr := l.Scratch(context.WithoutCancel(ctx))
		if scratchErr != nil {
			return nil, fmt.Errorf("audit: %w", scratchErr)
		}
		defer func() { err = errors.Join(err, scratch.Close()) }()
		a.ledger = scratch.Ledger
		a.Replayer = nil
	}
	reports, err = a.auditAll(ctx, run.Hooks)
	run.Calls = credentials.Calls()
	return reports, err
}

// timeAtGitHub is now, or GitHub's now if that is earlier. A clock that is ahead must not make a delivery look overdue.
func timeAtGitHub(credentials *ghapi.Credentials) ledger.Time {
	var skew time.Duration
	for _, client := range credentials.Clients() {
		skew = min(skew, client.Usage().Skew+time.Second)
	}
	return ledger.Now().Add(skew)
}

// auditAll starts with the hooks that have waited longest.
func (a *auditor) auditAll(ctx context.Context, passes []reconciler.HookReport) (Reports, error) {
	lastAudits, err := a.ledger.AuditEnds(context.WithoutCancel(ctx))
	if err != nil {
		return nil, fmt.Errorf("audit: %w", err)
	}
	order := make([]int, len(passes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(lastAudits[passes[i].Hook.ID], lastAudits[passes[j].Hook.ID]) })

	found := make([]Report, len(passes))
	failures := make([]reconciler.Failure, len(passes))
	var group errgroup.Group
	group.SetLimit(repositoriesAtOnce)
	for _, i := range order {
		group.Go(func() error {
			report, err := a.auditHook(ctx, &passes[i])
			found[i] = report
			failures[i] = reconciler.Failure{Subject: passes[i].Hook.String(), Err: err}
			return nil
		})
	}
	_ = group.Wait() // errors are in failures

	reports := Reports{}
	for i, pass := range passes {
		reports[pass.Hook.ID] = found[i]
	}
	failures = slices.DeleteFunc(failures, func(f reconciler.Failure) bool { return f.Err == nil })
	return reports, reconciler.Report{Failures: failures}.Err()
}

// reasonToStop says why the audit must leave the rest to the next one. It is empty if err is a real failure, or nil.
func reasonToStop(ctx context.Context, err error) string {
	_, limited := errors.AsType[*ghapi.LimitError](err)
	switch {
	case err == nil:
		return ""
	case limited, errors.Is(err, source.ErrQuotaLow):
		return source.ErrQuotaLow.Error()
	case errors.Is(err, ledger.ErrLeaseLost):
		return "another pass has the hook"
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "its time in this pass is up"
	case ctx.Err() != nil:
		return "the run was interrupted"
	}
	return ""
}

// hookAudit is the audit of one hook. Its repositories are visited side by side.
type hookAudit struct {
	*auditor
	// ledgerCtx does not end with the audit, so that what was found is recorded.
	ledgerCtx context.Context
	hook      ledger.Hook
	// policy is the one that the hook's own passes have stored, so that a run by hand redefines no gap.
	policy       ledger.Policy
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
	h.policy, err = ledger.PolicyOf(hook)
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
		standing, surveyErr := h.ledger.Survey(h.ledgerCtx, h.hook, h.now, nil)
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
		if err := h.prune(ctx, pass); err != nil {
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

// copyForDryRun prepares a first audit on a throwaway ledger. From the real one it takes the hook's past subscriptions
// and the facts that have been named. It reads the known payloads there too, and the log for itself.
func (h *hookAudit) copyForDryRun() error {
	// A hook that no real pass has seen is not in the copy yet.
	copied, err := h.ledger.SaveHook(h.ledgerCtx, h.hook)
	if err != nil {
		return err
	}
	h.hook.ID = copied.ID
	if err := h.load(h.origin); err != nil {
		return err
	}
	named, err := h.origin.NamedFactsOfHook(h.ledgerCtx, h.hook.ID)
	if err != nil {
		return err
	}
	for _, repository := range h.repositories {
		repository.Sources = nil
		repository.ListedAt = 0
	}
	return errors.Join(h.saveMemory(slices.Collect(maps.Values(h.repositories)), nil), h.ledger.AddFacts(h.ledgerCtx, named...))
}

// prune forgets what finished longer ago than --keep. Nothing inside the audit's range goes, since it would be listed and judged again.
func (h *hookAudit) prune(ctx context.Context, pass reconciler.HookReport) error {
	if pass.ByHand || h.pass.Narrow() || h.pass.DryRun || h.pass.Keep == reconciler.Never {
		return nil
	}
	before := min(h.now.Add(-h.pass.Keep), h.records.wantedFrom)
	h.memory.PrunedBefore = max(h.memory.PrunedBefore, before)
	if err := h.saveMemory(nil, nil); err != nil {
		return err
	}
	return h.ledger.PruneFacts(ctx, h.hook.ID, before, h.records.dismissedBefore)
}
