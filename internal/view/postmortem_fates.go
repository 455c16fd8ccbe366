package view

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// mostAffectedSubjects bounds the memory of a post-mortem.
const mostAffectedSubjects = 20_000

// failureCounter reads failed deliveries a batch at a time, and adds each to its outage.
type failureCounter struct {
	chosen Selection
	query  PostmortemQuery
	now    ledger.Time

	subjects     int
	unattributed int
}

func (c *failureCounter) countHook(ctx context.Context, hook ledger.Hook, outages []*Outage) error {
	policy, err := ledger.PolicyOf(hook)
	if err != nil || len(outages) == 0 {
		return err
	}
	// What has not come back goes first, so that its subjects are the ones that fit in the report.
	for _, settled := range []bool{false, true} {
		for batch, err := range c.chosen.Ledger.FailedDeliveries(ctx, hook.ID, c.query.times(), settled) {
			if err != nil {
				return err
			}
			rows := make([]ledger.ListRow, len(batch))
			for i, d := range batch {
				rows[i].Delivery = d
			}
			items, err := c.chosen.describe(ctx, rows, c.now)
			if err != nil {
				return err
			}
			for _, it := range items {
				canBeFetched := hook.Trouble != ledger.Gone && c.now.Sub(it.Row.LastAt) < policy.Window
				c.count(it, canBeFetched, outageAt(outages, it.Time))
			}
		}
	}
	return nil
}

func (c *failureCounter) count(it Item, canBeFetched bool, outage *Outage) {
	if outage == nil {
		return
	}
	if !c.query.wantsRepository(it.Repository) {
		if it.Repository != "" && !it.hasRepositoryName() {
			c.unattributed++
		}
		return
	}
	fate := it.fate()
	outage.merge(fate)
	if fate.Redelivered+fate.Replayed > 0 {
		outage.RecoveredAt = max(outage.RecoveredAt, it.Row.SettledAt)
	}
	outage.Causes.Add(it.Cause, 1)
	outage.Events.Add(it.Event, 1)
	repository := outage.repository(it.Repository)
	repository.merge(fate)
	if !it.SubjectKnown {
		repository.UnknownSubjects++
		outage.UnknownSubjects.Count++
		if canBeFetched {
			outage.UnknownSubjects.AtGitHub++
		}
	}
	c.countSubject(repository, it, fate)
}

func (c *failureCounter) countSubject(repository *AffectedRepository, it Item, fate Fates) {
	affected := affectedSubjectOf(it)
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

// fate is what became of a delivery that failed at first.
func (it Item) fate() Fates {
	fate := Fates{Failed: 1}
	switch d := it.Row; {
	case d.SettledBy == ledger.ByReplay:
		fate.Replayed = 1
	case d.SettledBy == ledger.ByReceipt && (d.Redeliveries == 0 || d.OKAt == 0):
		fate.Held = 1
	case d.SettledAt > 0:
		fate.Redelivered = 1
	case it.State == ledger.StateDismissed:
		fate.Dismissed = 1
	case it.State == ledger.StateSkipped && d.SupersededBy != "":
		fate.Superseded = 1
	case it.State == ledger.StateSkipped:
		fate.Skipped = 1
	case it.State == ledger.StateGap:
		fate.Gaps = 1
	default:
		fate.Pending = 1
	}
	return fate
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
func affectedSubjectOf(it Item) *AffectedSubject {
	kind, name := it.Subject.Split()
	affected := &AffectedSubject{Subject: it.Subject, Name: name}
	switch {
	case kind == subject.Branch:
		affected.Kind = AffectedBranch
	case kind == subject.Tag:
		affected.Kind = AffectedTag
	case kind == subject.Ref:
		affected.Kind = AffectedRef
	case kind == subject.Number && it.isPullRequest:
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
	o.Causes = ledger.Tally(o.Causes.Sorted())
	o.Events = ledger.Tally(o.Events.Sorted())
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
