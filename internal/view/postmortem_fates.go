package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// mostAffectedSubjects bounds the memory of a post-mortem.
const mostAffectedSubjects = 20_000

// failureCounter reads failed deliveries a batch at a time, and adds each to its outage.
type failureCounter struct {
	ledger *ledger.Ledger
	query  PostmortemQuery
	now    ledger.Time

	subjects     int
	unattributed int
}

// failedDelivery is a delivery with what the ledger knows of its payload.
type failedDelivery struct {
	reconciler.Entry
	facts      subject.Facts
	hasFacts   bool
	repository string // empty if its name is unknown, or there is none
	superseded bool
	atGitHub   bool
}

func (c *failureCounter) countHook(ctx context.Context, hook ledger.Hook, outages []*Outage) error {
	if len(outages) == 0 {
		return nil
	}
	countBatch := func(entries []reconciler.Entry) error {
		described, err := c.describe(ctx, hook, entries)
		for _, d := range described {
			c.count(d, outageAt(outages, d.FirstAt))
		}
		return err
	}
	if err := c.eachUnsettledBatch(ctx, hook, countBatch); err != nil {
		return err
	}
	return c.eachSettledBatch(ctx, hook, countBatch)
}

// eachUnsettledBatch takes each state from the planner, so that the report agrees with status and gaps.
func (c *failureCounter) eachUnsettledBatch(ctx context.Context, hook ledger.Hook, visit func([]reconciler.Entry) error) error {
	var (
		batch    []reconciler.Entry
		visitErr error
	)
	_, err := reconciler.Survey(ctx, c.ledger, hook, c.now, func(e reconciler.Entry) {
		if visitErr != nil || e.Cause == "" || e.Event == "ping" || e.FirstAt < c.query.Since || e.FirstAt > c.query.Until {
			return
		}
		batch = append(batch, e)
		if len(batch) == sqldb.BatchSize {
			visitErr = visit(batch)
			batch = nil
		}
	})
	if err != nil || visitErr != nil || len(batch) == 0 {
		return cmp.Or(err, visitErr)
	}
	return visit(batch)
}

func (c *failureCounter) eachSettledBatch(ctx context.Context, hook ledger.Hook, visit func([]reconciler.Entry) error) error {
	last := ledger.Delivery{FirstAt: c.query.Since}
	for {
		// The + 0 keeps the database's query planner off the index of all settled deliveries.
		rows, err := sqldb.All[ledger.Delivery](sqldb.Of(c.ledger).Read(ctx), `
			SELECT id, hook_id, guid, event, action, repository_id, attempt_id, first_at, last_at, ok_at, redeliveries, cause, settled_at, proof, saved`+
			failedDeliveries+`AND settled_at + 0 > 0 AND first_at BETWEEN ? AND ? AND (first_at > ? OR id > ?)
			ORDER BY first_at, id LIMIT ?`, hook.ID, last.FirstAt, c.query.Until, last.FirstAt, last.ID, sqldb.BatchSize)
		if err != nil || len(rows) == 0 {
			return err
		}
		batch := make([]reconciler.Entry, len(rows))
		for i, row := range rows {
			batch[i] = reconciler.Entry{Delivery: row, Decision: reconciler.Decision{State: reconciler.Settled}}
		}
		if err := visit(batch); err != nil {
			return err
		}
		last = rows[len(rows)-1]
	}
}

// describe works on a ledger that lacks the new tables, and then knows no subject.
func (c *failureCounter) describe(ctx context.Context, hook ledger.Hook, entries []reconciler.Entry) ([]failedDelivery, error) {
	policy, err := reconciler.PolicyOf(hook)
	if err != nil {
		return nil, err
	}
	var (
		guids         []string
		repositoryIDs []int64
	)
	for _, e := range entries {
		guids = append(guids, e.GUID)
		repositoryIDs = append(repositoryIDs, e.RepositoryID)
	}
	names, err := c.ledger.RepositoryNames(ctx, hook.API, repositoryIDs)
	if err != nil {
		return nil, err
	}
	q := sqldb.Of(c.ledger).Read(ctx)
	indexed, err := ledger.IndexEntriesIn(q, guids)
	if err != nil {
		return nil, err
	}
	superseded, err := sqldb.All[string](q, `SELECT guid FROM hookmend_deliveries WHERE hook_id + 0 = ? AND guid IN (?) AND superseded_by <> ''`, hook.ID, guids)
	if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
		return nil, err
	}
	described := make([]failedDelivery, len(entries))
	for i, e := range entries {
		entry, hasFacts := indexed[e.GUID]
		described[i] = failedDelivery{
			Entry:      e,
			facts:      entry.Facts,
			hasFacts:   hasFacts,
			repository: cmp.Or(names[e.RepositoryID].Name, entry.Repository),
			superseded: slices.Contains(superseded, e.GUID),
			atGitHub:   hook.Trouble != ledger.Gone && c.now.Sub(e.LastAt) < policy.Window,
		}
		if hook.Kind == ledger.RepositoryHook {
			described[i].repository = hook.Name
		}
	}
	return described, nil
}

