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

// CanBeSuperseded reports whether any later event could make an event of this kind stale. It needs no payload.
func CanBeSuperseded(event, action string) bool {
	switch event {
	case "push":
		return true
	case "workflow_job":
		return action == "queued" || action == "waiting" || action == "in_progress"
	case "workflow_run":
		return action == "requested" || action == "in_progress"
	case "check_run":
		return action == "created"
	case "pull_request":
		return action == "opened" || action == "synchronize" || isCloseOrReopen(action)
	case "issues":
		return isCloseOrReopen(action)
	}
	return false
}

// CanSupersede reports whether an event of this kind can show that another of the same event is stale, or that it is not. It needs no payload.
func CanSupersede(event, action string) bool {
	switch event {
	case "push", "workflow_run":
		return true
	case "workflow_job":
		return action == "in_progress" || action == "completed"
	case "check_run":
		return action == "completed"
	case "pull_request":
		return action == "synchronize" || isCloseOrReopen(action)
	case "issues":
		return isCloseOrReopen(action)
	}
	return false
}

func isCloseOrReopen(action string) bool { return action == "closed" || action == "reopened" }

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
		return supersedesPullRequest(mark.Facts, e.Facts)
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

var runActions = []string{"requested", "in_progress", "completed"}

func isLaterRun(later, e Facts) bool {
	if e.Attempt == 0 {
		return false
	}
	return later.Attempt > e.Attempt ||
		later.Attempt == e.Attempt && slices.Index(runActions, later.Action) > slices.Index(runActions, e.Action)
}

func isStrictlyLater(later, e Facts) bool { return e.ChangedAt > 0 && later.ChangedAt > e.ChangedAt }

// undoes reports whether one event closes what another reopened, or the reverse.
func undoes(later, e Facts) bool {
	return isCloseOrReopen(later.Action) && isCloseOrReopen(e.Action) && later.Action != e.Action && isStrictlyLater(later, e)
}

func supersedesPullRequest(later, e Facts) bool {
	switch {
	case e.Action == "closed":
		return e.State == Closed && (later.State == Merged || undoes(later, e))
	case later.Action == "closed":
		return later.State == Merged || isStrictlyLater(later, e)
	case e.Action == "synchronize" && later.Action == "synchronize":
		return later.After != "" && e.After != "" && later.After != e.After && isStrictlyLater(later, e)
	}
	return false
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
