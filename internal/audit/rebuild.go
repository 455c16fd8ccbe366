package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// freshFor is how long one look at a repository and the log serves for the gaps that follow it.
const freshFor = time.Minute

// rebuilder prepares one hook's gaps for sending. One goroutine uses it at a time.
type rebuilder struct {
	*hookAudit
	builders map[int64]*source.Builder // by repository
	// lookedAt is when each source was last listed for a repository, and logReadAt when the log was last read.
	lookedAt  map[sourceInRepository]time.Time
	logReadAt time.Time
}

type sourceInRepository struct {
	event        string
	repositoryID int64
}

func newRebuilder(h *hookAudit) *rebuilder {
	return &rebuilder{hookAudit: h, builders: map[int64]*source.Builder{}, lookedAt: map[sourceInRepository]time.Time{}, logReadAt: time.Now()}
}

// gap is an unlogged gap, as a replay sees it.
type gap struct {
	rebuilder *rebuilder
	fact      ledger.Fact
}

func (r *rebuilder) itemOf(f ledger.Fact) replay.Item {
	return replay.Item{Hook: r.hook, Delivery: f.Delivery(), Outcome: replay.Unsent, Gap: &gap{rebuilder: r, fact: f}, Sequence: f.Sequence}
}

// Subject implements replay.Gap.
func (g *gap) Subject() subject.Subject { return g.fact.Subject }

// Rebuild implements replay.Gap.
func (g *gap) Rebuild(ctx context.Context) (replay.Rebuilt, error) {
	return g.rebuilder.rebuild(ctx, &g.fact)
}

// Close implements replay.Gap.
func (g *gap) Close() error {
	return g.rebuilder.saveStatus(&g.fact, ledger.FactRebuilt)
}

// canBeSent includes what was superseded or skipped, which only someone who names it can ask for.
func canBeSent(f ledger.Fact) bool {
	return f.OpenedAt > 0 && slices.Contains([]ledger.FactStatus{ledger.FactMissing, ledger.FactUncertain, ledger.FactSuperseded, ledger.FactSkipped}, f.Status)
}

// rebuild looks for the fact's delivery once more, then for a later event, and only then asks GitHub for the thing itself.
func (r *rebuilder) rebuild(ctx context.Context, f *ledger.Fact) (replay.Rebuilt, error) {
	v := r.visitOf(*f)
	if err := r.lookAgain(ctx, v, f); err != nil {
		return replay.Rebuilt{}, err
	}
	if !canBeSent(*f) {
		return replay.Rebuilt{Outcome: replay.Settled}, nil
	}
	later, err := v.laterEvent(*f, false)
	if err != nil {
		return replay.Rebuilt{}, err
	}
	if later != "" {
		f.OtherGUID = later
		return replay.Rebuilt{Outcome: replay.Superseded, LaterGUID: later}, r.saveStatus(f, ledger.FactSuperseded)
	}
	body, err := r.build(ctx, v.repository, *f)
	if err == nil {
		err = v.checkNotOvertaken(ctx, r.builders[v.repository.ID], *f)
	}
	passed, hasPassed := errors.AsType[source.Unrebuildable](err)
	sent := *f
	sent.Obstacle = passed.Obstacle
	switch {
	case hasPassed && r.isForcedPast(passed.Obstacle):
	case hasPassed:
		f.Obstacle = passed.Obstacle
		status := f.Status
		if f.Obstacle.EndsGap() {
			status = ledger.FactOutdated
		}
		return withheldBy(f.Obstacle), r.saveStatus(f, status)
	case err != nil:
		return replay.Rebuilt{}, err
	}
	rebuilt, err := v.cleared(sent)
	rebuilt.Payload = ledger.Payload{Headers: r.headersOf(*f), Body: body}
	return rebuilt, err
}

// isForcedPast reports whether an obstacle only warns.
func (h *hookAudit) isForcedPast(obstacle ledger.Obstacle) bool {
	return obstacle == ledger.ObstacleOvertaken && h.Superseded == subject.Send
}

func withheldBy(obstacle ledger.Obstacle) replay.Rebuilt {
	if obstacle.EndsGap() {
		return replay.Rebuilt{Outcome: replay.Outdated, Reason: obstacle.Reason()}
	}
	return replay.Rebuilt{Outcome: replay.Unrebuildable, Reason: obstacle.Reason()}
}

// visitOf also serves for a repository that the hook no longer covers.
func (h *hookAudit) visitOf(f ledger.Fact) *visit {
	repository := h.repositories[f.RepositoryID]
	if repository == nil {
		repository = &repositoryMemory{ID: f.RepositoryID, Name: f.Repository, InstallationID: f.InstallationID}
	}
	return h.newVisit(repository, false)
}

