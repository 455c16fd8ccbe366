package wait

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ledger"
)

// Form is what is waited for.
type Form string

// The forms, named as their commands are.
const (
	ForRun     Form = "run"
	ForChecks  Form = "checks"
	ForComment Form = "comment"
	ForReview  Form = "review"
	ForMerge   Form = "merge"
)

// Goal is one question, such as whether the checks of a pull request pass.
type Goal struct {
	Form Form
	// Topic has the repository and one other field. Checks take a commit, which is pinned, or a branch or pull request, whose head is followed.
	Topic

	// These are for checks.
	Require, Ignore []string
	FailFast        bool

	// The rest is for comments and reviews. Without Since or HasCursor, only those that come after the start count.
	Contains      string
	From          []string // if there are any, only these logins count
	IgnoreSenders []string
	Since         ledger.Time
	Cursor        int64
	HasCursor     bool
}

func (g Goal) followsHead() bool { return g.Form == ForChecks && g.Commit == "" }

func (g Goal) reachesBack() bool { return g.HasCursor || g.Since != 0 }

// subject names what the goal is about, as the rest of hookmend writes it.
func (g Goal) subject() string {
	switch {
	case g.Run != 0:
		return fmt.Sprintf("%s/runs/%d", g.Repository, g.Run)
	case g.Branch != "":
		return g.Repository + "@" + g.Branch
	case g.Commit != "":
		return g.Repository
	}
	return fmt.Sprintf("%s#%d", g.Repository, max(g.PullRequest, g.Conversation))
}

// needs returns groups of events. The inbox cannot answer the goal unless it receives one kind from each group.
func (g Goal) needs() [][]string {
	switch g.Form {
	case ForRun:
		return [][]string{{WorkflowRun}}
	case ForComment:
		return [][]string{commentEvents}
	case ForReview:
		return [][]string{{Review}}
	case ForMerge:
		return [][]string{{PullRequestEvent}}
	}
	needs := [][]string{CheckEvents}
	if g.Branch != "" {
		needs = append(needs, []string{Push})
	}
	if g.PullRequest != 0 {
		needs = append(needs, []string{PullRequestEvent})
	}
	return needs
}

// Outcome is how something has ended, if it has.
type Outcome string

// The outcomes.
const (
	Pending Outcome = "pending"
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
)

// Result is the answer to a goal, so far.
type Result struct {
	Form    Form    `json:"form"`
	Subject string  `json:"subject"`
	Outcome Outcome `json:"outcome"`
	// Conclusion is the outcome in GitHub's words, such as cancelled, approved or merged. It is empty while pending.
	Conclusion string `json:"conclusion"`
	Reason     Reason `json:"reason,omitempty"`
	// Association is that of Comment.
	Association string   `json:"association,omitempty"`
	URL         string   `json:"url,omitempty"`
	Commit      string   `json:"sha,omitempty"`
	Checks      []Check  `json:"checks,omitempty"`  // failures first, and then those that are unfinished
	Missing     []string `json:"missing,omitempty"` // required checks that have not appeared
	Comment     *Comment `json:"comment,omitempty"`
	// Cursor is where the next wait for a comment or a review goes on. Other forms have none.
	Cursor *int64 `json:"cursor,string,omitempty"`
	// AskedGitHub is false if the result rests on received events alone.
	AskedGitHub bool `json:"asked_github"`
}

// heldBack returns the result as still pending.
func (r Result) heldBack(reason Reason) Result {
	r.Outcome = Pending
	r.Conclusion = ""
	r.Reason = reason
	return r
}

func (r Result) endedAs(outcome Outcome, conclusion string) Result {
	r.Outcome, r.Conclusion = outcome, conclusion
	return r
}

// Topic is the things in one repository whose events are wanted. A zero field names nothing.
type Topic struct {
	Repository   string
	Run          int64
	Commit       string // its checks
	Branch       string // its head
	PullRequest  int64  // its head and its state
	Conversation int64  // the comments and reviews of this issue or pull request
}

// The kinds of event that tell of a commit's checks, and of a conversation.
var (
	CheckEvents   = []string{WorkflowRun, CheckRun, Status}
	commentEvents = []string{IssueComment, ReviewComment, Review}
)

// queueActions are dequeued, and the actions of a pull request after which it may yet be merged.
var queueActions = []string{"dequeued", "enqueued", "auto_merge_enabled", "synchronize", "reopened"}

