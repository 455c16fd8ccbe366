// Package wait decides how a run, a commit's checks, a conversation or a pull request has ended.
//
// Events and GitHub's answers both become Reports. A State collects them, and gives a Result that does not depend on
// their order or on repeats. All of that is pure. Only Waiter has a clock. It reads through the Inbox and GitHub
// interfaces, which LedgerInbox and Asker implement.
package wait

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ledger"
)

// Reports is the little that waiting needs from some events, or from GitHub's answers.
type Reports struct {
	Checks       []Check       `json:"checks,omitempty"`
	Heads        []Head        `json:"heads,omitempty"`
	PullRequests []PullRequest `json:"pull_requests,omitempty"`
	Comments     []Comment     `json:"comments,omitempty"`
	// BranchRuns has the commits that pushes to the topic's branch have started runs for, and when.
	BranchRuns []Head `json:"branch_runs,omitempty"`
}

// Append adds more reports.
func (f *Reports) Append(more Reports) {
	f.Checks = append(f.Checks, more.Checks...)
	f.Heads = append(f.Heads, more.Heads...)
	f.PullRequests = append(f.PullRequests, more.PullRequests...)
	f.Comments = append(f.Comments, more.Comments...)
	f.BranchRuns = append(f.BranchRuns, more.BranchRuns...)
}