func (c *failureCounter) count(d failedDelivery, outage *Outage) {
	if outage == nil {
		return
	}
	hasOnlyID := d.repository == "" && d.RepositoryID != 0
	if !c.query.wantsRepository(d.repository) {
		if hasOnlyID {
			c.unattributed++
		}
		return
	}
	if hasOnlyID {
		d.repository = fmt.Sprintf("id %d", d.RepositoryID)
	}
	fate := d.fate()
	outage.merge(fate)
	countName(&outage.Causes, d.Cause)
	countName(&outage.Events, d.Event)
	repository := outage.repository(d.repository)
	repository.merge(fate)

	if !d.hasFacts && subject.CanHaveOne(d.Event) {
		repository.UnknownSubjects++
		outage.UnknownSubjects.Count++
		if d.atGitHub {
			outage.UnknownSubjects.AtGitHub++
		}
	}
	c.countSubject(repository, d.facts, fate)
}

func (c *failureCounter) countSubject(repository *AffectedRepository, facts subject.Facts, fate Fates) {
	affected := affectedSubjectOf(facts)
	if affected == nil {
		return
	}
	// The key leaves out the repository's name, which a rename changes.
	key := string(affected.Kind) + " " + affected.Name
	switch {
	case repository.subjectsByKey[key] != nil:
		repository.subjectsByKey[key].merge(fate)
	case c.subjects >= mostAffectedSubjects:
		repository.Unlisted++
	default:
		c.subjects++
		affected.Fates = fate
		repository.subjectsByKey[key] = affected
		repository.Subjects = append(repository.Subjects, affected)
	}
}

func (d failedDelivery) fate() Fates {
	fate := Fates{Failed: 1}
	switch {
	case d.SettledBy == ledger.ByReplay:
		fate.Replayed = 1
	case d.SettledBy == ledger.ByReceipt && (d.Redeliveries == 0 || d.OKAt == 0):
		fate.Held = 1
	case d.State == reconciler.Settled:
		fate.Redelivered = 1
	case d.State == reconciler.Dismissed:
		fate.Dismissed = 1
	case d.State == reconciler.Skipped && d.superseded:
		fate.Superseded = 1
	case d.State == reconciler.Skipped:
		fate.Skipped = 1
	case d.GapKind() != "":
		fate.Gaps = 1
	default:
		fate.Pending = 1
	}
	return fate
}

// countName goes by way of a Digest, which keeps a Tally to a bounded number of names.
func countName(tally *reconciler.Tally, name string) {
	digest := reconciler.Digest{Events: *tally}
	digest.Merge(reconciler.Digest{Events: reconciler.Tally{{Name: name, Count: 1}}})
	*tally = digest.Events
}

// Fates counts failed deliveries by what became of them. Failed is the sum of the others.
type Fates struct {
	Failed int `json:"failed"`

	Redelivered int `json:"redelivered"`
	Replayed    int `json:"replayed"`
	Held        int `json:"held"` // a receipt shows that the receiver had them all the same

	Superseded int `json:"superseded"`
	Skipped    int `json:"skipped"`
	Dismissed  int `json:"dismissed"`
	Pending    int `json:"pending"`
	Gaps       int `json:"gaps"`
}

// CameBack is how many the receiver has.
func (f Fates) CameBack() int { return f.Redelivered + f.Replayed + f.Held }

// Owed is how many the receiver should have, and has not.
func (f Fates) Owed() int { return f.Pending + f.Gaps }

