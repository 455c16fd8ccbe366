package view

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/reconciler"
)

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