// lookAgain brings a fact up to date. Its delivery may have turned up, and later events about its subject may have arrived.
func (r *rebuilder) lookAgain(ctx context.Context, v *visit, f *ledger.Fact) error {
	key := sourceInRepository{event: f.Event, repositoryID: f.RepositoryID}
	if time.Since(r.lookedAt[key]) >= freshFor && r.repositories[f.RepositoryID] != nil {
		if err := r.catchUp(ctx, v, *f); err != nil {
			return err
		}
		r.lookedAt[key] = time.Now()
	}
	current, err := r.ledger.Facts(r.ledgerCtx, []string{f.GUID})
	current = slices.DeleteFunc(current, func(other ledger.Fact) bool { return other.HookID != f.HookID })
	if err != nil || len(current) == 0 {
		f.Status = ledger.FactIgnored
		return err
	}
	if canBeSent(current[0]) {
		deliveries, err := v.deliveriesOfSubjects(current)
		if err != nil {
			return err
		}
		if _, err := v.saveMatches(current, matchByKey(current, deliveries, false)); err != nil {
			return err
		}
	}
	*f = current[0]
	return nil
}

// catchUp lists what has happened of a fact's kind since the last audit, and pairs it with the log. It opens no gap.
func (r *rebuilder) catchUp(ctx context.Context, v *visit, f ledger.Fact) error {
	r.now = timeAtGitHub(r.credentials)
	if time.Since(r.logReadAt) >= freshFor {
		r.log = logReader{}
		r.logReadAt = time.Now()
	}
	s := source.Of(f.Event, f.Action)
	if s == nil {
		return nil // Builder.Rebuild reports the unknown kind
	}
	if err := v.list(ctx, s); err != nil {
		return fmt.Errorf("list what has happened since: %w", err)
	}
	lastRead := min(r.hook.Reading.Coverage.To, r.now)
	if _, err := r.readLogFrom(ctx, max(f.NotBefore, lastRead.Add(-latestDelivery))); err != nil {
		return err
	}
	v.listedAt = r.now
	clear(v.listed)
	for _, action := range s.Actions {
		if err := v.findDeliveries(ctx, v.kind(s.Event, action)); err != nil {
			return err
		}
	}
	return nil
}

func (r *rebuilder) build(ctx context.Context, known *repositoryMemory, f ledger.Fact) ([]byte, error) {
	if r.builders[known.ID] == nil {
		repository, err := r.open(ctx, known)
		if err != nil {
			return nil, err
		}
		r.builders[known.ID] = &source.Builder{Repository: repository}
	}
	return r.builders[known.ID].Rebuild(ctx, f)
}

// headersOf has what a replay cannot work out from the hook.
func (r *rebuilder) headersOf(f ledger.Fact) ledger.Headers {
	header := http.Header{}
	header.Set(ledger.RebuiltHeader, "true")
	switch r.hook.Kind {
	case ledger.RepositoryHook:
		header.Set("X-GitHub-Hook-Installation-Target-Type", "repository")
		header.Set("X-GitHub-Hook-Installation-Target-ID", strconv.FormatInt(f.RepositoryID, 10))
	case ledger.OrganizationHook:
		header.Set("X-GitHub-Hook-Installation-Target-Type", "organization")
		header.Set("X-GitHub-Hook-Installation-Target-ID", strconv.FormatInt(r.builders[f.RepositoryID].OwnerID(), 10))
	}
	return ledger.Headers(header)
}

// saveStatus gives a fact a status, in the ledger and in the audit's report.
func (h *hookAudit) saveStatus(f *ledger.Fact, status ledger.FactStatus) error {
	had := f.Status
	*f = withStatus(*f, status, h.now)
	return h.save(ledger.FactChange{Fact: *f, Had: had})
}

// rebuildUnattended sends the hook's unlogged gaps, oldest first.
func (h *hookAudit) rebuildUnattended(ctx context.Context, pass reconciler.HookReport) error {
	if h.Replayer == nil {
		return nil
	}
	dismissal, err := h.ledger.DismissedBefore(h.ledgerCtx)
	if err != nil {
		return err
	}
	open, err := h.ledger.RebuildableGaps(h.ledgerCtx, h.hook.ID, dismissal.Before, h.records.inboxFrom, mostRebuiltAtOnce)
	if err != nil {
		return err
	}
	if len(open) == 0 {
		older, err := h.ledger.RebuildableGaps(h.ledgerCtx, h.hook.ID, dismissal.Before, 0, 1)
		if len(older) > 0 {
			h.report.RebuildsWait = "the gaps are from before the inbox's first delivery, so it cannot tell whether they arrived; check them, and use replay --rebuilt"
		}
		return err
	}
	h.report.RebuildsWait = h.reasonToWait(pass)
	if h.report.RebuildsWait != "" {
		return nil
	}
	if h.Replayer.Secret == "" {
		return errors.New("rebuild: the inbox takes only signed events, and no webhook secret is set")
	}
	shared := newRebuilder(h)
	items := make([]replay.Item, len(open))
	for i, f := range open {
		items[i] = shared.itemOf(f)
	}
	replayer := *h.Replayer
	replayer.Ledger = h.ledger
	replayer.StopsAtRefusal = true
	if err := replayer.Send(ctx, items); err != nil {
		return fmt.Errorf("send rebuilt events to --replay-to: %w", err)
	}
	return failureOf(items)
}

