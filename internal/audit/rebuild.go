package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hookmend/hookmend/internal/audit/source"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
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
	later, err := v.laterEvent(*f)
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
	if passed, hasPassed := errors.AsType[source.Unrebuildable](err); hasPassed {
		f.Obstacle = passed.Obstacle
		status := f.Status
		if f.Obstacle.EndsGap() {
			status = ledger.FactOutdated
		}
		return withheldBy(f.Obstacle), r.saveStatus(f, status)
	}
	return replay.Rebuilt{Outcome: replay.Unsent, Payload: ledger.Payload{Headers: r.headersOf(*f), Body: body}}, err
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
