package subject

import "slices"

// Events names the events whose payloads can have a subject of this kind.
func (k Kind) Events() []string {
	switch k {
	case Branch, Tag, Ref:
		return []string{"push", "create", "delete"}
	case Number:
		return []string{
			"pull_request", "pull_request_review", "pull_request_review_comment", "pull_request_review_thread", "issues", "issue_comment",
		}
	case Run:
		return []string{"workflow_run"}
	case Job:
		return []string{"workflow_job"}
	case Check:
		return []string{"check_run"}
	case Release:
		return []string{"release"}
	default:
		return nil
	}
}

// CanHaveOne reports whether an event of this name can have a subject.
func CanHaveOne(event string) bool { return slices.Contains(EventsWithOne, event) }

// EventsWithOne names the events that can have a subject.
var EventsWithOne = slices.Concat(Branch.Events(), Number.Events(), Run.Events(), Job.Events(), Check.Events(), Release.Events())

// HasFacts reports whether a payload of this event says more than its repository and action. A status has no subject, but names a commit.
func HasFacts(event string) bool { return CanHaveOne(event) || event == "status" }
