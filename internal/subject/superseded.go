package subject

import (
	"cmp"
	"slices"
)

// Event is a known event about a subject.
type Event struct {
	Facts
	GUID string
	// Arrived says that the receiver or destination has it. One that was withheld has not arrived.
	Arrived bool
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

// Superseded finds the events that have not arrived although a provably later one has. It returns the GUID of that later event
// by the GUID of the stale one. In any doubt an event is left out, so that it is sent.
func Superseded(events []Event) map[string]string {
	type thread struct{ subject, event string }
	threads := map[thread][]Event{}
	for _, e := range events {
		if e.Subject != "" {
			key := thread{subject: e.Subject.Key(), event: e.Event}
			threads[key] = append(threads[key], e)
		}
	}
	laterOf := map[string]string{}
	for _, thread := range threads {
		findSuperseded(thread, laterOf)
	}
	return laterOf
}

// findSuperseded is given events of one kind about one subject. Of several later events, it names the earliest.
func findSuperseded(thread []Event, laterOf map[string]string) {
	slices.SortStableFunc(thread, func(a, b Event) int { return cmp.Compare(a.ChangedAt, b.ChangedAt) })
	var waiting, arrived []Event
	for _, e := range thread {
		if e.Arrived {
			arrived = append(arrived, e)
		} else if CanBeSuperseded(e.Event, e.Action) {
			waiting = append(waiting, e)
		}
	}
	links := linksOf(thread)
	for _, later := range arrived {
		if len(waiting) == 0 {
			return
		}
		isStale := staleTest(later, arrived, links)
		waiting = slices.DeleteFunc(waiting, func(e Event) bool {
			stale := e.GUID != later.GUID && isStale(e.Facts)
			if stale {
				laterOf[e.GUID] = later.GUID
			}
			return stale
		})
	}
}

// staleTest returns the test of whether one event that has arrived supersedes another.
func staleTest(later Event, arrived []Event, links links) func(Facts) bool {
	switch later.Event {
	case "push":
		return links.precedes(later.Facts)
	case "workflow_job":
		return func(e Facts) bool {
			return later.Action == "completed" || later.Action == "in_progress" && e.Action != "in_progress"
		}
	case "workflow_run":
		return func(e Facts) bool { return isLaterRun(later.Facts, e) }
	case "check_run":
		return func(Facts) bool { return later.Action == "completed" }
	case "pull_request":
		staysClosed := later.Action == "closed" && !reopenedSince(later.Facts, arrived)
		return func(e Facts) bool { return supersedesPullRequest(later.Facts, e, staysClosed) }
	default:
		return func(e Facts) bool { return undoes(later.Facts, e) }
	}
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

// reopenedSince reports whether any event that has arrived may show the pull request open after a close.
func reopenedSince(closing Facts, arrived []Event) bool {
	return slices.ContainsFunc(arrived, func(other Event) bool {
		mayBeOpen := other.Action != "closed" && other.State != Closed && other.State != Merged
		return mayBeOpen && (other.ChangedAt == 0 || other.ChangedAt >= closing.ChangedAt)
	})
}

func supersedesPullRequest(later, e Facts, staysClosed bool) bool {
	switch {
	case e.Action == "closed":
		return e.State == Closed && undoes(later, e)
	case later.Action == "closed" && later.State == Merged, staysClosed && isStrictlyLater(later, e):
		return true
	case e.Action == "synchronize":
		movesHead := later.Action == "synchronize" && later.After != "" && e.After != "" && later.After != e.After
		return movesHead && isStrictlyLater(later, e)
	}
	return undoes(later, e)
}
