package subject

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// IsAudited reports whether the audit covers an action of an event, and so whether such an event can be rebuilt.
func IsAudited(event, action string) bool {
	switch event {
	case "push":
		return action == ""
	case "issues", "pull_request":
		return slices.Contains([]string{"opened", "closed", "reopened"}, action)
	case "issue_comment":
		return action == "created"
	case "workflow_job":
		return action == "queued" || action == "completed"
	case "workflow_run":
		return action == "completed"
	}
	return false
}

// MatchKey is what all announcements of one thing share, whether GitHub or the audit made them.
// It leaves the repository out, so that it outlasts a rename. It is empty for an event that the audit does not cover.
func MatchKey(f Facts) string {
	if !IsAudited(f.Event, f.Action) || f.Subject == "" {
		return ""
	}
	key := f.Event + " " + f.Action + " " + strings.TrimPrefix(string(f.Subject), f.Subject.Repository())
	switch f.Event {
	case "push":
		return key + " " + f.Before + " " + f.After
	case "issue_comment":
		return key + " " + f.After
	case "workflow_run":
		return key + " " + strconv.FormatInt(f.Attempt, 10)
	}
	return key
}

// Repeats reports whether another event can have the same MatchKey, so that only their times tell them apart.
// An issue can be closed a second time, and a branch can be moved back and then forward again.
func Repeats(f Facts) bool {
	return IsAudited(f.Event, f.Action) && (f.Event == "push" || f.Action == "closed" || f.Action == "reopened")
}

// SecondsApart is how far two events are from each other, by the times in their payloads.
func SecondsApart(a, b Facts) int64 { return max(a.ChangedAt-b.ChangedAt, b.ChangedAt-a.ChangedAt) }

// ClockSlack is how much earlier than a thing's own time its delivery can seem to be, by the inbox's clock.
const ClockSlack = 5 * time.Minute

// sameMoment is how many seconds GitHub's records of one moment may differ by.
const sameMoment = 5

// SameEvent reports whether two payloads of one repository surely announce the same thing.
func SameEvent(a, b Facts) bool {
	key := MatchKey(a)
	return key != "" && key == MatchKey(b) && (!Repeats(a) || SecondsApart(a, b) <= sameMoment)
}