const mostRebuiltAtOnce = 5000

// reasonToWait is empty if the hook's gaps may be rebuilt with nobody watching.
func (h *hookAudit) reasonToWait(pass reconciler.HookReport) string {
	switch {
	case h.records.inboxFrom == 0:
		return "the hook does not deliver to the inbox, and only the inbox can tell what has arrived; check the gaps, and use replay --rebuilt"
	case h.hook.Trouble == ledger.Disabled:
		return "the hook is disabled; they go once it is active again"
	case pass.Stalled.Count > 0, pass.Pending.Count > 0 && pass.Requested > 0:
		return "failed deliveries are still being recovered, and may be older"
	}
	return ""
}

func failureOf(items []replay.Item) error {
	failed := slices.DeleteFunc(items, func(item replay.Item) bool { return item.Outcome != replay.Failed })
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%s not rebuilt, such as %s: %w", text.Count(len(failed), "event"), failed[0].Delivery.GUID, failed[0].Result.Err)
}

// Replay turns facts into the items of a replay by hand.
type Replay struct {
	Ledger     *ledger.Ledger
	Superseded subject.WhenSuperseded
	// CredentialsOf is not called in a dry run.
	CredentialsOf func(ledger.Hook) (*ghapi.Credentials, error)
	DryRun        bool
}

// Items returns an item for each of a hook's facts. A dry run's have the outcomes that the ledger alone shows.
// needsSecret is set if some are to be sent, and the hook signs its deliveries.
func (r Replay) Items(ctx context.Context, hook ledger.Hook, chosen []ledger.Fact) (items []replay.Item, needsSecret bool, err error) {
	a := &auditor{Options: Options{After: DefaultAfter, Superseded: r.Superseded}, ledger: r.Ledger, origin: r.Ledger, now: ledger.Now()}
	h, err := a.newHookAudit(ctx, hook)
	if err != nil {
		return nil, false, err
	}
	shared := newRebuilder(h)
	for _, f := range chosen {
		item := shared.itemOf(f)
		known, err := r.knownOutcome(h, f)
		if err != nil {
			return nil, false, err
		}
		item.Take(known)
		items = append(items, item)
	}
	if r.DryRun || !slices.ContainsFunc(items, func(item replay.Item) bool { return item.Outcome == replay.Unsent }) {
		return items, false, nil
	}
	return items, h.memory.HasSecret, r.connect(ctx, h)
}

func (r Replay) knownOutcome(h *hookAudit, f ledger.Fact) (replay.Rebuilt, error) {
	switch {
	case f.Status == ledger.FactSuperseded && r.Superseded != subject.Send:
		return replay.Rebuilt{Outcome: replay.Superseded, LaterGUID: f.OtherGUID}, nil
	case f.Status == ledger.FactOutdated:
		return withheldBy(f.Obstacle), nil
	case !canBeSent(f):
		return replay.Rebuilt{Outcome: replay.Settled}, nil
	case h.isForcedPast(f.Obstacle):
		return h.visitOf(f).cleared(f)
	case f.Obstacle != "" && (r.DryRun || !f.Obstacle.EndsGap()):
		return withheldBy(f.Obstacle), nil
	case !r.DryRun:
		return replay.Rebuilt{Outcome: replay.Unsent}, nil
	}
	later, err := h.visitOf(f).laterEvent(f, r.DryRun)
	if later != "" || err != nil {
		return replay.Rebuilt{Outcome: replay.Superseded, LaterGUID: later}, err
	}
	return h.visitOf(f).cleared(f)
}

func (r Replay) connect(ctx context.Context, h *hookAudit) (err error) {
	h.credentials, err = r.CredentialsOf(h.hook)
	switch {
	case err != nil:
		return fmt.Errorf("rebuilding reads from GitHub: %w", err)
	case h.credentials.Own().API() != h.hook.API:
		// The ledger never chooses where a credential goes.
		return fmt.Errorf("%s is on another GitHub: give --api-url %s, and a credential for it", h.hook, text.Quote(h.hook.API))
	}
	if err := h.credentials.Identify(ctx); err != nil {
		return err
	}
	if h.hook.Kind == ledger.AppHook && h.credentials.AppID() != h.hook.GitHubID {
		return fmt.Errorf("rebuilding for the %s needs that App's --app-id and private key", h.hook)
	}
	return nil
}
