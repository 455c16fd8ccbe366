// Package wait decides how a run, a commit's checks, a conversation or a pull request has ended.
//
// Events and GitHub's answers both become Facts. A State collects them, and gives a Result that does not depend on
// their order or on repeats. All of that is pure. Only Waiter has a clock, and it reads through the Inbox and GitHub interfaces.
package wait

import (
	"cmp"
	"strings"

	"github.com/hookmend/hookmend/ledger"
)

// Facts is the little that waiting needs from some events, or from GitHub's answers.
type Facts struct {
	Checks       []Check       `json:"checks,omitempty"`
	Heads        []Head        `json:"heads,omitempty"`
	PullRequests []PullRequest `json:"pull_requests,omitempty"`
	Comments     []Comment     `json:"comments,omitempty"`
}

// Append adds more facts.
func (f *Facts) Append(more Facts) {
	f.Checks = append(f.Checks, more.Checks...)
	f.Heads = append(f.Heads, more.Heads...)
	f.PullRequests = append(f.PullRequests, more.PullRequests...)
	f.Comments = append(f.Comments, more.Comments...)
}

// IsEmpty reports whether there is no fact at all.
func (f Facts) IsEmpty() bool {
	return len(f.Checks)+len(f.Heads)+len(f.PullRequests)+len(f.Comments) == 0
}

// The events that waiting reads.
const (
	WorkflowRun      = "workflow_run"
	CheckRun         = "check_run"
	Status           = "status"
	Push             = "push"
	PullRequestEvent = "pull_request"
	IssueComment     = "issue_comment"
	ReviewComment    = "pull_request_review_comment"
	Review           = "pull_request_review"
)

// Check is a workflow run, a check run or a commit status, as it stood at one moment.
type Check struct {
	Kind    string `json:"kind"` // WorkflowRun, CheckRun or Status
	ID      int64  `json:"id,string"`
	Suite   int64  `json:"suite,string,omitempty"`
	Name    string `json:"name"`
	Commit  string `json:"sha"`
	Attempt int64  `json:"attempt,omitempty"` // of a workflow run
	// Conclusion is GitHub's word. It is empty while the check is unfinished.
	Conclusion string      `json:"conclusion"`
	URL        string      `json:"url"`
	StartedAt  ledger.Time `json:"started_at"`
	ChangedAt  ledger.Time `json:"changed_at"`
}

// Outcome says whether the check passed. A conclusion that we do not know is a failure.
func (c Check) Outcome() Outcome {
	switch c.Conclusion {
	case "":
		return Pending
	case "success", "skipped", "neutral":
		return Passed
	}
	return Failed
}

// checkKey is the same for every attempt of one check.
type checkKey struct {
	commit, kind, name string
	// group is a check run's suite, or a workflow run's id. Each run has a suite of its own, and can change its name.
	group int64
}

func (c Check) key() checkKey {
	switch c.Kind {
	case WorkflowRun:
		return checkKey{commit: c.Commit, kind: c.Kind, group: c.ID}
	case Status:
		return checkKey{commit: c.Commit, kind: c.Kind, name: strings.ToLower(c.Name)}
	}
	return checkKey{commit: c.Commit, kind: c.Kind, name: c.Name, group: c.Suite}
}

// compareVersions orders two reports of one check, earlier first. Where nothing else tells them apart, a failure is the later.
//
// A new attempt of a workflow run has a higher number, and one of a check run or a status has a higher id.
// An attempt of a workflow run never starts again, but an App can restart a check run under its old id.
func compareVersions(a, b Check) int {
	byProgress := 0
	if a.Kind == WorkflowRun {
		byProgress = compareBools(a.Outcome() != Pending, b.Outcome() != Pending)
	}
	return cmp.Or(
		cmp.Compare(a.ID, b.ID),
		cmp.Compare(a.Attempt, b.Attempt),
		byProgress,
		cmp.Compare(a.ChangedAt, b.ChangedAt),
		compareBools(a.Outcome() == Failed, b.Outcome() == Failed),
		cmp.Compare(a.Conclusion, b.Conclusion),
	)
}

// compareBools puts false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// LatestChecks keeps the latest report of each check.
func LatestChecks(checks []Check) []Check {
	var latest []Check
	positions := map[checkKey]int{}
	for _, check := range checks {
		i, known := positions[check.key()]
		if !known {
			positions[check.key()] = len(latest)
			latest = append(latest, check)
		} else if compareVersions(check, latest[i]) > 0 {
			latest[i] = check
		}
	}
	return latest
}

// Head is the commit that a branch or a pull request was at.
type Head struct {
	Commit string      `json:"sha"`              // empty once a branch is deleted
	Before string      `json:"before,omitempty"` // the commit that it moved from, if the event was a move
	At     ledger.Time `json:"at"`
}

// The states of a pull request.
const (
	Open   = "open"
	Closed = "closed"
	Merged = "merged"
)

// PullRequest is how a pull request stood at one moment.
type PullRequest struct {
	State string      `json:"state"`
	URL   string      `json:"url"`
	At    ledger.Time `json:"at"`
}

// The states of a review that decide something.
const (
	Approved         = "approved"
	ChangesRequested = "changes_requested"
	Dismissed        = "dismissed"
)

// Comment is a comment on an issue or a pull request, a comment on a line, or a review.
type Comment struct {
	Kind   string      `json:"kind"` // IssueComment, ReviewComment or Review
	ID     int64       `json:"id,string"`
	Author string      `json:"author"`
	Text   string      `json:"text"`
	State  string      `json:"state,omitempty"` // of a review, in lower case
	Path   string      `json:"path,omitempty"`  // of the file that a comment on a line is in
	URL    string      `json:"url"`
	At     ledger.Time `json:"at"`
	// Cursor and ReceivedAt are those of its event. They are zero if only GitHub has told of it.
	Cursor     int64       `json:"cursor,string,omitempty"`
	ReceivedAt ledger.Time `json:"received_at,omitzero"`
}
