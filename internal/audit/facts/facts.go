// Package facts holds what the audit has seen happen on GitHub, and what became of each thing.
// A fact that has no delivery is an unlogged gap, so everything that shows gaps reads this package.
package facts

import (
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Unlogged is the kind of gap for something that happened, and of which no delivery can be found.
const Unlogged ledger.GapKind = "unlogged"

// RebuiltHeader marks an event that hookmend assembled from GitHub's API. Its value is "true".
const RebuiltHeader = "X-Hookmend-Rebuilt"

// Fact is one thing that happened in a repository, as one hook should have been told of it.
type Fact struct {
	// GUID is derived from what happened, so it is the same on every run and in every ledger.
	GUID           string `db:"guid"`
	HookID         int64  `db:"hook_id"`
	RepositoryID   int64  `db:"repository_id"`
	InstallationID int64  `db:"installation_id"` // for an App's hook

	// Facts is what the event's payload would say about its subject.
	subject.Facts
	// Key is what the fact shares with its delivery, within its repository.
	Key string      `db:"match_key"`
	At  ledger.Time `db:"happened_at"`
	// NotBefore is the earliest that it can have happened. It differs from At where GitHub's time may have been moved since.
	NotBefore ledger.Time `db:"not_before"`
	// Sequence orders the facts that share a second.
	Sequence int64  `db:"sequence"`
	URL      string `db:"url"`   // of the thing's page on GitHub
	Actor    string `db:"actor"` // a login, where rebuilding cannot find it again
	Forced   bool   `db:"forced"`

	Obstacle Obstacle `db:"obstacle"`
	Status   Status   `db:"status"`
	// OtherGUID is the delivery that the fact is paired or matched with, or the event that superseded it.
	OtherGUID string `db:"other_guid"`
	// OpenedAt is when it was first named, as a gap or as Uncertain. It is zero again once its delivery has turned up.
	OpenedAt    ledger.Time `db:"opened_at"`
	ClosedAt    ledger.Time `db:"closed_at"` // when it was rebuilt, or found to be superseded or outdated
	DismissedAt ledger.Time `db:"dismissed_at"`
	Note        string      `db:"note"`
}

// Status says what is known about a fact's delivery.
type Status string

// The statuses.
const (
	Waiting Status = "waiting" // its delivery may still come
	Paired  Status = "paired"  // with a row of the log, by time alone
	Matched Status = "matched" // with a payload, by key
	Ignored Status = "ignored" // no delivery was due, or the evidence is gone

	Missing Status = "missing" // an unlogged gap
	Skipped Status = "skipped" // it would be Missing, but the hook's filters leave it out
	// Uncertain facts happened in a blind gap, without the inbox. They may have arrived, so they are not gaps.
	Uncertain Status = "uncertain"

	Rebuilt    Status = "rebuilt"    // the receiver took a rebuilt event
	Superseded Status = "superseded" // a later event about its subject has arrived
	Outdated   Status = "outdated"   // it has no delivery, and what it would announce is no longer so
)

// Obstacle is why a fact cannot be rebuilt.
type Obstacle string

// The obstacles. The first two end a gap, since another event tells the receiver the present state.
const (
	Started   Obstacle = "started"   // the job is no longer queued
	Reversed  Obstacle = "reversed"  // the issue or pull request has been reopened or closed again
	Edited    Obstacle = "edited"    // the comment no longer has its first text
	Forgotten Obstacle = "forgotten" // GitHub no longer has the thing
	// Overtaken is for a push whose branch has moved on, by pushes that may or may not have arrived.
	Overtaken Obstacle = "overtaken"
)

// EndsGap reports whether the obstacle means that the receiver has no more use for the event.
func (o Obstacle) EndsGap() bool { return o == Started || o == Reversed }

// Reason says it in words that follow "because".
func (o Obstacle) Reason() string {
	switch o {
	case Started:
		return "the job is no longer queued"
	case Reversed:
		return "it has been reopened or closed again since"
	case Edited:
		return "the comment has been edited since"
	case Forgotten:
		return "GitHub no longer has it"
	case Overtaken:
		return "the branch has moved on since, and an old push could undo newer work"
	}
	return ""
}

// Name is the event with its action, as filters write it.
func (f Fact) Name() string { return f.Delivery().Name() }

// Delivery describes the fact as the delivery that GitHub should have made. Its ID is zero.
func (f Fact) Delivery() ledger.Delivery {
	return ledger.Delivery{
		HookID: f.HookID, GUID: f.GUID, Event: f.Event, Action: f.Action, RepositoryID: f.RepositoryID, FirstAt: f.At, FirstRead: true,
	}
}

// IsDismissed reports whether someone has given the fact up, by its GUID or with everything before a time.
func (f Fact) IsDismissed(dismissedBefore ledger.Time) bool {
	return f.DismissedAt > 0 || f.At < dismissedBefore
}

// IsOpenGap reports whether the fact counts as a gap.
func (f Fact) IsOpenGap(dismissedBefore ledger.Time) bool {
	return f.Status == Missing && !f.IsDismissed(dismissedBefore)
}