// IsEmpty reports whether there is no report at all.
func (f Reports) IsEmpty() bool {
	return len(f.Checks)+len(f.Heads)+len(f.PullRequests)+len(f.Comments)+len(f.BranchRuns) == 0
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
	Kind   string `json:"kind"` // WorkflowRun, CheckRun or Status
	ID     int64  `json:"id,string"`
	Suite  int64  `json:"suite,string,omitempty"`
	Name   string `json:"name"`
	Commit string `json:"sha"`

	// These five are for a workflow run. Trigger is the event that started it, and Branch is OWNER:NAME.
	Attempt        int64  `json:"attempt,omitempty"`
	Workflow       int64  `json:"workflow,string,omitempty"`
	Trigger        string `json:"trigger,omitempty"`
	Branch         string `json:"branch,omitempty"`
	AwaitsApproval bool   `json:"awaits_approval,omitempty"`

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
		compareBools(b.AwaitsApproval, a.AwaitsApproval),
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

// latestChecks keeps the latest report of each check.
func latestChecks(checks []Check) []Check {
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
	// Repository and Branch are where a pull request's commits are pushed to.
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch,omitempty"`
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
	// Queue is set if the event changes whether the merge queue has thrown it out.
	Queue *QueueChange `json:"queue,omitempty"`
}

// QueueChange says that the merge queue has thrown a pull request out, or that this no longer holds.
type QueueChange struct {
	IsThrownOut bool   `json:"thrown_out"`
	Reason      string `json:"reason,omitempty"` // GitHub's word, in lower case
	Cursor      int64  `json:"cursor,string"`    // of its event
}

// queueChangeOf takes why a pull request left the queue. A merge is among the reasons.
func queueChangeOf(reason string) *QueueChange {
	reason = strings.ToLower(reason)
	if reason == "merge" || reason == "merged" || reason == "already_merged" {
		return &QueueChange{}
	}
	return &QueueChange{IsThrownOut: true, Reason: reason}
}

// The states of a review that decide something.
const (
	Approved         = "approved"
	ChangesRequested = "changes_requested"
	Dismissed        = "dismissed"
)

// Comment is a comment on an issue or a pull request, a comment on a line, or a review.
type Comment struct {
	Kind   string `json:"kind"` // IssueComment, ReviewComment or Review
	ID     int64  `json:"id,string"`
	Author string `json:"author"`
	// Association is GitHub's word for what the author is to the repository, such as MEMBER.
	Association string `json:"association"`
	// IsOutsider is set if the repository is public, and the author is no owner, member or collaborator.
	IsOutsider bool        `json:"outsider,omitempty"`
	Text       string      `json:"text"`
	State      string      `json:"state,omitempty"` // of a review, in lower case
	Path       string      `json:"path,omitempty"`  // of the file that a comment on a line is in
	URL        string      `json:"url"`
	At         ledger.Time `json:"at"`
	// Cursor and ReceivedAt are those of its event. They are zero if only GitHub has told of it.
	Cursor     int64       `json:"cursor,string,omitempty"`
	ReceivedAt ledger.Time `json:"received_at,omitzero"`
}

// GitHub writes these objects alike in a webhook and in an answer of its API, so one parser serves both.

// parseRun reads a workflow run.
func parseRun(run gjson.Result, finished bool) Check {
	check := Check{
		Kind:       WorkflowRun,
		ID:         run.Get("id").Int(),
		Suite:      run.Get("check_suite_id").Int(),
		Name:       cmp.Or(textAt(run, "name"), textAt(run, "path"), "workflow"),
		Commit:     textAt(run, "head_sha"),
		Attempt:    max(run.Get("run_attempt").Int(), 1),
		Conclusion: conclusionOf(run, finished),
		URL:        textAt(run, "html_url"),
		StartedAt:  timeAt(run, "run_started_at"),
		ChangedAt:  timeAt(run, "updated_at"),
		Workflow:   run.Get("workflow_id").Int(),
		Trigger:    textAt(run, "event"),
		Branch:     textAt(run, "head_repository.owner.login") + ":" + textAt(run, "head_branch"),
	}
	// A fork's run is shown as completed until somebody approves it.
	if status := run.Get("status").Str; check.Conclusion == "action_required" || !finished && (status == "action_required" || status == "waiting") {
		check.Conclusion, check.AwaitsApproval = "", true
	}
	return check
}

// parseCheckRun reads a check run.
func parseCheckRun(run gjson.Result, finished bool) Check {
	check := Check{
		Kind:       CheckRun,
		ID:         run.Get("id").Int(),
		Suite:      run.Get("check_suite.id").Int(),
		Name:       textAt(run, "name"),
		Commit:     textAt(run, "head_sha"),
		Conclusion: conclusionOf(run, finished),
		URL:        cmp.Or(textAt(run, "html_url"), textAt(run, "details_url")),
		StartedAt:  timeAt(run, "started_at"),
	}
	check.ChangedAt = check.StartedAt
	if finished {
		check.ChangedAt = max(check.StartedAt, timeAt(run, "completed_at"))
	}
	return check
}

// parseStatus reads a status of a commit.
func parseStatus(status gjson.Result, commit string) Check {
	check := Check{
		Kind:      Status,
		ID:        status.Get("id").Int(),
		Name:      textAt(status, "context"),
		Commit:    commit,
		URL:       textAt(status, "target_url"),
		StartedAt: timeAt(status, "created_at"),
		ChangedAt: timeAt(status, "updated_at"),
	}
	state := textAt(status, "state")
	if state != "pending" {
		check.Conclusion = state
	}
	return check
}

// parsePullRequest reads a pull request's state and its head.
func parsePullRequest(pull gjson.Result) Reports {
	state := textAt(pull, "state")
	if pull.Get("merged").Bool() || pull.Get("merged_at").Str != "" {
		state = Merged
	}
	at := timeAt(pull, "updated_at")
	return Reports{
		PullRequests: []PullRequest{{State: state, URL: textAt(pull, "html_url"), At: at}},
		Heads:        []Head{{Commit: textAt(pull, "head.sha"), At: at, Repository: textAt(pull, "head.repo.full_name"), Branch: textAt(pull, "head.ref")}},
	}
}

// parseComment reads a comment or a review of the given kind.
func parseComment(kind string, comment gjson.Result, isPublic bool) Comment {
	association := textAt(comment, "author_association")
	return Comment{
		Association: association,
		IsOutsider:  isPublic && association != "OWNER" && association != "MEMBER" && association != "COLLABORATOR",
		Kind:        kind,
		ID:          comment.Get("id").Int(),
		Author:      textAt(comment, "user.login"),
		Text:        textAt(comment, "body"),
		State:       strings.ToLower(textAt(comment, "state")), // The API has capitals where a webhook has none.
		Path:        textAt(comment, "path"),
		URL:         textAt(comment, "html_url"),
		At:          cmp.Or(timeAt(comment, "submitted_at"), timeAt(comment, "created_at")),
	}
}

func isPublic(repository gjson.Result) bool { return repository.Get("private").Type == gjson.False }

// conclusionOf is empty for one that is completed with no conclusion, as GitHub can show it for a moment.
func conclusionOf(run gjson.Result, finished bool) string {
	if !finished {
		return ""
	}
	return textAt(run, "conclusion")
}

// textAt copies the text, so that reports do not keep a whole payload alive.
func textAt(object gjson.Result, path string) string { return strings.Clone(object.Get(path).Str) }

// timeAt reads a time. A push has seconds since 1970 where everything else has RFC 3339.
func timeAt(object gjson.Result, path string) ledger.Time {
	value := object.Get(path)
	if value.Type == gjson.Number {
		return ledger.Time(value.Int() * 1000)
	}
	return ledger.At(value.Time())
}
