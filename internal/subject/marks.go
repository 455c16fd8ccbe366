package subject

import (
	"slices"
	"strconv"
)

// A mark is the latest event about a subject that has arrived at a receiver. This file says which event that is, and what it makes stale.

// Occurrence is one event, with what its payload says.
type Occurrence struct {
	Facts
	GUID string `db:"guid"`
	// RepositoryID is optional. With it, a mark outlasts a change of the repository's name.
	RepositoryID int64 `db:"repository_id"`
}

// MarkName tells a receiver's marks apart.
type MarkName string

// headOfPullRequest is the one mark that is not named after its event. A pull request's other mark is that of its state.
const headOfPullRequest = "head"

func (e Occurrence) markName(kind string) MarkName {
	about := e.Subject.Key()
	if e.RepositoryID != 0 {
		about = strconv.FormatInt(e.RepositoryID, 10) + e.Subject.thing()
	}
	return MarkName(kind + " " + about)
}

// MovesMark names the mark that the event can become by arriving.
func (e Occurrence) MovesMark() (name MarkName, moves bool) {
	if e.Subject == "" || !CanSupersede(e.Event, e.Action) {
		return "", false
	}
	if e.Action == "synchronize" {
		return e.markName(headOfPullRequest), true
	}
	return e.markName(e.Event), true
}

// JudgedBy names the marks that can make the event stale.
func (e Occurrence) JudgedBy() []MarkName {
	switch {
	case e.Subject == "" || !CanBeSuperseded(e.Event, e.Action):
		return nil
	case e.Action == "synchronize":
		return []MarkName{e.markName(headOfPullRequest), e.markName(e.Event)}
	}
	return []MarkName{e.markName(e.Event)}
}

// SupersedingActions names the actions of the later events that can show one of this kind to be stale, or not to be. It needs no payload.
func SupersedingActions(event, action string) []string {
	switch {
	case event == "push":
		return []string{""}
	case event == "workflow_run":
		return runActions
	case event == "workflow_job" && action != "in_progress":
		return []string{"in_progress", "completed"}
	case event == "workflow_job", event == "check_run":
		return []string{"completed"}
	case action == "synchronize":
		return []string{"synchronize", "closed", "reopened"}
	}
	return []string{"closed", "reopened"}
}

// CanUndoWork reports whether a stale event of this kind can roll back a deployment or a build. Such a one is never sent in doubt.
func CanUndoWork(event string) bool { return event == "push" || event == "pull_request" }

// Supersedes reports whether a mark, which must be one that JudgedBy names, makes an event stale.
func (mark Occurrence) Supersedes(e Occurrence, links Links) bool {
	if mark.GUID == e.GUID {
		return false
	}
	switch e.Event {
	case "push":
		return isLaterPush(mark.Facts, e.Facts, links)
	case "workflow_job":
		return mark.Action == "completed" || e.Action != "in_progress"
	case "workflow_run":
		return isLaterRun(mark.Facts, e.Facts)
	case "check_run":
		return true
	case "pull_request":
		return supersedesPullRequest(mark.Facts, e.Facts, mark.Action == "closed")
	}
	return undoes(mark.Facts, e.Facts)
}

// Replaces reports whether an arrival takes the place of the mark that MovesMark names.
func (e Occurrence) Replaces(mark Occurrence, links Links) bool {
	switch {
	case e.GUID == mark.GUID:
		return false
	case e.Event == "push":
		return !isLaterPush(mark.Facts, e.Facts, links)
	case e.Event == "workflow_job", e.Event == "check_run":
		return mark.Action != "completed"
	case e.Event == "workflow_run":
		return e.Attempt > 0 && !isLaterRun(mark.Facts, e.Facts)
	case isCloseOrReopen(e.Action) && (e.State == Merged || mark.State == Merged):
		return e.State == Merged // nothing follows a merge
	case e.Action == "closed" && e.ChangedAt == mark.ChangedAt:
		return false // a close and a reopening in one second are taken to have left it open, which withholds less
	}
	return !isStrictlyLater(mark.Facts, e.Facts)
}

// MayBeReopened reports whether the mark is a close that a later reopening would undo.
func (mark Occurrence) MayBeReopened() bool {
	return mark.Event == "pull_request" && mark.Action == "closed" && mark.State != Merged
}

// Links returns the commits to which known pushes moved one ref from a commit.
// Commit timestamps prove nothing, since a force push can move a ref to an older commit.
type Links func(from string) []string

// MostLinks is how many pushes are followed from one commit, so that a long branch costs no more than a short one.
const MostLinks = 100

// isLaterPush goes by the repository's pushed_at. GitHub may build a payload late, with the time of a later push, so links can overrule that.
// After a rollback or a deletion they lead both ways, and prove nothing.
func isLaterPush(mark, e Facts, links Links) bool {
	switch {
	case e.ChangedAt == 0 || mark.ChangedAt < e.ChangedAt:
		return false
	case mark.ChangedAt == e.ChangedAt:
		return !links.lead(mark, e) && links.lead(e, mark)
	}
	return !links.lead(mark, e) || links.lead(e, mark)
}

// lead reports whether known pushes lead from where one push left a ref to where another found it.
func (links Links) lead(from, to Facts) bool {
	if from.After == "" || to.Before == "" {
		return false
	}
	reached := []string{from.After}
	for i := 0; i < len(reached) && i < MostLinks && !slices.Contains(reached, to.Before); i++ {
		for _, next := range links(reached[i]) {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return slices.Contains(reached, to.Before)
}

// SharesMarkWith reports whether two events would move the same mark, as two pushes to one ref do.
func (e Occurrence) SharesMarkWith(other Occurrence) bool {
	name, moves := e.MovesMark()
	otherName, _ := other.MovesMark()
	return moves && name == otherName
}