// Events returns the kinds of event that can tell of the topic.
func (t Topic) Events() []string {
	var kinds []string
	if t.Commit != "" {
		kinds = append(kinds, CheckEvents...)
	} else if t.Run != 0 || t.Branch != "" {
		kinds = append(kinds, WorkflowRun)
	}
	if t.Branch != "" {
		kinds = append(kinds, Push)
	}
	if t.PullRequest != 0 {
		kinds = append(kinds, PullRequestEvent)
	}
	if t.Conversation != 0 {
		kinds = append(kinds, commentEvents...)
	}
	return kinds
}

// Event is a received event of the topic's repository.
type Event struct {
	Name       string
	Payload    []byte
	Cursor     int64
	ReceivedAt ledger.Time
}

// ReportsIn returns what an event says about the topic, which may be nothing.
// It goes by the event's action, because the status in a payload can disagree with that.
func (t Topic) ReportsIn(e Event) Reports {
	if !slices.Contains(t.Events(), e.Name) {
		return Reports{}
	}
	payload := gjson.ParseBytes(e.Payload)
	switch e.Name {
	case WorkflowRun, CheckRun, Status:
		return t.checkIn(e.Name, payload)
	case Push:
		return t.pushIn(payload)
	case PullRequestEvent:
		return t.pullRequestIn(e, payload)
	}
	return t.commentIn(e, payload)
}

func (t Topic) checkIn(event string, payload gjson.Result) Reports {
	action := payload.Get("action").Str
	var check Check
	switch {
	case event == WorkflowRun:
		check = parseRun(payload.Get("workflow_run"), action == "completed")
	case event == Status:
		check = parseStatus(payload, textAt(payload, "sha"))
	case action == "created" || action == "completed":
		check = parseCheckRun(payload.Get("check_run"), action == "completed")
	}
	isOfCommit := t.Commit != "" && check.Commit == t.Commit
	isTheRun := t.Run != 0 && check.Kind == WorkflowRun && check.ID == t.Run
	var reports Reports
	if isOfCommit || isTheRun {
		reports.Checks = []Check{check}
	}
	if run := payload.Get("workflow_run"); t.Branch != "" && check.Trigger == Push && run.Get("head_branch").Str == t.Branch {
		reports.BranchRuns = []Head{{Commit: check.Commit, At: timeAt(run, "created_at")}}
	}
	return reports
}

func (t Topic) pushIn(payload gjson.Result) Reports {
	if payload.Get("ref").Str != "refs/heads/"+t.Branch {
		return Reports{}
	}
	head := Head{Commit: textAt(payload, "after"), Before: textAt(payload, "before"), At: timeAt(payload, "repository.pushed_at")}
	if strings.Trim(head.Commit, "0") == "" {
		head.Commit = ""
	}
	return Reports{Heads: []Head{head}}
}

func (t Topic) pullRequestIn(e Event, payload gjson.Result) Reports {
	pull := payload.Get("pull_request")
	if pull.Get("number").Int() != t.PullRequest {
		return Reports{}
	}
	reports := parsePullRequest(pull)
	reports.Heads[0].Before = textAt(payload, "before")
	if action := payload.Get("action").Str; slices.Contains(queueActions, action) {
		change := &QueueChange{}
		if action == "dequeued" {
			change = queueChangeOf(textAt(payload, "reason"))
		}
		change.Cursor = e.Cursor
		reports.PullRequests[0].Queue = change
	}
	return reports
}

func (t Topic) commentIn(e Event, payload gjson.Result) Reports {
	numberPath := "pull_request.number"
	if e.Name == IssueComment {
		numberPath = "issue.number"
	}
	if payload.Get(numberPath).Int() != t.Conversation {
		return Reports{}
	}
	var comment Comment
	public := isPublic(payload.Get("repository"))
	switch action := payload.Get("action").Str; {
	case e.Name != Review && action == "created":
		comment = parseComment(e.Name, payload.Get("comment"), public)
	case e.Name == Review && action == "submitted":
		comment = parseComment(Review, payload.Get("review"), public)
	case e.Name == Review && action == "dismissed":
		comment = parseComment(Review, payload.Get("review"), public)
		comment.State = Dismissed
	default:
		return Reports{}
	}
	comment.Cursor = e.Cursor
	comment.ReceivedAt = e.ReceivedAt
	return Reports{Comments: []Comment{comment}}
}