func (f *Fates) merge(other Fates) {
	f.Failed += other.Failed
	f.Redelivered += other.Redelivered
	f.Replayed += other.Replayed
	f.Held += other.Held
	f.Superseded += other.Superseded
	f.Skipped += other.Skipped
	f.Dismissed += other.Dismissed
	f.Pending += other.Pending
	f.Gaps += other.Gaps
}

// UnknownSubjects counts the failed deliveries that are about something, and whose payload hookmend has never seen.
type UnknownSubjects struct {
	Count    int `json:"count"`
	AtGitHub int `json:"at_github"` // those whose payload can still be fetched
}

func (u *UnknownSubjects) merge(other UnknownSubjects) {
	u.Count += other.Count
	u.AtGitHub += other.AtGitHub
}

// AffectedRepository is what an outage did to one repository.
type AffectedRepository struct {
	// Name is "id 123" if only the id is known, and empty for the events of no repository.
	Name string `json:"name"`
	Fates
	UnknownSubjects int `json:"unknown_subjects"`
	// Unlisted counts the deliveries whose subjects are known, but did not fit in the report.
	Unlisted int                `json:"unlisted"`
	Subjects []*AffectedSubject `json:"subjects"`

	subjectsByKey map[string]*AffectedSubject
}

// AffectedSubject is what an outage did to one branch, tag, pull request or issue.
type AffectedSubject struct {
	Subject subject.Subject `json:"subject"`
	Kind    AffectedKind    `json:"kind"`
	Name    string          `json:"name"` // "main" or "42"
	Fates
}

// AffectedKind is a kind of subject that a post-mortem lists. Runs, jobs and checks are too many, and mean little by their ids.
type AffectedKind string

// The kinds of AffectedSubject.
const (
	AffectedBranch      AffectedKind = "branch"
	AffectedTag         AffectedKind = "tag"
	AffectedRef         AffectedKind = "ref"
	AffectedPullRequest AffectedKind = "pull request"
	AffectedIssue       AffectedKind = "issue"
)

var affectedKindsInOrder = []AffectedKind{AffectedBranch, AffectedTag, AffectedRef, AffectedPullRequest, AffectedIssue}

// affectedSubjectOf returns nil for a subject that is not listed.
func affectedSubjectOf(facts subject.Facts) *AffectedSubject {
	kind, name := facts.Subject.Split()
	affected := &AffectedSubject{Subject: facts.Subject, Name: name}
	switch {
	case kind == subject.Branch:
		affected.Kind = AffectedBranch
	case kind == subject.Tag:
		affected.Kind = AffectedTag
	case kind == subject.Ref:
		affected.Kind = AffectedRef
	case kind == subject.Number && facts.PullRequest:
		affected.Kind = AffectedPullRequest
	case kind == subject.Number:
		affected.Kind = AffectedIssue
	default:
		return nil
	}
	return affected
}

func (o *Outage) repository(name string) *AffectedRepository {
	key := strings.ToLower(name)
	if o.repositoriesByName[key] == nil {
		o.repositoriesByName[key] = &AffectedRepository{Name: name, Subjects: []*AffectedSubject{}, subjectsByKey: map[string]*AffectedSubject{}}
		o.Repositories = append(o.Repositories, o.repositoriesByName[key])
	}
	return o.repositoriesByName[key]
}

// sortAffected puts first whatever is still owed something.
func (o *Outage) sortAffected() {
	o.Causes = reconciler.Tally(o.Causes.Sorted())
	o.Events = reconciler.Tally(o.Events.Sorted())
	slices.SortFunc(o.Repositories, func(a, b *AffectedRepository) int {
		return cmp.Or(OwedFirst(a.Fates, b.Fates), cmp.Compare(a.Name, b.Name))
	})
	for _, repository := range o.Repositories {
		slices.SortFunc(repository.Subjects, func(a, b *AffectedSubject) int {
			byKind := cmp.Compare(slices.Index(affectedKindsInOrder, a.Kind), slices.Index(affectedKindsInOrder, b.Kind))
			return cmp.Or(byKind, OwedFirst(a.Fates, b.Fates), cmp.Compare(a.Name, b.Name))
		})
	}
}

// OwedFirst orders by how many deliveries are still owed, and then by how many failed. The most come first.
func OwedFirst(a, b Fates) int {
	return cmp.Or(cmp.Compare(b.Owed(), a.Owed()), cmp.Compare(b.Failed, a.Failed))
}
